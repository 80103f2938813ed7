//! How a job ends: with one message and one status, whichever ranks have failed.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Comm;

/// The status of a clean stop, after which the same command continues.
pub const STOPPED: u8 = 75;

/// Why a rank cannot go on.
pub struct Failure {
    /// The exit status, which is not 0.
    pub status: u8,
    pub message: String,
}

impl Failure {
    /// Prints the message. Unlike `eprintln!`, this writes once and cannot panic.
    pub fn report(&self) {
        let label = if self.status == STOPPED { "stopped" } else { "error" };
        let _ = std::io::stderr().write_all(format!("{label}: {}\n", self.message).as_bytes());
    }

    /// Reports the failure and ends this process alone.
    pub(super) fn exit(&self) -> ! {
        set_deadline();
        self.report();
        std::process::exit(self.status.into())
    }

    /// The same failure, as one that other ranks do not share.
    pub(super) fn on_rank(&self, rank: usize, ranks: usize) -> Self {
        Self {
            status: self.status,
            message: format!("on rank {rank} of {ranks}: {}", self.message),
        }
    }
}

/// From now on, a panic on any thread ends all ranks with status 1 and one message.
pub fn end_on_panic(comm: Comm) {
    std::panic::set_hook(Box::new(move |panic| {
        // The threads of a parallel loop tend to panic together.
        static ENDING: AtomicBool = AtomicBool::new(false);
        if ENDING.swap(true, Ordering::Relaxed) {
            loop {
                std::thread::park();
            }
        }
        let mut message = panic.to_string();
        let stack = Backtrace::capture();
        if stack.status() == BacktraceStatus::Captured {
            message += &format!("\n{stack}");
        }
        comm.abort(&Failure { status: 1, message })
    }));
}

/// Has the system end this process in a few seconds, should a library hang on the way out.
pub(super) fn set_deadline() {
    // SAFETY: `alarm` touches no memory.
    unsafe { libc::alarm(7) };
}
