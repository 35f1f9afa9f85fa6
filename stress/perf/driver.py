"""Builds and runs this folder's programs."""

import json
import subprocess
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from observe import Failure, Observation, observed, perf_package, perf_works

ROOT = Path(__file__).resolve().parents[2]


def build(preset: str, *programs: str) -> Path:
    """Returns the directory of the build."""
    package = ROOT / "runtime/package"
    if not perf_works():
        # A kernel may have no package. The loads then run, and say what is not measured.
        subprocess.run([package / "require", perf_package()], check=False)
    for command in ([package / "require"], [package / "build", preset, *programs]):
        if subprocess.run([str(word) for word in command], check=False).returncode:
            raise Failure(f"{', '.join(programs)} could not be built")
    return ROOT / "build" / preset


def run_for_figures(program: Path, *arguments: object) -> dict[str, int]:
    command = [str(word) for word in (program, *arguments)]
    ran = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode != 0:
        raise Failure(f"this failed: {' '.join(command)}")
    figures: dict[str, int] = json.loads(ran.stdout)
    return figures


def run_load(
    directory: Path, arguments: Sequence[object], watch: bool, probes: bool = False
) -> tuple[dict[str, int], Observation]:
    """The load's own figures, and if it is watched, what perf saw of it."""
    command = [str(word) for word in (directory / "bin/keel-load", *arguments)]
    failure = Failure(f"this failed: {' '.join(command)}")
    library = (directory / "lib/libkeel.so").resolve() if probes else None
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as load:
        assert load.stdin and load.stdout
        if not load.stdout.readline():
            raise failure
        with (
            observed(load.pid, "load", library) if watch else nullcontext(Observation())
        ) as seen:
            print(file=load.stdin, flush=True)
            figures = load.stdout.readline()
    if load.returncode != 0:
        raise failure
    return json.loads(figures), seen
