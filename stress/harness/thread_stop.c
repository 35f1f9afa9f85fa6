#include "stress/harness/thread_stop.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    STOP_SIGNAL = SIGUSR1,
    TRACE_SIGNAL = SIGUSR2,
    /* Values of `stop_request` that are not pause points. */
    REQUEST_TIMER = PAUSE_POINTS,
    REQUEST_NONE,
};

enum state {
    STATE_RUNNING,
    STATE_STOPPED,
    STATE_RELEASED
};

static _Atomic int stop_request = REQUEST_NONE;
static _Atomic uint32_t state;
static _Atomic bool sampled;
static _Atomic(pthread_t) maintenance;
static _Atomic(timer_t) timer;
static pthread_t controller;
static long delay_ns;
static struct stack_trace stopped, sample;

void futex_wait(_Atomic uint32_t *word, uint32_t value)
{
    while (*word == value)
        syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void futex_set(_Atomic uint32_t *word, uint32_t value)
{
    *word = value;
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void *program_counter(const ucontext_t *context)
{
#if defined(__x86_64__)
    return (void *)context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return (void *)context->uc_mcontext.pc;
#else
    return NULL;
#endif
}

/* In a handler, the frames before the interrupted instruction are dropped. If that is not on the
 * stack, as when ThreadSanitizer has put a signal off, the trace is empty and so excuses nothing.
 */
static void capture(struct stack_trace *trace, const ucontext_t *context)
{
    void *frames[LENGTH(trace->frames)];
    int depth = backtrace(frames, LENGTH(frames));
    int first = 0;
    while (context && first < depth && frames[first] != program_counter(context))
        first++;
    trace->thread = pthread_self();
    for (trace->depth = 0; first < depth; first++)
        trace->frames[trace->depth++] = frames[first];
}

static void stop_here(const ucontext_t *context)
{
    /* Sequentially consistent, like the rest: this load orders the writes after the last reads. */
    CHECK(state == STATE_RUNNING, "two threads were stopped at once");
    capture(&stopped, context);
    state = STATE_STOPPED;
    futex_wait(&state, STATE_STOPPED);
    state = STATE_RUNNING;
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    (void)info;
    int saved = errno;
    if (signal == STOP_SIGNAL) {
        stop_here(context);
    } else if (!sampled) {
        capture(&sample, context);
        sampled = true;
    }
    errno = saved;
}

/* A signal from another thread would mostly find its target asleep. A thread's own timer, set while
 * it is busy, interrupts it in the middle of its work. */
static void set_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = STOP_SIGNAL};
    event._sigev_un._tid = gettid();
    timer_t ours = NULL;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &ours) == 0, "cannot make a timer");
    long delay = delay_ns;
    timer = ours;
    timer_settime(ours, 0, &(struct itimerspec){.it_value.tv_nsec = delay}, NULL);
}

static void on_pause(void *context, enum pause_point point)
{
    (void)context;
    int wanted = atomic_load_explicit(&stop_request, memory_order_relaxed);
    if ((wanted != (int)point && wanted != REQUEST_TIMER) ||
        pthread_equal(pthread_self(), controller) ||
        !atomic_compare_exchange_strong(&stop_request, &wanted, REQUEST_NONE))
        return;
    if (wanted == REQUEST_TIMER)
        set_timer();
    else
        stop_here(NULL);
}

void thread_stop_unblock(void *context, unsigned worker)
{
    (void)context, (void)worker;
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, STOP_SIGNAL);
    sigaddset(&ours, TRACE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &ours, NULL);
}

/* The linker sends each runtime's maintenance thread through here. */
void *__real_maintenance_main(void *runtime);
void *__wrap_maintenance_main(void *runtime);
void *__wrap_maintenance_main(void *runtime)
{
    thread_stop_unblock(NULL, 0);
    maintenance = pthread_self();
    void *result = __real_maintenance_main(runtime);
    maintenance = 0;
    return result;
}

void thread_stop_install(void)
{
    capture(&stopped, NULL); /* The first backtrace() loads the unwinder, which allocates. */
    controller = pthread_self();
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(STOP_SIGNAL, &action, NULL);
    sigaction(TRACE_SIGNAL, &action, NULL);
    seam.pause = on_pause;
}

static const struct stack_trace *await_stop(void)
{
    EVENTUALLY(state == STATE_STOPPED, "no thread came to be stopped (stop_request %d)",
               (int)stop_request);
    return &stopped;
}

const struct stack_trace *stop_at_point(enum pause_point point)
{
    stop_request = (int)point;
    return await_stop();
}

const struct stack_trace *stop_at_random(struct rng *rng)
{
    delay_ns = (long)rng_between(rng, 1, 200 * MICROSECOND);
    stop_request = REQUEST_TIMER;
    await_stop();
    timer_delete(timer);
    return &stopped;
}

const struct stack_trace *stop_maintenance(void)
{
    EVENTUALLY(maintenance != 0, "the maintenance thread did not start");
    pthread_kill(maintenance, STOP_SIGNAL);
    return await_stop();
}

void stop_end(void)
{
    futex_set(&state, STATE_RELEASED);
    EVENTUALLY(state == STATE_RUNNING, "the stopped thread did not go on");
}

struct stack_trace stack_trace_of(pthread_t thread)
{
    sampled = false;
    pthread_kill(thread, TRACE_SIGNAL);
    for (uint64_t give_up = now_ns() + SECOND; !sampled && now_ns() < give_up;)
        sleep_ns(100 * MICROSECOND);
    return sampled ? sample : (struct stack_trace){.thread = thread};
}

bool stack_trace_has(const struct stack_trace *trace, const char *name)
{
    for (int i = 0; i < trace->depth; i++) {
        Dl_info info;
        if (dladdr(trace->frames[i], &info) && (strstr(basename(info.dli_fname), name) ||
                                                (info.dli_sname && strstr(info.dli_sname, name))))
            return true;
    }
    return false;
}

bool in_allocator(const struct stack_trace *trace)
{
    return stack_trace_has(trace, "libmimalloc") || stack_trace_has(trace, "libasan");
}

void stack_trace_print(const struct stack_trace *trace, const char *title)
{
    fprintf(stderr, "%s:\n", title);
    backtrace_symbols_fd(trace->frames, trace->depth, STDERR_FILENO);
}
