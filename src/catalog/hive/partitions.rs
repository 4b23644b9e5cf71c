//! Reads the partitions of a metastore's table: their names, and their records by name.

use std::sync::Arc;

use itertools::Itertools;

use super::storages::{parse_location, read_format};
use super::thrift::FaultKind::{Meta, NoSuchObject};
use super::thrift::fields::{partition, storage};
use super::thrift::{Client, Method, RESULT, Record, Value};
use crate::base::error::{Error, Result};
use crate::base::schema::{ColumnDefinition, Properties};
use crate::base::types::Type;
use crate::base::types::time::Zone;
use crate::catalog::{NamePattern, PartitionName, PartitionRegistry, Table, TableName};
use crate::formats::PartitionValues;
use crate::statistics::parameters::partition_totals;
use crate::storage::Location;
use crate::tables::partitions::{partition_name, registered_values, written_values};
use crate::tables::{Partition, Sources, Storage};

/// Hive 2 declares `MetaException` first, and Hive 3 second.
const GET_NAMES: Method = Method::reading("get_partition_names", &[Meta, Meta]);
const GET_MATCHING_NAMES: Method = Method::reading("get_partition_names_ps", &[Meta, NoSuchObject]);
const GET_BY_NAMES: Method = Method::reading("get_partitions_by_names", &[Meta, NoSuchObject]);

/// How many partitions one call asks for. It is the default of Hive's own client.
const PARTITIONS_PER_CALL: usize = 300;
/// The limit on the number of names that stands for none.
const NO_LIMIT: i16 = -1;

pub(super) struct PartitionReader {
    client: Arc<Client>,
    table: TableName,
    /// The partition columns.
    columns: Vec<ColumnDefinition>,
    storage: Storage,
    properties: Properties,
    zone: Zone,
}

/// A partition, with the metastore's own record of it.
pub(super) struct PartitionRecord {
    pub record: Record,
    pub partition: Partition,
}

impl PartitionReader {
    pub fn new(client: Arc<Client>, table: &Table, sources: &Sources) -> Result<Self> {
        let storage = table.require_storage()?;
        // A table whose options are refused still has partitions, which can be dropped.
        let options = storage.parse_options().unwrap_or_default();
        Ok(Self {
            client,
            table: table.full_name.clone(),
            columns: table.partition_columns().to_vec(),
            storage: storage.clone(),
            properties: table.definition.properties.clone(),
            zone: sources.folder_zone(&options),
        })
    }

    /// The arguments that every call begins with.
    fn arguments(&self) -> Record {
        Record::new()
            .with(1, &self.table.namespace)
            .with(2, &self.table.name)
    }

    /// The names of all the partitions.
    pub fn names(&self) -> Result<Vec<PartitionName>> {
        self.names_matching(&NamePattern::default())
    }

    /// The partitions with these names that exist, in the order of their values.
    pub fn records(&self, names: &[&PartitionName]) -> Result<Vec<PartitionRecord>> {
        let mut found = Vec::new();
        for batch in names.chunks(PARTITIONS_PER_CALL) {
            let texts = Value::texts(batch.iter().map(|name| &name.text));
            let arguments = self.arguments().with(3, texts);
            let mut reply = self.client.call(&GET_BY_NAMES, arguments)?;
            let records = reply.take_records(RESULT);

            let written = records.iter().map(|record| {
                let texts = record.texts(partition::VALUES);
                texts.map(str::to_owned).collect()
            });
            let all_values = registered_values(written.collect(), &self.columns, self.zone);
            for (record, values) in records.into_iter().zip(all_values) {
                let partition = self.read_partition(&record, values);
                found.push(PartitionRecord { record, partition });
            }
        }
        found.sort_by(|one, other| one.partition.values.cmp(&other.partition.values));
        Ok(found)
    }

