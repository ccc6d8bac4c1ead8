/* The float ops that LLVM 22 would get wrong in the last bit or in the sign of a zero. */
#include "haul/lowlevel.h"
#include "lower/lower.h"

static LLVMValueRef compare(const hl_lowering *l, LLVMIntPredicate predicate, LLVMValueRef x, LLVMValueRef y) {
    return LLVMBuildICmp(l->builder, predicate, x, y, "");
}

static LLVMValueRef is_negative(const hl_lowering *l, LLVMValueRef x) {
    return compare(l, LLVMIntSLT, x, LLVMConstNull(LLVMTypeOf(x)));
}

/* x86's back end takes the sign of a lone bf16 for zero when no other bit is needed (llvm-project pull request 189363). It leaves
 * a vector's alone. */
LLVMValueRef hl_bitcast_value(hl_lowering *l, LLVMValueRef x, haul_type from, haul_type to) {
    LLVMBuilderRef b = l->builder;
    if (l->for_cpu && from == HAUL_BF16) {
        LLVMValueRef pair = LLVMBuildInsertElement(b, LLVMConstNull(LLVMVectorType(LLVMTypeOf(x), 2)), x, hl_const32(l, 0), "");
        x = LLVMBuildExtractElement(b, LLVMBuildBitCast(b, pair, LLVMVectorType(l->i16, 2), ""), hl_const32(l, 0), "");
    }
    return LLVMBuildBitCast(b, x, hl_llvm_type(l, to), "");
}

/* The host gets a shift, since LLVM's own extension would have such a cast in it. */
LLVMValueRef hl_widen(hl_lowering *l, LLVMValueRef x, haul_type type) {
    LLVMBuilderRef b = l->builder;
    uint32_t lanes = hl_lanes(type);
    LLVMTypeRef singles = hl_llvm_type(l, hl_vector(HAUL_F32, lanes));
    if (!l->for_cpu || hl_scalar(type) != HAUL_BF16) return LLVMBuildFPExt(b, x, singles, "");
    LLVMValueRef bits = hl_bitcast_value(l, x, type, hl_vector(HAUL_U16, lanes));
    bits = LLVMBuildZExt(b, bits, hl_llvm_type(l, hl_vector(HAUL_U32, lanes)), "");
    return LLVMBuildBitCast(b, LLVMBuildShl(b, bits, hl_each_lane(hl_const32(l, 16), lanes), ""), singles, "");
}

/* Without an instruction of its own, LLVM makes a bf16 by rounding to f32 first, which can land on a tie that the exact value is
 * not on. `nearest` is that f32. Moving it to whichever neighbour of the exact value is odd makes the second rounding right. */
static LLVMValueRef round_once(hl_lowering *l, LLVMValueRef nearest, LLVMValueRef is_inexact, LLVMValueRef is_too_large) {
    LLVMBuilderRef b = l->builder;
    LLVMTypeRef words = hl_llvm_type(l, hl_vector(HAUL_U32, hl_lanes(l->op->type)));
    LLVMValueRef bits = LLVMBuildBitCast(b, nearest, words, "");
    bits = LLVMBuildSub(b, bits, LLVMBuildZExt(b, LLVMBuildAnd(b, is_inexact, is_too_large, ""), words, ""), "");
    bits = LLVMBuildOr(b, bits, LLVMBuildZExt(b, is_inexact, words, ""), "");
    return LLVMBuildFPTrunc(b, LLVMBuildBitCast(b, bits, LLVMTypeOf(nearest), ""), hl_llvm_type(l, l->op->type), "");
}

/* The product of two bf16s is exact in f32, or too small or too large to bear on a tie. Knuth's two-sum gives the sum's error. */
static LLVMValueRef fma_of_bf16(hl_lowering *l) {
    LLVMBuilderRef b = l->builder;
    uint32_t lanes = hl_lanes(l->op->type);
    LLVMTypeRef singles = hl_llvm_type(l, hl_vector(HAUL_F32, lanes)), words = hl_llvm_type(l, hl_vector(HAUL_U32, lanes));
    LLVMValueRef args[3];
    for (uint32_t i = 0; i < 3; i++) args[i] = hl_widen(l, hl_real_arg(l, i), l->op->type);
    const char *name = hl_arena_format(&l->arena, "llvm.fma.%s", hl_mangled(l, hl_vector(HAUL_F32, lanes)));
    LLVMValueRef sum = hl_call_named(l, name, singles, 3, args), product = LLVMBuildFMul(b, args[0], args[1], "");
    LLVMValueRef added = LLVMBuildFSub(b, sum, product, ""), lost_addend = LLVMBuildFSub(b, args[2], added, "");
    LLVMValueRef error = LLVMBuildFAdd(b, LLVMBuildFSub(b, product, LLVMBuildFSub(b, sum, added, ""), ""), lost_addend, "");
    LLVMValueRef is_inexact = LLVMBuildFCmp(b, LLVMRealONE, error, LLVMConstNull(singles), "");
    LLVMValueRef sum_bits = LLVMBuildBitCast(b, sum, words, "");
    return round_once(l, sum, is_inexact, is_negative(l, LLVMBuildXor(b, sum_bits, LLVMBuildBitCast(b, error, words, ""), "")));
}

static LLVMValueRef integer_to_bf16(hl_lowering *l, haul_type from) {
    bool with_sign = hl_is_signed(from);
    haul_type singles = hl_vector(HAUL_F32, hl_lanes(from));
    LLVMValueRef x = hl_arg(l, 0),
                 nearest = LLVMBuildCast(l->builder, with_sign ? LLVMSIToFP : LLVMUIToFP, x, hl_llvm_type(l, singles), "");
    LLVMValueRef back = hl_saturate(l, nearest, singles, from),
                 is_too_large = compare(l, with_sign ? LLVMIntSGT : LLVMIntUGT, back, x);
    if (with_sign) is_too_large = LLVMBuildXor(l->builder, is_too_large, is_negative(l, x), "");
    return round_once(l, nearest, compare(l, LLVMIntNE, back, x), is_too_large);
}

