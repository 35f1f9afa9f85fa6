"""The table: what each row runs, what it is compared with, and its target."""

from dataclasses import dataclass, replace

DEFAULT_KEYS = "hashed"
KEYS = (DEFAULT_KEYS, "dense", "ascending", "clustered")


@dataclass(frozen=True)
class Launch:
    """One process. Figures that have the same launch come from the same run."""

    program: str
    load: str  # Names the setup, as harness/rows.c has it.
    before: tuple[str, ...] = ()  # Arguments on each side of the figures' names.
    after: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    scale: float = 1
    takes_keys: bool = False
    counted: bool = (
        False  # It runs under callgrind, and its figure is instructions a round.
    )


@dataclass(frozen=True)
class Probe:
    """One side of a row: a figure that a launch prints."""

    label: str
    launch: Launch
    figure: str
    field: str = "value"


@dataclass(frozen=True)
class Row:
    name: str
    target: float | None  # The least ratio.
    keel: Probe
    peers: tuple[Probe, ...]  # The best of them counts.
    group: str = ""  # Rows of a group run together, and share launches.
    limit: float | None = None  # The most that Keel's own figure may be.
    threads: bool = False  # Keel has a second thread, so CPU time is shown.
    slow: bool = False
    family: str = ""  # Naming this row runs the whole family.
    pairs: int | None = None  # Set only where nothing is timed.
    # Shown in the notes, with no target: the best of each set of variants.
    beside: tuple[tuple[Probe, ...], ...] = ()

    def probes(self) -> tuple[Probe, ...]:
        others = (probe for variants in self.beside for probe in variants)
        return (self.keel, *self.peers, *others)


def keel(
    figure: str,
    load: str = "",
    label: str = "Keel",
    scale: float = 1,
) -> Probe:
    launch = Launch("keel-bench", load or figure, scale=scale)
    return Probe(label, launch, figure)


def baseline(figure: str, label: str) -> tuple[Probe, ...]:
    """What Keel's program reports beside its own figure."""
    return (Probe(label, keel(figure).launch, figure, field="baseline"),)


def differential(
    figure: str,
    load: str = "",
    traces: tuple[str, ...] = ("OrdValSpine", "VecChunk"),
    allocators: tuple[str, ...] = ("glibc", "mimalloc"),
) -> tuple[Probe, ...]:
    keep_freed_pages = (("MIMALLOC_PURGE_DELAY", "-1"),)
    return tuple(
        Probe(
            f"{trace}, {allocator}",
            Launch(f"peer-{allocator}", load or figure, (trace,), (), keep_freed_pages),
            figure,
        )
        for trace in traces
        for allocator in allocators
    )


def beside_c(work: str) -> Row:
    ours, theirs = f"cpp-{work}", f"c-{work}"
    calls = Probe("the C calls", Launch("cpp-bench", theirs), theirs)
    return Row(ours, 0.95, Probe("Keel", Launch("cpp-bench", ours), ours), (calls,))


def plain(name: str, target: float) -> Row:
    return Row(name, target, keel(name), differential(name), group=name)


def byte_keys(name: str, target: float) -> Row:
    peers = differential(name, traces=("OrdValSpine",))
    return Row(name, target, keel(name), peers, group=name)


def after_ingest(name: str, target: float) -> Row:
    peers = differential(name, "ingest")
    return Row(name, target, keel(name, "ingest"), peers, group="ingest")


def with_worker(name: str, target: float, peer_figure: str) -> Row:
    peers = differential(peer_figure, "ingest")
    return Row(name, target, keel(name, "worker"), peers, "ingest", threads=True)


def with_key_bound(name: str, target: float, load: str) -> Row:
    """The peer has no key bound, so its figure is that of `load`, by retraction."""
    return Row(name, target, keel(name), differential(load), group=load)


def host(name: str, target: float | None, load: str = "", side: str = "keel") -> Row:
    load = load or name

    def probe(label: str, trace: str, *environment: tuple[str, str]) -> Probe:
        return Probe(label, Launch("host_bench", load, (), (trace,), environment), load)

    preload = ("LD_PRELOAD", "libmimalloc.so.2")
    peers = (
        probe("OrdValSpine, glibc", "stock"),
        probe("OrdValSpine, mimalloc", "stock", preload),
        probe("VecChunk, glibc", "stock-chunks"),
        probe("VecChunk, mimalloc", "stock-chunks", preload),
    )
    return Row(name, target, probe("Keel", side), peers, group=load, threads=True)


def against_plain(name: str, figure: str, plain_figure: str) -> Row:
    peers = (keel(plain_figure, "plain", "plain encoding"),)
    return Row(name, None, keel(figure, "compact"), peers, group="graph")


def with_keys(probes: tuple[Probe, ...]) -> tuple[Probe, ...]:
    return tuple(replace(p, launch=replace(p.launch, takes_keys=True)) for p in probes)