    fn read_partition(&self, record: &Record, values: PartitionValues) -> Partition {
        let no_descriptor = Record::new();
        let descriptor = record.record(partition::STORAGE).unwrap_or(&no_descriptor);
        let (bytes, rows) = partition_totals(&record.properties(partition::PARAMETERS));
        let created_seconds = record.integer(partition::CREATE_TIME).unwrap_or(0);

        let location = self.own_location(descriptor, &values);
        let refusal = match &location {
            Ok(_) => self.check_format(descriptor).err(),
            Err(error) => Some(error.clone()),
        };
        Partition {
            values,
            location: location.unwrap_or_default(),
            dropped: false,
            bytes,
            rows,
            created_at: created_seconds.saturating_mul(1000),
            refusal: refusal.map(Box::new),
        }
    }

    /// A partition's folder, unless that is the one which its values name.
    fn own_location(
        &self,
        descriptor: &Record,
        values: &PartitionValues,
    ) -> Result<Option<Location>> {
        let location = parse_location(descriptor.text(storage::LOCATION).unwrap_or_default())?;
        let name = partition_name(&self.columns, values);
        Ok((location != self.storage.location.join(name)).then_some(location))
    }

    /// Refuses a partition of a Hive table whose files the table's own reader would misread. Spark
    /// reads all partitions of any other table by the table's provider.
    fn check_format(&self, descriptor: &Record) -> Result<()> {
        let Some(of_table) = &self.storage.hive_format else {
            return Ok(());
        };
        // As in Hive, a property that the partition's serde lacks is the table's.
        let mut format = read_format(descriptor);
        let mut properties = of_table.properties.clone();
        properties.extend(format.properties);
        format.properties = properties;
        if format == **of_table {
            return Ok(());
        }

        let difference = if format.serde == of_table.serde {
            let properties = format.properties.iter();
            let own =
                properties.filter(|(key, value)| of_table.properties.get(*key) != Some(value));
            format!(
                "other SERDEPROPERTIES ({})",
                own.map(|(key, _)| key).join(", ")
            )
        } else {
            format!("another serde ({})", format.serde)
        };
        let mut storage = self.storage.clone();
        storage.hive_format = Some(Box::new(format));
        storage.follow_hive_format(&self.properties)?;
        if storage.reads_like(&self.storage) {
            return Ok(());
        }
        Err(Error::unsupported(format_args!(
            "a partition that has {difference} than its table"
        )))
    }
}

impl PartitionRegistry for PartitionReader {
    /// The metastore matches the text of a name with a pattern of its own making. So it would miss
    /// `01` for 1, and give some characters a meaning, in a value or in a column's name.
    fn can_match(&self, index: usize, value: &str) -> bool {
        let column = &self.columns[index];
        let is_plain = |text: &str| {
            let mut bytes = text.bytes();
            bytes.all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        column.data_type == Type::String
            && column.length.is_none()
            && column.collation.is_none()
            && !value.is_empty()
            && is_plain(value)
            && self.columns.iter().all(|column| is_plain(&column.name))
    }

    fn names_matching(&self, pattern: &NamePattern) -> Result<Vec<PartitionName>> {
        let reply = if pattern.matches_all() {
            self.client
                .call(&GET_NAMES, self.arguments().with(3, NO_LIMIT))?
        } else {
            // An empty value matches any.
            let mut values = vec![""; self.columns.len()];
            for (index, value) in &pattern.0 {
                values[*index] = value;
            }
            let arguments = self.arguments().with(3, Value::texts(values));
            self.client
                .call(&GET_MATCHING_NAMES, arguments.with(4, NO_LIMIT))?
        };
        let texts = reply.texts(RESULT).collect_vec();
        let written = texts.iter().map(|text| written_values(text)).collect();
        let all_values = registered_values(written, &self.columns, self.zone);
        let names = texts.into_iter().zip(all_values);
        let name = |(text, values): (&str, _)| PartitionName {
            text: text.to_owned(),
            values,
        };
        Ok(names.map(name).collect())
    }

    fn partitions(&self, names: &[&PartitionName]) -> Result<Vec<Partition>> {
        let records = self.records(names)?.into_iter();
        Ok(records.map(|found| found.partition).collect())
    }
}
