/* Interval and alignment arithmetic for one integer op. */
#include "analysis/facts.h"
#include "haul/tile.h"

__extension__ typedef __int128 wide;

hl_fact hl_any_value(haul_type type) {
    hl_fact fact = {INT64_MIN, INT64_MAX, 0, HL_SAME_IN_BLOCK, true};
    if ((!hl_is_integer(type) && !hl_is_bool(type)) || hl_bits(type) == 64) return fact;
    fact.highest = (INT64_C(1) << (hl_bits(type) - hl_is_signed(type))) - 1;
    fact.lowest = hl_is_signed(type) ? -fact.highest - 1 : 0;
    return fact;
}

static hl_fact between(haul_type type, wide lowest, wide highest, int64_t zeros) {
    hl_fact fact = hl_any_value(type);
    fact.zeros = (uint8_t)hl_min(zeros, 64);
    if (lowest < fact.lowest || highest > fact.highest) return fact;
    return (hl_fact){(int64_t)lowest, (int64_t)highest, fact.zeros, HL_SAME_IN_BLOCK, false};
}

static hl_fact anything_with_zeros(haul_type type, int64_t zeros) { return between(type, (wide)INT64_MIN - 1, 0, zeros); }

static hl_fact product(haul_type type, hl_fact x, hl_fact y) {
    wide corners[] = {(wide)x.lowest * y.lowest, (wide)x.lowest * y.highest, (wide)x.highest * y.lowest,
                      (wide)x.highest * y.highest};
    wide lowest = corners[0], highest = corners[0];
    for (int i = 1; i < 4; i++) {
        if (corners[i] < lowest) lowest = corners[i];
        if (corners[i] > highest) highest = corners[i];
    }
    return between(type, lowest, highest, x.zeros + y.zeros);
}

static hl_fact difference(const hl_op *op, hl_fact x, hl_fact y) {
    const hl_op *rest = op->args[1];
    int64_t zeros = hl_min(x.zeros, y.zeros);
    /* x - x % n lies between x and 0, and is a multiple of n. */
    if (rest->code != HL_REM || rest->args[0] != op->args[0] || !hl_is_signed(op->type))
        return between(op->type, (wide)x.lowest - y.highest, (wide)x.highest - y.lowest, zeros);
    if (hl_is_const(rest->args[1])) zeros = hl_max(zeros, hl_trailing_zeros((uint64_t)rest->args[1]->attr[0]));
    return between(op->type, hl_min(x.lowest, 0), hl_max(x.highest, 0), zeros);
}

/* No quotient is larger than its dividend, and a remainder also has its sign. */
static hl_fact by_any_divisor(const hl_op *op, hl_fact x) {
    wide size = x.highest > -(wide)x.lowest ? x.highest : -(wide)x.lowest;
    if (op->code == HL_REM) return between(op->type, hl_min(x.lowest, 0), hl_max(x.highest, 0), 0);
    return op->code == HL_FLOOR_MOD ? hl_any_value(op->type) : between(op->type, hl_is_signed(op->type) ? -size : 0, size, 0);
}

static hl_fact quotient(const hl_op *op, hl_fact x, hl_fact y) {
    if (y.lowest < 1) return by_any_divisor(op, x);
    int64_t common = hl_min(x.zeros, y.zeros);
    if (op->code == HL_REM)
        return between(op->type, x.lowest < 0 ? 1 - y.highest : 0, hl_min(hl_max(x.highest, 0), y.highest - 1), common);
    if (op->code == HL_FLOOR_MOD) return between(op->type, 0, y.highest - 1, common);
    bool by_power = y.lowest == y.highest && hl_is_power_of_two(y.lowest) && op->code == HL_DIV;
    int64_t lowest = hl_min(x.lowest / y.lowest, x.lowest / y.highest),
            highest = hl_max(x.highest / y.lowest, x.highest / y.highest);
    if (op->code == HL_FLOOR_DIV && x.lowest < 0 && x.lowest < lowest) lowest--;
    if (op->code == HL_CEIL_DIV && x.highest > 0 && x.highest > highest) highest++;
    return between(op->type, lowest, highest, by_power ? x.zeros - common : 0);
}

