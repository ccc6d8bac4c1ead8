/* Turns a GPU module into host code that calls the model. The instructions stay the GPU's own, but each address goes through a
 * hook that checks and translates it, and each intrinsic becomes a call of its row in the table. haul's IR supplies only lines,
 * names, buffers and what an op promises. */
#include "codegen/wire.h"
#include "cpu/flow.h"
#include "cpu/machine.h"
#include "cpu/meetings.h"

#include <llvm-c/Target.h>
#include <string.h>

enum { SPACE_SHARED = 3, SPACE_CLUSTER = 7, LEAST_FRAME_WORDS = 16, MAX_LOCAL_BYTES = 1 << 30, SHARED_ADDRESSES = 1 << 20 };

/* An alloca whose address is computed with, which moves off the stack so that no index can reach a return address. */
typedef struct local {
    LLVMValueRef alloca;
    uint32_t offset, bytes;
} local;

typedef struct loop {
    hl_point *head;
    LLVMValueRef call; /* of hl_on_loop, which follows its phis */
    uint32_t start;    /* the code's length there */
    /* Outside its inner loops: it has an atomic read; it has something else that a thread or the host could tell from none. */
    bool polls, acts;
} loop;

typedef struct rewriter {
    hl_code *code;
    const hl_unit *unit;
    const hl_module *module;
    hl_arena *scratch;
    LLVMBuilderRef b;
    LLVMTargetDataRef layout;
    LLVMTypeRef i8, i64, pointer, nothing;
    LLVMValueRef function, thread, frame;
    LLVMValueRef prologue_end; /* what is built before this runs once, first */
    uint32_t frame_words, position;
    unsigned site_kind;
    hl_meeting meeting;
    LLVMValueRef dead_end; /* an `unreachable` that is so for certain */
    HL_LIST(local) locals;
    HL_LIST(loop) loops; /* those that are open */
} rewriter;

static LLVMValueRef word(const rewriter *r, uint64_t value) { return LLVMConstInt(r->i64, value, false); }
static LLVMValueRef address_of(const rewriter *r, uintptr_t address) { return LLVMConstIntToPtr(word(r, address), r->pointer); }
static uint64_t size_of(const rewriter *r, LLVMTypeRef type) { return LLVMStoreSizeOfType(r->layout, type); }

static LLVMValueRef past(const rewriter *r, LLVMValueRef base, uint64_t bytes) {
    LLVMValueRef offset = word(r, bytes);
    return bytes ? LLVMBuildGEP2(r->b, r->i8, base, &offset, 1, "") : base;
}

static LLVMValueRef load(const rewriter *r, LLVMTypeRef type, LLVMValueRef from) {
    LLVMValueRef value = LLVMBuildLoad2(r->b, type, from, "");
    LLVMSetAlignment(value, 1);
    return value;
}

static void replace(LLVMValueRef instruction, LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(instruction);
    if (LLVMGetTypeKind(type) != LLVMVoidTypeKind) LLVMReplaceAllUsesWith(instruction, value ? value : LLVMGetPoison(type));
    LLVMInstructionEraseFromParent(instruction);
}

/* Points */

static const hl_op *op_of(const rewriter *r, LLVMValueRef instruction) {
    LLVMValueRef node = LLVMGetMetadata(instruction, r->site_kind), site;
    if (!node) return NULL;
    LLVMGetMDNodeOperands(node, &site);
    return r->module->sites[LLVMConstIntGetZExtValue(site)];
}

static uint32_t shared_buffer(const rewriter *r, const hl_array *array) {
    const haul_kernel *k = r->unit->k;
    for (uint32_t i = 0; i < k->shared.count; i++)
        if (k->shared.items[i]->array == array) return k->params.count + i;
    return HL_NO_BUFFER;
}

/* The array whose address a descriptor is made from. The address alone would not tell, since arrays may take turns at it. */
static uint32_t described_buffer(const rewriter *r, const hl_op *value, uint32_t depth) {
    if (value->view) return value->view->space == HL_SPACE_SHARED ? shared_buffer(r, value->view->root->array) : HL_NO_BUFFER;
    uint32_t found = HL_NO_BUFFER;
    for (uint32_t i = 0; found == HL_NO_BUFFER && depth && hl_is_pure(value) && i < value->argc; i++)
        found = described_buffer(r, value->args[i], depth - 1);
    return found;
}

static void name_buffers(rewriter *r, hl_point *p, const hl_op *op) {
    enum { DEEPEST_DESCRIPTOR = 16 };
    if (op->code == HL_WGMMA) {
        p->shared = described_buffer(r, op->args[0], DEEPEST_DESCRIPTOR);
        p->left = described_buffer(r, op->args[1], DEEPEST_DESCRIPTOR);
    }
    p->copies_cells = op->code == HL_TCGEN_COPY;
    if (op->code == HL_TCGEN_MMA) p->left = described_buffer(r, op->args[1], DEEPEST_DESCRIPTOR);
    if (op->code == HL_TCGEN_MMA || p->copies_cells)
        p->shared = described_buffer(r, op->args[p->copies_cells ? 1 : 2], DEEPEST_DESCRIPTOR);
    /* A function may reach any of its places, or any address that it finds. */
    if (op->code == HL_CALL) r->code->writes_anywhere |= (hl_effects(op) & HL_IS_WRITES) != 0;
    for (uint32_t i = 0; i < op->argc && op->code != HL_CALL; i++) {
        const hl_view *view = op->args[i]->type == HAUL_PLACE ? op->args[i]->view : NULL;
        if (!view) continue;
        if (view->root->code == HL_PARAM) p->global = view->root->param->index;
        else if (view->space == HL_SPACE_GLOBAL || view->space == HL_SPACE_TENSOR_MAP)
            r->code->writes_anywhere |= (view->access & HAUL_WRITE) != 0;
        else if (view->element == HAUL_MBARRIER) p->mbarriers = shared_buffer(r, view->root->array);
        else if (hl_is_bulk_send(op) && i == 1) p->left = shared_buffer(r, view->root->array);
        else if (hl_is_in_shared(view)) p->shared = shared_buffer(r, view->root->array);
    }
}

