//! Time zones, named and applied as `java.time` does.
//!
//! A zone is a fixed offset or a region. The rules of regions come from `jiff`, which covers far
//! fewer years than a timestamp can hold, so distant times are first moved into its range.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, OnceLock};

use chrono::{DateTime, NaiveDate, NaiveDateTime};
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::time::{MICROS_PER_SECOND, SECONDS_PER_DAY, micros_since_epoch, out_of_range};
use crate::base::error::Result;

/// Java's `ZoneId.SHORT_IDS`. Most name a region, so `PST` has daylight saving and `EST` has none.
const SHORT_NAMES: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

/// The zones that Java keeps under `SystemV/`, and the IANA database has dropped. Each name is also
/// a POSIX rule.
const SYSTEM_V: [&str; 13] = [
    "AST4", "AST4ADT", "CST6", "CST6CDT", "EST5", "EST5EDT", "HST10", "MST7", "MST7MDT", "PST8",
    "PST8PDT", "YST9", "YST9YDT",
];

/// When the `SystemV/` zones have daylight saving, in POSIX's notation. It lasts from the last
/// Sunday of April to that of October.
const SYSTEM_V_DAYLIGHT_SAVING: &str = "M4.5.0,M10.5.0";

/// No region has a longer name.
const MAX_NAME_LENGTH: usize = 40;

/// The names of zones that each thread remembers. The figure is arbitrary.
const REMEMBERED_NAMES: usize = 8;

/// Java's limit on an offset from UTC.
const MAX_OFFSET_SECONDS: i32 = 18 * 3600;

/// The Gregorian calendar repeats after 400 years, weekdays and all.
const CYCLE_SECONDS: i64 = 146_097 * SECONDS_PER_DAY;

/// The start of the year 3000 in seconds since 1970. By then every zone follows one yearly rule.
const YEAR_3000: i64 = 32_503_680_000;

/// The start of the year 1000 in seconds since 1970. No zone changed its offset before then.
const YEAR_1000: i64 = -30_610_224_000;

/// A time zone. Timestamps without a zone are handled as if they were in [`Zone::UTC`].
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Zone(Rules);

#[derive(Clone, Copy)]
enum Rules {
    /// The zone is always this many seconds ahead of UTC.
    Fixed(i32),
    /// The zone has this name in the IANA database, and these changes of offset.
    Region(&'static str, &'static TimeZone),
}

/// The bundled rules. The machine's own database is not used, so that a shell and its workers
/// agree.
static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// Looks up a region by its exact name. Its rules are loaded when it is first named.
fn find_region(name: &str) -> Option<Rules> {
    static REGIONS: LazyLock<HashMap<String, OnceLock<Option<TimeZone>>>> = LazyLock::new(|| {
        let listed = DATABASE.available().map(|name| name.as_str().to_owned());
        let dropped = SYSTEM_V.map(|rule| format!("SystemV/{rule}"));
        listed
            .chain(dropped)
            .map(|name| (name, OnceLock::new()))
            .collect()
    });

    let (name, slot) = REGIONS.get_key_value(name)?;
    let rules = slot.get_or_init(|| load_region(name)).as_ref()?;
    Some(Rules::Region(name, rules))
}

fn load_region(name: &str) -> Option<TimeZone> {
    match name.strip_prefix("SystemV/") {
        Some(rule) if rule.ends_with("DT") => {
            TimeZone::posix(&format!("{rule},{SYSTEM_V_DAYLIGHT_SAVING}")).ok()
        }
        Some(rule) => TimeZone::posix(rule).ok(),
        None => DATABASE.get(name).ok(),
    }
}

