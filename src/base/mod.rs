//! What every other layer needs: errors, types, settings, and the context of a statement.

pub mod constraint;
pub mod context;
pub mod error;
pub mod footprint;
pub mod interrupt;
pub mod memory;
pub mod network;
pub mod options;
pub mod progress;
pub mod schema;
pub mod schema_mode;
pub mod settings;
pub mod test_hooks;
pub mod threads;
pub mod types;
pub mod wire;
