#include "tests/runtime/store/support/linked.h"

void make_linked(struct fixture *f, struct name files[LINKED_FILES], unsigned kept)
{
    seam.chunk_rows = 64;
    seam.small_file_bytes = KIB;
    io_seam.packed_bytes = 2 * KIB;
    io_seam.delete_inline = true;
    open_store(f, ALL_IN_FILES, .keep_publications = kept);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < LINKED_FILES; i++) {
        insert(f, .first = i * LINKED_ROWS, .count = LINKED_ROWS);
        publish(f, "");
        files[i] = last_file(".keel");
    }
    assert_int_equal(count_files(".keel"), LINKED_FILES);
    /* Times stay as they are, so that every chunk can. */
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_closed()));
    assert_ok(keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).batches, 1);
}
