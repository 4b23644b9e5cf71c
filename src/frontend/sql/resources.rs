//! The commands that name files for a cluster. Their paths are not SQL tokens, so they are read
//! from the raw text.

use std::sync::LazyLock;

use regex::Regex;

use super::comments::without_comments;
use super::statement::Statement;
use crate::base::error::{Error, Result};

/// The first word of Hive's command for Hadoop's file system.
pub const FILE_SYSTEM_COMMAND: &str = "dfs";

static ADD_RESOURCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^add\s+(jar|file|archive)s?\s+[^\s;]").expect("a valid pattern")
});

/// Parses `text` if it is `ADD {JAR | FILE | ARCHIVE} path`, and refuses the commands that Hive's
/// shell hands to other programs.
pub fn parse(text: &str) -> Result<Option<Statement>> {
    let text = text.trim_start();
    if !text.starts_with(['a', 'A', 'd', 'D', '!', '-', '/']) {
        return Ok(None);
    }
    let text = without_comments(text);
    let text = text.trim_start();
    let verb = text.split_whitespace().next().unwrap_or_default();
    if verb.eq_ignore_ascii_case(FILE_SYSTEM_COMMAND) || verb.starts_with('!') {
        return Err(Error::unsupported(
            "`dfs` and `!`, which run other programs. Run the command outside the script",
        ));
    }
    let is_resource = verb.eq_ignore_ascii_case("add") && ADD_RESOURCE.is_match(text);
    Ok(is_resource.then_some(Statement::AddResource))
}
