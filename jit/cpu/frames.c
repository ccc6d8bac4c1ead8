/* A matrix instruction takes its sums one by one, and the kernel holds them in vectors. Taking those apart for the frame and
 * building them again would be most of a large product's code, and of its time to compile. So a vector of 32-bit elements goes to
 * its words in one store, and comes back in one load. */
#include "cpu/code.h"

enum { WORD = 8, LEAST_LANES = 4, MOST_LANES = 16 };

/* -1 if the pointer is not into the frame. */
static int64_t offset_in(LLVMValueRef frame, LLVMValueRef pointer) {
    if (!LLVMIsAGetElementPtrInst(pointer)) return pointer == frame ? 0 : -1;
    return LLVMGetOperand(pointer, 0) == frame ? LLVMConstIntGetSExtValue(LLVMGetOperand(pointer, 1)) : -1;
}

/* 0 for any other type than such a vector. */
static unsigned lanes_of(LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return 0;
    LLVMTypeRef element = LLVMGetElementType(type);
    bool suits = LLVMGetTypeKind(element) == LLVMFloatTypeKind || element == LLVMInt32TypeInContext(LLVMGetTypeContext(type));
    unsigned lanes = LLVMGetVectorSize(type);
    return suits && lanes >= LEAST_LANES && lanes <= MOST_LANES ? lanes : 0;
}

static LLVMTypeRef integers_like(LLVMTypeRef vector, unsigned bits) {
    return LLVMVectorType(LLVMIntTypeInContext(LLVMGetTypeContext(vector), bits), LLVMGetVectorSize(vector));
}

static bool is_number(LLVMValueRef value, unsigned number) {
    return LLVMIsAConstantInt(value) && LLVMConstIntGetZExtValue(value) == number;
}

/* The next instruction that does more than prepare a load or store of the frame. */
static LLVMValueRef next_access(LLVMValueRef i) {
    do i = LLVMGetNextInstruction(i);
    while (LLVMIsAGetElementPtrInst(i) || LLVMIsAZExtInst(i));
    return i;
}

/* The vector of which the instruction stores that lane, or NULL. */
static LLVMValueRef vector_stored(LLVMValueRef i, unsigned lane) {
    if (!LLVMIsAStoreInst(i)) return NULL;
    LLVMValueRef value = LLVMGetOperand(i, 0);
    if (LLVMIsAZExtInst(value)) value = LLVMGetOperand(value, 0);
    return LLVMIsAExtractElementInst(value) && is_number(LLVMGetOperand(value, 1), lane) ? LLVMGetOperand(value, 0) : NULL;
}

/* Returns the instruction that takes the first store's place, which may be the same. */
static LLVMValueRef join_stores(LLVMValueRef first, LLVMValueRef frame, LLVMBuilderRef b) {
    LLVMValueRef vector = vector_stored(first, 0), stores[MOST_LANES] = {first};
    unsigned lanes = vector ? lanes_of(LLVMTypeOf(vector)) : 0;
    int64_t start = lanes ? offset_in(frame, LLVMGetOperand(first, 1)) : -1;
    if (start < 0) return first;
    for (unsigned i = 1; i < lanes; i++) {
        stores[i] = next_access(stores[i - 1]);
        if (vector_stored(stores[i], i) != vector || offset_in(frame, LLVMGetOperand(stores[i], 1)) != start + (int64_t)WORD * i)
            return first;
    }
    LLVMPositionBuilderBefore(b, first);
    LLVMTypeRef type = LLVMTypeOf(vector);
    LLVMValueRef words = LLVMBuildZExt(b, LLVMBuildBitCast(b, vector, integers_like(type, 32), ""), integers_like(type, 64), "");
    LLVMValueRef whole = LLVMBuildStore(b, words, LLVMGetOperand(first, 1));
    LLVMSetAlignment(whole, WORD);
    for (unsigned i = 0; i < lanes; i++) LLVMInstructionEraseFromParent(stores[i]);
    return whole;
}

/* `last` may end a chain that inserts every lane in order. */
static void join_loads(LLVMValueRef last, LLVMValueRef frame, LLVMBuilderRef b) {
    LLVMTypeRef type = LLVMTypeOf(last);
    LLVMValueRef first = NULL;
    int64_t start = -1;
    LLVMValueRef insertion = last;
    for (unsigned lane = lanes_of(type); lane-- > 0; insertion = LLVMGetOperand(insertion, 0)) {
        if (!LLVMIsAInsertElementInst(insertion) || !is_number(LLVMGetOperand(insertion, 2), lane)) return;
        LLVMValueRef load = LLVMIsALoadInst(LLVMGetOperand(insertion, 1));
        int64_t offset = load ? offset_in(frame, LLVMGetOperand(load, 0)) : -1;
        if (offset < 0 || (first && (next_access(load) != first || offset + WORD != start))) return;
        first = load;
        start = offset;
    }
    if (!first) return;
    LLVMPositionBuilderBefore(b, first);
    LLVMValueRef words = LLVMBuildLoad2(b, integers_like(type, 64), LLVMGetOperand(first, 0), "");
    LLVMSetAlignment(words, WORD);
    LLVMReplaceAllUsesWith(last, LLVMBuildBitCast(b, LLVMBuildTrunc(b, words, integers_like(type, 32), ""), type, ""));
}

static bool is_spare(LLVMValueRef i, LLVMValueRef frame) {
    if (LLVMGetFirstUse(i)) return false;
    if (LLVMIsALoadInst(i)) return offset_in(frame, LLVMGetOperand(i, 0)) >= 0;
    return LLVMIsAGetElementPtrInst(i) || LLVMIsACastInst(i) || LLVMIsAExtractElementInst(i) || LLVMIsAInsertElementInst(i) ||
           LLVMIsAExtractValueInst(i);
}

void hl_tidy_frame(LLVMBasicBlockRef block, LLVMValueRef frame, LLVMBuilderRef builder) {
    for (LLVMValueRef i = LLVMGetFirstInstruction(block); i; i = LLVMGetNextInstruction(i))
        if (LLVMIsAStoreInst(i)) i = join_stores(i, frame, builder);
        else if (LLVMIsAInsertElementInst(i)) join_loads(i, frame, builder);
    for (LLVMValueRef previous = LLVMGetLastInstruction(block), i; (i = previous);) {
        previous = LLVMGetPreviousInstruction(i);
        if (is_spare(i, frame)) LLVMInstructionEraseFromParent(i);
    }
}
