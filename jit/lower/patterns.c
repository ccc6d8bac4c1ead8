/* The arithmetic that LLVM 22's back ends get wrong. Each fault is in a pattern that they match, so haul hides a part of the
 * pattern, or withholds the instruction that it would become. The numbers are those of llvm-project's pull requests.
 */
#include "lower/lower.h"

#include <string.h>

/* A value of whose low 32 bits LLVM knows nothing. ptxas folds this away. On AMD it costs an instruction, but leaves a value that
 * the wave shares in a scalar register. */
static LLVMValueRef hidden_lane(hl_lowering *l, LLVMValueRef lane, haul_type type) {
    LLVMBuilderRef b = l->builder;
    if (!l->hidden_zero) {
        LLVMBasicBlockRef resume = hl_enter_entry(l);
        l->hidden_zero =
            hl_call_asm(l, "", l->vendor == &hl_amdgpu ? "=s,0" : "=r,0", l->i32, 1, (LLVMValueRef[]){hl_const32(l, 0)}, 0);
        hl_defined(l, l->hidden_zero);
        hl_leave_entry(l, resume);
    }
    LLVMTypeRef bits = LLVMIntTypeInContext(l->context, hl_bits(type));
    LLVMValueRef zero = LLVMBuildIntCast2(b, l->hidden_zero, bits, false, "");
    return LLVMBuildBitCast(b, LLVMBuildXor(b, LLVMBuildBitCast(b, lane, bits, ""), zero, ""), LLVMTypeOf(lane), "");
}

static LLVMValueRef lane_of(const hl_lowering *l, LLVMValueRef value, uint32_t lane) {
    if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMVectorTypeKind) return value;
    return LLVMBuildExtractElement(l->builder, value, hl_const32(l, lane), "");
}

static LLVMValueRef with_lane(const hl_lowering *l, LLVMValueRef value, uint32_t lane, LLVMValueRef scalar) {
    if (LLVMGetTypeKind(LLVMTypeOf(value)) != LLVMVectorTypeKind) return scalar;
    return LLVMBuildInsertElement(l->builder, value, scalar, hl_const32(l, lane), "");
}

static LLVMValueRef hidden(hl_lowering *l, LLVMValueRef value, haul_type type) {
    LLVMValueRef result = value;
    for (uint32_t i = 0; i < hl_lanes(type); i++) result = with_lane(l, result, i, hidden_lane(l, lane_of(l, value, i), type));
    return result;
}

/* An f32 product that is rounded to 16 bits becomes v_fma_mixlo with an addend of +0, which loses the sign of a zero (214544).
 * With an addend of -0 it is the same one instruction. */
static LLVMValueRef signed_product(hl_lowering *l, LLVMValueRef x, LLVMValueRef y, uint32_t lanes) {
    haul_type type = hl_vector(HAUL_F32, lanes);
    LLVMValueRef zero = hidden_lane(l, LLVMConstReal(hl_llvm_type(l, HAUL_F32), -0.0), HAUL_F32), zeros = x;
    for (uint32_t i = 0; i < lanes; i++) zeros = with_lane(l, zeros, i, zero);
    return HL_CALL(l, hl_arena_format(&l->arena, "llvm.fma.%s", hl_mangled(l, type)), LLVMTypeOf(x), x, y, zeros);
}

static uint32_t lane_operand(LLVMValueRef instruction, unsigned index) {
    return (uint32_t)LLVMConstIntGetZExtValue(LLVMGetOperand(instruction, index));
}

/* What a matrix instruction gave, on whichever path, is nothing that LLVM could take for a product. */
static bool is_from_matrix_unit(LLVMValueRef value, int depth) {
    size_t length;
    if (LLVMIsACallInst(value) && LLVMIsAFunction(LLVMGetCalledValue(value))) {
        const char *name = LLVMGetValueName2(LLVMGetCalledValue(value), &length);
        return strstr(name, ".mfma.") || strstr(name, ".wmma.");
    }
    if (!LLVMIsAPHINode(value) || LLVMCountIncoming(value) != 2 || !depth) return LLVMIsConstant(value);
    return is_from_matrix_unit(LLVMGetIncomingValue(value, 0), depth - 1) &&
           is_from_matrix_unit(LLVMGetIncomingValue(value, 1), depth - 1);
}

/* LLVM makes products of negations, choices and quotients too, so what is not plainly a product is kept from its sight. */
static LLVMValueRef lane_to_round(hl_lowering *l, LLVMValueRef value, uint32_t lane) {
    while (LLVMIsAInsertElementInst(value) || LLVMIsAExtractElementInst(value)) {
        bool inserts = LLVMIsAInsertElementInst(value) != NULL;
        if (!inserts) lane = lane_operand(value, 1);
        value = LLVMGetOperand(value, inserts && lane_operand(value, 2) == lane);
    }
    if (LLVMGetInstructionOpcode(value) == LLVMFMul) {
        LLVMValueRef x = lane_of(l, LLVMGetOperand(value, 0), lane);
        return signed_product(l, x, lane_of(l, LLVMGetOperand(value, 1), lane), 1);
    }
    if (is_from_matrix_unit(value, 3)) return lane_of(l, value, lane);
    value = lane_of(l, value, lane);
    return hl_call_asm(l, "", "=v,0", LLVMTypeOf(value), 1, &value, 0);
}

