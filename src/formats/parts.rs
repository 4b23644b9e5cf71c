//! Which parts of a nested column a query reads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::mapping::ABSENT;
use crate::base::types::Type;
use crate::expr::Column;

/// The columns of a scan of which only some parts are read.
pub type PartialColumns = Vec<(Column, Parts)>;

/// What is read of a value. Those of an array are the parts of its elements, and an array's size
/// and NULLs always count as read. A reader may give anything for the other parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parts {
    All,
    Some {
        /// The parts of each member that is read, by its position in its struct.
        members: BTreeMap<usize, Parts>,
        /// Whether a NULL struct must be told from one whose members are NULL.
        has_null_test: bool,
    },
}

impl Parts {
    /// No member, but whether the value is NULL.
    pub fn shape() -> Parts {
        Parts::Some {
            members: BTreeMap::new(),
            has_null_test: true,
        }
    }

    /// These parts of the member at `position`, as parts of its struct.
    pub fn within_member(self, position: usize) -> Parts {
        Parts::Some {
            members: BTreeMap::from([(position, self)]),
            has_null_test: false,
        }
    }

    pub fn add(&mut self, other: Parts) {
        let Parts::Some {
            members,
            has_null_test,
        } = self
        else {
            return;
        };
        let Parts::Some {
            members: added,
            has_null_test: adds_null_test,
        } = other
        else {
            *self = Parts::All;
            return;
        };
        *has_null_test |= adds_null_test;
        for (position, parts) in added {
            match members.get_mut(&position) {
                Some(known) => known.add(parts),
                None => _ = members.insert(position, parts),
            }
        }
    }

    /// `data_type` with the members that are not read renamed, so that no file has them.
    pub fn hide_unread(&self, data_type: &Type) -> Type {
        match (self, data_type) {
            (Parts::Some { .. }, Type::Array(element)) => Type::array_of(self.hide_unread(element)),
            (Parts::Some { members, .. }, Type::Struct(fields)) => {
                let hide = |(position, (name, member)): (usize, &(String, Type))| {
                    let parts = members.get(&position);
                    match parts {
                        Some(parts) => (name.clone(), parts.hide_unread(member)),
                        None => (format!("{ABSENT}{position}"), member.clone()),
                    }
                };
                Type::Struct(fields.iter().enumerate().map(hide).collect())
            }
            _ => data_type.clone(),
        }
    }

    /// Whether any member of `data_type` is not read.
    pub fn leaves_out_any(&self, data_type: &Type) -> bool {
        self.hide_unread(data_type) != *data_type
    }

    /// The names of the parts of a value called `name`, such as `address.city`.
    pub fn paths(&self, name: &str, data_type: &Type) -> Vec<String> {
        match (self, data_type) {
            (Parts::Some { .. }, Type::Array(element)) => self.paths(name, element),
            (Parts::Some { members, .. }, Type::Struct(_)) if members.is_empty() => {
                vec![format!("shape of {name}")]
            }
            (Parts::Some { members, .. }, Type::Struct(fields)) => {
                let paths_of = |(position, parts): (&usize, &Parts)| {
                    let (member, member_type) = &fields[*position];
                    parts.paths(&format!("{name}.{member}"), member_type)
                };
                members.iter().flat_map(paths_of).collect()
            }
            _ => vec![name.to_owned()],
        }
    }
}
