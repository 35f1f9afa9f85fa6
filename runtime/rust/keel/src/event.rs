//! What a runtime tells its host.

use std::borrow::Cow;
use std::ffi::c_void;

use keel_sys as sys;

use crate::ErrorKind;
use crate::callback::run_confined;
use crate::error::{kind_of, lent_text};

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident = $raw:ident,)*) => {
        /// What has happened.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum EventKind {
            $($(#[$doc])* $kind,)*
        }

        fn known_kind(raw: sys::keel_event_kind) -> Option<EventKind> {
            match raw {
                $(sys::$raw => Some(EventKind::$kind),)*
                _ => None,
            }
        }
    };
}

kinds! {
    /// The spine has work, for [`Spine::work`](crate::Spine::work).
    Work = KEEL_EVENT_WORK,
    /// After [`WouldBlock`](ErrorKind::WouldBlock): try the insert again.
    Room = KEEL_EVENT_ROOM,
    /// The spine's upper frontier moved.
    Upper = KEEL_EVENT_UPPER,
    /// `id` is the batch.
    BatchAdded = KEEL_EVENT_BATCH_ADDED,
    /// `id` is the batch; a merge or coalescing replaced it.
    BatchDropped = KEEL_EVENT_BATCH_DROPPED,
    /// `id` is the merger.
    MergeBegun = KEEL_EVENT_MERGE_BEGUN,
    /// `id` is the merger. It was swapped in unless there is an `error`.
    MergeEnded = KEEL_EVENT_MERGE_ENDED,
    /// `id` is the merger whose output moved to a file.
    Spill = KEEL_EVENT_SPILL,
    /// `id` is the publication.
    Published = KEEL_EVENT_PUBLISHED,
    /// A merge failed, or with no spine, the store is poisoned.
    Error = KEEL_EVENT_ERROR,
    /// The store holds files that recovery could not prove to be garbage.
    SetAside = KEEL_EVENT_SET_ASIDE,
}

/// What [`RuntimeBuilder::on_event`](crate::RuntimeBuilder::on_event) gets.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event<'a> {
    /// What has happened.
    pub kind: EventKind,
    /// The name of the spine, if it concerns one; empty if that has none.
    pub spine: Option<Cow<'a, str>>,
    /// See [`EventKind`].
    pub id: u64,
    /// In the batch, or in the merger's input.
    pub updates: u64,
    /// What failed, if anything did.
    pub error: Option<ErrorKind>,
    /// The cause of a failure or of files being set aside; otherwise empty.
    pub message: Cow<'a, str>,
}

pub(crate) type Listener = Box<dyn Fn(&Event<'_>) + Send + Sync>;

/// # Safety
///
/// `context` is a live [`Listener`], and Keel lends `raw`.
pub(crate) unsafe extern "C" fn deliver(context: *mut c_void, raw: *const sys::keel_event) {
    // SAFETY: the caller's promise.
    let (listener, raw) = unsafe { (&*context.cast::<Listener>(), &*raw) };
    let Some(kind) = known_kind(raw.kind) else { return };
    let event = Event {
        kind,
        // SAFETY: the spine, and so its name, is lent for the call.
        spine: (!raw.spine.is_null())
            .then(|| unsafe { lent_text(sys::keel_spine_name(raw.spine)) }),
        id: raw.id,
        updates: raw.updates,
        error: (raw.status != sys::KEEL_OK).then(|| kind_of(raw.status)),
        // SAFETY: so is the message.
        message: unsafe { lent_text(raw.message) },
    };
    run_confined(|| listener(&event));
}
