/* One store for the whole run, with real system calls and units of their real size.
 *
 * A host process churns two spines, publishes and takes backups. This process reads and backs up
 * the store beside it, and kills it. For half of the time hosts are short-lived, and the disk must
 * level off. The last host has the other half, and its descriptors, mappings and memory must too.
 */
#include "runtime/store/publish/orphans.h"
#include "stress/harness/levels.h"
#include "stress/harness/workload.h"

#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SPINES = 2,
    WINDOW_ROUNDS = 16,
    ROUND_ROWS = 1000,
    PUBLISH_ROUNDS = 8,
    BACKUP_ROUNDS = 64,
    SHORT_LIFE_ROUNDS = 100, /* At most. */
    /* The least in each half of a run. A brief pass has too few to judge the levels by. */
    LEAST_ROUNDS = 2048,
    BRIEF_ROUNDS = 100,
};

static const char *const names[SPINES] = {"first", "second"};
static struct workload workloads[SPINES];

/* What outlasts a host. The levels are read only once it is dead. */
static struct shared {
    _Atomic uint64_t rounds;       /* By all hosts, lost ones included. */
    _Atomic uint64_t acknowledged; /* The upper frontier of a publication. */
    _Atomic uint64_t publications;
    _Atomic uint64_t backups;
    struct levels levels;
} * shared;

/* Each publication's blob is the upper frontier of both spines. */
static uint64_t recovered_upper(keel_runtime *runtime, uint64_t acknowledged)
{
    uint64_t upper = 0;
    keel_datum blob;
    MUST(keel_runtime_recovered(NULL, &blob, runtime));
    if (blob.size == sizeof upper)
        memcpy(&upper, blob.data, sizeof upper);
    CHECK(upper >= acknowledged, "a store ends at %" PRIu64 ", but %" PRIu64 " was acknowledged",
          upper, acknowledged);
    return upper;
}

static keel_spine *open_checked(keel_runtime *runtime, size_t index, uint64_t upper)
{
    keel_spine *spine = NULL;
    keel_snapshot *snapshot = NULL;
    keel_spine_options settings = workload_options(&workloads[index], names[index]);
    MUST(keel_spine_open(&spine, runtime, &settings));
    MUST(keel_snapshot_take(&snapshot, spine));
    CHECK(upper_of(snapshot) == upper, "a spine ends at %" PRIu64 ", and its blob at %" PRIu64,
          upper_of(snapshot), upper);
    MUST(workload_check(&workloads[index], snapshot, NULL));
    keel_snapshot_release(snapshot);
    return spine;
}

static void read_store(const char *path, uint64_t acknowledged)
{
    keel_runtime *reader = NULL;
    MUST(keel_runtime_open(&reader, &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .store = path,
                                                            .store_access = KEEL_STORE_READ_ONLY}));
    uint64_t upper = recovered_upper(reader, acknowledged);
    for (size_t i = 0; i < SPINES; i++)
        keel_spine_close(open_checked(reader, i, upper));
    keel_runtime_close(reader);
}

