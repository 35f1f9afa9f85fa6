#include "runtime/store/files/shared_spill.h"

#include "alloc/rcu.h"
#include "alloc/seam.h"

enum {
    LEAST_FILE_BYTES = 1 << 20,
    SPILLS_PER_FILE = 16,     /* Of the largest that have to share. */
    WINDOW_BYTES = 256 << 20, /* Mapped ahead, so that the file can grow with no new mapping. */
    WASTE_BYTES = 16 << 20,   /* Dead spills that may be kept on the disk to save mappings. */
};

/* An RCU root. It holds a reference to the file, and has joined it. */
struct open_share {
    struct block block;
    struct disk_file *disk;
    bool has_window;
    _Atomic uint64_t promised_bytes; /* What its spills said that they might write. */
};

static void install(struct directory *directory, struct open_share *share)
{
    /* Release: pairs with the acquire in open_share_of(). Acquire: pairs with itself. */
    struct open_share *old =
        atomic_exchange_explicit(&directory->shared.open, share, memory_order_acq_rel);
    if (!old)
        return;
    struct disk_file *disk = old->disk;
    rcu_retire(&old->block);
    (void)disk_leave(disk, KEEL_OK); /* A failure is now the store's poison. */
    disk_release(disk);
}

static struct open_share *open_share_of(const struct directory *directory)
{
    /* Acquire: pairs with the release in install(), so that the file's struct is whole. */
    return atomic_load_explicit(&directory->shared.open, memory_order_acquire);
}

/* A file with no window is mapped as it grows, and is taken only where there is no other. */
static keel_status open_next(struct directory *directory, bool needs_window)
{
    struct open_share *share = block_new(directory_payer(directory, BLOCK_SETTLED), sizeof *share);
    if (!share)
        return KEEL_E_MEMORY;
    share->disk = NULL;
    atomic_init(&share->promised_bytes, 0);
    keel_status status = disk_create(&share->disk, directory, 0, DISK_SHARED);
    if (status == KEEL_OK) {
        status = disk_map(share->disk, WINDOW_BYTES);
        share->has_window = status == KEEL_OK;
        status = status == KEEL_E_MEMORY && !needs_window ? KEEL_OK : status;
    }
    if (status == KEEL_OK) {
        install(directory, share);
    } else {
        disk_release(share->disk);
        block_free(&share->block);
    }
    return status;
}

keel_status shared_spill_start(struct directory *directory)
{
    return open_next(directory, false);
}

void shared_spill_stop(struct directory *directory)
{
    install(directory, NULL);
}

/* One live spill keeps a whole file, so sharing by choice stops while it wastes too much. */
bool shared_spill_is_better(struct directory *directory, uint64_t bytes)
{
    if (bytes < mapping_threshold(directory))
        return true;
    uint64_t live = RELAXED_LOAD(&directory->shared.live_bytes);
    return bytes < SMALL_SPILL_BYTES && RELAXED_LOAD(&directory->mappings.used) >= FEW_MAPPINGS &&
           RELAXED_LOAD(&directory->shared.bytes) <= 2 * live + WASTE_BYTES;
}

static bool is_due(const struct directory *directory, const struct open_share *share)
{
    const struct disk_file *disk = share->disk;
    uint64_t bytes = disk_end(disk);
    uint64_t promised = max_u64(bytes, RELAXED_LOAD(&share->promised_bytes));
    if (promised < LEAST_FILE_BYTES)
        return false;
    return promised / SPILLS_PER_FILE >= mapping_threshold(directory) ||
           (bytes >= LEAST_FILE_BYTES && RELAXED_LOAD(&disk->live_bytes) < bytes / 2);
}

void shared_spill_renew(struct directory *directory)
{
    rcu_enter();
    const struct open_share *share = open_share_of(directory);
    bool due = is_due(directory, share);
    bool has_window = share->has_window;
    rcu_leave(directory->account);
    /* Acquire and release: they pair, so that the name is given up before it is used again. */
    if (!due ||
        RELAXED_LOAD(&directory->mappings.used) >= RELAXED_LOAD(&directory->mappings.limit) ||
        atomic_exchange_explicit(&directory->shared.replacing, true, memory_order_acquire))
        return;
    (void)open_next(directory, has_window);
    atomic_store_explicit(&directory->shared.replacing, false, memory_order_release);
}

/* Each turn of the loop that fails has seen a file that another thread has since replaced. */
struct disk_file *shared_spill_join(struct directory *directory, uint64_t bytes)
{
    for (;;) {
        rcu_enter();
        struct open_share *share = open_share_of(directory);
        struct disk_file *disk = block_try_retain(&share->disk->block) ? share->disk : NULL;
        RELAXED_ADD(&share->promised_bytes, bytes);
        rcu_leave(directory->account);
        SEAM_PAUSE(PAUSE_SHARE_FOUND);
        if (disk && disk_join(disk))
            return disk;
        disk_release(disk);
    }
}
