/* USDT probes in the provider `keel`, each with three arguments. One costs a no-op until a tracer
 * attaches. */
#ifndef KEEL_ALLOC_PROBE_H
#define KEEL_ALLOC_PROBE_H

#if defined(KEEL_HAVE_SDT) && !defined(__clang_analyzer__)
#include <sys/sdt.h>
#define PROBE(name, a, b, c) STAP_PROBE3(keel, name, a, b, c)
#else
#define PROBE(name, a, b, c) ((void)(a), (void)(b), (void)(c))
#endif

#endif
