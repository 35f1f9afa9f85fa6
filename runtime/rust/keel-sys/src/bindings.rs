// @generated from the headers by tests/headers.rs.

pub const KEEL_MAX_TIME_DIMS: u32 = 4;
pub const KEEL_MAX_DIFF_LANES: u32 = 8;
pub const KEEL_MAX_FRONTIER: u32 = 1024;
pub const KEEL_MAX_WRITERS: u32 = 1024;
pub const KEEL_MAX_NAME: u32 = 255;
pub const KEEL_MAX_SUM_BYTES: u32 = 64;
pub const KEEL_COMPRESSION_NONE: u32 = 0;
pub const KEEL_COMPRESSION_LZ4: u32 = 1;
pub const KEEL_COMPRESSION_ZSTD: u32 = 2;
pub const KEEL_START_FIRST: u32 = 0;
pub const KEEL_START_LAST: u32 = 1;
pub const KEEL_START_NOWHERE: u32 = 2;
pub const KEEL_MAX_BOUND_BYTES: u32 = 65536;
pub const KEEL_MAX_JOIN_STEP: u32 = 2048;
pub const KEEL_VERSION: u32 = 200;
pub const KEEL_MAX_WORKERS: u32 = 1024;
pub const KEEL_MIN_MERGE_RATE: u32 = 1024;
pub const KEEL_STORE_READ_WRITE: u32 = 0;
pub const KEEL_STORE_READ_ONLY: u32 = 1;
pub const KEEL_MAX_RANGES: u32 = 65536;
pub const KEEL_MAX_KEPT_PUBLICATIONS: u32 = 1024;
pub const KEEL_MIN_STORE_DESCRIPTORS: u32 = 8;
pub const KEEL_MIN_STORE_MAPPINGS: u32 = 16;
pub const KEEL_MAX_ARROW_FIELDS: u32 = 1024;
pub const KEEL_OK: keel_status = 0;
pub const KEEL_E_ARGUMENT: keel_status = 1;
pub const KEEL_E_MEMORY: keel_status = 2;
pub const KEEL_E_FRONTIER: keel_status = 3;
pub const KEEL_E_COMPACTED: keel_status = 4;
pub const KEEL_E_CLOSED: keel_status = 5;
pub const KEEL_E_WOULD_BLOCK: keel_status = 6;
pub const KEEL_E_LIMIT: keel_status = 7;
pub const KEEL_E_CHECK: keel_status = 8;
pub const KEEL_E_COMPOSE: keel_status = 9;
pub const KEEL_E_TIMEOUT: keel_status = 10;
pub const KEEL_E_NOT_FOUND: keel_status = 11;
pub const KEEL_E_IO: keel_status = 12;
pub const KEEL_E_CORRUPT: keel_status = 13;
pub const KEEL_E_FORMAT: keel_status = 14;
pub const KEEL_E_LOCKED: keel_status = 15;
pub const KEEL_E_SYSTEM: keel_status = 16;
pub type keel_status = core::ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct keel_datum {
    pub data: *const core::ffi::c_void,
    pub __bindgen_anon_1: keel_datum__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union keel_datum__bindgen_ty_1 {
    pub u64_: u64,
    pub size: u64,
}
impl Default for keel_datum__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for keel_datum {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_time {
    pub at: [u64; 4usize],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_frontier {
    pub count: usize,
    pub times: *const keel_time,
    pub first: keel_time,
}
impl Default for keel_frontier {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_description {
    pub lower: keel_frontier,
    pub upper: keel_frontier,
    pub since: keel_frontier,
}
impl Default for keel_description {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_diff_writer {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_diff_type {
    pub struct_size: usize,
    pub name: *const core::ffi::c_char,
    pub size: usize,
    pub commutative: bool,
    pub exact: bool,
    pub compose: ::std::option::Option<
        unsafe extern "C" fn(
            context: *mut core::ffi::c_void,
            out: *mut keel_diff_writer,
            older: keel_datum,
            newer: keel_datum,
        ) -> bool,
    >,
    pub is_zero: ::std::option::Option<
        unsafe extern "C" fn(context: *mut core::ffi::c_void, diff: keel_datum) -> bool,
    >,
    pub digest: ::std::option::Option<
        unsafe extern "C" fn(context: *mut core::ffi::c_void, diff: keel_datum) -> u64,
    >,
    pub release: ::std::option::Option<unsafe extern "C" fn(context: *mut core::ffi::c_void)>,
    pub context: *mut core::ffi::c_void,
    pub is_delete: ::std::option::Option<
        unsafe extern "C" fn(context: *mut core::ffi::c_void, diff: keel_datum) -> bool,
    >,
}
impl Default for keel_diff_type {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const KEEL_U64: keel_kind = 0;
pub const KEEL_FIXED: keel_kind = 1;
pub const KEEL_BYTES: keel_kind = 2;
pub const KEEL_NONE: keel_kind = 3;
pub type keel_kind = core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_shape {
    pub key: keel_kind,
    pub val: keel_kind,
    pub key_size: usize,
    pub val_size: usize,
    pub time_dims: core::ffi::c_uint,
    pub diff_lanes: core::ffi::c_uint,
    pub diff: *const keel_diff_type,
    pub reserved: u64,
}
impl Default for keel_shape {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_column {
    pub u64_: *const u64,
    pub i64_: *const i64,
    pub bytes: *const keel_datum,
    pub packed: *const core::ffi::c_void,
}
impl Default for keel_column {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_updates {
    pub count: usize,
    pub keys: keel_column,
    pub vals: keel_column,
    pub times: *const u64,
    pub diffs: keel_column,
    pub time: keel_time,
}
impl Default for keel_updates {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type keel_filter_fn = ::std::option::Option<
    unsafe extern "C" fn(
        context: *mut core::ffi::c_void,
        updates: *const keel_updates,
        since: keel_frontier,
        drop: *mut bool,
    ),
>;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct keel_sum {
    pub known: bool,
    pub size: u32,
    pub __bindgen_anon_1: keel_sum__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union keel_sum__bindgen_ty_1 {
    pub lanes: [i64; 8usize],
    pub bytes: [core::ffi::c_uchar; 64usize],
}
impl Default for keel_sum__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for keel_sum {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_footprint {
    pub size: usize,
    pub capacity: usize,
    pub allocations: usize,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_usage {
    pub struct_size: usize,
    pub total: keel_footprint,
    pub batches: keel_footprint,
    pub mergers: keel_footprint,
    pub batchers: keel_footprint,
    pub workspace: keel_footprint,
    pub pinned: keel_footprint,
    pub retired: keel_footprint,
    pub overhead: keel_footprint,
    pub cached: keel_footprint,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_residency {
    pub struct_size: usize,
    pub heap_bytes: usize,
    pub fragment_bytes: usize,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_allowance {
    pub struct_size: usize,
    pub limit: usize,
    pub charge: usize,
    pub overdraft: usize,
    pub peak_charge: usize,
    pub peak_overdraft: usize,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_spine {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_batch {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_batcher {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct keel_batch_info {
    pub struct_size: usize,
    pub id: u64,
    pub description: keel_description,
    pub updates: u64,
    pub runs: usize,
    pub memory: keel_footprint,
    pub file_bytes: u64,
    pub sum: keel_sum,
}
impl Default for keel_batch_info {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const KEEL_FIELD_U64: keel_field_kind = 0;
pub const KEEL_FIELD_I64: keel_field_kind = 1;
pub const KEEL_FIELD_F64: keel_field_kind = 2;
pub const KEEL_FIELD_BYTES: keel_field_kind = 3;
pub const KEEL_FIELD_I128: keel_field_kind = 4;
pub const KEEL_FIELD_U128: keel_field_kind = 5;
pub const KEEL_FIELD_NULLS_FIRST: keel_field_kind = 256;
pub const KEEL_FIELD_NULLS_LAST: keel_field_kind = 512;
pub const KEEL_FIELD_IS_NULL: keel_field_kind = 1024;
pub type keel_field_kind = core::ffi::c_uint;
#[repr(C)]
#[derive(Copy, Clone)]
pub struct keel_field {
    pub kind: keel_field_kind,
    pub descending: bool,
    pub __bindgen_anon_1: keel_field__bindgen_ty_1,
}
#[repr(C)]
#[derive(Copy, Clone)]
pub union keel_field__bindgen_ty_1 {
    pub u64_: u64,
    pub i64_: i64,
    pub f64_: f64,
    pub bytes: keel_datum,
}
impl Default for keel_field__bindgen_ty_1 {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
impl Default for keel_field {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const KEEL_EVENT_WORK: keel_event_kind = 0;
pub const KEEL_EVENT_ROOM: keel_event_kind = 1;
pub const KEEL_EVENT_UPPER: keel_event_kind = 2;
pub const KEEL_EVENT_BATCH_ADDED: keel_event_kind = 3;
pub const KEEL_EVENT_BATCH_DROPPED: keel_event_kind = 4;
pub const KEEL_EVENT_MERGE_BEGUN: keel_event_kind = 5;
pub const KEEL_EVENT_MERGE_ENDED: keel_event_kind = 6;
pub const KEEL_EVENT_SPILL: keel_event_kind = 7;
pub const KEEL_EVENT_PUBLISHED: keel_event_kind = 8;
pub const KEEL_EVENT_ERROR: keel_event_kind = 9;
pub const KEEL_EVENT_SET_ASIDE: keel_event_kind = 10;
pub type keel_event_kind = core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_event {
    pub struct_size: usize,
    pub kind: keel_event_kind,
    pub spine: *mut keel_spine,
    pub id: u64,
    pub updates: u64,
    pub status: keel_status,
    pub message: *const core::ffi::c_char,
}
impl Default for keel_event {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type keel_event_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, event: *const keel_event),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_snapshot {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_cursor {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_query {
    pub struct_size: usize,
    pub key_from: *const keel_datum,
    pub key_before: *const keel_datum,
    pub key_prefix: *const keel_datum,
    pub through: keel_frontier,
    pub from: keel_frontier,
    pub to: keel_frontier,
    pub as_of: *const keel_time,
    pub start: u64,
}
impl Default for keel_query {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type keel_lookup_fn = ::std::option::Option<
    unsafe extern "C" fn(
        context: *mut core::ffi::c_void,
        index: usize,
        updates: *const keel_updates,
    ),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_join {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_matches {
    pub struct_size: usize,
    pub updates: keel_updates,
    pub probe: *const usize,
    pub probes: keel_updates,
    pub more: bool,
}
impl Default for keel_matches {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_hold {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_hold_info {
    pub struct_size: usize,
    pub name: *const core::ffi::c_char,
    pub logical: keel_frontier,
    pub physical: keel_frontier,
}
impl Default for keel_hold_info {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_merger_info {
    pub struct_size: usize,
    pub id: u64,
    pub description: keel_description,
    pub first_input: u64,
    pub inputs: usize,
    pub input_updates: u64,
    pub merged_updates: u64,
    pub output_updates: u64,
    pub slices: usize,
    pub slices_done: usize,
    pub memory: keel_footprint,
    pub file_bytes: u64,
    pub kept_runs: usize,
    pub workspace: keel_footprint,
    pub whole_memory: keel_footprint,
    pub whole_output_updates: u64,
    pub whole_file_bytes: u64,
}
impl Default for keel_merger_info {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type keel_batch_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, batch: *const keel_batch_info),
>;
pub type keel_merger_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, merger: *const keel_merger_info),
>;
pub type keel_hold_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, hold: *const keel_hold_info),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_spine_stats {
    pub struct_size: usize,
    pub slot: u64,
    pub updates: u64,
    pub batches: u64,
    pub runs: u64,
    pub mergers: u64,
    pub holds: u64,
    pub backlog: u64,
    pub merge_debt: u64,
    pub file_bytes: u64,
    pub error: keel_status,
    pub inserted_batches: u64,
    pub inserted_updates: u64,
    pub merges: u64,
    pub merged_updates: u64,
    pub merge_nanoseconds: u64,
    pub chunks_moved: u64,
    pub stalls: u64,
    pub checks_passed: u64,
    pub checks_skipped: u64,
    pub checks_failed: u64,
    pub diff_wraps: u64,
    pub outputs_retained: u64,
    pub outputs_spilled: u64,
    pub version_retries: u64,
    pub reference_retries: u64,
    pub slices_helped: u64,
    pub slices_discarded: u64,
    pub raw_bytes: u64,
    pub dead_bytes: u64,
    pub inserted_bytes: u64,
    pub written_bytes: u64,
    pub dropped_updates: u64,
}
impl Default for keel_spine_stats {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_runtime {
    _unused: [u8; 0],
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_byte_limit {
    pub set: bool,
    pub bytes: usize,
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_runtime_options {
    pub struct_size: usize,
    pub workers: core::ffi::c_uint,
    pub scalar_kernels: bool,
    pub allowance: keel_byte_limit,
    pub output_ceiling: keel_byte_limit,
    pub store: *const core::ffi::c_char,
    pub keep_publications: core::ffi::c_uint,
    pub open_publication: u64,
    pub on_worker_start: ::std::option::Option<
        unsafe extern "C" fn(context: *mut core::ffi::c_void, worker: core::ffi::c_uint),
    >,
    pub on_event: keel_event_fn,
    pub context: *mut core::ffi::c_void,
    pub store_descriptors: usize,
    pub store_mappings: usize,
    pub store_access: u64,
    pub chunk_cache: keel_byte_limit,
}
impl Default for keel_runtime_options {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_spine_options {
    pub struct_size: usize,
    pub name: *const core::ffi::c_char,
    pub shape: keel_shape,
    pub backlog_limit: usize,
    pub strong_check: bool,
    pub compact_encoding: bool,
    pub context: *mut core::ffi::c_void,
    pub filter: keel_filter_fn,
    pub compression: u64,
}
impl Default for keel_spine_options {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub const KEEL_WORK_OWED: keel_effort = 0;
pub const KEEL_WORK_IDLE: keel_effort = 1;
pub type keel_effort = core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_work {
    pub spent: u64,
    pub more: bool,
}
pub type keel_spine_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, spine: *mut keel_spine),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_runtime_stats {
    pub struct_size: usize,
    pub spines: u64,
    pub workers: u64,
    pub kernels: *const core::ffi::c_char,
    pub peak: keel_footprint,
    pub worker_parks: u64,
    pub lease_retries: u64,
    pub outputs_retained: u64,
    pub outputs_spilled: u64,
    pub publications: u64,
    pub poison: keel_status,
    pub store_descriptors: u64,
    pub store_descriptor_limit: u64,
    pub store_mappings: u64,
    pub store_mapping_limit: u64,
    pub shared_spill_bytes: u64,
    pub set_aside_files: u64,
    pub set_aside_bytes: u64,
    pub merge_rate_limit: u64,
    pub throttled_nanoseconds: u64,
    pub chunk_cache_bytes: u64,
    pub chunk_cache_hits: u64,
    pub chunk_cache_misses: u64,
    pub catalog_bytes: u64,
    pub worker_wakeups: u64,
}
impl Default for keel_runtime_stats {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type keel_text_fn = ::std::option::Option<
    unsafe extern "C" fn(
        context: *mut core::ffi::c_void,
        text: *const core::ffi::c_char,
        size: usize,
    ),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_range_info {
    pub struct_size: usize,
    pub from: *const keel_datum,
    pub before: *const keel_datum,
    pub updates: u64,
    pub raw_bytes: u64,
    pub memory_bytes: u64,
    pub file_bytes: u64,
}
impl Default for keel_range_info {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type keel_range_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, range: *const keel_range_info),
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_receipt {
    pub struct_size: usize,
    pub file: u64,
    pub bytes: u64,
    pub checksum: u64,
    pub name: [core::ffi::c_char; 48usize],
}
impl Default for keel_receipt {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Copy, Clone)]
pub struct keel_publication_info {
    pub struct_size: usize,
    pub id: u64,
    pub parent: u64,
    pub blob: keel_datum,
    pub spines: usize,
}
impl Default for keel_publication_info {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_published_spine {
    pub struct_size: usize,
    pub name: *const core::ffi::c_char,
    pub shape: keel_shape,
    pub upper: keel_frontier,
    pub batches: usize,
    pub updates: u64,
}
impl Default for keel_published_spine {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
pub type keel_publication_fn = ::std::option::Option<
    unsafe extern "C" fn(
        context: *mut core::ffi::c_void,
        publication: *const keel_publication_info,
    ),
>;
pub type keel_published_spine_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, spine: *const keel_published_spine),
>;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_backup_options {
    pub struct_size: usize,
    pub publication: u64,
    pub always_copy: bool,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct keel_backup_info {
    pub struct_size: usize,
    pub publication: u64,
    pub files: u64,
    pub bytes: u64,
    pub copied_files: u64,
    pub copied_bytes: u64,
}
pub type keel_write_fn = ::std::option::Option<
    unsafe extern "C" fn(context: *mut core::ffi::c_void, bytes: keel_datum) -> bool,
>;
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ArrowSchema {
    pub format: *const core::ffi::c_char,
    pub name: *const core::ffi::c_char,
    pub metadata: *const core::ffi::c_char,
    pub flags: i64,
    pub n_children: i64,
    pub children: *mut *mut ArrowSchema,
    pub dictionary: *mut ArrowSchema,
    pub release: ::std::option::Option<unsafe extern "C" fn(arg1: *mut ArrowSchema)>,
    pub private_data: *mut core::ffi::c_void,
}
impl Default for ArrowSchema {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ArrowArray {
    pub length: i64,
    pub null_count: i64,
    pub offset: i64,
    pub n_buffers: i64,
    pub n_children: i64,
    pub buffers: *mut *const core::ffi::c_void,
    pub children: *mut *mut ArrowArray,
    pub dictionary: *mut ArrowArray,
    pub release: ::std::option::Option<unsafe extern "C" fn(arg1: *mut ArrowArray)>,
    pub private_data: *mut core::ffi::c_void,
}
impl Default for ArrowArray {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct ArrowArrayStream {
    pub get_schema: ::std::option::Option<
        unsafe extern "C" fn(
            arg1: *mut ArrowArrayStream,
            out: *mut ArrowSchema,
        ) -> core::ffi::c_int,
    >,
    pub get_next: ::std::option::Option<
        unsafe extern "C" fn(arg1: *mut ArrowArrayStream, out: *mut ArrowArray) -> core::ffi::c_int,
    >,
    pub get_last_error: ::std::option::Option<
        unsafe extern "C" fn(arg1: *mut ArrowArrayStream) -> *const core::ffi::c_char,
    >,
    pub release: ::std::option::Option<unsafe extern "C" fn(arg1: *mut ArrowArrayStream)>,
    pub private_data: *mut core::ffi::c_void,
}
impl Default for ArrowArrayStream {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_arrow_field {
    pub name: *const core::ffi::c_char,
    pub format: *const core::ffi::c_char,
    pub nulls: keel_field_kind,
    pub descending: bool,
}
impl Default for keel_arrow_field {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
#[repr(C)]
#[derive(Debug, Copy, Clone)]
pub struct keel_arrow_layout {
    pub struct_size: usize,
    pub keys: *const keel_arrow_field,
    pub key_count: usize,
    pub vals: *const keel_arrow_field,
    pub val_count: usize,
    pub time: *const core::ffi::c_char,
    pub diff: *const core::ffi::c_char,
}
impl Default for keel_arrow_layout {
    fn default() -> Self {
        let mut s = ::std::mem::MaybeUninit::<Self>::uninit();
        unsafe {
            ::std::ptr::write_bytes(s.as_mut_ptr(), 0, 1);
            s.assume_init()
        }
    }
}
unsafe extern "C" {
    pub fn keel_error_message() -> *const core::ffi::c_char;
    pub fn keel_status_name(status: keel_status) -> *const core::ffi::c_char;
    pub fn keel_u64(value: u64) -> keel_datum;
    pub fn keel_bytes(data: *const core::ffi::c_void, size: usize) -> keel_datum;
    pub fn keel_text(text: *const core::ffi::c_char) -> keel_datum;
    pub fn keel_tick(time: u64) -> keel_time;
    pub fn keel_at(time: u64) -> keel_frontier;
    pub fn keel_frontier_of(times: *const keel_time, count: usize) -> keel_frontier;
    pub fn keel_closed() -> keel_frontier;
    pub fn keel_time_beyond(time: keel_time, frontier: keel_frontier) -> bool;
    pub fn keel_diff_reserve(out: *mut keel_diff_writer, size: usize) -> *mut core::ffi::c_void;
    pub fn keel_batch_get_info(info: *mut keel_batch_info, batch: *const keel_batch)
    -> keel_status;
    pub fn keel_batch_retain(batch: *mut keel_batch) -> *mut keel_batch;
    pub fn keel_batch_release(batch: *mut keel_batch);
    pub fn keel_batch_combine(
        batch: *mut *mut keel_batch,
        parts: *const *mut keel_batch,
        count: usize,
    ) -> keel_status;
    pub fn keel_batcher_open(
        batcher: *mut *mut keel_batcher,
        spine: *mut keel_spine,
    ) -> keel_status;
    pub fn keel_batcher_push(
        batcher: *mut keel_batcher,
        updates: *const keel_updates,
    ) -> keel_status;
    pub fn keel_batcher_seal(
        batch: *mut *mut keel_batch,
        batcher: *mut keel_batcher,
        upper: keel_frontier,
    ) -> keel_status;
    pub fn keel_batcher_reset(batcher: *mut keel_batcher, lower: keel_frontier) -> keel_status;
    pub fn keel_batcher_pending(batcher: *const keel_batcher) -> u64;
    pub fn keel_batcher_close(batcher: *mut keel_batcher);
    pub fn keel_encode_i64(value: i64) -> u64;
    pub fn keel_encode_f64(value: f64) -> u64;
    pub fn keel_decode_i64(code: u64) -> i64;
    pub fn keel_decode_f64(code: u64) -> f64;
    pub fn keel_encode_tuple(
        tuple: *mut keel_datum,
        buffer: *mut core::ffi::c_void,
        capacity: usize,
        fields: *const keel_field,
        count: usize,
    ) -> keel_status;
    pub fn keel_decode_tuple(
        fields: *mut keel_field,
        count: usize,
        buffer: *mut core::ffi::c_void,
        capacity: usize,
        tuple: keel_datum,
    ) -> keel_status;
    pub fn keel_snapshot_take(
        snapshot: *mut *mut keel_snapshot,
        spine: *mut keel_spine,
    ) -> keel_status;
    pub fn keel_snapshot_refresh(snapshot: *mut *mut keel_snapshot) -> keel_status;
    pub fn keel_snapshot_retain(snapshot: *mut keel_snapshot) -> *mut keel_snapshot;
    pub fn keel_snapshot_release(snapshot: *mut keel_snapshot);
    pub fn keel_snapshot_description(snapshot: *const keel_snapshot) -> keel_description;
    pub fn keel_snapshot_batch_count(snapshot: *const keel_snapshot) -> usize;
    pub fn keel_snapshot_batch(snapshot: *const keel_snapshot, index: usize) -> *mut keel_batch;
    pub fn keel_cursor_open(
        cursor: *mut *mut keel_cursor,
        snapshot: *mut keel_snapshot,
        query: *const keel_query,
    ) -> keel_status;
    pub fn keel_cursor_open_batch(
        cursor: *mut *mut keel_cursor,
        batch: *mut keel_batch,
        query: *const keel_query,
    ) -> keel_status;
    pub fn keel_cursor_close(cursor: *mut keel_cursor);
    pub fn keel_cursor_has_key(cursor: *const keel_cursor) -> bool;
    pub fn keel_cursor_has_val(cursor: *const keel_cursor) -> bool;
    pub fn keel_cursor_key(cursor: *const keel_cursor) -> keel_datum;
    pub fn keel_cursor_val(cursor: *const keel_cursor) -> keel_datum;
    pub fn keel_cursor_step_key(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_seek_key(cursor: *mut keel_cursor, key: keel_datum) -> keel_status;
    pub fn keel_cursor_rewind(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_find_key(cursor: *mut keel_cursor, key: keel_datum) -> keel_status;
    pub fn keel_cursor_step_val(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_seek_val(cursor: *mut keel_cursor, val: keel_datum) -> keel_status;
    pub fn keel_cursor_rewind_vals(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_step_key_back(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_seek_key_back(cursor: *mut keel_cursor, key: keel_datum) -> keel_status;
    pub fn keel_cursor_last_key(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_step_val_back(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_seek_val_back(cursor: *mut keel_cursor, val: keel_datum) -> keel_status;
    pub fn keel_cursor_last_val(cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_cursor_updates(updates: *mut keel_updates, cursor: *mut keel_cursor)
    -> keel_status;
    pub fn keel_cursor_sum(
        sum: *mut keel_datum,
        cursor: *mut keel_cursor,
        time: keel_time,
    ) -> keel_status;
    pub fn keel_cursor_count(
        count: *mut i64,
        cursor: *mut keel_cursor,
        time: keel_time,
    ) -> keel_status;
    pub fn keel_cursor_read(updates: *mut keel_updates, cursor: *mut keel_cursor) -> keel_status;
    pub fn keel_snapshot_lookup(
        snapshot: *mut keel_snapshot,
        keys: keel_column,
        count: usize,
        query: *const keel_query,
        on_updates: keel_lookup_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_batch_lookup(
        batch: *mut keel_batch,
        keys: keel_column,
        count: usize,
        query: *const keel_query,
        on_updates: keel_lookup_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_spine_raise_key_bound(spine: *mut keel_spine, key: keel_datum) -> keel_status;
    pub fn keel_spine_drop_range(
        spine: *mut keel_spine,
        from: *const keel_datum,
        before: *const keel_datum,
    ) -> keel_status;
    pub fn keel_snapshot_key_bound(snapshot: *const keel_snapshot) -> keel_datum;
    pub fn keel_join_open(join: *mut *mut keel_join, spine: *mut keel_spine) -> keel_status;
    pub fn keel_join_close(join: *mut keel_join);
    pub fn keel_join_keys(
        join: *mut keel_join,
        snapshot: *mut keel_snapshot,
        keys: keel_column,
        count: usize,
        query: *const keel_query,
    ) -> keel_status;
    pub fn keel_join_batch(
        join: *mut keel_join,
        snapshot: *mut keel_snapshot,
        probes: *mut keel_batch,
        query: *const keel_query,
    ) -> keel_status;
    pub fn keel_join_step(
        matches: *mut keel_matches,
        join: *mut keel_join,
        limit: usize,
    ) -> keel_status;
    pub fn keel_join_stop(join: *mut keel_join);
    pub fn keel_spine_name(spine: *const keel_spine) -> *const core::ffi::c_char;
    pub fn keel_spine_shape(spine: *const keel_spine) -> *const keel_shape;
    pub fn keel_spine_context(spine: *const keel_spine) -> *mut core::ffi::c_void;
    pub fn keel_hold_open(
        hold: *mut *mut keel_hold,
        spine: *mut keel_spine,
        name: *const core::ffi::c_char,
    ) -> keel_status;
    pub fn keel_hold_open_at(
        hold: *mut *mut keel_hold,
        spine: *mut keel_spine,
        name: *const core::ffi::c_char,
        logical: keel_frontier,
        physical: keel_frontier,
    ) -> keel_status;
    pub fn keel_hold_advance(
        hold: *mut keel_hold,
        logical: keel_frontier,
        physical: keel_frontier,
    ) -> keel_status;
    pub fn keel_hold_close(hold: *mut keel_hold);
    pub fn keel_spine_map_batches(
        spine: *mut keel_spine,
        on_batch: keel_batch_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_spine_map_mergers(
        spine: *mut keel_spine,
        on_merger: keel_merger_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_spine_walk(
        spine: *mut keel_spine,
        on_batch: keel_batch_fn,
        on_merger: keel_merger_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_spine_map_holds(
        spine: *mut keel_spine,
        on_hold: keel_hold_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_spine_view_merger(
        view: *mut *mut keel_batch,
        spine: *mut keel_spine,
        id: u64,
    ) -> keel_status;
    pub fn keel_spine_view_whole_merge(
        view: *mut *mut keel_batch,
        spine: *mut keel_spine,
        id: u64,
    ) -> keel_status;
    pub fn keel_spine_get_usage(usage: *mut keel_usage, spine: *mut keel_spine) -> keel_status;
    pub fn keel_spine_get_peaks(peaks: *mut keel_usage, spine: *mut keel_spine) -> keel_status;
    pub fn keel_spine_get_stats(
        stats: *mut keel_spine_stats,
        spine: *mut keel_spine,
    ) -> keel_status;
    pub fn keel_automatic_workers() -> core::ffi::c_uint;
    pub fn keel_version() -> core::ffi::c_uint;
    pub fn keel_thread_register() -> keel_status;
    pub fn keel_runtime_open(
        runtime: *mut *mut keel_runtime,
        options: *const keel_runtime_options,
    ) -> keel_status;
    pub fn keel_runtime_close(runtime: *mut keel_runtime);
    pub fn keel_spine_open(
        spine: *mut *mut keel_spine,
        runtime: *mut keel_runtime,
        options: *const keel_spine_options,
    ) -> keel_status;
    pub fn keel_spine_finish(spine: *mut keel_spine) -> keel_status;
    pub fn keel_spine_close(spine: *mut keel_spine);
    pub fn keel_spine_insert(spine: *mut keel_spine, batch: *mut keel_batch) -> keel_status;
    pub fn keel_spine_try_insert(spine: *mut keel_spine, batch: *mut keel_batch) -> keel_status;
    pub fn keel_spine_commit(
        spine: *mut keel_spine,
        batcher: *mut keel_batcher,
        upper: keel_frontier,
        hold: *mut keel_hold,
        logical: keel_frontier,
        physical: keel_frontier,
    ) -> keel_status;
    pub fn keel_spine_work(
        done: *mut keel_work,
        spine: *mut keel_spine,
        fuel: u64,
        effort: keel_effort,
    ) -> keel_status;
    pub fn keel_runtime_work(
        done: *mut keel_work,
        runtime: *mut keel_runtime,
        fuel: u64,
        effort: keel_effort,
    ) -> keel_status;
    pub fn keel_runtime_trim(runtime: *mut keel_runtime) -> keel_status;
    pub fn keel_runtime_limit_merge_rate(
        runtime: *mut keel_runtime,
        bytes_per_second: u64,
    ) -> keel_status;
    pub fn keel_spine_settle(spine: *mut keel_spine, timeout_ns: u64) -> keel_status;
    pub fn keel_spine_compact(spine: *mut keel_spine) -> keel_status;
    pub fn keel_spine_wait(spine: *mut keel_spine, time: keel_time, timeout_ns: u64)
    -> keel_status;
    pub fn keel_spine_retry(spine: *mut keel_spine) -> keel_status;
    pub fn keel_runtime_map_spines(
        runtime: *mut keel_runtime,
        on_spine: keel_spine_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_runtime_get_stats(
        stats: *mut keel_runtime_stats,
        runtime: *mut keel_runtime,
    ) -> keel_status;
    pub fn keel_runtime_get_usage(
        usage: *mut keel_usage,
        runtime: *mut keel_runtime,
    ) -> keel_status;
    pub fn keel_runtime_get_allowance(
        allowance: *mut keel_allowance,
        runtime: *mut keel_runtime,
    ) -> keel_status;
    pub fn keel_runtime_get_residency(
        residency: *mut keel_residency,
        runtime: *mut keel_runtime,
    ) -> keel_status;
    pub fn keel_batch_get_allowance(
        allowance: *mut keel_allowance,
        batch: *const keel_batch,
    ) -> keel_status;
    pub fn keel_runtime_metrics(
        runtime: *mut keel_runtime,
        on_text: keel_text_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_snapshot_measure(
        info: *mut keel_range_info,
        snapshot: *mut keel_snapshot,
        from: *const keel_datum,
        before: *const keel_datum,
    ) -> keel_status;
    pub fn keel_snapshot_map_ranges(
        snapshot: *mut keel_snapshot,
        from: *const keel_datum,
        before: *const keel_datum,
        parts: usize,
        on_range: keel_range_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_spine_split(
        part: *mut *mut keel_spine,
        spine: *mut keel_spine,
        from: *const keel_datum,
        before: *const keel_datum,
        options: *const keel_spine_options,
    ) -> keel_status;
    pub fn keel_spine_concat(
        whole: *mut *mut keel_spine,
        first: *mut keel_spine,
        second: *mut keel_spine,
        options: *const keel_spine_options,
    ) -> keel_status;
    pub fn keel_runtime_publish(
        id: *mut u64,
        runtime: *mut keel_runtime,
        snapshots: *const *mut keel_snapshot,
        count: usize,
        blob: keel_datum,
    ) -> keel_status;
    pub fn keel_runtime_unpublish(
        id: *mut u64,
        runtime: *mut keel_runtime,
        name: *const core::ffi::c_char,
    ) -> keel_status;
    pub fn keel_runtime_recovered(
        id: *mut u64,
        blob: *mut keel_datum,
        runtime: *mut keel_runtime,
    ) -> keel_status;
    pub fn keel_runtime_write_batch(
        written: *mut *mut keel_batch,
        receipt: *mut keel_receipt,
        runtime: *mut keel_runtime,
        batch: *mut keel_batch,
    ) -> keel_status;
    pub fn keel_runtime_map_publications(
        runtime: *mut keel_runtime,
        on_publication: keel_publication_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_runtime_map_published_spines(
        runtime: *mut keel_runtime,
        publication: u64,
        on_spine: keel_published_spine_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_runtime_backup(
        info: *mut keel_backup_info,
        runtime: *mut keel_runtime,
        path: *const core::ffi::c_char,
        options: *const keel_backup_options,
    ) -> keel_status;
    pub fn keel_store_restore(
        info: *mut keel_backup_info,
        backup: *const core::ffi::c_char,
        path: *const core::ffi::c_char,
        options: *const keel_backup_options,
    ) -> keel_status;
    pub fn keel_batch_encode(
        batch: *mut keel_batch,
        from: *const keel_datum,
        before: *const keel_datum,
        write: keel_write_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_snapshot_encode(
        snapshot: *mut keel_snapshot,
        from: *const keel_datum,
        before: *const keel_datum,
        write: keel_write_fn,
        context: *mut core::ffi::c_void,
    ) -> keel_status;
    pub fn keel_batch_decode(
        batch: *mut *mut keel_batch,
        spine: *mut keel_spine,
        image: keel_datum,
    ) -> keel_status;
    pub fn keel_batcher_push_arrow(
        batcher: *mut keel_batcher,
        schema: *const ArrowSchema,
        array: *const ArrowArray,
        layout: *const keel_arrow_layout,
        time: keel_time,
    ) -> keel_status;
    pub fn keel_batcher_push_arrow_stream(
        batcher: *mut keel_batcher,
        stream: *mut ArrowArrayStream,
        layout: *const keel_arrow_layout,
        time: keel_time,
    ) -> keel_status;
    pub fn keel_snapshot_export_arrow(
        stream: *mut ArrowArrayStream,
        snapshot: *mut keel_snapshot,
        query: *const keel_query,
        layout: *const keel_arrow_layout,
    ) -> keel_status;
    pub fn keel_batch_export_arrow(
        stream: *mut ArrowArrayStream,
        batch: *mut keel_batch,
        query: *const keel_query,
        layout: *const keel_arrow_layout,
    ) -> keel_status;
    pub fn keel_join_export_arrow(
        stream: *mut ArrowArrayStream,
        join: *mut keel_join,
        layout: *const keel_arrow_layout,
        probes: *const keel_arrow_layout,
    ) -> keel_status;
}