static hl_point *add_point(rewriter *r, LLVMValueRef instruction) {
    const hl_op *op = op_of(r, instruction);
    hl_point *p = HL_NEW(&r->code->arena, hl_point, 1);
    *p = (hl_point){.loc = op && op->loc.line ? op->loc : HL_NOWHERE,
                    .name = op ? hl_op_name(op) : "an optimised op",
                    .index = r->code->points.count,
                    .position = r->position++,
                    .shared = HL_NO_BUFFER,
                    .left = HL_NO_BUFFER,
                    .global = HL_NO_BUFFER,
                    .mbarriers = HL_NO_BUFFER,
                    .reach = HL_REACH_DEVICE,
                    .in_loop = r->loops.count > 0};
    HL_PUSH(&r->code->arena, r->code->points, p);
    if (!op) return p;
    if (op->code == HL_GUARD) {
        p->guard = op;
        p->name = hl_op_table[op->attr[1]].name;
    }
    name_buffers(r, p, op);
    r->code->has_peers |= op->code == HL_PEER;
    p->blocks = op->code == HL_MBAR_WAIT || op->code == HL_MBAR_WAIT_STATE;
    p->whole_warp = (hl_op_table[op->code].effects & (HL_IS_CONVERGENT | HL_IS_ASYNC)) == HL_IS_CONVERGENT;
    return p;
}

static void note_action(const rewriter *r) {
    if (r->loops.count) r->loops.items[r->loops.count - 1].acts = true;
}

static void give_model(rewriter *r, hl_point *p, const hl_model *model) {
    p->model = model;
    r->code->flags |= model->flags;
    for (uint32_t i = 0; model->together && i < r->loops.count; i++) {
        if (model == &hl_bank_model && !p->carries) r->loops.items[i].head->banks = true;
        else r->loops.items[i].head->meets = true;
    }
}

/* Calls hook(thread, point, operands...). */
static LLVMValueRef call_hook(const rewriter *r, uintptr_t hook, LLVMTypeRef result, const hl_point *p, LLVMValueRef first,
                              LLVMValueRef second) {
    LLVMValueRef operands[] = {r->thread, address_of(r, (uintptr_t)p), first, second};
    LLVMTypeRef types[] = {r->pointer, r->pointer, LLVMTypeOf(first), r->i64};
    unsigned count = second ? 4 : 3;
    return LLVMBuildCall2(r->b, LLVMFunctionType(result, types, count, false), address_of(r, hook), operands, count, "");
}

static void call_event(const rewriter *r, hl_event_hook *hook, const hl_point *p, LLVMValueRef value) {
    call_hook(r, (uintptr_t)hook, r->nothing, p, value ? value : word(r, 0), NULL);
}

/* Pointers, and integers that fit, as an i64; anything else as it is. */
static LLVMValueRef widen(const rewriter *r, LLVMValueRef value) {
    LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(value));
    if (kind == LLVMPointerTypeKind) return LLVMBuildPtrToInt(r->b, value, r->i64, "");
    return kind == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64
               ? LLVMBuildIntCast2(r->b, value, r->i64, false, "")
               : value;
}

/* Accesses */

typedef struct origin {
    LLVMValueRef base;
    uint64_t offset;
    bool exact;
} origin;

static void add_indices(const rewriter *r, LLVMValueRef gep, origin *o) {
    LLVMTypeRef type = LLVMGetGEPSourceElementType(gep);
    for (int i = 1; o->exact && i < LLVMGetNumOperands(gep); i++) {
        LLVMValueRef index = LLVMGetOperand(gep, (unsigned)i);
        o->exact = LLVMIsAConstantInt(index) && (i == 1 || LLVMGetTypeKind(type) == LLVMArrayTypeKind);
        if (!o->exact) break;
        if (i > 1) type = LLVMGetElementType(type);
        o->offset += (uint64_t)LLVMConstIntGetSExtValue(index) * LLVMABISizeOfType(r->layout, type);
    }
}

static origin origin_of(const rewriter *r, LLVMValueRef pointer) {
    origin o = {pointer, 0, true};
    for (;; o.base = LLVMGetOperand(o.base, 0)) {
        LLVMOpcode code = LLVMIsAConstantExpr(o.base) ? LLVMGetConstOpcode(o.base) : LLVMGetInstructionOpcode(o.base);
        if (code == LLVMGetElementPtr) add_indices(r, o.base, &o);
        else if (code != LLVMAddrSpaceCast && code != LLVMBitCast) return o;
    }
}

