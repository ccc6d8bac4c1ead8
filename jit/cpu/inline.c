/* Readies rewritten code for LLVM's optimiser, for plain runs. The commonest hooks get their usual cases in line, and are called
 * only for the rest: each hook begins with the same tests. A call would cost more than those, and would make the code put its
 * vectors on the stack.
 *
 * The instructions also lose what they promise, such as that a sum does not overflow. A kernel with a fault may break the
 * promise, and must then do what it does without the optimiser. */
#include "cpu/machine.h"

#include <string.h>

/* A hook takes the thread, the point and up to two more. */
enum { MOST_OPERANDS = 3, MOST_PARAMS = 4 + MOST_OPERANDS };

typedef struct inliner {
    const hl_unit *unit;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef b;
    LLVMTypeRef i64, pointer;
    /* In the function that is being built: an access's address, or what a model would find in its frame. */
    LLVMValueRef thread, address, operands[MOST_OPERANDS];
} inliner;

static LLVMValueRef word(const inliner *n, uint64_t value) { return LLVMConstInt(n->i64, value, false); }

static LLVMValueRef is(const inliner *n, LLVMValueRef x, LLVMIntPredicate relation, uint64_t y) {
    return LLVMBuildICmp(n->b, relation, x, LLVMConstInt(LLVMTypeOf(x), y, false), "");
}

static LLVMValueRef plus(const inliner *n, LLVMValueRef x, int64_t y) {
    return LLVMBuildAdd(n->b, x, LLVMConstInt(LLVMTypeOf(x), (uint64_t)y, true), "");
}

/* Fields */

/* A base may be a pointer or its bits. */
static LLVMValueRef past(const inliner *n, LLVMValueRef base, LLVMValueRef bytes) {
    if (LLVMTypeOf(base) != n->pointer) base = LLVMBuildIntToPtr(n->b, base, n->pointer, "");
    return LLVMBuildGEP2(n->b, LLVMInt8TypeInContext(n->context), base, &bytes, 1, "");
}

static LLVMValueRef get(const inliner *n, LLVMValueRef base, size_t offset, size_t bytes) {
    return LLVMBuildLoad2(n->b, LLVMIntTypeInContext(n->context, 8 * (unsigned)bytes), past(n, base, word(n, offset)), "");
}

static void set(const inliner *n, LLVMValueRef base, size_t offset, LLVMValueRef value) {
    LLVMBuildStore(n->b, value, past(n, base, word(n, offset)));
}

static LLVMValueRef as_fixed(const inliner *n, LLVMValueRef load) {
    static const char kind[] = "invariant.load";
    LLVMSetMetadata(load, LLVMGetMDKindIDInContext(n->context, kind, sizeof kind - 1),
                    LLVMMetadataAsValue(n->context, LLVMMDNodeInContext2(n->context, NULL, 0)));
    return load;
}

/* A field of one of the model's structs, as an integer. FIXED is for one that does not change while the thread runs. Load those
 * before a function's first test, so that the next finds them loaded. */
#define GET(n, base, type, name) get(n, base, offsetof(type, name), sizeof(__typeof__(((type *)NULL)->name)))
#define FIXED(n, base, type, name) as_fixed(n, GET(n, base, type, name))
#define SET(n, base, type, name, value) set(n, base, offsetof(type, name), value)
#define GET_QUEUE(n, name) GET(n, (n)->thread, hl_thread, copies.name)
#define SET_QUEUE(n, name, value) SET(n, (n)->thread, hl_thread, copies.name, value)

/* Functions. The C API cannot split a block, so each call gets a function of its own for LLVM to inline. */

static LLVMAttributeRef attribute(const inliner *n, const char *name) {
    return LLVMCreateEnumAttribute(n->context, LLVMGetEnumAttributeKindForName(name, strlen(name)), 0);
}

/* Replaces the call, and the stores of so many operands before it, and leaves the builder at the new function's start. Its last
 * block does what they did. */
