/* Arithmetic, comparisons, conversions and vectors. No result is poison, whatever the operands, but for a division by zero. */
#include "lower/lower.h"

const char *hl_mangled(hl_lowering *l, haul_type type) {
    const char *scalar = hl_is_float(type) ? haul_type_name(type) : hl_arena_format(&l->arena, "i%u", hl_bits(type));
    return hl_is_vector(type) ? hl_arena_format(&l->arena, "v%u%s", hl_lanes(type), scalar) : scalar;
}

/* An intrinsic that is overloaded on the op's type, over the op's operands and perhaps a false flag. */
static LLVMValueRef overloaded(hl_lowering *l, const char *name, bool with_flag) {
    LLVMValueRef args[4] = {0};
    uint32_t count = 0;
    for (; count < l->op->argc; count++) args[count] = hl_real_arg(l, count);
    if (with_flag) args[count++] = LLVMConstNull(l->i1);
    return hl_call_named(l, hl_arena_format(&l->arena, "llvm.%s.%s", name, hl_mangled(l, l->op->type)), LLVMTypeOf(args[0]),
                         count, args);
}

LLVMValueRef hl_each_lane(LLVMValueRef scalar, uint32_t lanes) {
    LLVMValueRef all[HAUL_MAX_LANES];
    for (uint32_t i = 0; i < lanes; i++) all[i] = scalar;
    return lanes > 1 ? LLVMConstVector(all, lanes) : scalar;
}

static LLVMValueRef lower_mul_hi(hl_lowering *l, const hl_op *op) {
    uint32_t bits = hl_bits(op->type), lanes = hl_lanes(op->type);
    LLVMTypeRef scalar = LLVMIntTypeInContext(l->context, 2 * bits), wide = lanes > 1 ? LLVMVectorType(scalar, lanes) : scalar;
    LLVMValueRef x = hl_arg_as(l, 0, wide), product = LLVMBuildMul(l->builder, x, hl_arg_as(l, 1, wide), "");
    LLVMValueRef high = LLVMBuildLShr(l->builder, product, hl_each_lane(LLVMConstInt(scalar, bits, false), lanes), "");
    return LLVMBuildTrunc(l->builder, high, hl_llvm_type(l, op->type), "");
}

static LLVMValueRef lower_shift(hl_lowering *l, const hl_op *op) {
    LLVMValueRef count = hl_arg(l, 1), mask = LLVMConstInt(hl_llvm_type(l, hl_scalar(op->type)), hl_bits(op->type) - 1, false);
    if (!(op->marks & HL_MARK_IN_RANGE)) count = LLVMBuildAnd(l->builder, count, hl_each_lane(mask, hl_lanes(op->type)), "");
    return LLVMBuildBinOp(l->builder,
                          op->code == HL_SHL       ? LLVMShl
                          : hl_is_signed(op->type) ? LLVMAShr
                                                   : LLVMLShr,
                          hl_arg(l, 0), count, "");
}

