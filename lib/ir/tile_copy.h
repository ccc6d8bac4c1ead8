/* A tile copy, and the plan for it that its op carries from "plan copies" on. */
#ifndef HL_IR_TILE_COPY_H
#define HL_IR_TILE_COPY_H

#include "haul/target.h"
#include "haul/tile.h"
#include "ir/ir.h"
#include "target/target.h"

enum {
    HL_ENGINE_UNIT = 16,
    HL_WARPGROUP = 128,
    HL_SWIZZLE_ROWS = 8,
    HL_MAX_SLICES = 4,
    HL_MBARRIER_ENGINES = HAUL_ENGINE_BULK | HAUL_ENGINE_TENSOR
};

/* What is known of a tile copy's global end, along each dimension of its view. */
typedef struct hl_window {
    uint32_t rank;
    uint32_t alignment; /* of the tile's first element, in bytes */
    struct hl_window_dim {
        uint32_t stride_alignment; /* in bytes */
        bool is_contiguous;
        int64_t stride;          /* in bytes, if it is a constant above 0; otherwise 0 */
        uint32_t edge_zeros;     /* the low zero bits of the distance from the origin to the far edge */
        bool may_precede;        /* the origin may lie before the near edge */
        bool may_straddle_start; /* and part of the tile still lie inside */
        bool starts_inside;      /* the origin is certainly before the far edge */
        bool ends_inside;        /* so is the whole tile */
        int64_t farthest;        /* a bound on the tile's far end, if that is not negative and fits an i32; otherwise 0 */
        bool may_be_long;        /* the tile may lie inside the view, but past what 32-bit coordinates reach */
        uint32_t root_dim;
    } dims[HAUL_MAX_RANK];
    const char *unmappable; /* why no tensor map of the parameter can reach the view, or NULL */
    const char *unmakeable; /* why a map that the kernel makes cannot either, or NULL */
    bool may_miss;          /* an index that the view was fixed at may lie outside its parent, and then so does the whole tile */
    bool is_cut; /* it is a reshape of a slice that may not lie inside its parent. Such an edge is a multiple of `alignment` */
} hl_window;

/* How the tensor engine keeps to an edge of a slice. */
typedef enum hl_edge { HL_EDGE_CLEAR, HL_EDGE_TESTED, HL_EDGE_CROPPED, HL_EDGE_MADE } hl_edge;

typedef struct hl_tile_copy {
    bool loads;
    hl_window window;
    haul_engine engine;
    /* Threads take pieces of `piece` elements, and neighbours take neighbours along the tile's `fast_dim`. In a load that
     * transposes, a piece is `across` such runs side by side, and otherwise that is 1. */
    uint32_t piece, across, fast_dim;
    /* In such a load, neighbours first take `lead` pieces across, then `stripe` along the fast dimension, and then the rest
     * across. */
    uint32_t lead, stripe;
    /* For a pipelined load that waits for a trip in registers, a number of its own; otherwise 0. Its ring has one slot less. */
    uint32_t held;
    bool in_buffer;  /* it takes AMD's buffer form */
    uint32_t map;    /* in the signature */
    uint32_t made;   /* in its made_maps, plus one; or 0. That serves an unmappable view, or the tiles across an HL_EDGE_MADE */
    uint32_t shares; /* the blocks that each fetch a part and multicast it, or 1 */
    uint32_t alike;  /* on AMD: the blocks that each ask for all of it, which is then fetched once; or 0 */
    uint32_t group;  /* pipelined loads with the same number are issued and awaited together; 0 for any other copy */
    bool by_producer;
    bool for_issuer;         /* the issuer awaits its group, and releases it */
    bool for_issuer_alone;   /* and the consumers do neither */
    haul_atomic_op combines; /* or 0, for a load or a plain store */
    bool may_flush;
    uint32_t unlisted; /* one more than the row that stands for those past the end of its list; or 0, if none does */
    uint8_t edges[HAUL_MAX_RANK][HL_MAX_SLICES][2]; /* by the parameter's dimension, the slice along it, and near or far */
} hl_tile_copy;

static inline bool hl_is_tile_load(const hl_op *op) { return op->code == HL_LOAD_TILE || op->code == HL_GATHER_TILE; }
static inline bool hl_is_tile_store(const hl_op *op) {
    return op->code == HL_STORE_TILE || op->code == HL_COMBINE_TILE || op->code == HL_SCATTER_TILE;
}
/* Whether a tile copy's third operand is a list of its rows. */
static inline bool hl_lists_rows(const hl_op *op) { return op->code == HL_GATHER_TILE || op->code == HL_SCATTER_TILE; }
static inline bool hl_is_tile_copy(const hl_op *op) { return hl_is_tile_load(op) || hl_is_tile_store(op); }
static inline hl_op *hl_array_loaded_by(const hl_op *load) { return load->args[0]->view->root; }

bool hl_can_reduce(hl_opcode code, int64_t how, haul_type type);

/* Whether threads may have to fill the end of a bulk load's tile. */
static inline bool hl_may_be_ragged(const hl_tile_copy *copy) {
    for (uint32_t d = 0; d < copy->window.rank; d++)
        if (copy->window.dims[d].may_precede || !copy->window.dims[d].ends_inside) return true;
    return copy->window.may_miss;
}

/* Whether a planned load, or a fill, may have to put something other than zeros into its tile. */
bool hl_needs_fill(const hl_op *load);
/* Whether it could take the buffer form, if its strides are not negative and its tile spans less than 2 GiB. */
bool hl_suits_buffer(const hl_target *target, const hl_op *load);

/* Whether threads write into a load's tile, themselves or by their own copies. */
static inline bool hl_threads_fill(const hl_tile_copy *copy) {
    return !(copy->engine & HL_MBARRIER_ENGINES) || (copy->engine == HAUL_ENGINE_BULK && hl_may_be_ragged(copy));
}

#endif