static void wrap(inliner *n, LLVMValueRef call, unsigned operands) {
    unsigned own = LLVMGetNumArgOperands(call), count = own + operands;
    LLVMValueRef values[MOST_PARAMS];
    LLVMTypeRef types[MOST_PARAMS], type = LLVMGetCalledFunctionType(call);
    for (unsigned i = 0; i < own; i++) values[i] = LLVMGetOperand(call, i);
    for (unsigned i = count; i-- > own;) {
        LLVMValueRef store = call;
        while (!LLVMIsAStoreInst(store)) store = LLVMGetPreviousInstruction(store);
        values[i] = LLVMGetOperand(store, 0);
        LLVMInstructionEraseFromParent(store);
    }
    for (unsigned i = 0; i < count; i++) types[i] = LLVMTypeOf(values[i]);
    LLVMTypeRef wider = LLVMFunctionType(LLVMTypeOf(call), types, count, false);
    LLVMValueRef function = LLVMAddFunction(n->module, "", wider);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMAddAttributeAtIndex(function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, attribute(n, "alwaysinline"));
    LLVMValueRef hook = LLVMGetCalledValue(call);
    LLVMPositionBuilderBefore(n->b, call);
    LLVMSetCurrentDebugLocation2(n->b, NULL);
    /* The address that is tested must be the one that is used, even if the kernel left it undefined. */
    for (unsigned i = 0; i < count; i++)
        if (types[i] == n->i64) values[i] = LLVMBuildFreeze(n->b, values[i], "");
    LLVMReplaceAllUsesWith(call, LLVMBuildCall2(n->b, wider, function, values, count, ""));
    LLVMInstructionEraseFromParent(call);

    LLVMGetParams(function, values);
    n->thread = values[0];
    n->address = values[2];
    LLVMBasicBlockRef start = LLVMAppendBasicBlockInContext(n->context, function, "");
    LLVMPositionBuilderAtEnd(n->b, LLVMAppendBasicBlockInContext(n->context, function, ""));
    for (unsigned i = 0; i < operands; i++) set(n, values[2], i * sizeof(uint64_t), n->operands[i] = values[own + i]);
    LLVMValueRef whole = LLVMBuildCall2(n->b, type, hook, values, own, "");
    LLVMAddCallSiteAttribute(whole, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, attribute(n, "cold"));
    if (LLVMTypeOf(whole) == n->i64) LLVMBuildRet(n->b, whole);
    else LLVMBuildRetVoid(n->b);
    LLVMPositionBuilderAtEnd(n->b, start);
}

static LLVMBasicBlockRef last_block(const inliner *n) {
    return LLVMGetLastBasicBlock(LLVMGetBasicBlockParent(LLVMGetInsertBlock(n->b)));
}

static LLVMBasicBlockRef add_block(const inliner *n) { return LLVMInsertBasicBlockInContext(n->context, last_block(n), ""); }

static void leave_unless(const inliner *n, LLVMValueRef holds, LLVMBasicBlockRef to) {
    LLVMBasicBlockRef next = add_block(n);
    LLVMBuildCondBr(n->b, holds, next, to);
    LLVMPositionBuilderAtEnd(n->b, next);
}

/* Goes on if that holds, and otherwise leaves the rest to the hook. */
static void require(const inliner *n, LLVMValueRef holds) { leave_unless(n, holds, last_block(n)); }

/* The usual cases */

static LLVMValueRef is_aligned(const inliner *n, LLVMValueRef address, uint32_t align) {
    return is(n, LLVMBuildAnd(n->b, address, word(n, align - 1), ""), LLVMIntEQ, 0);
}

static LLVMValueRef is_clear(const inliner *n, uint32_t named, LLVMValueRef address) {
    const hl_signature *signature = &n->unit->signature;
    const hl_array *array = named < signature->params.count ? NULL : &signature->shared.items[named - signature->params.count];
    if (array && array->shape[0] != HAUL_DYNAMIC) {
        hl_clearing known = hl_clearing_of(HL_SHARED_BASE + array->offset, array->bytes);
        return is(n, plus(n, address, -(int64_t)known.start), LLVMIntULT, known.count);
    }
    LLVMValueRef all = FIXED(n, FIXED(n, n->thread, hl_thread, run), hl_run, clearings);
    LLVMValueRef clearing = past(n, all, word(n, (named + 1) * sizeof(hl_clearing)));
    LLVMValueRef offset = LLVMBuildSub(n->b, address, FIXED(n, clearing, hl_clearing, start), "");
    return LLVMBuildICmp(n->b, LLVMIntULT, offset, FIXED(n, clearing, hl_clearing, count), "");
}

static LLVMValueRef in_block(const inliner *n, LLVMValueRef address) {
    return LLVMBuildAdd(n->b, FIXED(n, FIXED(n, n->thread, hl_thread, block), hl_block, shared), address, "");
}

static void inline_access(inliner *n, LLVMValueRef call, const hl_point *p, bool in_shared) {
    uint32_t named = in_shared ? p->shared : p->global;
    if (named == HL_NO_BUFFER || !p->bytes || p->bytes > HL_PIECE_BYTES || p->carries) return;
    wrap(n, call, 0);
    LLVMValueRef host = in_shared ? in_block(n, n->address) : n->address;
    require(n, is_clear(n, named, n->address));
    require(n, is_aligned(n, n->address, p->align));
    LLVMBuildRet(n->b, host);
}

