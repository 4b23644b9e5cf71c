//! Functions that tell of the session. Each call is bound to a constant.

use super::{Definition, Invocation};
use crate::base::error::Result;
use crate::expr::Expr;

pub static FUNCTIONS: &[Definition] = &[
    Definition::named(&["current_catalog"])
        .usage("(): the catalog chosen by USE CATALOG")
        .example("current_catalog()", "spark_catalog")
        .bind(|call| {
            let catalog = &call.environment.catalog;
            constant_text(call, catalog)
        }),
    Definition::named(&["current_database", "current_schema"])
        .usage("(): the database chosen by USE")
        .example("current_database()", "default")
        .bind(|call| {
            let database = &call.environment.database;
            constant_text(call, database)
        }),
    Definition::named(&["current_path"])
        .usage("(): the schemas in which a name is looked for, with commas between them")
        .example(
            "current_path()",
            "system.builtin,system.session,spark_catalog.default",
        )
        .bind(|call| {
            let catalog = &call.environment.catalog;
            let database = &call.environment.database;
            let path = format!("system.builtin,system.session,{catalog}.{database}");
            constant_text(call, &path)
        }),
    Definition::named(&["current_user", "session_user", "user"])
        .usage("(): the user's login name")
        .example("current_user() IS NOT NULL", "true")
        .bind(|call| {
            let user = &call.environment.user;
            constant_text(call, user)
        }),
    Definition::named(&["current_timezone"])
        .usage("(): the session's time zone")
        .example("current_timezone() IS NOT NULL", "true")
        .bind(|call| {
            let zone_name = &call.environment.zone_name;
            constant_text(call, zone_name)
        }),
    Definition::named(&["version"])
        .usage("(): costql's version")
        .example("version() LIKE '% costql'", "true")
        .bind(|call| constant_text(call, concat!(env!("CARGO_PKG_VERSION"), " costql"))),
];

fn constant_text(call: Invocation, text: &str) -> Result<Expr> {
    call.takes(&[])?;
    Ok(Expr::string(text))
}
