//! SET and RESET.

use itertools::Itertools;

use super::reply::{Row, row};
use super::{Command, Reply, Shape};
use crate::base::error::Result;
use crate::base::settings::secrets::shown_value;
use crate::base::settings::{Setting, Settings, UNDEFINED, unknown_key_notice};
use crate::frontend::sql::Set;

const HEADINGS: [&str; 2] = ["key", "value"];
const VERBOSE_HEADINGS: [&str; 4] = ["key", "value", "meaning", "Since version"];
/// The version of costql that first had each setting.
const SINCE_VERSION: &str = "0.1.0";

impl Command<'_> {
    pub(super) fn set(&mut self, set: Set) -> Result<Reply> {
        if let Set::Assign(key, _) = &set {
            self.refuse_variable_as_key(key)?;
        }
        let settings = &self.state.settings;
        match set {
            Set::ListAssigned => {
                let rows = settings.assigned().map(|(key, value)| row([key, value]));
                Reply::strings(&HEADINGS, rows)
            }
            Set::ListAll => {
                let all = Setting::all().sorted_by_key(|setting| setting.name);
                let rows = all.map(|setting| verbose_row(setting, settings));
                Reply::strings(&VERBOSE_HEADINGS, rows)
            }
            Set::Show(key) => {
                self.notices.extend(unknown_key_notice(&key));
                let value = settings.lookup(stored_key(&key)).unwrap_or(UNDEFINED);
                Reply::strings(&HEADINGS, [row([&key, value])])
            }
            Set::Assign(key, value) => {
                let mut settings = settings.clone();
                let notice = settings.set(stored_key(&key), &value)?;
                self.notices.extend(notice);
                self.notices.extend(self.state.apply_settings(settings)?);
                let echo = row([&key, shown_value(&key, &value)]);
                Ok(Reply {
                    shape: Shape::Echo,
                    ..Reply::strings(&HEADINGS, [echo])?
                })
            }
        }
    }

    /// Gives one setting its default, or all of them the values that the session started with. As
    /// in Spark, a bare RESET so keeps the catalogs that the command line named.
    pub(super) fn reset(&mut self, key: Option<String>) -> Result<()> {
        let settings = match key {
            Some(key) => {
                self.notices.extend(unknown_key_notice(&key));
                let mut settings = self.state.settings.clone();
                settings.reset(stored_key(&key));
                settings
            }
            None => self.state.initial_settings.clone(),
        };
        self.notices.extend(self.state.apply_settings(settings)?);
        Ok(())
    }
}

/// As in Spark, `hivevar:name` is another way to write the key `name`.
fn stored_key(key: &str) -> &str {
    key.strip_prefix("hivevar:").unwrap_or(key)
}

fn verbose_row(setting: &Setting, settings: &Settings) -> Row {
    let value = shown_value(setting.name, settings.text(setting));
    row([setting.name, value, &setting.meaning(), SINCE_VERSION])
}
