//! What the shell does on Ctrl-C and other signals.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

use super::EXIT_INTERRUPTED;
use crate::Interrupt;
use crate::catalog::ScratchFolders;

/// The signal for a write past the limit on the size of files. Tokio has no name for it.
#[cfg(unix)]
const SIGXFSZ: SignalKind = SignalKind::from_raw(25);

/// Makes Ctrl-C stop the running statement. Pressed between statements, or twice, it deletes
/// the `scratch` folders and ends the process.
pub fn install_handlers(
    interrupt: Interrupt,
    is_busy: Arc<AtomicBool>,
    scratch: Weak<ScratchFolders>,
) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build();
    let Ok(runtime) = runtime else {
        return;
    };

    // The line editor puts back the handler that it found, so ours must be there before the first
    // prompt. With a handler for SIGXFSZ, a write past the limit fails and does not kill us.
    #[cfg(unix)]
    for kind in [SignalKind::interrupt(), SIGXFSZ] {
        _ = runtime.block_on(async { signal(kind) });
    }

    std::thread::spawn(move || {
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            let was_busy = is_busy.swap(false, Ordering::SeqCst);
            if !was_busy {
                if let Some(folders) = scratch.upgrade() {
                    folders.delete();
                }
                std::process::exit(EXIT_INTERRUPTED.into());
            }
            interrupt.raise();
        }
    });
}