/* Such a conversion, or a product of bf16s, which is one too. NULL for any other op. */
static LLVMValueRef amd_round_to_half(hl_lowering *l, const hl_op *op) {
    bool is_bf16 = hl_scalar(op->type) == HAUL_BF16 && hl_target_has(l->unit->target, HL_MIXES_BF16);
    bool converts =
        op->code == HL_CONVERT && hl_scalar(op->args[0]->type) == HAUL_F32 && (is_bf16 || hl_scalar(op->type) == HAUL_F16);
    if (!converts && !(op->code == HL_MUL && is_bf16)) return NULL;
    LLVMValueRef source = converts ? hl_arg(l, 0) : hl_widen(l, hl_arg(l, 0), op->type);
    if (!converts) source = LLVMBuildFMul(l->builder, source, hl_widen(l, hl_arg(l, 1), op->type), "");
    LLVMValueRef singles = source;
    if (LLVMGetInstructionOpcode(source) == LLVMFMul)
        singles = signed_product(l, LLVMGetOperand(source, 0), LLVMGetOperand(source, 1), hl_lanes(op->type));
    else
        for (uint32_t i = 0; i < hl_lanes(op->type); i++) singles = with_lane(l, singles, i, lane_to_round(l, source, i));
    return LLVMBuildFPTrunc(l->builder, singles, hl_llvm_type(l, op->type), "");
}

static hl_fact fact_of(hl_lowering *l, const hl_op *op) {
    if (!l->facts.k) l->facts = hl_facts_compute(l->unit->k, l->unit->target->info.warp_size, &l->arena);
    return hl_fact_of(&l->facts, op);
}

static bool divides_exactly_in_f32(hl_lowering *l, const hl_op *operand) {
    hl_fact fact = fact_of(l, operand);
    return fact.lowest >= 0 && fact.highest < 1 << 22;
}

static bool is_optimized(const hl_lowering *l) { return l->unit->options.opt_level == HAUL_OPT_FULL; }
static bool is_comparison(const hl_op *op) { return hl_op_table[op->code].result == HL_RESULT_COMPARE; }

static bool amd_must_hide_operand(hl_lowering *l, const hl_op *op, uint32_t index) {
    switch (op->code) {
    /* Operands that look small are divided in f32 or in a narrower type. That is one out for some of 23 and 24 bits (202753),
     * takes a negative value for a small unsigned one (196418), and wraps the narrow type's least value over -1 (203436). */
    case HL_DIV:
    case HL_REM:
        return index == 0 && hl_is_integer(op->type) && !hl_is_const(op->args[1]) &&
               !(divides_exactly_in_f32(l, op->args[0]) && divides_exactly_in_f32(l, op->args[1]));
    /* A thread's id under a mask with enough low zeros is taken to be the same across the wave, even if the mask is not. */
    case HL_AND: return hl_arg(l, index) == l->thread_ids[0] && fact_of(l, op->args[!index]).spread == HL_VARIES;
    /* "x < k or x > k ? y : k" gives x in place of k, also where x is a NaN (213029). One comparison alone cannot say that. */
    case HL_SELECT: return index && hl_is_float(op->type) && hl_is_const(op->args[index]) && !is_comparison(op->args[0]);
    default: return false;
    }
}

/* When bytes are moved about, those that a shift to the right has filled with the sign are lost (198708), and a 16-bit result is
 * widened with them (198491). LLVM makes such shifts of other ops too. */
static bool amd_must_hide_result(hl_lowering *l, const hl_op *op) {
    haul_type from = op->args[0]->type;
    if (!hl_is_integer(from) || !hl_is_integer(op->type)) return false;
    if (!hl_is_signed(from)) return is_optimized(l) && op->code == HL_SHR && hl_is_const(op->args[1]) && hl_bits(from) == 64;
    bool shifts = op->code == HL_CONVERT ? hl_bits(from) < 32 && hl_bits(from) < hl_bits(op->type)
                                         : (op->code == HL_SHR || op->code == HL_DIV) && hl_is_const(op->args[1]);
    return shifts && fact_of(l, op->args[0]).lowest < 0;
}

/* A choice between the two floats that are compared becomes a minimum or a maximum, which puts -0 below +0 (210077). */
static bool may_become_minimum(hl_lowering *l, const hl_op *op, uint32_t index) {
    if (op->code != HL_SELECT || !index || !hl_is_float(op->type) || !is_comparison(op->args[0])) return false;
    const hl_op *condition = op->args[0];
    return hl_arg(l, index) == hl_value(l, condition->args[0]) || hl_arg(l, index) == hl_value(l, condition->args[1]);
}

