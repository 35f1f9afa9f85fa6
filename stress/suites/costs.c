/* Searches for a workload that breaks one of the bounds in docs/costs.md. It counts, and does not
 * time.
 *
 * Most episodes shrink the units of work, and the bounds' small constants with them, so that a few
 * thousand rounds behave as months would. */
#include "alloc/seam.h"
#include "runtime/store/files/seam.h"
#include "spine/state/list.h"
#include "stress/harness/host.h"
#include "tests/support/counter.h"
#include "tests/support/heap.h"

#include <dirent.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum {
    KIB = 1024,
    ROW_BYTES = 32,
    CHUNK_BYTES = 64 * KIB,
    MOST_RUNS = 48,
    SETTLED_RUNS = 12,
    MOST_SOURCES = 64,
    MOST_PROBES = 50000, /* In a round. */
};

/* The constants of the bounds. */
struct units {
    uint64_t chunk_rows;
    uint64_t slice_rows;
    uint64_t window_rows;
    uint64_t survey_bytes;
    uint64_t small_file_bytes;
    uint64_t saved_bytes;
    size_t updates; /* In an episode. */
};

struct round_record {
    uint64_t inserted_bytes;
    uint64_t needed_bytes;
    uint64_t retractions;
    uint64_t runs;
};

/* The spine at the start of a period. */
struct period {
    keel_spine_stats stats;
    uint64_t newer_bytes; /* Outside its oldest run. */
    uint64_t bound_moves;
    uint64_t bytes_to_files;
};

/* A large spine and then a long trickle, which is where a cost that runs away shows. Chance alone
 * would seldom keep one up for long enough, so every other episode begins with one of these. */
static const struct opening {
    enum host_kind host;
    enum habit load;
    enum habit trickle;
    uint32_t rows;       /* In a round of the trickle, at most. */
    uint32_t chunk_rows; /* Small chunks move by reference, which hides needless merges. */
    bool pauses;
} openings[] = {
    {HOST_COUNTS, HABIT_GROW, HABIT_ORPHAN, 16, 1024, true},
    {HOST_QUEUE, HABIT_GROW, HABIT_SLIDE, 40, 8, false},
    {HOST_COUNTS, HABIT_ORPHAN, HABIT_GROW, 16, 1024, false},
    {HOST_UPSERTS, HABIT_GROW, HABIT_DRAIN, 4, 256, true},
    {HOST_ANY, HABIT_GROW, HABIT_CHURN, 40, 256, true},
};

struct episode {
    struct host host;
    struct units units;
    const char *store;
    uint64_t physical;
    uint64_t most_runs;   /* In the backlog, after any round. */
    uint64_t sealed_rows; /* Read by merge streams in the batchers. */
    bool hold_lagged;     /* Since the last pause at which it had caught up. */
    struct period phase;
    enum habit habits[3]; /* Few in each episode, so that each mix gets a long run. */
    struct round_record rounds[HOST_MAX_ROUNDS];
};

static _Atomic uint64_t bytes_to_files;

static int64_t count_writes(void *context, const struct io_call *call)
{
    (void)context;
    if (call->op == IO_WRITE && !strstr(call->name, "catalog"))
        bytes_to_files += call->size;
    return io_perform(call);
}

/* Fails past the bound, and keeps the nearest that any episode has come to it. */
static void within(const char *name, const struct episode *episode, uint64_t figure, double bound)
{
    const struct host *host = &episode->host;
    CHECK((double)figure <= bound,
          "a bound is broken in round %" PRIu64 ": %" PRIu64
          " is over %.0f for the %s (keys %d, values %d%s, %u writers%s)",
          host->now, figure, bound, name, host->order, host->sizes,
          host->upserts ? ", upserts" : "", host->writers, episode->store ? ", in files" : "");
    uint64_t percent = (uint64_t)(100 * (double)figure / bound);
    if (percent > tally_of(name))
        tally(name, percent - tally_of(name));
}

static keel_spine_stats stats_of(const struct episode *episode)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    MUST(keel_spine_get_stats(&stats, episode->host.spine));
    return stats;
}

/* The raw size of the largest chunk. */
static double chunk_bytes(const struct episode *episode)
{
    const struct host *host = &episode->host;
    bool integers = host->sizes == VALUES_INTEGERS && !host->upserts;
    uint64_t rows = episode->units.chunk_rows;
    uint64_t image =
        host->sizes <= VALUES_ALIKE && rows * 128 < CHUNK_BYTES ? rows * 128 : CHUNK_BYTES;
    return (double)(rows * ROW_BYTES + (integers ? 0 : image));
}