static bool is_shared(LLVMValueRef pointer) {
    unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
    return space == SPACE_SHARED || space == SPACE_CLUSTER;
}

static const local *local_of(const rewriter *r, LLVMValueRef alloca) {
    for (uint32_t i = 0; i < r->locals.count; i++)
        if (r->locals.items[i].alloca == alloca) return &r->locals.items[i];
    return NULL;
}

static bool has_scope(const rewriter *r, LLVMValueRef atomic, const char *name) {
    return LLVMGetAtomicSyncScopeID(atomic) == LLVMGetSyncScopeID(r->module->context, name, strlen(name));
}

static hl_reach reach_of(const rewriter *r, LLVMValueRef atomic) {
    if (has_scope(r, atomic, "block") || has_scope(r, atomic, "workgroup")) return HL_REACH_BLOCK;
    return has_scope(r, atomic, "cluster") ? HL_REACH_CLUSTER : HL_REACH_DEVICE;
}

static void read_ordering(const rewriter *r, hl_point *p, LLVMValueRef atomic) {
    p->compares = LLVMIsAAtomicCmpXchgInst(atomic) != NULL;
    p->exchanges = LLVMIsAAtomicRMWInst(atomic) && LLVMGetAtomicRMWBinOp(atomic) == LLVMAtomicRMWBinOpXchg &&
                   LLVMGetTypeKind(LLVMTypeOf(atomic)) == LLVMIntegerTypeKind;
    LLVMAtomicOrdering order = p->compares ? LLVMGetCmpXchgSuccessOrdering(atomic) : LLVMGetOrdering(atomic);
    bool both = order == LLVMAtomicOrderingAcquireRelease || order == LLVMAtomicOrderingSequentiallyConsistent;
    p->acquires = both || order == LLVMAtomicOrderingAcquire;
    p->releases = both || order == LLVMAtomicOrderingRelease;
    p->reach = reach_of(r, atomic);
    /* Other blocks run on other host threads, and the host knows no scope but its own. */
    LLVMSetAtomicSingleThread(atomic, false);
}

static bool passes_shared(const hl_op *op) {
    for (uint32_t i = 0; op && op->code == HL_CALL && i < op->argc; i++)
        if (op->args[i]->view && op->args[i]->view->space == HL_SPACE_SHARED) return true;
    return false;
}

/* In linked code only the address may tell which memory a pointer is into. No host has memory as low as a block's offsets. */
static LLVMValueRef call_either_hook(rewriter *r, hl_access_hook *hook, const hl_point *p, LLVMValueRef address,
                                     LLVMValueRef length) {
    hl_point *twin = hl_arena_copy(&r->code->arena, p, 1, sizeof *p);
    twin->index = r->code->points.count;
    twin->in_shared = true;
    HL_PUSH(&r->code->arena, r->code->points, twin);
    LLVMValueRef is_low = LLVMBuildICmp(r->b, LLVMIntULT, address, word(r, SHARED_ADDRESSES), "");
    LLVMValueRef chosen = LLVMBuildSelect(r->b, is_low, address_of(r, (uintptr_t)(hook == hl_on_global ? hl_on_shared : hook)),
                                          address_of(r, (uintptr_t)hook), "");
    LLVMValueRef point = LLVMBuildSelect(r->b, is_low, address_of(r, (uintptr_t)twin), address_of(r, (uintptr_t)p), "");
    LLVMTypeRef type = LLVMFunctionType(r->i64, (LLVMTypeRef[]){r->pointer, r->pointer, r->i64, r->i64}, 4, false);
    return LLVMBuildCall2(r->b, type, chosen, (LLVMValueRef[]){r->thread, point, address, length}, 4, "");
}

