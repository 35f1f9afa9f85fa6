/* Planting a bug through the seams of alloc/seam.h. */
#ifndef KEEL_TESTS_SUPPORT_PLANTED_H
#define KEEL_TESTS_SUPPORT_PLANTED_H

#include "alloc/seam.h"

/* The bug stays until `seam.mutant` is set to MUTANT_NONE. */
void plant_bug(enum mutant bug);

#endif
