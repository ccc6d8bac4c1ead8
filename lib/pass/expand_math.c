/* Finds the ops to expand and splits them into lanes. It needs nothing from other passes, and may run anywhere before lowering.
 */
#include "pass/expand_math.h"

#include "pass/expand_math_parts.h"

static bool converts_float8(const hl_op *op) {
    return op->code == HL_CONVERT && (hl_is_float8(op->type) || hl_is_float8(op->args[0]->type));
}

static hl_op *expand_lane(hl_emitter *e, hl_opcode code, haul_type type, hl_op *x) {
    if (code != HL_CONVERT) return hl_convert(e, type, hl_expand_function(e, code, hl_convert(e, HAUL_F32, x), type == HAUL_F16));
    if (type == x->type) return x;
    return hl_is_float8(type) ? hl_expand_to_float8(e, type, x) : hl_convert(e, type, hl_expand_from_float8(e, x));
}

static hl_op *expand(void *context, hl_emitter *e, hl_op *op) {
    (void)context;
    if (!(hl_effects(op) & HL_IS_EXPANDS) && !converts_float8(op)) return op;
    hl_op *lanes[HAUL_MAX_LANES];
    for (uint32_t lane = 0; lane < hl_lanes(op->type); lane++)
        lanes[lane] = expand_lane(e, op->code, hl_scalar(op->type), hl_extract(e, op->args[0], lane));
    return hl_pack(e, lanes, hl_lanes(op->type));
}

void hl_expand_math(hl_unit *unit) { hl_rewrite(unit->k, expand, NULL); }
