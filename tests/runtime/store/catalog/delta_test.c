/* A commit writes what changed, and every kept publication still comes back whole. */
#include "tests/runtime/store/support/scratch.h"

#include <sqlite3.h>
#include <stdio.h>

static keel_spine *open_numbered(keel_runtime *runtime, size_t number)
{
    char name[32];
    snprintf(name, sizeof name, "view-%05zu", number);
    keel_spine *spine = NULL;
    assert_ok(
        keel_spine_open(&spine, runtime, &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = name}));
    return spine;
}

/* Opens a spine, gives it `rows` more updates, and closes it again. */
static keel_snapshot *grow(keel_runtime *runtime, size_t number, uint64_t rows)
{
    struct fixture one = {.runtime = runtime, .spine = open_numbered(runtime, number)};
    assert_ok(keel_batcher_open(&one.batcher, one.spine));
    assert_ok(keel_hold_open(&one.hold, one.spine, "test"));
    keel_snapshot *snapshot = take_snapshot(one.spine);
    one.now = keel_snapshot_description(snapshot).upper.first.at[0];
    keel_snapshot_release(snapshot);
    if (rows != 0)
        insert(&one, .first = 10 * one.now, .count = rows);
    snapshot = take_snapshot(one.spine);
    free_spine(&one);
    return snapshot;
}

/* Publishes `count` spines from `first`, each with `rows` more updates. */
static void publish_many(struct fixture *f, size_t first, size_t count, uint64_t rows)
{
    keel_snapshot **snapshots = heap_zeroed(count, sizeof(keel_snapshot *));
    for (size_t i = 0; i < count; i++)
        snapshots[i] = grow(f->runtime, first + i, rows);
    assert_ok(keel_runtime_publish(NULL, f->runtime, snapshots, count, keel_text("")));
    for (size_t i = 0; i < count; i++)
        keel_snapshot_release(snapshots[i]);
    free(snapshots);
}

/* A page of the catalog takes two writes. */
#define assert_few_pages_written(change)                                                           \
    (tap_reset(), (change), assert_at_most(tap_catalog_calls(OP(IO_WRITE)), 2 * 16))

static void one_spine_among_many_costs_little(void **state)
{
    struct fixture *f = *state;
    const size_t spines = SANITIZED ? 600 : 2000;
    for (unsigned kept = 0; kept <= 100; kept += 100) {
        remove_store();
        open_store(f, .keep_publications = kept);
        publish_many(f, 0, spines, 1);
        open_store(f, .keep_publications = kept);
        size_t memory = usage_of_runtime(f->runtime).total.size;
        assert_few_pages_written(publish_many(f, spines, 1, 1));
        assert_few_pages_written(publish_many(f, spines / 2, 1, 1));
        assert_few_pages_written(assert_ok(keel_runtime_unpublish(NULL, f->runtime, "view-00007")));
        assert_at_most(usage_of_runtime(f->runtime).total.size, memory + memory / 10);
        assert_few_pages_written(publish_many(f, 8, spines - 8, 0));
        close_store(f);
    }
}

static void one_batch_among_many_costs_little(void **state)
{
    struct fixture *f = *state;
    open_store(f, .keep_publications = 2);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 1000; i++)
        insert(f, .first = i, .count = 1);
    publish(f, "");
    open_store(f, .keep_publications = 2);
    resume_spine(f, "s");
    insert(f, .first = 1000, .count = 1);
    assert_few_pages_written(publish(f, ""));
    /* Every batch that is left moves up in the list. */
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_at(10)));
    assert_ok(keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).batches, 992);
    assert_few_pages_written(publish(f, ""));
    uint64_t hash = f->hash;

    open_store(f, .open_publication = 2);
    assert_few_pages_written(
        assert_ok(keel_runtime_publish(NULL, f->runtime, NULL, 0, keel_text(""))));
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(spine_stats(f->spine).batches, 1001);
    assert_int_equal(f->hash, hash);
}

