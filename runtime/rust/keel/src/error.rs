//! Statuses as errors, and panics held back from C.

use std::any::Any;
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use keel_sys as sys;

/// The result of a call to Keel. A call that fails changes nothing.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $status:ident,)*) => {
        /// The statuses of `<keel/status.h>`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
            /// A status from a newer library.
            Other,
        }

        pub(crate) fn kind_of(status: sys::keel_status) -> ErrorKind {
            match status {
                $(sys::$status => ErrorKind::$kind,)*
                _ => ErrorKind::Other,
            }
        }
    };
}

kinds! {
    /// A malformed or mismatched argument, or a call from a [`Compose`](crate::Compose) method.
    Argument = KEEL_E_ARGUMENT,
    /// An allocation failed.
    Memory = KEEL_E_MEMORY,
    /// A gap or overlap, a time already sealed, a frontier moved back.
    Frontier = KEEL_E_FRONTIER,
    /// A read before `since`, or through a boundary that is gone.
    Compacted = KEEL_E_COMPACTED,
    /// The spine is finished or closed, or its runtime is closed or read-only.
    Closed = KEEL_E_CLOSED,
    /// The backlog is at its bound.
    WouldBlock = KEEL_E_WOULD_BLOCK,
    /// Past a stated limit, or past the allowance.
    Limit = KEEL_E_LIMIT,
    /// A merge's output does not match its inputs.
    Check = KEEL_E_CHECK,
    /// [`Compose::compose`](crate::Compose::compose) panicked.
    Compose = KEEL_E_COMPOSE,
    /// A wait ran out of time.
    Timeout = KEEL_E_TIMEOUT,
    /// No such merger, spine or publication.
    NotFound = KEEL_E_NOT_FOUND,
    /// A file or the catalog failed.
    Io = KEEL_E_IO,
    /// Stored bytes are damaged.
    Corrupt = KEEL_E_CORRUPT,
    /// Stored bytes need a newer Keel.
    Format = KEEL_E_FORMAT,
    /// The store is open elsewhere.
    Locked = KEEL_E_LOCKED,
    /// A thread could not start, or mimalloc could not be loaded.
    System = KEEL_E_SYSTEM,
}

impl Error {
    /// The status, for a program to act on. `Display` gives the cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[cold]
    pub(crate) fn argument(message: &str) -> Self {
        Self { kind: ErrorKind::Argument, message: message.into() }
    }

    #[cold]
    fn latest(status: sys::keel_status) -> Self {
        // SAFETY: the message is a C string that lasts until this thread's next call.
        let message = unsafe { lent_text(sys::keel_error_message()) };
        Self { kind: kind_of(status), message: message.into_owned() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The outcome of the call that this thread has just made.
#[inline]
pub(crate) fn check(status: sys::keel_status) -> Result<()> {
    if status == sys::KEEL_OK { Ok(()) } else { Err(Error::latest(status)) }
}

pub(crate) fn c_string(what: &str, text: &[u8]) -> Result<CString> {
    CString::new(text).map_err(|_| Error::argument(&format!("the {what} contains a zero byte")))
}

pub(crate) fn c_path(path: &Path) -> Result<CString> {
    c_string("path", path.as_os_str().as_bytes())
}

/// # Safety
///
/// `text` is null, or a C string that lasts for `'a`.
pub(crate) unsafe fn lent_text<'a>(text: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
}

/// Keeps the first panic of a callback until the C frames above it have returned.
#[derive(Default)]
pub(crate) struct PanicTrap(Option<Box<dyn Any + Send>>);

impl PanicTrap {
    /// Runs `callback`, unless an earlier one panicked.
    pub(crate) fn run(&mut self, callback: impl FnOnce()) {
        if self.0.is_none() {
            self.0 = panic::catch_unwind(AssertUnwindSafe(callback)).err();
        }
    }

    pub(crate) fn resume(self) {
        if let Some(payload) = self.0 {
            panic::resume_unwind(payload);
        }
    }
}
