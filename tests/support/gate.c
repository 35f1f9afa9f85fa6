#include "gate.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#define NS_PER_SECOND UINT64_C(1000000000)

static struct gate {
    _Atomic uint64_t arrivals;
    _Atomic bool closed;
    /* The members below are guarded by `lock`. */
    pthread_t closer;
    uint64_t skip;
    unsigned wanted;
    unsigned frozen;
    uint64_t openings;
} gates[PAUSE_POINTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void freeze(struct gate *gate)
{
    uint64_t openings = gate->openings;
    gate->frozen++;
    pthread_cond_broadcast(&changed);
    while (gate->openings == openings)
        pthread_cond_wait(&changed, &lock);
}

void gate_pause(void *context, enum pause_point point)
{
    (void)context;
    struct gate *gate = &gates[point];
    atomic_fetch_add_explicit(&gate->arrivals, 1, memory_order_relaxed);
    if (!atomic_load_explicit(&gate->closed, memory_order_relaxed))
        return;
    pthread_mutex_lock(&lock);
    if (gate->frozen < gate->wanted && !pthread_equal(gate->closer, pthread_self())) {
        if (gate->skip > 0)
            gate->skip--;
        else
            freeze(gate);
    }
    pthread_mutex_unlock(&lock);
}

void gate_install(void)
{
    gate_open_all();
    for (int point = 0; point < PAUSE_POINTS; point++)
        atomic_store(&gates[point].arrivals, 0);
    seam.pause = gate_pause;
}

void gate_remove(void)
{
    seam.pause = NULL;
}

void gate_close(enum pause_point point, uint64_t skip, unsigned threads)
{
    struct gate *gate = &gates[point];
    pthread_mutex_lock(&lock);
    gate->closer = pthread_self();
    gate->skip = skip;
    gate->wanted = threads;
    atomic_store(&gate->closed, true);
    pthread_mutex_unlock(&lock);
}

bool gate_await_for(enum pause_point point, unsigned threads, uint64_t timeout_ns)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    uint64_t nanoseconds = (uint64_t)deadline.tv_nsec + timeout_ns;
    deadline.tv_sec += (time_t)(nanoseconds / NS_PER_SECOND);
    deadline.tv_nsec = (long)(nanoseconds % NS_PER_SECOND);

    pthread_mutex_lock(&lock);
    int error = 0;
    while (gates[point].frozen < threads && !error)
        error = pthread_cond_timedwait(&changed, &lock, &deadline);
    bool reached = gates[point].frozen >= threads;
    pthread_mutex_unlock(&lock);
    return reached;
}

bool gate_await(enum pause_point point, unsigned threads)
{
    return gate_await_for(point, threads, 60 * NS_PER_SECOND);
}

static void thaw(struct gate *gate)
{
    gate->frozen = 0;
    gate->openings++;
    pthread_cond_broadcast(&changed);
}

void gate_step(enum pause_point point)
{
    pthread_mutex_lock(&lock);
    thaw(&gates[point]);
    pthread_mutex_unlock(&lock);
}

void gate_open(enum pause_point point)
{
    struct gate *gate = &gates[point];
    pthread_mutex_lock(&lock);
    atomic_store(&gate->closed, false);
    gate->wanted = 0;
    thaw(gate);
    pthread_mutex_unlock(&lock);
}

void gate_open_all(void)
{
    for (int point = 0; point < PAUSE_POINTS; point++)
        gate_open((enum pause_point)point);
}

uint64_t gate_arrivals(enum pause_point point)
{
    return atomic_load_explicit(&gates[point].arrivals, memory_order_relaxed);
}
