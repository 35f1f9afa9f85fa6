/* The lifetimes of Arrow's structs, where the sanitizers and the counting allocator can see them.
 * tests/arrow checks their contents with real consumers. */
#include "tests/support/fixture/fixture.h"

#include <keel/arrow.h>

#include <errno.h>

static const keel_arrow_field names[] = {{"name", "u", KEEL_FIELD_NULLS_LAST, false},
                                         {"rank", "s", 0, true}};
static const keel_arrow_layout layout = {KEEL_ARROW_LAYOUT_DEFAULTS, .keys = names, .key_count = 2};

static void fill(struct fixture *f)
{
    open_spine(f, .shape.key = KEEL_BYTES);
    for (int64_t i = 0; i < 100; i++) {
        keel_field fields[] = {
            {KEEL_FIELD_BYTES | KEEL_FIELD_NULLS_LAST | (i % 3 ? 0 : KEEL_FIELD_IS_NULL),
             .bytes = keel_text("née")},
            {KEEL_FIELD_I64, true, .i64 = i - 50}};
        char buffer[32];
        keel_datum key;
        assert_ok(keel_encode_tuple(&key, buffer, sizeof buffer, fields, COUNT_OF(fields)));
        assert_ok(try_push_one(f, key, keel_u64(7), keel_bytes(&(int64_t){1}, sizeof(int64_t))));
    }
    insert_pushed(f);
}

static keel_status export(struct ArrowArrayStream *stream, struct fixture *f)
{
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_status status = keel_snapshot_export_arrow(stream, snapshot, NULL, &layout);
    keel_snapshot_release(snapshot);
    return status;
}

static void a_child_outlives_its_parent_and_the_runtime(void **state)
{
    struct fixture *f = *state;
    fill(f);
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    assert_ok(export(&stream, f));
    assert_int_equal(stream.get_schema(&stream, &schema), 0);
    assert_int_equal(stream.get_next(&stream, &batch), 0);
    stream.release(&stream);
    assert_null(stream.release);

    struct ArrowSchema field = *schema.children[1];
    struct ArrowArray ranks = *batch.children[1];
    assert_int_equal(batch.children[0]->null_count, 34);
    schema.children[1]->release = NULL;
    batch.children[1]->release = NULL;
    schema.release(&schema);
    batch.release(&batch);
    assert_at_least(usage_of_spine(f->spine).pinned.size, 100 * sizeof(int16_t));
    close_runtime(f);
    assert_string_equal(field.name, "rank");
    assert_int_equal(((const int16_t *)ranks.buffers[1])[0], 48);
    field.release(&field);
    ranks.release(&ranks);
}

static void running_out_of_memory_leaks_nothing_and_is_not_the_end(void **state)
{
    struct fixture *f = *state;
    fill(f);
    keel_status status = KEEL_E_MEMORY;
    for (uint64_t skip = 0; status != KEEL_OK; skip++) {
        struct ArrowArrayStream stream = {0};
        counter_fail_once(skip);
        status = export(&stream, f);
        if (status == KEEL_OK)
            status = keel_batcher_push_arrow_stream(
                f->batcher, &stream,
                &(keel_arrow_layout){KEEL_ARROW_LAYOUT_DEFAULTS, names, 2, .time = "val"},
                keel_tick(0));
        counter_stop_failing();
        assert_true(status == KEEL_OK || status == KEEL_E_MEMORY || status == KEEL_E_IO);
        assert_int_equal(keel_batcher_pending(f->batcher), status == KEEL_OK ? 100 : 0);
        if (stream.release)
            stream.release(&stream);
    }
    assert_at_least(counter_failures(), 10);

    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    assert_ok(export(&stream, f));
    counter_fail_once(1);
    assert_int_equal(stream.get_next(&stream, &batch), ENOMEM);
    assert_int_equal(stream.get_next(&stream, &batch), ENOMEM);
    assert_text_has(stream.get_last_error(&stream), "out of memory");
    stream.release(&stream);
}

static void an_array_that_does_not_match_its_schema_is_refused(void **state)
{
    struct fixture *f = *state;
    fill(f);
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    assert_ok(export(&stream, f));
    assert_int_equal(stream.get_schema(&stream, &schema), 0);
    assert_int_equal(stream.get_next(&stream, &batch), 0);
    struct ArrowArray *name = batch.children[0];
    int64_t *const faults[] = {&name->length, &name->n_buffers, &name->offset};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        --*faults[i];
        assert_refused(KEEL_E_ARGUMENT,
                       keel_batcher_push_arrow(f->batcher, &schema, &batch, &layout, keel_tick(1)));
        assert_message_has("column \"name\"");
        ++*faults[i];
    }
    assert_refused(KEEL_E_FRONTIER,
                   keel_batcher_push_arrow(f->batcher, &schema, &batch, &layout, keel_tick(1)));
    assert_message_has("column \"time\"");
    batch.release(&batch);
    assert_refused(KEEL_E_ARGUMENT,
                   keel_batcher_push_arrow(f->batcher, &schema, &batch, &layout, keel_tick(1)));
    schema.release(&schema);
    stream.release(&stream);
    assert_refused(KEEL_E_ARGUMENT,
                   keel_batcher_push_arrow_stream(f->batcher, &stream, &layout, keel_tick(1)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_child_outlives_its_parent_and_the_runtime),
        FIXTURE_TEST(running_out_of_memory_leaks_nothing_and_is_not_the_end),
        FIXTURE_TEST(an_array_that_does_not_match_its_schema_is_refused),
    };
    return run_tests_named(tests);
}
