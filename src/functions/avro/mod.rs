//! Avro's schemas and its binary encoding of values, and the functions on one such value. The file
//! format `avro` puts many of them in a file.
//!
//! An encoded value has no names or tags, so only its writer's [`Schema`] tells where each part
//! ends. Types are mapped as spark-avro maps them.
//!
//! | File | Its job |
//! |---|---|
//! | [`schema`] | Parses a schema, and gives its type. |
//! | [`declaration`] | Writes the schema for a type. |
//! | [`binary`] | Numbers, strings and blocks as bytes. |
//! | [`decode`] | Matches a writer's schema with a wanted type, and reads values into [`columns`]. |
//! | [`defaults`] | Encodes a field's default, for files that lack the field. |
//! | [`encode`] | Writes the values of an array under a schema. |
//! | [`calls`] | `from_avro`, `to_avro` and `schema_of_avro`. |

pub mod binary;
mod calls;
mod columns;
pub mod declaration;
pub mod decode;
mod defaults;
pub mod encode;
mod schema;

use super::Definition;
pub use schema::Schema;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["from_avro"])
        .usage("(bytes, schema[, options]): the value that is encoded under an Avro schema")
        .example(r#"from_avro(X'06746561', '"string"')"#, "tea")
        .bind(calls::bind_from_avro)
        .can_fail()
        .kernel(calls::from_avro),
    Definition::named(&["schema_of_avro"])
        .usage("(schema[, options]): the type that from_avro gives for an Avro schema")
        .example(r#"schema_of_avro('["int", "long"]')"#, "BIGINT")
        .bind(calls::bind_schema_of_avro),
    Definition::named(&["to_avro"])
        .usage("(value, schema): the value encoded under an Avro schema")
        .example(r#"hex(to_avro('teas', '"string"')) = '0874656173'"#, "true")
        .bind(calls::bind_to_avro)
        .can_fail()
        .kernel(calls::to_avro),
];
