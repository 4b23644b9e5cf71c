//! The statements about privileges.

use crate::base::schema::Name;

pub struct GrantStatement {
    pub securable: SecurableName,
    pub action: GrantAction,
}

pub enum SecurableName {
    /// `None` stands for the current catalog.
    Catalog(Option<String>),
    Schema(Name),
    /// A table or a view.
    Table(Name),
}

/// Privileges are in capitals.
pub enum GrantAction {
    Show {
        principal: Option<String>,
    },
    Grant {
        privileges: Vec<String>,
        principal: String,
    },
    Revoke {
        privileges: Vec<String>,
        principal: String,
    },
}
