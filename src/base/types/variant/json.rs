//! Writes a variant as JSON, as Spark does. What JSON has no form for becomes a string.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Content, Scalar, Variant};
use crate::base::error::Result;
use crate::base::types::json_string::write_string;
use crate::base::types::text::{decimal_text, float_text};
use crate::base::types::time::{Zone, date_from_days, date_text, timestamp_text};
use crate::base::types::zone::offset_text;

impl Variant<'_> {
    /// The JSON of the value, with its timestamps in `zone`.
    pub fn to_json(self, zone: Zone) -> Result<String> {
        let mut json = String::new();
        self.write_json(&mut json, zone)?;
        Ok(json)
    }

    pub fn write_json(self, out: &mut String, zone: Zone) -> Result<()> {
        match self.content()? {
            Content::Scalar(scalar) => write_scalar(out, scalar, zone)?,
            Content::Array(array) => {
                out.push('[');
                for (index, element) in array.elements()?.into_iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    element.write_json(out, zone)?;
                }
                out.push(']');
            }
            Content::Object(object) => {
                out.push('{');
                for (index, (key, member)) in object.members()?.into_iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    write_string(out, key);
                    out.push(':');
                    member.write_json(out, zone)?;
                }
                out.push('}');
            }
        }
        Ok(())
    }
}

fn write_scalar(out: &mut String, scalar: Scalar, zone: Zone) -> Result<()> {
    match scalar {
        Scalar::Null => *out += "null",
        Scalar::Boolean(value) => *out += &value.to_string(),
        Scalar::Integer(value) => *out += &value.to_string(),
        Scalar::Decimal(unscaled, scale) => *out += &decimal_text(unscaled, scale),
        Scalar::Float(value) if value.is_finite() => *out += &float_text(value),
        Scalar::Double(value) if value.is_finite() => *out += &float_text(value),
        Scalar::Float(value) => write_string(out, &float_text(value)),
        Scalar::Double(value) => write_string(out, &float_text(value)),
        Scalar::Date(days) => write_string(out, &date_text(date_from_days(days)?)),
        Scalar::Timestamp(micros) => {
            let whole_minutes = zone.offset_at(micros)? / 60 * 60;
            let text = timestamp_text(zone.local(micros)?) + &offset_text(whole_minutes);
            write_string(out, &text);
        }
        Scalar::TimestampNtz(micros) => {
            write_string(out, &timestamp_text(Zone::UTC.local(micros)?));
        }
        Scalar::Binary(bytes) => write_string(out, &BASE64_STANDARD.encode(bytes)),
        Scalar::String(text) => write_string(out, text),
        Scalar::Uuid(uuid) => write_string(out, &uuid.to_string()),
    }
    Ok(())
}
