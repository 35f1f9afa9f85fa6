#include "store_files.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"

static glob_t files_in(const char *directory)
{
    char pattern[PATH_MAX];
    glob_t files;
    (void)snprintf(pattern, sizeof pattern, "%s/*", directory);
    if (glob(pattern, GLOB_NOSORT, NULL, &files) != 0)
        die("found no files in %s", directory);
    return files;
}

uint64_t store_disk_bytes(const char *directory)
{
    glob_t files = files_in(directory);
    uint64_t bytes = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat status;
        if (stat(files.gl_pathv[i], &status) != 0)
            die("cannot examine %s (errno %d)", files.gl_pathv[i], errno);
        bytes += (uint64_t)status.st_blocks * 512;
    }
    globfree(&files);
    return bytes;
}

/* The kernel keeps a page that is mapped, whatever it is told about the file. Another thread may
 * unmap a range meanwhile, so the advice is one that loses nothing wherever it lands. */
static void page_out_mappings(const char *directory)
{
    const char *name = strrchr(directory, '/');
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        die("cannot open /proc/self/maps (errno %d)", errno);
    char line[PATH_MAX + 128];
    while (fgets(line, sizeof line, maps)) {
        void *start, *end;
        if (!strstr(line, name) || sscanf(line, "%p-%p", &start, &end) != 2)
            continue;
        if (madvise(start, (size_t)((char *)end - (char *)start), MADV_PAGEOUT) != 0 &&
            errno != ENOMEM)
            die("cannot page out a file of %s (errno %d)", directory, errno);
    }
    (void)fclose(maps);
}

static void drop_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return; /* A merge has ended since the listing. */
    unsigned write_back =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (fd < 0 || sync_file_range(fd, 0, 0, write_back) != 0 ||
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) != 0)
        die("cannot drop the pages of %s (errno %d)", path, errno);
    close(fd);
}

void store_drop_pages(const char *directory)
{
    page_out_mappings(directory);
    glob_t files = files_in(directory);
    for (size_t i = 0; i < files.gl_pathc; i++)
        drop_file(files.gl_pathv[i]);
    globfree(&files);
}
