#include "ir/algebra.h"

#include "ir/fold.h"

hl_op *hl_fold_op(haul_kernel *k, hl_opcode code, haul_type type, hl_op *const *args) {
    int64_t operands[3] = {0}, result;
    if (!hl_is_const(args[0])) return NULL;
    for (uint32_t i = 0, count = hl_fixed_operands(code); i < count; i++) {
        if (!hl_is_const(args[i])) return NULL;
        operands[i] = args[i]->attr[0];
    }
    return hl_fold(code, type, args[0]->type, operands, &result) ? hl_int(k, type, result) : NULL;
}

hl_op *hl_known_lane(hl_op *vector, uint32_t lane) {
    while (vector->code == HL_INSERT && vector->attr[0] != lane) vector = vector->args[0];
    if (!hl_is_vector(vector->type)) return vector;
    switch (vector->code) {
    case HL_CONST: return hl_int(vector->kernel, hl_scalar(vector->type), vector->attr[0]);
    case HL_PACK: return vector->args[lane];
    case HL_SPLAT: return vector->args[0];
    case HL_INSERT: return vector->args[1];
    default: return NULL;
    }
}

static bool is_all_ones(const hl_op *op) { return hl_is_int(op, hl_wrap(op->type, UINT64_MAX)); }

static hl_op *simplify_sum(hl_emitter *e, hl_opcode code, hl_op *x, hl_op *y) {
    if (hl_is_int(y, 0)) return x;
    if (code == HL_SUB && x == y) return hl_int(e->k, x->type, 0);
    if (code == HL_SUB && hl_is_const(y)) return hl_binary(e, HL_ADD, x, hl_unary(e, HL_NEG, y));
    if (code == HL_SUB && x->code == HL_ADD && (x->args[0] == y || x->args[1] == y)) return x->args[x->args[0] == y];
    if (hl_with_constant(x, HL_ADD) && hl_is_const(y))
        return hl_binary(e, HL_ADD, x->args[0], hl_binary(e, HL_ADD, x->args[1], y));
    if (hl_with_constant(x, HL_ADD)) return hl_binary(e, HL_ADD, hl_binary(e, code, x->args[0], y), x->args[1]);
    if (hl_with_constant(y, HL_ADD)) return hl_binary(e, code, hl_binary(e, code, x, y->args[0]), y->args[1]);
    return NULL;
}

static hl_op *simplify_product(hl_emitter *e, hl_op *x, hl_op *y) {
    if (!hl_is_const(y)) return NULL;
    if (hl_is_int(y, 0)) return y;
    if (hl_is_int(y, 1)) return x;
    if (hl_with_constant(x, HL_MUL)) return hl_binary(e, HL_MUL, x->args[0], hl_binary(e, HL_MUL, x->args[1], y));
    if (!hl_with_constant(x, HL_ADD)) return NULL;
    hl_op *scaled = hl_binary(e, HL_MUL, x->args[0], y);
    return hl_binary(e, HL_ADD, scaled, hl_binary(e, HL_MUL, x->args[1], y));
}

static hl_op *simplify_quotient(hl_emitter *e, hl_opcode code, hl_op *x, hl_op *y) {
    if (hl_is_int(y, 1)) return code == HL_DIV ? x : hl_int(e->k, x->type, 0);
    if (!hl_is_unsigned(x->type) || !hl_is_const(y) || !hl_is_power_of_two(y->attr[0])) return NULL;
    return code == HL_DIV ? hl_binary_int(e, HL_SHR, x, hl_trailing_zeros((uint64_t)y->attr[0]))
                          : hl_binary_int(e, HL_AND, x, y->attr[0] - 1);
}

static hl_op *simplify_shift(hl_emitter *e, hl_opcode code, hl_op *x, hl_op *y) {
    if (!hl_is_const(y)) return NULL;
    int64_t count = y->attr[0] & (hl_bits(x->type) - 1);
    if (code == HL_SHL) return hl_binary_int(e, HL_MUL, x, (int64_t)((uint64_t)1 << count));
    if (hl_with_constant(x, HL_SHR) && x->args[1]->attr[0] + count < hl_bits(x->type) && x->args[1]->attr[0] >= 0)
        return hl_binary_int(e, HL_SHR, x->args[0], x->args[1]->attr[0] + count);
    return count ? NULL : x;
}

