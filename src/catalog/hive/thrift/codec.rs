//! Messages in Thrift's binary protocol.

use std::io::Read;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TMessageType, TOutputProtocol, TSetIdentifier, TType,
};
use thrift::{ProtocolErrorKind, Result, new_protocol_error};

use super::{Record, Value};

/// The metastore's own records nest less than half as deep.
const MAX_DEPTH: usize = 32;

/// The bytes of a call.
pub fn encode_call(method: &str, sequence: i32, arguments: &Record) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut output = TBinaryOutputProtocol::new(&mut bytes, true);
    let header = TMessageIdentifier::new(method, TMessageType::Call, sequence);
    output.write_message_begin(&header)?;
    write_record(&mut output, arguments)?;
    Ok(bytes)
}

/// Reads one message, and nothing after it.
pub fn decode(bytes: impl Read) -> Result<(TMessageIdentifier, Record)> {
    let mut input = TBinaryInputProtocol::new(bytes, true);
    let header = input.read_message_begin()?;
    Ok((header, read_record(&mut input, 0)?))
}

fn write_record(output: &mut impl TOutputProtocol, record: &Record) -> Result<()> {
    for (field, value) in record.fields() {
        output.write_field_begin(&TFieldIdentifier {
            name: None,
            field_type: value.wire_type(),
            id: Some(field),
        })?;
        write_value(output, value)?;
    }
    output.write_field_stop()
}

fn write_value(output: &mut impl TOutputProtocol, value: &Value) -> Result<()> {
    match value {
        Value::Bool(flag) => output.write_bool(*flag),
        Value::I8(number) => output.write_i8(*number),
        Value::I16(number) => output.write_i16(*number),
        Value::I32(number) => output.write_i32(*number),
        Value::I64(number) => output.write_i64(*number),
        Value::Double(number) => output.write_double(*number),
        Value::Bytes(bytes) => output.write_bytes(bytes),
        Value::Record(record) => write_record(output, record),
        Value::List(item_type, items) => {
            output.write_list_begin(&TListIdentifier::new(*item_type, items.len() as i32))?;
            items.iter().try_for_each(|item| write_value(output, item))
        }
        Value::Set(item_type, items) => {
            output.write_set_begin(&TSetIdentifier::new(*item_type, items.len() as i32))?;
            items.iter().try_for_each(|item| write_value(output, item))
        }
        Value::Map(key_type, value_type, entries) => {
            let size = entries.len() as i32;
            output.write_map_begin(&TMapIdentifier::new(*key_type, *value_type, size))?;
            for (key, value) in entries {
                write_value(output, key)?;
                write_value(output, value)?;
            }
            Ok(())
        }
    }
}

fn read_record(input: &mut impl TInputProtocol, depth: usize) -> Result<Record> {
    let mut record = Record::new();
    loop {
        let field = input.read_field_begin()?;
        if field.field_type == TType::Stop {
            return Ok(record);
        }
        let value = read_value(input, field.field_type, depth + 1)?;
        record.set(field.id.unwrap_or_default(), value);
    }
}

fn read_value(input: &mut impl TInputProtocol, wire_type: TType, depth: usize) -> Result<Value> {
    if depth > MAX_DEPTH {
        let message = format!("it nests more than {MAX_DEPTH} levels deep");
        return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, message));
    }
    Ok(match wire_type {
        TType::Bool => Value::Bool(input.read_bool()?),
        TType::I08 => Value::I8(input.read_i8()?),
        TType::I16 => Value::I16(input.read_i16()?),
        TType::I32 => Value::I32(input.read_i32()?),
        TType::I64 => Value::I64(input.read_i64()?),
        TType::Double => Value::Double(input.read_double()?),
        TType::String => Value::Bytes(input.read_bytes()?),
        TType::Struct => Value::Record(read_record(input, depth)?),
        TType::List => {
            let list = input.read_list_begin()?;
            let items = read_items(input, list.element_type, list.size, depth)?;
            Value::List(list.element_type, items)
        }
        TType::Set => {
            let set = input.read_set_begin()?;
            let items = read_items(input, set.element_type, set.size, depth)?;
            Value::Set(set.element_type, items)
        }
        TType::Map => {
            let map = input.read_map_begin()?;
            let key_type = map.key_type.unwrap_or(TType::Stop);
            let value_type = map.value_type.unwrap_or(TType::Stop);
            let mut entries = Vec::new();
            for _ in 0..map.size {
                let key = read_value(input, key_type, depth + 1)?;
                entries.push((key, read_value(input, value_type, depth + 1)?));
            }
            Value::Map(key_type, value_type, entries)
        }
        other => {
            let message = format!("it has a value of the type {other}");
            return Err(new_protocol_error(ProtocolErrorKind::InvalidData, message));
        }
    })
}

/// No room is reserved for the items, since their number is only the sender's word.
fn read_items(
    input: &mut impl TInputProtocol,
    item_type: TType,
    size: i32,
    depth: usize,
) -> Result<Vec<Value>> {
    (0..size)
        .map(|_| read_value(input, item_type, depth + 1))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn record_of(fields: Vec<(i16, Value)>) -> Record {
        let fields = fields.into_iter();
        fields.fold(Record::new(), |record, (id, value)| record.with(id, value))
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaves = prop_oneof![
            any::<bool>().prop_map(Value::Bool),
            any::<i8>().prop_map(Value::I8),
            any::<i16>().prop_map(Value::I16),
            any::<i64>().prop_map(Value::I64),
            (-1e9..1e9).prop_map(Value::Double),
            vec(any::<u8>(), 0..5).prop_map(Value::Bytes),
            vec(any::<i32>(), 0..3).prop_map(Value::numbers),
        ];
        leaves.prop_recursive(4, 30, 4, |inner| {
            prop_oneof![
                vec((any::<i16>(), inner.clone()), 0..4).prop_map(|all| record_of(all).into()),
                (inner.clone(), 0..3usize)
                    .prop_map(|(item, count)| Value::Set(item.wire_type(), vec![item; count])),
                (inner.clone(), inner, 0..3usize).prop_map(|(key, value, count)| {
                    Value::Map(
                        key.wire_type(),
                        value.wire_type(),
                        vec![(key, value); count],
                    )
                }),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(200))]

        #[test]
        fn a_record_comes_back_whole_and_a_part_of_it_is_an_error(value in values(), cut: usize) {
            let record = Record::new().with(1, value);
            let bytes = encode_call("call", 7, &record).unwrap();
            prop_assert_eq!(decode(&bytes[..]).unwrap().1, record);
            prop_assert!(decode(&bytes[..cut % bytes.len()]).is_err());
        }
    }
}
