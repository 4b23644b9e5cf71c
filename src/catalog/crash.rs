//! Lets tests kill or hold the process at a chosen step of a write. A release build has none of this.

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

/// With `COSTQL_PAUSE_STAGED`, a write that has made its staging folder waits until standard input is closed.
pub fn pause_staged() {
    if cfg!(debug_assertions) && std::env::var_os("COSTQL_PAUSE_STAGED").is_some() {
        _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    }
}