/* `length` is an integer, constant or not. */
static void hook_access(rewriter *r, LLVMValueRef instruction, unsigned operand, hl_access_kind kind, LLVMValueRef length) {
    LLVMValueRef pointer = LLVMGetOperand(instruction, operand);
    /* Whether an update in place changes anything shows when it runs. */
    bool updates = LLVMIsAAtomicRMWInst(instruction) || LLVMIsAAtomicCmpXchgInst(instruction);
    if (kind & HL_WRITE && (!updates || LLVMIsAAllocaInst(origin_of(r, pointer).base))) note_action(r);
    origin from = origin_of(r, pointer);
    const local *array = LLVMIsAAllocaInst(from.base) ? local_of(r, from.base) : NULL;
    if (LLVMIsAAllocaInst(from.base) && !array) return;
    uint64_t bytes = LLVMIsAConstantInt(length) ? LLVMConstIntGetZExtValue(length) : UINT64_MAX;
    if (array && from.exact && from.offset <= array->bytes && bytes <= array->bytes - from.offset) {
        if (!LLVMIsACallInst(instruction)) LLVMSetAlignment(instruction, 1);
        return;
    }

    hl_point *p = add_point(r, instruction);
    const hl_op *op = op_of(r, instruction);
    p->kind = kind;
    p->reads = kind != HL_WRITE && !LLVMIsAStoreInst(instruction);
    p->align = LLVMIsACallInst(instruction) ? 1 : LLVMGetAlignment(instruction);
    p->bytes = bytes <= UINT32_MAX ? (uint32_t)bytes : 0;
    p->in_shared = is_shared(pointer) || is_shared(from.base);
    p->on_peer = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer)) == SPACE_CLUSTER;
    hl_access_hook *hook = p->on_peer ? hl_on_peer : p->in_shared ? hl_on_shared : hl_on_global;
    if (array) {
        hook = hl_on_local;
        p->local_offset = array->offset;
        p->local_bytes = array->bytes;
        p->array = op && op->argc && op->code != HL_CALL && op->args[0]->view && op->args[0]->view->space == HL_SPACE_LOCAL
                       ? op->args[0]->view->root->array
                       : NULL;
    } else if (kind == HL_ATOMIC_READ || kind == HL_ATOMIC_WRITE) {
        hook = hl_on_atomic;
        /* At the system's scope the host may be the one to write. */
        if (has_scope(r, instruction, "")) note_action(r);
        read_ordering(r, p, instruction);
        if (p->compares || p->exchanges) length = LLVMGetOperand(instruction, 1);
        if (p->in_loop && p->reads) r->loops.items[r->loops.count - 1].polls = true;
    }
    p->carries = p->in_shared && op && op->code == HL_STORE && op->args[1]->code == HL_LOAD &&
                 op->args[1]->marks & HL_MARK_PLACED && hl_target_has(r->unit->target, HL_HAS_LDS_DMA);
    /* Not by its op: where LLVM makes one access of two in an if's arms, it drops their sites and keeps this. */
    if (!LLVMIsACallInst(instruction) && LLVMGetVolatile(instruction) && !(op && op->code == HL_CALL))
        give_model(r, p, &hl_counted_model);
    else if (hook == hl_on_shared && !LLVMIsACallInst(instruction)) give_model(r, p, &hl_bank_model);
    if (hook == hl_on_global && kind != HL_READ && !op) r->code->writes_anywhere = true;

    if (hook == hl_on_global && p->model) call_hook(r, (uintptr_t)hl_meet, r->nothing, p, r->frame, NULL);
    LLVMValueRef host = !array && !p->in_shared && passes_shared(op)
                            ? call_either_hook(r, hook, p, widen(r, pointer), widen(r, length))
                            : call_hook(r, (uintptr_t)hook, r->i64, p, widen(r, pointer), widen(r, length));
    LLVMSetOperand(instruction, operand, LLVMBuildIntToPtr(r->b, host, LLVMTypeOf(pointer), ""));
}

static void hook_typed_access(rewriter *r, LLVMValueRef instruction, unsigned operand, bool writes, LLVMValueRef value) {
    hl_access_kind atomic = writes ? HL_ATOMIC_WRITE : HL_ATOMIC_READ, plain = writes ? HL_WRITE : HL_READ;
    hook_access(r, instruction, operand, LLVMIsAtomic(instruction) ? atomic : plain, word(r, size_of(r, LLVMTypeOf(value))));
}

static void hook_update(rewriter *r, LLVMValueRef update) {
    LLVMValueRef operand = LLVMGetOperand(update, 1);
    hook_typed_access(r, update, 0, true, operand);
    LLVMAtomicRMWBinOp how = LLVMGetAtomicRMWBinOp(update);
    if (how != LLVMAtomicRMWBinOpFMin && how != LLVMAtomicRMWBinOpFMax) return;
    hl_point *p = add_point(r, update);
    p->bytes = (uint32_t)size_of(r, LLVMTypeOf(operand));
    p->maximises = how == LLVMAtomicRMWBinOpFMax;
    LLVMTypeRef bits = LLVMIntTypeInContext(r->module->context, 8 * p->bytes);
    LLVMValueRef host = widen(r, LLVMGetOperand(update, 0));
    LLVMValueRef old =
        call_hook(r, (uintptr_t)hl_atomic_extreme, r->i64, p, host, widen(r, LLVMBuildBitCast(r->b, operand, bits, "")));
    replace(update, LLVMBuildBitCast(r->b, LLVMBuildIntCast2(r->b, old, bits, false, ""), LLVMTypeOf(operand), ""));
}

static void hook_fence(rewriter *r, LLVMValueRef fence) {
    /* Such a fence is no instruction, and only holds the compiler's order. */
    if (has_scope(r, fence, "wavefront")) {
        replace(fence, NULL);
        return;
    }
    hl_point *p = add_point(r, fence);
    read_ordering(r, p, fence);
    call_event(r, hl_on_fence, p, NULL);
    if (p->reach != HL_REACH_DEVICE) replace(fence, NULL);
}

/* Divisions */

/* Whether any lane is true, as an i64. */
static LLVMValueRef any(const rewriter *r, LLVMValueRef flags) {
    if (LLVMGetTypeKind(LLVMTypeOf(flags)) != LLVMVectorTypeKind) return widen(r, flags);
    LLVMTypeRef mask = LLVMIntTypeInContext(r->module->context, LLVMGetVectorSize(LLVMTypeOf(flags)));
    return widen(r, LLVMBuildIsNotNull(r->b, LLVMBuildBitCast(r->b, flags, mask, ""), ""));
}