/* A kill inside a commit leaves these, and it is the host's job to delete them. */
static void delete_set_aside(void)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/*" SET_ASIDE_SUFFIX, store_path());
    (void)glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        CHECK(unlink(found.gl_pathv[i]) == 0, "cannot delete %s", found.gl_pathv[i]);
    globfree(&found);
}

static void publish(keel_runtime *runtime, keel_spine *const *spines, uint64_t upper)
{
    keel_snapshot *snapshots[SPINES];
    for (size_t i = 0; i < SPINES; i++)
        MUST(keel_snapshot_take(&snapshots[i], spines[i]));
    MUST(keel_runtime_publish(NULL, runtime, snapshots, SPINES, keel_bytes(&upper, sizeof upper)));
    shared->acknowledged = upper;
    shared->publications++;
    for (size_t i = 0; i < SPINES; i++)
        keel_snapshot_release(snapshots[i]);
}

static void back_up(keel_runtime *runtime, uint64_t upper)
{
    const char *path = backup_fresh("host");
    MUST(keel_runtime_backup(
        NULL, runtime, path,
        &(keel_backup_options){KEEL_BACKUP_DEFAULTS, .always_copy = shared->backups++ % 2}));
    read_store(path, upper);
}

static _Noreturn void run_host(void)
{
    keel_runtime *runtime = NULL;
    keel_spine *spines[SPINES];
    keel_hold *holds[SPINES];
    MUST(keel_runtime_open(
        &runtime,
        &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .workers = 1, .store = store_path(),
                                .allowance = KEEL_BYTE_LIMIT(256 << 10), .keep_publications = 2}));
    delete_set_aside();
    uint64_t upper = recovered_upper(runtime, shared->acknowledged);
    for (size_t i = 0; i < SPINES; i++) {
        spines[i] = open_checked(runtime, i, upper);
        MUST(keel_hold_open(&holds[i], spines[i], "soak"));
    }
    for (;; shared->rounds++) {
        for (size_t i = 0; i < SPINES; i++) {
            keel_batcher *batcher = NULL;
            MUST(workload_batcher(&batcher, &workloads[i], spines[i], upper));
            MUST(keel_spine_commit(spines[i], batcher, keel_at(upper + 1), holds[i], keel_at(upper),
                                   keel_at(upper + 1)));
            keel_batcher_close(batcher);
        }
        if (++upper % PUBLISH_ROUNDS == 0) {
            publish(runtime, spines, upper);
            levels_sample(&shared->levels, runtime);
        }
        if (upper % BACKUP_ROUNDS == 0)
            back_up(runtime, upper);
    }
}

static void visit(struct rng *rng)
{
    uint64_t acknowledged = shared->acknowledged;
    if (acknowledged == 0)
        return;
    const char *path = store_path();
    if (rng_one_in(rng, 4)) {
        path = backup_fresh("outside");
        MUST(keel_store_restore(NULL, store_path(), path, NULL));
        tally("backups from outside", 1);
    }
    read_store(path, acknowledged);
    tally("readings from outside", 1);
}

/* Kills a host once it has done `rounds`, and if it is the last, once the time is up. */
static void host_life(uint64_t rounds, bool is_last, struct rng *rng)
{
    uint64_t seen = shared->rounds;
    uint64_t end = seen + rounds;
    pid_t host = fork();
    CHECK(host >= 0, "cannot fork");
    if (host == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_host();
    }
    int status = 0;
    do {
        visit(rng);
        sleep_ns(rng_below(rng, 20 * MILLISECOND));
        CHECK(waitpid(host, &status, WNOHANG) == 0, "the host ended by itself");
        if (shared->rounds != seen)
            watchdog_reset();
        seen = shared->rounds;
    } while (seen < end || (is_last && !time_is_up()));
    CHECK(kill(host, SIGKILL) == 0 && waitpid(host, &status, 0) == host && WIFSIGNALED(status) &&
              WTERMSIG(status) == SIGKILL,
          "the host ended by itself");
    tally("kills", 1);
}

void suite_soak(void)
{
    struct rng rng;
    episode_begin(&rng, true);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED, "cannot map shared memory");
    for (size_t i = 0; i < SPINES; i++)
        workloads[i] = (struct workload){rng_next(&rng), WINDOW_ROUNDS, ROUND_ROWS, .steady = true,
                                         .byte_keys = i == 1};
    store_fresh();
    bool brief = options.seconds == 0;
    uint64_t least = brief ? BRIEF_ROUNDS : LEAST_ROUNDS;
    uint64_t half_time = now_ns() + options.seconds * SECOND / 2;
    while (shared->rounds < least || now_ns() < half_time)
        host_life(rng_below(&rng, SHORT_LIFE_ROUNDS), false, &rng);
    if (!brief)
        levels_check(&shared->levels, true);
    memset(&shared->levels, 0, sizeof shared->levels);
    host_life(least, true, &rng);
    if (!brief)
        levels_check(&shared->levels, false);
    read_store(store_path(), shared->acknowledged);
    tally("rounds", shared->rounds);
    tally("publications", shared->publications);
    tally("backups by the host", shared->backups);
    munmap(shared, sizeof *shared);
}
