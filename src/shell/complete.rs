//! Finds what Tab offers at the prompt.
//!
//! A statement that is being typed cannot be parsed, so the choices are guessed from the words
//! before the cursor: a table after FROM, a setting after SET, a path inside a string, and
//! otherwise the columns of the tables that the statement names.

use std::sync::mpsc;
use std::time::Duration;

use itertools::Itertools;
use rustyline::completion::{FilenameCompleter, Pair};

use super::highlight::{TOKEN, is_keyword, keywords};
use super::{commands, help};
use crate::base::context::StatementContext;
use crate::base::interrupt::Interrupt;
use crate::base::progress::Progress;
use crate::base::schema::Name;
use crate::base::settings::{CBO_SHORTHAND, Setting};
use crate::base::types::{quote_name, same_name};
use crate::catalog::{DEFAULT_CATALOG, DatabaseName, Resolver, SYSTEM_DATABASE, Table};
use crate::tables::Provider;

/// The keywords that a table's name follows. DESC is not among them, since it also ends a key of
/// ORDER BY.
const KEYWORDS_BEFORE_TABLE: [&str; 11] = [
    "from",
    "join",
    "table",
    "into",
    "overwrite",
    "view",
    "describe",
    "profile",
    "refresh",
    "partitions",
    "statistics",
];

const COMMANDS_WITH_PATH: [&str; 3] = ["source", "output", "picture"];

/// How long Tab waits for a catalog that is not local.
const PATIENCE: Duration = Duration::from_secs(1);

/// What completion knows of the session.
pub struct Completion {
    pub resolver: Resolver,
    /// The current database.
    pub database: DatabaseName,
    /// The earlier lines of the statement.
    pub pending: String,
}

pub struct Suggestions {
    /// The offset in the line from which a candidate replaces what has been typed.
    pub start: usize,
    pub candidates: Vec<Pair>,
}

/// A table that a statement names.
struct NamedTable {
    table: Table,
    /// The word after the name, which may be the table's alias.
    next_word: String,
}

impl Completion {
    /// Makes do with what is known locally if a catalog does not answer soon.
    pub fn suggest_in_time(&self, line: &str, cursor: usize) -> Option<Suggestions> {
        if !self.resolver.has_connections() {
            return self.suggest(line, cursor);
        }
        let interrupt = Interrupt::default();
        let context = StatementContext {
            interrupt: interrupt.clone(),
            progress: Progress::default(),
        };
        let asking = self.with_resolver(self.resolver.for_lookups());
        let own_line = line.to_owned();
        let (sender, receiver) = mpsc::channel();
        // A thread that cannot start sends nothing, like one that is late.
        _ = std::thread::Builder::new().spawn(move || {
            _ = sender.send(context.run(|| Ok(asking.suggest(&own_line, cursor))));
        });
        if let Ok(Ok(suggestions)) = receiver.recv_timeout(PATIENCE) {
            return suggestions;
        }
        interrupt.raise();

        // The local warehouse's tables must not pass for those of a catalog that has its name.
        let mut local = self.with_resolver(self.resolver.for_local_lookups());
        local.database.catalog.clear();
        local.suggest(line, cursor)
    }

    fn with_resolver(&self, resolver: Resolver) -> Completion {
        Completion {
            resolver,
            database: self.database.clone(),
            pending: self.pending.clone(),
        }
    }

    fn suggest(&self, line: &str, cursor: usize) -> Option<Suggestions> {
        let typed = &line[..cursor];
        if self.pending.is_empty()
            && let Some(path) = path_argument(typed)
        {
            return suggest_paths(typed, path);
        }

        let last_token = TOKEN.captures_iter(typed).last();
        let Some(token) = last_token.filter(|token| token.get_match().end() == cursor) else {
            return Some(self.suggest_words(line, cursor, ""));
        };
        let word = token.get_match().as_str();
        if let Some(path) = word.strip_prefix('\'')
            && token.name("closed").is_none()
        {
            return suggest_paths(typed, path);
        }
        // Comments, other strings and numbers are not completed.
        token.name("name")?;
        // A path may stand for a table, as in csv.`some/folder`.
        if let Some((format, path)) = word.split_once(".`")
            && Provider::named(format).is_ok()
        {
            return suggest_paths(typed, path);
        }
        Some(self.suggest_words(line, token.get_match().start(), word))
    }

