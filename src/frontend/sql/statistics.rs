//! The grammar of the statements that collect, show, change and exchange statistics.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use super::statement::{Alteration, AnalyzeDepth, ColumnChoice, Statement, StatisticsChange};
use crate::base::error::{Error, Result, bail};

/// `ANALYZE TABLES [IN database] depth`, `ANALYZE TABLE name [PARTITION (...)] depth` or
/// `ANALYZE TABLE name DROP STATISTICS`
pub fn analyze(cursor: &mut Cursor) -> Result<Statement> {
    if cursor.take_words("TABLES") {
        let database = cursor.take_in_database()?;
        let depth = analyze_depth(cursor)?;
        if matches!(depth, AnalyzeDepth::Columns(ColumnChoice::Listed(_))) {
            bail!(
                "PARSE_SYNTAX_ERROR",
                "ANALYZE TABLES takes FOR ALL COLUMNS, not a list of columns."
            );
        }
        return Ok(Statement::AnalyzeTables { database, depth });
    }

    cursor.expect_words("TABLE")?;
    let name = cursor.name()?;
    if cursor.take_words("DROP STATISTICS") {
        let change = Alteration::Statistics(StatisticsChange::Drop);
        return Ok(Statement::Alter { name, change });
    }
    let partition = cursor.take_partition_spec()?;
    let depth = analyze_depth(cursor)?;
    Ok(Statement::Analyze {
        name,
        partition,
        depth,
    })
}

/// `COMPUTE STATISTICS [NOSCAN | FOR columns]`
fn analyze_depth(cursor: &mut Cursor) -> Result<AnalyzeDepth> {
    cursor.expect_words("COMPUTE STATISTICS")?;
    if cursor.take_words("NOSCAN") {
        return Ok(AnalyzeDepth::NoScan);
    }
    if let Some(columns) = cursor.take_clause("FOR", column_choice)? {
        return Ok(AnalyzeDepth::Columns(columns));
    }
    if let Some(word) = cursor.peek_word(0) {
        bail!(
            "INVALID_SQL_SYNTAX.ANALYZE_TABLE_UNEXPECTED_NOSCAN",
            "COMPUTE STATISTICS may be followed by NOSCAN, FOR COLUMNS or FOR ALL COLUMNS, not by \
             {word}."
        );
    }
    Ok(AnalyzeDepth::Rows)
}

/// `ALL COLUMNS` or `COLUMNS [column, ...]`. As in Hive, no list stands for all.
fn column_choice(cursor: &mut Cursor) -> Result<ColumnChoice> {
    if cursor.take_words("ALL COLUMNS") {
        return Ok(ColumnChoice::All);
    }
    cursor.expect_words("COLUMNS")?;
    if cursor.sees_end() {
        return Ok(ColumnChoice::All);
    }
    Ok(ColumnChoice::Listed(cursor.list(Cursor::identifier)?))
}

/// `SHOW STATISTICS [FROM | IN] name [FOR columns] AS JSON`, from after its second word.
pub fn show_statistics(cursor: &mut Cursor) -> Result<Statement> {
    cursor.take_one_of(&["FROM", "IN"]);
    let name = cursor.name()?;
    if cursor.take_one_of(&[
        "VERSION",
        "TIMESTAMP",
        "FOR VERSION",
        "FOR TIMESTAMP",
        "WITH",
    ]) || cursor.sees(Token::AtSign)
    {
        return Err(Error::unsupported(
            "time travel or options in SHOW STATISTICS",
        ));
    }
    let columns = cursor.take_clause("FOR", column_choice)?;
    cursor.expect_words("AS JSON")?;
    Ok(Statement::ShowStatistics { name, columns })
}

/// `EXPORT STATISTICS [FROM database] TO 'path' [WITH SAMPLES]`
pub fn export(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("STATISTICS")?;
    let database = cursor.take_in_database()?;
    cursor.expect_words("TO")?;
    let path = cursor.string()?;
    let with_samples = cursor.take_words("WITH SAMPLES");
    Ok(Statement::ExportStatistics {
        database,
        path,
        with_samples,
    })
}

/// `IMPORT STATISTICS FROM 'path' [INTO database] [FOR TABLE name]`
pub fn import(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("STATISTICS FROM")?;
    let path = cursor.string()?;
    let database = cursor.take_clause("INTO", Cursor::name)?;
    let table = cursor.take_clause("FOR TABLE", Cursor::name)?;
    Ok(Statement::ImportStatistics {
        path,
        database,
        table,
    })
}

/// The forms of ALTER TABLE that change statistics: `DROP STATISTICS`, `SCALE STATISTICS BY factor`
/// and `[ALTER COLUMN column] SET STATISTICS (...)`.
pub fn take_statistics_change(cursor: &mut Cursor) -> Result<Option<StatisticsChange>> {
    if cursor.take_words("DROP STATISTICS") {
        return Ok(Some(StatisticsChange::Drop));
    }
    if let Some(factor) = cursor.take_clause("SCALE STATISTICS BY", scale_factor)? {
        return Ok(Some(StatisticsChange::Scale(factor)));
    }
    let is_of_column = cursor.sees_words("ALTER COLUMN")
        && cursor
            .peek_word(4)
            .is_some_and(|word| word.eq_ignore_ascii_case("STATISTICS"));
    let column = if is_of_column {
        cursor.take_clause("ALTER COLUMN", Cursor::identifier)?
    } else {
        None
    };
    if is_of_column || cursor.sees_words("SET STATISTICS") {
        cursor.expect_words("SET STATISTICS")?;
        let values = cursor.properties()?;
        return Ok(Some(StatisticsChange::Set { column, values }));
    }
    Ok(None)
}

fn scale_factor(cursor: &mut Cursor) -> Result<f64> {
    match cursor.peek(0).to_string().parse::<f64>() {
        Ok(factor) if factor.is_finite() && factor > 0.0 => {
            cursor.parser.advance_token();
            Ok(factor)
        }
        _ => cursor.expected("a number above 0"),
    }
}
