"""pyarrow validates what Keel gives, and DuckDB queries it. Both also give it their own arrays."""

import random
import unittest
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import keel
import pyarrow as pa
from keel import BYTES, FIXED, NONE, NULLS_FIRST, NULLS_LAST, Spine, layout

# For each format: its type, and some values in ascending order.
SAMPLES = {
    "b": (pa.bool_(), [False, True]),
    "c": (pa.int8(), [-128, 0, 127]),
    "S": (pa.uint16(), [0, 256, 65535]),
    "i": (pa.int32(), [-(2**31), -1, 2**31 - 1]),
    "l": (pa.int64(), [-(2**63), 0, 2**63 - 1]),
    "L": (pa.uint64(), [0, 2**63, 2**64 - 1]),
    "f": (pa.float32(), [float("-inf"), -1.5, 0.25]),
    "g": (pa.float64(), [-1e300, 0.0, 1e-300]),
    "tdD": (pa.date32(), [date(1969, 1, 1), date(2026, 12, 30)]),
    "ttu": (pa.time64("us"), [time(0), time(23, 59)]),
    "tsm:": (pa.timestamp("ms"), [datetime(1900, 1, 1), datetime(2100, 1, 1)]),
    "tDs": (pa.duration("s"), [timedelta(days=-1), timedelta(days=1)]),
    "d:38,2": (
        pa.decimal128(38, 2),
        [Decimal("-1e30"), Decimal("-0.01"), Decimal("1e20")],
    ),
    "u": (pa.string(), ["", "\0", "a", "é😀"]),
    "U": (pa.large_string(), ["", "a" * 70000, "b"]),
    "Z": (pa.large_binary(), [b"", b"\0\0", b"\xff"]),
    "w:3": (pa.binary(3), [b"\0\0\0", b"abc"]),
}


def checked(reader):
    table = reader.read_all()
    table.validate(full=True)
    return table


def rows(table, *names):
    return list(zip(*(table[name].to_pylist() for name in names or table.column_names)))


class Types(unittest.TestCase):
    def assert_comes_back(self, spine, kind, values):
        spine.push(pa.record_batch({"k": pa.array(values[::-1], kind)})).commit()
        column = checked(spine.read())["k"]
        self.assertEqual((column.type, column.to_pylist()), (kind, values))

    def test_each_type_sorts_and_comes_back(self):
        for form, (kind, values) in SAMPLES.items():
            for field, wanted in (
                (("k", form), values),
                (("k", form, NULLS_FIRST), [None, *values]),
                (("k", form, NULLS_LAST, True), [*values[::-1], None]),
            ):
                with self.subTest(field):
                    self.assert_comes_back(
                        Spine(layout([field]), key=BYTES, val=NONE), kind, wanted
                    )
            if form[0] not in "duUZw":
                with self.subTest(form, key="U64"):
                    self.assert_comes_back(
                        Spine(layout([("k", form)]), val=NONE), kind, values
                    )

    def test_strings_come_in_any_layout(self):
        values = ["", "short", "longer than twelve bytes", "z" * 100000]
        for kind in (
            pa.string(),
            pa.large_string(),
            pa.string_view(),
            pa.binary_view(),
        ):
            spine = Spine(layout([("k", "U")]), key=BYTES, val=NONE)
            spine.push(
                pa.record_batch({"k": pa.array(["cut", *values], kind).slice(1)})
            )
            self.assertEqual(
                checked(spine.commit().read())["k"].to_pylist(), sorted(values)
            )

    def test_times_and_diffs_of_several_words_are_lists(self):
        spine = Spine(key=FIXED, key_size=2, time_dims=2, diff_lanes=3)
        table = pa.table(
            {
                "key": pa.array([b"zz", b"aa", b"bb"], pa.binary(2)),
                "val": [9, 1, 2],
                "time": pa.array([[9, 9], [0, 1], [2, 0]], pa.list_(pa.int32(), 2)),
                "diff": pa.array(
                    [[9] * 3, [1, -2, 3], [0, 0, 4]], pa.list_(pa.int64(), 3)
                ),
            }
        ).slice(1)
        self.assertEqual(rows(checked(spine.push(table).commit().read())), rows(table))


