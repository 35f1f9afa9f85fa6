"""Builds and starts the programs that are measured."""

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from rows import Launch

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "build/release"
PEER = ROOT / "stress/bench/peer"
RUST = ROOT / "runtime/rust"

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


class Programs:
    """A toy run takes unoptimised Rust, from the target directory of runtime/rust."""

    def __init__(self, toy: bool, rocksdb: Path) -> None:
        self.toy = toy
        self.rocksdb = rocksdb
        self.paths: dict[str, Path] = {}

    def absence(self, program: str) -> str | None:
        """Why a program is left out of this run, if it is."""
        if (
            program == "rocksdb-bench"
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
        if "rocksdb-bench" in names:
            run("cmake", "--preset", "release", f"-DKEEL_ROCKSDB={self.rocksdb}")
        for name in sorted(names & {"keel-bench", "rocksdb-bench"}):
            run(ROOT / "runtime/package/build", "release", name)
            self.paths[name] = RELEASE / "bin" / name
        if "peer-glibc" in names or "peer-mimalloc" in names:
            self.paths |= self.build_peer()
        if "host_bench" in names:
            profile = "dev" if self.toy else "release"
            self.paths |= cargo_build(
                RUST, "--profile", profile, "--example", "host_bench"
            )

    def build_peer(self) -> dict[str, Path]:
        if self.toy:
            shared = os.environ.get("CARGO_TARGET_DIR", str(RUST / "target"))
            return cargo_build(PEER, CARGO_TARGET_DIR=shared)
        return cargo_build(
            PEER,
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
        cache = (
            (RELEASE / "CMakeCache.txt").read_text()
            if "keel-bench" in self.paths
            else ""
        )
        parts = [
            f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
            f"Linux {platform.release().split('-')[0]}",
        ]
        if compiler := re.search(r"CMAKE_C_COMPILER:\w+=(.*)", cache):
            parts.append(run(compiler[1], "--version").splitlines()[0])
        if self.paths.keys() & {"peer-glibc", "host_bench"}:
            parts.append(" ".join(run("rustc", "--version").split()[:2]))
            crates = r'name = "(differential-dataflow|mimalloc)"\nversion = "(.*)"'
            parts += map(
                " ".join, re.findall(crates, (PEER / "Cargo.lock").read_text())
            )
        if "rocksdb-bench" in self.paths:
            library = (self.rocksdb / "lib/librocksdb.so").resolve()
            parts.append(f"RocksDB {library.name.removeprefix('librocksdb.so.')}")
        return "; ".join(parts)
