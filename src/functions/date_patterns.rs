//! Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm`.

use chrono::{Datelike, Month, NaiveDate, NaiveDateTime, Timelike};
use itertools::Itertools;

use crate::error::{Error, Result, bail, error};
use crate::types::time::Zone;

const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

enum Part {
    Text(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// A section in brackets, which a parsed text may leave out.
    Optional(Vec<Part>),
}

pub struct Pattern(Vec<Part>);

/// The fields read so far.
#[derive(Clone, Default)]
struct Fields {
    numbers: Vec<(char, i64)>,
    zone: Option<Zone>,
}

fn month_name(month: u32, letters: usize) -> &'static str {
    let name = Month::try_from(month as u8).map_or("", |month| month.name());
    if letters == 3 { &name[..3] } else { name }
}

fn read_parts(pattern: &str, characters: &mut std::iter::Peekable<std::str::Chars>, depth: usize) -> Result<Vec<Part>> {
    const MAX_DEPTH: usize = 10;
    let invalid = |class| error!(class, "'{pattern}' is not a pattern for dates and times.");
    let mut parts = Vec::new();
    while let Some(character) = characters.next() {
        parts.push(match character {
            '[' if depth < MAX_DEPTH => Part::Optional(read_parts(pattern, characters, depth + 1)?),
            ']' if depth > 0 => break,
            '\'' if characters.next_if_eq(&'\'').is_some() => Part::Text("'".to_owned()),
            '\'' => {
                let mut text = String::new();
                loop {
                    match characters.next().ok_or_else(|| invalid("INVALID_DATETIME_PATTERN.WITH_SUGGESTION"))? {
                        '\'' if characters.next_if_eq(&'\'').is_none() => break Part::Text(text),
                        quoted => text.push(quoted),
                    }
                }
            }
            letter if letter.is_ascii_alphabetic() => {
                match (letter, 1 + characters.peeking_take_while(|next| *next == letter).count()) {
                    (letter @ 'y', count @ ..=6)
                    | (letter @ ('M' | 'L' | 'E' | 'Q' | 'q'), count @ ..=4)
                    | (letter @ ('d' | 'H' | 'h' | 'k' | 'K' | 'm' | 's'), count @ ..=2)
                    | (letter @ ('D' | 'G' | 'Z' | 'X' | 'x'), count @ ..=3)
                    | (letter @ ('a' | 'F'), count @ 1)
                    | (letter @ 'S', count @ ..=9) => Part::Field(letter, count),
                    ('Y' | 'W' | 'w' | 'u' | 'e' | 'c', _) => bail!(
                        "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_WEEK_BASED_PATTERN",
                        "Spark has no week-based letter '{letter}' in '{pattern}'. For the year, write y."
                    ),
                    ('z' | 'V' | 'O' | 'Z' | 'X' | 'x' | 'G', _) => {
                        return Err(Error::unsupported(format_args!(
                            "this use of '{letter}' in the pattern '{pattern}'"
                        )));
                    }
                    _ => return Err(invalid("INVALID_DATETIME_PATTERN.WITH_SUGGESTION")),
                }
            }
            '[' | ']' | '{' | '}' | '#' => return Err(invalid("INVALID_DATETIME_PATTERN.WITH_SUGGESTION")),
            other => Part::Text(other.to_string()),
        });
    }
    Ok(parts)
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Pattern> {
        read_parts(pattern, &mut pattern.chars().peekable(), 0).map(Pattern)
    }

    pub fn format(&self, micros: i64, zone: Zone) -> Result<String> {
        let mut text = String::new();
        format_parts(&self.0, zone.local(micros)?, zone.offset_at(micros)?, &mut text);
        Ok(text)
    }

    /// The local time that `text` spells, and the zone that it names, if any.
    pub fn parse(&self, text: &str) -> Option<(NaiveDateTime, Option<Zone>)> {
        let mut fields = Fields::default();
        parse_parts(&self.0, text, &mut fields).filter(|rest| rest.is_empty())?;
        let get = |letters: &str| {
            fields.numbers.iter().find(|(letter, _)| letters.contains(*letter)).map(|(_, number)| *number)
        };
        let (year, field) =
            (i32::try_from(get("y").unwrap_or(1970)).ok()?, |letters, default| get(letters).unwrap_or(default) as u32);
        let date = match get("D") {
            Some(day) => NaiveDate::from_yo_opt(year, day as u32)?,
            None => NaiveDate::from_ymd_opt(year, field("ML", 1), field("d", 1))?,
        };
        let hour = match (get("H"), get("k"), get("h"), get("K")) {
            (Some(hour), ..) => hour,
            (_, Some(hour @ 1..=24), ..) => hour % 24,
            (_, None, Some(hour @ 1..=12), _) | (_, None, None, Some(hour @ 0..=11)) => {
                hour % 12 + 12 * get("a").unwrap_or(0)
            }
            (_, None, None, None) => 12 * get("a").unwrap_or(0),
            _ => return None,
        };
        Some((date.and_hms_micro_opt(hour as u32, field("m", 0), field("s", 0), field("S", 0))?, fields.zone))
    }

    /// Spark writes, but does not read, the day of the week and the quarter.
    pub fn can_parse(&self) -> bool {
        !self.0.iter().any(|part| matches!(part, Part::Field('E' | 'F' | 'q' | 'Q', _)))
    }
}

fn format_parts(parts: &[Part], time: NaiveDateTime, offset: i32, out: &mut String) {
    for part in parts {
        match part {
            Part::Text(text) => *out += text,
            Part::Optional(parts) => format_parts(parts, time, offset, out),
            Part::Field(letter, count) => *out += &format_field(*letter, *count, time, offset),
        }
    }
}