class Inputs(unittest.TestCase):
    def test_slices_at_every_offset(self):
        flags = [None if i % 3 == 0 else i % 2 == 0 for i in range(40)]
        whole = pa.record_batch(
            {"id": range(40), "flag": flags, "text": [f"t{i}" for i in range(40)]}
        )
        fields = layout([("id", "l")], [("flag", "b", NULLS_LAST), ("text", "u")])
        for first in range(18):
            part = whole.slice(first, 20)
            table = checked(Spine(fields, val=BYTES).push(part).commit().read())
            self.assertEqual(rows(table, "id", "flag", "text"), rows(part))

    def test_a_slice_of_a_struct_has_its_offset_in_the_parent(self):
        parents = pa.StructArray.from_arrays(
            [pa.array([1, 2, 3]), pa.array([None, 5, 6])], ["key", "val"]
        )
        table = checked(
            Spine().push(pa.chunked_array([parents.slice(1)])).commit().read()
        )
        self.assertEqual(rows(table, "key", "val"), [(2, 5), (3, 6)])

    def test_empty_streams_and_batches(self):
        schema = pa.schema({"key": pa.string(), "val": pa.uint64()})
        spine = Spine(key=BYTES)
        spine.push(pa.RecordBatchReader.from_batches(schema, []))
        spine.push(pa.RecordBatch.from_pylist([], schema))
        table = checked(spine.commit().read())
        self.assertEqual(
            (table.num_rows, table.column_names), (0, ["key", "val", "time", "diff"])
        )

    def test_columns_are_found_in_any_case_and_order(self):
        spine = Spine().push(
            pa.table({"note": ["x"], "DIFF": [-2], "Val": [4], "KEY": [3]}), time=5
        )
        self.assertEqual(rows(checked(spine.commit().read())), [(3, 4, 5, -2)])

    def test_errors_name_the_column_and_push_nothing(self):
        fields = layout([("id", "s")], [("at", "tss:"), ("name", "u")], diff="n")
        good = {
            "id": [1, 2],
            "at": pa.array([1, 2], pa.timestamp("s")),
            "name": ["a", "b"],
            "n": [1, 1],
        }
        for name, column, cause in (
            ("id", [1, None], "null in row 1"),
            ("id", [1, -40000], "-40000 in row 1"),
            ("id", [1.0, 2.0], "format"),
            ("at", pa.array([1, 2], pa.timestamp("ms")), "format"),
            ("name", [b"a", b"\xc3"], "UTF-8 in row 1"),
            ("name", pa.array(["a", "b"]).dictionary_encode(), "dictionary"),
            ("name", pa.nulls(2), "null in row 0"),
            ("name", [["a"], ["b"]], "format"),
            ("time", [0, -1], "-1 in row 1"),
            ("n", None, "not among"),
        ):
            columns = {
                key: value
                for key, value in (good | {name: column}).items()
                if value is not None
            }
            spine = Spine(fields, val=BYTES)
            with (
                self.subTest(cause),
                self.assertRaisesRegex(keel.Error, f'column "{name}".*{cause}'),
            ):
                spine.push(pa.record_batch(columns))
            self.assertEqual(spine.pending(), 0)
        self.assertEqual(
            Spine(fields, val=BYTES).push(pa.record_batch(good)).pending(), 2
        )

    def test_a_stream_that_fails_gives_its_cause(self):
        batch = pa.record_batch({"key": [1], "val": [1]})

        def batches():
            yield batch
            raise ValueError("the source broke")

        with self.assertRaisesRegex(keel.Error, "the source broke"):
            Spine().push(pa.RecordBatchReader.from_batches(batch.schema, batches()))

    def test_what_a_layout_cannot_show_is_an_error(self):
        spine = (
            Spine(key=BYTES).push(pa.table({"key": [b"\xff"], "val": [300]})).commit()
        )
        for fields, name in (
            (layout([("k", "u")]), "k"),
            (layout(vals=[("v", "C")]), "v"),
            (layout([("a", "l")]), "a"),
        ):
            with self.assertRaisesRegex(pa.ArrowInvalid, f'column "{name}"'):
                spine.read(laid_out=fields).read_all()
        for fields in (
            layout(vals=[("v", "u")]),
            layout([("v", "+l")]),
            layout([("v", "Z")], [("v", "L")]),
        ):
            with self.assertRaisesRegex(keel.Error, 'column "v"'):
                spine.read(laid_out=fields)


