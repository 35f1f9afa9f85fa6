/* Usage: store_make_fixture DIRECTORY
 *
 * Writes the sample spines to a new store, as two publications. Run it once for each new format
 * version, into tests/store/fixtures/vN, and never again for a version that has been released. */
#include "alloc/error.h"
#include "alloc/seam.h"
#include "tests/runtime/store/support/sample.h"

#include <stdio.h>
#include <unistd.h>

static keel_status publish_samples(keel_runtime *runtime, keel_spine **spines,
                                   keel_snapshot **snapshots)
{
    for (enum sample sample = 0; sample < SAMPLES; sample++) {
        seam.small_file_bytes =
            sample >= SAMPLE_PAGES ? 512 : 0; /* So that these count as large. */
        TRY(sample_make(&spines[sample], runtime, sample));
        TRY(keel_snapshot_take(&snapshots[sample], spines[sample]));
    }
    seam.small_file_bytes = 0;
    TRY(keel_runtime_publish(NULL, runtime, snapshots, 1, keel_text("")));
    return keel_runtime_publish(NULL, runtime, snapshots + 1, SAMPLES - 1, keel_text(SAMPLE_BLOB));
}

int main(int argc, char **argv)
{
    if (argc != 2 || access(argv[1], F_OK) == 0) {
        fputs("usage: store_make_fixture DIRECTORY, which must not exist\n", stderr);
        return 2;
    }
    seam.chunk_rows = 100; /* So that runs this small have several chunks, and filters. */
    keel_runtime *runtime = NULL;
    keel_spine *spines[SAMPLES] = {NULL};
    keel_snapshot *snapshots[SAMPLES] = {NULL};
    keel_runtime_options options = {KEEL_RUNTIME_DEFAULTS, .store = argv[1],
                                    .keep_publications = 1};
    keel_status status = keel_runtime_open(&runtime, &options);
    if (status == KEEL_OK)
        status = publish_samples(runtime, spines, snapshots);
    if (status != KEEL_OK)
        fprintf(stderr, "store_make_fixture: %s\n", keel_error_message());
    for (size_t i = 0; i < SAMPLES; i++) {
        keel_snapshot_release(snapshots[i]);
        keel_spine_close(spines[i]);
    }
    keel_runtime_close(runtime);
    return status != KEEL_OK;
}
