/* Makes the finished function smaller for a GPU's back end, whose instruction selection costs far more for each instruction than
 * this does. Each op was lowered alone, so one builds a vector that the next takes apart, and some results have no use.
 *
 * Before sm_100 PTX has no arithmetic on f32 vectors, and no register for one. There such arithmetic, and the phis of vectors of
 * words, are taken apart here, so that a product's sums stay scalars from one trip to the next. */
#include "lower/lower.h"

#include <string.h>

enum { FIRST_WITH_F32X2 = 100, MOST_OPERANDS = 3 };

typedef struct split_phi {
    LLVMValueRef whole, *lanes;
} split_phi;

typedef struct tidier {
    hl_lowering *l;
    LLVMTypeRef real;
    bool splits;
    LLVMBasicBlockRef block; /* what lies in others is left alone, unless this is NULL */
    HL_LIST(split_phi) phis;
} tidier;

static bool is_seen(const tidier *t, LLVMValueRef value, LLVMOpcode code) {
    return LLVMGetInstructionOpcode(value) == code && (!t->block || LLVMGetInstructionParent(value) == t->block);
}

static unsigned lanes_of(LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetVectorSize(type) : 0;
}

static LLVMTypeRef element_of(LLVMValueRef vector) { return LLVMGetElementType(LLVMTypeOf(vector)); }

/* The lowering's lanes are all constants. */
static unsigned lane_operand(LLVMValueRef instruction, unsigned index) {
    return (unsigned)LLVMConstIntGetZExtValue(LLVMGetOperand(instruction, index));
}

/* The scalar that was put into a lane, or NULL. */
static LLVMValueRef known_lane(const tidier *t, LLVMValueRef vector, unsigned lane) {
    for (; is_seen(t, vector, LLVMInsertElement); vector = LLVMGetOperand(vector, 0))
        if (lane_operand(vector, 2) == lane) return LLVMGetOperand(vector, 1);
    return NULL;
}

static LLVMValueRef lane_of(const tidier *t, LLVMValueRef vector, unsigned lane) {
    LLVMValueRef known = known_lane(t, vector, lane);
    return known ? known : LLVMBuildExtractElement(t->l->builder, vector, hl_const32(t->l, lane), "");
}

static LLVMValueRef vector_of(const tidier *t, LLVMValueRef like, const LLVMValueRef *lanes) {
    LLVMValueRef vector = LLVMGetPoison(LLVMTypeOf(like));
    for (unsigned i = 0; i < lanes_of(like); i++)
        vector = LLVMBuildInsertElement(t->l->builder, vector, lanes[i], hl_const32(t->l, i), "");
    return vector;
}

static LLVMValueRef without_second_cast(const tidier *t, LLVMValueRef cast) {
    LLVMValueRef first = LLVMGetOperand(cast, 0);
    if (!is_seen(t, first, LLVMBitCast)) return NULL;
    LLVMValueRef source = LLVMGetOperand(first, 0);
    if (LLVMTypeOf(source) == LLVMTypeOf(cast)) return source;
    LLVMSetOperand(cast, 0, source);
    return NULL;
}

/* The lanes get their incoming values last, when a loop's foot has been tidied too. */
static LLVMValueRef split_phi_at(tidier *t, LLVMValueRef phi, LLVMValueRef first_after_phis) {
    split_phi split = {phi, HL_NEW(&t->l->arena, LLVMValueRef, lanes_of(phi))};
    LLVMPositionBuilderBefore(t->l->builder, phi);
    for (unsigned i = 0; i < lanes_of(phi); i++) split.lanes[i] = LLVMBuildPhi(t->l->builder, element_of(phi), "");
    HL_PUSH(&t->l->arena, t->phis, split);
    LLVMPositionBuilderBefore(t->l->builder, first_after_phis);
    return vector_of(t, phi, split.lanes);
}

static void fill_phi(const tidier *t, const split_phi *split) {
    for (unsigned edge = 0; edge < LLVMCountIncoming(split->whole); edge++) {
        LLVMBasicBlockRef from = LLVMGetIncomingBlock(split->whole, edge);
        LLVMPositionBuilderBefore(t->l->builder, LLVMGetBasicBlockTerminator(from));
        for (unsigned i = 0; i < lanes_of(split->whole); i++)
            LLVMAddIncoming(split->lanes[i], &(LLVMValueRef){lane_of(t, LLVMGetIncomingValue(split->whole, edge), i)}, &from, 1);
    }
    LLVMInstructionEraseFromParent(split->whole);
}

