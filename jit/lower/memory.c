/* Addresses, loads, stores, atomics and fences. The passes have made each access aligned to its own size. */
#include "haul/lowlevel.h"
#include "lower/lower.h"

#include <string.h>

static const LLVMAtomicOrdering orderings[] = {
    [HAUL_RELAXED] = LLVMAtomicOrderingMonotonic,
    [HAUL_ACQUIRE] = LLVMAtomicOrderingAcquire,
    [HAUL_RELEASE] = LLVMAtomicOrderingRelease,
    [HAUL_ACQ_REL] = LLVMAtomicOrderingAcquireRelease,
    [HAUL_SEQ_CST] = LLVMAtomicOrderingSequentiallyConsistent,
};

static LLVMTypeRef memory_type(hl_lowering *l, haul_type type) {
    return hl_llvm_type(l, hl_is_bool(type) ? hl_vector(HAUL_U8, hl_lanes(type)) : type);
}

LLVMValueRef hl_to_memory(hl_lowering *l, LLVMValueRef value, haul_type type) {
    return hl_is_bool(type) ? LLVMBuildZExt(l->builder, value, memory_type(l, type), "") : value;
}

LLVMValueRef hl_from_memory(hl_lowering *l, LLVMValueRef value, haul_type type) {
    return hl_is_bool(type) ? LLVMBuildICmp(l->builder, LLVMIntNE, value, LLVMConstNull(LLVMTypeOf(value)), "") : value;
}

/* Accesses that differ only in their constants share this. */
static LLVMValueRef with_term(hl_lowering *l, LLVMValueRef base, const hl_op *term) {
    LLVMValueRef *last = &l->last_address[term->id], bytes = hl_value(l, term);
    bool serves = *last && LLVMIsAGetElementPtrInst(*last) && LLVMGetInstructionParent(*last) == LLVMGetInsertBlock(l->builder) &&
                  LLVMGetOperand(*last, 0) == base && LLVMGetOperand(*last, 1) == bytes;
    return *last = serves ? *last : hl_byte_offset(l, base, bytes);
}

/* The constant part is a step of its own, which the back ends fold into the instruction. */
static LLVMValueRef lower_offset(hl_lowering *l, const hl_op *op) {
    const hl_op *root = op->args[0], *offset = op->args[1];
    bool is_shared = hl_is_in_shared(op->view);
    LLVMValueRef pointer = op->view->space == HL_SPACE_SHARED ? l->shared : hl_value(l, root);
    if (root->type != HAUL_VIEW) pointer = LLVMBuildIntToPtr(l->builder, pointer, hl_pointer_type(l, HL_AS_GLOBAL), "");
    uint64_t constant = is_shared ? root->view->root->array->offset : 0;
    if (offset->code == HL_ADD && hl_is_const(offset->args[1])) {
        constant += (uint64_t)offset->args[1]->attr[0];
        offset = offset->args[0];
    }
    /* An LDS instruction's offset has 16 bits. LLVM would add all of a larger one, for each access. */
    if (is_shared && constant > UINT16_MAX && constant <= INT32_MAX && l->vendor == &hl_amdgpu && !l->for_cpu) {
        LLVMBasicBlockRef resume = hl_enter_entry(l);
        LLVMValueRef far = hl_const32(l, (int64_t)constant & ~UINT16_MAX);
        pointer = hl_byte_offset(l, pointer, hl_defined(l, hl_call_asm(l, "", "=s,0", l->i32, 1, &far, 0)));
        hl_leave_entry(l, resume);
        constant &= UINT16_MAX;
    }
    /* The first term of a sum is the one that has left its loop, and the base can then leave with it. */
    if (offset->type == HAUL_I64 && offset->code == HL_ADD && offset->args[0]->parent != offset->parent) {
        pointer = with_term(l, pointer, offset->args[0]);
        offset = offset->args[1];
    }
    pointer = with_term(l, pointer, offset);
    return hl_byte_offset(l, pointer,
                          offset->type == HAUL_I64 ? LLVMConstInt(l->i64, constant, false) : hl_const32(l, (int64_t)constant));
}

