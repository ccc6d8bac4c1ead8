/* NVIDIA: ids, barriers, warp-wide ops and the kernel's attributes. */
#include "haul/lowlevel.h"
#include "haul/tile.h"
#include "lower/lower.h"

enum { LAST_LANE = 31 };

static LLVMValueRef all_lanes(const hl_lowering *l) { return LLVMConstAllOnes(l->i32); }
static LLVMValueRef lane_id(hl_lowering *l) { return HL_CALL0(l, "llvm.nvvm.read.ptx.sreg.laneid", l->i32); }

static LLVMValueRef shuffle(hl_lowering *l, haul_shuffle_mode mode, LLVMValueRef word, LLVMValueRef n) {
    static const char *const names[] = {
        [HAUL_SHUFFLE_INDEX] = "llvm.nvvm.shfl.sync.idx.i32",
        [HAUL_SHUFFLE_UP] = "llvm.nvvm.shfl.sync.up.i32",
        [HAUL_SHUFFLE_DOWN] = "llvm.nvvm.shfl.sync.down.i32",
        [HAUL_SHUFFLE_XOR] = "llvm.nvvm.shfl.sync.bfly.i32",
    };
    return HL_CALL(l, names[mode], l->i32, all_lanes(l), word, n ? n : hl_const32(l, 0),
                   hl_const32(l, mode == HAUL_SHUFFLE_UP ? 0 : LAST_LANE));
}

/* wgmma and tcgen05 take their operands in uniform registers, and a shuffle tells ptxas that it can compute them there. */
static LLVMValueRef uniform(hl_lowering *l, LLVMValueRef value) {
    return l->uses[HL_WGMMA] || l->unit->cells.columns ? shuffle(l, HAUL_SHUFFLE_INDEX, value, NULL) : value;
}

/* Across the whole warp, of integers that fit a word. */
static LLVMValueRef combine_lanes(hl_lowering *l, const hl_op *op) {
    static const char *const names[] = {[HAUL_REDUCE_ADD] = "add", [HAUL_REDUCE_MIN] = "min", [HAUL_REDUCE_MAX] = "max",
                                        [HAUL_REDUCE_AND] = "and", [HAUL_REDUCE_OR] = "or",   [HAUL_REDUCE_XOR] = "xor"};
    LLVMBuilderRef b = l->builder;
    bool with_sign = hl_is_signed(op->type), compares = op->attr[0] == HAUL_REDUCE_MIN || op->attr[0] == HAUL_REDUCE_MAX;
    const char *name =
        hl_arena_format(&l->arena, "llvm.nvvm.redux.sync.%s%s", compares && !with_sign ? "u" : "", names[op->attr[0]]);
    LLVMValueRef value = hl_arg(l, 0);
    for (uint32_t i = 0; i < hl_lanes(op->type); i++) {
        LLVMValueRef own = hl_is_vector(op->type) ? LLVMBuildExtractElement(b, value, hl_const32(l, i), "") : value;
        LLVMValueRef total = HL_CALL(l, name, l->i32, LLVMBuildIntCast2(b, own, l->i32, with_sign, ""), all_lanes(l));
        total = LLVMBuildIntCast2(b, total, LLVMTypeOf(own), with_sign, "");
        value = hl_is_vector(op->type) ? LLVMBuildInsertElement(b, value, total, hl_const32(l, i), "") : total;
    }
    return value;
}

static LLVMValueRef elect(hl_lowering *l) {
    if (!hl_target_has(l->unit->target, HL_HAS_BULK))
        return LLVMBuildICmp(l->builder, LLVMIntEQ, hl_lane_id(l), hl_const32(l, 0), "");
    hl_need_ptx(l, 80);
    LLVMTypeRef pair = LLVMStructTypeInContext(l->context, (LLVMTypeRef[]){l->i32, l->i1}, 2, false);
    return LLVMBuildExtractValue(l->builder, HL_CALL(l, "llvm.nvvm.elect.sync", pair, all_lanes(l)), 1, "");
}

