/* The CPU device's checker. It is on by default: a launch with findings returns HAUL_ERROR_FINDINGS, and its diagnostic holds
 * their text. What a run leaves here is valid until the launch runs again. On a GPU these calls do nothing and find nothing,
 * but for haul_launch_output on AMD.
 * docs/checker.md explains each finding. */
#ifndef HAUL_CHECK_H
#define HAUL_CHECK_H

#include "haul/launch.h"

typedef uint32_t haul_finding_kind;
enum {
    HAUL_FINDING_MISSING_WAIT = 0,    /* a copy's destination was accessed, or its source written, before its wait */
    HAUL_FINDING_MISSING_BARRIER = 1, /* no barrier lies between another thread's copy, or its wait, and a use */
    HAUL_FINDING_EARLY_REFILL = 2,    /* a copy overwrites what another thread may still be using */
    HAUL_FINDING_COPY_AT_EXIT = 3,    /* a block ended with a bulk or tensor copy still using its shared memory */
    HAUL_FINDING_SHARED_RACE = 4,     /* between ordinary accesses */
    HAUL_FINDING_GLOBAL_RACE = 5,     /* within a block or between blocks */
    HAUL_FINDING_UNINITIALIZED = 6,   /* a read of shared memory that nothing wrote */
    HAUL_FINDING_PROXY_FENCE = 7,     /* a bulk or tensor access follows an ordinary one with no haul_fence_proxy */
    HAUL_FINDING_MBARRIER = 8,        /* an unpublished or repeated init, too many arrivals, or a lost or stale phase */
    HAUL_FINDING_DIVERGENCE = 9,      /* only some threads reach a barrier or a warp-wide op */
    HAUL_FINDING_COPY_RULE = 10,      /* a size, coordinate or destination that the engine does not allow */
    HAUL_FINDING_DEADLOCK = 11,       /* this kind and those below end the block, and cannot be ignored */
    HAUL_FINDING_STEP_LIMIT = 12,
    HAUL_FINDING_OUT_OF_BOUNDS = 13, /* also an index outside its own dimension, or one that signed overflow has changed */
    HAUL_FINDING_MISALIGNED = 14,
    HAUL_FINDING_DIVISION = 15, /* by zero, or of the most negative integer by -1 */
    HAUL_FINDING_ASSERTION = 16
};

/* "missing-wait" and so on; NULL past the last kind. */
HAUL_API const char *haul_finding_kind_name(haul_finding_kind kind);

enum {
    HAUL_CHECK_OFF = 1,           /* track no order, and use every core; faults and hangs are still reported */
    HAUL_CHECK_EARLY_COPIES = 2,  /* copies land when they are issued, not as late as the waits allow */
    HAUL_CHECK_TRACE = 4,         /* record one block for haul_launch_trace */
    HAUL_CHECK_BANK_CONFLICTS = 8 /* count them for haul_launch_bank_usage */
};

typedef struct haul_check_options {
    uint32_t size;
    uint32_t flags;
    uint64_t ignore;      /* bit k turns the finding of kind k off */
    uint64_t step_limit;  /* the loop trips that a block may make, over all its threads; 2^28 by default; ends the launch */
    uint64_t seed;        /* 0 runs blocks and threads in order, 1 in reverse, and any other in an order drawn from it */
    uint64_t trace_block; /* numbered with axis 0 varying fastest */
    /* Runs only so many blocks, in whole clusters; 0 runs all. They are pairs of neighbours, spread from the grid's first block
     * to its last. What the others would write is left as it was, and a run that finds nothing says nothing of them. If a block
     * waits for memory that none of the sample changes, the run ends with HAUL_ERROR_UNSUPPORTED. */
    uint64_t sample_blocks;
    /* The bytes that the checker may keep; by default, nearly all that the host has free. A run that is not expected to fit is
     * refused with HAUL_ERROR_MEMORY before it begins, and one that outgrows the limit is stopped with the same. */
    uint64_t memory_limit;
} haul_check_options;

HAUL_API void haul_launch_set_checks(haul_launch *launch, const haul_check_options *options);

typedef uint32_t haul_progress_count;
enum {
    HAUL_PROGRESS_BLOCKS = 0,        /* in the grid */
    HAUL_PROGRESS_BLOCKS_TO_RUN = 1, /* fewer than those if the run is a sample */
    HAUL_PROGRESS_BLOCKS_DONE = 2,
    HAUL_PROGRESS_TRIPS = 3 /* round loops, by all threads, to within 4096 for each running block */
};

/* One count of the run that is under way, or else of the last; 0 if there is none. Another thread may ask during a run. */
HAUL_API uint64_t haul_launch_progress(const haul_launch *launch, haul_progress_count count);

/* One side of a finding. It lies inside haul_finding, so its fields are final: whatever more a later version says of a side
 * comes at the end of haul_finding. */
typedef struct haul_finding_site {
    const char *file;
    uint32_t line;  /* 0 if the finding has no such side */
    const char *op; /* as a listing of the lowered IR spells it */
    uint32_t block[3];
    uint32_t thread[3];
} haul_finding_site;

typedef struct haul_finding {
    haul_finding_kind kind;
    const char *text;        /* all of the below, for a person */
    const char *mend;        /* the likely cure */
    haul_finding_site at;    /* where it showed */
    haul_finding_site other; /* what that conflicts with, or waits for */
    const char *buffer;      /* "" if no memory is involved */
    uint32_t rank;           /* of `index` */
    int64_t index[HAUL_MAX_RANK];
    uint64_t repeats; /* how often the same two lines met in this way; the rest describes the first time */
} haul_finding;

/* A run keeps the first 100, in the order in which they showed. */
HAUL_API uint32_t haul_launch_finding_count(const haul_launch *launch);
/* NULL past the last one. */
HAUL_API const haul_finding *haul_launch_finding(const haul_launch *launch, uint32_t index);

/* How one source line used the banks of shared memory. */
typedef struct haul_bank_usage {
    const char *file;
    uint32_t line;
    uint64_t accesses;  /* by whole warps */
    uint64_t conflicts; /* passes beyond the fewest that the accesses' width allows */
} haul_bank_usage;

/* NULL past the last line. */
HAUL_API const haul_bank_usage *haul_launch_bank_usage(const haul_launch *launch, uint32_t index);
/* The traced block's copies, waits and barriers on a logical clock, as JSON that Perfetto opens; "" if none was traced. */
HAUL_API const char *haul_launch_trace(const haul_launch *launch);
/* What haul_print wrote. On an AMD GPU this waits for the device, and adds the lines that any launch of the function has printed
 * since they were last read. There the string lasts only until the next call. */
HAUL_API const char *haul_launch_output(const haul_launch *launch);

#endif