/* The name for one lane of an intrinsic that works on each alone, or NULL. */
static const char *name_for_a_lane(LLVMValueRef call) {
    static const char *const names[] = {"llvm.fma.f32", "llvm.maximumnum.f32", "llvm.minimumnum.f32", "llvm.fabs.f32"};
    size_t length = 0;
    const char *own = LLVMGetValueName2(LLVMGetCalledValue(call), &length);
    for (size_t i = 0; i < HL_COUNT(names); i++)
        if (strncmp(own, names[i], strlen(names[i]) - strlen("f32")) == 0) return names[i];
    return NULL;
}

static LLVMValueRef split_arithmetic(const tidier *t, LLVMValueRef whole, LLVMOpcode code) {
    LLVMBuilderRef b = t->l->builder;
    if (!t->splits || !lanes_of(whole) || element_of(whole) != t->real) return NULL;
    /* A call that the user wrote has not been verified yet. */
    const char *name = code == LLVMCall && !t->l->uses[HL_INTRINSIC] ? name_for_a_lane(whole) : NULL;
    if (code == LLVMCall && !name) return NULL;
    unsigned count = name ? LLVMGetNumArgOperands(whole) : 2;
    LLVMValueRef lanes[HAUL_MAX_LANES], x[MOST_OPERANDS] = {0};
    LLVMPositionBuilderBefore(b, whole);
    for (unsigned lane = lanes_of(whole); lane-- > 0;) {
        for (unsigned i = 0; i < count; i++) x[i] = lane_of(t, LLVMGetOperand(whole, i), lane);
        lanes[lane] = name ? hl_call_named(t->l, name, t->real, count, x) : LLVMBuildBinOp(b, code, x[0], x[1], "");
    }
    return vector_of(t, whole, lanes);
}

/* LLVM joins two such lanes into one instruction again. */
static LLVMValueRef split_rounding(const tidier *t, LLVMValueRef whole) {
    LLVMValueRef from = LLVMGetOperand(whole, 0), lanes[HAUL_MAX_LANES];
    if (!t->splits || !lanes_of(from) || element_of(from) != t->real) return NULL;
    LLVMPositionBuilderBefore(t->l->builder, whole);
    for (unsigned i = 0; i < lanes_of(from); i++)
        lanes[i] = LLVMBuildFPTrunc(t->l->builder, lane_of(t, from, i), element_of(whole), "");
    return vector_of(t, whole, lanes);
}

/* The vector of words from whose bits a 16-bit lane was taken, or NULL. */
static LLVMValueRef words_under(const tidier *t, LLVMValueRef half) {
    if (!half || !is_seen(t, half, LLVMExtractElement) || !is_seen(t, LLVMGetOperand(half, 0), LLVMBitCast)) return NULL;
    LLVMValueRef halves = LLVMGetOperand(half, 0), words = LLVMGetOperand(halves, 0);
    return lanes_of(words) && element_of(words) == t->l->i32 && lanes_of(halves) == 2 * lanes_of(words) ? words : NULL;
}

/* AMD: a pair of 16-bit lanes from vectors of words, as the one instruction that it would become. */
static LLVMValueRef permuted_pair(const tidier *t, LLVMValueRef pair) {
    enum { FIRST_BYTES = 0x0100, NEXT_HALF = 0x0202 };
    if (t->l->vendor != &hl_amdgpu || lanes_of(pair) != 2) return NULL;
    LLVMValueRef halves[] = {known_lane(t, pair, 0), known_lane(t, pair, 1)}, words[2];
    if (!words_under(t, halves[0]) || !words_under(t, halves[1])) return NULL;
    unsigned lanes[] = {lane_operand(halves[0], 1), lane_operand(halves[1], 1)};
    if (words_under(t, halves[0]) == words_under(t, halves[1]) && lanes[0] / 2 == lanes[1] / 2) return NULL;
    LLVMPositionBuilderBefore(t->l->builder, pair);
    int64_t bytes = 0;
    for (unsigned i = 0; i < 2; i++) {
        words[i] = lane_of(t, words_under(t, halves[i]), lanes[i] / 2);
        bytes |= (FIRST_BYTES + (int64_t)NEXT_HALF * (2 * i + lanes[i] % 2)) << 16 * i;
    }
    LLVMValueRef word = HL_CALL(t->l, "llvm.amdgcn.perm", t->l->i32, words[1], words[0], hl_const32(t->l, bytes));
    return LLVMBuildBitCast(t->l->builder, word, LLVMTypeOf(pair), "");
}

