//! Thrift's values, as a tree.

use thrift::protocol::TType;

use crate::base::schema::Properties;

/// A container keeps the types of its items, which an empty one must still send.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    /// A string or a binary, which the protocol does not tell apart.
    Bytes(Vec<u8>),
    Record(Record),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// A struct: its fields in the order of their numbers. A field that is missing, or of another type
/// than the one asked for, reads as `None` or as empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(Vec<(i16, Value)>);

impl Value {
    pub fn texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let items = texts.into_iter().map(|text| text.as_ref().into());
        Value::List(TType::String, items.collect())
    }

    pub fn records(records: impl IntoIterator<Item = Record>) -> Self {
        let items = records.into_iter().map(Value::Record);
        Value::List(TType::Struct, items.collect())
    }

    /// A list of the members of an enum.
    pub fn numbers(numbers: impl IntoIterator<Item = i32>) -> Self {
        Value::List(TType::I32, numbers.into_iter().map(Value::I32).collect())
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Value::Bytes(bytes) => std::str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    pub fn as_record(&self) -> Option<&Record> {
        match self {
            Value::Record(record) => Some(record),
            _ => None,
        }
    }

    fn into_record(self) -> Option<Record> {
        match self {
            Value::Record(record) => Some(record),
            _ => None,
        }
    }

    pub(super) fn wire_type(&self) -> TType {
        match self {
            Value::Bool(_) => TType::Bool,
            Value::I8(_) => TType::I08,
            Value::I16(_) => TType::I16,
            Value::I32(_) => TType::I32,
            Value::I64(_) => TType::I64,
            Value::Double(_) => TType::Double,
            Value::Bytes(_) => TType::String,
            Value::Record(_) => TType::Struct,
            Value::List(..) => TType::List,
            Value::Set(..) => TType::Set,
            Value::Map(..) => TType::Map,
        }
    }
}

impl Record {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, field: i16, value: impl Into<Value>) -> Self {
        self.set(field, value);
        self
    }

    pub fn set(&mut self, field: i16, value: impl Into<Value>) {
        match self.search(field) {
            Ok(index) => self.0[index].1 = value.into(),
            Err(index) => self.0.insert(index, (field, value.into())),
        }
    }

    pub fn remove(&mut self, field: i16) -> Option<Value> {
        let index = self.search(field).ok()?;
        Some(self.0.remove(index).1)
    }

    fn search(&self, field: i16) -> Result<usize, usize> {
        self.0.binary_search_by_key(&field, |(number, _)| *number)
    }

    pub fn fields(&self) -> impl Iterator<Item = (i16, &Value)> {
        self.0.iter().map(|(field, value)| (*field, value))
    }

    pub fn get(&self, field: i16) -> Option<&Value> {
        Some(&self.0[self.search(field).ok()?].1)
    }

    pub fn text(&self, field: i16) -> Option<&str> {
        self.get(field)?.as_text()
    }

    /// An integer of any width.
    pub fn integer(&self, field: i16) -> Option<i64> {
        match *self.get(field)? {
            Value::I8(number) => Some(number.into()),
            Value::I16(number) => Some(number.into()),
            Value::I32(number) => Some(number.into()),
            Value::I64(number) => Some(number),
            _ => None,
        }
    }

    pub fn is_true(&self, field: i16) -> bool {
        self.get(field) == Some(&Value::Bool(true))
    }

    pub fn record(&self, field: i16) -> Option<&Record> {
        self.get(field)?.as_record()
    }

    pub fn take_record(&mut self, field: i16) -> Option<Record> {
        self.remove(field)?.into_record()
    }

    /// Changes the record in a field, which starts empty if there is none.
    pub fn edit<T>(&mut self, field: i16, change: impl FnOnce(&mut Record) -> T) -> T {
        let mut inner = self.take_record(field).unwrap_or_default();
        let result = change(&mut inner);
        self.set(field, inner);
        result
    }

    fn items(&self, field: i16) -> &[Value] {
        match self.get(field) {
            Some(Value::List(_, items) | Value::Set(_, items)) => items,
            _ => &[],
        }
    }

    pub fn texts(&self, field: i16) -> impl Iterator<Item = &str> {
        self.items(field).iter().filter_map(Value::as_text)
    }

    pub fn records(&self, field: i16) -> impl Iterator<Item = &Record> {
        self.items(field).iter().filter_map(Value::as_record)
    }

    pub fn take_records(&mut self, field: i16) -> Vec<Record> {
        match self.remove(field) {
            Some(Value::List(_, items)) => {
                items.into_iter().filter_map(Value::into_record).collect()
            }
            _ => Vec::new(),
        }
    }

    fn entries(&self, field: i16) -> impl Iterator<Item = (&str, &str)> {
        let entries = match self.get(field) {
            Some(Value::Map(_, _, entries)) => entries.as_slice(),
            _ => &[],
        };
        let entries = entries.iter();
        entries.filter_map(|(key, value)| Some((key.as_text()?, value.as_text()?)))
    }

    /// A map from strings to strings.
    pub fn properties(&self, field: i16) -> Properties {
        let entries = self.entries(field);
        entries
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }
}

macro_rules! convert {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Value::$variant(value.into())
            }
        }
    )*};
}

convert!(
    bool => Bool, i16 => I16, i32 => I32, i64 => I64, f64 => Double, &str => Bytes,
    String => Bytes, Record => Record
);

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&Properties> for Value {
    fn from(properties: &Properties) -> Self {
        let entries = properties.iter();
        let entries = entries.map(|(key, value)| (key.into(), value.into()));
        Value::Map(TType::String, TType::String, entries.collect())
    }
}
