/* AMD: ends the schedulers' regions in long straight code. Both schedulers compare each access of a region with every other, and
 * a sched.barrier ends a region only if it lets nothing pass. In a loop a block's first region may be far longer, so that any
 * usual trip is scheduled whole. A kernel that orders its instructions by groups is left to itself. */
#include "lower/lower.h"

/* Arithmetic weighs 1. The lighter limit still lets a wave have 48 loads in flight. */
enum { WEIGHT_OF_EFFECT = 8, HEAVIEST = 512, HEAVIEST_IN_LOOP = 2048 };

void hl_amdgpu_bound_region(hl_lowering *l, const hl_op *op) {
    LLVMBasicBlockRef block = LLVMGetInsertBlock(l->builder);
    bool ends_region = op->code == HL_AWAIT_READS || (op->code == HL_SCHED_BARRIER && !op->attr[0]);
    if (block != l->scheduled || ends_region) l->region_room = !l->loop ? HEAVIEST : HEAVIEST_IN_LOOP;
    l->scheduled = block;
    if (hl_region_count(op) || op->code == HL_VAR || op->code == HL_GET || op->code == HL_SET) return;
    l->region_room -= hl_is_pure(op) ? 1 : WEIGHT_OF_EFFECT;
    if (hl_is_pure(op) || l->region_room >= 0 || l->uses[HL_SCHED_GROUP]) return;
    HL_CALL(l, "llvm.amdgcn.sched.barrier", l->none, hl_const32(l, 0));
    l->region_room = HEAVIEST;
    if (l->loop || l->uses[HL_NOINLINE]) return;
    /* Instruction selection, too, is slower for each op of a huge block. LLVM joins no block whose address has been taken. */
    LLVMBasicBlockRef next = hl_new_block(l);
    LLVMBuildBr(l->builder, next);
    hl_enter_block(l, next);
    LLVMBlockAddress(l->out->function, next);
}
