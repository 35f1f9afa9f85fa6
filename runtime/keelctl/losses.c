#include "runtime/keelctl/losses.h"

#include "runtime/keelctl/print.h"

#include <endian.h>
#include <inttypes.h>

void losses_init(struct losses *losses, struct account *account)
{
    losses->first = losses->last = NULL;
    scratch_init(&losses->scratch, (struct payer){account, BLOCK_WORKSPACE}, NULL, 0);
}

void losses_free(struct losses *losses)
{
    scratch_clear(&losses->scratch);
}

keel_status losses_add(struct losses *losses, struct loss loss)
{
    size_t size = strlen(keel_error_message()) + 1;
    struct loss *kept = scratch_take(&losses->scratch, sizeof *kept + size);
    if (!kept)
        return KEEL_E_MEMORY;
    *kept = loss;
    kept->message = memcpy(kept + 1, keel_error_message(), size);
    *(losses->last ? &losses->last->next : &losses->first) = kept;
    losses->last = kept;
    return KEEL_OK;
}

keel_status losses_add_message(void *losses)
{
    return losses_add(losses, (struct loss){0});
}

/* A fence has the first bytes of a key, padded with zeros. */
static void print_fence(const struct loss *loss, const uint64_t fence[FENCE_WORDS], bool json)
{
    if (loss->spine->shape.words[SHAPE_KEY] == KEEL_U64) {
        printf("%" PRIu64, fence[0]);
        return;
    }
    uint64_t words[FENCE_WORDS];
    for (size_t i = 0; i < FENCE_WORDS; i++)
        words[i] = htobe64(fence[i]);
    size_t size = sizeof words;
    while (size > 0 && ((const char *)words)[size - 1] == 0)
        size--;
    print_bytes(datum_bytes(words, size), json);
}

static void print_place(const struct loss *loss, bool json)
{
    unsigned dims = (unsigned)loss->spine->shape.words[SHAPE_TIME_DIMS];
    fputs(json ? "\"spine\":" : "spine ", stdout);
    print_text(loss->spine->name, json);
    fputs(json ? ",\"lower\":" : ", batch ", stdout);
    print_frontier(loss->batch->description.lower, dims, json);
    fputs(json ? ",\"upper\":" : " to ", stdout);
    print_frontier(loss->batch->description.upper, dims, json);
    printf(json ? ",\"updates\":%" PRIu64 : ", %" PRIu64 " updates", loss->updates);
    fputs(!json && loss->has_through ? " with keys" : "", stdout);
    if (loss->has_from) {
        fputs(json ? ",\"from\":" : " from ", stdout);
        print_fence(loss, loss->from, json);
    }
    if (loss->has_through) {
        fputs(json ? ",\"through\":" : " through ", stdout);
        print_fence(loss, loss->through, json);
    }
    fputs(json ? "," : ": ", stdout);
}

void losses_print(const struct losses *losses, bool json)
{
    for (const struct loss *loss = losses->first; loss; loss = loss->next) {
        fputs(json ? "{" : loss->spine ? "lost: " : "damage: ", stdout);
        if (loss->spine)
            print_place(loss, json);
        if (!json) {
            print_line(stdout, "", loss->message);
            continue;
        }
        fputs("\"error\":", stdout);
        print_text(loss->message, true);
        fputs(loss->next ? "}," : "}", stdout);
    }
}
