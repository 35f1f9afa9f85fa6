/* A runtime's figures as Prometheus text. The same figures come as structs from
 * keel_runtime_get_stats(), keel_spine_get_stats() and the usage and allowance calls. */
#ifndef KEEL_METRICS_H
#define KEEL_METRICS_H

#include <keel/runtime.h>

KEEL_BEGIN_DECLS

/* Gets the next `size` bytes of text, which last for the call. It may block and may call Keel,
 * but not close the runtime. */
typedef void keel_text_fn(void *context, const char *text, size_t size);

/* Renders the runtime and each open spine in the text exposition format, version 0.0.4. Every
 * figure is read before `on_text` first runs, so a call that fails gives no text.
 *
 * The label `spine` is a spine's name, with `?` for each byte that is not UTF-8. Where that is
 * empty or not unique, the label `slot` tells the spines apart. Any thread; lock-free. */
KEEL_API keel_status keel_runtime_metrics(keel_runtime *runtime, keel_text_fn *on_text,
                                          void *context);

KEEL_END_DECLS
#endif
