/* The IR: a tree of regions that hold ops in order. An op is the value it computes, and is defined once. What changes over time
 * lives in variables (var, get, set), so an op can be moved or copied without rewiring any loop or branch. One arena owns it all.
 */
#ifndef HL_IR_IR_H
#define HL_IR_IR_H

#include "base/arena.h"
#include "base/letters.h"
#include "haul/builder.h"
#include "haul/bulk.h"
#include "ir/op_table.h"
#include "layout/layout.h"

typedef struct haul_value hl_op;

enum { HL_MAX_OPS = 1 << 20, HL_MAX_NESTING = 64, HL_MAX_OPERANDS = 1 << 16 };

typedef enum hl_space {
    HL_SPACE_GLOBAL,
    HL_SPACE_SHARED,
    HL_SPACE_LOCAL,
    HL_SPACE_TENSOR_MAP,
    HL_SPACE_ACCUMULATOR,
    HL_SPACE_PEER, /* the shared memory of some block of the cluster. Its root is this block's own array */
    HL_SPACE_TENSOR_MEMORY
} hl_space;

/* What is known of a view while the kernel is built. A place has that of the view it lies in. */
typedef struct hl_view {
    hl_space space;
    haul_type element;
    haul_access access;
    uint32_t rank;
    int64_t shape[HAUL_MAX_RANK]; /* or HAUL_DYNAMIC */
    /* The dimension along which runs lie, or -1 if none can. */
    int32_t run_dim;
    /* The param, shared, shared_dynamic, local or view_at that it came from. Once views are flattened a view_at is gone, and
     * serves only to tell its places from others. */
    hl_op *root;
    bool is_raw;    /* see HL_RAW */
    uint8_t policy; /* a haul_cache_policy */
    uint8_t alike;  /* on AMD: the cluster's blocks, if each makes the same copies from it; otherwise 0 */
} hl_view;

/* This block's, or a peer's. */
static inline bool hl_is_in_shared(const hl_view *view) { return view->space == HL_SPACE_SHARED || view->space == HL_SPACE_PEER; }

/* What is known of a tile value, of a tile of places, or of the tile that an op with no result works on. */
typedef struct hl_tile {
    haul_type element;
    uint32_t rank;
    hl_index shape;
    const hl_layout *layout; /* NULL until a pass has chosen it */
} hl_tile;

typedef enum hl_fold_kind { HL_REDUCES, HL_SCANS, HL_SCANS_BACK } hl_fold_kind;

enum { HL_MAX_SPATIAL = HAUL_MAX_RANK - 2 };

/* How an im2col map walks through its images, as in haul_im2col_options. */
typedef struct hl_im2col {
    uint32_t spatial; /* dimensions; 0 for a tiled map */
    int32_t lower[HL_MAX_SPATIAL], upper[HL_MAX_SPATIAL];
    uint32_t strides[HL_MAX_SPATIAL];
} hl_im2col;

/* How a tensor map moves boxes. Dimensions are in the view's order, outermost first. */
typedef struct hl_box {
    int64_t shape[HAUL_MAX_RANK]; /* for im2col, ones and then the pixels and the channels */
    hl_im2col im2col;
    haul_tensor_map_options options; /* with element strides of 0 made 1 */
} hl_box;

typedef struct hl_param {
    haul_param_info info;
    hl_loc loc;
    uint32_t index;
    /* What a launch checks, beyond the constant extents and strides in `info`. */
    uint32_t align; /* of the first element, in bytes */
    int64_t dim_multiple[HAUL_MAX_RANK], stride_multiple[HAUL_MAX_RANK];
    bool offsets_fit; /* see haul_assume_offsets_fit */
    hl_loc run_loc;   /* the op whose run made the last stride 1, if the user did not state it */
    hl_box box;       /* of a tensor map */
} hl_param;

enum { HL_LINE_BYTES = 128, HL_TWISTS = 7, HL_TABLE_ALIGNMENT = 16 };