/// Reads an offset such as `+9`, `-0330`, `+5:30` or `GMT-07:52:58` as seconds ahead of UTC.
fn parse_offset(name: &str) -> Option<i32> {
    static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
        let forms = r"(\d\d?)|(\d\d?):(\d\d?)|(\d\d?):(\d\d):(\d\d)|(\d\d)(\d\d)(\d\d)?";
        Regex::new(&format!("(?-u)^(?:UTC|GMT|UT)?[+-](?:{forms})$")).expect("a valid pattern")
    });

    // Whichever form matched, its groups are the hours, then perhaps the minutes and the seconds.
    let groups = OFFSET.captures(name)?;
    let fields = groups.iter().skip(1).flatten();
    let mut seconds = 0;
    for (field, unit_seconds) in fields.zip([3600, 60, 1]) {
        let count: i32 = field.as_str().parse().ok()?;
        if count >= 60 {
            return None;
        }
        seconds += count * unit_seconds;
    }

    if seconds > MAX_OFFSET_SECONDS {
        return None;
    }
    let sign = if name.contains('-') { -1 } else { 1 };
    Some(sign * seconds)
}

/// Finds a time within the years that `jiff` holds, at which every zone has the same offset as at
/// `micros`.
fn equivalent_time(micros: i64) -> Timestamp {
    let seconds = micros.div_euclid(MICROS_PER_SECOND);
    let equivalent = if seconds >= YEAR_3000 {
        YEAR_3000 + (seconds - YEAR_3000) % CYCLE_SECONDS
    } else {
        seconds.max(YEAR_1000)
    };
    Timestamp::from_second(equivalent).expect("it lies between the years 1000 and 3400")
}

impl Zone {
    pub const UTC: Zone = Zone(Rules::Fixed(0));

    /// Reads a region (`Asia/Tokyo`), a short name (`JST`) or an offset (`+09:00`, `GMT+9`). Letter
    /// case matters.
    pub fn parse(name: &str) -> Option<Zone> {
        thread_local! {
            /// The rows of a column mostly name the same few zones.
            static LATEST: RefCell<VecDeque<(String, Zone)>> = RefCell::default();
        }

        if matches!(name, "UTC" | "Z" | "GMT" | "UT" | "Etc/UTC") {
            return Some(Zone::UTC);
        }
        LATEST.with_borrow_mut(|latest| {
            if let Some((_, zone)) = latest.iter().find(|(known, _)| known == name) {
                return Some(*zone);
            }
            let zone = Zone::look_up(name)?;
            latest.truncate(REMEMBERED_NAMES - 1);
            latest.push_front((name.to_owned(), zone));
            Some(zone)
        })
    }

    fn look_up(name: &str) -> Option<Zone> {
        let name = match SHORT_NAMES.iter().find(|(short, _)| *short == name) {
            Some((_, long)) => *long,
            None => name,
        };
        match parse_offset(name) {
            Some(seconds) => Some(Zone(Rules::Fixed(seconds))),
            None => find_region(name).map(Zone),
        }
    }

