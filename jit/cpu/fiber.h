/* Fibers: the stacks that a kernel's threads run on, and the switch between them. */
#ifndef HL_CPU_FIBER_H
#define HL_CPU_FIBER_H

#include "base/memory.h"
#include "base/sanitizer.h"

/* One mapping of `count` stacks, each above a guard page. */
typedef struct hl_stacks {
    struct hl_stacks *next;
    char *memory;
    size_t count, bytes, stride;
} hl_stacks;

/* NULL when memory runs out. */
hl_stacks *hl_stacks_create(size_t count, size_t bytes);
void hl_stacks_destroy(hl_stacks *stacks);

typedef struct hl_fiber {
    void *stack;
#if defined(HL_ASAN) || defined(HL_TSAN)
    void (*function)(void *);
    void *argument, *sanitizer;
    const void *bottom;
    size_t bytes;
    struct hl_fiber *previous;
#endif
} hl_fiber;

/* Makes `fiber` stand for the caller's own stack. */
void hl_fiber_adopt(hl_fiber *fiber);
/* Readies a fiber on stack `index`, whatever ran there before. `function` must not return. */
void hl_fiber_prepare(hl_fiber *fiber, const hl_stacks *stacks, size_t index, void (*function)(void *), void *argument);

/* A switch, and the same as a jump, for where `to` is likely to go on at another place than the one that `from` stops at. */
void hl_fiber_swap(void **out_stack, void *stack);
void hl_fiber_leap(void **out_stack, void *stack);
#if defined(HL_ASAN) || defined(HL_TSAN)
void hl_fiber_switch(hl_fiber *from, hl_fiber *to);
static inline void hl_fiber_jump(hl_fiber *from, hl_fiber *to) { hl_fiber_switch(from, to); }
/* For a fiber that will not run again, or that is all zeros. */
void hl_fiber_abandon(hl_fiber *fiber);
#else
static inline void hl_fiber_switch(hl_fiber *from, hl_fiber *to) { hl_fiber_swap(&from->stack, to->stack); }
static inline void hl_fiber_jump(hl_fiber *from, hl_fiber *to) { hl_fiber_leap(&from->stack, to->stack); }
static inline void hl_fiber_abandon(hl_fiber *fiber) { (void)fiber; }
#endif

#endif
