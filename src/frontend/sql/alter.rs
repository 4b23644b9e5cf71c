//! The grammar of ALTER and of COMMENT ON.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::DATABASE_WORDS;
use super::columns::{column_after_name, column_definition, constraint, sees_constraint};
use super::create::storage::{clustering, serde_with_properties};
use super::create::take_schema_mode;
use super::cursor::Cursor;
use super::statement::{
    AddedPartition, Alteration, ColumnAction, ColumnChange, DatabaseChange, Repair, Statement,
};
use super::statistics::take_statistics_change;
use crate::base::error::{Error, Result, bail};
use crate::base::schema::{Name, PartitionSpec, Properties};
use crate::tables::hive::RowFormat;

/// The alterations that Spark has only for tables in formats such as Delta.
const FOR_OTHER_FORMATS: &[&str] = &[
    "DROP COLUMN",
    "DROP COLUMNS",
    "RENAME COLUMN",
    "REPLACE COLUMNS",
    "FIRST",
    "AFTER",
];

/// Hive's words for whether a change of columns reaches the partitions. Here it always does.
const PARTITION_SCOPES: &[&str] = &["CASCADE", "RESTRICT"];

/// The other alterations of Spark, Hive and Databricks that are refused by name.
const UNSUPPORTED_ALTERATIONS: &[&str] = &[
    "CLUSTERED BY",
    "DISABLE NO_DROP",
    "DISABLE OFFLINE",
    "DROP MASK",
    "DROP ROW FILTER",
    "ENABLE NO_DROP",
    "ENABLE OFFLINE",
    "NOT CLUSTERED",
    "NOT SKEWED",
    "NOT SORTED",
    "OWNER TO",
    "SET FILEFORMAT",
    "SET MASK",
    "SET OWNER",
    "SET ROW FILTER",
    "SET TAGS",
    "UNSET TAGS",
    "SKEWED BY",
];

/// A tag of Databricks is kept as the property of its name with this before it.
const TAG_PREFIX: &str = "tag.";

/// `ALTER DATABASE name change` or `ALTER {TABLE | VIEW} name {RECOVER PARTITIONS | alteration}`
pub fn alter(cursor: &mut Cursor) -> Result<Statement> {
    if cursor.take_one_of(DATABASE_WORDS) {
        let name = cursor.name()?;
        let change = database_change(cursor)?;
        return Ok(Statement::AlterDatabase { name, change });
    }
    if !cursor.take_one_of(&["TABLE", "VIEW"]) {
        return cursor.expected("TABLE, VIEW or DATABASE");
    }
    let name = cursor.name()?;
    if cursor.take_words("RECOVER PARTITIONS") {
        return Ok(Statement::Repair(Repair {
            name,
            adds: true,
            drops: false,
        }));
    }
    let change = alteration(cursor)?;
    Ok(Statement::Alter { name, change })
}

/// `COMMENT ON {DATABASE | TABLE | VIEW | COLUMN} name IS {'text' | NULL}`
pub fn comment(cursor: &mut Cursor) -> Result<Statement> {
    cursor.expect_words("ON")?;
    let is_database = cursor.take_one_of(DATABASE_WORDS);
    let is_column = !is_database && cursor.take_words("COLUMN");
    if !is_database && !is_column && !cursor.take_one_of(&["TABLE", "VIEW"]) {
        return cursor.expected("DATABASE, TABLE, VIEW or COLUMN");
    }
    let name = cursor.name()?;
    cursor.expect_words("IS")?;
    let comment = if cursor.take_words("NULL") {
        None
    } else {
        Some(cursor.string()?)
    };

    if is_database {
        let change = DatabaseChange::Comment(comment);
        return Ok(Statement::AlterDatabase { name, change });
    }
    if !is_column {
        let change = Alteration::Comment(comment);
        return Ok(Statement::Alter { name, change });
    }
    let Some((column, table @ [_, ..])) = name.0.split_last() else {
        bail!("PARSE_SYNTAX_ERROR", "Write the column as table.column.");
    };
    Ok(Statement::Alter {
        name: Name(table.to_vec()),
        change: Alteration::ChangeColumns(vec![ColumnChange {
            name: column.clone(),
            action: ColumnAction::Comment(comment),
        }]),
    })
}

fn database_change(cursor: &mut Cursor) -> Result<DatabaseChange> {
    if cursor.take_one_of(&["SET DBPROPERTIES", "SET PROPERTIES"]) {
        cursor.properties().map(DatabaseChange::SetProperties)
    } else if cursor.take_one_of(&["UNSET DBPROPERTIES", "UNSET PROPERTIES"]) {
        property_keys(cursor).map(DatabaseChange::UnsetProperties)
    } else if cursor.take_words("SET LOCATION") {
        cursor.string().map(DatabaseChange::SetLocation)
    } else if cursor.take_words("SET TAGS") {
        tags(cursor).map(DatabaseChange::SetProperties)
    } else if cursor.take_words("UNSET TAGS") {
        cursor
            .parenthesized(tag_key)
            .map(DatabaseChange::UnsetProperties)
    } else {
        refuse_unsupported(cursor)?;
        cursor.expected("SET or UNSET DBPROPERTIES, or SET LOCATION")
    }
}