static bool is_words(const tidier *t, LLVMValueRef value) {
    return (lanes_of(value) ? element_of(value) : LLVMTypeOf(value)) == t->l->i32;
}

/* AMD: what was cast from words is stored as those. An atomic store cannot take a vector. */
static LLVMValueRef store_of_words(const tidier *t, LLVMValueRef store) {
    LLVMValueRef value = LLVMGetOperand(store, 0);
    bool is_plain = LLVMGetOrdering(store) == LLVMAtomicOrderingNotAtomic;
    if (t->l->vendor == &hl_amdgpu && is_plain && is_seen(t, value, LLVMBitCast) && is_words(t, LLVMGetOperand(value, 0)))
        LLVMSetOperand(store, 0, LLVMGetOperand(value, 0));
    return NULL;
}

static LLVMValueRef simpler(const tidier *t, LLVMValueRef instruction) {
    LLVMOpcode code = LLVMGetInstructionOpcode(instruction);
    switch (code) {
    case LLVMExtractElement: return known_lane(t, LLVMGetOperand(instruction, 0), lane_operand(instruction, 1));
    case LLVMBitCast: return without_second_cast(t, instruction);
    case LLVMInsertElement: return permuted_pair(t, instruction);
    case LLVMStore: return store_of_words(t, instruction);
    case LLVMFPTrunc: return split_rounding(t, instruction);
    case LLVMFAdd:
    case LLVMFSub:
    case LLVMFMul:
    case LLVMCall: return split_arithmetic(t, instruction, code);
    default: return NULL;
    }
}

static void tidy_block(tidier *t, LLVMBasicBlockRef block) {
    LLVMValueRef first = LLVMGetFirstInstruction(block), rest = first;
    while (LLVMIsAPHINode(rest)) rest = LLVMGetNextInstruction(rest);
    for (LLVMValueRef phi = first; t->splits && LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi))
        if (lanes_of(phi) && (element_of(phi) == t->real || element_of(phi) == t->l->i32))
            LLVMReplaceAllUsesWith(phi, split_phi_at(t, phi, rest));
    for (LLVMValueRef at = rest, next; at; at = next) {
        next = LLVMGetNextInstruction(at);
        LLVMValueRef replacement = simpler(t, at);
        if (!replacement) continue;
        LLVMReplaceAllUsesWith(at, replacement);
        LLVMInstructionEraseFromParent(at);
    }
}

static bool is_mere_value(LLVMValueRef instruction) {
    switch (LLVMGetInstructionOpcode(instruction)) {
    case LLVMAdd:
    case LLVMMul:
    case LLVMFMul:
    case LLVMBitCast:
    case LLVMGetElementPtr:
    case LLVMInsertElement:
    case LLVMExtractElement:
    case LLVMExtractValue:
    case LLVMPHI: return true;
    default: return false;
    }
}

static void remove_unused(LLVMValueRef function) {
    for (LLVMBasicBlockRef block = LLVMGetLastBasicBlock(function); block; block = LLVMGetPreviousBasicBlock(block))
        for (LLVMValueRef at = LLVMGetLastInstruction(block), before; at; at = before) {
            before = LLVMGetPreviousInstruction(at);
            if (!LLVMGetFirstUse(at) && is_mere_value(at)) LLVMInstructionEraseFromParent(at);
        }
}

/* What a noinline function takes and gives is found from the uses as they were built. On AMD a value that crosses blocks keeps
 * its form, since that decides its registers. */
void hl_tidy(hl_lowering *l) {
    if (l->for_cpu || l->uses[HL_NOINLINE]) return;
    bool is_nvidia = l->vendor == &hl_nvptx;
    tidier t = {.l = l, .real = hl_llvm_type(l, HAUL_F32), .splits = is_nvidia && l->unit->target->generation < FIRST_WITH_F32X2};
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(l->out->function); block; block = LLVMGetNextBasicBlock(block)) {
        t.block = is_nvidia ? NULL : block;
        tidy_block(&t, block);
    }
    for (uint32_t i = 0; i < t.phis.count; i++) fill_phi(&t, &t.phis.items[i]);
    remove_unused(l->out->function);
    for (uint32_t i = 0; i < l->held_reads.count; i++)
        if (!LLVMGetFirstUse(l->held_reads.items[i])) LLVMInstructionEraseFromParent(l->held_reads.items[i]);
}