/* Only the call that ends a slice, or a lot of trips, sees whether the run has been stopped. */
static void inline_loop(inliner *n, LLVMValueRef call, const hl_point *p) {
    if (p->meets && n->unit->target->info.vendor == HAUL_VENDOR_AMD) return;
    wrap(n, call, 0);
    LLVMValueRef block = FIXED(n, n->thread, hl_thread, block);
    LLVMValueRef steps = GET(n, block, hl_block, steps_left), trips = GET(n, block, hl_block, trips);
    LLVMValueRef slice = GET(n, n->thread, hl_thread, slice);
    require(n, is(n, steps, LLVMIntNE, 0));
    require(n, is(n, trips, LLVMIntNE, HL_TRIPS_A_LOT - 1));
    require(n, is(n, slice, LLVMIntNE, 1));
    SET(n, block, hl_block, steps_left, plus(n, steps, -1));
    SET(n, block, hl_block, trips, plus(n, trips, 1));
    SET(n, n->thread, hl_thread, slice, plus(n, slice, -1));
    LLVMBuildRetVoid(n->b);
}

/* The threads that run next mostly copy the bytes that follow, in runs too short for the processor to see coming. */
enum { AHEAD_BYTES = 256 };

static void prefetch(const inliner *n, LLVMValueRef address) {
    static const char name[] = "llvm.prefetch";
    LLVMTypeRef i32 = LLVMInt32TypeInContext(n->context), pointer = n->pointer;
    LLVMValueRef intrinsic = LLVMGetIntrinsicDeclaration(n->module, LLVMLookupIntrinsicID(name, sizeof name - 1), &pointer, 1);
    /* For reading, into the nearest cache, as data. */
    LLVMValueRef operands[] = {LLVMBuildIntToPtr(n->b, address, pointer, ""), LLVMConstInt(i32, 0, false),
                               LLVMConstInt(i32, 3, false), LLVMConstInt(i32, 1, false)};
    LLVMBuildCall2(n->b, LLVMGlobalGetValueType(intrinsic), intrinsic, operands, HL_COUNT(operands), "");
}

static void inline_copy(inliner *n, LLVMValueRef call, const hl_point *p) {
    if (p->shared == HL_NO_BUFFER || p->global == HL_NO_BUFFER) return;
    wrap(n, call, p->results);
    LLVMValueRef to = n->operands[0], from = n->operands[1], valid = p->model->detail ? n->operands[2] : word(n, HL_PIECE_BYTES);
    LLVMValueRef host = in_block(n, to), may_read = is_clear(n, p->global, from);
    LLVMValueRef piece = GET(n, n->thread, hl_thread, pieces.next);
    require(n, is_clear(n, p->shared, to));
    require(n, LLVMBuildICmp(n->b, LLVMIntNE, piece, GET(n, n->thread, hl_thread, pieces.end), ""));
    require(n, is_aligned(n, LLVMBuildOr(n->b, to, from, ""), HL_PIECE_BYTES));
    LLVMBasicBlockRef origins[] = {LLVMGetInsertBlock(n->b), NULL}, issue = add_block(n);
    leave_unless(n, is(n, valid, LLVMIntNE, 0), issue);
    require(n, is(n, valid, LLVMIntEQ, HL_PIECE_BYTES));
    origins[1] = LLVMGetInsertBlock(n->b);
    LLVMBuildCondBr(n->b, may_read, issue, last_block(n));

    LLVMPositionBuilderAtEnd(n->b, issue);
    LLVMValueRef source = LLVMBuildPhi(n->b, n->i64, "");
    LLVMAddIncoming(source, (LLVMValueRef[]){word(n, (uintptr_t)hl_zeros), from}, origins, 2);
    SET(n, n->thread, hl_thread, pieces.next, plus(n, piece, sizeof(hl_piece)));
    SET(n, piece, hl_piece, to, host);
    SET(n, piece, hl_piece, from, source);
    SET(n, piece, hl_piece, time, plus(n, LLVMBuildZExt(n->b, GET_QUEUE(n, closed), n->i64, ""), 1));
    set(n, host, 0, LLVMConstVector((LLVMValueRef[]){word(n, HL_POISON), word(n, HL_POISON)}, 2));
    prefetch(n, plus(n, from, AHEAD_BYTES));
    LLVMBuildRetVoid(n->b);
}

static void inline_commit(inliner *n, LLVMValueRef call) {
    wrap(n, call, 0);
    require(n, is(n, GET_QUEUE(n, group_times), LLVMIntEQ, 0));
    SET_QUEUE(n, closed, plus(n, GET_QUEUE(n, closed), 1));
    SET_QUEUE(n, groups, plus(n, GET_QUEUE(n, groups), 1));
    LLVMBuildRetVoid(n->b);
}