static hl_fact shift_left(haul_type type, hl_fact x, hl_fact y) {
    if (y.lowest < 0 || y.highest >= hl_min(hl_bits(type), 63))
        return anything_with_zeros(type, x.zeros + (y.lowest == y.highest ? y.lowest & (hl_bits(type) - 1) : 0));
    return product(type, x, (hl_fact){INT64_C(1) << y.lowest, INT64_C(1) << y.highest, (uint8_t)y.lowest, 0, false});
}

static hl_fact shift_right(haul_type type, hl_fact x, hl_fact y, bool ordered) {
    if (y.lowest != y.highest) return ordered ? between(type, hl_min(x.lowest, 0), hl_max(x.highest, 0), 0) : hl_any_value(type);
    int64_t count = y.lowest & (hl_bits(type) - 1), zeros = hl_max(x.zeros - count, 0);
    return ordered ? between(type, x.lowest >> count, x.highest >> count, zeros) : between(type, 0, UINT64_MAX >> count, zeros);
}

static hl_fact logic(const hl_op *op, hl_fact x, hl_fact y) {
    if (op->code == HL_AND) {
        int64_t zeros = hl_max(x.zeros, y.zeros);
        if (x.lowest < 0 && y.lowest < 0) return anything_with_zeros(op->type, zeros);
        return between(op->type, 0, hl_min(x.lowest < 0 ? INT64_MAX : x.highest, y.lowest < 0 ? INT64_MAX : y.highest), zeros);
    }
    if (x.lowest < 0 || y.lowest < 0) return anything_with_zeros(op->type, hl_min(x.zeros, y.zeros));
    uint64_t bits = (uint64_t)(x.highest | y.highest);
    return between(op->type, 0, bits ? UINT64_MAX >> __builtin_clzll(bits) : 0, hl_min(x.zeros, y.zeros));
}

static hl_fact comparison(const hl_op *op, hl_fact x, hl_fact y) {
    bool can_be_less = x.lowest<y.highest, can_be_greater = x.highest> y.lowest;
    bool can_be_equal = x.lowest <= y.highest && x.highest >= y.lowest;
    bool on_less = op->code == HL_LT || op->code == HL_LE || op->code == HL_NE;
    bool on_greater = op->code == HL_GT || op->code == HL_GE || op->code == HL_NE;
    bool on_equal = op->code == HL_EQ || op->code == HL_LE || op->code == HL_GE;
    bool can_hold = (can_be_less && on_less) || (can_be_equal && on_equal) || (can_be_greater && on_greater);
    bool can_fail = (can_be_less && !on_less) || (can_be_equal && !on_equal) || (can_be_greater && !on_greater);
    return between(op->type, !can_fail, can_hold, 0);
}

static hl_fact counter(const hl_op *op, hl_fact begin, hl_fact end, hl_fact step) {
    int64_t zeros = hl_min(begin.zeros, step.zeros), unit = INT64_C(1) << hl_min(hl_min(zeros, end.zeros), 32);
    bool may_descend = hl_is_signed(op->type) && step.lowest < 0, may_ascend = !may_descend || step.highest >= 0;
    int64_t lowest = may_descend && end.lowest < begin.highest ? end.lowest + unit : begin.highest;
    int64_t highest = may_ascend && end.highest > begin.lowest ? end.highest - unit : begin.lowest;
    if (op->marks & HL_MARK_LAST_STEP_FITS) highest = hl_min(highest, hl_any_value(op->type).highest - hl_max(step.lowest, 0));
    if (may_ascend) lowest = hl_min(lowest, begin.lowest);
    if (may_descend) highest = hl_max(highest, begin.highest);
    return between(op->type, lowest, hl_max(highest, lowest), zeros);
}

