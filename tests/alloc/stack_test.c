/* The lock-free stack under the page pool. */
#include "alloc/ck_wrappers.h"
#include "tests/support/fixture/fixture.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static struct stack *stack;
static size_t page_bytes;
static struct stack_entry top, middle, bottom;
static volatile sig_atomic_t interruptions;

/* Stands for other threads, which take two entries and put the first back. */
static void interrupt_the_swap(int signal)
{
    (void)signal;
    interruptions++;
    mprotect(stack, page_bytes, PROT_READ | PROT_WRITE);
    struct stack_entry *first = stack_pop(stack);
    stack_pop(stack);
    stack_push(stack, first);
}

/* The stack is made read-only, so a pop faults at its compare-and-swap, having read the head and
 * the entry after it. */
static void a_pop_notices_that_the_head_left_and_came_back(void **state)
{
    (void)state;
    page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    stack = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(stack, MAP_FAILED);
    stack_push(stack, &bottom);
    stack_push(stack, &middle);
    stack_push(stack, &top);

    struct sigaction before;
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = interrupt_the_swap}, &before);
    mprotect(stack, page_bytes, PROT_READ);
    struct stack_entry *popped = stack_pop(stack);
    sigaction(SIGSEGV, &before, NULL);

    assert_int_equal(interruptions, 1);
    assert_ptr_equal(popped, &top);
    assert_ptr_equal(stack_pop(stack), &bottom);
    assert_null(stack_pop(stack));
    munmap(stack, page_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_pop_notices_that_the_head_left_and_came_back)};
    return run_tests_named(tests);
}