    /// Completes `word`, which starts at `word_start` in the line and may be empty.
    fn suggest_words(&self, line: &str, word_start: usize, word: &str) -> Suggestions {
        let all_before = self.pending.clone() + &line[..word_start];
        let before = all_before.rsplit(';').next().unwrap_or_default();
        let statement = format!("{before}{}", &line[word_start..]);
        let earlier_words = words_in(&before.to_lowercase());
        let earlier_words = earlier_words.iter().map(String::as_str).collect_vec();

        if let Some(choices) = self.command_choices(&earlier_words, word) {
            return matching_choices(choices, word, word_start);
        }
        if let Some((qualifier, member)) = word.rsplit_once('.') {
            let choices = self.members(&qualifier.replace('`', ""), &statement);
            return matching_choices(choices, member, word_start + qualifier.len() + 1);
        }
        let choices = self.unqualified_choices(&earlier_words, word, &statement);
        matching_choices(choices, word, word_start)
    }

    /// The choices at the places where a dot does not qualify a name: a statement's first word, a
    /// setting, a database and the like. Returns `None` anywhere else.
    fn command_choices(&self, earlier_words: &[&str], word: &str) -> Option<Vec<String>> {
        let choices = match earlier_words {
            [] => [in_case_of(word, keywords()), to_strings(commands::NAMES)].concat(),
            ["help"] => to_strings(help::topic_names()),
            ["format"] => commands::format_names().collect(),
            ["set" | "reset"] => {
                let names = Setting::all().map(|setting| setting.name);
                to_strings(names.chain([CBO_SHORTHAND]))
            }
            ["set", "catalog"] => self.catalogs(),
            ["set", key] => to_strings(Setting::choices(key)),
            ["use" | "desc" | "describe", "catalog"]
            | [
                "show",
                "databases" | "schemas" | "namespaces",
                "in" | "from",
            ] => self.catalogs(),
            // After a dot come a catalog's databases.
            _ if word.contains('.') => return None,
            ["use"] | [.., "database" | "schema"] | [.., "tables", "in" | "from"] => {
                self.namespaces()
            }
            _ => return None,
        };
        Some(choices)
    }

    fn unqualified_choices(
        &self,
        earlier_words: &[&str],
        word: &str,
        statement: &str,
    ) -> Vec<String> {
        match earlier_words {
            ["analyze", .., "compute"] => in_case_of(word, ["STATISTICS"]),
            ["analyze", .., "statistics"] => in_case_of(word, ["FOR", "NOSCAN"]),
            ["desc" | "describe"] => {
                let modes = in_case_of(word, ["FORMATTED", "EXTENDED"]);
                [self.tables(&self.database), modes].concat()
            }
            ["desc" | "describe", "formatted" | "extended"] => self.tables(&self.database),
            [.., "function"] | [.., "function", "extended"] | [.., "function", "if", "exists"] => {
                self.functions(&self.database)
            }
            [.., "var" | "variable"] => self.variables(),
            [.., last] if KEYWORDS_BEFORE_TABLE.contains(last) => {
                [self.tables(&self.database), self.namespaces()].concat()
            }
            _ => self.expression_choices(word, statement),
        }
    }

    fn expression_choices(&self, word: &str, statement: &str) -> Vec<String> {
        let mut choices = Vec::new();
        for named in self.named_tables(statement) {
            choices.extend(column_names(&named.table));
        }
        // With nothing typed yet, hundreds of keywords and functions would bury the columns.
        if !word.is_empty() {
            choices.extend(in_case_of(word, keywords()));
            choices.extend(crate::functions::all().map(|(name, _)| format!("{name}(")));
            choices.extend(
                self.functions(&self.database)
                    .iter()
                    .map(|name| format!("{name}(")),
            );
            choices.extend(self.variables());
            choices.extend(self.tables(&self.database));
        }
        choices
    }

    /// What may follow `qualifier.`: a table's columns, a database's tables and functions, or a
    /// catalog's databases.
    fn members(&self, qualifier: &str, statement: &str) -> Vec<String> {
        let qualified = self.named_tables(statement).into_iter().rfind(|named| {
            same_name(&named.next_word, qualifier) || same_name(named.table.name(), qualifier)
        });
        match qualified {
            Some(named) => column_names(&named.table),
            None => {
                let name = Name(to_strings(qualifier.split('.')));
                let Ok(database) = self.resolver.database_name(&name, &self.database) else {
                    return Vec::new();
                };
                let members = [self.tables(&database), self.functions(&database)].concat();
                if members.is_empty() && name.0.len() == 1 {
                    return self.databases(qualifier);
                }
                members
            }
        }
    }

