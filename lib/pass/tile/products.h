/* Questions about a product, which is a dot before "lift" and an mma after it. */
#ifndef HL_PASS_TILE_PRODUCTS_H
#define HL_PASS_TILE_PRODUCTS_H

#include "ir/ir.h"
#include "target/matrix.h"

static inline hl_op *hl_operand_of(const hl_op *product, hl_factor which) {
    return product->args[which + (product->code == HL_MMA)];
}
haul_type hl_stored_type(const hl_op *product, hl_factor which);
hl_factors hl_factors_of(const hl_target *target, const hl_op *product);
/* Whether its types and its sums' shape would let it use tensor memory. */
bool hl_suits_cells(const hl_target *target, const hl_op *product);
/* Whether the chip can read this operand well only if it is contiguous along k. */
bool hl_needs_runs_along_k(const hl_target *target, const hl_op *product);

/* A product may take only a stretch of its shared operands' k. An mma's left operand that is a tile is just that stretch. */
void hl_set_depths(hl_op *product, int64_t first, int64_t count);
int64_t hl_first_depth(const hl_op *product);
int64_t hl_depth_of(const hl_op *product);

/* After its factors an mma may have both their scales. Last, one in tensor memory may have a bool, without which it starts from
 * zero. */
static inline bool hl_has_scales(const hl_op *mma) { return mma->argc > 4; }
static inline hl_op *hl_adds_of(const hl_op *mma) { return mma->argc % 2 ? NULL : mma->args[mma->argc - 1]; }

/* The attributes of add_scaled. Unless the first is 0, the parts are below 2^PART_BITS. A part times a left scale then needs up
 * to LOW_BITS bits below the scale's first, where 0 says that f32 has room for those under every scale. */
enum { HL_PART_BITS, HL_LOW_BITS };

/* These need the products chosen. The row is NULL for FMAs. */
const hl_matrix_instruction *hl_row_of(const hl_target *target, const hl_op *product);
/* `held` is as for hl_operand_layout. */
hl_layout hl_factor_layout_with(const hl_target *target, const hl_op *product, hl_factor which, const hl_layout *held);
/* Once the layouts are chosen too. */
hl_layout hl_factor_layout(const hl_target *target, const hl_op *product, hl_factor which);

#endif
