/* A test stand: a problem's arrays on a device, where candidates are validated and timed. */
#ifndef HL_TUNE_STAND_H
#define HL_TUNE_STAND_H

#include "haul/tune.h"
#include "tune/problem.h"

static inline bool hl_has_passed(haul_outcome outcome) {
    return outcome == HAUL_OUTCOME_TIMED || outcome == HAUL_OUTCOME_UNTIMED;
}

/* What the driver says of a candidate that it has loaded. */
typedef struct hl_footprint {
    uint32_t local_bytes; /* for each thread */
    bool has_no_room;     /* on a multiprocessor, for even one block */
} hl_footprint;

static inline bool hl_is_hampered(hl_footprint footprint, uint32_t most_local_bytes) {
    return footprint.has_no_room || footprint.local_bytes > most_local_bytes;
}

typedef struct hl_verdict {
    haul_outcome outcome;
    double ms;
    uint32_t repetitions;
    bool loses_device; /* this process can run nothing more on it */
    hl_footprint footprint;
    hl_text reason;
} hl_verdict;

typedef struct hl_timing {
    bool is_wanted, flushes_l2;
    double best_ms; /* of the candidates so far, or 0 */
    uint32_t timeout_ms;
    bool drops; /* a candidate that is hampered is not run, and its verdict has no reason */
    uint32_t most_local_bytes;
} hl_timing;

enum { HL_MAX_REPETITIONS = 50 };

/* Set the device, the problem and perhaps the callback, and zero the rest. All else is made when it is first needed. */
typedef struct hl_stand {
    haul_device *device;
    const hl_problem *problem;
    void (*on_loaded)(void *context, hl_footprint footprint); /* called between the load of a candidate and its first run */
    void *context;
    struct hl_stand_view {
        haul_access access;      /* by the current candidate */
        char *memory, *copy;     /* on the device; the copy restores a view that is both read and written */
        char *images[2];         /* plain and poisoned */
        char *result, *approved; /* images after a run: the newest, and the last that was right */
    } *views;
    uint32_t view_count; /* 0 at first, and then one for each argument */
    void *flush;
    size_t flush_bytes;
    haul_event *events[HL_MAX_REPETITIONS][2];
} hl_stand;

/* Runs a program that passes hl_problem_check, and fills in the empty verdict. A failure is the stand's, not the candidate's. */
haul_status hl_stand_try(hl_stand *stand, const haul_program *program, const hl_timing *timing, hl_verdict *out_verdict,
                         haul_diag **out_diag);
void hl_stand_release(hl_stand *stand);

#endif