    fn named_tables(&self, statement: &str) -> Vec<NamedTable> {
        let mut words = words_in(statement);
        words.retain(|word| !same_name(word, "as"));

        let mut tables = Vec::new();
        for (index, word) in words.iter().enumerate() {
            if is_keyword(word) {
                continue;
            }
            let name = Name(to_strings(word.split('.')));
            if let Ok(Some(table)) = self.resolver.find(&name, &self.database) {
                let next_word = words.get(index + 1).cloned().unwrap_or_default();
                tables.push(NamedTable { table, next_word });
            }
        }
        tables
    }

    /// The SQL functions of a database. The current one includes the temporary functions.
    fn functions(&self, database: &DatabaseName) -> Vec<String> {
        let mut functions = self.resolver.functions_with(database).unwrap_or_default();
        functions.retain(|function| *database == self.database || !function.is_temporary());
        let names = functions.iter().map(|function| &function.name.name);
        names.map(|name| quote_name(name)).collect()
    }

    fn variables(&self) -> Vec<String> {
        let names = self.resolver.variables.declared.keys();
        names.map(|name| quote_name(name)).collect()
    }

    fn catalogs(&self) -> Vec<String> {
        quoted(self.resolver.catalog_names().unwrap_or_default())
    }

    fn databases(&self, catalog: &str) -> Vec<String> {
        let found = self.resolver.catalog(catalog);
        let names = found.and_then(|catalog| catalog.database_names());
        let mut names = quoted(names.unwrap_or_default());
        if same_name(catalog, DEFAULT_CATALOG) {
            names.push(SYSTEM_DATABASE.to_owned());
        }
        names
    }

    /// The current catalog's databases, and the catalogs if there is a choice of them.
    fn namespaces(&self) -> Vec<String> {
        let mut names = self.databases(&self.database.catalog);
        let catalogs = self.catalogs();
        if catalogs.len() > 1 {
            names.extend(catalogs);
        }
        names
    }

    /// The tables and views of a database. The current one includes the temporary views.
    fn tables(&self, database: &DatabaseName) -> Vec<String> {
        let mut names = self.resolver.table_names(database).unwrap_or_default();
        if *database == self.database || database.is_global() {
            let views = self.resolver.temporary_views_with(database).into_iter();
            names.extend(views.map(|view| view.full_name.name));
        }
        quoted(names)
    }
}

fn quoted(names: Vec<String>) -> Vec<String> {
    names.iter().map(|name| quote_name(name)).collect()
}

/// The path that has been typed so far, if the line is a shell command that takes one.
fn path_argument(typed: &str) -> Option<&str> {
    let (command, argument) = typed.trim_start().split_once(' ')?;
    if !COMMANDS_WITH_PATH.contains(&command.to_lowercase().as_str()) {
        return None;
    }
    Some(argument.trim_start().trim_start_matches('\''))
}

/// Completes `path`, which is the end of `typed`.
fn suggest_paths(typed: &str, path: &str) -> Option<Suggestions> {
    // Within a single quote, the library neither splits at spaces nor escapes them.
    let quoted = format!("'{path}");
    let completed = FilenameCompleter::new().complete_path(&quoted, quoted.len());
    let (_, candidates) = completed.ok()?;
    Some(Suggestions {
        start: typed.len() - path.len(),
        candidates,
    })
}

/// The choices that begin with `prefix`, whatever their case and their backticks.
fn matching_choices(choices: Vec<String>, prefix: &str, start: usize) -> Suggestions {
    let normalize = |name: &str| name.trim_start_matches('`').to_lowercase();
    let prefix = normalize(prefix);
    let candidates = choices
        .into_iter()
        .filter(|choice| normalize(choice).starts_with(&prefix))
        .unique()
        .map(|choice| Pair {
            display: choice.clone(),
            replacement: choice,
        })
        .collect();
    Suggestions { start, candidates }
}

/// The names and keywords of a text, without their backticks.
fn words_in(text: &str) -> Vec<String> {
    TOKEN
        .captures_iter(text)
        .filter_map(|token| token.name("name"))
        .map(|name| name.as_str().replace('`', ""))
        .collect()
}

/// The keywords in lower case if the user has begun `word` so, and in upper case otherwise.
fn in_case_of(word: &str, keywords: impl IntoIterator<Item = &'static str>) -> Vec<String> {
    if word.starts_with(char::is_lowercase) {
        keywords.into_iter().map(str::to_lowercase).collect()
    } else {
        to_strings(keywords)
    }
}

fn to_strings(names: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    names.into_iter().map(|name| name.to_string()).collect()
}

fn column_names(table: &Table) -> Vec<String> {
    let columns = &table.definition.columns;
    columns
        .iter()
        .map(|column| quote_name(&column.name))
        .collect()
}
