//! The binding to `../harness/harness.h` and `command.h`, which document each call.

use std::ffi::{c_char, c_int, c_void, CString};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::{ptr, slice};

use crate::live;

/// Updates at one time. The harness keeps the columns until the engine is closed.
#[repr(C)]
pub struct Round {
    pub time: u64,
    count: usize,
    key_size: usize,
    keys: *const c_void,
    vals: *const u64,
    diffs: *const i64,
}

impl Round {
    pub fn integer_keys(&self) -> &[u64] {
        assert_eq!(self.key_size, 0);
        // SAFETY: with no key size, `keys` holds `count` integers.
        unsafe { slice::from_raw_parts(self.keys.cast(), self.count) }
    }

    pub fn byte_keys(&self) -> slice::ChunksExact<'static, u8> {
        // SAFETY: `keys` holds `count` strings of `key_size` bytes, which outlive the engine.
        unsafe { slice::from_raw_parts(self.keys.cast(), self.count * self.key_size) }
            .chunks_exact(self.key_size)
    }

    pub fn vals(&self) -> &[u64] {
        // SAFETY: `vals` holds `count` integers.
        unsafe { slice::from_raw_parts(self.vals, self.count) }
    }

    pub fn diffs(&self) -> Option<&[i64]> {
        // SAFETY: `diffs` is null or holds `count` integers.
        (!self.diffs.is_null()).then(|| unsafe { slice::from_raw_parts(self.diffs, self.count) })
    }
}

/// The harness's running hash of a collection.
pub struct Digest(*mut c_void);

impl Digest {
    pub fn add_integer(&mut self, key: u64, val: u64, diff: i64) {
        // SAFETY: the digest is live, and a size of 0 says that the key is an integer.
        unsafe { digest_add(self.0, ptr::from_ref(&key).cast(), 0, val, diff) }
    }

    pub fn add_bytes(&mut self, key: &[u8], val: u64, diff: i64) {
        assert!(!key.is_empty());
        // SAFETY: the digest is live, and the key has that many bytes.
        unsafe { digest_add(self.0, key.as_ptr().cast(), key.len(), val, diff) }
    }
}

pub trait Engine {
    fn insert(&mut self, round: &Round, follow: bool);
    fn merge(&mut self);
    fn settle(&mut self);
    fn digest(&mut self, digest: &mut Digest);
    fn lookup(&mut self, keys: &[u64]) -> u64;
    fn scan(&mut self) -> u64;
    fn updates_held(&mut self) -> u64;
    fn heap_bytes(&mut self) -> u64;
    fn read_head(&mut self, count: usize) -> u64;
}

/// Makes an engine for keys of this size; 0 means integers.
pub type Open = fn(key_size: usize) -> Box<dyn Engine>;

type Handle = Box<dyn Engine>;

#[repr(C)]
struct Table {
    open: extern "C" fn(*const c_void, usize) -> Box<Handle>,
    insert: extern "C" fn(&mut Handle, &Round, bool),
    merge: extern "C" fn(&mut Handle),
    settle: extern "C" fn(&mut Handle),
    digest: extern "C" fn(&mut Handle, *mut c_void),
    close: extern "C" fn(Box<Handle>),
    lookup: unsafe extern "C" fn(&mut Handle, *const u64, usize) -> u64,
    scan: extern "C" fn(&mut Handle) -> u64,
    updates_held: extern "C" fn(&mut Handle) -> u64,
    heap_bytes: extern "C" fn(&mut Handle) -> u64,
    read_head: extern "C" fn(&mut Handle, usize) -> u64,
    raise_key_bound: Option<extern "C" fn(&mut Handle, u64)>,
}

#[repr(C)]
struct Program {
    engine: *const c_void,
    live: *const c_void,
    own: *const c_void,
    own_count: usize,
}

unsafe extern "C" {
    pub safe fn malloc_bytes() -> usize;
    fn digest_add(digest: *mut c_void, key: *const c_void, size: usize, val: u64, diff: i64);
    fn harness_main(argc: c_int, argv: *mut *const c_char, program: &Program) -> c_int;
}

static OPEN: OnceLock<Open> = OnceLock::new();

extern "C" fn open(_setup: *const c_void, key_size: usize) -> Box<Handle> {
    Box::new(OPEN.get().expect("run() sets it")(key_size))
}

extern "C" fn insert(engine: &mut Handle, round: &Round, follow: bool) {
    engine.insert(round, follow);
}

extern "C" fn merge(engine: &mut Handle) {
    engine.merge();
}

extern "C" fn settle(engine: &mut Handle) {
    engine.settle();
}

extern "C" fn digest(engine: &mut Handle, digest: *mut c_void) {
    engine.digest(&mut Digest(digest));
}

extern "C" fn close(_engine: Box<Handle>) {}

unsafe extern "C" fn lookup(engine: &mut Handle, keys: *const u64, count: usize) -> u64 {
    // SAFETY: the harness passes `count` keys.
    engine.lookup(unsafe { slice::from_raw_parts(keys, count) })
}

extern "C" fn scan(engine: &mut Handle) -> u64 {
    engine.scan()
}

extern "C" fn updates_held(engine: &mut Handle) -> u64 {
    engine.updates_held()
}

extern "C" fn heap_bytes(engine: &mut Handle) -> u64 {
    engine.heap_bytes()
}

extern "C" fn read_head(engine: &mut Handle, count: usize) -> u64 {
    engine.read_head(count)
}

/// Hands the command line to the harness.
pub fn run(arguments: Vec<String>, opener: Open, live: &live::Table) -> ExitCode {
    OPEN.set(opener).expect("run() is called once");
    let table = Table {
        open,
        insert,
        merge,
        settle,
        digest,
        close,
        lookup,
        scan,
        updates_held,
        heap_bytes,
        read_head,
        raise_key_bound: None,
    };
    let arguments: Vec<CString> = arguments
        .into_iter()
        .map(|argument| CString::new(argument).expect("an argument has no NUL"))
        .collect();
    let mut argv: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    let program = Program {
        engine: ptr::from_ref(&table).cast(),
        live: ptr::from_ref(live).cast(),
        own: ptr::null(),
        own_count: 0,
    };
    // SAFETY: the tables have the layouts of the two engines, and the harness only reorders `argv`.
    match unsafe { harness_main(argv.len() as c_int, argv.as_mut_ptr(), &program) } {
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}
