/* The model of a GPU. A launch is a run, whose clusters go one after another through each worker, unless one waits for
 * others: then a few are resident, and take turns. A cluster's blocks run together, and each of their threads is a fiber. The
 * whole model runs on those fibers, so any of it may end the cluster. */
#ifndef HL_CPU_MACHINE_H
#define HL_CPU_MACHINE_H

#include "cpu/cpu.h"
#include "cpu/fiber.h"
#include "cpu/pages.h"
#include "cpu/tiers.h"

#include <stdalign.h>
#include <string.h>

typedef struct hl_block hl_block;
typedef struct hl_mbarrier hl_mbarrier;
typedef struct hl_held_map hl_held_map;

enum { HL_MAX_WARP = 64, HL_MAX_BLOCK_WARPS = 32, HL_BARRIER_IDS = 16, HL_PAGE_BYTES = 512 };

/* The hooks that run most often first try their usual case in a way that calls nothing, and so saves no registers. The whole of
 * such a hook follows in a function with this mark. */
#define HL_IN_FULL __attribute__((noinline))

/* On each side of an allocation lie so many bytes that are nobody's. They leave it aligned to 256, and to no more. */
enum { HL_ALLOCATION_MARGIN = (64 << 10) + 256 };

/* Memory that a kernel may touch: an argument, an allocation, or an array, whose addresses are the kernel's own. */
typedef struct hl_buffer {
    uint64_t start, bytes;
    const char *name;
    const hl_array *array;
    const hl_param *param;
    const hl_argument *argument;
    bool writable;
    bool watched;     /* global memory whose accesses go to hl_track_global */
    bool is_shadowed; /* and something in the kernel may write it */
} hl_buffer;

/* The addresses of a buffer at which an access of up to HL_PIECE_BYTES is in bounds, and needs no other look. */
typedef struct hl_clearing {
    uint64_t start, count;
} hl_clearing;

typedef struct hl_findings {
    struct hl_found *items;
    uint32_t count, described;
} hl_findings;

typedef struct hl_run {
    hl_tiers *tiers;
    const hl_code *code; /* the first of those */
    const hl_target *target;
    const hl_signature *signature;
    const hl_dispatch *dispatch;
    haul_check_options options;
    bool checked, early, counts_banks, lockstep;
    bool is_plain; /* it is not checked or traced, counts no banks, and lands its copies late */
    uint32_t warp_size, block_threads, block_warps, cluster_blocks, cluster_threads;
    uint32_t cluster_grid[3];
    uint64_t grid_clusters, clusters; /* and those of them that are to run */
    uint64_t order_step, order_start; /* the n-th of those to run is start + n * step, modulo `clusters` */
    uint32_t implicit_arguments[64];  /* AMD's */
    /* The parameters, the shared arrays and then the device's allocations. */
    hl_buffer *buffers;
    uint32_t buffer_count;
    hl_clearing *clearings;         /* an empty one for HL_NO_BUFFER, and then one for each that a point can name */
    hl_buffer host;                 /* stands for the rest of the host's memory */
    struct hl_footprint *footprint; /* or NULL: see previous.h */
    uint32_t shared_end;
    uint32_t block_mbarriers;
    /* Thread t's slot in a clock, for a timeline, is first_slot[timeline] + t. */
    uint32_t first_slot[HL_OWN_TIMELINES + 1], slots;
    uint32_t fenced_phases; /* how far past an mbarrier's slot lie its phases that a proxy fence has followed, or 0 */
    hl_timeline timelines[HL_OWN_TIMELINES]; /* those that the code uses; the rest have no slots */
    uint32_t timeline_count;

    /* Each worker writes these for every cluster, and reads the fields around them for every thread. */
    alignas(HL_CACHE_LINES) atomic_uint_fast64_t started;
    atomic_uint_fast64_t ended;
    /* The windows in which a cluster that polls was not stuck. This and `ended` add up to the epoch: see spin.c. */
    atomic_uint_fast64_t moves;
    alignas(HL_CACHE_LINES) atomic_bool stopped;
    atomic_bool out_of_memory, short_of_stacks;
    atomic_bool faulted;  /* a cluster has ended before its threads */
    pthread_mutex_t lock; /* over the counts below and the findings */
    uint32_t seats;       /* one for each worker, and one for each further cluster that it holds */
    uint32_t stuck;       /* the clusters that are so in `stuck_epoch` */
    uint64_t stuck_epoch;
    hl_findings findings;
    haul_diag *surrender;  /* why it ended early, if that is no fault of the kernel's */
    size_t kept_bytes;     /* by the pools of a checked run */
    size_t spare_bytes;    /* that its shadow may spend on speed */
    hl_text output, trace; /* a run that writes these, or counts banks, has one worker */
    struct hl_bank_count *bank_counts;
} hl_run;