/* Of an array that can be in registers, SROA would leave on the stack any elements that only a memset writes. */
static LLVMValueRef lower_local(hl_lowering *l, const hl_op *op) {
    enum { MOST_IN_REGISTERS = 1024 };
    uint32_t bytes = op->array->bytes, size = haul_type_size(op->view->element);
    LLVMValueRef *shared = &l->values[op->array->first_copy ? op->array->first_copy : op->id];
    LLVMValueRef memory = *shared = *shared ? *shared : hl_entry_alloca(l, bytes);
    if (op->array->is_on_stack || bytes > MOST_IN_REGISTERS)
        hl_site(l, LLVMBuildMemSet(l->builder, memory, LLVMConstNull(l->i8), hl_const32(l, bytes), 16));
    else
        for (uint32_t at = 0; at < bytes; at += size)
            LLVMBuildStore(l->builder, LLVMConstNull(LLVMIntTypeInContext(LLVMGetTypeContext(l->i8), 8 * size)),
                           hl_byte_offset(l, memory, hl_const32(l, at)));
    return memory;
}

static LLVMValueRef lower_table(hl_lowering *l, const hl_op *op) {
    size_t size = haul_type_size(op->args[0]->type);
    char *bytes = HL_NEW(&l->arena, char, size * op->argc);
    for (uint32_t i = 0; i < op->argc; i++) memcpy(bytes + i * size, op->args[i]->attr, size);
    LLVMValueRef contents = LLVMConstStringInContext2(l->context, bytes, size * op->argc, true);
    return LLVMBuildPtrToInt(l->builder, hl_constant_global(l, contents, HL_AS_GLOBAL, HL_TABLE_ALIGNMENT), l->i64, "");
}

/* LLVM's AMD back end waits for every LDS DMA before an LDS access that has no alias scope. With one, it waits only for DMAs that
 * have one too, and haul's have none. The scope itself claims nothing. */
void hl_set_apart_from_dma(hl_lowering *l, LLVMValueRef access) {
    LLVMMetadataRef name = LLVMMDStringInContext2(l->context, "lds", 3), domain = LLVMMDNodeInContext2(l->context, &name, 1);
    LLVMMetadataRef scope = LLVMMDNodeInContext2(l->context, (LLVMMetadataRef[]){name, domain}, 2);
    hl_set_metadata(l, access, "alias.scope", LLVMMDNodeInContext2(l->context, &scope, 1));
}

static LLVMValueRef finish_access(hl_lowering *l, LLVMValueRef access, haul_type type) {
    LLVMSetAlignment(access, haul_type_size(type));
    /* The CPU device runs no assembly, so there this does the work of `pin`, and tells the model what to count. */
    if (l->op->marks & HL_MARK_COUNTED && l->for_cpu) LLVMSetVolatile(access, true);
    if (l->op->args[0]->view->space == HL_SPACE_SHARED && hl_target_has(l->unit->target, HL_HAS_LDS_DMA))
        hl_set_apart_from_dma(l, access);
    if (l->vendor == &hl_amdgpu && (l->op->code == HL_LOAD || l->op->code == HL_STORE)) hl_amdgpu_mark_access(l, access);
    return hl_site(l, access);
}

/* Keeps a counted access from being merged with another, removed, or moved past a copy or a wait. That needs no clobber of
 * memory, which LLVM would compare with the name of every register. */
static void pin(hl_lowering *l) {
    if (l->op->marks & HL_MARK_COUNTED && !l->for_cpu) hl_call_asm(l, "", "", l->none, 0, NULL, HAUL_EFFECT_VOLATILE);
}