fn alteration(cursor: &mut Cursor) -> Result<Alteration> {
    if cursor.take_words("SET TAGS") {
        return tags(cursor).map(Alteration::SetProperties);
    }
    if cursor.take_words("UNSET TAGS") {
        return cursor
            .parenthesized(tag_key)
            .map(Alteration::UnsetProperties);
    }
    refuse_unsupported(cursor)?;
    if let Some(change) = take_statistics_change(cursor)? {
        Ok(Alteration::Statistics(change))
    } else if let Some(partition) = cursor.take_valued_partition_spec()? {
        partition_alteration(cursor, partition)
    } else if let Some(mode) = take_schema_mode(cursor)? {
        Ok(Alteration::SchemaMode(mode))
    } else if cursor.take_words("RENAME TO") {
        cursor.name().map(Alteration::Rename)
    } else if cursor.take_words("SET TBLPROPERTIES") {
        cursor.properties().map(Alteration::SetProperties)
    } else if cursor.take_words("UNSET TBLPROPERTIES") {
        property_keys(cursor).map(Alteration::UnsetProperties)
    } else if cursor.take_words("SET SERDE") {
        serde_with_properties(cursor).map(Alteration::SetSerde)
    } else if let Some(properties) =
        cursor.take_clause("SET SERDEPROPERTIES", Cursor::properties)?
    {
        Ok(Alteration::SetSerde(RowFormat {
            serde: None,
            properties,
        }))
    } else if cursor.take_words("CLUSTER BY") {
        clustering(cursor).map(Alteration::ClusterBy)
    } else if cursor.take_words("SET LOCATION") {
        Ok(Alteration::SetLocation {
            partition: None,
            location: cursor.string()?,
        })
    } else if cursor.take_one_of(&["ADD COLUMNS", "ADD COLUMN"]) {
        add_columns(cursor)
    } else if cursor.take_one_of(&["ALTER COLUMN", "CHANGE COLUMN", "ALTER", "CHANGE"]) {
        cursor.list(column_change).map(Alteration::ChangeColumns)
    } else if cursor.take_words("CONCATENATE") {
        Ok(Alteration::Concatenate)
    } else if cursor.take_words("ADD") {
        if sees_constraint(cursor) {
            return constraint(cursor).map(Alteration::AddConstraint);
        }
        add_partitions(cursor)
    } else if cursor
        .sees_one_of(&["DROP CONSTRAINT", "DROP PRIMARY KEY"])
        .is_some()
    {
        drop_constraint(cursor)
    } else if cursor.take_words("DROP") {
        drop_partitions(cursor)
    } else if cursor.take_words("AS") || cursor.sees_query() {
        let (query, text) = cursor.query_with_text()?;
        Ok(Alteration::Query { query, text })
    } else {
        cursor.expected(
            "RENAME TO, SET or UNSET TBLPROPERTIES, SET LOCATION, ADD COLUMNS, ALTER COLUMN, ADD \
             or DROP PARTITION, AS, or SET, SCALE or DROP STATISTICS",
        )
    }
}

fn refuse_unsupported(cursor: &Cursor) -> Result<()> {
    if let Some(phrase) = cursor.sees_one_of(FOR_OTHER_FORMATS) {
        bail!(
            "UNSUPPORTED_FEATURE.TABLE_OPERATION",
            "As in Spark, a table of plain files does not support ALTER TABLE ... {phrase}."
        );
    }
    match cursor.sees_one_of(UNSUPPORTED_ALTERATIONS) {
        Some(phrase) => Err(Error::unsupported(format_args!("ALTER ... {phrase}"))),
        None => Ok(()),
    }
}

/// `DROP {CONSTRAINT [IF EXISTS] name | PRIMARY KEY [IF EXISTS]} [RESTRICT]`
fn drop_constraint(cursor: &mut Cursor) -> Result<Alteration> {
    let is_named = cursor.take_words("DROP CONSTRAINT");
    if !is_named {
        cursor.expect_words("DROP PRIMARY KEY")?;
    }
    let if_exists = cursor.take_words("IF EXISTS");
    let name = is_named.then(|| cursor.identifier()).transpose()?;
    cursor.take_words("RESTRICT");
    Ok(Alteration::DropConstraint { name, if_exists })
}

/// `('name' [= 'value'], ...)`, as properties
fn tags(cursor: &mut Cursor) -> Result<Properties> {
    let tags = cursor.parenthesized(|cursor| {
        let key = tag_key(cursor)?;
        let value = cursor
            .take(Token::Eq)
            .then(|| cursor.string())
            .transpose()?;
        Ok((key, value.unwrap_or_default()))
    })?;
    Ok(tags.into_iter().collect())
}