/* An asynchronous copy that has not landed. */
typedef struct hl_copy {
    char *to;
    const char *from;
    struct hl_box_copy *box; /* a tensor copy's, which then has no pointer into global memory */
    uint32_t bytes;
    uint32_t time;          /* when its queue completes it */
    uint32_t valid;         /* of the bytes; zeros follow those */
    uint32_t span : 20;     /* in the trace, or 0 */
    uint32_t reduction : 3; /* the haul_atomic_op of a run that is combined with what is there, or 0 */
    uint32_t element : 7;   /* and its type */
    uint32_t staged : 1;    /* `from` is the pool's copy of the source */
} hl_copy;

enum { HL_PIECE_BYTES = 16, HL_REMEMBERED_GROUPS = HL_MAX_WAIT_COUNT + 1 };

/* Copies that complete in order: a thread's on NVIDIA, a wave's on AMD. Copies that are issued now get the time `closed` + 1. */
typedef struct hl_copy_queue {
    hl_copy *copies; /* a ring */
    uint32_t first, count, capacity;
    uint32_t closed, latest, read, done; /* times: the last given out, the last copy's, and those that waits have reached */
    uint32_t staged;                     /* how many of the copies have read their sources */
    uint32_t groups;
    uint32_t *group_times; /* of the last HL_REMEMBERED_GROUPS, where those differ from the groups' numbers */
} hl_copy_queue;

/* The commonest copy of a plain run, which only moves HL_PIECE_BYTES into shared memory. */
typedef struct hl_piece {
    char *to;
    const char *from;
    int64_t time;
} hl_piece;

/* A thread's latest copies on NVIDIA, while those are pieces. They follow all that are in its queue, and have its times. Those
 * from `oldest` up to `next` have not landed. */
typedef struct hl_pieces {
    hl_piece *start, *oldest, *next, *end;
} hl_pieces;

enum {
    HL_REG_THREAD = 0,
    HL_REG_BLOCK = 3,
    HL_REG_GRID = 6,
    HL_REG_SHAPE = 9,
    HL_REG_LANE = 12,
    HL_REG_RANK,
    HL_REG_RANKS,
    HL_REGISTER_COUNT
};

struct hl_thread {
    hl_fiber fiber;
    const hl_run *run;
    hl_cluster *cluster;
    hl_block *block;
    hl_warp *warp;
    uint32_t index; /* in the cluster */
    uint32_t lane;
    uint32_t slice; /* loop trips until it lets others run */
    hl_pieces pieces;
    hl_copy_queue copies, stores;
    hl_knowledge knows;
    bool waited;             /* for copies, since its last barrier */
    uint32_t previous_ended; /* the step from which it knows that the launch before has ended, or 0 */
    hl_fences *fences;
    hl_clock *fenced_clock;             /* what it knew at its last tcgen05 fence after a barrier, or NULL */
    uint32_t last_job, last_job_commit; /* its last tcgen05 product or copy: its number in the block, and its time */
    const hl_point *last_store;
    hl_held_map *maps; /* that it has made */
    hl_mbarrier *awaited;
    hl_thread *next_waiter;
    char *locals;
    int32_t gained_registers; /* by setmaxnreg */
    uint32_t registers[HL_REGISTER_COUNT];
    struct {
        const hl_point *loop; /* the last loop that it polled in, and a hash of its variables there */
        uint64_t variables;
        const hl_point *stood_at; /* when the window opened */
        uint32_t repeats;         /* since then */
    } spin;
};

