/* Errands of a running host, each made to take one of the store's rarer paths. They are the parts
 * of a `struct errand`. Each starts from a store with one publication, and adds more. */
#ifndef KEEL_STRESS_HOST_ERRANDS_H
#define KEEL_STRESS_HOST_ERRANDS_H

#include "stress/harness/lifecycle.h"

/* Batches that each lie in files of their own; or several spines in one file. */
void prepare_small_files(const char *store);
void prepare_packed_file(const char *store);

/* Two batchers spill to files. One part is written ahead, and both are combined. A push, seal or
 * combination that fails is tried once more, and must have lost nothing. */
keel_status load_in_bulk(const char *store, struct serial_bounds *bounds);

/* Merges published files, and publishes both between two stages and at the end. */
keel_status merge_in_stages(const char *store, struct serial_bounds *bounds);
extern _Atomic uint64_t stages_published;

/* Replaces most of what the packed file holds, so that an open and a closed spine are repacked. */
keel_status abandon_packed_file(const char *store, struct serial_bounds *bounds);

/* A reader opens beside the writer, which then replaces the reader's files and takes a backup. */
keel_status read_and_back_up(const char *store, struct serial_bounds *bounds);

/* Reads the store, first with no recovery and then as its writer; and any new backup. */
void check_host(const char *store, const struct serial_bounds *bounds);

#endif
