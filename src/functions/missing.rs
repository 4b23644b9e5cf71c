//! The functions of Spark 4.3 that costql lacks, so that a call of one is not taken for a typo.
//!
//! The list is read only when no definition has the name.

use crate::base::error::Error;

struct Group {
    /// Ends a sentence that starts with "which".
    reason: &'static str,
    /// The names, with spaces between them.
    names: &'static str,
}

const GROUPS: &[Group] = &[
    Group {
        reason: "needs a JVM",
        names: "java_method reflect try_reflect",
    },
    Group {
        reason: "needs the types GEOMETRY and GEOGRAPHY",
        names: "st_asbinary st_geogfromwkb st_geomfromwkb st_setsrid st_srid",
    },
    Group {
        reason: "reads or writes XML",
        names: "from_xml schema_of_xml to_xml xpath xpath_boolean xpath_double xpath_float \
                xpath_int xpath_long xpath_number xpath_short xpath_string",
    },
    Group {
        reason: "needs the binary format of a sketch",
        names: "approx_top_k_accumulate approx_top_k_combine approx_top_k_estimate \
                count_min_sketch hll_sketch_agg hll_sketch_estimate hll_union hll_union_agg \
                kll_merge_agg_bigint kll_merge_agg_double kll_merge_agg_float \
                kll_sketch_agg_bigint kll_sketch_agg_double kll_sketch_agg_float \
                kll_sketch_get_n_bigint kll_sketch_get_n_double kll_sketch_get_n_float \
                kll_sketch_get_quantile_bigint kll_sketch_get_quantile_double \
                kll_sketch_get_quantile_float kll_sketch_get_rank_bigint \
                kll_sketch_get_rank_double kll_sketch_get_rank_float kll_sketch_merge_bigint \
                kll_sketch_merge_double kll_sketch_merge_float kll_sketch_to_string_bigint \
                kll_sketch_to_string_double kll_sketch_to_string_float theta_difference \
                theta_intersection theta_intersection_agg theta_sketch_agg theta_sketch_estimate \
                theta_union theta_union_agg tuple_difference_double tuple_difference_integer \
                tuple_difference_theta_double tuple_difference_theta_integer \
                tuple_intersection_agg_double tuple_intersection_agg_integer \
                tuple_intersection_double tuple_intersection_integer \
                tuple_intersection_theta_double tuple_intersection_theta_integer \
                tuple_sketch_agg_double tuple_sketch_agg_integer tuple_sketch_estimate_double \
                tuple_sketch_estimate_integer tuple_sketch_summary_double \
                tuple_sketch_summary_integer tuple_sketch_theta_double \
                tuple_sketch_theta_integer tuple_union_agg_double tuple_union_agg_integer \
                tuple_union_double tuple_union_integer tuple_union_theta_double \
                tuple_union_theta_integer",
    },
    Group {
        reason: "needs timestamps with nanoseconds",
        names: "timestamp_nanos unix_nanos",
    },
    Group {
        reason: "lists the collations of the library ICU",
        names: "collations",
    },
    Group {
        reason: "needs a message's class on a JVM, or a Protobuf descriptor",
        names: "from_protobuf to_protobuf",
    },
    Group {
        reason: "needs a metric view",
        names: "measure",
    },
    Group {
        reason: "reads the logs of Spark's Python workers",
        names: "python_worker_logs",
    },
];

/// The error for a call of `name`, if Spark has a function of that name.
pub fn refusal(name: &str) -> Option<Error> {
    let name = name.to_lowercase();
    let has_name = |group: &&Group| group.names.split(' ').any(|known| known == name);
    let reason = GROUPS.iter().find(has_name)?.reason;
    Some(Error::unsupported(format_args!(
        "Spark's function `{name}`, which {reason}"
    )))
}