static void hook_division(rewriter *r, LLVMValueRef division, bool is_signed) {
    LLVMValueRef x = LLVMGetOperand(division, 0), y = LLVMGetOperand(division, 1);
    if (LLVMIsAConstantInt(y) && LLVMConstIntGetSExtValue(y) > 0) return;
    LLVMValueRef fault = any(r, LLVMBuildIsNull(r->b, y, ""));
    if (is_signed) {
        /* Only zero and the most negative integer are their own negation. */
        LLVMValueRef lowest = LLVMBuildAnd(r->b, LLVMBuildICmp(r->b, LLVMIntEQ, x, LLVMBuildNeg(r->b, x, ""), ""),
                                           LLVMBuildIsNotNull(r->b, x, ""), "");
        LLVMValueRef minus_one = LLVMBuildICmp(r->b, LLVMIntEQ, y, LLVMConstAllOnes(LLVMTypeOf(y)), "");
        LLVMValueRef overflows = any(r, LLVMBuildAnd(r->b, lowest, minus_one, ""));
        fault = LLVMBuildOr(r->b, fault, LLVMBuildShl(r->b, overflows, word(r, 1), ""), "");
    }
    call_event(r, hl_on_division, add_point(r, division), fault);
    /* The host's back end may schedule the division ahead of that call, where it would trap. */
    LLVMValueRef one = LLVMBuildNeg(r->b, LLVMConstAllOnes(LLVMTypeOf(y)), "");
    LLVMSetOperand(division, 1, LLVMBuildSelect(r->b, LLVMBuildIsNull(r->b, fault, ""), y, one, ""));
}

/* Calls */

static uint32_t words_of(const rewriter *r, LLVMTypeRef type) {
    if (LLVMGetTypeKind(type) == LLVMVoidTypeKind) return 0;
    if (LLVMGetTypeKind(type) != LLVMStructTypeKind) return (uint32_t)(size_of(r, type) + 7) / 8;
    uint32_t words = 0;
    for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++) words += words_of(r, LLVMStructGetTypeAtIndex(type, i));
    return words;
}

static LLVMValueRef load_result(const rewriter *r, LLVMTypeRef type, LLVMValueRef frame, uint32_t at) {
    if (LLVMGetTypeKind(type) == LLVMVoidTypeKind) return NULL;
    if (LLVMGetTypeKind(type) != LLVMStructTypeKind) return load(r, type, past(r, frame, (uint64_t)8 * at));
    LLVMValueRef result = LLVMGetPoison(type);
    for (unsigned i = 0; i < LLVMCountStructElementTypes(type); i++) {
        LLVMTypeRef member = LLVMStructGetTypeAtIndex(type, i);
        result = LLVMBuildInsertValue(r->b, result, load_result(r, member, frame, at), i, "");
        at += words_of(r, member);
    }
    return result;
}

/* LLVM takes a time that is quadratic in the members to build a struct, and mostly the kernel only takes it apart again. */
static LLVMValueRef load_results(const rewriter *r, LLVMValueRef call, LLVMValueRef frame, uint32_t at) {
    LLVMTypeRef type = LLVMTypeOf(call);
    bool is_taken_apart = LLVMGetTypeKind(type) == LLVMStructTypeKind;
    for (LLVMUseRef use = LLVMGetFirstUse(call); use && is_taken_apart; use = LLVMGetNextUse(use))
        is_taken_apart = LLVMIsAExtractValueInst(LLVMGetUser(use)) && LLVMGetNumIndices(LLVMGetUser(use)) == 1;
    if (!is_taken_apart) return load_result(r, type, frame, at);
    unsigned count = LLVMCountStructElementTypes(type);
    LLVMValueRef *members = HL_NEW(r->scratch, LLVMValueRef, count);
    for (unsigned i = 0; i < count; at += words_of(r, LLVMStructGetTypeAtIndex(type, i++)))
        members[i] = load_result(r, LLVMStructGetTypeAtIndex(type, i), frame, at);
    for (LLVMUseRef use = LLVMGetFirstUse(call); use; use = LLVMGetNextUse(use))
        LLVMReplaceAllUsesWith(LLVMGetUser(use), members[*LLVMGetIndices(LLVMGetUser(use))]);
    return NULL;
}

static LLVMValueRef add_frame(const rewriter *r, uint32_t words) {
    LLVMPositionBuilderBefore(r->b, r->prologue_end);
    return LLVMBuildArrayAlloca(r->b, r->i64, word(r, words), "");
}

