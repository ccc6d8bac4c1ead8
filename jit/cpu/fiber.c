/* Stacks for fibers, and what the sanitizers must be told of a switch. */
#include "cpu/fiber.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(HL_TSAN)
#include <sanitizer/tsan_interface.h>
#endif

/* The words that hl_fiber_swap pops. The last is where it returns. */
#if defined(__x86_64__)
enum { SAVED_WORDS = 7 };
#else
enum { SAVED_WORDS = 20 };
#endif

/* Stacks whose tops lay at one offset in their pages would all share a few cache sets. */
enum { STAGGER_BYTES = 4096, STAGGER_STEP = 448 };

void hl_fiber_boot(void);

hl_stacks *hl_stacks_create(size_t count, size_t bytes) {
    hl_stacks *stacks = hl_malloc(sizeof *stacks);
    if (!stacks) return NULL;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t stride = (size_t)hl_round_up((int64_t)(bytes + STAGGER_BYTES + page), (int64_t)page);
    /* An odd number of pages spreads them over the sets of the TLB too. */
    stride += stride / page % 2 ? 0 : page;
    char *memory =
        mmap(NULL, count * stride, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    *stacks = (hl_stacks){.memory = memory == MAP_FAILED ? NULL : memory, .count = count, .bytes = bytes, .stride = stride};
    bool guarded = stacks->memory != NULL;
    for (size_t i = 0; guarded && i < count; i++) guarded = mprotect(memory + i * stride, page, PROT_NONE) == 0;
    if (guarded) return stacks;
    hl_stacks_destroy(stacks);
    return NULL;
}

void hl_stacks_destroy(hl_stacks *stacks) {
    if (stacks && stacks->memory) (void)munmap(stacks->memory, stacks->count * stacks->stride);
    hl_free(stacks);
}

#if defined(HL_ASAN) || defined(HL_TSAN)
static void arrive(hl_fiber *fiber) {
#if defined(HL_ASAN)
    __sanitizer_finish_switch_fiber(fiber->sanitizer, &fiber->previous->bottom, &fiber->previous->bytes);
#else
    (void)fiber;
#endif
}

static void start(void *argument) {
    hl_fiber *fiber = argument;
    arrive(fiber);
    fiber->function(fiber->argument);
}

void hl_fiber_switch(hl_fiber *from, hl_fiber *to) {
    to->previous = from;
#if defined(HL_ASAN)
    __sanitizer_start_switch_fiber(&from->sanitizer, to->bottom, to->bytes);
#else
    __tsan_switch_to_fiber(to->sanitizer, 0);
#endif
    hl_fiber_swap(&from->stack, to->stack);
    arrive(from);
}
#endif

void hl_fiber_adopt(hl_fiber *fiber) {
    *fiber = (hl_fiber){0};
#if defined(HL_TSAN)
    fiber->sanitizer = __tsan_get_current_fiber();
#endif
}

void hl_fiber_prepare(hl_fiber *fiber, const hl_stacks *stacks, size_t index, void (*function)(void *), void *argument) {
    char *top = stacks->memory + (index + 1) * stacks->stride - index * STAGGER_STEP % STAGGER_BYTES;
#if defined(HL_ASAN) || defined(HL_TSAN)
    *fiber = (hl_fiber){.function = function, .argument = argument, .bottom = top - stacks->bytes, .bytes = stacks->bytes};
    function = start;
    argument = fiber;
#endif
#if defined(HL_TSAN)
    fiber->sanitizer = __tsan_create_fiber(0);
#endif
    uintptr_t *saved = (uintptr_t *)top - SAVED_WORDS;
    memset(saved, 0, SAVED_WORDS * sizeof *saved);
    saved[0] = (uintptr_t)function;
    saved[1] = (uintptr_t)argument;
    saved[SAVED_WORDS - 1] = (uintptr_t)hl_fiber_boot;
    fiber->stack = saved;
}

#if defined(HL_ASAN) || defined(HL_TSAN)
void hl_fiber_abandon(hl_fiber *fiber) {
    if (!fiber->stack) return;
#if defined(HL_ASAN)
    /* Its frames never returned, so their red zones are still there. */
    __asan_unpoison_memory_region(fiber->stack, (size_t)((const char *)fiber->bottom + fiber->bytes - (char *)fiber->stack));
    if (!fiber->sanitizer) return;
    /* ASan frees the frames that it keeps off the stack only when their fiber says that it is leaving for good. */
    void *own;
    const void *bottom;
    size_t bytes;
    __sanitizer_start_switch_fiber(&own, fiber->bottom, fiber->bytes);
    __sanitizer_finish_switch_fiber(fiber->sanitizer, &bottom, &bytes);
    __sanitizer_start_switch_fiber(NULL, bottom, bytes);
    __sanitizer_finish_switch_fiber(own, NULL, NULL);
#else
    __tsan_destroy_fiber(fiber->sanitizer);
#endif
}
#endif