/* Each lane is in one of the masks, or is running. */
struct hl_warp {
    uint64_t ready;
    uint64_t yielded; /* until every other thread has had its turn */
    uint64_t parked;  /* until the other lanes come */
    uint64_t held;    /* at a barrier */
    uint64_t blocked; /* on an mbarrier */
    uint64_t exited;
    uint64_t all;
    uint64_t polling;       /* the yielded lanes that may be waiting for parked ones, which must not wait for them in turn */
    const hl_point *common; /* where all the parked lanes are, or NULL if that is not known */
    hl_thread *threads;
    hl_block *block;
    uint32_t index;                  /* in the block */
    const hl_point *at[HL_MAX_WARP]; /* where each lane last stopped */
    uint64_t *frames[HL_MAX_WARP];   /* and the frame of its call there */
    uint32_t frame_offset;           /* that of the point whose model is running */
    struct hl_barrier *held_at;
    hl_copy_queue copies, stores;
    hl_copy_queue products; /* only its times are used */
    uint32_t product_fences;
    uint32_t cell_ops, unawaited_cells[2]; /* on tensor memory: how many; and the oldest such load and store, or 0 */
    uint32_t cluster_arrivals, cluster_waits;
    uint32_t
        unawaited[HL_BARRIER_IDS]; /* one more than the round of its last arrival at each barrier, if it did not wait there */
    /* For the trace: a logical clock, when it came to the barrier that holds it, and the lane that speaks for it plus one. */
    uint64_t time, held_since;
    uint32_t traced_lane;
};

typedef struct hl_barrier {
    uint32_t arrived, expected; /* warps */
    const hl_point *point;      /* of the first arrival */
    uint32_t thread;
    hl_tally tally;
    uint64_t time;
    /* At a block's barrier: the step at which each warp's first lane arrived, or 0, in this round and in the one before. */
    uint32_t round, steps[2][HL_MAX_BLOCK_WARPS];
} hl_barrier;

/* The step at which a thread last did something. */
typedef struct hl_visit {
    const hl_point *point;
    uint32_t step;
} hl_visit;

struct hl_block {
    hl_cluster *cluster;
    hl_thread *threads;
    hl_warp *warps;
    char *shared; /* from address 0, which lies before HL_SHARED_BASE */
    hl_page *shadow;
    struct hl_cells *cells;  /* once it has allocated tensor memory */
    hl_mbarrier **mbarriers; /* by address / 8 */
    uint32_t mbarrier_count;
    uint32_t rank, live;
    uint32_t held_maps;
    int32_t spare_registers;
    uint64_t steps_left, steps_before; /* now, and when the window opened */
    uint32_t trips;                    /* that the run's progress lacks */
    bool traced;
    bool has_waited, lets_next_early; /* for the launch before; some thread lets the next start, and has not */
    hl_barrier barriers[HL_BARRIER_IDS];
    hl_visit *visits;         /* other blocks' last accesses to its shared memory, by thread */
    struct hl_outgoing *sent; /* its last bulk send to each mbarrier of the cluster */
};

/* An atomic read in a loop. */
typedef struct hl_poll {
    const hl_thread *thread;
    const hl_point *point;
    const hl_buffer *buffer;
    uint64_t address;
} hl_poll;

/* What a cluster's threads have done in the last few rounds. */
typedef struct hl_window {
    uint32_t rounds, live;
    uint64_t epoch;
    uint64_t repeats;     /* trips that began as the one before did */
    bool polled, changed; /* there was a poll; one changed memory */
    bool global, waits;   /* one was of global memory; one of those changed nothing */
} hl_window;

typedef struct hl_watch {
    hl_poll poll; /* the last */
    hl_window window;
    bool has_waited; /* the last window's `waits` */
    uint32_t busy_windows;
    uint32_t idle_windows; /* those in a row that waited and changed nothing */
    uint64_t stuck_epoch;
} hl_watch;

/* One host thread, and what its clusters share. A checked run has only one. */
typedef struct hl_worker {
    hl_pool lasting;        /* for the run */
    hl_pages pages;         /* the shadow of global memory */
    hl_map locations;       /* of atomics */
    hl_map releases;        /* by cluster: what it has added to any past */
    uint64_t *seen, rounds; /* the shadow's marks for clusters that have ended, and the last number that it marked with */
    hl_text mappings;       /* the host's, once a kernel has asked: see host.c */
    /* The first `residents` hold clusters, in the order of their turns. */
    hl_cluster *seats[HL_RESIDENT_CLUSTERS];
    uint32_t residents;
} hl_worker;