static struct period period_from_now(const struct episode *episode)
{
    struct period period = {stats_of(episode), .bound_moves = episode->host.bound_moves,
                            .bytes_to_files = bytes_to_files};
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, episode->host.spine));
    uint64_t oldest_bytes = 0;
    for (size_t i = 0; oldest_bytes == 0 && i < period.stats.batches; i++)
        oldest_bytes =
            list_at(snapshot, i)->part_count ? list_at(snapshot, i)->parts[0].raw_bytes : 0;
    keel_snapshot_release(snapshot);
    period.newer_bytes = period.stats.raw_bytes - oldest_bytes;
    return period;
}

/* A period also pays for what was on its way to the oldest run, and what it drops from there, and
 * it may spend credit that was saved. */
static void check_writes(const struct episode *episode, const struct period *start,
                         const keel_spine_stats *stats)
{
    double held = (double)start->stats.raw_bytes;
    double inserted = (double)(stats->inserted_bytes - start->stats.inserted_bytes);
    double inherited = (double)start->newer_bytes +
                       fmin(held, fmax(held + inserted - (double)stats->raw_bytes, 0));
    double tiers = log2((held + inserted) / ROW_BYTES + 1) / 3;
    double saved = held != 0 ? 4 * held + (double)episode->units.saved_bytes : 0;
    double cuts =
        (double)((episode->host.bound_moves - start->bound_moves + (start->bound_moves != 0)) *
                 episode->most_runs) *
        chunk_bytes(episode);
    double bound =
        ((50 + 3 * tiers) * (inserted + inherited) + saved + cuts + 1) * (episode->store ? 2 : 1);
    within("bytes that merges write, in percent of the bound", episode,
           stats->written_bytes - start->stats.written_bytes, bound);
    within("bytes written to files, in percent of the bound", episode,
           bytes_to_files - start->bytes_to_files, bound + inserted);
}

static uint64_t backlog_runs(const struct episode *episode, const keel_spine_stats *stats)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, episode->host.spine));
    uint64_t runs = 0;
    for (size_t i = 0; i < stats->backlog; i++) {
        keel_batch_info info = {KEEL_BATCH_INFO_INIT};
        MUST(keel_batch_get_info(&info, keel_snapshot_batch(snapshot, i)));
        runs += info.runs;
    }
    keel_snapshot_release(snapshot);
    return runs;
}

/* Each chunk behind a hold has a header that the host's sizes leave out. */
static double slack_bytes(const struct episode *episode, const keel_spine_stats *stats)
{
    double hidden =
        episode->host.bound_moves != 0 ? 4 * (double)episode->most_runs * chunk_bytes(episode) : 0;
    return 4.0 * (double)episode->units.survey_bytes + 128.0 * (double)stats->runs + hidden;
}

/* What the holds gave up counts as needed until a third of the spine has been inserted since. */
static uint64_t lately_needed_bytes(const struct episode *episode, const keel_spine_stats *stats)
{
    uint64_t needed = 0;
    for (uint64_t round = episode->host.now; round-- > 0;) {
        const struct round_record *record = &episode->rounds[round];
        needed = record->needed_bytes > needed ? record->needed_bytes : needed;
        if (episode->host.inserted_bytes - record->inserted_bytes > stats->raw_bytes / 3)
            break;
    }
    return needed;
}

static void check_disk(const struct episode *episode, const keel_spine_stats *stats)
{
    DIR *directory = opendir(episode->store);
    CHECK(directory, "cannot list the store");
    uint64_t bytes = 0;
    struct stat file;
    for (const struct dirent *entry = NULL; (entry = readdir(directory));)
        if (strstr(entry->d_name, ".tmp") &&
            fstatat(dirfd(directory), entry->d_name, &file, 0) == 0)
            bytes += (uint64_t)file.st_size;
    closedir(directory);
    within("bytes on the disk, in percent of the bound", episode, bytes,
           2.25 * (double)stats->file_bytes +
               (double)(stats->batches * (2 * episode->units.small_file_bytes + KIB)) + 1);
}

/* The most runs since a time that must have been before the last look at the chunks' summaries. */
static uint64_t runs_lately(const struct episode *episode, const keel_spine_stats *stats)
{
    uint64_t retractions = (stats->raw_bytes / 64 + 2 * episode->units.survey_bytes) / ROW_BYTES;
    uint64_t runs = 0;
    for (uint64_t round = episode->host.now; round-- > 0;) {
        const struct round_record *record = &episode->rounds[round];
        runs = record->runs > runs ? record->runs : runs;
        if (episode->host.retractions - record->retractions > retractions)
            break;
    }
    return runs;
}