static void inline_wait(inliner *n, LLVMValueRef call) {
    wrap(n, call, 1);
    require(n, is(n, n->operands[0], LLVMIntULE, HL_MAX_WAIT_COUNT));
    require(n, is(n, GET_QUEUE(n, count), LLVMIntEQ, 0));
    require(n, is(n, GET_QUEUE(n, group_times), LLVMIntEQ, 0));
    LLVMValueRef time = LLVMBuildSub(n->b, LLVMBuildZExt(n->b, GET_QUEUE(n, groups), n->i64, ""), n->operands[0], "");
    LLVMValueRef first = GET(n, n->thread, hl_thread, pieces.oldest), last = GET(n, n->thread, hl_thread, pieces.next);
    LLVMBasicBlockRef origins[] = {LLVMGetInsertBlock(n->b), NULL}, head = add_block(n), end = add_block(n);
    LLVMBuildBr(n->b, head);

    LLVMPositionBuilderAtEnd(n->b, head);
    LLVMValueRef oldest = LLVMBuildPhi(n->b, n->i64, "");
    leave_unless(n, LLVMBuildICmp(n->b, LLVMIntNE, oldest, last, ""), end);
    leave_unless(n, LLVMBuildICmp(n->b, LLVMIntSLE, GET(n, oldest, hl_piece, time), time, ""), end);
    LLVMValueRef from = past(n, GET(n, oldest, hl_piece, from), word(n, 0)), to = GET(n, oldest, hl_piece, to);
    set(n, to, 0, LLVMBuildLoad2(n->b, LLVMVectorType(n->i64, 2), from, ""));
    origins[1] = LLVMGetInsertBlock(n->b);
    LLVMAddIncoming(oldest, (LLVMValueRef[]){first, plus(n, oldest, sizeof(hl_piece))}, origins, 2);
    LLVMBuildBr(n->b, head);

    LLVMPositionBuilderAtEnd(n->b, end);
    SET(n, n->thread, hl_thread, pieces.oldest, oldest);
    LLVMBuildRetVoid(n->b);
}

/* The function */

static void forget_promises(LLVMValueRef i) {
    LLVMOpcode code = LLVMGetInstructionOpcode(i);
    if (code == LLVMAdd || code == LLVMSub || code == LLVMMul || code == LLVMShl || code == LLVMTrunc) {
        LLVMSetNSW(i, false);
        LLVMSetNUW(i, false);
    }
    if (code == LLVMSDiv || code == LLVMUDiv || code == LLVMAShr || code == LLVMLShr) LLVMSetExact(i, false);
    if (code == LLVMZExt || code == LLVMUIToFP) LLVMSetNNeg(i, false);
    if (code == LLVMOr) LLVMSetIsDisjoint(i, false);
    if (code == LLVMICmp) LLVMSetICmpSameSign(i, false);
    if (code == LLVMGetElementPtr) LLVMGEPSetNoWrapFlags(i, 0);
    size_t count;
    LLVMValueMetadataEntry *entries = LLVMInstructionGetAllMetadataOtherThanDebugLoc(i, &count);
    for (unsigned at = 0; at < count; at++) LLVMSetMetadata(i, LLVMValueMetadataEntriesGetKind(entries, at), NULL);
    LLVMDisposeValueMetadataEntries(entries);
}

/* 0 unless it is a constant address, as hooks and points are. */
static uintptr_t address_in(LLVMValueRef value) {
    bool is_address = LLVMIsAConstantExpr(value) && LLVMGetConstOpcode(value) == LLVMIntToPtr;
    return is_address ? LLVMConstIntGetZExtValue(LLVMGetOperand(value, 0)) : 0;
}

static void inline_call(inliner *n, LLVMValueRef call) {
    uintptr_t hook = address_in(LLVMGetCalledValue(call));
    if (!hook) return;
    const hl_point *p = (const void *)hl_host(address_in(LLVMGetOperand(call, 1)));
    if (hook == (uintptr_t)hl_on_shared) inline_access(n, call, p, true);
    else if (hook == (uintptr_t)hl_on_global) inline_access(n, call, p, false);
    else if (hook == (uintptr_t)hl_on_loop) inline_loop(n, call, p);
    else if (hook == (uintptr_t)hl_copy_piece) inline_copy(n, call, p);
    else if (hook == (uintptr_t)hl_commit_pieces) inline_commit(n, call);
    else if (hook == (uintptr_t)hl_wait_for_pieces) inline_wait(n, call);
}

void hl_inline_hooks(LLVMValueRef entry, const hl_unit *unit, LLVMBuilderRef builder) {
    LLVMContextRef context = LLVMGetValueContext(entry);
    inliner n = {.unit = unit,
                 .context = context,
                 .module = LLVMGetGlobalParent(entry),
                 .b = builder,
                 .i64 = LLVMInt64TypeInContext(context),
                 .pointer = LLVMPointerTypeInContext(context, 0)};
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(entry); block; block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef next = LLVMGetFirstInstruction(block), i; (i = next);) {
            next = LLVMGetNextInstruction(i);
            forget_promises(i);
            if (LLVMIsACallInst(i)) inline_call(&n, i);
        }
}
