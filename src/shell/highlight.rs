//! Colours for the SQL that is being typed, and for the plans that EXPLAIN prints.

use std::sync::LazyLock;

use console::Style;
use regex::{Captures, Regex};

/// The keywords that are coloured, and that completion offers.
const KEYWORDS: &str = "\
    ADD ALL ALTER ANALYZE AND ANTI AS ASC BETWEEN BY CASCADE CASE CAST CLUSTER COLUMNS COMMENT \
    COMPARE COMPUTE COST CREATE CROSS CUBE DATABASE DATABASES DESC DESCRIBE DISTINCT DISTRIBUTE \
    DIV DROP ELSE END EXCEPT EXISTS EXPLAIN EXPORT IMPORT SCALE EXTENDED FALSE FILTER FOLLOWING \
    FOR FORMAT FORMATTED FROM FULL FUNCTIONS GROUP GROUPING HAVING HTML IF ILIKE IN INNER INSERT \
    INTERSECT INTERVAL INTO IS JOIN JSON LATERAL LEFT LIKE LIMIT LOCATION MERMAID NATURAL NOSCAN \
    NOT NULL NULLS OFFSET ON OPTIONS OR ORDER OUTER OVER OVERWRITE PARTITION PARTITIONED \
    PARTITIONS PIVOT PRECEDING PROFILE QUALIFY REFRESH RENAME REPLACE RESET RIGHT RLIKE ROLLUP \
    ROWS SELECT SEMI SET SHOW SORT STATISTICS TABLE TABLES TABLESAMPLE TBLPROPERTIES TEMPORARY \
    THEN TRUE TRUNCATE UNBOUNDED UNION UNPIVOT USE USING VALUES VIEW VIEWS WHEN WHERE WINDOW \
    WITH WORKERS DECLARE VARIABLE EXECUTE IMMEDIATE FUNCTION RETURN RETURNS";

/// Matches a comment, a string, a number, or a name with its qualifiers. Comments, strings and
/// quoted names may be unfinished. The group `closed` is the closing quote of a `'string'`.
pub static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?s)(?<comment>--[^\n]*|/\*.*?(?:\*/|$))",
        r#"|(?<string>'(?:[^'\\]|\\.?)*(?<closed>')?|"(?:[^"\\]|\\.?)*"?)"#,
        r"|(?<number>\b\d[\w.]*)",
        r"|(?<name>(?:`[^`]*`?|[\w.])+)",
    );
    Regex::new(pattern).expect("a valid pattern")
});

/// What stands between two plans that are printed side by side.
const PLAN_DIVIDER: &str = " | ";

/// Matches the parts of a plan that are coloured. A `difference` is an operator that only one of
/// two compared plans has, and starts with the divider if it is in the plan on the right.
static PLAN_PART: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"(?m)(?<title>^== .* ==$)",
        r"|(?<flag><<[\w ]+>>)",
        r"|(?<difference>(?:^| \| )\* [ :+├└│-]*\w+)",
        r"|(?<join>\b\w+Join\b|CartesianProduct)",
        r"|(?<figures>\[(?:estimated|actual) [^\]\n]*\]?)",
    );
    Regex::new(pattern).expect("a valid pattern")
});

pub fn keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split_whitespace()
}

pub fn is_keyword(word: &str) -> bool {
    keywords().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

pub fn highlight_sql(line: &str) -> String {
    let paint = |token: &Captures| token_style(token).apply_to(&token[0]).to_string();
    TOKEN.replace_all(line, paint).into_owned()
}

fn token_style(token: &Captures) -> Style {
    if token.name("comment").is_some() {
        Style::new().dim()
    } else if token.name("string").is_some() {
        Style::new().green()
    } else if token.name("number").is_some() {
        Style::new().magenta()
    } else if is_keyword(&token[0]) {
        Style::new().blue().bold()
    } else {
        Style::new()
    }
}

/// Makes a plan's titles, joins, differences and flags stand out.
pub fn highlight_plan(plan: &str) -> String {
    let paint = |part: &Captures| {
        let style = plan_part_style(part);
        match part[0].strip_prefix(PLAN_DIVIDER) {
            Some(rest) => format!("{PLAN_DIVIDER}{}", style.apply_to(rest)),
            None => style.apply_to(&part[0]).to_string(),
        }
    };
    PLAN_PART.replace_all(plan, paint).into_owned()
}

fn plan_part_style(part: &Captures) -> Style {
    if part.name("title").is_some() {
        Style::new().bold()
    } else if part.name("flag").is_some() {
        Style::new().red().bold()
    } else if part.name("difference").is_some() {
        Style::new().yellow()
    } else if part.name("join").is_some() {
        Style::new().cyan()
    } else {
        Style::new().dim()
    }
}
