/* From a pick of the policy's to a merger in the version. */
#ifndef KEEL_SPINE_BEGIN_H
#define KEEL_SPINE_BEGIN_H

#include "spine/spine.h"

/* A pick, and references that let it go on outside its read section. */
struct job {
    struct pick pick;
    struct merge_budget budget;
    struct sweep sweep;
    struct holds *holds;
    struct tombstones *tombstones;
    uint64_t spine_file_bytes;
    bool behind_hold;
    bool oldest; /* No earlier batch has rows. */
    bool probed;
    bool thorough;
    size_t count;
    keel_batch *inputs[MAX_INPUTS];
};

/* In a read section. Fails if the version has been replaced meanwhile. Either way, end with
 * job_release() outside the section. */
bool job_take(struct job *job, const struct version *version, struct pick pick);
void job_release(struct job *job);

/* Sets `*merger` to a new reference if a merge began. None does if another thread was first, or if
 * a survey or a sweep finds nothing to do. */
keel_status job_begin(struct merger **merger, struct job *job, keel_spine *spine);

#endif