/* A shared or local array. */
typedef struct hl_array {
    const char *name;
    hl_loc loc;
    haul_type element;
    uint32_t rank;
    int64_t shape[HAUL_MAX_RANK]; /* HAUL_DYNAMIC for shared_dynamic */
    bool has_layout;              /* the user stated the next two */
    haul_swizzle swizzle;
    uint32_t padding;
    bool may_twist; /* haul chose the swizzle */
    bool is_twisted;
    uint8_t twists[HL_TWISTS]; /* see hl_twist_of */
    /* For the engines: the inner dimensions that one copy spans, and what each such slot must be aligned to, or 0. */
    uint32_t slot_rank, slot_alignment;
    bool slides; /* "slide tiles" made it, and a load may fill a band of its rows */
    /* From the layout pass. An element lies at the sum of index * stride, but for a swizzled array. There, rows longer than
     * the span are cut into panels one span wide, `panel_stride` apart, and then each byte moves as hl_swizzled says. */
    int64_t strides[HAUL_MAX_RANK], panel_stride; /* in elements */
    uint32_t offset, bytes, align;                /* `bytes` is 0 for shared_dynamic, which lies last */
    bool is_overlaid;    /* it has its offset already, in a stretch from 0 on whose bytes arrays take in turn */
    uint32_t first_copy; /* of a local array in an unrolled loop: the id of an op whose memory all the trips share, or 0 */
    bool is_on_stack;    /* a local array that the report has said so of */
} hl_array;

/* Sets the strides, `bytes` and `align`. If `is_flat`, a swizzle of haul's choice does not cut rows into panels. */
void hl_measure_array(hl_array *array, bool is_flat);
/* A swizzle exchanges the 16-byte pieces of each line of 128 bytes: bit `bit` of the line's number flips these bits of a byte's
 * offset. Unless the array is twisted, byte o so moves to o ^ (o / 128 % (span / 16) * 16), as the tensor engine has it. */