static hl_op *simplify_logic(hl_emitter *e, hl_opcode code, hl_op *x, hl_op *y) {
    if (x == y) return code == HL_XOR ? hl_int(e->k, x->type, 0) : x;
    if (hl_is_int(y, 0)) return code == HL_AND ? y : x;
    if (is_all_ones(y) && code != HL_XOR) return code == HL_AND ? x : y;
    if (hl_is_const(y) && hl_with_constant(x, code)) return hl_binary(e, code, x->args[0], hl_binary(e, code, x->args[1], y));
    return NULL;
}

static hl_op *simplify_not(hl_emitter *e, hl_op *x) {
    static const hl_opcode opposites[][2] = {{HL_EQ, HL_NE}, {HL_LT, HL_GE}, {HL_GT, HL_LE}};
    if (x->code == HL_NOT) return x->args[0];
    for (size_t i = 0; i < HL_COUNT(opposites); i++)
        for (int side = 0; side < 2; side++)
            if (x->code == opposites[i][side] && !hl_is_float(x->args[0]->type))
                return hl_binary(e, opposites[i][!side], x->args[0], x->args[1]);
    return NULL;
}

static hl_op *simplify_conversion(hl_emitter *e, haul_type type, hl_op *x) {
    if (type == x->type) return x;
    if (!hl_is_integer(type) || !hl_is_integer(x->type)) return NULL;
    bool narrows = hl_bits(type) <= hl_bits(x->type);
    if (x->code == HL_CONVERT && hl_is_integer(x->args[0]->type)) {
        haul_type first = x->args[0]->type;
        bool kept_value = hl_bits(first) < hl_bits(x->type) && (hl_is_unsigned(first) || hl_is_signed(x->type));
        if (narrows || kept_value) return hl_convert(e, type, x->args[0]);
    }
    if (narrows && (hl_with_constant(x, HL_ADD) || hl_with_constant(x, HL_MUL))) {
        hl_op *narrowed = hl_convert(e, type, x->args[0]);
        return hl_binary(e, x->code, narrowed, hl_convert(e, type, x->args[1]));
    }
    return NULL;
}

static hl_op *simplify_integer(hl_emitter *e, hl_opcode code, haul_type type, hl_op **args) {
    switch (code) {
    case HL_ADD:
    case HL_SUB: return simplify_sum(e, code, args[0], args[1]);
    case HL_MUL: return simplify_product(e, args[0], args[1]);
    case HL_DIV:
    case HL_REM: return simplify_quotient(e, code, args[0], args[1]);
    case HL_SHL:
    case HL_SHR: return simplify_shift(e, code, args[0], args[1]);
    case HL_AND:
    case HL_OR:
    case HL_XOR: return simplify_logic(e, code, args[0], args[1]);
    case HL_NOT: return simplify_not(e, args[0]);
    case HL_MIN:
    case HL_MAX: return args[0] == args[1] ? args[0] : NULL;
    case HL_EQ:
    case HL_LE:
    case HL_GE: return args[0] == args[1] ? hl_int(e->k, type, 1) : NULL;
    case HL_NE:
    case HL_LT:
    case HL_GT: return args[0] == args[1] ? hl_int(e->k, type, 0) : NULL;
    default: return NULL;
    }
}

hl_op *hl_apply_algebra(hl_emitter *e, hl_opcode code, haul_type type, hl_op **args) {
    hl_op *folded = hl_fold_op(e->k, code, type, args);
    if (folded) return folded;
    if (hl_op_table[code].effects & HL_IS_COMMUTES && hl_is_const(args[0]) && !hl_is_const(args[1])) {
        hl_op *constant = args[0];
        args[0] = args[1];
        args[1] = constant;
    }
    switch (code) {
    case HL_SELECT: return hl_is_const(args[0]) ? args[args[0]->attr[0] ? 1 : 2] : args[1] == args[2] ? args[1] : NULL;
    case HL_CONVERT: return simplify_conversion(e, type, args[0]);
    case HL_BITCAST:
        return type == args[0]->type ? args[0] : args[0]->code == HL_BITCAST ? hl_bitcast(e, type, args[0]->args[0]) : NULL;
    default: return hl_is_integer(args[0]->type) || hl_is_bool(args[0]->type) ? simplify_integer(e, code, type, args) : NULL;
    }
}