/* One of a worker's seats, and the cluster that is in it. */
struct hl_cluster {
    hl_run *run;
    hl_worker *worker;
    bool checked;
    hl_thread *threads;
    hl_warp *warps;
    hl_block *blocks;
    uint32_t *warp_order;
    uint32_t warp_count;
    hl_stacks *stacks;
    char *shared, *locals;
    hl_pool pool; /* lasts for the cluster */
    const hl_buffer *last_buffer;

    /* Each cluster starts with zeros from here on. */
    hl_thread *current; /* whose stack is in use */
    hl_warp *warp;      /* whose lanes are taking their turns; NULL to choose anew */
    hl_entry *entry;
    hl_fiber home;
    uint64_t number, turn; /* in the grid, and in the order of the run */
    uint64_t random;
    uint32_t cancelled; /* the clusters that it has taken over */
    uint32_t live;
    bool diverged, paused;
    bool has_waited; /* for the launch before, in some thread */
    hl_barrier barrier;
    hl_clock *barrier_clock;
    uint32_t barrier_rounds;
    hl_mbarrier *mbarriers;       /* a list of all that are in use */
    uint32_t wakings;             /* of threads that were blocked on them */
    hl_map registers;             /* that wgmma uses, by warp and number */
    hl_map locations;             /* of atomics, as it sees them */
    struct hl_location *released; /* those where it has released what other clusters have yet to be told */
    hl_watch watch;
    hl_clocks clocks;
    struct hl_trace *trace;
};

static inline uint64_t hl_bit(uint32_t lane) { return (uint64_t)1 << lane; }
static inline uint32_t hl_lowest(uint64_t lanes) { return (uint32_t)__builtin_ctzll(lanes); }
static inline uint32_t hl_count_of(uint64_t lanes) { return (uint32_t)__builtin_popcountll(lanes); }
static inline uint64_t *hl_frame_of(const hl_warp *w, uint32_t lane) { return w->frames[lane] + w->frame_offset; }
/* A kernel's addresses are integers until they have been checked. */
static inline char *hl_host(uint64_t address) { return (char *)(uintptr_t)address; }