static unsigned scope_named(const hl_lowering *l, const char *name) { return LLVMGetSyncScopeID(l->context, name, strlen(name)); }

haul_scope hl_scope_of_order(const hl_lowering *l) {
    haul_scope scope = (haul_scope)l->op->attr[1 + (l->op->code == HL_ATOMIC)];
    if (scope != HAUL_SCOPE_CLUSTER || hl_target_has(l->unit->target, HL_HAS_CLUSTERS)) return scope;
    return hl_cluster_blocks(l->unit->k) > 1 ? HAUL_SCOPE_DEVICE : HAUL_SCOPE_BLOCK;
}

static LLVMValueRef make_atomic(hl_lowering *l, LLVMValueRef access, int64_t order, const char *scope) {
    LLVMSetOrdering(access, orderings[order]);
    LLVMSetAtomicSyncScopeID(access, scope_named(l, scope));
    return access;
}

static LLVMValueRef lower_load(hl_lowering *l, const hl_op *op) {
    LLVMValueRef pointer = hl_arg(l, 0), value;
    LLVMTypeRef type = memory_type(l, op->type);
    if (op->marks & HL_MARK_SCALAR && !l->for_cpu)
        pointer = LLVMBuildAddrSpaceCast(l->builder, pointer, hl_pointer_type(l, HL_AS_CONSTANT), "");
    pin(l);
    if (op->marks & HL_MARK_COUNTED && !l->for_cpu) {
        /* An atomic load of the narrowest scope is the same instruction, but LLVM keeps it even if it finds no use for its
         * result. */
        value = LLVMBuildLoad2(l->builder, LLVMIntTypeInContext(l->context, 8 * haul_type_size(op->type)), pointer, "");
        value = LLVMBuildBitCast(l->builder, make_atomic(l, finish_access(l, value, op->type), HAUL_RELAXED, "singlethread"),
                                 type, "");
    } else {
        value = finish_access(l, LLVMBuildLoad2(l->builder, type, pointer, ""), op->type);
    }
    pin(l);
    return hl_from_memory(l, value, op->type);
}

static LLVMValueRef lower_store(hl_lowering *l, const hl_op *op) {
    haul_type type = op->args[1]->type;
    LLVMValueRef value = hl_to_memory(l, hl_arg(l, 1), type);
    pin(l);
    LLVMValueRef store = finish_access(l, LLVMBuildStore(l->builder, value, hl_arg(l, 0)), type);
    pin(l);
    return store;
}

static LLVMAtomicRMWBinOp update_of(int64_t op, haul_type type) {
    bool real = hl_is_float(type), with_sign = hl_is_signed(type);
    switch (op) {
    case HAUL_ATOMIC_ADD: return real ? LLVMAtomicRMWBinOpFAdd : LLVMAtomicRMWBinOpAdd;
    case HAUL_ATOMIC_MIN: return real ? LLVMAtomicRMWBinOpFMin : with_sign ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    case HAUL_ATOMIC_MAX: return real ? LLVMAtomicRMWBinOpFMax : with_sign ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    case HAUL_ATOMIC_AND: return LLVMAtomicRMWBinOpAnd;
    case HAUL_ATOMIC_OR: return LLVMAtomicRMWBinOpOr;
    case HAUL_ATOMIC_XOR: return LLVMAtomicRMWBinOpXor;
    default: return LLVMAtomicRMWBinOpXchg;
    }
}

void hl_build_fence(hl_lowering *l, LLVMAtomicOrdering order, const char *scope) {
    hl_site(l, LLVMBuildFenceSyncScope(l->builder, order, scope_named(l, scope), ""));
}

