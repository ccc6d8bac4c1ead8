/* The rules that make one op valid. The builder applies them to each call, and the verifier to each op. They throw. */
#ifndef HL_IR_RULES_H
#define HL_IR_RULES_H

#include "ir/ir.h"

/* Checks the number of operands and the attributes, which the other rules take for granted. */
void hl_check_shape(const hl_op *op);
/* Checks everything about an op that needs no other op than its operands, and returns the type of its result. An op that makes a
 * view or place gets its `view`. */
haul_type hl_check_op(hl_op *op);

/* The parts of hl_check_op, by subject. Each returns the type of a result that the table leaves to it. */
void hl_check_view_op(hl_op *op);
haul_type hl_check_access(const hl_op *op);
void hl_check_copy(const hl_op *op);
void hl_check_made_map(hl_op *op);
void hl_check_rows_at(hl_op *op);
void hl_check_escape(const hl_op *op);
haul_type hl_check_tile_op(hl_op *op);
haul_type hl_check_tensor_memory_op(hl_op *op);
/* Whether an op makes or takes tile values. Such an op gets its `tile`. */
bool hl_works_on_tiles(const hl_op *op);
haul_type hl_check_value_op(hl_op *op);

/* What an op does with a place: its role in messages, the spaces that it may lie in (a bit for each), and the access it needs. */
void hl_check_place(const hl_op *op, const hl_op *place, const char *role, uint32_t spaces, haul_access access);
/* Checks that a value has this type, as the elements of the op's first operand demand. */
void hl_check_stored(const hl_op *op, const hl_op *value, haul_type expected);
void hl_check_atomic_type(const hl_op *op, haul_type element);
/* Checks that `count` elements from a place form a run. */
void hl_check_run(const hl_op *op, const hl_op *place, const char *role, int64_t count);

enum {
    HL_IN_GLOBAL = 1 << HL_SPACE_GLOBAL,
    HL_IN_SHARED = 1 << HL_SPACE_SHARED,
    HL_IN_LOCAL = 1 << HL_SPACE_LOCAL,
    HL_IN_TENSOR_MAP = 1 << HL_SPACE_TENSOR_MAP,
    HL_IN_ACCUMULATOR = 1 << HL_SPACE_ACCUMULATOR,
    HL_IN_PEER = 1 << HL_SPACE_PEER,
    HL_IN_TENSOR_MEMORY = 1 << HL_SPACE_TENSOR_MEMORY
};

/* The elements of a box in shared memory along one dimension, and all its bytes. */
int64_t hl_box_extent(const hl_box *box, uint32_t dim);
int64_t hl_box_bytes(const hl_box *box, uint32_t rank, haul_type element);
/* The rule of the engine that a box breaks, or NULL: by its sides and element strides; and by its rows and other options. */
const char *hl_against_sides(hl_arena *arena, const hl_box *box, uint32_t rank);
const char *hl_against_rows(hl_arena *arena, const hl_box *box, uint32_t rank, haul_type element);
/* The declaration of a tensor map. For a make_tensor_map it has the name, type, rank and box alone. */
const hl_param *hl_declaration_of_map(const hl_op *map);
/* The same for the map of a place, with the box that the place names. */
const hl_param *hl_declaration_at(const hl_op *place);
/* The last operand of a flattened box, if the kernel makes its map; otherwise NULL. */
static inline hl_op *hl_made_map_of(const hl_op *place) {
    return place->code == HL_BOX && place->args[place->argc - 1]->type == HAUL_U64 ? place->args[place->argc - 1] : NULL;
}

enum { HL_LISTED_ROWS = 4 };

/* Whether a place, flattened or not, is one that rows_at names. */
static inline bool hl_is_of_rows(const hl_op *place) {
    return place->code == HL_ROWS_AT || (place->code == HL_BOX && place->view->rank == 2 && place->argc > HL_LISTED_ROWS);
}

/* Whether either end of a bulk or tensor op is such a place. */
static inline bool hl_moves_rows(const hl_op *op) { return hl_is_of_rows(op->args[0]) || hl_is_of_rows(op->args[1]); }

/* How many im2col offsets follow the coordinates of a place, if it is a box. */
static inline uint32_t hl_offsets_of_box(const hl_op *place) {
    return place->code == HL_BOX && !hl_made_map_of(place) && !hl_is_of_rows(place) ? place->argc - place->view->rank : 0;
}

/* One entry of an asm's constraints. */
typedef struct hl_constraint {
    bool is_output;
    char letter; /* a digit ties an operand to that output */
} hl_constraint;

/* Reads the entry at `*cursor` and moves past it. False at the end, or where the entry is malformed. */
bool hl_next_constraint(const char **cursor, hl_constraint *out);
/* The letter itself, or for a digit that of the asm's output which it names. */
char hl_register_class(const hl_op *op, char letter);
/* Whether an asm leaves all of its results in AMD's scalar registers. */
bool hl_has_scalar_outputs(const hl_op *op);

/* Checks a whole kernel: each op, the scope of each operand, and the placing of jumps. */
void hl_verify(haul_kernel *k, hl_arena *scratch);

#endif
