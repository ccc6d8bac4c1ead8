/* Cache policies, in each vendor's terms. They change no result, so the CPU device's module has none. */
#include "haul/lowlevel.h"
#include "lower/lower.h"

enum { HINTS_PTX = 74, FIRST_WITH_L2_HINTS = 80, FIRST_TO_LOSE_HINTS = 90 };

haul_cache_policy hl_policy_of(const hl_lowering *l) {
    const hl_op *op = l->op;
    for (uint32_t i = 0; !l->for_cpu && i < op->argc; i++)
        if (op->args[i]->view && op->args[i]->view->policy) return op->args[i]->view->policy;
    return HAUL_EVICT_NORMAL;
}

/* What createpolicy makes for a fraction of 1. L2 has no way to allocate nothing. */
LLVMValueRef hl_nvptx_hint(const hl_lowering *l, haul_cache_policy policy) {
    return LLVMConstInt(l->i64, policy == HAUL_EVICT_LAST ? 0x14F0000000000000 : policy ? 0x12F0000000000000 : 0, false);
}

/* Before sm_80 there is no policy for L2, and L1's must do. */
const char *hl_nvptx_policy_words(hl_lowering *l, LLVMValueRef *out_hint) {
    static const char *const in_l1[] = {
        [HAUL_EVICT_FIRST] = ".L1::evict_first", [HAUL_EVICT_LAST] = ".L1::evict_last", [HAUL_NO_ALLOCATE] = ".L1::no_allocate"};
    haul_cache_policy policy = hl_policy_of(l);
    if (!policy) return "";
    hl_need_ptx(l, HINTS_PTX);
    if (l->unit->target->generation < FIRST_WITH_L2_HINTS) return in_l1[policy];
    *out_hint = hl_nvptx_hint(l, policy);
    return policy == HAUL_NO_ALLOCATE ? ".L1::no_allocate.L2::cache_hint" : ".L2::cache_hint";
}

/* From sm_90 on, ptxas may put part of a cp.async's shared address in a uniform register. Before CUDA 13.4 it then leaves the
 * hint's registers unset, and the chip traps (Marlin's issue 44; Triton's pull request 11848). */
bool hl_nvptx_hints_copy(const hl_lowering *l) { return hl_policy_of(l) && l->unit->target->generation < FIRST_TO_LOSE_HINTS; }

LLVMValueRef hl_nvptx_hinted_copy(hl_lowering *l, const hl_op *op, const char *level) {
    haul_cache_policy policy = hl_policy_of(l);
    bool is_whole = hl_is_int(op->args[2], op->attr[0]);
    const char *text = hl_arena_format(&l->arena, "cp.async.%s.shared.global.L2::cache_hint [$0], [$1], %d, %s$2;", level,
                                       (int)op->attr[0], is_whole ? "" : "$3, ");
    /* A later chip may run this PTX too. The mask changes no address, and keeps ptxas from taking it apart. */
    LLVMValueRef to = LLVMBuildPtrToInt(l->builder, hl_arg(l, 0), l->i32, "");
    LLVMValueRef args[] = {hl_call_asm(l, "and.b32 $0, $1, 0x7fffffff;", "=r,r", l->i32, 1, &to, 0), hl_arg(l, 1),
                           hl_nvptx_hint(l, policy), hl_arg(l, 2)};
    hl_need_ptx(l, HINTS_PTX);
    return hl_call_asm(l, text, is_whole ? "r,l,l" : "r,l,l,r", l->none, is_whole ? 3 : 4, args,
                       HAUL_EFFECT_READS | HAUL_EFFECT_WRITES);
}

/* The instruction can ask a line to stay, and has no other policy. */
LLVMValueRef hl_nvptx_prefetch_line(hl_lowering *l) {
    bool stays = hl_policy_of(l) == HAUL_EVICT_LAST && l->unit->target->generation >= FIRST_WITH_L2_HINTS;
    if (stays) hl_need_ptx(l, HINTS_PTX);
    return hl_call_asm(l, stays ? "prefetch.global.L2::evict_last [$0];" : "prefetch.global.L2 [$0];", "l", l->none, 1,
                       (LLVMValueRef[]){hl_arg(l, 0)}, HAUL_EFFECT_VOLATILE);
}

/* From gfx12 on the field is a temporal hint. Before that, one bit is `slc`, or `nt` from gfx942 on, and none asks a line to
 * stay. */
LLVMValueRef hl_amdgpu_cache_bits(const hl_lowering *l, haul_cache_policy policy) {
    enum { NON_TEMPORAL = 1, HIGH_TEMPORAL = 2, STREAMS = 2 };
    if (!policy) return hl_const32(l, 0);
    if (l->unit->target->generation >= 12) return hl_const32(l, policy == HAUL_EVICT_LAST ? HIGH_TEMPORAL : NON_TEMPORAL);
    return hl_const32(l, policy == HAUL_EVICT_LAST ? 0 : STREAMS);
}

void hl_amdgpu_mark_access(hl_lowering *l, LLVMValueRef access) {
    if (l->for_cpu || !hl_streams(l->op->args[0])) return;
    hl_set_metadata(l, access, "nontemporal",
                    LLVMMDNodeInContext2(l->context, (LLVMMetadataRef[]){LLVMValueAsMetadata(hl_const32(l, 1))}, 1));
}