/* LLVM's optimiser computes in f16 what is rounded to f16, even from bf16 operands that f16 cannot hold. */
static bool may_be_narrowed(const hl_lowering *l, const hl_op *op) {
    return is_optimized(l) && op->code == HL_CONVERT && hl_scalar(op->type) == HAUL_F16 && hl_is_float(op->args[0]->type);
}

/* Two maxima become one v_max3, or two minima one v_min3, with no operand quieted. A signalling NaN then spoils its partner. */
static bool may_merge(const hl_lowering *l, const hl_op *op) {
    return (op->code == HL_MIN || op->code == HL_MAX) && (hl_scalar(op->type) == HAUL_F32 || op->type == HAUL_F16) &&
           l->unit->target->generation < 12;
}

static bool is_signalling(const hl_op *constant) {
    bool is_half = hl_bits(constant->type) == 16;
    uint64_t infinity = is_half ? 0x7c00 : 0x7f800000, quiet = is_half ? 0x200 : 0x400000, bits = (uint64_t)constant->attr[0];
    return (bits & (infinity | quiet)) == infinity && bits & (quiet - 1);
}

/* Whether a float is certainly no signalling NaN. LLVM knows that of arithmetic, and so need not be told. */
static bool is_quiet(hl_lowering *l, const hl_op *value, int *steps_left) {
    if (--*steps_left < 0) return false;
    bool holds = true;
    switch (value->code) {
    case HL_CONST: return !is_signalling(value);
    case HL_MIN:
    case HL_MAX: return may_merge(l, value); /* its operands are then quiet, and otherwise LLVM may take one for the result */
    case HL_MULTIPLY:
    case HL_HW_EXP2:
    case HL_COMBINE_LANES: return true;
    case HL_GET:
        fact_of(l, value);
        for (const hl_op *set = value->args[0]; holds && set; set = hl_next_assignment(&l->facts, set))
            holds = is_quiet(l, set->args[set->argc - 1], steps_left);
        return holds;
    case HL_EXTRACT:
    case HL_INSERT:
    case HL_PACK:
    case HL_SPLAT:
    case HL_SELECT:
        for (uint32_t i = value->code == HL_SELECT; holds && i < value->argc; i++)
            holds = is_quiet(l, value->args[i], steps_left);
        return holds;
    default: return false;
    }
}

LLVMValueRef hl_amdgpu_quieted(hl_lowering *l, const hl_op *op, LLVMValueRef value) {
    int steps_left = 256;
    if (is_quiet(l, op, &steps_left)) return value;
    return HL_CALL(l, hl_arena_format(&l->arena, "llvm.canonicalize.%s", hl_mangled(l, op->type)), LLVMTypeOf(value), value);
}

LLVMValueRef hl_lower_lanewise(hl_lowering *l, const hl_op *op) {
    if (l->for_cpu) return hl_lower_arithmetic(l, op);
    bool is_amd = l->vendor == &hl_amdgpu;
    LLVMValueRef operands[3] = {0}, given[3] = {0}, special = is_amd ? amd_round_to_half(l, op) : hl_nvptx_lower_pairs(l, op);
    if (!special) special = hl_round_held(l, op);
    if (special) return special;
    for (uint32_t i = 0; i < op->argc; i++) {
        operands[i] = given[i] = hl_arg(l, i);
        if (may_become_minimum(l, op, i) || may_be_narrowed(l, op) || (is_amd && amd_must_hide_operand(l, op, i)))
            given[i] = hidden(l, operands[i], op->args[i]->type);
        if (is_amd && may_merge(l, op)) given[i] = hl_amdgpu_quieted(l, op->args[i], given[i]);
    }
    for (uint32_t i = op->argc; i-- > 0;) l->values[op->args[i]->id] = given[i];
    LLVMValueRef result = hl_lower_arithmetic(l, op);
    for (uint32_t i = 0; i < op->argc; i++) l->values[op->args[i]->id] = operands[i];
    return is_amd && amd_must_hide_result(l, op) ? hidden(l, result, op->type) : result;
}

static bool is_named(const hl_lowering *l, const char *word) {
    HL_WALK (op, &l->unit->k->body)
        if (hl_is_escape(op) && strstr(op->text[0], word)) return true;
    return false;
}

/* v_bitop3 gets a wrong truth table where two operands share a part (198556). v_dot4 takes operands of other ops into its sum
 * (198412), and cuts a 64-bit sum short (216015). A kernel that names one of them itself must keep it. */
void hl_amdgpu_withhold_instructions(hl_lowering *l) {
    const char *logic = is_named(l, "bitop") ? "" : ",-bitop3-insts",
               *sums = is_named(l, "dot") ? "" : ",-dot1-insts,-dot8-insts";
    if (*logic || *sums) hl_function_attribute(l, "target-features", "%s", hl_arena_format(&l->arena, "%s%s", logic, sums) + 1);
}
