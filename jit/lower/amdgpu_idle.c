/* AMD: stores that write nothing, and only take the turns in vmcnt of those that a wave jumps over. */
#include "haul/lowlevel.h"
#include "lower/lower.h"

static LLVMValueRef empty_buffer(hl_lowering *l) {
    enum { RAW_WORDS = 0x27000 };
    return HL_CALL(l, "llvm.amdgcn.make.buffer.rsrc.p8.p1", hl_pointer_type(l, HL_AS_BUFFER),
                   LLVMConstNull(hl_pointer_type(l, HL_AS_GLOBAL)), LLVMConstNull(l->i16), LLVMConstNull(l->i64),
                   hl_const32(l, RAW_WORDS));
}

void hl_amdgpu_lower_idle_stores(hl_lowering *l, const hl_op *op) {
    LLVMBasicBlockRef idle = hl_new_block(l), after = hl_new_block(l);
    LLVMValueRef zero = hl_const32(l, 0), passing = HL_CALL(l, "llvm.amdgcn.ballot.i64", l->i64, hl_arg(l, 0));
    hl_mark_unlikely(l, LLVMBuildCondBr(l->builder, LLVMBuildIsNull(l->builder, passing, ""), idle, after));
    hl_enter_block(l, idle);
    LLVMValueRef buffer = empty_buffer(l);
    for (int64_t i = 0; i < op->attr[0]; i++) {
        /* LLVM would merge two that are alike. The CPU device runs no assembly, so there their values keep them apart. */
        LLVMValueRef value = l->for_cpu ? hl_const32(l, (int64_t)op->id * HL_MAX_WAIT_COUNT + i) : zero;
        HL_CALL(l, "llvm.amdgcn.raw.ptr.buffer.store.i32", l->none, value, buffer, zero, zero, zero);
        if (!l->for_cpu) hl_call_asm(l, "", "", l->none, 0, NULL, HAUL_EFFECT_VOLATILE);
    }
    LLVMBuildBr(l->builder, after);
    hl_enter_block(l, after);
}
