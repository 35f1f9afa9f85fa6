/* What a runtime tells its host. */
#ifndef KEEL_EVENT_H
#define KEEL_EVENT_H

#include <keel/batch.h>

KEEL_BEGIN_DECLS

/* Ignore kinds that you do not know. */
typedef enum keel_event_kind {
    KEEL_EVENT_WORK = 0,          /* The spine has work, for keel_spine_work(). */
    KEEL_EVENT_ROOM = 1,          /* After KEEL_E_WOULD_BLOCK: try the insert again. */
    KEEL_EVENT_UPPER = 2,         /* The spine's upper frontier moved. */
    KEEL_EVENT_BATCH_ADDED = 3,   /* `id` is the batch. */
    KEEL_EVENT_BATCH_DROPPED = 4, /* `id` is the batch; a merge or coalescing replaced it. */
    KEEL_EVENT_MERGE_BEGUN = 5,   /* `id` is the merger. */
    KEEL_EVENT_MERGE_ENDED = 6,   /* `id` is the merger; `status` says whether it was swapped in. */
    KEEL_EVENT_SPILL = 7,         /* `id` is the merger whose output moved to a file. */
    KEEL_EVENT_PUBLISHED = 8,     /* `id` is the publication. No spine. */
    KEEL_EVENT_ERROR = 9,         /* A merge failed, or with no spine, the store is poisoned. */
    /* The store holds files that recovery could not prove to be garbage; see <keel/store.h>. Sent
     * inside keel_runtime_open(), with a `message`. `id` is a publication that was begun and is
     * missing, or 0. No spine. */
    KEEL_EVENT_SET_ASIDE = 10,
} keel_event_kind;

typedef struct keel_event {
    size_t struct_size;
    keel_event_kind kind;
    keel_spine *spine; /* Borrowed for the call. */
    uint64_t id;
    uint64_t updates; /* In the batch, or in the merger's input. */
    keel_status status;
    const char *message; /* The cause, when `status` is not KEEL_OK. */
} keel_event;

/* Runs on the thread that caused the event, after it has taken effect and the workers have been
 * woken for it; events from different threads may overlap and arrive out of order. It may read the
 * spine, and must not insert, work, wait, publish, or close a spine or runtime. Closing the spine
 * or its runtime waits for it, so it must not wait for a thread that may be closing either. */
typedef void keel_event_fn(void *context, const keel_event *event);

KEEL_END_DECLS
#endif
