//! Lets tests kill the process at a chosen step of a write. A release build has none of this.

/// With `COSTQL_CRASH_AT=n`, the nth call ends the process with no clean-up.
pub fn step() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicUsize, Ordering};
        static STEPS: AtomicUsize = AtomicUsize::new(1);
        if std::env::var("COSTQL_CRASH_AT")
            .is_ok_and(|wanted| wanted == STEPS.fetch_add(1, Ordering::Relaxed).to_string())
        {
            // The status of a killed process. `abort` would dump core.
            std::process::exit(137);
        }
    }
}
