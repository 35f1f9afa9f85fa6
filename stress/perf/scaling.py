"""What would limit Keel on many cores, from figures that do not depend on having them."""

from pathlib import Path

from driver import run_for_figures

THREADS = [4, 16, 64]
UNITS = {
    "read": "lookup",
    "snapshot": "lookup",
    "write": "round",
    "lease": "seal",
    "paced": "merge",
    "merge": "4,096 updates",
}
COLUMNS = {
    "shared": "shared writes",
    "hottest": "hottest line",
    "failed": "failed swaps",
    "parks": "parks",
    "wakeups": "wake-ups",
}
COUNT_ROW = "{:<9}{:<14}{:>8}" + "{:>15}" * len(COLUMNS)
SPAN_ROW = "{:>7}{:>6}{:>8}{:>8}{:>9}{:>9}{:>11}{:>7}"


def report_counts(directory: Path, loads: list[str], counts: list[int]) -> None:
    print("\nCounted for each unit of work, with as many workers as threads")
    print(COUNT_ROW.format("load", "unit", "threads", *COLUMNS.values()))
    for load in loads:
        for threads in counts:
            ran = run_for_figures(directory / "bin/keel-counts", load, threads)
            cells = (f"{ran[name] / ran['units']:,.3f}" for name in COLUMNS)
            print(COUNT_ROW.format(load, UNITS[load], threads, *cells), flush=True)


def median_span(directory: Path, *arguments: int) -> dict[str, int]:
    """Of three runs, since one slow page fault in any slice is enough to double a span."""
    runs = [run_for_figures(directory / "bin/keel-span", *arguments) for _ in range(3)]
    return sorted(runs, key=lambda ran: ran["work_ns"] / ran["span_ns"])[1]


def report_span(directory: Path, counts: list[int], millions: int) -> None:
    print(
        f"\nOne merge of {millions}M updates: its work, and its longest chain of steps"
    )
    headings = "workers,runs,stages,slices,work ms,span ms,work/span,peak"
    print(SPAN_ROW.format(*headings.split(",")))
    for runs in (2, 8):
        for workers in counts:
            ran = median_span(directory, workers, runs, millions)
            row = SPAN_ROW.format(
                workers,
                runs,
                ran["stages"],
                ran["slices"],
                f"{ran['work_ns'] / 1e6:,.0f}",
                f"{ran['span_ns'] / 1e6:,.1f}",
                f"{ran['work_ns'] / ran['span_ns']:.1f}",
                f"{ran['peak_bytes'] / ran['bytes']:.2f}",
            )
            print(row, flush=True)