fn tag_key(cursor: &mut Cursor) -> Result<String> {
    Ok(format!("{TAG_PREFIX}{}", cursor.string()?))
}

/// `[IF EXISTS] (key, ...)`
fn property_keys(cursor: &mut Cursor) -> Result<Vec<String>> {
    cursor.take_words("IF EXISTS");
    cursor.parenthesized(Cursor::property_key)
}

/// `RENAME TO PARTITION (...)` or `SET LOCATION 'path'`, after the partition that is changed.
fn partition_alteration(cursor: &mut Cursor, spec: PartitionSpec) -> Result<Alteration> {
    refuse_unsupported(cursor)?;
    if let Some(to) = cursor.take_clause("RENAME TO", partition)? {
        Ok(Alteration::RenamePartition { from: spec, to })
    } else if cursor.take_words("CONCATENATE") {
        Ok(Alteration::Concatenate)
    } else if let Some(location) = cursor.take_clause("SET LOCATION", Cursor::string)? {
        Ok(Alteration::SetLocation {
            partition: Some(spec),
            location,
        })
    } else if cursor
        .sees_one_of(&["SET SERDE", "SET SERDEPROPERTIES"])
        .is_some()
    {
        Err(Error::unsupported("a serde of a partition's own"))
    } else {
        cursor.expected("RENAME TO PARTITION or SET LOCATION")
    }
}

/// `column {COMMENT 'text' | TYPE type | SET DEFAULT value | DROP DEFAULT | {SET | DROP} NOT NULL}`,
/// or Hive's
/// `column name type [COMMENT 'text']`
fn column_change(cursor: &mut Cursor) -> Result<ColumnChange> {
    let name = cursor.identifier()?;
    if cursor.sees(Token::Period) {
        bail!(
            "UNSUPPORTED_FEATURE.TABLE_OPERATION",
            "As in Spark, a table of plain files does not support changes to a nested field."
        );
    }
    // In Hive's form the name comes again, and may be any of the keywords below.
    let is_named_again = cursor.sees_words(&name) && cursor.peek_word(1).is_some();
    let action = if is_named_again {
        ColumnAction::Redefine(column_definition(cursor)?.into())
    } else if let Some(comment) = cursor.take_clause("COMMENT", Cursor::string)? {
        ColumnAction::Comment(Some(comment))
    } else if cursor.take_words("SET DEFAULT") {
        ColumnAction::Default(Some(cursor.expression_text(&[])?))
    } else if cursor.take_words("DROP DEFAULT") {
        ColumnAction::Default(None)
    } else if cursor.take_words("SET NOT NULL") {
        ColumnAction::NotNull(true)
    } else if cursor.take_words("DROP NOT NULL") {
        ColumnAction::NotNull(false)
    } else if cursor.take_words("TYPE") {
        ColumnAction::Redefine(column_after_name(cursor, name.clone())?.into())
    } else {
        refuse_unsupported(cursor)?;
        ColumnAction::Redefine(column_definition(cursor)?.into())
    };
    refuse_unsupported(cursor)?;
    cursor.take_one_of(PARTITION_SCOPES);
    Ok(ColumnChange { name, action })
}

/// `column type, ...`, with or without parentheses
fn add_columns(cursor: &mut Cursor) -> Result<Alteration> {
    let columns = if cursor.sees(Token::LParen) {
        cursor.parenthesized(column_definition)?
    } else {
        cursor.list(column_definition)?
    };
    cursor.take_one_of(PARTITION_SCOPES);
    Ok(Alteration::AddColumns(columns))
}

/// `[IF NOT EXISTS] PARTITION (...) [LOCATION 'path'] [PARTITION ...]`
fn add_partitions(cursor: &mut Cursor) -> Result<Alteration> {
    let if_not_exists = cursor.take_words("IF NOT EXISTS");
    let mut partitions = Vec::new();
    while partitions.is_empty() || cursor.sees_words("PARTITION") {
        let spec = partition(cursor)?;
        let location = cursor.take_clause("LOCATION", Cursor::string)?;
        partitions.push(AddedPartition { spec, location });
    }
    Ok(Alteration::AddPartitions {
        partitions,
        if_not_exists,
    })
}

/// `[IF EXISTS] PARTITION (...), ... [PURGE]`
fn drop_partitions(cursor: &mut Cursor) -> Result<Alteration> {
    let if_exists = cursor.take_words("IF EXISTS");
    let partitions = cursor.list(partition)?;
    Ok(Alteration::DropPartitions {
        partitions,
        if_exists,
        purge: cursor.take_words("PURGE"),
    })
}

fn partition(cursor: &mut Cursor) -> Result<PartitionSpec> {
    match cursor.take_valued_partition_spec()? {
        Some(spec) => Ok(spec),
        None => cursor.expected("PARTITION (column = value, ...)"),
    }
}
