//! The text of a call in a column's name, with the defaults and the frame that Spark fills in.

use itertools::Itertools;

use super::{LAMBDA_PARAMETER, NamePrinter, lambda_text};
use crate::frontend::binder::calls::{argument_list, is_distinct};
use crate::frontend::sql::ast::{self, FunctionArg, FunctionArgExpr};

/// The functions that Spark names in capitals.
const CAPITALIZED: &[&str] = &[
    "acos", "acosh", "asinh", "atanh", "cot", "csc", "sec", "asin", "atan", "atan2", "cbrt",
    "ceil", "cos", "cosh", "degrees", "e", "exp", "expm1", "floor", "hypot", "log", "log10",
    "log1p", "log2", "pi", "power", "radians", "signum", "sin", "sinh", "sqrt", "tan", "tanh",
];

/// The arguments that Spark shows after the `given` number of them, although the call left them
/// out.
fn default_arguments(function: &str, given: usize) -> Option<&'static str> {
    Some(match (function, given) {
        ("round" | "bround", 1) => "0",
        ("split", 2) => "-1",
        ("regexp_instr", 2) => "0",
        ("mask", 1..=4) => ["X, x, n, NULL", "x, n, NULL", "n, NULL", "NULL"][given - 1],
        ("str_to_map", 1..=2) => [",, :", ":"][given - 1],
        ("sentences", 1..=2) => [", ", ""][given - 1],
        ("hmac", 2) => "SHA-256",
        ("vector_norm" | "vector_normalize", 1) => "2.0",
        ("lpad" | "rpad", 2) => " ",
        ("replace", 2) => "",
        ("overlay", 3) => "-1",
        ("locate" | "position" | "regexp_extract" | "regexp_extract_all" | "percentile", 2) => "1",
        ("regexp_replace", 3) => "1",
        ("sort_array", 1) | ("months_between", 2) => "true",
        ("from_unixtime" | "unix_timestamp", 1) => "yyyy-MM-dd HH:mm:ss",
        ("unix_timestamp", 0) => "current_timestamp(), yyyy-MM-dd HH:mm:ss",
        ("aes_encrypt", 2..=5) => ["GCM, DEFAULT, , ", "DEFAULT, , ", ", ", ""][given - 2],
        ("aes_decrypt", 2..=4) => ["GCM, DEFAULT, ", "DEFAULT, ", ""][given - 2],
        ("percentile_approx" | "approx_percentile", 2) => "10000",
        ("make_dt_interval", 0..=3) => [
            "0, 0, 0, 0.000000",
            "0, 0, 0.000000",
            "0, 0.000000",
            "0.000000",
        ][given],
        ("make_interval" | "try_make_interval", 0..=6) => {
            &"0, 0, 0, 0, 0, 0, 0.000000"["0, ".len() * given..]
        }
        ("current_time" | "localtime", 0) => "6",
        ("make_ym_interval", 0..=1) => ["0, 0", "0"][given],
        ("time_bucket", 2) => "TIMESTAMP '1970-01-01 00:00:00'",
        ("lag" | "lead", 1) => "1, NULL",
        ("lag" | "lead", 2) | ("listagg" | "string_agg", 1) => "NULL",
        ("variant_set" | "try_variant_set", 3) | ("variant_strip_nulls", 1) => "true",
        ("approx_top_k", 1) => "5, 10000",
        ("approx_top_k", 2) => "10000",
        _ => return None,
    })
}

impl NamePrinter<'_> {
    pub(super) fn call(self, call: &ast::Function) -> String {
        let function = call.name.to_string().to_lowercase();
        let arguments = argument_list(call)
            .iter()
            .map(|argument| self.argument(argument, &function))
            .collect_vec();

        let mut text = call_text(&function, &arguments, is_distinct(call));
        if !call.within_group.is_empty() {
            let keys = self.within_group(&call.within_group, &function);
            text += &format!(" WITHIN GROUP (ORDER BY {keys})");
        }
        if let Some(filter) = &call.filter {
            text += &format!(" FILTER (WHERE {})", self.expr(filter));
        }
        match &call.over {
            Some(ast::WindowType::WindowSpec(spec)) => {
                format!("{text} OVER ({})", self.window(spec, &function, &arguments))
            }
            Some(named) => format!("{text} OVER {named}"),
            None => text,
        }
    }

    /// The call of `function` that a special form such as TRIM stands for.
    pub(super) fn call_of<'e>(
        self,
        function: &str,
        operands: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> String {
        let arguments = operands.into_iter().map(|operand| self.expr(operand));
        call_text(function, &arguments.collect_vec(), false)
    }

    /// Only `listagg` shows its keys in full. Spark shows the key of `mode` the wrong way round.
    fn within_group(self, keys: &[ast::OrderByExpr], function: &str) -> String {
        let key_text = |key: &ast::OrderByExpr| match (function, key.options.asc == Some(false)) {
            ("listagg" | "string_agg", _) => self.sort_key(key),
            ("mode", true) => self.expr(&key.expr),
            ("mode", false) | (_, true) => format!("{} DESC", self.expr(&key.expr)),
            (_, false) => self.expr(&key.expr),
        };
        keys.iter().map(key_text).join(", ")
    }

    fn argument(self, argument: &FunctionArg, function: &str) -> String {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => self.expr(expr),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if function == "count" => {
                "1".to_owned()
            }
            other => other.to_string(),
        }
    }

    fn window(self, spec: &ast::WindowSpec, function: &str, arguments: &[String]) -> String {
        let mut clauses = Vec::new();
        if !spec.partition_by.is_empty() {
            clauses.push(format!("PARTITION BY {}", self.list(&spec.partition_by)));
        }
        if !spec.order_by.is_empty() {
            let keys = spec
                .order_by
                .iter()
                .map(|key| self.sort_key(key))
                .join(", ");
            clauses.push(format!("ORDER BY {keys}"));
        }
        clauses.push(frame_text(spec, function, arguments));
        clauses.join(" ")
    }

    fn sort_key(self, key: &ast::OrderByExpr) -> String {
        let descending = key.options.asc == Some(false);
        let direction = if descending { "DESC" } else { "ASC" };
        let nulls = if key.options.nulls_first.unwrap_or(!descending) {
            "FIRST"
        } else {
            "LAST"
        };
        format!("{} {direction} NULLS {nulls}", self.expr(&key.expr))
    }
}