fn format_field(letter: char, count: usize, time: NaiveDateTime, offset: i32) -> String {
    let quarter = time.month0() / 3 + 1;
    let number = match (letter, count) {
        ('y', 2) => time.year().rem_euclid(100) as u32,
        ('y', _) => {
            return format!(
                "{}{:0count$}",
                if time.year() < 0 {
                    "-"
                } else if count >= 4 && time.year() >= 10i32.pow(count as u32) {
                    "+"
                } else {
                    ""
                },
                time.year().abs()
            );
        }
        ('M' | 'L', 3..) => return month_name(time.month(), count).to_owned(),
        ('M' | 'L', _) => time.month(),
        ('Q' | 'q', 3) => return format!("Q{quarter}"),
        ('Q' | 'q', 4) => return format!("{} quarter", ["1st", "2nd", "3rd", "4th"][quarter as usize - 1]),
        ('Q' | 'q', _) => quarter,
        ('E', _) => {
            return WEEKDAYS[time.weekday() as usize].chars().take(if count == 4 { usize::MAX } else { 3 }).collect();
        }
        ('G', _) => return if time.year() > 0 { "AD" } else { "BC" }.to_owned(),
        ('a', _) => return if time.hour() < 12 { "AM" } else { "PM" }.to_owned(),
        ('S', _) => return format!("{:09}", time.nanosecond())[..count].to_owned(),
        ('X', _) if offset == 0 => return "Z".to_owned(),
        ('X' | 'x' | 'Z', _) => {
            let (hours, minutes) =
                (format!("{}{:02}", if offset < 0 { '-' } else { '+' }, offset.abs() / 3600), offset.abs() / 60 % 60);
            return match (letter, count) {
                ('X' | 'x', 1) if minutes == 0 => hours,
                ('X' | 'x', 3) => format!("{hours}:{minutes:02}"),
                _ => format!("{hours}{minutes:02}"),
            };
        }
        ('d', _) => time.day(),
        ('D', _) => time.ordinal(),
        ('F', _) => time.day0() / 7 + 1,
        ('H', _) => time.hour(),
        ('k', _) => (time.hour() + 23) % 24 + 1,
        ('h', _) => time.hour12().1,
        ('K', _) => time.hour() % 12,
        ('m', _) => time.minute(),
        _ => time.second(),
    };
    format!("{number:0count$}")
}

fn strip_word<'t>(text: &'t str, word: &str) -> Option<&'t str> {
    text.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word)).map(|(_, rest)| rest)
}

/// Returns the text that is left.
fn parse_parts<'t>(parts: &[Part], mut text: &'t str, fields: &mut Fields) -> Option<&'t str> {
    for (index, part) in parts.iter().enumerate() {
        text = match part {
            Part::Text(expected) => strip_word(text, expected)?,
            Part::Optional(parts) => {
                let before = fields.clone();
                parse_parts(parts, text, fields).unwrap_or_else(|| {
                    *fields = before;
                    text
                })
            }
            Part::Field('G', _) => strip_word(text, "AD")?,
            Part::Field('X', _) if let Some(rest) = strip_word(text, "Z") => {
                fields.zone = Some(Zone::UTC);
                rest
            }
            Part::Field(letter @ ('X' | 'x' | 'Z'), count) => {
                let lengths: &[usize] = if *letter == 'Z' { &[5] } else { [&[5, 3][..], &[5], &[6]][count - 1] };
                let read = |length: &usize| {
                    text.split_at_checked(*length)
                        .filter(|(offset, _)| offset.starts_with(['+', '-']))
                        .and_then(|(offset, rest)| Some((Zone::parse(offset)?, rest)))
                };
                let (zone, rest) = lengths.iter().find_map(read)?;
                fields.zone = Some(zone);
                rest
            }
            Part::Field(letter, count) => {
                let (number, rest) = parse_number(*letter, *count, text, &parts[index + 1..])?;
                fields.numbers.push((*letter, number));
                rest
            }
        };
    }
    Some(text)
}

fn parse_number<'t>(letter: char, count: usize, text: &'t str, following: &[Part]) -> Option<(i64, &'t str)> {
    let most = match (letter, count) {
        ('a', _) => {
            return [(0, "AM"), (1, "PM")].into_iter().find_map(|(half, word)| Some((half, strip_word(text, word)?)));
        }
        ('M' | 'L', 3..) => {
            return (1..=12).find_map(|month| Some((month.into(), strip_word(text, month_name(month, count))?)));
        }
        ('S', _) | ('y', 2 | 4..) => count,
        ('y', _) => 9,
        ('D', _) => 3,
        _ => 2,
    };
    // A field of varying width leaves the digits that the fixed ones right after it need.
    let reserved: usize = following
        .iter()
        .map_while(|part| {
            if let Part::Field('y' | 'M' | 'd' | 'H' | 'h' | 'm' | 's', count @ 2) = part { Some(*count) } else { None }
        })
        .sum();
    let fewest = if letter == 'S' { 1 } else { count };
    let available = text.bytes().take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text
        .split_at(Some(available.saturating_sub(reserved).clamp(fewest, most)).filter(|length| *length <= available)?);
    let number = match (letter, count) {
        ('S', _) => format!("{digits:0<6}")[..6].parse().ok()?,
        ('y', 2) => 2000 + digits.parse::<i64>().ok()?,
        _ => digits.parse().ok()?,
    };
    Some((number, rest))
}