static void call_model(rewriter *r, LLVMValueRef call, const hl_model *model, uint32_t number) {
    hl_meeting *m = &r->meeting;
    bool is_next = m->points == r->code->points.count;
    bool joins = model->flags & HL_MODEL_JOINS && is_next && hl_meeting_can_wait(m, call);
    hl_point *p = add_point(r, call);
    give_model(r, p, model);
    if (!(model->flags & HL_MODEL_PURE)) note_action(r);
    p->number = number;
    if (LLVMIsAInlineAsm(LLVMGetCalledValue(call)))
        p->assembly = hl_arena_string(&r->code->arena, LLVMGetInlineAsmAsmString(LLVMGetCalledValue(call), &(size_t){0}));
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++) p->results += words_of(r, LLVMTypeOf(LLVMGetOperand(call, i)));
    p->frame_offset = joins ? m->words : 0;
    uint32_t at = p->frame_offset, words = at + p->results + words_of(r, LLVMTypeOf(call));
    r->frame_words = (uint32_t)hl_max(r->frame_words, words);
    LLVMValueRef frame = model->flags & HL_MODEL_KEEPS_FRAME ? add_frame(r, words) : r->frame;

    LLVMPositionBuilderBefore(r->b, call);
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++) {
        LLVMValueRef operand = widen(r, LLVMGetOperand(call, i));
        LLVMSetAlignment(LLVMBuildStore(r->b, operand, past(r, frame, (uint64_t)8 * at)), 8);
        at += words_of(r, LLVMTypeOf(operand));
    }
    LLVMValueRef hook =
        joins ? m->first : call_hook(r, (uintptr_t)(model->together ? hl_meet : model->alone), r->nothing, p, frame, NULL);
    if (joins) {
        hl_meeting_move(m, r->b);
        m->tail->then = p;
    }
    LLVMValueRef result = load_results(r, call, frame, at), last = LLVMGetPreviousInstruction(call);
    if (model->flags & HL_MODEL_JOINS) *m = (hl_meeting){hook, last, p, words, joins ? m->count + 1 : 1, r->code->points.count};
    else if (is_next && model->flags & HL_MODEL_KEEPS_FRAME) m->points++;
    /* A failed guard does not return. */
    if (p->guard && LLVMIsAUnreachableInst(LLVMGetNextInstruction(call))) r->dead_end = LLVMGetNextInstruction(call);
    replace(call, result);
}

static _Noreturn void refuse(const rewriter *r, LLVMValueRef call, const char *what) {
    const hl_op *op = op_of(r, call);
    hl_throw(&r->code->escape, HAUL_ERROR_UNSUPPORTED, op ? op->loc : HL_NOWHERE,
             "the CPU device cannot model %s; branch on haul_on_cpu to a fallback that it can run", what);
}

static bool begins(const char *name, const char *prefix) { return strncmp(name, prefix, strlen(prefix)) == 0; }

/* LLVM's quick instruction selector lacks these, and the slow one takes long to start. */
static bool expand_extreme(const rewriter *r, LLVMValueRef call, const char *name) {
    static const struct {
        const char *prefix;
        LLVMIntPredicate keeps_first;
    } extremes[] = {
        {"llvm.smin.i", LLVMIntSLT}, {"llvm.smax.i", LLVMIntSGT}, {"llvm.umin.i", LLVMIntULT}, {"llvm.umax.i", LLVMIntUGT}};
    for (size_t i = 0; i < HL_COUNT(extremes); i++) {
        if (!begins(name, extremes[i].prefix)) continue;
        LLVMValueRef x = LLVMGetOperand(call, 0), y = LLVMGetOperand(call, 1);
        replace(call, LLVMBuildSelect(r->b, LLVMBuildICmp(r->b, extremes[i].keeps_first, x, y, ""), x, y, ""));
        return true;
    }
    return false;
}

static void rewrite_call(rewriter *r, LLVMValueRef call) {
    LLVMValueRef callee = LLVMGetCalledValue(call);
    const hl_op *op = op_of(r, call);
    bool assembly = LLVMIsAInlineAsm(callee) != NULL;
    size_t length;
    const char *name = assembly ? LLVMGetInlineAsmAsmString(callee, &length) : LLVMGetValueName2(callee, &length);
    if (!assembly && expand_extreme(r, call, name)) return;
    uint32_t number = 0;
    if (assembly && op && op->code == HL_CALL && length)
        name = hl_arena_format(&r->code->arena, HL_LINKED_ASSEMBLY "%016llx", (unsigned long long)hl_checksum(name, length));
    const hl_model *model = assembly && op && op->code == HL_ASM ? NULL : hl_model_find(name, &number);
    if (assembly && (!model || begins(model->pattern, "llvm.") || model->flags & HL_MODEL_FUNCTION))
        refuse(r, call, "inline assembly");

    if (begins(name, "llvm.memset.") || begins(name, "llvm.memcpy.") || begins(name, "llvm.memmove.")) {
        if (!begins(name, "llvm.memset.")) hook_access(r, call, 1, HL_READ, LLVMGetOperand(call, 2));
        hook_access(r, call, 0, HL_WRITE, LLVMGetOperand(call, 2));
        for (unsigned i = 1; i <= 2; i++) LLVMRemoveCallSiteEnumAttribute(call, i, LLVMGetEnumAttributeKindForName("align", 5));
    } else if (!model) {
        if (!hl_host_compiles(name)) refuse(r, call, begins(name, HL_WRAPPER_PREFIX) ? "linked PTX" : name);
    } else if (model->flags & HL_MODEL_REGISTER) {
        replace(call, load(r, LLVMTypeOf(call), past(r, r->thread, offsetof(hl_thread, registers) + (size_t)4 * model->detail)));
    } else if (model->alone || model->together) {
        call_model(r, call, model, number);
    } else {
        replace(call, NULL);
    }
}

/* The function */

