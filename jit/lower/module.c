/* The module and its function: parameters, shared memory, and the verifier as the last gate before LLVM's back ends. */
#include "lower/lower.h"

#include <llvm-c/Analysis.h>
#include <string.h>

enum { TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64, WIDEST_LOAD = 16 };

static void collect_error(LLVMDiagnosticInfoRef info, void *context) {
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
    hl_text *errors = context;
    char *description = LLVMGetDiagInfoDescription(info);
    hl_text_format(errors, "%s%s", errors->length ? "\n" : "", description);
    LLVMDisposeMessage(description);
}

static LLVMTypeRef slot_type(hl_lowering *l, const hl_slot *slot) {
    switch (slot->kind) {
    case HL_SLOT_SCALAR:
        return LLVMIntTypeInContext(l->context, 8 * haul_type_size(l->unit->signature.params.items[slot->param].info.type));
    case HL_SLOT_ASSERTION:
    case HL_SLOT_LOG:
    case HL_SLOT_POOL:
    case HL_SLOT_POINTER: return hl_pointer_type(l, HL_AS_GLOBAL);
    case HL_SLOT_TENSOR_MAP: return hl_pointer_type(l, l->vendor == &hl_amdgpu ? HL_AS_CONSTANT : HL_AS_GENERIC);
    case HL_SLOT_POOL_SIZE:
    case HL_SLOT_DIM:
    case HL_SLOT_STRIDE: break;
    }
    return l->i64;
}

/* Pointers get no noalias: it would let LLVM forward a store across a barrier. */
static void bind_slot(hl_lowering *l, uint32_t index) {
    const hl_slot *slot = &l->unit->signature.slots.items[index];
    LLVMValueRef function = l->out->function, value = LLVMGetParam(function, index);
    /* As for hl_defined. */
    if (l->vendor == &hl_amdgpu) LLVMAddAttributeAtIndex(function, index + 1, hl_attribute(l, "noundef", 0));
    if (slot->kind >= HL_SLOT_POOL) return;
    const hl_op *param = l->unit->k->params.items[slot->param];
    if (slot->kind == HL_SLOT_POINTER) {
        l->values[param->id] = value;
    } else if (slot->kind == HL_SLOT_SCALAR) {
        l->values[param->id] = param->type == HAUL_BOOL ? hl_from_memory(l, value, HAUL_BOOL)
                                                        : LLVMBuildBitCast(l->builder, value, hl_llvm_type(l, param->type), "");
    } else if (slot->kind == HL_SLOT_TENSOR_MAP) {
        const char *manner = l->vendor == &hl_amdgpu ? "byref" : "byval", *constant = "nvvm.grid_constant";
        unsigned byval = LLVMGetEnumAttributeKindForName(manner, strlen(manner));
        LLVMAddAttributeAtIndex(function, index + 1,
                                LLVMCreateTypeAttribute(l->context, byval, LLVMArrayType2(l->i8, TENSOR_MAP_BYTES)));
        LLVMAddAttributeAtIndex(function, index + 1, hl_attribute(l, "align", TENSOR_MAP_ALIGNMENT));
        if (l->vendor == &hl_amdgpu) return;
        LLVMAddAttributeAtIndex(function, index + 1,
                                LLVMCreateStringAttribute(l->context, constant, (unsigned)strlen(constant), "", 0));
    }
}

static void declare_function(hl_lowering *l) {
    const hl_signature *signature = &l->unit->signature;
    LLVMTypeRef *types = HL_NEW(&l->arena, LLVMTypeRef, signature->slots.count);
    for (uint32_t i = 0; i < signature->slots.count; i++) types[i] = slot_type(l, &signature->slots.items[i]);
    LLVMValueRef function =
        LLVMAddFunction(l->out->module, signature->symbol, LLVMFunctionType(l->none, types, signature->slots.count, false));
    if (l->vendor == &hl_nvptx && hl_signature_bytes(signature) > HL_USUAL_PARAM_BYTES) hl_need_ptx(l, HL_PTX_WITH_LARGE_PARAMS);
    LLVMSetFunctionCallConv(function, l->vendor->calling_convention);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, hl_attribute(l, "nounwind", 0));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, hl_attribute(l, "convergent", 0));
    l->out->function = function;
    l->entry = hl_new_block(l);
    hl_enter_block(l, l->entry);
    for (uint32_t i = 0; i < signature->slots.count; i++) bind_slot(l, i);
}

