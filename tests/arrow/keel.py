"""As much of Keel as the tests need, through ctypes."""

import os
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    addressof,
    byref,
    c_bool,
    c_char_p,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
    pointer,
    py_object,
    pythonapi,
    sizeof,
)

import pyarrow as pa

lib = CDLL(os.environ["KEEL_LIBRARY"])
U64, FIXED, BYTES, NONE = range(4)
NULLS_FIRST, NULLS_LAST = 0x100, 0x200


def struct(*fields):
    return type("Struct", (Structure,), {"_fields_": fields})


def members(kind, names):
    return [(name, kind) for name in names.split()]


Time = struct(("at", c_uint64 * 4))
Frontier = struct(("count", c_size_t), ("times", c_void_p), ("first", Time))
Column = struct(*members(c_void_p, "u64 i64 bytes packed"))
SpineOptions = struct(
    ("struct_size", c_size_t),
    ("name", c_char_p),
    *members(c_uint, "key val"),
    *members(c_size_t, "key_size val_size"),
    *members(c_uint, "time_dims diff_lanes"),
    *members(c_uint64, "diff reserved backlog_limit flags context"),
)
Query = struct(
    ("struct_size", c_size_t),
    *members(c_void_p, "key_from key_before key_prefix"),
    *members(Frontier, "through since to"),
    ("as_of", POINTER(Time)),
)
Field = struct(
    *members(c_char_p, "name format"), ("nulls", c_uint), ("descending", c_bool)
)
Layout = struct(
    ("struct_size", c_size_t),
    ("keys", POINTER(Field)),
    ("key_count", c_size_t),
    ("vals", POINTER(Field)),
    ("val_count", c_size_t),
    *members(c_char_p, "time diff"),
)
lib.keel_error_message.restype = c_char_p
lib.keel_at.restype = lib.keel_closed.restype = Frontier
lib.keel_batcher_pending.restype = c_uint64
pythonapi.PyCapsule_GetPointer.restype = c_void_p


class Error(Exception):
    pass


def check(status):
    if status != 0:
        raise Error(lib.keel_error_message().decode())


def make(call, *arguments):
    handle = c_void_p()
    check(call(byref(handle), *arguments))
    return handle


def layout(keys=(), vals=(), time=None, diff=None):
    """A field is (name, format[, nulls[, descending]])."""

    def fields(rows):
        made = [
            Field(name.encode(), form.encode(), *rest) for name, form, *rest in rows
        ]
        return (Field * len(made))(*made), len(made)

    names = (name and name.encode() for name in (time, diff))
    return pointer(Layout(sizeof(Layout), *fields(keys), *fields(vals), *names))


def c_struct():
    """Room for any of Arrow's three."""
    return (c_uint64 * 10)()


def reader_of(export, *arguments):
    stream = c_struct()
    check(export(stream, *arguments))
    return pa.RecordBatchReader._import_from_c(addressof(stream))


runtime = make(lib.keel_runtime_open, None)


class Spine:
    def __init__(self, laid_out=None, **shape):
        options = SpineOptions(sizeof(SpineOptions), **shape)
        self.handle = make(lib.keel_spine_open, runtime, byref(options))
        self.batcher = make(lib.keel_batcher_open, self.handle)
        self.layout = laid_out

    def push(self, source, time=0):
        """A record batch goes in as an array, and anything else as a stream."""
        rest = (self.layout, Time((time, 0, 0, 0)))
        if isinstance(source, pa.RecordBatch):
            first, second = c_struct(), c_struct()
            source._export_to_c(addressof(first), addressof(second))
            status = lib.keel_batcher_push_arrow(self.batcher, second, first, *rest)
            pa.RecordBatch._import_from_c(addressof(first), addressof(second))
        else:
            capsule = py_object(source.__arrow_c_stream__())
            stream = pythonapi.PyCapsule_GetPointer(capsule, b"arrow_array_stream")
            status = lib.keel_batcher_push_arrow_stream(
                self.batcher, c_void_p(stream), *rest
            )
        check(status)
        return self

    def pending(self):
        return lib.keel_batcher_pending(self.batcher)

    def seal(self, upper=None):
        frontier = lib.keel_closed() if upper is None else lib.keel_at(c_uint64(upper))
        return make(lib.keel_batcher_seal, self.batcher, frontier)

    def commit(self, upper=None):
        check(lib.keel_spine_insert(self.handle, self.seal(upper)))
        return self

    def read(self, as_of=None, laid_out=None):
        time = None if as_of is None else pointer(Time((as_of, 0, 0, 0)))
        query = Query(sizeof(Query), as_of=time)
        snapshot = make(lib.keel_snapshot_take, self.handle)
        try:
            return reader_of(
                lib.keel_snapshot_export_arrow,
                snapshot,
                byref(query),
                laid_out or self.layout,
            )
        finally:
            lib.keel_snapshot_release(snapshot)

    def join(self, start, *arguments, probes=None):
        join = make(lib.keel_join_open, self.handle)
        snapshot = make(lib.keel_snapshot_take, self.handle)
        check(start(join, snapshot, *arguments, None))
        lib.keel_snapshot_release(snapshot)
        return reader_of(lib.keel_join_export_arrow, join, self.layout, probes)

    def join_keys(self, keys):
        column = (c_uint64 * len(keys))(*keys)
        return self.join(
            lib.keel_join_keys, Column(addressof(column)), c_size_t(len(keys))
        ).read_all()

    def join_batch(self, batch, probes):
        return self.join(lib.keel_join_batch, batch, probes=probes)
