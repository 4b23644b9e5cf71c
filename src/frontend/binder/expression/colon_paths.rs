//! The operator `:`, which reads from a VARIANT or from a string of JSON, and the names of its
//! results.

use crate::base::error::{Result, bail};
use crate::base::types::Type;
use crate::expr::Expr;
use crate::frontend::binder::Binder;
use crate::frontend::binder::scope::Scope;
use crate::frontend::sql::ast::{self, JsonPath, JsonPathElem};
use crate::functions::json::colon::{ColonStep, bind_json_colon};
use crate::functions::variant::path::{Step, parse_path};

impl Binder<'_> {
    pub(super) fn bind_colon_path(
        &mut self,
        value: &ast::Expr,
        path: &JsonPath,
        scope: &mut Scope,
    ) -> Result<Expr> {
        let value = self.bind_expr(value, scope)?;
        let value = self.drop_collation(value);
        let steps: Vec<ColonStep> = path.path.iter().map(colon_step).collect();
        let text = path_text(path);
        match value.data_type() {
            Type::String => bind_json_colon(&self.environment, value, &steps, &text),
            Type::Variant if steps.iter().any(|step| matches!(step, ColonStep::Wildcard)) => bail!(
                "INVALID_USAGE_OF_STAR_OR_REGEX",
                "A path into a VARIANT cannot have [*]. Use `variant_explode`, or cast to an array."
            ),
            Type::Variant => {
                let operands = vec![value, Expr::string(text)];
                self.environment.call("variant_get", operands)
            }
            other => bail!(
                "COLUMN_IS_NOT_VARIANT_TYPE",
                "`:` reads from a VARIANT or from a STRING of JSON, but \"{value}\" is {}.",
                other.sql()
            ),
        }
    }
}

/// The parser lets only a string, an index or a star stand in brackets.
fn colon_step(element: &JsonPathElem) -> ColonStep {
    match element {
        JsonPathElem::Dot { key, .. } => ColonStep::Name(key.clone()),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => match key {
            ast::Expr::Value(literal) => match &literal.value {
                ast::Value::SingleQuotedString(key) => ColonStep::Key(key.clone()),
                index => ColonStep::Index(index.to_string().parse().unwrap_or(usize::MAX)),
            },
            _ => ColonStep::Wildcard,
        },
    }
}

/// The path as `variant_get` takes it. As in Spark, a dot within backticks still separates names.
pub fn path_text(path: &JsonPath) -> String {
    let mut text = "$".to_owned();
    for element in &path.path {
        text += &match colon_step(element) {
            ColonStep::Name(name) => format!(".{name}"),
            ColonStep::Key(key) if key.contains('\'') => format!("[\"{key}\"]"),
            ColonStep::Key(key) => format!("['{key}']"),
            ColonStep::Index(index) => format!("[{index}]"),
            ColonStep::Wildcard => "[*]".to_owned(),
        };
    }
    text
}

/// The name that `syntax` gives its result, if it is a path with a key in it. That is the last key.
pub fn colon_path_name(syntax: &ast::Expr) -> Option<String> {
    let ast::Expr::JsonAccess { path, .. } = syntax else {
        return None;
    };
    let text = path_text(path).replace("[*]", "");
    let mut steps = parse_path(&text)?.into_iter().rev();
    steps.find_map(|step| match step {
        Step::Key(key) => Some(key.to_owned()),
        Step::Index(_) => None,
    })
}
