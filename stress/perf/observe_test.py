"""Reads `perf stat -x,` reports in the forms of machines that CI does not have."""

import unittest

from observe import FUTEX, parse_counts

EVENTS = [
    ("futex", FUTEX),
    ("futex_chosen", FUTEX),
    ("cache_misses", "cache-misses"),
    ("swap", "keel_7:swap_0"),
    ("swap", "keel_7:swap_1"),
]
OTHERS = {"futex": 12, "futex_chosen": 5, "swap": 7}


def read(*cache_lines: str) -> dict[str, int]:
    lines = [
        "# started on Mon Jan  5 10:00:00 2026",
        "",
        f"12,,{FUTEX},2000,100.00,,",
        f"5,,{FUTEX},2000,100.00,,",
        *cache_lines,
        "3,,keel_7:swap_0,2000,100.00,,",
        "4,,keel_7:swap_1,2000,100.00,,",
    ]
    return parse_counts("\n".join(lines), EVENTS)


class Counts(unittest.TestCase):
    def test_one_kind_of_core(self) -> None:
        for event in ("cache-misses", "cache-misses:u"):
            counts = read(f"900,,{event},2000,100.00,,", ",,,,,1.5,a second metric")
            self.assertEqual(counts, {**OTHERS, "cache_misses": 900})

    def test_two_kinds_of_core_add_up(self) -> None:
        for first, second in (
            ("cpu_atom/cache-misses/", "cpu_core/cache-misses/"),
            ("cpu_atom/cache-misses/u", "cpu_core/cache-misses/u"),
            ("cpu_core/cache-misses:u/", "cpu_atom/cache-misses:u/"),
            ("armv8_cortex_a55/cache-misses/", "armv8_cortex_a76/cache-misses/"),
        ):
            counts = read(f"100,,{first},500,25.00,,", f"800,,{second},1500,75.00,,")
            self.assertEqual(counts, {**OTHERS, "cache_misses": 900})

    def test_a_kind_of_core_that_counted_nothing_adds_nothing(self) -> None:
        for value in ("<not counted>", "<not supported>"):
            counts = read(
                f"{value},,cpu_atom/cache-misses/,0,0.00,,",
                "900,,cpu_core/cache-misses/,2000,100.00,,",
            )
            self.assertEqual(counts, {**OTHERS, "cache_misses": 900})

    def test_a_count_that_was_not_taken_is_absent(self) -> None:
        self.assertEqual(read("<not supported>,,cache-misses,0,100.00,,"), OTHERS)
        counts = read(
            "<not counted>,,cpu_atom/cache-misses/,0,0.00,,",
            "<not counted>,,cpu_core/cache-misses/,0,0.00,,",
        )
        self.assertEqual(counts, OTHERS)

    def test_a_process_that_never_ran_counts_zero(self) -> None:
        counts = read("<not counted>,,cache-misses,0,100.00,,")
        self.assertEqual(counts, {**OTHERS, "cache_misses": 0})


if __name__ == "__main__":
    unittest.main()