static LLVMValueRef lower(hl_lowering *l, const hl_op *op) {
    switch (op->code) {
    case HL_GRID_DIM:
        return HL_CALL0(l, hl_arena_format(&l->arena, "llvm.nvvm.read.ptx.sreg.nctaid.%c", (char)('x' + op->attr[0])), l->i32);
    case HL_CLUSTER_RANK: return HL_CALL0(l, "llvm.nvvm.read.ptx.sreg.cluster.ctarank", l->i32);
    case HL_CLUSTER_SIZE: return HL_CALL0(l, "llvm.nvvm.read.ptx.sreg.cluster.nctarank", l->i32);
    case HL_BARRIER: return HL_CALL(l, "llvm.nvvm.barrier.cta.sync.aligned.all", l->none, hl_const32(l, 0));
    case HL_NAMED_BARRIER:
    case HL_NAMED_ARRIVE:
    case HL_AWAIT_TURN:
    case HL_PASS_TURN:
        return HL_CALL(l,
                       op->code == HL_NAMED_BARRIER || op->code == HL_AWAIT_TURN ? "llvm.nvvm.barrier.cta.sync.aligned.count"
                                                                                 : "llvm.nvvm.barrier.cta.arrive.aligned.count",
                       l->none, op->argc ? hl_arg(l, 0) : hl_const32(l, op->attr[0]), hl_const32(l, op->attr[!op->argc]));
    case HL_WARP_BARRIER: return HL_CALL(l, "llvm.nvvm.bar.warp.sync", l->none, all_lanes(l));
    case HL_CLUSTER_ARRIVE: return HL_CALL0(l, "llvm.nvvm.barrier.cluster.arrive", l->none);
    case HL_CLUSTER_WAIT: return HL_CALL0(l, "llvm.nvvm.barrier.cluster.wait", l->none);
    /* LLVM's intrinsic is said to touch no memory, so loads could be moved above it. */
    case HL_WAIT_PREVIOUS:
        return hl_call_asm(l, "griddepcontrol.wait;", "", l->none, 0, NULL, HAUL_EFFECT_READS | HAUL_EFFECT_WRITES);
    case HL_LET_NEXT_START: return HL_CALL0(l, "llvm.nvvm.griddepcontrol.launch.dependents", l->none);
    /* Every chip has it, but LLVM selects its intrinsic only from sm_90 on. */
    case HL_PREFETCH_LINE: return hl_nvptx_prefetch_line(l);
    case HL_CLAIM_MAP:
    case HL_SET_MAP_FIELD:
    case HL_AWAIT_MAP_READS:
    case HL_RELEASE_MAPS:
    case HL_ACQUIRE_MAP:
    case HL_FREE_MAP: return hl_nvptx_lower_map(l, op);
    case HL_TRY_CANCEL:
    case HL_IS_CANCELLED:
    case HL_FIRST_CANCELLED: return hl_nvptx_lower_cancel(l, op);
    case HL_COMBINE_LANES: return combine_lanes(l, op);
    case HL_VOTE_ALL: return HL_CALL(l, "llvm.nvvm.vote.all.sync", l->i1, all_lanes(l), hl_arg(l, 0));
    case HL_VOTE_ANY: return HL_CALL(l, "llvm.nvvm.vote.any.sync", l->i1, all_lanes(l), hl_arg(l, 0));
    case HL_BALLOT:
        return LLVMBuildZExt(l->builder, HL_CALL(l, "llvm.nvvm.vote.ballot.sync", l->i32, all_lanes(l), hl_arg(l, 0)), l->i64,
                             "");
    case HL_ELECT: return elect(l);
    case HL_SCHED_BARRIER:
    case HL_SCHED_GROUP:
    case HL_SET_PRIORITY: return NULL;
    default:
        return (op->code >= HL_TCGEN_ALLOCATE && op->code <= HL_TCGEN_COMMIT ? hl_nvptx_lower_cells : hl_nvptx_lower_async)(l,
                                                                                                                            op);
    }
}

static void finish(hl_lowering *l) {
    const haul_kernel *k = l->unit->k;
    const uint32_t *cluster = l->unit->signature.cluster;
    hl_function_attribute(l, "nvvm.reqntid", "%u,%u,%u", k->block[0], k->block[1], k->block[2]);
    if (cluster[0]) hl_function_attribute(l, "nvvm.cluster_dim", "%u,%u,%u", cluster[0], cluster[1], cluster[2]);
    /* For sm_120, ptxas spills a few registers to make room for more blocks, even where shared memory holds only one. */
    const hl_target *target = l->unit->target;
    bool is_alone =
        target->unit == HL_SM12X && !k->max_registers && l->unit->signature.shared_bytes > target->info.max_shared_bytes / 2;
    if (k->min_blocks || is_alone) hl_function_attribute(l, "nvvm.minctasm", "%u", k->min_blocks ? k->min_blocks : 1);
    /* ptxas would take a limit that is more than the block can have at its word, and no launch would succeed. */
    if (k->max_registers)
        hl_function_attribute(l, "nvvm.maxnreg", "%u", hl_nvidia_registers(hl_block_threads(k), 0, k->max_registers));
    /* haul cannot tell which PTX an escape needs. Each chip's own features are all in 8.0 or in its first version. */
    if (l->uses[HL_ASM] || l->uses[HL_INTRINSIC] || l->uses[HL_CALL])
        hl_need_ptx(l, hl_target_has(l->unit->target, HL_HAS_BULK) ? 80 : 0);
    if (l->unit->signature.chip_specific && hl_is_family_target(l->unit->target)) hl_need_ptx(l, HL_PTX_WITH_FAMILIES);
}

const hl_vendor hl_nvptx = {
    .triple = "nvptx64-nvidia-cuda",
    .layout = "e-i64:64",
    .calling_convention = LLVMPTXKernelCallConv,
    .scopes = {[HAUL_SCOPE_DEVICE] = "device",
               [HAUL_SCOPE_BLOCK] = "block",
               [HAUL_SCOPE_CLUSTER] = "cluster",
               [HAUL_SCOPE_SYSTEM] = ""},
    .approximations = {"llvm.nvvm.ex2.approx.ftz.f32", "llvm.nvvm.lg2.approx.ftz.f", "llvm.nvvm.rsqrt.approx.ftz.f",
                       "llvm.nvvm.rcp.approx.ftz.f", "llvm.nvvm.sqrt.approx.ftz.f"},
    .thread_id = "llvm.nvvm.read.ptx.sreg.tid.",
    .block_id = "llvm.nvvm.read.ptx.sreg.ctaid.",
    .begin = hl_nvptx_find_global_sharing,
    .lane_id = lane_id,
    .uniform = uniform,
    .shuffle = shuffle,
    .lower_ordered = hl_nvptx_lower_ordered,
    .lower = lower,
    .finish = finish,
};
