"""Watches a process with perf, and says what this machine would not let it see."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

FUTEX = "syscalls:sys_enter_futex"
UPROBES = "/sys/kernel/tracing/uprobe_events"
EVENTS = ("merge", "swap", "spill", "publish")
# Each of these probes sits beside a counter of keel_spine_stats or keel_runtime_stats.
COUNTERS = (
    "version_retry",
    "reference_retry",
    "lease_retry",
    "slice_helped",
    "slice_discarded",
    "stall",
    "park",
)
# Scaling stretches each kind of core's count to the whole run, so the sum would be too large.
STAT = ("stat", "-x,", "--no-scale")
# A count, its event, and the percentage of the time for which it was counting.
STAT_LINE = r"^([^,\n]+),[^,\n]*,([^,\n]+),\d+,([\d.]+)"
ENVIRONMENT = {**os.environ, "LC_ALL": "C"}


class Failure(Exception):
    """Ends the program with its message."""


@dataclass
class Observation:
    """A count is absent, and not zero, if it could not be taken."""

    counts: dict[str, int] = field(default_factory=dict)
    symbols: list[tuple[float, str]] = field(default_factory=list)
    sharing: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def run_program(main: Callable[[], int]) -> None:
    """Runs `main` so that, however it is ended, its probes and its perf go with it."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"{Path(sys.argv[0]).name}: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


def capture(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=ENVIRONMENT,
        check=False,
    )


def permission_advice() -> str:
    if os.geteuid() == 0:
        return (
            "even root is refused, as in a container without CAP_PERFMON and tracefs, "
            "or under a seccomp filter"
        )
    setting = Path("/proc/sys/kernel/perf_event_paranoid")
    level = setting.read_text().strip() if setting.exists() else "absent"
    return (
        f"kernel.perf_event_paranoid is {level}. Run as root, or set it to 2 for "
        "profiles, 1 for context switches, and -1 with a readable /sys/kernel/tracing "
        "for futex calls"
    )


def perf_works() -> bool:
    """Ubuntu's `perf` is a script, which fails without the package for the running kernel."""
    return bool(shutil.which("perf")) and capture("perf", "--version").returncode == 0


def perf_package() -> str:
    """Ubuntu, and what derives from it, has a package of perf for each kernel."""
    with suppress(OSError):
        system = platform.freedesktop_os_release()
        if "ubuntu" in (system["ID"], *system.get("ID_LIKE", "").split()):
            return f"linux-tools-{platform.release()}"
    return "linux-perf"


@cache
def refusal(event: str) -> str | None:
    """Why perf cannot count `event` here, if it cannot."""
    if not perf_works():
        return f"perf is not installed (with apt: {perf_package()})"
    result = capture("perf", *STAT, "-e", event, "true")
    counted = parse_counts(result.stderr, [(event, event)])
    if "<not supported>" in result.stderr and not counted:
        return "this CPU, or its hypervisor, offers no such counter"
    # A switch happens in the kernel, so a count of user space alone is always zero.
    if result.returncode != 0 or "context-switches:u" in result.stderr:
        return permission_advice()
    return None


@cache
def c2c_refusal() -> str | None:
    if reason := refusal("cache-misses"):
        return reason
    with tempfile.TemporaryDirectory() as scratch:
        trial = capture("perf", "c2c", "record", "--", "-o", f"{scratch}/data", "true")
    return "this CPU cannot sample memory accesses" if trial.returncode else None


def limits() -> list[str]:
    """What cannot be measured here, each reason once."""
    reasons: dict[str, list[str]] = {}
    for what, reason in (
        ("profiles", refusal("cpu-clock")),
        ("futex calls", refusal(FUTEX)),
        ("perf's count of context switches", refusal("context-switches")),
        ("cache misses", refusal("cache-misses")),
        ("c2c", c2c_refusal()),
    ):
        if reason:
            reasons.setdefault(reason, []).append(what)
    return [f"Not measured: {', '.join(all)}: {why}." for why, all in reasons.items()]


def probe_sites(binary: Path) -> list[tuple[str, int]]:
    """The name and the offset in the file of each of Keel's USDT probes."""
    listing = capture("readelf", "--wide", "--notes", "--segments", binary).stdout
    notes = re.findall(r"Provider: keel\s+Name: (\w+)\s+Location: (0x\w+)", listing)
    segments = [
        [int(number, 16) for number in segment]
        for segment in re.findall(r"LOAD +(0x\w+) (0x\w+) 0x\w+ (0x\w+)", listing)
    ]
    return [
        (name, int(address, 16) - start + offset)
        for name, address in notes
        for offset, start, size in segments
        if start <= int(address, 16) < start + size
    ]


def tell_uprobes(line: str) -> bool:
    """The list is the whole system's, and opening it without O_APPEND would empty it."""
    try:
        descriptor = os.open(UPROBES, os.O_WRONLY | os.O_APPEND)
        try:
            return os.write(descriptor, line.encode()) > 0
        finally:
            os.close(descriptor)
    except OSError:
        return False


