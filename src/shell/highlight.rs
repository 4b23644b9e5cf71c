//! Syntax colours for what is being typed.

use std::sync::LazyLock;

use console::Style;
use regex::{Captures, Regex};

/// Those that completion offers, too.
const KEYWORDS: &str = "ADD ALL ALTER ANALYZE AND ANTI AS ASC BETWEEN BY CASCADE CASE CAST CLUSTER COLUMNS COMMENT COMPARE \
    COMPUTE COST CREATE CROSS CUBE DATABASE DATABASES DESC DESCRIBE DISTINCT DISTRIBUTE DIV DROP ELSE END EXCEPT EXISTS EXPLAIN EXPORT IMPORT SCALE \
    EXTENDED FALSE FILTER FOLLOWING FOR FORMAT FORMATTED FROM FULL FUNCTIONS GROUP GROUPING HAVING HTML IF ILIKE IN INNER INSERT \
    INTERSECT INTERVAL INTO IS JOIN JSON LATERAL LEFT LIKE LIMIT LOCATION MERMAID NATURAL NOSCAN NOT NULL NULLS OFFSET ON OPTIONS OR \
    ORDER OUTER OVER OVERWRITE PARTITION PARTITIONED PARTITIONS PIVOT PRECEDING PROFILE QUALIFY REFRESH RENAME REPLACE RESET RIGHT \
    RLIKE ROLLUP ROWS SELECT SEMI SET SHOW SORT STATISTICS TABLE TABLES TABLESAMPLE TBLPROPERTIES TEMPORARY THEN TRUE TRUNCATE \
    UNBOUNDED UNION UNPIVOT USE USING VALUES VIEW VIEWS WHEN WHERE WINDOW WITH WORKERS";

/// A comment, a string, a quoted name, a number or a word. The first three may be unfinished.
pub static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)(?<comment>--[^\n]*|/\*.*?(?:\*/|$))|(?<string>'(?:[^'\\]|\\.?)*(?<closed>')?|"(?:[^"\\]|\\.?)*"?)|(?<number>\b\d[\w.]*)|(?<name>(?:`[^`]*`?|[\w.])+)"#;
    Regex::new(pattern).expect("a valid pattern")
});

pub fn keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split_whitespace()
}

pub fn is_keyword(word: &str) -> bool {
    keywords().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

pub fn highlighted(line: &str) -> String {
    let paint = |token: &Captures| {
        let style = match () {
            _ if token.name("comment").is_some() => Style::new().dim(),
            _ if token.name("string").is_some() => Style::new().green(),
            _ if token.name("number").is_some() => Style::new().magenta(),
            _ if is_keyword(&token[0]) => Style::new().blue().bold(),
            _ => Style::new(),
        };
        style.apply_to(&token[0]).to_string()
    };
    TOKEN.replace_all(line, paint).into_owned()
}