static LLVMValueRef update_at(hl_lowering *l, LLVMValueRef pointer, LLVMValueRef value, haul_type type, haul_order order,
                              const char *scope) {
    const hl_op *op = l->op;
    LLVMValueRef update = LLVMBuildAtomicRMWSyncScope(l->builder, update_of(op->attr[0], type), pointer, value, orderings[order],
                                                      scope_named(l, scope));
    /* Without this AMD's back end makes a loop of compare-and-swap, in case the memory is across PCIe. */
    if (l->vendor == &hl_amdgpu && op->attr[2] != HAUL_SCOPE_SYSTEM)
        hl_set_metadata(l, update, "amdgpu.no.remote.memory", LLVMMDNodeInContext2(l->context, NULL, 0));
    return finish_access(l, update, type);
}

/* A vector's update is atomic only for each element, and that is how the CPU device takes it. */
static LLVMValueRef lower_update(hl_lowering *l, const hl_op *op, haul_order order, const char *scope) {
    LLVMValueRef pointer = hl_arg(l, 0), lanes = hl_arg(l, 1);
    if (!l->for_cpu || !hl_is_vector(op->type)) return update_at(l, pointer, lanes, op->type, order, scope);
    haul_type element = hl_scalar(op->type);
    for (uint32_t i = 0; i < hl_lanes(op->type); i++) {
        LLVMValueRef at = hl_byte_offset(l, pointer, hl_const32(l, (int64_t)i * haul_type_size(element)));
        LLVMValueRef old =
            update_at(l, at, LLVMBuildExtractElement(l->builder, lanes, hl_const32(l, i), ""), element, order, scope);
        lanes = LLVMBuildInsertElement(l->builder, lanes, old, hl_const32(l, i), "");
    }
    return lanes;
}

static LLVMValueRef lower_cas(hl_lowering *l, const hl_op *op, haul_order order, const char *scope) {
    haul_order on_failure = order == HAUL_RELEASE ? HAUL_RELAXED : order == HAUL_ACQ_REL ? HAUL_ACQUIRE : order;
    LLVMValueRef pair = LLVMBuildAtomicCmpXchgSyncScope(l->builder, hl_arg(l, 0), hl_arg(l, 1), hl_arg(l, 2), orderings[order],
                                                        orderings[on_failure], scope_named(l, scope));
    return LLVMBuildExtractValue(l->builder, finish_access(l, pair, op->type), 0, "");
}

LLVMValueRef hl_build_ordered(hl_lowering *l, haul_order order) {
    const hl_op *op = l->op;
    const char *scope = l->vendor->scopes[hl_scope_of_order(l)];
    switch (op->code) {
    case HL_ATOMIC: return lower_update(l, op, order, scope);
    case HL_ATOMIC_CAS: return lower_cas(l, op, order, scope);
    case HL_ATOMIC_LOAD: return make_atomic(l, lower_load(l, op), order, scope);
    case HL_ATOMIC_STORE: return make_atomic(l, lower_store(l, op), order, scope);
    case HL_FENCE: hl_build_fence(l, orderings[order], scope); return NULL;
    default: hl_cannot_lower(l);
    }
}

static bool is_hinted(const hl_lowering *l) { return l->vendor == &hl_nvptx && hl_policy_of(l); }

LLVMValueRef hl_lower_memory(hl_lowering *l, const hl_op *op) {
    switch (op->code) {
    case HL_LOCAL: return lower_local(l, op);
    case HL_TABLE_ADDRESS: return lower_table(l, op);
    case HL_OFFSET: return lower_offset(l, op);
    case HL_ADDRESS: return LLVMBuildPtrToInt(l->builder, hl_arg(l, 0), hl_llvm_type(l, op->type), "");
    case HL_LOAD: return is_hinted(l) ? hl_nvptx_access(l, NULL, op->type, NULL) : lower_load(l, op);
    case HL_STORE: return is_hinted(l) ? hl_nvptx_access(l, hl_arg(l, 1), op->args[1]->type, NULL) : lower_store(l, op);
    default: return l->for_cpu ? hl_build_ordered(l, hl_order_of(op)) : l->vendor->lower_ordered(l, op);
    }
}
