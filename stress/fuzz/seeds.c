/* Writes the fuzzer's first inputs, after showing that they reach all that it is meant to. */
#include "stress/fuzz/sample.h"
#include "stress/fuzz/wire.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

static bool save(const void *bytes, size_t size, const char *directory, unsigned number)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%02u", directory, number);
    FILE *file = fopen(path, "wb");
    bool saved = file && fwrite(bytes, size, 1, file) == 1;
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
        struct wire_image image = {0};
        sample.sends = &image;
        struct reading reading = {.status = sample_make(&sample, number)};
        if (reading.status == KEEL_OK)
            reading = reader_read(sample.bytes, sample.size);
        if (reading.status != KEEL_OK || reading.batches != SAMPLE_BATCHES ||
            reading.scanned == 0 || reading.merges == 0 ||
            wire_read(image.bytes, image.size).scanned == 0) {
            fprintf(stderr, "seed %u was not read and merged: %s\n", number, keel_error_message());
            return 1;
        }
        if (!save(sample.bytes, sample.size, argv[1], number) ||
            !save(image.bytes, image.size, argv[1], SAMPLE_COUNT + number))
            return 1;
        free(image.bytes);
        forms |= reading.forms;
        codecs |= reading.codecs;
    }
    if (forms != (2U << FORM_PAGED) - 1 || codecs != (2U << KEEL_COMPRESSION_ZSTD) - 1) {
        fprintf(stderr, "the seeds have only the column forms %#x and the codecs %#x\n", forms,
                codecs);
        return 1;
    }
    return 0;
}