static void check_seek(struct episode *episode, const keel_spine_stats *stats, uint64_t key)
{
    keel_time now = keel_tick(episode->host.now);
    keel_datum from = keel_u64(key);
    keel_snapshot *snapshot = NULL;
    keel_cursor *cursor = NULL;
    MUST(keel_snapshot_take(&snapshot, episode->host.spine));
    uint64_t before = seam.rows_streamed;
    MUST(keel_cursor_open(&cursor, snapshot,
                          &(keel_query){KEEL_QUERY_DEFAULTS, .key_from = &from, .as_of = &now}));
    uint64_t crossed = seam.rows_streamed - before;
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
    if (episode->hold_lagged || episode->host.repeats || episode->host.upserts)
        return;
    double bytes = 8 * (double)runs_lately(episode, stats) * chunk_bytes(episode) +
                   (double)stats->raw_bytes / 32 + 4.0 * (double)episode->units.survey_bytes;
    within("rows that a seek crosses, in percent of the bound", episode, crossed,
           bytes / ROW_BYTES);
    tally("seeks checked", 1);
}

/* Pays in random amounts of fuel until there is no more to do. */
static void work(struct episode *episode, keel_effort effort)
{
    const struct units *units = &episode->units;
    for (keel_work done = {.more = true}; done.more;) {
        uint64_t fuel = 1 + (rng_below(&episode->host.rng, 16 * units->slice_rows) >>
                             rng_below(&episode->host.rng, 16));
        uint64_t runs = stats_of(episode).runs;
        uint64_t before = seam.rows_streamed;
        MUST(keel_spine_work(&done, episode->host.spine, fuel, effort));
        double overrun =
            (double)(units->slice_rows +
                     4 * (1 + (runs < MOST_SOURCES ? runs : MOST_SOURCES)) * units->chunk_rows +
                     episode->host.now);
        uint64_t rows = seam.rows_streamed - before;
        within("overrun of fuel, in percent of the bound", episode, rows > fuel ? rows - fuel : 0,
               overrun);
    }
}

/* The host's sizes leave out the roots of paged images. That is under 1% of a real chunk, but as
 * much as all the rows of a shrunk one. */
static uint64_t root_bytes(const struct episode *episode)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, episode->host.spine));
    uint64_t bytes = 0;
    for (size_t i = 0; snapshot->shape->bytes_fields != 0 && i < snapshot->totals.batches; i++) {
        const keel_batch *batch = list_at(snapshot, i);
        for (const struct part *part = batch->parts; part < batch->parts + batch->part_count;
             part++)
            for (uint32_t c = 0; c < part->run->count; c++) {
                const struct chunk *chunk = part->run->entries[c].chunk;
                if (chunk->file ? chunk_root(chunk) != NULL : image_is_paged(chunk_peek(chunk)))
                    bytes += paged_root_bytes(snapshot->shape);
            }
    }
    keel_snapshot_release(snapshot);
    return bytes;
}

static void pause_input(struct episode *episode)
{
    const struct host *host = &episode->host;
    work(episode, KEEL_WORK_IDLE);
    keel_spine_stats stats = stats_of(episode);
    CHECK(backlog_runs(episode, &stats) <= SETTLED_RUNS,
          "a bound is broken: a settled spine has more than %d runs", SETTLED_RUNS);
    within("bytes held at rest, in percent of the bound", episode,
           stats.raw_bytes - root_bytes(episode),
           2 * (double)(host->live_bytes + host->history_bytes) + slack_bytes(episode, &stats));
    episode->hold_lagged &= host->applied != host->now;
    tally("pauses", 1);
}

static void read_some(struct episode *episode, uint32_t count)
{
    struct host *host = &episode->host;
    keel_snapshot *snapshot = NULL;
    keel_cursor *cursor = NULL;
    MUST(keel_snapshot_take(&snapshot, host->spine));
    MUST(keel_cursor_open(&cursor, snapshot, NULL));
    /* Each key probes every run, and thousands may be behind a hold. */
    uint64_t most = MOST_PROBES / (stats_of(episode).runs + 1);
    for (uint32_t i = 0; i < count && i <= most; i++)
        MUST(keel_cursor_find_key(
            cursor,
            keel_u64(host_key(host, (uint32_t)rng_below(&host->rng, host->row_count + 1)))));
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
}