/* The same rows, in more batches than the ordinals of the published ones leave room for. */
static void an_older_snapshot_can_follow_a_merged_one(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert_interleaved(f, 5, 3);
    keel_snapshot *older = take_snapshot(f->spine);
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_at(3)));
    assert_ok(keel_spine_compact(f->spine));
    publish(f, "");
    assert_ok(keel_runtime_publish(NULL, f->runtime, &older, 1, keel_text("")));
    keel_snapshot_release(older);
    uint64_t hash = f->hash;
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(spine_stats(f->spine).batches, 5);
    assert_int_equal(f->hash, hash);
}

enum {
    NAMES = 400,
    KEPT = 3,
    STEPS = SANITIZED ? 50 : 150,
};

/* The updates in each spine; none if it is not published. */
struct model {
    uint64_t updates[NAMES];
};

static void note_spine(void *model, const keel_published_spine *spine)
{
    size_t number = strtoul(spine->name + strlen("view-"), NULL, 10);
    for (size_t later = number; later < NAMES; later++)
        assert_int_equal(((struct model *)model)->updates[later], 0);
    ((struct model *)model)->updates[number] = spine->updates;
}

static void assert_kept(struct fixture *f, const struct model *models, uint64_t last)
{
    for (uint64_t id = last > KEPT ? last - KEPT : 1; id <= last; id++) {
        struct model found = {0};
        assert_ok(keel_runtime_map_published_spines(f->runtime, id, note_spine, &found));
        assert_memory_equal(&found, &models[id], sizeof found);
    }
}

static void change_at_random(struct fixture *f, struct model *model, struct rng *rng)
{
    size_t first = rng_below(rng, NAMES);
    if (model->updates[first] != 0 && rng_one_in(rng, 2)) {
        char name[32];
        snprintf(name, sizeof name, "view-%05zu", first);
        assert_ok(keel_runtime_unpublish(NULL, f->runtime, name));
        model->updates[first] = 0;
        return;
    }
    size_t count = min_size(rng_between(rng, 1, rng_one_in(rng, 12) ? 150 : 3), NAMES - first);
    publish_many(f, first, count, 2);
    for (size_t i = 0; i < count; i++)
        model->updates[first + i] += 2;
}

static uint64_t count_rows(const char *sql)
{
    sqlite3 *db = NULL;
    sqlite3_stmt *query = NULL;
    assert_int_equal(sqlite3_open(path_of("catalog.db").text, &db), SQLITE_OK);
    sqlite3_prepare_v2(db, sql, -1, &query, NULL);
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    uint64_t count = (uint64_t)sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    sqlite3_close(db);
    return count;
}

static void changes_and_rollbacks_match_a_model(void **state)
{
    struct fixture *f = *state;
    struct rng rng = {17};
    struct model *models = heap_zeroed(STEPS + 1, sizeof *models);
    open_store(f, .keep_publications = KEPT);
    for (uint64_t id = 1; id <= STEPS; id++) {
        uint64_t parent = id - 1;
        if (id > KEPT + 1 && rng_one_in(&rng, 10)) {
            parent -= rng_below(&rng, KEPT + 1);
            open_store(f, .keep_publications = KEPT, .open_publication = parent);
        }
        models[id] = models[parent];
        change_at_random(f, &models[id], &rng);
        assert_kept(f, models, id);
    }
    open_store(f, .keep_publications = 0);
    assert_kept(f, models, STEPS);
    assert_ok(keel_runtime_publish(NULL, f->runtime, NULL, 0, keel_text("")));
    close_store(f);
    uint64_t updates = 0;
    uint64_t spines = 0;
    for (size_t i = 0; i < NAMES; i++) {
        updates += models[STEPS].updates[i];
        spines += models[STEPS].updates[i] != 0;
    }
    assert_int_equal(count_rows("SELECT count(*) FROM spines"), spines);
    assert_int_equal(count_rows("SELECT sum(updates) FROM batches"), updates);
    assert_int_equal(count_rows("SELECT count(DISTINCT file) FROM batches"), count_files(".keel"));
    free(models);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(one_spine_among_many_costs_little),
        STORE_TEST(one_batch_among_many_costs_little),
        STORE_TEST(an_older_snapshot_can_follow_a_merged_one),
        STORE_TEST(changes_and_rollbacks_match_a_model),
    };
    return run_tests_named(tests);
}