static void declare_shared(hl_lowering *l) {
    const hl_signature *signature = &l->unit->signature;
    if (!signature->shared.count) return;
    /* LLVM may widen an aligned load of the last few bytes. */
    uint64_t bytes = (uint64_t)hl_round_up(signature->shared_bytes, WIDEST_LOAD);
    LLVMTypeRef type = LLVMArrayType2(l->i8, signature->shared_is_static ? bytes : 0);
    l->shared = LLVMAddGlobalInAddressSpace(l->out->module, type, "__haul_shared", HL_AS_SHARED);
    if (signature->shared_is_static) {
        LLVMSetInitializer(l->shared, LLVMGetPoison(type));
        /* LLVM may split an internal one, and the CPU device needs each array at its offset. */
        if (!l->for_cpu) LLVMSetLinkage(l->shared, LLVMInternalLinkage);
    }
    int64_t alignment = 1;
    for (uint32_t i = 0; i < signature->shared.count; i++) alignment = hl_max(alignment, signature->shared.items[i].align);
    LLVMSetAlignment(l->shared, (unsigned)alignment);
    /* LLVM would take the address anew in each block, and on sm_90 that is three instructions for ptxas to repeat in a loop. */
    if (l->vendor == &hl_nvptx && !l->for_cpu) l->shared = LLVMBuildFreeze(l->builder, l->shared, "");
}

static void verify(hl_lowering *l) {
    char *message = NULL;
    bool broken = LLVMVerifyModule(l->out->module, LLVMReturnStatusAction, &message);
    if (broken) hl_text_add(&l->out->errors, message);
    LLVMDisposeMessage(message);
    if (!broken) return;
    const char *errors = l->out->errors.data ? l->out->errors.data : "";
    HL_WALK (op, &l->unit->k->body)
        if (op->code == HL_INTRINSIC && strstr(errors, op->text[0]))
            hl_throw(&l->escape, HAUL_ERROR_KERNEL, op->loc, "intrinsic: LLVM does not take this call of %s: %s", op->text[0],
                     errors);
    hl_throw(&l->escape, HAUL_ERROR_INTERNAL, l->unit->k->loc, "the lowering made invalid LLVM IR: %s", errors);
}

static void build_module(void *context) {
    hl_lowering *l = context;
    const haul_kernel *k = l->unit->k;
    l->values = HL_NEW(&l->arena, LLVMValueRef, k->op_count);
    l->last_address = HL_NEW(&l->arena, LLVMValueRef, k->op_count);
    HL_WALK (op, &k->body) l->uses[op->code] = true;
    l->vendor->begin(l);
    LLVMSetTarget(l->out->module, l->vendor->triple);
    LLVMSetDataLayout(l->out->module, l->vendor->layout);
    declare_function(l);
    declare_shared(l);
    if (l->unit->options.flags & HAUL_COMPILE_LINE_INFO && !l->for_cpu) hl_begin_lines(l);

    LLVMBasicBlockRef body = hl_new_block(l);
    hl_enter_block(l, body);
    hl_lower_region(l, &k->body);
    if (LLVMGetInsertBlock(l->builder)) LLVMBuildRetVoid(l->builder);
    LLVMPositionBuilderAtEnd(l->builder, l->entry);
    hl_set_line(l, k->loc);
    LLVMBuildBr(l->builder, body);
    hl_tidy(l);
    l->vendor->finish(l);
    if (l->lines) LLVMDIBuilderFinalize(l->lines);
    verify(l);
}

static const hl_vendor *vendor_of(const hl_target *target) {
    return target->info.vendor == HAUL_VENDOR_NVIDIA ? &hl_nvptx : &hl_amdgpu;
}
const char *hl_triple_of(const hl_target *target) { return vendor_of(target)->triple; }

void hl_module_begin(hl_module *module) {
    module->context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(module->context, collect_error, &module->errors);
}

haul_status hl_lower(const hl_unit *unit, bool for_cpu, hl_module *out_module, haul_diag **out_diag) {
    *out_module = (hl_module){.ptx = unit->target->ptx};
    hl_module_begin(out_module);
    LLVMContextRef context = out_module->context;
    out_module->module = LLVMModuleCreateWithNameInContext("haul", context);
    hl_lowering l = {.unit = unit,
                     .vendor = vendor_of(unit->target),
                     .out = out_module,
                     .for_cpu = for_cpu,
                     .arena.escape = &l.escape,
                     .context = context,
                     .builder = LLVMCreateBuilderInContext(context),
                     .none = LLVMVoidTypeInContext(context),
                     .i1 = LLVMInt1TypeInContext(context),
                     .i8 = LLVMInt8TypeInContext(context),
                     .i16 = LLVMInt16TypeInContext(context),
                     .i32 = LLVMInt32TypeInContext(context),
                     .i64 = LLVMInt64TypeInContext(context)};
    haul_status status = hl_try(&l.escape, build_module, &l, out_diag);
    if (l.lines && status != HAUL_OK) LLVMDIBuilderFinalize(l.lines);
    if (l.lines) LLVMDisposeDIBuilder(l.lines);
    LLVMDisposeBuilder(l.builder);
    hl_arena_release(&l.arena);
    return status;
}

void hl_module_release(hl_module *module) {
    if (module->module) LLVMDisposeModule(module->module);
    if (module->context) LLVMContextDispose(module->context);
    hl_free((void *)module->sites);
    hl_text_release(&module->bodies);
    hl_text_release(&module->errors);
    *module = (hl_module){0};
}
