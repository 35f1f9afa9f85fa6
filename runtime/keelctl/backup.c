/* keelctl backup and restore: a new store with the publications of this one. */
#include "runtime/store/publish/backup.h"
#include "runtime/keelctl/keelctl.h"

#include <inttypes.h>
#include <stdio.h>

keel_status run_backup(struct inspection *inspection)
{
    keel_backup_info info;
    TRY(store_backup(&info, inspection->store, inspection->operand,
                     &(keel_backup_options){KEEL_BACKUP_DEFAULTS, inspection->publication,
                                            inspection->always_copy}));
    printf(inspection->json ? "{\"ok\":true,\"publication\":%" PRIu64 ",\"files\":%" PRIu64
                              ",\"bytes\":%" PRIu64 ",\"copied_files\":%" PRIu64
                              ",\"copied_bytes\":%" PRIu64 "}\n"
                            : "ok: publication %" PRIu64 "; %" PRIu64 " files, %" PRIu64
                              " bytes; copied %" PRIu64 " files, %" PRIu64 " bytes\n",
           info.publication, info.files, info.bytes, info.copied_files, info.copied_bytes);
    return KEEL_OK;
}

keel_status run_restore(struct inspection *inspection)
{
    TRY(verify_until_fault(inspection));
    return run_backup(inspection);
}
