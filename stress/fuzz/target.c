/* What libFuzzer calls. */
#include "stress/fuzz/wire.h"
#include "tests/support/rng.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    (void)(wire_is_image(bytes, size) ? wire_read : reader_read)(bytes, size);
    return 0;
}

/* A file is full of offsets, so a mutation that moves bytes seldom gets past its trailer. Most of
 * these change a few words where they lie. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed)
{
    struct rng rng = {seed};
    size_t span = (size_t)WORD_BYTES << rng_below(&rng, 4);
    if (size < span || rng_one_in(&rng, 16))
        return LLVMFuzzerMutate(bytes, size, max_size);
    size_t places = (size - span) / WORD_BYTES + 1;
    uint8_t *at = bytes + rng_below(&rng, places) * WORD_BYTES;
    if (rng_one_in(&rng, 4))
        memmove(at, bytes + rng_below(&rng, places) * WORD_BYTES, span);
    else if (rng_one_in(&rng, 4))
        memset(at, rng_one_in(&rng, 2) ? 0 : UINT8_MAX, (size_t)1 << rng_below(&rng, 4));
    else
        (void)LLVMFuzzerMutate(at, span, span);
    return size;
}
