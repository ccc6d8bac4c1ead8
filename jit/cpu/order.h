/* Happens-before, by vector clocks.
 *
 * Each thread has several timelines: one for its ordinary steps, and one for each queue of its asynchronous operations. Each
 * mbarrier has one too, which counts its phases. An access is stamped with a time on one timeline, and it happens before
 * whatever a thread does once that thread knows of that time. A copy is stamped with the time at which it will be complete, so a
 * wait only has to move a number.
 *
 * A thread's knowledge is its own times and a clock that it shares, unchanging, with the threads that learned the same. So a
 * barrier costs one pass over a clock, and not one for each thread. */
#ifndef HL_CPU_ORDER_H
#define HL_CPU_ORDER_H

#include "cpu/code.h"

typedef struct hl_cluster hl_cluster;

typedef enum hl_timeline {
    HL_STEPS,
    HL_COPIES,
    HL_STORE_READS,
    HL_STORES,
    HL_PRODUCTS,     /* wgmma's reads, which a warp's first lane stands for; or tcgen05's commits */
    HL_CELL_OPS,     /* the ops on tensor memory that a fence has followed: see cell_order.c */
    HL_FENCED_STEPS, /* the steps and the complete copies that a proxy fence has followed */
    HL_FENCED_COPIES,
    HL_OWN_TIMELINES,
    HL_PHASES = HL_OWN_TIMELINES
} hl_timeline;

/* What is known of the other clusters: a tree from their numbers to clocks, whose nodes never change. */
typedef struct hl_past hl_past;

typedef struct hl_clock {
    uint64_t id; /* changes with the contents */
    const hl_past *past;
    uint64_t references;
    uint32_t at[];
} hl_clock;

typedef struct hl_knowledge {
    hl_clock *clock;
    uint32_t own[HL_OWN_TIMELINES];
} hl_knowledge;

/* What the threads that have come to a barrier know between them. All zeros is nothing. */
typedef struct hl_tally {
    hl_clock *clock;
    uint64_t last_added;
} hl_tally;

/* One access, as the shadow of memory keeps it. */
typedef struct hl_access {
    uint32_t time; /* never 0 */
    uint16_t thread, slot;
    uint32_t point : 23, kind : 2, timeline : 4, async_proxy : 1, refills : 1;
    uint32_t is_narrow : 1; /* an atomic whose scope leaves out some who can reach its memory */
    union {
        uint32_t cluster; /* in global memory */
        uint32_t issued;  /* a copy's, in shared memory: its thread's step */
        uint32_t copies;  /* an ordinary one's there: how far its thread's queue of copies had got */
    };
} hl_access;

enum { HL_MAX_SLOTS = UINT16_MAX, HL_SLOT_UNIT = 4, HL_JOIN_MEMOS = 16 };

typedef struct hl_join_memo {
    uint64_t first, second;
    hl_clock *result;
} hl_join_memo;

/* A cluster's clocks, which come from its pool. */
typedef struct hl_clocks {
    uint64_t last_id;
    hl_join_memo memos[HL_JOIN_MEMOS];
    uint64_t *seen; /* a mark for each slot, for the shadow's use */
} hl_clocks;

/* A clock that knows nothing, with one reference. */
hl_clock *hl_clock_create(hl_cluster *c);
/* Both accept NULL. */
hl_clock *hl_clock_keep(hl_clock *clock);
void hl_clock_drop(hl_cluster *c, hl_clock *clock);

/* The tally's clock, to change. */
hl_clock *hl_tally_open(hl_cluster *c, hl_tally *tally);
/* Adds what `t` knew when it saved `knowledge`. */
void hl_tally_add(hl_tally *tally, const hl_thread *t, const hl_knowledge *knowledge);
void hl_tally_clear(hl_cluster *c, hl_tally *tally);

/* Hands what the thread knows to a tally, and starts its next step. */
void hl_release(hl_thread *t, hl_tally *tally);
/* Accepts NULL. */
void hl_acquire(hl_thread *t, hl_clock *clock);
/* The same for each of `lanes`. They do nothing in an unchecked run. */
void hl_release_lanes(hl_warp *w, uint64_t lanes, hl_tally *tally);
void hl_acquire_lanes(hl_warp *w, uint64_t lanes, hl_clock *clock);
/* Each of the lanes learns what the others know. */
void hl_order_lanes(hl_warp *w, uint64_t lanes);
/* It covers the accesses that the thread knows of: those of its own block's threads, or of the whole cluster's. */
void hl_fence_proxy(hl_thread *t, bool whole_cluster);

/* `past` with the running cluster's `clock` in it, in memory that outlives the cluster. */
const hl_past *hl_past_add(hl_cluster *c, const hl_past *past, const hl_clock *clock);
const hl_past *hl_past_join(hl_cluster *c, const hl_past *a, const hl_past *b);
/* Whether an access of another cluster is in the past. */
bool hl_past_holds(const hl_cluster *c, const hl_past *past, const hl_access *access);
/* Once a cluster has ended, these say what any past can ever know of it. They may say no where it has released very often.
 * Whether no past holds the access, so that whatever conflicts with it races with it. */
bool hl_is_never_released(const hl_cluster *c, const hl_access *access);
/* Whether every past that holds `with` holds `access`, which is of the same cluster. */
bool hl_is_released_with(const hl_cluster *c, const hl_access *access, const hl_access *with);
/* A clock that knows `past` alone, with one reference. */
hl_clock *hl_clock_of_past(hl_cluster *c, const hl_past *past);

/* What a thread's fences and atomics have left half done: see atomic.c. */
typedef struct hl_fences {
    hl_knowledge released[HL_REACH_COUNT];
    hl_clock *seen[HL_REACH_COUNT];
} hl_fences;

/* The clock that knows what both know, with a reference for the caller. Either may be NULL. */
hl_clock *hl_clock_join(hl_cluster *c, hl_clock *a, hl_clock *b);

/* An atomic's part in happens-before, on either side of its access. */
void hl_atomic_acquire(hl_thread *t, const hl_point *p, const void *host);
void hl_atomic_release(hl_thread *t, const hl_point *p, const void *host);
/* At the end of a cluster's turn: makes its releases known to the others. */
void hl_atomics_publish(hl_cluster *c);

#endif