/* A constant that needs a scalar register. Outside the innermost loops LLVM would either hold that all through them, or fill it
 * anew for each guarded store. */
static LLVMValueRef local_constant(hl_lowering *l, uint32_t bits) {
    if (l->is_in_innermost_loop) return hl_const32(l, bits);
    if (!l->local_zero || LLVMGetInstructionParent(l->local_zero) != LLVMGetInsertBlock(l->builder))
        l->local_zero = hl_call_asm(l, "", "=s,0", l->i32, 1, (LLVMValueRef[]){hl_const32(l, 0)}, HAUL_EFFECT_VOLATILE);
    return LLVMBuildXor(l->builder, l->local_zero, hl_const32(l, bits), "");
}

/* For AMD's chips that have no instruction, in seven for the pair where LLVM takes eleven. A value rounds up if its low half,
 * with the high half's last bit set into it, is above a half. A quiet NaN stays one whatever is added to it, unless that carries
 * out of its high half: the saturation stops that for a positive one, and the maximum for a negative one. */
static LLVMValueRef pair_to_bf16(hl_lowering *l) {
    enum { HIGH_HALVES = 0x07060302, LOW_HALVES = 0x05040100, LAST_BITS = 0x00010001 };
    LLVMBuilderRef b = l->builder;
    LLVMTypeRef halves = LLVMVectorType(l->i16, 2);
    LLVMValueRef pair = hl_amdgpu_quieted(l, l->op->args[0], hl_arg(l, 0)), bits[2];
    for (int i = 0; i < 2; i++) bits[i] = LLVMBuildBitCast(b, LLVMBuildExtractElement(b, pair, hl_const32(l, i), ""), l->i32, "");
    LLVMValueRef high = HL_CALL(l, "llvm.amdgcn.perm", l->i32, bits[1], bits[0], local_constant(l, HIGH_HALVES));
    LLVMValueRef low = HL_CALL(l, "llvm.amdgcn.perm", l->i32, bits[1], bits[0], local_constant(l, LOW_HALVES));
    low = LLVMBuildBitCast(b, LLVMBuildOr(b, LLVMBuildAnd(b, high, local_constant(l, LAST_BITS), ""), low, ""), halves, "");
    low = HL_CALL(l, "llvm.usub.sat.v2i16", halves, low, hl_each_lane(LLVMConstInt(l->i16, 1, false), 2));
    LLVMValueRef carry = LLVMBuildLShr(b, low, hl_each_lane(LLVMConstInt(l->i16, 15, false), 2), "");
    high = LLVMBuildBitCast(b, high, halves, "");
    LLVMValueRef rounded = HL_CALL(l, "llvm.sadd.sat.v2i16", halves, high, carry);
    return LLVMBuildBitCast(b, HL_CALL(l, "llvm.umax.v2i16", halves, rounded, high), hl_llvm_type(l, l->op->type), "");
}

LLVMValueRef hl_lower_to_bf16(hl_lowering *l, const hl_op *op) {
    enum { FIRST_WITH_FMA = 80, FIRST_WITH_CONVERSION = 90 };
    if (hl_scalar(op->type) != HAUL_BF16) return NULL;
    uint32_t generation = l->vendor == &hl_nvptx && !l->for_cpu ? l->unit->target->generation : 0;
    haul_type from = op->args[0]->type;
    bool lacks_instruction = l->vendor == &hl_amdgpu && !l->for_cpu && !(l->unit->target->unit & (HL_CDNA4 | HL_GFX125));
    if (op->code == HL_CONVERT && from == hl_vector(HAUL_F32, 2) && lacks_instruction) return pair_to_bf16(l);
    if (op->code == HL_FMA && generation < FIRST_WITH_FMA) return fma_of_bf16(l);
    bool loses_bits = op->code == HL_CONVERT && hl_is_integer(from) && hl_bits(from) >= 32;
    return loses_bits && generation < FIRST_WITH_CONVERSION ? integer_to_bf16(l, from) : NULL;
}

/* AMD's back end turns 0 - x into a negation when another float op uses it, so 0 - 0 becomes -0. It also brings sums and fused
 * products with a zero into that form. A zero that it cannot see stays as it is. */
LLVMValueRef hl_real_arg(hl_lowering *l, uint32_t index) {
    const hl_op *op = l->op;
    bool is_added = op->code == HL_ADD || (op->code == HL_SUB && index == 0) || (op->code == HL_FMA && index == 2);
    if (!is_added || !hl_is_int(op->args[index], 0) || l->vendor != &hl_amdgpu || l->for_cpu) return hl_arg(l, index);
    LLVMValueRef zero = hl_const32(l, 0);
    zero = hl_call_asm(l, "", "=v,0", l->i32, 1, &zero, 0);
    zero = LLVMBuildIntCast2(l->builder, zero, LLVMIntTypeInContext(l->context, hl_bits(op->type)), false, "");
    zero = LLVMBuildBitCast(l->builder, zero, hl_llvm_type(l, hl_scalar(op->type)), "");
    if (!hl_is_vector(op->type)) return zero;
    LLVMValueRef vector = hl_arg(l, index);
    for (uint32_t i = 0; i < hl_lanes(op->type); i++)
        vector = LLVMBuildInsertElement(l->builder, vector, zero, hl_const32(l, i), "");
    return vector;
}
