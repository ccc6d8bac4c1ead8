/* The inside of the pass that builds rings: find_rings.c reads the plans, run_ahead.c computes the operands of later trips,
 * slots.c counts round a ring, carry_rows.c serves tiles that slide, and build_rings.c builds. */
#ifndef HL_PASS_TILE_RINGS_H
#define HL_PASS_TILE_RINGS_H

#include "pass/tile/support.h"

/* Where a walk round a ring has got to: variables, or their values. The phase flips each time that the slot returns to 0. */
typedef struct hl_cursor {
    hl_op *slot, *phase;
} hl_cursor;

typedef struct hl_ring {
    hl_op *array, *slot; /* all its slots, and a variable with the current one */
    uint32_t slots, loops;
} hl_ring;

/* The part of a loop's body that computes some loads' operands, and what it needs to run for a later trip. */
typedef struct hl_lookahead {
    hl_cloner cloner; /* a load's copy is whether the trip comes to it */
    bool guesses;     /* a condition or a jump cannot be known early, so this may run what the plain loop does not */
    hl_op *has_left;  /* a variable: a trip that has been run ahead leaves the loop. Or NULL */
} hl_lookahead;

/* Loads of one loop that are issued together and awaited together. */
typedef struct hl_group {
    struct hl_pipeline *pipeline;
    hl_op_list loads, produced; /* the second are the producer's clones */
    hl_op_list issued;          /* the turn_ring of each issuer, if they read these */
    haul_engine engines;
    hl_op *turn;     /* the statement before which they are awaited */
    hl_op *last_use; /* the statement after which a producer can have their slots back, if that is before the next turn */
    hl_lookahead ahead;
    hl_cursor cursor;
    hl_op *full, *empty; /* arrays of mbarriers, or NULL */
    hl_op **tokens;      /* a variable for each trip in flight, the oldest first; or NULL */
    uint32_t held;       /* how many of the loads wait for a trip in registers */
    bool lands_late;     /* all do, and they are written to their slots at the trip's end */
    uint32_t releasers;  /* the blocks whose warps must all have left a slot before it is refilled */
} hl_group;

typedef struct hl_pipeline {
    hl_op *loop;
    uint32_t stages;
    bool is_specialized;
    bool has_exit;   /* a break or a return */
    bool frees_late; /* a product is still in flight at the end of a trip, so the slot before is freed only then */
    HL_LIST(hl_group *) groups;
} hl_pipeline;

typedef struct hl_rings {
    hl_unit *unit;
    hl_arena *arena;
    hl_facts facts;
    uint32_t ids; /* of the ops that the pass began with */
    HL_LIST(hl_pipeline *) pipelines;
    hl_ring **of_array;      /* by id */
    hl_op *producer, *setup; /* ifs, or NULL. The second initialises the mbarriers, and joins the kernel last */
} hl_rings;

hl_rings hl_find_rings(hl_unit *unit);
/* The first comes before the loop, and the second then runs the trips in their order. */
void hl_start_lookahead(hl_emitter *e, hl_lookahead *ahead, const hl_op *loop);
void hl_run_ahead(hl_emitter *e, hl_lookahead *ahead, const hl_op *loop, hl_op *counter, hl_op *exists);

/* The slot `distance` after `slot`, in a ring of `slots`. */
hl_op *hl_slot_beyond(hl_emitter *e, hl_op *slot, hl_op *distance, uint32_t slots);
hl_op *hl_slot_after(hl_emitter *e, hl_op *slot, uint32_t distance, uint32_t slots);
hl_op *hl_next_slot(hl_emitter *e, const hl_ring *ring);
/* A sliding tile takes one of the two. The first comes before the rings are found, and the second after its loop's prologue. */
void hl_carry_in_registers(hl_unit *unit);
void hl_carry_in_ring(hl_rings *r, hl_op *load, const hl_ring *ring);

#endif