struct phase {
    enum habit habit;
    uint32_t rows;
    uint64_t logical_lag; /* HOST_MAX_ROUNDS for a hold that stays put, and jumps afterwards. */
    uint64_t physical_lag;
    uint64_t pause_odds;
    uint64_t seek_odds;
    uint32_t reads;
};

static uint64_t follow(uint64_t hold, uint64_t now, uint64_t lag)
{
    return now > lag && now - lag > hold ? now - lag : hold;
}

static void check_round(struct episode *episode, const struct phase *phase)
{
    struct host *host = &episode->host;
    keel_spine_stats stats = stats_of(episode);
    uint64_t runs = backlog_runs(episode, &stats);
    episode->most_runs = runs > episode->most_runs ? runs : episode->most_runs;
    within("runs, in percent of the bound", episode, runs, MOST_RUNS);
    episode->rounds[host->now - 1].runs = runs;
    check_writes(episode, &(struct period){0}, &stats);
    check_writes(episode, &episode->phase, &stats);
    within("rows that seals read, in percent of the bound", episode, episode->sealed_rows,
           32.0 * host->update_count);
    if (host->now % 8 == 0)
        within("bytes held in flow, in percent of the bound", episode, stats.raw_bytes,
               5 * (double)lately_needed_bytes(episode, &stats) + slack_bytes(episode, &stats));
    if (episode->store && host->now % 64 == 0)
        check_disk(episode, &stats);
    if (rng_one_in(&host->rng, phase->seek_odds))
        check_seek(episode, &stats,
                   rng_one_in(&host->rng, 2)
                       ? 0
                       : host_key(host, host->removed - (uint32_t)rng_below(
                                                            &host->rng, host->removed / 8 + 1)));
}

static void run_round(struct episode *episode, const struct phase *phase)
{
    struct host *host = &episode->host;
    uint64_t before = seam.rows_streamed;
    host_push(host, phase->habit, phase->rows);
    before = phase->habit == HABIT_BOUND ? seam.rows_streamed : before;
    keel_batch *batch = host_seal(host);
    episode->sealed_rows += seam.rows_streamed - before;
    MUST(keel_spine_insert(host->spine, batch));
    episode->physical = follow(episode->physical, host->now, phase->physical_lag);
    host_move_hold(host, follow(host->logical, host->now, phase->logical_lag), episode->physical);
    episode->hold_lagged |= host->applied != host->now;
    episode->rounds[host->now - 1] =
        (struct round_record){host->inserted_bytes, host->live_bytes + host->history_bytes,
                              .retractions = host->retractions};
    work(episode, KEEL_WORK_OWED);
    check_round(episode, phase);
    if (phase->reads != 0)
        read_some(episode, phase->reads);
    if (rng_one_in(&host->rng, phase->pause_odds))
        pause_input(episode);
}

static uint64_t draw_lag(struct rng *rng, uint64_t odds)
{
    if (!rng_one_in(rng, odds))
        return 0;
    return rng_one_in(rng, 2) ? rng_between(rng, 1, 200) : HOST_MAX_ROUNDS;
}

static uint64_t draw_odds(struct rng *rng)
{
    return rng_one_in(rng, 2) ? UINT32_MAX : UINT64_C(1) << rng_below(rng, 6);
}

/* For `rounds`, or until it has pushed `updates`. */
static void run_phase(struct episode *episode, const struct phase *phase, uint64_t rounds,
                      size_t updates)
{
    struct host *host = &episode->host;
    size_t end = host->update_count + updates;
    episode->phase = period_from_now(episode);
    for (; rounds > 0 && host->now < HOST_MAX_ROUNDS && host->update_count < end; rounds--)
        run_round(episode, phase);
    keel_spine_stats stats = stats_of(episode);
    check_seek(episode, &stats, 0);
    check_seek(episode, &stats, host_key(host, host->removed));
    tally("phases", 1);
}

static void run_opening(struct episode *episode, const struct opening *opening)
{
    size_t budget = episode->units.updates;
    struct phase phase = {opening->load, (uint32_t)budget / 64, .pause_odds = UINT32_MAX,
                          .seek_odds = UINT32_MAX};
    run_phase(episode, &phase, HOST_MAX_ROUNDS, budget / 2);
    phase.habit = opening->trickle;
    phase.rows = (uint32_t)rng_between(&episode->host.rng, opening->rows / 4, opening->rows);
    phase.pause_odds = opening->pauses ? 1 : UINT32_MAX;
    run_phase(episode, &phase, 400, budget / 4);
}

