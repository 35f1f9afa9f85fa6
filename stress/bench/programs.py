"""Builds and starts the programs that are measured."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from rows import Launch

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "build/release"
PEER = ROOT / "stress/bench/peer"
FLOWS = ROOT / "stress/bench/flows"
RUST = ROOT / "runtime/rust"
ABSEIL_PROGRAMS = {"absl-bench", "triangles-absl"}
ROCKSDB_PROGRAMS = {"rocksdb-bench", "rocksdb-store-bench"}
KEEL_PROGRAMS = {"keel-bench", "keel-store-bench", "cpp-bench", "triangles-keel"}
CMAKE_PROGRAMS = KEEL_PROGRAMS | ROCKSDB_PROGRAMS | ABSEIL_PROGRAMS
TIMED_FUNCTION = "live_timed_rounds"

Record = dict[str, Any]


class Failure(Exception):
    """A program failed, or two programs disagreed."""


def run(*command: str | Path, cwd: Path = ROOT, **environment: str) -> str:
    """Returns what a command prints. Its errors go straight to the terminal."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            cwd=cwd,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
        )
    except OSError as error:
        raise Failure(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise Failure(f"{' '.join(words)} ended with status {done.returncode}")
    return done.stdout


def cargo_build(crate: Path, *arguments: str, **environment: str) -> dict[str, Path]:
    """Returns the programs that were built, by name."""
    quiet = [] if sys.stderr.isatty() else ["--quiet"]
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    messages = run(*command, *quiet, *arguments, cwd=crate, **environment)
    return {
        message["target"]["name"]: Path(message["executable"])
        for message in map(json.loads, messages.splitlines())
        if message.get("executable")
    }


@cache
def has_abseil() -> bool:
    return subprocess.run(["pkg-config", "--exists", "absl_btree"]).returncode == 0


def count_instructions(*command: str | Path) -> Record:
    """Runs one live row, and counts what all of its threads execute in the timed part."""
    with tempfile.TemporaryDirectory() as directory:
        record: Record = json.loads(
            run(
                "valgrind",
                "--quiet",
                "--tool=callgrind",
                f"--callgrind-out-file={directory}/counts",
                f"--zero-before={TIMED_FUNCTION}",
                f"--dump-after={TIMED_FUNCTION}",
                *command,
            )
        )
        dumps = "".join(dump.read_text() for dump in Path(directory).glob("counts.1"))
    total = re.search(r"^totals: (\d+)", dumps, re.MULTILINE)
    if not total:
        raise Failure(f"callgrind saw no call of {TIMED_FUNCTION}()")
    return record | {"value": int(total[1]) / record["rounds"], "unit": "instr/round"}


class Programs:
    """A toy run takes unoptimised Rust, from the target directory of runtime/rust."""

    def __init__(self, toy: bool, rocksdb: Path, keys: str) -> None:
        self.toy = toy
        self.rocksdb = rocksdb
        self.keys = keys
        self.paths: dict[str, Path] = {}

    def absence(self, launch: Launch) -> str | None:
        """Why a launch is left out of this run, if it is."""
        program = launch.program
        if launch.counted and not shutil.which("valgrind"):
            return "valgrind is not installed"
        if program == "cpp-bench" and not shutil.which("c++"):
            return "there is no C++ compiler"
        if program in ABSEIL_PROGRAMS and not has_abseil():
            return "Abseil is not installed; on Debian, install g++ and libabsl-dev"
        if (
            program in ROCKSDB_PROGRAMS
            and not (self.rocksdb / "lib/librocksdb.so").exists()
        ):
            return (
                "no release build of RocksDB is installed; to get one, run "
                f"micromamba create -p {self.rocksdb} -c conda-forge rocksdb"
            )
        if program == "peer-mimalloc" and self.toy:
            return "a toy run does not build mimalloc"
        return None

    def build(self, names: set[str]) -> None:
        if names & ROCKSDB_PROGRAMS:
            run("cmake", "--preset", "release", f"-DKEEL_ROCKSDB={self.rocksdb}")
        if names & ABSEIL_PROGRAMS:
            run("cmake", "--preset", "release", "-DKEEL_ABSEIL=ON")
        if targets := sorted(names & CMAKE_PROGRAMS):
            run(ROOT / "runtime/package/build", "release", *targets)
            self.paths |= {name: RELEASE / "bin" / name for name in targets}
        if "peer-glibc" in names or "peer-mimalloc" in names:
            self.paths |= self.build_crate(PEER)
        if "flows-keel" in names:
            self.paths |= self.build_crate(FLOWS)
        if "host_bench" in names:
            profile = "dev" if self.toy else "release"
            self.paths |= cargo_build(
                RUST, "--profile", profile, "--example", "host_bench"
            )

    def build_crate(self, crate: Path) -> dict[str, Path]:
        if self.toy:
            shared = os.environ.get("CARGO_TARGET_DIR", str(RUST / "target"))
            return cargo_build(crate, CARGO_TARGET_DIR=shared)
        return cargo_build(
            crate,
            "--release",
            "--features=mimalloc",
            CARGO_TARGET_DIR=str(ROOT / "build/peer"),
            RUSTFLAGS="-Ctarget-cpu=native",
        )

    def measure(
        self, launch: Launch, figures: list[str], scale: float
    ) -> dict[str, Record]:
        """Runs one process, and returns its line for each figure."""
        path = self.paths[launch.program]
        arguments = [
            *launch.before,
            *figures,
            *launch.after,
            "--scale",
            str(scale * launch.scale),
        ]
        if launch.takes_keys:
            arguments += ["--keys", self.keys]
        if launch.counted:
            return {figures[0]: count_instructions(path, *arguments)}
        # Stores go under the build directory, since /tmp may be memory.
        output = run(
            path, *arguments, cwd=ROOT, TMPDIR=str(RELEASE), **dict(launch.environment)
        )
        try:
            return dict(zip(figures, map(json.loads, output.splitlines()), strict=True))
        except ValueError as error:
            raise Failure(f"{path.name} printed {output!r} for {figures}") from error

    def setting(self) -> str:
        """The hardware and the versions of what was built."""
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        settings = (
            (RELEASE / "CMakeCache.txt").read_text()
            if self.paths.keys() & CMAKE_PROGRAMS
            else ""
        )
        parts = [
            f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
            f"Linux {platform.release().split('-')[0]}",
        ]
        if compiler := re.search(r"CMAKE_C_COMPILER:\w+=(.*)", settings):
            parts.append(run(compiler[1], "--version").splitlines()[0])
        if self.paths.keys() & {"peer-glibc", "host_bench", "flows-keel"}:
            parts.append(" ".join(run("rustc", "--version").split()[:2]))
            crates = r'name = "(differential-dataflow|mimalloc)"\nversion = "(.*)"'
            parts += map(
                " ".join, re.findall(crates, (PEER / "Cargo.lock").read_text())
            )
        if self.paths.keys() & ABSEIL_PROGRAMS:
            version = run("pkg-config", "--modversion", "absl_btree").strip()
            parts.append(f"Abseil {version}")
        if self.paths.keys() & ROCKSDB_PROGRAMS:
            library = (self.rocksdb / "lib/librocksdb.so").resolve()
            parts.append(f"RocksDB {library.name.removeprefix('librocksdb.so.')}")
        return "; ".join(parts)
