//! DESCRIBE FUNCTION, of a built-in function or a SQL function.

use super::reply::row;
use super::{Command, Reply};
use crate::base::error::Result;
use crate::base::schema::{ColumnDefinition, Name};
use crate::base::settings::{ANSI, TIME_ZONE};
use crate::base::types::{quote_name, quote_text};
use crate::catalog::{Returns, SqlFunction};
use crate::functions::{self, Definition};

/// A label, and the lines that stand beside it.
type Section = (&'static str, Vec<String>);

impl Command<'_> {
    pub(super) fn describe_function(&self, name: &Name, extended: bool) -> Result<Reply> {
        let lines = match self.sql_function(name)? {
            Some(function) => layout(self.sections(&function, extended)),
            None => {
                let (name, definition) = functions::find(&name.0.join("."))?;
                [vec![format!("Function: {name}")], definition.help(name)].concat()
            }
        };
        Reply::strings(&["function_desc"], lines.iter().map(|line| row([line])))
    }

    /// The SQL function that a call of this name would mean.
    fn sql_function(&self, name: &Name) -> Result<Option<SqlFunction>> {
        if matches!(&name.0[..], [only] if Definition::is_built_in(only)) {
            return Ok(None);
        }
        let resolver = self.resolver();
        match resolver.temporary_function(name) {
            Some(function) => Ok(Some(function.clone())),
            None => resolver.permanent_function(name, &self.state.database),
        }
    }

    fn sections(&self, function: &SqlFunction, extended: bool) -> Vec<Section> {
        let (kind, returns) = match &function.returns {
            Returns::Value(data_type) => ("SCALAR", vec![data_type.sql()]),
            Returns::Table(columns) => {
                let columns = columns.iter().map(|column| (column, None));
                ("TABLE", column_lines(columns.collect(), extended))
            }
        };
        let parameters = function.parameters.iter();
        let parameters = parameters.map(|given| (&given.column, given.default.as_deref()));
        let mut sections = vec![
            ("Function:", vec![function.shown_name()]),
            ("Type:", vec![kind.to_owned()]),
            ("Input:", column_lines(parameters.collect(), extended)),
            ("Returns:", returns),
        ];
        if extended {
            sections.extend(self.extended_sections(function));
        }
        sections
    }

    fn extended_sections(&self, function: &SqlFunction) -> [Section; 6] {
        let body = &function.body;
        let access = if function.reads_data {
            "READS SQL DATA"
        } else {
            "CONTAINS SQL"
        };
        let mut settings = vec![format!("{}={}", ANSI.name, body.semantics.is_ansi)];
        let zones = body.zone.iter();
        settings.extend(zones.map(|zone| format!("{}={zone}", TIME_ZONE.name)));
        [
            ("Comment:", Vec::from_iter(function.comment.clone())),
            (
                "Deterministic:",
                vec![function.is_deterministic.to_string()],
            ),
            ("Data Access:", vec![access.to_owned()]),
            ("Configs:", settings),
            (
                "Create Time:",
                Vec::from_iter(self.java_date_text(function.created_at)),
            ),
            ("Body:", vec![body.text.clone()]),
        ]
    }
}

/// A line for each parameter or column, which may have a default, with the types aligned.
fn column_lines(columns: Vec<(&ColumnDefinition, Option<&str>)>, extended: bool) -> Vec<String> {
    if columns.is_empty() {
        return vec!["()".to_owned()];
    }
    let name_width = widest(columns.iter().map(|(column, _)| quote_name(&column.name)));
    let type_width = widest(columns.iter().map(|(column, _)| column.type_sql()));
    let line = |(column, default): (&ColumnDefinition, Option<&str>)| {
        let mut words = vec![
            format!("{:name_width$}", quote_name(&column.name)),
            format!("{:type_width$}", column.type_sql()),
        ];
        if extended {
            words.extend(default.map(|text| format!("DEFAULT {text}")));
            words.extend(column.comment.as_deref().map(quote_text));
        }
        words.join(" ")
    };
    columns.into_iter().map(line).collect()
}

fn layout(sections: Vec<Section>) -> Vec<String> {
    let width = widest(sections.iter().map(|(label, _)| label));
    let mut lines = Vec::new();
    for (mut label, values) in sections {
        for value in values {
            lines.push(format!("{:width$} {value}", std::mem::take(&mut label)));
        }
    }
    lines
}

fn widest(texts: impl Iterator<Item = impl AsRef<str>>) -> usize {
    let widths = texts.map(|text| text.as_ref().chars().count());
    widths.max().unwrap_or(0)
}