# Each is asked for huge pages, which Keel's own pool has.
ABSEIL_ALLOCATORS = {
    "glibc": (("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),),
    "mimalloc": (
        ("LD_PRELOAD", "libmimalloc.so.2"),
        ("MIMALLOC_LARGE_OS_PAGES", "1"),
    ),
}


def abseil(figure: str, *maps: str) -> tuple[Probe, ...]:
    return tuple(
        Probe(
            f"{name}, {allocator}",
            Launch("absl-bench", figure, (name,), (), environment, takes_keys=True),
            figure,
        )
        for name in maps
        for allocator, environment in ABSEIL_ALLOCATORS.items()
    )


def live(name: str, target: float, load: str = "", text: bool = False) -> Row:
    """Rows with one `load` differ only in the call that Keel reads with."""
    load = load or name
    trees = ("btree_map",) if text else ("btree_map", "btree_multimap")
    traces = ("OrdValSpine",) if text else ("OrdValSpine", "VecChunk")
    (ours,) = with_keys((keel(name),))
    beside = (
        abseil(load, "flat_hash_map"),
        with_keys(differential(load, traces=traces)),
    )
    return Row(name, target, ours, abseil(load, *trees), group=load, beside=beside)


def triangles(label: str, program: str, *environment: tuple[str, str]) -> Probe:
    launch = Launch(program, "triangles", environment=environment, takes_keys=True)
    return Probe(label, launch, "triangles")


def counted(label: str, figure: str) -> Probe:
    launch = Launch("keel-bench", figure, takes_keys=True, counted=True)
    return Probe(label, launch, figure)


def flow(program: str, suffix: str, target: float | None, workers: int = 1) -> Row:
    """The same program on each crate. With two workers, the row shows rounds of 1,000."""

    def probe(label: str, binary: str) -> Probe:
        launch = Launch(binary, program, (program, str(workers)))
        return Probe(label, launch, program + (suffix if workers == 1 else ""))

    peers = (probe("stock, mimalloc", "flows-stock"),)
    ours = probe("Keel", "flows-keel")
    group = f"{program} on {workers}"
    return Row(program + suffix, target, ours, peers, group, family=program)


def graph_flows(program: str, load: float, rounds: float) -> tuple[Row, ...]:
    return (
        flow(program, "-load", load),
        flow(program, "", rounds),
        flow(program, "-1", 1),
        flow(program, "-pair", None, workers=2),
    )


def nexmark(query: int) -> tuple[Row, ...]:
    program = f"nexmark-q{query}"
    return (
        flow(program, "", 1.5),
        flow(program, "-memory", 2),
        flow(program, "-pair", None, workers=2),
    )


RESTART = Launch("flows-keel", "flow-restart", ("flow-restart", "1"))

ROCKSDB = tuple(
    Probe(f"RocksDB, {mode}", Launch("rocksdb-bench", "store", (mode,)), "store-ingest")
    for mode in ("log", "flush")
)


def keel_store(figure: str, load: str, label: str = "Keel") -> Probe:
    return Probe(label, Launch("keel-store-bench", load), figure)


def rocksdb_store(figure: str, load: str, variant: str, label: str) -> Probe:
    return Probe(label, Launch("rocksdb-store-bench", load, (variant,)), figure)


def cold(name: str) -> Row:
    peers = (rocksdb_store(name, "cold", "put", "RocksDB"),)
    checked = (keel_store(f"{name}-again", "cold", "Keel, after a scan"),)
    return Row(
        name, 1, keel_store(name, "cold"), peers, "cold", pairs=1, beside=(checked,)
    )


def store_live(name: str, target: float | None) -> Row:
    peers = (
        rocksdb_store(name, "store-live", "merge", "RocksDB, MultiGet"),
        rocksdb_store(name, "store-live", "prefix", "RocksDB, prefix seek"),
    )
    return Row(name, target, keel_store(name, "store-live"), peers, "store-live")


def store_text(suffix: str, target: float) -> Row:
    name, lz4 = f"store-text{suffix}", f"lz4-text{suffix}"
    peers = (rocksdb_store(name, "zstd", "put", "RocksDB"),)
    beside = (
        (keel_store(lz4, "lz4", "Keel, LZ4"),),
        (rocksdb_store(lz4, "lz4", "put", "RocksDB, LZ4"),),
    )
    return Row(name, target, keel_store(name, "zstd"), peers, "text", beside=beside)


ROWS = (
    live("live-unique", 4),
    live("live-fanout", 2),
    live("live-join", 4, "live-fanout"),
    live("live-skewed", 3),
    live("live-cursor", 1, "live-fanout"),
    live("live-wide", 2, text=True),
    live("live-window", 3),
    live("live-round-10", 1.5),
    live("live-round-1", 0.7),
    Row(
        "triangles",
        0.5,
        triangles("Keel", "triangles-keel"),
        tuple(
            triangles(f"hash sets, {allocator}", "triangles-absl", *environment)
            for allocator, environment in ABSEIL_ALLOCATORS.items()
        ),
    ),
    Row(
        "round-instructions",
        None,
        counted("Keel", "insert-round-1"),
        (counted("with its join", "live-round-1"),),
        limit=4000,
        pairs=1,
    ),
    *graph_flows("flow-join", 3, 2),
    *graph_flows("flow-reduce", 3, 2),
    *graph_flows("flow-bfs", 2, 1.5),
    *graph_flows("flow-scc", 2, 1.5),
    *graph_flows("flow-pagerank", 2, 1.5),
    *(row for query in (3, 4, 5, 7, 8, 9) for row in nexmark(query)),
    Row(
        "flow-restart",
        20,
        Probe("Keel", RESTART, "flow-restart"),
        (Probe("rebuilding, on Keel", RESTART, "flow-restart", field="baseline"),),
        family="flow-restart",
    ),
    plain("merge", 6),
    plain("merge-cancel", 6),
    byte_keys("merge-bytes", 6),
    after_ingest("ingest", 5),
    with_worker("ingest-worker", 8, "ingest"),
    plain("ingest-tiny", 3),
    plain("ingest-sorted", 10),
    plain("ingest-skewed", 4),
    plain("churn", 4),
    plain("window", 5),
    with_key_bound("window-bound", 20, "window"),
    Row(
        "window-memory",
        2,
        keel("window-memory", "window"),
        differential("window-memory", "window"),
        group="window",
    ),
    plain("queue", 5),
    with_key_bound("queue-bound", 20, "queue"),
    Row(
        "queue-memory",
        2,
        keel("queue-memory", "queue"),
        differential("queue-memory", "queue"),
        group="queue",
    ),
    with_worker("round-p999", 8, "round-p999-alone"),
    after_ingest("lookup-hit", 8),
    after_ingest("lookup-miss", 12),
    after_ingest("lookup-many", 10),
    after_ingest("scan", 8),
    after_ingest("peak-memory", 2),
    Row(
        "graph-memory",
        3,
        keel("graph-memory", "compact"),
        # VecChunk's rows take 32 bytes each; the allocator does not change what is asked of it.
        differential("graph-memory", traces=("OrdValSpine",), allocators=("glibc",)),
        group="graph",
    ),
    Row(
        "merge-limit",
        0.5,
        keel("merge"),
        (keel("merge-memcpy", label="memcpy"),),
        "merge",
    ),
    Row(
        "merge-parallel",
        1.7,
        keel("merge-parallel"),
        (keel("merge-bytes", label="one thread"),),
        group="merge-bytes",
        threads=True,
    ),
    Row(
        "merge-apart",
        None,
        keel("merge-apart"),
        (keel("merge-bytes", label="one thread"),),
        group="merge-bytes",
    ),
    Row(
        "merge-peak",
        0.83,
        keel("merge-peak"),
        baseline("merge-peak", "size before or after"),
    ),
    Row(
        "read-contended",
        3,
        keel("read-contended"),
        (keel("read-locked", label="one mutex"),),
    ),
    beside_c("join"),
    beside_c("scan"),
    Row("store-ingest", 5, keel("store-ingest"), ROCKSDB, threads=True),
    cold("cold-miss"),
    cold("cold-hit"),
    store_live("store-live", 3),
    store_live("store-live-wall", None),
    store_live("store-live-reads", None),
    store_text("", 3),
    store_text("-size", 1.1),
    store_text("-writes", 1),
    host("host-arrange", 3),
    host("host-join", 2),
    host("host-join-core", None, "host-join", "keel-join-core"),
    plain("worst-few-keys", 1),
    plain("worst-clustered", 1),
    byte_keys("worst-prefix", 1),
    plain("worst-descending", 1),
    Row(
        "churn-space",
        None,
        keel("churn-space", "churn"),
        differential("churn-space", "churn"),
        group="churn",
        limit=1.4,
    ),
    Row(
        "strong-check",
        None,
        keel("strong-check"),
        (keel("ingest", label="sum check"),),
        "ingest",
    ),
    against_plain("compact-memory", "graph-memory", "plain-memory"),
    against_plain("compact-lookup", "compact-lookup", "plain-lookup"),
    Row(
        "compact-merge",
        None,
        keel("compact-merge"),
        (keel("plain-merge", label="plain encoding"),),
    ),
    Row(
        "ingest-growth",
        None,
        keel("ingest-passes", scale=10),
        (keel("ingest-passes", label="10M updates"),),
        slow=True,
        pairs=1,
        beside=((keel("ingest-passes", label="1M updates", scale=0.1),),),
    ),
    Row(
        "store-memory",
        1,
        keel("store-memory"),
        baseline("store-memory", "the limit"),
        slow=True,
        pairs=1,
    ),
)
