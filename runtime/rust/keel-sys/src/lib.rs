//! Declarations of Keel's C API. The headers under `include/keel/` are their manual.
//!
//! `bindings.rs` is generated. After a header changes, write it again with
//! `KEEL_UPDATE_BINDINGS=1 cargo test -p keel-sys`.

#![allow(missing_docs, non_camel_case_types, clippy::undocumented_unsafe_blocks)]

mod bindings;
pub use bindings::*;