class Queries(unittest.TestCase):
    """A table of sales that changes for some rounds, beside a Counter."""

    def setUp(self):
        draw = random.Random(1)
        fields = layout([("shop", "L")], [("item", "u", NULLS_FIRST), ("cents", "l")])
        self.spine = Spine(fields, val=BYTES)
        self.history = []
        live = Counter()
        for now in range(5):
            changes = [
                (row, -1) for row in draw.sample(sorted(live, key=repr), len(live) // 4)
            ]
            for _ in range(6000):
                changes.append(
                    (
                        (
                            draw.randrange(50),
                            draw.choice([None, "tea", "café"]),
                            draw.randrange(-99, 999),
                        ),
                        1,
                    )
                )
            names = ("shop", "item", "cents", "diff")
            table = pa.Table.from_pylist(
                [dict(zip(names, (*row, diff))) for row, diff in changes]
            )
            self.spine.push(table.to_reader(max_chunksize=1000), now).commit(now + 1)
            for row, diff in changes:
                live[row] += diff
            live = +live
            self.history.append(live.copy())

    def test_duckdb_agrees_with_the_model_at_each_time(self):
        for now, live in enumerate(self.history):
            wanted = Counter()
            for (shop, item, cents), count in live.items():
                wanted[shop, item] += cents * count
            for as_of in (now, None):
                connection = duckdb.connect().register("sales", self.spine.read(as_of))
                query = "SELECT shop, item, sum(cents * diff) FROM sales WHERE time <= ? GROUP BY ALL"
                found = connection.execute(query, [now]).fetchall()
                self.assertEqual(
                    Counter({(shop, item): total for shop, item, total in found}),
                    wanted,
                )

    def test_duckdb_feeds_a_batch_that_is_joined(self):
        fields = layout([("shop", "L")], [("town", "u")], diff="weight")
        shops = Spine(fields, val=BYTES)
        shops.push(
            duckdb.sql(
                "SELECT i AS shop, 'town ' || i % 7 AS town, 2 AS weight FROM range(0, 3000, 2) t(i)"
            )
        )
        batch = shops.seal()
        self.assertEqual(
            checked(
                keel.reader_of(keel.lib.keel_batch_export_arrow, batch, None, fields)
            ).num_rows,
            1500,
        )
        joined = checked(self.spine.join_batch(batch, fields))
        query = "SELECT town, sum(diff * weight) FROM joined WHERE probe_time = 0 GROUP BY ALL"
        wanted = Counter()
        for (shop, _, _), count in self.history[-1].items():
            wanted[f"town {shop % 7}"] += 2 * count * (shop % 2 == 0)
        connection = duckdb.connect().register("joined", joined)
        self.assertEqual(dict(connection.execute(query).fetchall()), wanted)

    def test_a_join_of_keys_has_their_indexes(self):
        keys = [7, 1000, 3, 7]
        table = self.spine.join_keys(keys)
        table.validate(full=True)
        found = Counter()
        for probe, *row, diff in rows(table, "probe", "shop", "item", "cents", "diff"):
            found[(probe, *row)] += diff
        wanted = {
            (i, *row): count
            for row, count in self.history[-1].items()
            for i, key in enumerate(keys)
            if key == row[0]
        }
        self.assertEqual(+found, wanted)


if __name__ == "__main__":
    unittest.main()
