#include "pass/tile/fit_scales.h"

#include "target/cells.h"

/* The 4-bit floats that a matrix's rows were taken from, as "map tiles" leaves a from_pairs; or NULL. */
static hl_op *pairs_under(const hl_op *numbers) {
    if (numbers->code != HL_REGROUP || hl_applied(numbers->args[0]) != HL_FROM_PAIRS) return NULL;
    const hl_op *regrouped = numbers->args[0]->args[0];
    if (regrouped->code != HL_REGROUP || !hl_is_real(numbers->tile->element) || numbers->tile->element == HAUL_F8E8M0)
        return NULL;
    const hl_tile *pairs = regrouped->args[0]->tile;
    bool suits = pairs->element == HAUL_F4E2M1X2 && pairs->rank == 2 && pairs->shape.at[0] == numbers->tile->shape.at[0];
    return suits ? regrouped->args[0] : NULL;
}

/* A pair lies along k, so the right operand's were transposed. */
static hl_op *pairs_of(const hl_op *dot, hl_factor which) {
    const hl_op *operand = hl_operand_of(dot, which);
    if (which == HL_LEFT) return pairs_under(operand);
    return operand->code == HL_PERMUTE && operand->attr[0] != operand->attr[1] ? pairs_under(operand->args[0]) : NULL;
}

/* Whether no byte of these 8-bit floats has its sign set. */
static bool has_no_sign(const hl_op *op) {
    enum { SIGN = 0x80 };
    while (op->code == HL_PERMUTE || op->code == HL_REGROUP || op->code == HL_CUT || op->code == HL_FULL ||
           hl_applied(op) == HL_BITCAST)
        op = op->args[0];
    if (hl_bits(hl_element_of(op)) != 8) return false;
    if (hl_is_const(op)) return !(op->attr[0] & SIGN);
    for (uint32_t i = 0; hl_applied(op) == HL_AND && i < 2; i++)
        if (hl_is_const(op->args[i]) && !(op->args[i]->attr[0] & SIGN)) return true;
    return hl_applied(op) == HL_CONVERT && hl_applied(op->args[0]) == HL_ABS && hl_is_float(hl_element_of(op->args[0]));
}

static bool takes_scales(hl_unit *unit, const hl_matrix_instruction *row, const hl_op *dot, int64_t depth) {
    haul_type type = hl_matrix_scale_type(row);
    bool may_have_sign = false;
    if (!type || depth % (row->flags & HL_MATRIX_PICKS_SCALES ? hl_matrix_extent(row, HL_DIM_K) : hl_matrix_scaled_depth(row)))
        return false;
    for (uint32_t side = 0; side < 2; side++) {
        const hl_op *scales = dot->args[2 + side];
        if (hl_is_one(scales)) continue;
        if (hl_element_of(scales) != type || hl_groups_of(dot, side) * hl_matrix_scaled_depth(row) != depth) return false;
        may_have_sign |= row->flags & HL_MATRIX_FINE_SCALES && !has_no_sign(scales);
    }
    if (may_have_sign)
        hl_note(unit, dot->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this product scales each group apart, since %s's instruction takes no negative scale; make the scales as "
                "bitcast(f8e4m3, bytes & 127), or convert them from an abs",
                unit->target->info.name);
    return !may_have_sign;
}

/* "choose products" may yet find a reason against tensor memory. The passes then begin again, with that reason in the unit. */
static bool can_use_cells(hl_unit *unit, const hl_op *dot) {
    const int64_t *shape = dot->tile->shape.at;
    const char *reason = shape[0] != HL_CELL_LANES || shape[1] % 32 ? "they need 128 rows, and a multiple of 32 columns"
                                                                    : unit->cells.against_scales;
    if (reason)
        hl_note(unit, dot->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this product scales each group apart, since its scales cannot go to tensor memory: %s", reason);
    return !reason;
}

static const hl_matrix_instruction *find_row(hl_unit *unit, const hl_op *dot, hl_factors factors, int64_t depth) {
    const hl_matrix_instruction *row;
    for (uint32_t i = 0; (row = hl_matrix_instruction_at(unit->target, i)); i++)
        if (hl_matrix_takes(row, factors) && takes_scales(unit, row, dot, depth)) break;
    return row && row->flags & HL_MATRIX_BY_GROUPS && !can_use_cells(unit, dot) ? NULL : row;
}

static const hl_matrix_instruction *fit_pairs(hl_unit *unit, hl_emitter *e, hl_op *dot) {
    hl_op *left = pairs_of(dot, HL_LEFT), *right = pairs_of(dot, HL_RIGHT);
    if (!left || !right || dot->tile->element != HAUL_F32) return NULL;
    const int64_t shape[] = {right->tile->shape.at[1], right->tile->shape.at[0]};
    const hl_matrix_instruction *row = find_row(unit, dot, (hl_factors){.types = {HAUL_F4E2M1X2, HAUL_F4E2M1X2}}, shape[0]);
    if (!row) return NULL;
    dot->args[0] = left;
    dot->args[1] = HL_EMIT(e, HL_PERMUTE, HAUL_TILE, right);
    dot->args[1]->attr[1] = 1;
    dot->args[1]->tile = hl_new_tile(e->k, HAUL_F4E2M1X2, 2, shape);
    hl_set_depths(dot, 0, shape[0]);
    return row;
}

bool hl_fit_scales(hl_unit *unit, hl_emitter *e, hl_op *dot) {
    const hl_matrix_instruction *row = fit_pairs(unit, e, dot);
    if (!row) row = find_row(unit, dot, hl_factors_of(unit->target, dot), hl_depth_of(dot));
    for (uint32_t side = 0; row && side < 2; side++) {
        hl_op **scales = &dot->args[2 + side];
        haul_type type = hl_matrix_scale_type(row);
        hl_index shape = dot->tile->shape;
        shape.at[!side] = hl_depth_of(dot) / hl_matrix_scaled_depth(row);
        *scales = hl_repeated(e, hl_is_one(*scales) ? hl_real(e->k, type, 1) : *scales, hl_new_tile(e->k, type, 2, shape.at));
    }
    return row != NULL;
}