@contextmanager
def probes_added(binary: Path) -> Iterator[dict[str, str]]:
    """Maps the tracepoints that it makes to their probes, and removes them again.

    `perf probe` can only put them in the group sdt_keel, which others may be using.
    """
    made: dict[str, str] = {}
    try:
        with binary.open("rb") as file:
            path = f"/proc/self/fd/{file.fileno()}"  # Its own may have spaces.
            for name, offset in probe_sites(binary):
                event = f"keel_{os.getpid()}/{name}_{len(made)}"
                wanted = name in EVENTS + COUNTERS
                if wanted and tell_uprobes(f"p:{event} {path}:{offset:#x}\n"):
                    made[event.replace("/", ":")] = name
        yield made
    finally:
        for event in made:
            tell_uprobes(f"-:{event.replace(':', '/')}\n")


@contextmanager
def attached(arguments: Sequence[str | Path], pid: int) -> Iterator[None]:
    """Runs a perf command on `pid`, and enters once it is counting."""
    commands, to_perf = os.pipe()
    from_perf, answers = os.pipe()
    control = ["-p", str(pid), "--delay=-1", f"--control=fd:{commands},{answers}"]
    with tempfile.TemporaryFile("w+") as log:
        perf = subprocess.Popen(
            ["perf", *arguments, *control],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=ENVIRONMENT,
            pass_fds=(commands, answers),
            start_new_session=True,
        )
        try:
            os.close(answers)
            os.write(to_perf, b"enable\n")
            if not os.read(from_perf, 16):
                log.seek(0)
                raise Failure(f"perf cannot watch process {pid}:\n{log.read().strip()}")
            yield
        finally:
            perf.send_signal(signal.SIGINT)
            perf.wait()
            for descriptor in (commands, to_perf, from_perf):
                os.close(descriptor)


def parse_counts(report: str, events: Sequence[tuple[str, str]]) -> dict[str, int]:
    """Sums the lines of `perf stat -x,` by name, given each name and its event in order.

    With two kinds of core, an event has a line for each, such as cpu_atom/cache-misses/.
    """
    names: dict[str, list[str]] = {}
    for name, event in events:
        names.setdefault(event, []).append(name)
    counts: dict[str, int] = {}
    for value, label, share in re.findall(STAT_LINE, report, re.MULTILINE):
        event = re.sub(
            r":[ukhHG]+$", "", label.split("/")[1] if "/" in label else label
        )
        if event not in names:
            continue
        # An event that was given twice, with different filters, has its lines in order.
        name = names[event].pop(0) if len(names[event]) > 1 else names[event][0]
        if value.isdigit():
            counts[name] = counts.get(name, 0) + int(value)
        elif value == "<not counted>" and float(share) == 100:
            counts.setdefault(name, 0)  # It missed no time, so the process never ran.
    return counts


def read_symbols(profile: Path) -> list[tuple[float, str]]:
    report = capture("perf", "report", "-i", profile, "--stdio", "-q", "--sort=symbol")
    lines = re.findall(r"^ *([\d.]+)% +\[(.)\] +(.*?)(?:  .*)?$", report.stdout, re.M)
    return [
        (float(share), f"{name} [kernel]" if space == "k" else name)
        for share, space, name in lines
    ]


def read_sharing(samples: Path) -> list[str]:
    report = capture("perf", "c2c", "report", "-i", samples, "--stdio", "--stats")
    lines = report.stdout.splitlines()
    return [" ".join(line.split()) for line in lines if re.search("HITM|Shared", line)]


@contextmanager
def observed(
    pid: int, threads: str, binary: Path | None = None
) -> Iterator[Observation]:
    """Watches `pid` and all that it starts. The result is filled in on leaving.

    The count "futex_chosen" is of threads whose names match the glob `threads`. With a
    `binary`, its probes are counted too.
    """
    seen = Observation()
    events: list[tuple[str, str]] = []
    arguments: list[str] = []
    for name, event, *options in (
        ("futex", FUTEX),
        ("futex_chosen", FUTEX, "--filter", f'comm ~ "{threads}"'),
        ("switches", "context-switches"),
        ("cache_misses", "cache-misses"),
    ):
        if not refusal(event):
            events.append((name, event))
            arguments += ["-e", event, *options]
    with tempfile.TemporaryDirectory(prefix="keel-perf-") as directory:
        scratch = Path(directory)
        with ExitStack() as stack:
            if binary and not refusal(FUTEX):
                for event, name in stack.enter_context(probes_added(binary)).items():
                    events.append((name, event))
                    arguments += ["-e", event]
            if binary and "swap" not in dict(events):
                seen.notes.append(
                    "Not measured: Keel's probes: adding them needs root, perf, and a "
                    "kernel with uprobes."
                )
            commands: list[list[str | Path]] = []
            if not refusal("cpu-clock"):
                profile = ["-e", "cpu-clock", "-F", "999", "--no-buildid"]
                commands.append(["record", *profile, "-o", scratch / "profile"])
            if not c2c_refusal():
                commands.append(["c2c", "record", "--", "-o", scratch / "sharing"])
            if events:
                commands.append([*STAT, "-o", scratch / "counts", *arguments])
            for command in commands:
                stack.enter_context(attached(command, pid))
            yield seen
        if events:
            seen.counts = parse_counts((scratch / "counts").read_text(), events)
        if (scratch / "profile").exists():
            seen.symbols = read_symbols(scratch / "profile")
        if (scratch / "sharing").exists():
            seen.sharing = read_sharing(scratch / "sharing")
