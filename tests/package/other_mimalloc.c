/* Stands for a host's own mimalloc of another version, with which Keel's copy must not mix. These
 * are among the public functions that mimalloc calls itself. */
#include <stdlib.h>

#define OTHER(name)                                                                                \
    __attribute__((visibility("default"))) void name(void);                                        \
    void name(void)                                                                                \
    {                                                                                              \
        abort();                                                                                   \
    }

OTHER(mi_malloc)
OTHER(mi_free)
OTHER(mi_usable_size)
OTHER(mi_heap_malloc)
OTHER(mi_heap_collect)
OTHER(mi_option_get)
OTHER(mi_option_is_enabled)
OTHER(mi_process_init)
OTHER(mi_thread_init)