    /// The region with the longest name that `text` starts with in any letter case, and the length
    /// of that name.
    pub fn region_at_start_of(text: &str) -> Option<(Zone, usize)> {
        static NAMES: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
            let names = DATABASE.available().map(|name| name.as_str().to_owned());
            // Java has dropped these, which are offsets with a short name.
            names
                .filter(|name| !matches!(name.as_str(), "EST" | "MST" | "HST"))
                .map(|name| (name.to_ascii_lowercase(), name))
                .collect()
        });
        let start: String = text.chars().take(MAX_NAME_LENGTH).collect();
        let start = start.to_ascii_lowercase();
        (1..=start.len()).rev().find_map(|length| {
            let name = NAMES.get(start.get(..length)?)?;
            Some((Zone::parse(name)?, length))
        })
    }

    pub fn is_utc(self) -> bool {
        matches!(self.0, Rules::Fixed(0))
    }

    /// Whether the zone is an offset, so that each of its days has 24 hours.
    pub fn is_fixed(self) -> bool {
        matches!(self.0, Rules::Fixed(_))
    }

    /// The seconds by which the zone is ahead of UTC at an instant.
    #[inline]
    pub fn offset_at(self, micros: i64) -> Result<i32> {
        Ok(match self.0 {
            Rules::Fixed(seconds) => seconds,
            Rules::Region(_, rules) => rules.to_offset(equivalent_time(micros)).seconds(),
        })
    }

    /// Whether the zone has daylight saving time at an instant.
    pub fn saves_daylight_at(self, micros: i64) -> bool {
        match self.0 {
            Rules::Fixed(_) => false,
            Rules::Region(_, rules) => rules.to_offset_info(equivalent_time(micros)).dst().is_dst(),
        }
    }

    /// What the zone's clocks show at an instant.
    #[inline]
    pub fn local(self, micros: i64) -> Result<NaiveDateTime> {
        let offset_micros = i64::from(self.offset_at(micros)?) * MICROS_PER_SECOND;
        micros
            .checked_add(offset_micros)
            .and_then(DateTime::from_timestamp_micros)
            .map(|time| time.naive_utc())
            .ok_or_else(out_of_range)
    }

    /// The instant at which the zone's clocks show `local`. As in Java, a repeated time means
    /// the earlier instant, and a skipped time is read with the offset before the gap.
    pub fn instant(self, local: NaiveDateTime) -> i64 {
        self.instant_preferring(local, None)
    }

    /// This is [`Zone::instant`], except that a repeated time is read with the `preferred` offset
    /// if that is one of its two.
    pub fn instant_preferring(self, local: NaiveDateTime, preferred: Option<i32>) -> i64 {
        let offset = match self.0 {
            Rules::Fixed(seconds) => seconds,
            Rules::Region(_, rules) => match possible_offsets(rules, local) {
                AmbiguousOffset::Unambiguous { offset } => offset.seconds(),
                AmbiguousOffset::Fold { after, .. } if preferred == Some(after.seconds()) => {
                    after.seconds()
                }
                AmbiguousOffset::Fold { before, .. } | AmbiguousOffset::Gap { before, .. } => {
                    before.seconds()
                }
            },
        };
        micros_since_epoch(local) - i64::from(offset) * MICROS_PER_SECOND
    }

    /// The first instant of a day. Where the clocks skip midnight, that is when they jump.
    pub fn start_of(self, date: NaiveDate) -> i64 {
        let start = self.instant(date.into());
        let Rules::Region(_, rules) = self.0 else {
            return start;
        };
        let skips_midnight = matches!(
            possible_offsets(rules, date.into()),
            AmbiguousOffset::Gap { .. }
        );
        if !skips_midnight {
            return start;
        }

        // If the gap began before midnight, `start` lies after the jump.
        let just_after_start = equivalent_time(start + MICROS_PER_SECOND);
        let Some(jump) = rules.preceding(just_after_start).next() else {
            return start;
        };
        let since_jump =
            equivalent_time(start).as_microsecond() - jump.timestamp().as_microsecond();
        start - since_jump
    }

    /// What zones are compared and hashed by: the offset of a fixed zone, or the name of a region.
    fn identity(self) -> (i32, &'static str) {
        match self.0 {
            Rules::Fixed(seconds) => (seconds, ""),
            Rules::Region(name, _) => (0, name),
        }
    }
}

/// The offsets that a local time may have. There are two where the clocks repeat it (a fold) or
/// skip it (a gap).
fn possible_offsets(rules: &TimeZone, local: NaiveDateTime) -> AmbiguousOffset {
    let equivalent = Offset::UTC.to_datetime(equivalent_time(micros_since_epoch(local)));
    rules.to_ambiguous_timestamp(equivalent).offset()
}

impl Default for Zone {
    fn default() -> Self {
        Zone::UTC
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Zone {}

impl Hash for Zone {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// Writes an offset in seconds as `+hh:mm`, followed by `:ss` where it is not whole minutes.
pub fn offset_text(offset: i32) -> String {
    let sign = if offset < 0 { '-' } else { '+' };
    let seconds = offset.unsigned_abs();
    let text = format!("{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    if seconds.is_multiple_of(60) {
        text
    } else {
        format!("{text}:{:02}", seconds % 60)
    }
}

/// Writes a name that [`Zone::parse`] reads back.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Rules::Region(name, _) => f.write_str(name),
            Rules::Fixed(0) => f.write_str("UTC"),
            Rules::Fixed(offset) => f.write_str(&offset_text(offset)),
        }
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> String {
        zone.to_string()
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Zone, String> {
        Zone::parse(&name).ok_or_else(|| format!("'{name}' is not a time zone"))
    }
}
