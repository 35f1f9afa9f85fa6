#include "tests/support/planted.h"

#include "spine/data/rows.h"

static const char *const mutants[] = {
    [MUTANT_NONE] = "none",
    [MUTANT_DROP_UPDATE] = "dropped-update",
    [MUTANT_ALTER_VALUE] = "altered-value",
    [MUTANT_SWAP_DIFFS] = "swapped-diffs",
    [MUTANT_DROP_PAIR] = "dropped-pair",
    [MUTANT_EARLY_FREE] = "early-free",
    [MUTANT_RELAXED_PUBLISH] = "relaxed-publish",
    [MUTANT_DOUBLE_RETURN] = "double-return",
    [MUTANT_SKIP_SYNC] = "skipped-sync",
    [MUTANT_NO_FSYNC] = "no-fsync",
    [MUTANT_NO_FDATASYNC] = "no-fdatasync",
    [MUTANT_LOST_WAKEUP] = "lost-wakeup",
    [MUTANT_STACK_ABA] = "stack-aba",
    [MUTANT_NO_SECOND_TRY] = "no-second-try",
    [MUTANT_NO_SECOND_LOOK] = "no-second-look",
    [MUTANT_LATE_EVENTCOUNT] = "late-eventcount",
    [MUTANT_OLD_RETRACTIONS] = "old-retractions",
    [MUTANT_FREE_GUESSES] = "free-guesses",
    [MUTANT_NO_RANGES] = "no-ranges",
};

static void drop_row(struct rows *rows, size_t row)
{
    for (; row + 1 < rows->count; row++)
        for (unsigned field = 0; field < rows->fields; field++)
            rows_keep(rows, field, row, &(uint32_t){1}, 1);
    rows->count--;
}

/* Damages the rows from `first` on. */
static void damage_rows(void *output, size_t first)
{
    struct rows *rows = output;
    const struct shape *shape = rows->shape;
    if (rows->count == first)
        return;
    if (SEAM_MUTANT(MUTANT_DROP_UPDATE))
        rows->count--;
    if (SEAM_MUTANT(MUTANT_ALTER_VALUE) && shape->stated.val == KEEL_U64)
        rows_append_ints(rows, FIELD_VAL)[-1]++;
    bool swap = SEAM_MUTANT(MUTANT_SWAP_DIFFS);
    if (shape->stated.diff || !(swap || SEAM_MUTANT(MUTANT_DROP_PAIR)))
        return;
    uint64_t *diffs = rows_append_ints(rows, shape->first_diff) - rows->count;
    uint64_t diff = diffs[first];
    for (size_t row = first + 1; row < rows->count; row++) {
        if (swap ? diffs[row] == diff : diffs[row] + diff != 0)
            continue;
        diffs[first] = diffs[row];
        diffs[row] = diff;
        if (!swap) {
            drop_row(rows, row);
            drop_row(rows, first);
        }
        return;
    }
}

void plant_bug(enum mutant bug)
{
    seam.alter_rows = damage_rows;
    seam.mutant = bug;
}

bool plant_bug_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(mutants); i++)
        if (strcmp(name, mutants[i]) == 0) {
            plant_bug((enum mutant)i);
            return true;
        }
    return false;
}
