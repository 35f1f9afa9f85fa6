/* Writes the fuzzer's first inputs, after showing that they reach all that it is meant to. */
#include "stress/fuzz/sample.h"

#include <limits.h>
#include <stdio.h>

static bool save(const struct sample *sample, const char *directory, unsigned number)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%02u", directory, number);
    FILE *file = fopen(path, "wb");
    bool saved = file && fwrite(sample->bytes, sample->size, 1, file) == 1;
    if ((file && fclose(file) != 0) || !saved) {
        perror(path);
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: keel-fuzz-seeds DIRECTORY\n", stderr);
        return 2;
    }
    static struct sample sample;
    unsigned forms = 0;
    unsigned codecs = 0;
    for (unsigned number = 0; number < SAMPLE_COUNT; number++) {
        struct reading reading = {.status = sample_make(&sample, number)};
        if (reading.status == KEEL_OK)
            reading = reader_read(sample.bytes, sample.size);
        if (reading.status != KEEL_OK || reading.batches != SAMPLE_BATCHES ||
            reading.scanned == 0 || reading.merges == 0) {
            fprintf(stderr, "seed %u was not read and merged: %s\n", number, keel_error_message());
            return 1;
        }
        if (!save(&sample, argv[1], number))
            return 1;
        forms |= reading.forms;
        codecs |= reading.codecs;
    }
    if (forms != (2U << FORM_GROUPED) - 1 || codecs != (2U << KEEL_COMPRESSION_ZSTD) - 1) {
        fprintf(stderr, "the seeds have only the column forms %#x and the codecs %#x\n", forms,
                codecs);
        return 1;
    }
    return 0;
}