static LLVMValueRef lower_comparison(hl_lowering *l, const hl_op *op) {
    static const struct {
        LLVMRealPredicate real;
        LLVMIntPredicate with_sign, without_sign;
        /* NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): only these rows are read */
    } predicates[] = {
        [HL_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},   [HL_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
        [HL_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT}, [HL_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
        [HL_GT] = {LLVMRealOGT, LLVMIntSGT, LLVMIntUGT}, [HL_GE] = {LLVMRealOGE, LLVMIntSGE, LLVMIntUGE},
    };
    haul_type type = op->args[0]->type;
    if (hl_is_float(type)) return LLVMBuildFCmp(l->builder, predicates[op->code].real, hl_arg(l, 0), hl_arg(l, 1), "");
    return LLVMBuildICmp(l->builder, hl_is_signed(type) ? predicates[op->code].with_sign : predicates[op->code].without_sign,
                         hl_arg(l, 0), hl_arg(l, 1), "");
}

LLVMValueRef hl_saturate(hl_lowering *l, LLVMValueRef x, haul_type from, haul_type to) {
    const char *name = hl_arena_format(&l->arena, "llvm.fpto%ci.sat.%s.%s", hl_is_signed(to) ? 's' : 'u', hl_mangled(l, to),
                                       hl_mangled(l, from));
    return HL_CALL(l, name, hl_llvm_type(l, to), x);
}

static LLVMValueRef lower_conversion(hl_lowering *l, const hl_op *op) {
    LLVMBuilderRef b = l->builder;
    haul_type from = op->args[0]->type, to = op->type;
    LLVMValueRef x = hl_arg(l, 0), zero = LLVMConstNull(LLVMTypeOf(x));
    LLVMTypeRef type = hl_llvm_type(l, to);
    if (hl_is_bool(to))
        return hl_is_float(from) ? LLVMBuildFCmp(b, LLVMRealUNE, x, zero, "") : LLVMBuildICmp(b, LLVMIntNE, x, zero, "");
    if (!hl_is_float(from))
        return !hl_is_float(to) ? hl_arg_as(l, 0, type)
                                : LLVMBuildCast(b, hl_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, type, "");
    /* f32 holds both 16-bit formats, and the back ends convert it everywhere. */
    if (hl_bits(from) == 16) {
        x = hl_widen(l, x, from);
        from = hl_vector(HAUL_F32, hl_lanes(from));
    }
    if (hl_is_float(to)) return LLVMBuildFPCast(b, x, type, "");
    return hl_saturate(l, x, from, to);
}

static LLVMValueRef lower_real(hl_lowering *l, const hl_op *op) {
    LLVMBuilderRef b = l->builder;
    switch (op->code) {
    case HL_ADD: return LLVMBuildFAdd(b, hl_arg(l, 0), hl_real_arg(l, 1), ""); /* a constant comes second */
    case HL_SUB: return LLVMBuildFSub(b, hl_real_arg(l, 0), hl_arg(l, 1), "");
    case HL_MUL: return LLVMBuildFMul(b, hl_arg(l, 0), hl_arg(l, 1), "");
    case HL_DIV: return LLVMBuildFDiv(b, hl_arg(l, 0), hl_arg(l, 1), "");
    case HL_NEG: return LLVMBuildFNeg(b, hl_arg(l, 0), "");
    case HL_MIN: return overloaded(l, "minimumnum", false);
    case HL_MAX: return overloaded(l, "maximumnum", false);
    case HL_ABS: return overloaded(l, "fabs", false);
    case HL_ROUND: return overloaded(l, "roundeven", false);
    case HL_FMA:
    case HL_FLOOR:
    case HL_CEIL:
    case HL_TRUNC:
    case HL_SQRT: return overloaded(l, hl_op_name(op), false);
    case HL_HW_EXP2:
    case HL_HW_LOG2:
    case HL_HW_RSQRT:
    case HL_HW_RCP:
    case HL_HW_SQRT: return HL_CALL(l, l->vendor->approximations[op->code - HL_HW_EXP2], hl_llvm_type(l, op->type), hl_arg(l, 0));
    default: hl_cannot_lower(l);
    }
}

/* Instruction selection would make the shift itself, and then study the operands again. On AMD the passes before it do better
 * with a product. */
static LLVMValueRef lower_product(hl_lowering *l, const hl_op *op) {
    bool fits = op->marks & HL_MARK_IN_RANGE;
    int64_t factor = hl_is_const(op->args[1]) && !hl_is_vector(op->type) ? op->args[1]->attr[0] : 0;
    LLVMValueRef x = hl_arg(l, 0);
    if (l->vendor != &hl_nvptx || !hl_is_power_of_two(factor) || !LLVMIsAInstruction(x))
        return (fits ? LLVMBuildNSWMul : LLVMBuildMul)(l->builder, x, hl_arg(l, 1), "");
    LLVMValueRef shift = LLVMBuildShl(l->builder, x, LLVMConstInt(LLVMTypeOf(x), hl_trailing_zeros((uint64_t)factor), false), "");
    LLVMSetNSW(shift, fits);
    return shift;
}

static LLVMValueRef lower_integer(hl_lowering *l, const hl_op *op) {
    LLVMBuilderRef b = l->builder;
    LLVMValueRef x = hl_arg(l, 0), y = hl_arg(l, op->argc - 1);
    bool with_sign = hl_is_signed(op->type), fits = op->marks & HL_MARK_IN_RANGE;
    switch (op->code) {
    case HL_ADD: return (fits ? LLVMBuildNSWAdd : LLVMBuildAdd)(b, x, y, "");
    case HL_SUB: return (fits ? LLVMBuildNSWSub : LLVMBuildSub)(b, x, y, "");
    case HL_MUL: return lower_product(l, op);
    case HL_DIV: return hl_site(l, LLVMBuildBinOp(b, with_sign ? LLVMSDiv : LLVMUDiv, x, y, ""));
    case HL_REM: return hl_site(l, LLVMBuildBinOp(b, with_sign ? LLVMSRem : LLVMURem, x, y, ""));
    case HL_AND: return LLVMIsNull(x) ? x : LLVMIsNull(y) ? y : LLVMBuildAnd(b, x, y, ""); /* so that on_cpu decides a branch */
    case HL_OR: return LLVMBuildOr(b, x, y, "");
    case HL_XOR: return LLVMBuildXor(b, x, y, "");
    case HL_NOT: return LLVMBuildNot(b, x, "");
    case HL_NEG: return LLVMBuildNeg(b, x, "");
    case HL_SHL:
    case HL_SHR: return lower_shift(l, op);
    case HL_MUL_HI: return lower_mul_hi(l, op);
    case HL_MIN: return overloaded(l, with_sign ? "smin" : "umin", false);
    case HL_MAX: return overloaded(l, with_sign ? "smax" : "umax", false);
    case HL_ABS: return with_sign ? overloaded(l, "abs", true) : x;
    case HL_POPCOUNT: return overloaded(l, "ctpop", false);
    case HL_CLZ: return overloaded(l, "ctlz", true);
    case HL_CTZ: return overloaded(l, "cttz", true);
    case HL_BIT_REVERSE: return overloaded(l, "bitreverse", false);
    default: hl_cannot_lower(l);
    }
}

LLVMValueRef hl_lower_arithmetic(hl_lowering *l, const hl_op *op) {
    LLVMBuilderRef b = l->builder;
    LLVMValueRef vector, rounded = hl_lower_to_bf16(l, op);
    if (rounded) return rounded;
    switch (op->code) {
    case HL_SELECT: return LLVMBuildSelect(b, hl_arg(l, 0), hl_arg(l, 1), hl_arg(l, 2), "");
    case HL_CONVERT: return lower_conversion(l, op);
    case HL_BITCAST: return hl_bitcast_value(l, hl_arg(l, 0), op->args[0]->type, op->type);
    case HL_EXTRACT: return LLVMBuildExtractElement(b, hl_arg(l, 0), hl_const32(l, op->attr[0]), "");
    case HL_INSERT: return LLVMBuildInsertElement(b, hl_arg(l, 0), hl_arg(l, 1), hl_const32(l, op->attr[0]), "");
    case HL_PACK:
    case HL_SPLAT:
        vector = LLVMGetPoison(hl_llvm_type(l, op->type));
        for (uint32_t i = 0; i < hl_lanes(op->type); i++)
            vector = LLVMBuildInsertElement(b, vector, hl_arg(l, i % op->argc), hl_const32(l, i), "");
        return vector;
    default:
        if (hl_op_table[op->code].result == HL_RESULT_COMPARE) return lower_comparison(l, op);
        return (hl_is_float(op->type) ? lower_real : lower_integer)(l, op);
    }
}
