/* Planting a bug through the seams of alloc/seam.h. */
#ifndef KEEL_TESTS_SUPPORT_PLANTED_H
#define KEEL_TESTS_SUPPORT_PLANTED_H

#include "alloc/seam.h"

/* The bug stays until `seam.mutant` is set to MUTANT_NONE. */
void plant_bug(enum mutant bug);

/* By the name that stress/run uses. Returns whether there is such a bug. */
bool plant_bug_named(const char *name);

#endif