static void rewrite_instruction(rewriter *r, LLVMValueRef i) {
    LLVMPositionBuilderBefore(r->b, i);
    switch (LLVMGetInstructionOpcode(i)) {
    case LLVMLoad: hook_typed_access(r, i, 0, false, i); break;
    case LLVMStore: hook_typed_access(r, i, 1, true, LLVMGetOperand(i, 0)); break;
    case LLVMAtomicRMW: hook_update(r, i); break;
    case LLVMAtomicCmpXchg: hook_typed_access(r, i, 0, true, LLVMGetOperand(i, 1)); break;
    case LLVMFence: hook_fence(r, i); break;
    case LLVMSDiv:
    case LLVMSRem: hook_division(r, i, true); break;
    case LLVMUDiv:
    case LLVMURem: hook_division(r, i, false); break;
    case LLVMCall: rewrite_call(r, i); break;
    case LLVMUnreachable:
        if (i != r->dead_end) call_event(r, hl_on_unreachable, add_point(r, i), NULL);
        break;
    default: break;
    }
}

/* NULL for a value that does not fit a word. */
static LLVMValueRef bits_of(const rewriter *r, LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    uint64_t bits = LLVMSizeOfTypeInBits(r->layout, type);
    bool has_pointers = kind == LLVMVectorTypeKind && LLVMGetTypeKind(LLVMGetElementType(type)) == LLVMPointerTypeKind;
    if (bits > 64 || kind == LLVMStructTypeKind || kind == LLVMArrayTypeKind || has_pointers) return NULL;
    value = LLVMBuildFreeze(r->b, value, "");
    if (kind != LLVMPointerTypeKind)
        value = LLVMBuildBitCast(r->b, value, LLVMIntTypeInContext(r->module->context, (unsigned)bits), "");
    return widen(r, value);
}

static void hook_spin(const rewriter *r, const loop *l) {
    LLVMPositionBuilderBefore(r->b, l->call);
    LLVMValueRef hash = word(r, 0), phi = LLVMGetFirstInstruction(LLVMGetInstructionParent(l->call));
    for (; LLVMIsAPHINode(phi); phi = LLVMGetNextInstruction(phi)) {
        LLVMValueRef bits = bits_of(r, phi);
        if (!bits) return;
        hash = LLVMBuildMul(r->b, LLVMBuildXor(r->b, hash, bits, ""), word(r, 0x9e3779b97f4a7c15), "");
        hash = LLVMBuildXor(r->b, hash, LLVMBuildLShr(r->b, hash, word(r, 32), ""), "");
    }
    call_event(r, hl_on_spin, l->head, hash);
}

static void close_loops(rewriter *r, uint32_t depth) {
    while (r->loops.count > depth) {
        const loop *l = &r->loops.items[--r->loops.count];
        l->head->position = r->position++;
        uint32_t length = r->code->length - l->start;
        if (!r->code->loop_length || length < r->code->loop_length) r->code->loop_length = length;
        if (l->polls && !l->acts) hook_spin(r, l);
    }
}

static void rewrite_block(rewriter *r, const hl_flow_block *block) {
    bool is_lockstep = r->unit->target->info.vendor == HAUL_VENDOR_AMD;
    if (is_lockstep) hl_group_exchanges(block->block, r->b);
    LLVMValueRef next = LLVMGetFirstInstruction(block->block);
    while (LLVMIsAPHINode(next)) next = LLVMGetNextInstruction(next);
    close_loops(r, block->depth - (block->latch != NULL));
    if (block->latch) {
        hl_point *head = add_point(r, block->latch);
        head->model = &hl_loop_model;
        LLVMPositionBuilderBefore(r->b, next);
        LLVMValueRef call = call_hook(r, (uintptr_t)hl_on_loop, r->nothing, head, r->frame, NULL);
        HL_PUSH(r->scratch, r->loops, (loop){.head = head, .call = call, .start = r->code->length});
        /* If anything can join this, the loop is one in which a wave's lanes meet here. */
        if (is_lockstep) r->meeting = (hl_meeting){call, call, head, 0, 1, r->code->points.count};
    }
    for (LLVMValueRef instruction; (instruction = next);) {
        next = LLVMGetNextInstruction(instruction);
        rewrite_instruction(r, instruction);
        r->code->length++;
    }
}

/* The arm that haul_on_cpu rules out may hold what the host cannot compile. */
static void empty_block(LLVMBasicBlockRef block) {
    while (LLVMGetFirstInstruction(block) != LLVMGetBasicBlockTerminator(block)) replace(LLVMGetFirstInstruction(block), NULL);
}

static bool is_variable(const rewriter *r, LLVMValueRef alloca, uint64_t bytes) {
    for (LLVMUseRef use = LLVMGetFirstUse(alloca); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use), value = LLVMIsAStoreInst(user) ? LLVMGetOperand(user, 0) : LLVMIsALoadInst(user);
        if (!value || value == alloca || size_of(r, LLVMTypeOf(value)) > bytes) return false;
    }
    return bytes <= HL_LOCAL_ALIGN;
}

