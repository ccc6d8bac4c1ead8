#include "pass/tile/products.h"

#include "haul/values.h"
#include "target/cells.h"

haul_type hl_stored_type(const hl_op *product, hl_factor which) {
    const hl_op *operand = hl_operand_of(product, which);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an operand is a view or a tile */
    return operand->view ? operand->view->element : operand->tile->element;
}

hl_factors hl_factors_of(const hl_target *target, const hl_op *product) {
    bool allows_tf32 = product->code == HL_MMA ? product->marks & HL_MARK_TF32 : product->attr[0] & HAUL_DOT_TF32;
    return hl_factors_for(target, hl_stored_type(product, HL_LEFT), hl_stored_type(product, HL_RIGHT), allows_tf32);
}

bool hl_suits_cells(const hl_target *target, const hl_op *product) {
    const hl_op *sums = product->code == HL_MMA ? product->args[0] : product;
    hl_factors factors = hl_factors_of(target, product);
    hl_layout layout;
    return hl_target_has(target, HL_HAS_TENSOR_MEMORY) && factors.types[HL_RIGHT] == hl_stored_type(product, HL_RIGHT) &&
           hl_matrix_instruction_with(target, factors, HL_MATRIX_BY_GROUPS) && sums->tile &&
           hl_cell_sums_layout(sums->tile->shape, hl_team_threads(product->kernel, product->parent) / target->info.warp_size,
                               false, &layout);
}

bool hl_needs_runs_along_k(const hl_target *target, const hl_op *product) {
    hl_factors factors = hl_factors_of(target, product);
    if (hl_suits_cells(target, product)) return factors.in_tf32 || factors.types[0] == HAUL_F4E2M1X2;
    if (factors.in_tf32) return hl_target_has(target, HL_HAS_WGMMA);
    return !factors.by_fma && hl_bits(hl_stored_type(product, HL_RIGHT)) == 8 && !hl_target_has(target, HL_HAS_TRANSPOSING_READS);
}

void hl_set_depths(hl_op *product, int64_t first, int64_t count) { product->attr[2] = first << 32 | count; }
int64_t hl_first_depth(const hl_op *product) { return product->attr[2] >> 32; }

int64_t hl_depth_of(const hl_op *product) {
    const hl_op *right = hl_operand_of(product, HL_RIGHT);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an operand is a view or a tile */
    return product->attr[2] ? product->attr[2] & UINT32_MAX : right->view ? right->view->shape[0] : right->tile->shape.at[0];
}

const hl_matrix_instruction *hl_row_of(const hl_target *target, const hl_op *product) {
    return hl_matrix_instruction_at(target, (uint32_t)product->attr[0]);
}

/* Of the elements that a tile was made from, by a chain of conversions and rearrangements. */
static uint32_t narrowest_bits(const hl_op *tile) {
    uint32_t bits = hl_bits(tile->tile->element);
    for (; hl_applied(tile) == HL_CONVERT || tile->code == HL_PERMUTE || tile->code == HL_REGROUP || tile->code == HL_CUT;
         tile = tile->args[0])
        bits = (uint32_t)hl_min(bits, hl_max(hl_bits(tile->args[0]->tile->element), 8));
    return hl_applied(tile) == HL_FROM_PAIRS ? 4 : bits;
}

/* Where the order of k is free, a left operand that is widened on its way keeps runs that one load of its source brings. */
hl_layout hl_factor_layout_with(const hl_target *target, const hl_op *product, hl_factor which, const hl_layout *held) {
    const hl_matrix_instruction *row = hl_row_of(target, product);
    if (hl_sums_in_cells(product))
        return hl_cell_operand_layout(product->args[0]->tile->layout, hl_depth_of(product),
                                      HL_CELL_BYTES / haul_type_size(hl_stored_type(product, HL_LEFT)));
    bool is_free = row && !(row->flags & HL_MATRIX_FIXED_DEPTH) && !held && hl_is_tile(product->args[1]);
    return hl_operand_layout(row, which, product->args[0]->tile->layout, hl_depth_of(product),
                             is_free ? narrowest_bits(product->args[1]) : hl_bits(hl_stored_type(product, HL_RIGHT)), held);
}

hl_layout hl_factor_layout(const hl_target *target, const hl_op *product, hl_factor which) {
    const hl_tile *held = product->args[1]->tile;
    return hl_factor_layout_with(target, product, which, held ? held->layout : NULL);
}