static void run_random_phase(struct episode *episode, uint64_t lag_odds)
{
    struct rng *rng = &episode->host.rng;
    bool first = episode->host.now == 0;
    size_t budget = episode->units.updates;
    struct phase phase = {
        .habit = episode->habits[first ? 0 : rng_below(rng, LENGTH(episode->habits))],
        .rows = 1 + (uint32_t)(rng_below(rng, budget / 16) >>
                               rng_between(rng, first ? 0 : 3, first ? 4 : 12)),
        .logical_lag = draw_lag(rng, lag_odds),
        .physical_lag = draw_lag(rng, 3 * lag_odds),
        .pause_odds = draw_odds(rng),
        .seek_odds = draw_odds(rng),
    };
    phase.reads =
        rng_one_in(rng, 4) && phase.rows < 500 ? (uint32_t)rng_below(rng, 4 * phase.rows) : 0;
    size_t updates = rng_between(rng, budget / 16, budget / (first ? 2 : 4));
    run_phase(episode, &phase, rng_between(rng, 1, 800), updates);
}

static struct units draw_units(struct rng *rng, const struct opening *opening)
{
    struct units real = {16384, 131072, 4096, 256 * KIB, 512 * KIB, 16384 * KIB, 1000000};
    struct units small = {opening ? opening->chunk_rows
                                  : rng_between(rng, 6, 16) << rng_below(rng, 2) * 4,
                          rng_between(rng, 256, 1024),
                          64,
                          8 * KIB,
                          8 * KIB,
                          64 * KIB,
                          80000};
    bool shrunk = !rng_one_in(rng, 32);
    seam.chunk_rows = shrunk ? (uint32_t)small.chunk_rows : 0;
    seam.slice_rows = shrunk ? (uint32_t)small.slice_rows : 0;
    seam.window_rows = shrunk ? (uint32_t)small.window_rows : 0;
    seam.survey_bytes = shrunk ? small.survey_bytes : 0;
    seam.small_file_bytes = shrunk ? small.small_file_bytes : 0;
    seam.saved_bytes = shrunk ? small.saved_bytes : 0;
    seam.stage_bytes = shrunk ? 256 * KIB : 0;
    return shrunk ? small : real;
}

static void run_episode(struct rng *rng)
{
    struct episode *episode = heap_zeroed(1, sizeof *episode);
    struct host *host = &episode->host;
    const struct opening *opening =
        episode_seed() % 2 ? &openings[episode_seed() / 2 % LENGTH(openings)] : NULL;
    episode->units = draw_units(rng, opening);
    episode->store = rng_one_in(rng, 4) ? store_fresh() : NULL;
    bytes_to_files = 0;
    keel_runtime_options runtime = {KEEL_RUNTIME_DEFAULTS, .store = episode->store};
    if (episode->store && seam.chunk_rows != 0) {
        runtime.allowance = (keel_byte_limit)KEEL_BYTE_LIMIT(256 * KIB);
        runtime.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(16 * KIB);
    }
    host_open(host, &runtime, rng_next(rng), 2 * episode->units.updates,
              opening ? opening->host : HOST_ANY);
    for (size_t i = 0; i < LENGTH(episode->habits); i++)
        episode->habits[i] =
            i == 0 && rng_one_in(rng, 2) ? HABIT_GROW : (enum habit)rng_below(rng, HABITS);
    uint64_t lag_odds = rng_one_in(rng, 2) ? 3 : 1000;
    if (opening)
        run_opening(episode, opening);
    while (host->now < HOST_MAX_ROUNDS && host->update_count < episode->units.updates)
        run_random_phase(episode, lag_odds);
    host_move_hold(host, host->now, host->now);
    pause_input(episode);
    keel_spine_stats stats = stats_of(episode);
    check_writes(episode, &(struct period){0}, &stats);
    uint64_t amplification = stats.written_bytes / (stats.inserted_bytes + 1);
    const char *name = "bytes written for each inserted, at most";
    tally(name, amplification > tally_of(name) ? amplification - tally_of(name) : 0);
    tally("rounds", host->now);
    tally("episodes in files", episode->store != NULL);
    host_close(host);
    free(episode);
    check_no_leak();
}

void suite_costs(void)
{
    counter_install();
    io_seam.perform = count_writes;
    io_seam.delete_inline = true;
    for (struct rng rng; episode_begin(&rng, false);)
        run_episode(&rng);
}