/// The text of a call up to its closing parenthesis, given that of its `arguments`.
fn call_text(function: &str, arguments: &[String], is_distinct: bool) -> String {
    let defaults = default_arguments(function, arguments.len());
    let list = arguments
        .iter()
        .map(String::as_str)
        .chain(defaults)
        .join(", ");
    let distinct = if is_distinct { "DISTINCT " } else { "" };
    match (function, arguments) {
        ("window" | "session_window", _) => function.to_owned(),
        ("if", _) => format!("(IF({list}))"),
        ("div", [left, right]) => format!("({left} div {right})"),
        (
            "from_json" | "to_json" | "schema_of_json" | "from_csv" | "to_csv" | "schema_of_csv",
            [record, ..],
        ) => format!("{function}({record})"),
        ("variant_get" | "try_variant_get", [value, path, _]) => {
            format!("{function}({value}, {path})")
        }
        ("to_varchar", _) => format!("to_char({list})"),
        ("localtime", _) => format!("current_time({list})"),
        ("try_to_time", _) => format!("try_to_time(to_time({list}))"),
        ("timediff", _) | ("datediff" | "date_diff", [_, _, _]) => format!("timestampdiff({list})"),
        ("dateadd" | "date_add", [_, _, _]) => format!("timestampadd({list})"),
        ("dateadd", _) => format!("date_add({list})"),
        ("datepart", [field, source]) => format!("datepart({field} FROM {source})"),
        ("curdate", _) => "current_date()".to_owned(),
        ("first" | "last", [value, _]) => format!("{function}({value})"),
        ("convert_timezone", [_, _]) => format!("{function}(current_timezone(), {list})"),
        ("log", [_]) => format!("LOG(E(), {list})"),
        ("array_agg", _) => format!("collect_list({distinct}{list})"),
        ("mode", [value, is_deterministic]) if is_deterministic == "true" => {
            format!("mode() WITHIN GROUP (ORDER BY {value} DESC)")
        }
        ("mode", [value, _]) => format!("mode({value})"),
        ("aggregate" | "reduce", [_, _, _]) => {
            format!("{function}({list}, {})", lambda_text(LAMBDA_PARAMETER, 1))
        }
        ("array_sort", [array]) => format!("array_sort({array}, {})", default_comparator()),
        ("trim", [characters, text]) => format!("TRIM(BOTH {characters} FROM {text})"),
        ("ltrim", [characters, text]) => format!("TRIM(LEADING {characters} FROM {text})"),
        ("rtrim", [characters, text]) => format!("TRIM(TRAILING {characters} FROM {text})"),
        ("rank" | "dense_rank" | "percent_rank", _) => format!("{}()", function.to_uppercase()),
        ("ceil" | "floor", [_, _]) => format!("{function}({list})"),
        _ if CAPITALIZED.contains(&function) => format!("{}({list})", function.to_uppercase()),
        _ => format!("{function}({distinct}{list})"),
    }
}

/// The lambda by which Spark's `array_sort` puts small values first and NULLs last.
fn default_comparator() -> String {
    let is_null = format!("({LAMBDA_PARAMETER} IS NULL)");
    let branches = [
        (format!("({is_null} AND {is_null})"), 0),
        (is_null.clone(), 1),
        (is_null, -1),
        (format!("({LAMBDA_PARAMETER} < {LAMBDA_PARAMETER})"), -1),
        (format!("({LAMBDA_PARAMETER} > {LAMBDA_PARAMETER})"), 1),
    ];
    let body = branches
        .iter()
        .rfold("0".to_owned(), |otherwise, (condition, result)| {
            format!("(IF({condition}, {result}, {otherwise}))")
        });
    lambda_text(&body, 2)
}

/// The frame of a window, which Spark shows even where the query leaves it out.
fn frame_text(spec: &ast::WindowSpec, function: &str, arguments: &[String]) -> String {
    if let Some(frame) = &spec.window_frame {
        let end = frame
            .end_bound
            .as_ref()
            .unwrap_or(&ast::WindowFrameBound::CurrentRow);
        return format!("{} BETWEEN {} AND {end}", frame.units, frame.start_bound);
    }
    let offset = arguments.get(1).map_or("1", String::as_str);
    match function {
        "lag" => {
            let back = match offset.strip_prefix('-') {
                Some(positive) => positive.to_owned(),
                None => format!("-{offset}"),
            };
            format!("ROWS BETWEEN {back} FOLLOWING AND {back} FOLLOWING")
        }
        "lead" => format!("ROWS BETWEEN {offset} FOLLOWING AND {offset} FOLLOWING"),
        _ if spec.order_by.is_empty() => {
            "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING".to_owned()
        }
        "row_number" | "rank" | "dense_rank" | "percent_rank" | "ntile" | "counter_diff" => {
            "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned()
        }
        _ => "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned(),
    }
}