#define HL_EACH_LANE(lane, lanes)                                                     \
    for (uint64_t lane##_left = (lanes); lane##_left; lane##_left &= lane##_left - 1) \
        for (uint32_t lane = hl_lowest(lane##_left), lane##_once = 1; lane##_once; lane##_once = 0)

static inline bool hl_knows(const hl_thread *t, hl_timeline timeline, uint32_t thread, uint32_t time) {
    return (thread == t->index && time <= t->knows.own[timeline]) ||
           time <= t->knows.clock->at[t->run->first_slot[timeline] + thread];
}

/* run.c and device.c */

/* Stacks are slow to map, so the device keeps them between launches. NULL when memory runs out. */
hl_stacks *hl_stacks_borrow(haul_device *device, size_t count, size_t bytes);
void hl_stacks_return(haul_device *device, hl_stacks *stacks);
/* A new array of `first` empty buffers and then one for each allocation. NULL when memory runs out. */
hl_buffer *hl_list_allocations(haul_device *device, uint32_t first, uint32_t *out_count);
haul_status hl_cpu_launch(haul_function *function, const hl_dispatch *dispatch, void *stream, haul_diag **out_diag);
/* The position in the grid of a cluster's block. */
void hl_block_position(const hl_run *run, uint64_t cluster, uint32_t rank, uint32_t *out_position);

/* Its number in the grid. */
uint64_t hl_cluster_in_turn(const hl_run *run, uint64_t turn);

static inline bool hl_is_sample(const hl_run *run) { return run->clusters < run->grid_clusters; }

static inline void hl_add_progress(const hl_run *run, haul_progress_count count, uint64_t more) {
    atomic_fetch_add_explicit(&run->dispatch->progress[count], more, memory_order_relaxed);
}

/* A block adds its loops' trips to the run's progress in lots of this size, and the rest when it ends. */
enum { HL_TRIPS_A_LOT = 4096 };

static inline uint64_t hl_unstarted(const hl_run *run) {
    uint64_t started = atomic_load(&run->started);
    return started < run->clusters ? run->clusters - started : 0;
}

/* Whether the run is to end early, for a reason of its own or because it was interrupted. */
static inline bool hl_is_stopped(const hl_run *run) {
    return atomic_load_explicit(&run->stopped, memory_order_relaxed) ||
           atomic_load_explicit(run->dispatch->interrupt, memory_order_relaxed);
}

/* Whether a worker may take one more seat. It needs the run's lock. */
static inline bool hl_has_room(const hl_run *run) {
    return run->seats < HL_RESIDENT_CLUSTERS && !atomic_load(&run->short_of_stacks);
}

/* room.c */

/* Refuses a run whose checks are not expected to fit. */
haul_status hl_check_room(hl_run *run, haul_diag **out_diag);
/* Counts more memory as the checker's. False if that is too much, and then the run has given up. */
bool hl_take_room(hl_run *run, size_t bytes);

/* schedule.c */

/* Chooses the first of the threads, which are ready, and takes back their fibers however far they have got. */
void hl_cluster_begin(hl_cluster *c);
void hl_cluster_end(hl_cluster *c);
/* Runs the threads until they have all ended, or something stops the cluster, or it is `paused`. */
void hl_cluster_run(hl_cluster *c);
void hl_cluster_pause(hl_cluster *c);
_Noreturn void hl_cluster_stop(hl_cluster *c);
/* Stops the running thread, which has put itself in one of its warp's masks, until it is ready again. */
void hl_suspend(hl_thread *t);
/* For a thread that may be polling. */
void hl_yield(hl_thread *t);
/* Runs the model of the point where `lanes` are parked. They are then ready, unless it holds them. */
void hl_run_together(hl_warp *w, uint64_t lanes);
/* The parked lanes that are at the lowest position from `position` on. */
uint64_t hl_first_group(const hl_warp *w, uint32_t position);
/* Such a group, and the lanes that are parked elsewhere and meet it all the same. */
uint64_t hl_with_partners(const hl_warp *w, uint64_t lanes);
/* Those that must come to the point where `lanes` are parked. */
uint64_t hl_lanes_needed(const hl_warp *w, const hl_point *p, uint64_t lanes);
uint64_t hl_mix(uint64_t *state);

/* spin.c */

void hl_note_poll(hl_thread *t, const hl_point *p, const hl_buffer *buffer, uint64_t address, bool changes);
/* For when only threads that have yielded can run. It may pause the cluster, or stop it. */
void hl_watch_round(hl_cluster *c);
/* Gives up a sample, at the cluster's last poll. */
_Noreturn void hl_waits_outside_sample(hl_cluster *c);
/* The mend for a wait while some blocks cannot start. */
extern const char hl_wait_for_started[];

/* stall.c */

/* Reports lanes that are at a warp-wide op without the rest. */
void hl_report_divergence(hl_warp *w, uint64_t lanes);
/* Reports and opens a barrier that lacks only warps that have ended. False if there is none. */
bool hl_free_barriers(hl_cluster *c);
/* No thread can run: reports why, and frees some or stops the cluster. */
void hl_stall(hl_cluster *c);

/* models.c and print.c */

#define HL_REGISTER(name, index) {name, NULL, NULL, HL_MODEL_REGISTER, index}
#define HL_REGISTER_AXES(name, first) \
    HL_REGISTER(name ".x", first), HL_REGISTER(name ".y", (first) + 1), HL_REGISTER(name ".z", (first) + 2)

/* The first is the hardware's f32 function whose opcode is the row's `detail`. */
hl_thread_model hl_approximate, hl_sleep, hl_print;
hl_warp_model hl_warp_barrier;
/* The greater or the lesser of two floats, as bits. A NaN gives way to anything, and -0 is below +0. */
uint64_t hl_extreme(haul_type type, bool maximises, uint64_t old, uint64_t operand);
/* The lanes whose bool `operand` is true. */
uint64_t hl_ballot(const hl_warp *w, uint64_t lanes, uint32_t operand);

/* nvidia.c */

/* cp.async in the form that bypasses L1, and the commit and the wait of any form. */
hl_thread_model hl_copy_piece, hl_commit_pieces, hl_wait_for_pieces;

/* barrier.c */

/* `warps` is how many the barrier takes. */
void hl_barrier_arrive(hl_warp *w, const hl_point *p, uint64_t lanes, uint32_t id, uint32_t warps, bool waits);
hl_warp_model hl_cluster_arrive, hl_cluster_wait;
/* Lets go of the warps that a barrier holds, whoever is missing. */
void hl_barrier_open(hl_cluster *c, hl_barrier *barrier);

/* access.c */

static inline bool hl_within(const hl_buffer *buffer, uint64_t address, uint64_t bytes) {
    return address - buffer->start <= buffer->bytes && bytes <= buffer->bytes - (address - buffer->start);
}

static inline bool hl_is_in_named(const hl_run *run, uint32_t named, uint64_t address, uint64_t bytes) {
    return named != HL_NO_BUFFER && hl_within(&run->buffers[named], address, bytes);
}

static inline hl_clearing hl_clearing_of(uint64_t start, uint64_t bytes) {
    return (hl_clearing){start, bytes < HL_PIECE_BYTES ? 0 : bytes - HL_PIECE_BYTES + 1};
}

static inline bool hl_is_clear(const hl_run *run, uint32_t named, uint64_t address) {
    const hl_clearing *clearing = &run->clearings[(uint32_t)(named + 1)];
    return address - clearing->start < clearing->count;
}

const hl_buffer *hl_search_shared(hl_thread *t, const hl_point *p, uint32_t named, uint32_t address, uint64_t bytes);
const hl_buffer *hl_search_global(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes, bool writes);
_Noreturn void hl_misaligned(hl_thread *t, const hl_point *p, const hl_buffer *buffer, uint64_t address, uint32_t align);

/* These two give the buffer that an access lies in, or report it and stop the cluster. */
static inline const hl_buffer *hl_check_shared(hl_thread *t, const hl_point *p, uint32_t address, uint64_t bytes,
                                               uint32_t align) {
    const hl_buffer *buffer = hl_is_in_named(t->run, p->shared, address, bytes)
                                  ? &t->run->buffers[p->shared]
                                  : hl_search_shared(t, p, p->shared, address, bytes);
    if (address & (align - 1)) hl_misaligned(t, p, buffer, address, align);
    return buffer;
}

static inline const hl_buffer *hl_check_global(hl_thread *t, const hl_point *p, uint64_t address, uint64_t bytes, uint32_t align,
                                               bool writes) {
    const hl_buffer *buffer = hl_is_in_named(t->run, p->global, address, bytes) ? &t->run->buffers[p->global]
                                                                                : hl_search_global(t, p, address, bytes, writes);
    if (address & (align - 1)) hl_misaligned(t, p, buffer, address, align);
    return buffer;
}

hl_thread_model hl_guard_failed;

/* Fills with bytes that are a NaN in every float of 16 bits or more. */
#define HL_POISON UINT64_C(0xffa5ffa5ffa5ffa5)
void hl_poison(char *memory, size_t bytes);

/* host.c */

/* Whether the process itself could make such an access. */
bool hl_host_allows(hl_cluster *c, uint64_t address, uint64_t bytes, bool writes);

/* queue.c */

/* The timeline is HL_COPIES or HL_STORES. A thread's queue is its wave's on AMD. The thread's pieces move into it. */
hl_copy_queue *hl_queue_for(hl_thread *t, hl_timeline timeline);
/* Makes room for one more piece. */
void hl_pieces_reserve(hl_thread *t);

static inline void hl_pieces_land(hl_pieces *pieces, int64_t time) {
    hl_piece *oldest = pieces->oldest;
    for (const hl_piece *end = pieces->next; oldest != end && oldest->time <= time; oldest++)
        memcpy(oldest->to, oldest->from, HL_PIECE_BYTES);
    pieces->oldest = oldest;
}

/* One lane's copy into shared memory: `valid` bytes and then zeros. */
typedef struct hl_lane_copy {
    uint64_t from;
    uint32_t to, bytes, valid, to_align, from_align, span;
} hl_lane_copy;

/* Checks it and issues it. */
void hl_copy_in(hl_thread *t, const hl_point *p, const hl_lane_copy *copy);
/* Room for a copy that has been checked: fill it in, and issue it. `w` is the warp that does these things, for the trace. */
hl_copy *hl_queue_reserve(hl_warp *w, hl_copy_queue *queue);
void hl_queue_issue(hl_warp *w, hl_copy_queue *queue);

static inline hl_copy *hl_queue_at(const hl_copy_queue *queue, uint32_t index) {
    return &queue->copies[(queue->first + index) & (queue->capacity - 1)];
}

static inline void hl_queue_commit(hl_copy_queue *queue) {
    queue->closed++;
    queue->groups++;
    if (queue->group_times) queue->group_times[queue->groups % HL_REMEMBERED_GROUPS] = queue->closed;
}

/* Gives the copies so far a time of their own without closing their group, and returns it. */
uint32_t hl_queue_mark(hl_cluster *c, hl_copy_queue *queue);
/* Lands all but the last `pending` groups, or only has them read their sources. They return the time that waits have reached. */
uint32_t hl_queue_wait(hl_warp *w, hl_copy_queue *queue, uint64_t pending);
uint32_t hl_queue_wait_read(hl_warp *w, hl_copy_queue *queue, uint64_t pending);
/* Lands copies with nobody the wiser. */
void hl_queue_land(hl_warp *w, hl_copy_queue *queue, uint32_t time);
void hl_land(hl_warp *w, const hl_copy *copy);

/* bulk.c */

void hl_box_land(const hl_copy *copy);
void hl_reduction_land(const hl_copy *copy);
/* A copy of no bytes yet, with the reduction and the type that the point's assembly names, if it names one. */
hl_copy hl_copy_named(const hl_point *p);
void hl_check_bulk_size(hl_thread *t, const hl_point *p, uint64_t bytes);
void hl_box_release(hl_cluster *c, struct hl_box_copy *box);
/* Reports a thread that ends with a bulk store that may not have read its source. */
void hl_bulk_exit(hl_thread *t);

/* made_maps.c */

/* What the engine sees of the map at this address when a copy names it, until its next fence; or NULL if the thread holds none.
 */
const hl_tensor_layout *hl_read_made_map(hl_thread *t, const hl_point *p, uint64_t address);
/* Reports a thread that ends with a map. */
void hl_made_maps_exit(hl_thread *t);

/* peer.c */

/* A shared::cluster address: a plain shared address is the thread's own block's. It reports one that is no block's. */
hl_block *hl_block_at(hl_thread *t, const hl_point *p, uint64_t address);
static inline uint32_t hl_offset_at(uint64_t address) { return (uint32_t)address & 0xffffff; }
/* The same for an access that happens now, and so needs the block to be running. */
hl_block *hl_reach_peer(hl_thread *t, const hl_point *p, uint64_t address);
hl_block *hl_visit_peer(hl_thread *t, const hl_point *p, hl_block *block);
/* Whether the thread knows that the block has begun. */
bool hl_has_begun(const hl_thread *t, const hl_block *block);
/* Reports what other blocks may still do to the memory of a block whose last thread has ended, and takes that memory away. */
void hl_peers_exit(hl_block *block);

/* cells.c and tensor_core.c */

/* Reports a block that ends with tensor memory. */
void hl_cells_exit(const hl_block *block);
/* Runs the block's products and copies into tensor memory, until so many of them have run. */
void hl_land_jobs(hl_block *block, uint32_t count);

/* mbarrier.c */

/* An arrival that follows a thread's tcgen05 products and copies, and its earlier commits. */
typedef struct hl_commit {
    uint32_t time; /* on HL_PRODUCTS; never 0 */
    uint32_t jobs; /* of its block, which must have run */
    bool is_due;   /* they have */
    bool is_empty; /* and the thread knows it, so that this is like any other arrival */
} hl_commit;

void hl_mbarrier_add_commit(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address, hl_commit commit);
/* The mbarrier that a bulk load signals, with the access that stands for the load. */
hl_mbarrier *hl_mbarrier_for_load(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address, hl_access *out_access);
/* On AMD a load keeps its phase open by itself. */
void hl_mbarrier_hold(hl_mbarrier *m, hl_thread *t, const hl_point *p, uint64_t bytes);
void hl_mbarrier_add_load(hl_mbarrier *m, hl_thread *t, const hl_point *p, hl_copy copy);
/* The same two for a send, which hands on nothing that its thread has done. */
hl_mbarrier *hl_mbarrier_for_send(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address, hl_access *out_access);
void hl_mbarrier_add_send(hl_mbarrier *m, hl_thread *t, const hl_point *p, hl_copy copy);
/* Lands what blocked threads are waiting for. True if that woke any. */
bool hl_mbarriers_progress(hl_cluster *c);
/* Reports what may still be on its way to a block whose last thread has ended. */
void hl_mbarriers_exit(hl_block *block);

#endif
