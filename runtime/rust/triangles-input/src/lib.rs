//! The file reader of `docs/examples/triangles.c`, so that both examples take the same files and
//! refuse the others in the same words. `docs/examples/support/stream.h` documents it.

use std::ffi::{CString, c_char, c_uint};
use std::slice;

/// One line of the file, which is not a self-loop.
#[repr(C)]
pub struct Line {
    /// One end.
    pub src: u64,
    /// The other.
    pub dst: u64,
    /// `floor(time / seconds)`.
    pub step: i64,
}

/// The lines in order of step. They stay in memory until the process ends.
#[derive(Clone, Copy)]
pub struct Stream {
    /// The lines.
    pub lines: &'static [Line],
    /// The earliest step.
    pub first_step: i64,
    /// The number of steps from the earliest to the latest.
    pub steps: u64,
}

#[repr(C)]
struct RawStream {
    lines: *const Line,
    count: usize,
    capacity: usize,
    first_step: i64,
    steps: u64,
}

const PARSED_EXACTLY: c_uint = 0;

unsafe extern "C" {
    fn parse_decimal(value: &mut i128, text: *const c_char) -> c_uint;
    fn stream_read(path: *const c_char, step: i128) -> RawStream;
    fn stream_generate(step: i128) -> RawStream;
}

/// Reads the file at `path`, or generates a stream. A bad file ends the process with a message.
///
/// # Safety
///
/// One thread at a time: the reader has one line buffer.
pub unsafe fn load(path: Option<&str>, seconds: &str) -> Result<Stream, String> {
    let c_string = |text: &str| CString::new(text).map_err(|error| error.to_string());
    let mut step = 0;
    // SAFETY: the text is a C string.
    if unsafe { parse_decimal(&mut step, c_string(seconds)?.as_ptr()) } != PARSED_EXACTLY
        || step <= 0
    {
        return Err(format!(
            "--step takes seconds above 0 and below 1e20, to at most 18 places, not '{seconds}'"
        ));
    }
    // SAFETY: the path is a C string, and the lines are never freed.
    unsafe {
        let raw = match path {
            Some(path) => stream_read(c_string(path)?.as_ptr(), step),
            None => stream_generate(step),
        };
        let lines = if raw.count == 0 { &[] } else { slice::from_raw_parts(raw.lines, raw.count) };
        Ok(Stream { lines, first_step: raw.first_step, steps: raw.steps })
    }
}