uint32_t hl_twist_of(const hl_array *array, uint32_t bit);
int64_t hl_swizzled(const hl_array *array, int64_t offset);
/* The bytes after which the pattern repeats. */
int64_t hl_swizzle_period(const hl_array *array);
/* Where an element of a measured array lies before the swizzle, in bytes. */
int64_t hl_offset_in(const hl_array *array, hl_index index);
static inline bool hl_arrays_overlap(const hl_array *a, const hl_array *b) {
    return a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

/* Where an accumulator lies, if that is in tensor memory. Its columns there are counted in cells. */
typedef struct hl_home {
    hl_op *memory;    /* which accumulators whose lives do not meet may share */
    uint32_t operand; /* its index in its product */
    uint32_t columns; /* of each of its parts, which lie `stride` apart */
    uint32_t parts, stride;
    hl_op *turn;    /* if the memory has two slots for it, a variable whose lowest bit is the current one; otherwise NULL */
    hl_op *staging; /* of scales: the shared array [2 slots x copies, 32, 4] that they are copied from, four columns at a time */
    bool is_shared;
    bool is_contested; /* and its cells are other warps' in another of those accumulators */
} hl_home;

typedef struct hl_region {
    hl_op *first, *last;
    hl_op *owner; /* NULL for the kernel's body */
    uint32_t depth;
} hl_region;

/* Marks that passes leave for the lowering. */
enum {
    /* An ordinary global access that an inferred wait counts, so it must stay exactly one instruction, where it is. */
    HL_MARK_COUNTED = 1 << 0,
    /* A load of read-only memory at an address that the whole wave shares, which AMD's scalar unit does outside vmcnt. */
    HL_MARK_SCALAR = 1 << 1,
    /* A barrier that must use the target's own fences to order global memory, although they drain the copies. */
    HL_MARK_FENCES_GLOBAL = 1 << 2,
    /* The user did not write it: a pass did. */
    HL_MARK_PLACED = 1 << 3,
    /* A signed add, subtract or multiply that cannot overflow; a shift whose count is below the width; a `for`
     * that runs at least once; a tensor load whose box does not cross the view's start; a wait whose parity is 0 or 1. */
    HL_MARK_IN_RANGE = 1 << 4,
    /* While a kernel is built: an op has used this parameter or array, so nothing more can be stated of it. */
    HL_MARK_USED = 1 << 5,
    /* A product whose waves meet once they have read its operands, and then multiply ahead of the other waves. */
    HL_MARK_IN_TURN = 1 << 6,
    /* A variable that wgmma sums into or multiplies by. It stays in the same registers, which nothing touches but its own gets
       and sets. */
    HL_MARK_RESIDENT = 1 << 7,
    /* While a kernel is built: a constant that takes the type of what it meets. build/literal.c has the rest. */
    HL_MARK_LITERAL = 1 << 8,
    /* Of a `for`: it counts up; and the step past its last trip does not overflow. */
    HL_MARK_ASCENDS = 1 << 9,
    HL_MARK_LAST_STEP_FITS = 1 << 10,
    /* A tile copy or a product that goes on after its op, which yields a token for that. */
    HL_MARK_ASYNC = 1 << 11,
    /* Part of a ring's own protocol. It says nothing of the user's accesses, and holds for the producer too. */
    HL_MARK_OF_RING = 1 << 12,
    /* An `if true` round statements in which threads wait for each other. No barrier may be placed inside it. */
    HL_MARK_WHOLE = 1 << 13,
    /* A product that starts from zero, whatever its sums held; an accumulator or a variable whose first value nothing reads. */
    HL_MARK_FRESH = 1 << 14,
    /* An atomic sum that need not keep subnormals. */
    HL_MARK_MAY_FLUSH = 1 << 15,
    /* A tile store that carries on from the one before, with another piece of the same tile. */
    HL_MARK_NEXT_PIECE = 1 << 16,
    /* A place that was an element of a tile of places. */
    HL_MARK_OF_TILE = 1 << 17,
    /* On a loop: it has only the few trips that its steady twin leaves, so its registers matter more than its speed. */
    HL_MARK_AT_EDGES = 1 << 18,
    /* A product that may drop the low bits of f32 operands. */
    HL_MARK_TF32 = 1 << 19,
    /* An `if` whose condition seldom holds. */
    HL_MARK_RARE = 1 << 24,
    /* Arithmetic that LLVM must not sink past a later branch, which would keep its operands in registers. */
    HL_MARK_STAYS = 1 << 25
};

struct haul_value {
    hl_opcode code;
    haul_type type;
    uint32_t id; /* below the kernel's op_count, for side tables */
    uint32_t marks;
    /* What a walk reads comes first, to share a cache line. */
    hl_region *parent; /* NULL for a leaf */
    hl_op *prev, *next;
    hl_op **args;
    uint32_t argc;
    hl_opcode inner; /* of a map: the op that it applies to each element */
    int64_t attr[HL_MAX_ATTRS];
    const char *name;  /* the user's, or NULL */
    const char **text; /* the strings of an op that has some */
    hl_loc loc;
    const hl_view *view; /* of a view or place */
    const hl_tile *tile;
    union {
        hl_param *param;           /* param */
        hl_array *array;           /* shared, shared_dynamic, local */
        hl_region *regions;        /* if has two, for and loop one */
        struct hl_tile_copy *copy; /* a tile copy that has been planned, and a fill */
        hl_op *literal;            /* const: the last literal that was made with its value */
        hl_home *home; /* accumulator, or NULL for registers; an mma's are those of its operands, until they are held */
    };
    haul_kernel *kernel;
    hl_op *forward; /* what a pass replaced it with */
};

typedef HL_LIST(hl_op *) hl_op_list;

typedef uint32_t hl_code_form;
enum { HL_BITCODE, HL_LLVM_TEXT, HL_PTX_TEXT };

/* Code that the user has linked. A zero follows its bytes. */
typedef struct hl_library {
    const char *name, *bytes;
    size_t size;
    hl_code_form form;
    hl_loc loc;
} hl_library;

enum { HL_MAX_LIBRARIES = 64, HL_MAX_LINKED_BYTES = 16 << 20 };
/* Beside the HAUL_EFFECT_* of a call: they are known; and the function may ask for the block's shape or the launch's state. */
enum { HL_CALL_IS_BOUND = 1 << 8, HL_CALL_READS_LAUNCH = 1 << 9 };

struct haul_kernel {
    hl_arena arena;
    const char *name;
    hl_loc loc;
    hl_region body;
    hl_op_list params;
    hl_op_list shared;             /* shared ops, and the shared_dynamic if there is one */
    uint32_t block[3], cluster[3]; /* a cluster of zeros is not set */
    HL_LIST(hl_library) libraries;
    uint32_t min_blocks, max_registers;
    bool fast_math;
    uint32_t op_count;
    hl_op *token_none;
    hl_op **constants; /* an open hash table, so that equal constants are one op */
    uint32_t constant_count, constant_capacity;
    const hl_op *blamed; /* by hl_reject */
};

/* NULL when memory runs out. Its arena throws through `escape`. */
haul_kernel *hl_kernel_create(hl_escape *escape);
/* Fills the fresh kernel `to` with a copy that shares nothing with `from`. */
void hl_kernel_copy(haul_kernel *to, const haul_kernel *from);
static inline uint32_t hl_block_threads(const haul_kernel *k) { return k->block[0] * k->block[1] * k->block[2]; }
/* 0 if the cluster is not set. */
static inline uint32_t hl_cluster_blocks(const haul_kernel *k) { return k->cluster[0] * k->cluster[1] * k->cluster[2]; }

/* An op that lies in no region yet. With NULL `args`, the caller fills them in. */
hl_op *hl_op_create(haul_kernel *k, hl_opcode code, haul_type type, uint32_t argc, hl_op *const *args);
/* `before` is NULL for the region's end. */
void hl_op_insert(hl_region *region, hl_op *before, hl_op *op);
void hl_op_remove(hl_op *op);
/* Empties `from` into `to`. */
void hl_move_ops(hl_region *from, hl_region *to, hl_op *before);

hl_op *hl_int(haul_kernel *k, haul_type type, int64_t value); /* also the bits of a float */
hl_op *hl_real(haul_kernel *k, haul_type type, double value);
hl_op *hl_token_none(haul_kernel *k);
static inline bool hl_is_const(const hl_op *op) { return op->code == HL_CONST; }
static inline bool hl_is_int(const hl_op *op, int64_t value) { return hl_is_const(op) && op->attr[0] == value; }

/* The type of each of a tile's elements; for any other value, its own. */
static inline haul_type hl_element_of(const hl_op *op) { return op->type == HAUL_TILE ? op->tile->element : op->type; }
/* Whether a value is a tile of numbers or of places. An accumulator is neither. */
static inline bool hl_is_tile(const hl_op *op) { return op->tile && (op->type == HAUL_TILE || op->type == HAUL_PLACE); }
bool hl_same_shape(const hl_tile *a, const hl_tile *b);
/* Past HAUL_MAX_TILE it stops counting. */
int64_t hl_tile_elements(const hl_tile *tile);
/* The 32-bit registers that each thread needs for a tile that has its layout. */
int64_t hl_tile_registers(const hl_tile *tile);
/* A tile's shape as that of an accumulator, with no root. */
hl_view hl_view_of_tile(const hl_tile *tile);
/* In the kernel's arena, with no layout. */
const hl_tile *hl_new_tile(haul_kernel *k, haul_type element, uint32_t rank, const int64_t *shape);

/* What an op does to each element: its own code, unless it is a map. */
static inline hl_opcode hl_applied(const hl_op *op) { return op->code == HL_MAP ? op->inner : op->code; }
static inline const char *hl_op_name(const hl_op *op) { return hl_op_table[hl_applied(op)].name; }
/* Whether an op runs code that haul cannot see into. */
static inline bool hl_is_escape(const hl_op *op) { return op->code == HL_ASM || op->code == HL_INTRINSIC || op->code == HL_CALL; }
/* Of a map or an escape. Any other op has its row's. */
uint32_t hl_own_effects(const hl_op *op);
static inline uint32_t hl_effects(const hl_op *op) {
    return op->code == HL_MAP || hl_is_escape(op) ? hl_own_effects(op) : hl_op_table[op->code].effects;
}
static inline bool hl_is_pure(const hl_op *op) { return !(hl_effects(op) & HL_IS_IMPURE); }
/* Whether the accesses at a place are to displace little from the caches. */
static inline bool hl_streams(const hl_op *place) {
    return place->view->policy == HAUL_EVICT_FIRST || place->view->policy == HAUL_NO_ALLOCATE;
}
/* A bulk or tensor op's own, or else that of its global place. */
haul_cache_policy hl_bulk_policy(const hl_op *op);
static inline bool hl_is_noinline(const hl_op *op) { return op->code == HL_IF && op->args[0]->code == HL_NOINLINE; }
static inline bool hl_is_dot(const hl_op *op) { return op->code == HL_DOT || op->code == HL_DOT_SCALED; }
/* The sums that a dot starts from, or NULL. */
static inline hl_op *hl_sums_of(const hl_op *dot) { return dot->argc % 2 ? dot->args[dot->argc - 1] : NULL; }
static inline bool hl_is_send(const hl_op *op) { return op->code >= HL_SEND && op->code <= HL_BULK_SEND_REDUCE; }
static inline bool hl_is_bulk_send(const hl_op *op) { return op->code == HL_BULK_SEND || op->code == HL_BULK_SEND_REDUCE; }
static inline hl_op *hl_mbarrier_of_send(const hl_op *send) { return send->args[2 + hl_is_bulk_send(send)]; }
/* Whether an op's first operand lies in a peer's shared memory. */
static inline bool hl_is_on_peer(const hl_op *op) {
    return op->argc && op->args[0]->view && op->args[0]->view->space == HL_SPACE_PEER;
}
static inline bool hl_is_in_cells(const hl_op *op) { return op->code == HL_ACCUMULATOR && op->home; }
static inline bool hl_sums_in_cells(const hl_op *op) { return op->code == HL_MMA && hl_is_in_cells(op->args[0]); }
static inline bool hl_uses_tensor_memory(const hl_op *op) {
    return op->code >= HL_TENSOR_MEMORY && op->code <= HL_MBAR_ARRIVE_AFTER_PRODUCTS;
}
static inline bool hl_is_loop(const hl_op *op) { return op->code == HL_FOR || op->code == HL_LOOP; }
static inline uint32_t hl_region_count(const hl_op *op) { return op->code == HL_IF ? 2 : hl_is_loop(op); }
static inline bool hl_is_element_loop(const hl_op *op) {
    return op->code == HL_FOR && hl_is_int(op->args[0], 0) && hl_is_int(op->args[2], 1) && op->args[1]->code == HL_ELEMENT_COUNT;
}
static inline void hl_make_async(hl_op *op) {
    op->marks |= HL_MARK_ASYNC;
    op->type = HAUL_TOKEN;
}
/* Each variable that an op assigns or holds on to, and NULL past the last. */
static inline hl_op *hl_assigned_variable(const hl_op *op, uint32_t index) {
    uint32_t at = index + (op->code == HL_WGMMA && op->args[1]->code == HL_VAR ? 1 : 2);
    if (op->code == HL_WGMMA) return at < op->argc ? op->args[at] : NULL;
    return op->code == HL_SET && index == 0 ? op->args[0] : NULL;
}
/* Whether control cannot reach the region's end. */
bool hl_region_jumps(const hl_region *region);
/* Whether `inner` is `outer` or lies within it. */
bool hl_region_within(const hl_region *inner, const hl_region *outer);
/* The region in which an op's value can be used; NULL for a leaf. */
static inline hl_region *hl_scope_of(const hl_op *op) { return op->code == HL_FOR ? op->regions : op->parent; }
/* Whether an if or a loop has an op of this kind in it, at any depth. */
bool hl_holds_op(const hl_op *construct, hl_opcode code);
static inline bool hl_is_kept_whole(const hl_op *op) { return op->code == HL_IF && op->marks & HL_MARK_WHOLE; }
/* Whether an op is the `if` of one of the user's roles. */
static inline bool hl_is_role(const hl_op *op) {
    return op->code == HL_IF && op->args[0]->code == HL_ROLE && !(op->args[0]->marks & HL_MARK_PLACED);
}
static inline bool hl_is_producer(const hl_op *op) {
    return op->code == HL_IF && op->args[0]->code == HL_ROLE && !hl_is_role(op);
}
/* The user's role around a region, or NULL. */
hl_op *hl_role_around(const hl_region *region);
/* The threads that run a region's tile ops together: a role's, or else the block's. */
uint32_t hl_team_threads(const haul_kernel *k, const hl_region *region);
/* The innermost loop around a region, or NULL. */
hl_op *hl_loop_around(const hl_region *region);
/* The queue that an op issues into, commits or waits on by count; none for the rest. */
hl_queue hl_queue_of(const hl_op *op);
/* The trips of a `for` whose bounds are constant, if it runs to its end; otherwise -1. */
int64_t hl_trip_count(const hl_op *loop);

/* The op after `op` in the order of the text, entering regions, or NULL at the end of `within`. The second is the faster. */
hl_op *hl_walk_across(const hl_op *op, const hl_region *within);
static inline hl_op *hl_walk_next(const hl_op *op, const hl_region *within) {
    return op->next && !hl_region_count(op) ? op->next : hl_walk_across(op, within);
}

#define HL_EACH(op, region) for (hl_op *op = (region)->first; op; op = op->next)
#define HL_WALK(op, region) for (hl_op *op = (region)->first; op; op = hl_walk_next(op, region))

/* The swizzle that a view or place is subject to. */
static inline haul_swizzle hl_swizzle_of(const hl_op *view) {
    return hl_is_in_shared(view->view) && !view->view->is_raw ? view->view->root->array->swizzle : 0;
}

/* Whether a launch can compute the op on the host, given its operands. */
bool hl_is_launch_step(const hl_op *op);
/* Whether a launch can compute the value on the host. `culprit` gets the op that prevents it. */
bool hl_is_launch_value(const hl_op *op, hl_arena *scratch, const hl_op **out_culprit);
/* The same for every op in the kernel's regions, by id. */
const bool *hl_launch_values(const haul_kernel *k, hl_arena *scratch);

/* For messages, in the kernel's arena: "'x'" or "the add of line 7"; and "line 7", or "other.c:7" if that is not `from`'s file.
 */
const char *hl_describe(const hl_op *op);
const char *hl_describe_loc(haul_kernel *k, hl_loc loc, hl_loc from);
/* Throws "<op's name>: <message>" at the op's line. */
_Noreturn void hl_reject(const hl_op *op, haul_status status, const char *format, ...) HL_PRINTF(3, 4);
#define HL_WRONG(op, ...) hl_reject(op, HAUL_ERROR_KERNEL, __VA_ARGS__)

#endif
