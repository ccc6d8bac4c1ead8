/* The inside of the pass that turns tile values into each thread's own ops. A tile becomes a scalar for each of its registers. */
#ifndef HL_PASS_TILE_EXPAND_EXPAND_H
#define HL_PASS_TILE_EXPAND_EXPAND_H

#include "pass/tile/support.h"
#include "target/moves.h"

/* An accumulator's variables. Each holds `lanes` registers: as many as one of its products' instructions sums into. */
typedef struct hl_storage {
    uint32_t lanes;
    hl_op **variables;
} hl_storage;

typedef struct hl_expander {
    hl_unit *unit;
    hl_arena *arena;
    hl_facts facts;
    uint32_t count;      /* of the ids that the next three cover */
    bool *combines;      /* the op is part of a combiner */
    hl_op ***registers;  /* of each tile; a fold has those of each result in turn */
    hl_storage *storage; /* of each accumulator, and of an inbox's mbarriers */
    hl_op_list inbox_mbarriers;
    bool has_cells; /* some accumulator is in tensor memory */
} hl_expander;

/* What a thread adds to a register's index along each dimension, as i32s. */
typedef struct hl_position {
    hl_op *at[HAUL_MAX_RANK];
} hl_position;

static inline bool hl_pairs_floats(const hl_target *target, haul_type type) {
    return type == HAUL_F32 && (target->unit & HL_FROM_CDNA2 || hl_target_has(target, HL_HAS_FLOAT_PAIRS));
}

/* threads.c */
static inline uint32_t hl_registers_of(const hl_tile *tile) { return hl_layout_size(tile->layout, HL_BY_REGISTER); }
static inline hl_index hl_index_of(const hl_layout *layout, uint32_t number) {
    return hl_layout_index(layout, HL_BY_REGISTER, number);
}
/* The element at an index of an operand; a scalar is its own. */
hl_op *hl_element_at(const hl_expander *x, hl_op *value, hl_index index);
/* The value in this thread of a lane's or a warp's digit. */
hl_op *hl_digit_of_thread(hl_emitter *e, const hl_layout *layout, hl_tier tier, uint32_t position);
hl_position hl_position_of(hl_emitter *e, const hl_layout *layout);
/* Whether this thread is the first holder of its elements. */
hl_op *hl_is_first_holder(hl_emitter *e, const hl_layout *layout);
/* Whether the element at the thread's position plus `index` is no padding. */
hl_op *hl_is_element(hl_emitter *e, const hl_layout *layout, const hl_position *position, hl_index index, hl_index shape);
/* A vector of scalars. Narrow ones that came from one word stay that word. */
hl_op *hl_gather_lanes(hl_emitter *e, hl_op *const *lanes, uint32_t count);
/* One, two or four bytes as a u32. */
hl_op *hl_word_of(hl_emitter *e, hl_op *const *bytes, uint32_t count);
/* A lane of one of an accumulator's variables, and the same being set. */
hl_op *hl_get_register(hl_emitter *e, const hl_storage *storage, uint32_t number);
void hl_set_register(hl_emitter *e, const hl_storage *storage, uint32_t number, hl_op *value);

/* access.c: a tile's way to or from memory. */
typedef struct hl_access {
    hl_tile tile;
    hl_op *window; /* a view of the tile's rank that begins at its first element */
    hl_move move;
    hl_position position;
    /* Of a global view: whether any of the tile is inside, and along each dimension the positions that are. NULL is no limit. */
    hl_op *live, *near[HAUL_MAX_RANK], *far[HAUL_MAX_RANK];
    bool is_cut; /* see hl_window */
    hl_op *fill;
    hl_op **registers; /* those that have been read */
    uint32_t reads;    /* the instructions for those */
} hl_access;

hl_access hl_open_access(hl_expander *x, hl_emitter *e, hl_op *memory, hl_tile tile, bool stores, bool by_elements);
/* It is loaded, with its neighbours, when it is first asked for. Padding reads as the fill, or zero. */
hl_op *hl_read_register(hl_emitter *e, hl_access *access, uint32_t number);
void hl_expand_write(hl_expander *x, hl_emitter *outer, const hl_op *op);

/* cells.c: the ops on an accumulator in tensor memory. The last returns the product's token. */
hl_op **hl_take_cells(const hl_expander *x, hl_emitter *e, const hl_op *accumulator);
void hl_put_cells(const hl_expander *x, hl_emitter *outer, const hl_op *op);
void hl_rescale_cells(const hl_expander *x, hl_emitter *outer, const hl_op *op);
hl_op *hl_multiply_in_cells(const hl_expander *x, hl_emitter *e, const hl_op *op);

/* Each of these returns the op's registers. */
hl_op **hl_expand_map(hl_expander *x, hl_emitter *e, const hl_op *op);
hl_op **hl_expand_scaled(hl_expander *x, hl_emitter *e, const hl_op *op);
hl_op **hl_expand_pairs(hl_expander *x, hl_emitter *e, const hl_op *op);
hl_op **hl_expand_fold(hl_expander *x, hl_emitter *e, const hl_op *op);
hl_op **hl_expand_relayout(hl_expander *x, hl_emitter *e, const hl_op *op);
hl_op **hl_expand_cluster_reduction(hl_expander *x, hl_emitter *e, const hl_op *op);
/* Returns the token of an asynchronous product, and otherwise NULL. */
hl_op *hl_expand_product(hl_expander *x, hl_emitter *e, const hl_op *op);
void hl_unroll_element_loops(hl_expander *x);
/* Initialises `inbox_mbarriers` at the kernel's start, and publishes them to the cluster. */
void hl_open_inboxes(const hl_expander *x);

#endif
