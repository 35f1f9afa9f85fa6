/* Opening a cursor where its query says. */
#include "spine/read/cursor.h"

static keel_status open_cursor(keel_cursor **cursor, struct subject subject,
                               const keel_query *query)
{
    keel_cursor *opened = NULL;
    TRY(cursor_new(&opened, subject, query));
    keel_status status = KEEL_OK;
    if (opened->reading.start == KEEL_START_FIRST)
        status = keel_cursor_rewind(opened);
    else if (opened->reading.start == KEEL_START_LAST)
        status = keel_cursor_last_key(opened);
    if (status == KEEL_OK)
        *cursor = opened;
    else
        keel_cursor_close(opened);
    return status;
}

keel_status keel_cursor_open(keel_cursor **cursor, keel_snapshot *snapshot, const keel_query *query)
{
    REQUIRE(cursor);
    REQUIRE(snapshot);
    return open_cursor(cursor, (struct subject){.snapshot = snapshot}, query);
}

keel_status keel_cursor_open_batch(keel_cursor **cursor, keel_batch *batch, const keel_query *query)
{
    REQUIRE(cursor);
    REQUIRE(batch);
    return open_cursor(cursor, (struct subject){.batch = batch}, query);
}