static hl_fact apply_rule(const hl_op *op, const hl_fact *operands) {
    haul_type type = op->type, from = op->args[0]->type;
    hl_fact x = operands[0], y = operands[op->argc > 1], z = operands[op->argc - 1];
    /* Whether the bounds order the operands as their type does. */
    bool x_ordered = hl_is_signed(from) || x.lowest >= 0, ordered = x_ordered && (hl_is_signed(from) || y.lowest >= 0);
    int64_t common = hl_min(x.zeros, y.zeros);
    switch (op->code) {
    case HL_ADD: return between(type, (wide)x.lowest + y.lowest, (wide)x.highest + y.highest, common);
    case HL_SUB: return difference(op, x, y);
    case HL_NEG: return between(type, -(wide)x.highest, -(wide)x.lowest, x.zeros);
    case HL_MUL: return product(type, x, y);
    case HL_ABS:
        return hl_is_signed(type) ? between(type, 0, x.highest > -(wide)x.lowest ? x.highest : -(wide)x.lowest, x.zeros)
                                  : between(type, x.lowest, x.highest, x.zeros);
    case HL_SHL: return shift_left(type, x, y);
    case HL_SHR: return shift_right(type, x, y, x_ordered);
    case HL_AND:
    case HL_OR:
    case HL_XOR: return logic(op, x, y);
    case HL_POPCOUNT:
    case HL_CLZ:
    case HL_CTZ: return between(type, 0, hl_bits(type), 0);
    case HL_SELECT: return between(type, hl_min(y.lowest, z.lowest), hl_max(y.highest, z.highest), hl_min(y.zeros, z.zeros));
    case HL_CONVERT: return hl_is_bool(type) ? hl_any_value(type) : between(type, x.lowest, x.highest, x.zeros);
    case HL_ASSUME_MULTIPLE: return between(type, x.lowest, x.highest, hl_max(x.zeros, hl_trailing_zeros((uint64_t)op->attr[0])));
    case HL_COMBINE_LANES:
        if (op->attr[0] != HAUL_REDUCE_MIN && op->attr[0] != HAUL_REDUCE_MAX) return anything_with_zeros(type, x.zeros);
        return between(type, x.lowest, x.highest, x.zeros);
    case HL_SPLAT:
    case HL_EXTRACT:
    case HL_SHUFFLE:
    case HL_BROADCAST:
    case HL_UNIFORM: return between(type, x.lowest, x.highest, x.zeros);
    default: break;
    }
    if (!ordered) return op->code == HL_FOR ? anything_with_zeros(type, hl_min(x.zeros, z.zeros)) : hl_any_value(type);
    switch (op->code) {
    case HL_DIV:
    case HL_CEIL_DIV:
    case HL_FLOOR_DIV:
    case HL_FLOOR_MOD:
    case HL_REM: return quotient(op, x, y);
    case HL_MIN: return between(type, hl_min(x.lowest, y.lowest), hl_min(x.highest, y.highest), common);
    case HL_MAX: return between(type, hl_max(x.lowest, y.lowest), hl_max(x.highest, y.highest), common);
    case HL_FOR: return counter(op, x, y, z);
    default: return hl_op_table[op->code].result == HL_RESULT_COMPARE ? comparison(op, x, y) : hl_any_value(type);
    }
}

hl_fact hl_range_rule(const hl_op *op, const hl_fact *operands) {
    bool from_integers = op->argc >= 1 && op->argc <= 3 && (hl_is_integer(op->args[0]->type) || hl_is_bool(op->args[0]->type));
    if (!from_integers || (!hl_is_integer(op->type) && !hl_is_bool(op->type))) return hl_any_value(op->type);
    hl_fact fact = apply_rule(op, operands);
    if (fact.zeros >= hl_bits(op->type)) return (hl_fact){0, 0, 64, HL_SAME_IN_BLOCK, fact.wraps};
    /* The bounds are themselves multiples. */
    int64_t mask = fact.zeros < 62 ? (INT64_C(1) << fact.zeros) - 1 : 0;
    if ((fact.highest & ~mask) >= fact.lowest) {
        fact.highest &= ~mask;
        fact.lowest = (fact.lowest + mask) & ~mask;
    }
    return fact;
}