/* Variables go to the first block, where an alloca costs nothing. */
static void find_locals(rewriter *r, LLVMBasicBlockRef block) {
    for (LLVMValueRef next = LLVMGetFirstInstruction(block), i; (i = next);) {
        next = LLVMGetNextInstruction(i);
        if (!LLVMIsAAllocaInst(i)) continue;
        uint64_t bytes = LLVMABISizeOfType(r->layout, LLVMGetAllocatedType(i)) * LLVMConstIntGetZExtValue(LLVMGetOperand(i, 0));
        if (is_variable(r, i, bytes)) {
            LLVMInstructionRemoveFromParent(i);
            LLVMPositionBuilderBefore(r->b, r->prologue_end);
            LLVMInsertIntoBuilder(r->b, i);
            continue;
        }
        if (r->code->local_bytes + bytes > MAX_LOCAL_BYTES)
            hl_throw(&r->code->escape, HAUL_ERROR_LIMIT, HL_NOWHERE, "a thread's local arrays take more than 1 GiB; shrink them");
        HL_PUSH(r->scratch, r->locals, (local){i, (uint32_t)r->code->local_bytes, (uint32_t)bytes});
        r->code->local_bytes += (size_t)hl_round_up((int64_t)bytes, HL_LOCAL_ALIGN);
    }
}

static void move_locals(const rewriter *r) {
    LLVMPositionBuilderBefore(r->b, r->prologue_end);
    LLVMValueRef base = load(r, r->pointer, past(r, r->thread, offsetof(hl_thread, locals)));
    for (uint32_t i = 0; i < r->locals.count; i++) {
        const local *array = &r->locals.items[i];
        replace(array->alloca, LLVMBuildPointerCast(r->b, past(r, base, array->offset), LLVMTypeOf(array->alloca), ""));
    }
}

/* Shared memory becomes offsets, and constant zeros become the model's own, which the bounds checks know. */
static void replace_globals(const rewriter *r) {
    for (LLVMValueRef next = LLVMGetFirstGlobal(r->module->module), global; (global = next);) {
        next = LLVMGetNextGlobal(global);
        LLVMValueRef initial = LLVMGetInitializer(global);
        bool zeros =
            initial && LLVMIsGlobalConstant(global) && LLVMIsNull(initial) && size_of(r, LLVMTypeOf(initial)) <= HL_ZERO_BYTES;
        if (!zeros && !is_shared(global)) continue;
        LLVMReplaceAllUsesWith(global,
                               LLVMConstIntToPtr(word(r, zeros ? (uintptr_t)hl_zeros : HL_SHARED_BASE), LLVMTypeOf(global)));
        LLVMDeleteGlobal(global);
    }
}

/* Moves the kernel's blocks into a function with none of its attributes, behind a block that fetches its parameters. */
static void make_entry(rewriter *r) {
    LLVMValueRef kernel = r->module->function;
    LLVMSetValueName2(kernel, "", 0);
    r->function = LLVMAddFunction(r->module->module, HL_ENTRY_NAME,
                                  LLVMFunctionType(r->nothing, (LLVMTypeRef[]){r->pointer, r->pointer}, 2, false));
    r->thread = LLVMGetParam(r->function, 0);
    LLVMPositionBuilderAtEnd(r->b, LLVMAppendBasicBlockInContext(r->module->context, r->function, ""));
    for (unsigned i = 0; i < LLVMCountParams(kernel); i++) {
        LLVMValueRef param = LLVMGetParam(kernel, i);
        LLVMValueRef slot = load(r, r->pointer, past(r, LLVMGetParam(r->function, 1), sizeof(void *) * i));
        bool in_place = r->unit->signature.slots.items[i].kind == HL_SLOT_TENSOR_MAP;
        LLVMReplaceAllUsesWith(param, in_place ? LLVMBuildPointerCast(r->b, slot, LLVMTypeOf(param), "")
                                               : load(r, LLVMTypeOf(param), slot));
    }
    r->prologue_end = LLVMBuildBr(r->b, LLVMGetEntryBasicBlock(kernel));
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(kernel));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(r->function, block);
    }
    LLVMDeleteFunction(kernel);
}

void hl_rewrite_for_host(hl_code *code, const hl_unit *unit, const hl_module *module, LLVMBuilderRef builder, hl_arena *scratch) {
    LLVMContextRef context = module->context;
    rewriter r = {.code = code,
                  .unit = unit,
                  .module = module,
                  .scratch = scratch,
                  .b = builder,
                  .layout = LLVMGetModuleDataLayout(module->module),
                  .i8 = LLVMInt8TypeInContext(context),
                  .i64 = LLVMInt64TypeInContext(context),
                  .pointer = LLVMPointerTypeInContext(context, 0),
                  .nothing = LLVMVoidTypeInContext(context),
                  .frame_words = LEAST_FRAME_WORDS,
                  .site_kind = LLVMGetMDKindIDInContext(context, HL_SITE_METADATA, sizeof HL_SITE_METADATA - 1)};
    code->registers = unit->k->max_registers;
    hl_flow flow = hl_flow_of(module->function, scratch);
    for (uint32_t i = 0; i < flow.count; i++)
        if (!flow.blocks[i].reachable) empty_block(flow.blocks[i].block);
    replace_globals(&r);
    make_entry(&r);
    for (uint32_t i = 0; i < flow.order.count; i++) find_locals(&r, flow.order.items[i]->block);
    r.frame = add_frame(&r, 1);
    for (uint32_t i = 0; i < flow.order.count; i++) rewrite_block(&r, flow.order.items[i]);
    close_loops(&r, 0);
    for (uint32_t i = 0; i < flow.order.count; i++) hl_tidy_frame(flow.order.items[i]->block, r.frame, builder);
    LLVMSetOperand(r.frame, 0, word(&r, r.frame_words));
    move_locals(&r);
}
