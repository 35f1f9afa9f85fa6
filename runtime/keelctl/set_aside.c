/* Shows what recovery has set aside, and what it will when the store is next opened. */
#include "runtime/keelctl/keelctl.h"
#include "runtime/keelctl/print.h"

#include <inttypes.h>

struct lister {
    bool json;
    size_t count;
};

static keel_status show_file(void *context, const char *name, uint64_t bytes)
{
    struct lister *lister = context;
    bool pending = strstr(name, SET_ASIDE_SUFFIX) == NULL;
    if (lister->json) {
        fputs(lister->count++ ? ",{\"name\":" : "{\"name\":", stdout);
        print_text(name, true);
        printf(",\"bytes\":%" PRIu64 ",\"pending\":%s}", bytes, pending ? "true" : "false");
    } else {
        fputs(pending ? "to be set aside: " : "set aside: ", stdout);
        print_text(name, false);
        printf(", %" PRIu64 " bytes\n", bytes);
    }
    return KEEL_OK;
}

keel_status show_set_aside(const struct inspection *inspection)
{
    bool json = inspection->json;
    struct findings findings;
    TRY(inspection_survey(&findings, inspection));
    if (json || findings.missing_publication != 0)
        printf(json ? ",\"missing_publication\":%" PRIu64 ",\"set_aside\":["
                    : "publication %" PRIu64 " was begun, and is not in the catalog\n",
               findings.missing_publication);
    TRY(orphans_each_set_aside(inspection->store, &findings, show_file, &(struct lister){json, 0}));
    fputs(json ? "]" : "", stdout);
    return KEEL_OK;
}
