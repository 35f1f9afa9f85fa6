//! Keeps the host's code, when Keel calls it, from calling Keel in ways that C forbids.
//!
//! A diff type's callbacks, a filter and an event's listener run in the middle of Keel's own work,
//! and are confined: they may call nothing in Keel. No callback may close a runtime. Safe code can
//! reach any handle through a static, so these rules are enforced here: a forbidden call fails, and
//! a forbidden drop moves to another thread.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicPtr;
use std::thread;

use keel_sys as sys;

use crate::error::{Error, Result, check};

/// The innermost callback that a thread is in, from the least restricted to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Callback {
    None,
    Lookup,
    Confined,
}

thread_local! {
    static CURRENT: Cell<Callback> = const { Cell::new(Callback::None) };
}

/// Runs the host's code in `body`, which must not unwind, under the rules of `callback`.
#[inline]
pub(crate) fn within<R>(callback: Callback, body: impl FnOnce() -> R) -> R {
    let outer = CURRENT.replace(callback);
    let result = body();
    CURRENT.set(outer);
    result
}

/// A panic gives `None`: these callbacks run on Keel's threads too, where there is no caller to hand
/// it to.
pub(crate) fn run_confined<R>(callback: impl FnOnce() -> R) -> Option<R> {
    within(Callback::Confined, || {
        // Dropping the payload may itself panic.
        let discard = |payload| panic::catch_unwind(AssertUnwindSafe(|| drop(payload)));
        panic::catch_unwind(AssertUnwindSafe(callback))
            .map_err(|payload| std::mem::forget(discard(payload)))
            .ok()
    })
}

/// Makes a call that can fail, unless the thread is confined.
#[inline]
pub(crate) fn call(function: impl FnOnce() -> sys::keel_status) -> Result<()> {
    if CURRENT.get() == Callback::Confined {
        return Err(Error::argument(
            "Keel cannot be called from a `Compose` type's methods, a filter or a listener",
        ));
    }
    check(function())
}

/// The same for a call that is also forbidden in `forbidden_in`.
pub(crate) fn call_outside(
    forbidden_in: Callback,
    function: impl FnOnce() -> sys::keel_status,
) -> Result<()> {
    if CURRENT.get() >= forbidden_in {
        return Err(Error::argument("this call cannot be made from a closure that Keel calls"));
    }
    call(function)
}

/// Makes a call whose first parameter receives a handle.
#[inline]
pub(crate) fn receive<H>(function: impl FnOnce(&mut *mut H) -> sys::keel_status) -> Result<*mut H> {
    let mut handle = std::ptr::null_mut();
    call(|| function(&mut handle))?;
    Ok(handle)
}

/// Frees `handle` now, or on a new thread if this one is in `forbidden_in` or a stricter callback.
///
/// To Keel that is a host that sent the handle to another thread and dropped it there. The close
/// of a spine or a runtime can then wait for the callback's thread, as it must.
///
/// # Safety
///
/// `handle` is live, the caller gives it up, and any thread may pass it to `function`.
#[inline]
pub(crate) unsafe fn free<H: 'static>(
    function: unsafe extern "C" fn(*mut H),
    handle: *mut H,
    forbidden_in: Callback,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if CURRENT.get() < forbidden_in {
            function(handle)
        } else {
            free_elsewhere(function, handle)
        }
    }
}

/// # Safety
///
/// As for [`free`].
#[cold]
unsafe fn free_elsewhere<H: 'static>(function: unsafe extern "C" fn(*mut H), handle: *mut H) {
    let sent = AtomicPtr::new(handle);
    // SAFETY: the caller's promise.
    let free = move || unsafe { function(sent.into_inner()) };
    // If no thread can start, the handle leaks, which is sound.
    drop(thread::Builder::new().name("keel-drop".into()).spawn(free));
}
