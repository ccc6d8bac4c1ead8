/* NVIDIA: cp.async, mbarriers, and bulk and tensor copies. */
#include "haul/async.h"
#include "haul/lowlevel.h"
#include "ir/rules.h"
#include "lower/lower.h"

enum { BULK_PTX = 80, CTA_LOAD_PTX = 86, ROWS_PTX = 86, PARITY_PTX = 71, MAX_BULK_ARGS = 16 };

static LLVMValueRef lower_cp_async(hl_lowering *l, const hl_op *op) {
    /* Only a copy of 16 bytes can pass L1 by. */
    bool bypasses = op->attr[1] & HAUL_COPY_BYPASS_L1 || (hl_policy_of(l) == HAUL_NO_ALLOCATE && op->attr[0] == 16);
    const char *level = bypasses ? "cg" : "ca";
    if (hl_nvptx_hints_copy(l)) return hl_nvptx_hinted_copy(l, op, level);
    bool whole = hl_is_int(op->args[2], op->attr[0]);
    const char *name =
        hl_arena_format(&l->arena, "llvm.nvvm.cp.async.%s.shared.global.%d%s", level, (int)op->attr[0], whole ? "" : ".s");
    return hl_call_named(l, name, l->none, whole ? 2 : 3, (LLVMValueRef[]){hl_arg(l, 0), hl_arg(l, 1), hl_arg(l, 2)});
}

static LLVMValueRef lower_wait(hl_lowering *l, const hl_op *op) {
    static const char *const names[] = {
        [HL_QUEUE_COPIES] = "llvm.nvvm.cp.async.wait.group",
        [HL_QUEUE_STORES] = "llvm.nvvm.cp.async.bulk.wait.group",
        [HL_QUEUE_PRODUCTS] = "llvm.nvvm.wgmma.wait_group.sync.aligned",
        [HL_QUEUE_STORE_READS] = "llvm.nvvm.cp.async.bulk.wait.group.read",
    };
    return HL_CALL(l, names[op->attr[0]], l->none,
                   LLVMConstInt(op->attr[0] == HL_QUEUE_PRODUCTS ? l->i64 : l->i32, (uint64_t)op->attr[1], false));
}

/* A pipeline's own ops concern only its rings. */
static bool orders_global(const hl_lowering *l) {
    return !(l->op->marks & HL_MARK_PLACED) &&
           (l->op->code == HL_FENCE_PROXY ? l->proxy_orders_global : l->arrivals_order_global);
}

/* Whether an arrival, a wait or a fence may stand between accesses of two blocks to one's shared memory. */
static bool orders_peers(const hl_lowering *l) { return !(l->op->marks & HL_MARK_PLACED) && l->uses[HL_PEER]; }

/* try_wait may sleep, which suits a loop but not a test. */
static LLVMValueRef poll(hl_lowering *l, bool by_parity, bool may_sleep) {
    bool sleeps = may_sleep && hl_target_has(l->unit->target, HL_HAS_BULK),
         remote = orders_peers(l) || (l->uses[HL_MBAR_ARRIVE_REMOTE] && orders_global(l));
    hl_need_ptx(l, remote ? BULK_PTX : by_parity ? PARITY_PTX : 0);
    const char *name = hl_arena_format(&l->arena, "llvm.nvvm.mbarrier.%s.wait%s.scope.%s.space.cta", sleeps ? "try" : "test",
                                       by_parity ? ".parity" : "", remote ? "cluster" : "cta");
    if (!sleeps && !by_parity && !remote) name = "llvm.nvvm.mbarrier.test.wait.shared";
    LLVMValueRef phase = by_parity ? hl_arg_as(l, 1, l->i32) : hl_arg(l, 1);
    if (by_parity && !(l->op->marks & HL_MARK_IN_RANGE)) phase = LLVMBuildAnd(l->builder, phase, hl_const32(l, 1), "");
    return HL_CALL(l, name, l->i1, hl_arg(l, 0), phase);
}

static LLVMValueRef now_ns(hl_lowering *l) { return HL_CALL0(l, "llvm.nvvm.read.ptx.sreg.globaltimer", l->i64); }

static void lower_mbarrier_wait(hl_lowering *l, const hl_op *op) {
    uint32_t limit_ms = l->for_cpu ? 0 : l->unit->options.mbarrier_timeout_ms;
    LLVMValueRef start = limit_ms ? now_ns(l) : NULL;
    LLVMBasicBlockRef again = hl_new_block(l), late = limit_ms ? hl_new_block(l) : again, done = hl_new_block(l);
    LLVMBuildBr(l->builder, again);
    hl_enter_block(l, again);
    hl_site(l, LLVMBuildCondBr(l->builder, poll(l, op->code == HL_MBAR_WAIT, true), done, late));
    if (limit_ms) {
        hl_enter_block(l, late);
        LLVMValueRef waited = LLVMBuildSub(l->builder, now_ns(l), start, "");
        hl_build_assert(
            l, LLVMBuildICmp(l->builder, LLVMIntULT, waited, LLVMConstInt(l->i64, limit_ms * UINT64_C(1000000), false), ""),
            hl_arena_format(&l->arena, "%s: the phase did not complete within %u ms", hl_op_name(op), limit_ms));
        LLVMBuildBr(l->builder, again);
    }
    hl_enter_block(l, done);
}

static LLVMValueRef lower_mbarrier(hl_lowering *l, const hl_op *op) {
    LLVMValueRef mbarrier = hl_arg(l, 0);
    switch (op->code) {
    case HL_MBAR_INIT: return HL_CALL(l, "llvm.nvvm.mbarrier.init.shared", l->none, mbarrier, hl_arg_as(l, 1, l->i32));
    case HL_MBAR_INVALIDATE: return HL_CALL(l, "llvm.nvvm.mbarrier.inval.shared", l->none, mbarrier);
    case HL_MBAR_ARRIVE_AFTER_COPIES: return HL_CALL(l, "llvm.nvvm.cp.async.mbarrier.arrive.noinc.shared", l->none, mbarrier);
    case HL_MBAR_ARRIVE:
        if (hl_is_int(op->args[1], 0)) return HL_CALL(l, "llvm.nvvm.mbarrier.arrive.shared", l->i64, mbarrier);
        hl_need_ptx(l, BULK_PTX);
        return HL_CALL(l, "llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta", l->i64, mbarrier, hl_arg_as(l, 1, l->i32));
    case HL_MBAR_EXPECT:
        return HL_CALL(l, "llvm.nvvm.mbarrier.expect.tx.scope.cta.space.cta", l->none, mbarrier, hl_arg_as(l, 1, l->i32));
    case HL_MBAR_TEST:
    case HL_MBAR_TEST_STATE: return poll(l, op->code == HL_MBAR_TEST, false);
    case HL_MBAR_WAIT:
    case HL_MBAR_WAIT_STATE: lower_mbarrier_wait(l, op); return NULL;
    default: hl_cannot_lower(l);
    }
}

typedef struct bulk_call {
    LLVMValueRef args[MAX_BULK_ARGS];
    unsigned count;
} bulk_call;

static void add(bulk_call *call, LLVMValueRef value) { call->args[call->count++] = value; }

/* The maps that a launch makes are the function's first parameters. */
static LLVMValueRef map_of(hl_lowering *l, const hl_op *box) {
    return hl_made_map_of(box) ? hl_nvptx_made_map(l, hl_made_map_of(box))
                               : LLVMGetParam(l->out->function, (unsigned)box->attr[0]);
}

/* The global end of a copy: a pointer, or a map and coordinates. */
static void add_global(hl_lowering *l, bulk_call *call, const hl_op *place) {
    add(call, place->code == HL_BOX ? map_of(l, place) : hl_value(l, place));
    uint32_t coordinates = hl_is_of_rows(place) ? HL_LISTED_ROWS + 1 : place->view->rank;
    for (uint32_t i = 0; place->code == HL_BOX && i < coordinates + hl_offsets_of_box(place); i++) {
        if (i < coordinates) add(call, hl_value(l, place->args[i]));
        else if (l->op->type != HAUL_TOKEN) add(call, LLVMBuildTrunc(l->builder, hl_value(l, place->args[i]), l->i16, ""));
    }
}

/* The end of an intrinsic's name. An im2col box has offsets after its coordinates, which a store leaves out. */
static const char *mode_of(hl_lowering *l, const hl_op *box) {
    if (hl_is_of_rows(box)) {
        hl_need_ptx(l, ROWS_PTX);
        return l->op->code == HL_TENSOR_STORE ? "tile.scatter4.2d" : "tile.gather4.2d";
    }
    return hl_arena_format(&l->arena, "%s.%ud", hl_offsets_of_box(box) ? "im2col" : "tile", box->view->rank);
}

static void add_bytes(hl_lowering *l, bulk_call *call, uint32_t count) {
    add(call,
        LLVMBuildMul(l->builder, hl_arg_as(l, count, l->i32), hl_const32(l, haul_type_size(l->op->args[0]->view->element)), ""));
}

static LLVMValueRef hint_of(const hl_lowering *l) { return hl_nvptx_hint(l, hl_bulk_policy(l->op)); }

static LLVMValueRef call_with_hint(hl_lowering *l, const char *name, bulk_call *call) {
    add(call, hint_of(l));
    add(call, LLVMConstInt(l->i1, !LLVMIsNull(hint_of(l)), false));
    return hl_call_named(l, name, l->none, call->count, call->args);
}

static LLVMValueRef lower_load(hl_lowering *l, const hl_op *op) {
    bool is_tensor = op->code == HL_TENSOR_LOAD, multicasts = !hl_is_int(op->args[op->argc - 1], 0);
    bool to_cta = !multicasts && hl_target_has(l->unit->target, HL_PREFERS_CTA_LOADS);
    bulk_call call = {0};
    add(&call, to_cta ? hl_arg(l, 0) : LLVMBuildAddrSpaceCast(l->builder, hl_arg(l, 0), hl_pointer_type(l, HL_AS_CLUSTER), ""));
    add(&call, hl_arg(l, op->argc - 3));
    add_global(l, &call, op->args[1]);
    if (!is_tensor) add_bytes(l, &call, 2);
    const char *name = is_tensor ? hl_arena_format(&l->arena, "llvm.nvvm.cp.async.bulk.tensor.g2s.%s%s", to_cta ? "cta." : "",
                                                   mode_of(l, op->args[1]))
                       : to_cta  ? "llvm.nvvm.cp.async.bulk.global.to.shared.cta"
                                 : "llvm.nvvm.cp.async.bulk.global.to.shared.cluster";
    hl_need_ptx(l, to_cta ? CTA_LOAD_PTX : BULK_PTX);
    if (to_cta) return call_with_hint(l, name, &call);
    add(&call, hl_arg_as(l, op->argc - 1, l->i16));
    add(&call, hint_of(l));
    add(&call, LLVMConstInt(l->i1, multicasts, false));
    add(&call, LLVMConstInt(l->i1, !LLVMIsNull(hint_of(l)), false));
    if (is_tensor) add(&call, hl_const32(l, 0));
    return hl_call_named(l, name, l->none, call.count, call.args);
}

static LLVMValueRef lower_store_or_prefetch(hl_lowering *l, const hl_op *op) {
    bulk_call call = {0};
    if (op->code == HL_TENSOR_STORE || op->code == HL_TENSOR_REDUCE) add(&call, hl_arg(l, 1));
    add_global(l, &call, op->args[0]);
    if (op->code == HL_BULK_STORE) add(&call, hl_arg(l, 1));
    if (op->args[0]->code != HL_BOX) {
        add_bytes(l, &call, op->argc - 2);
        return call_with_hint(
            l, op->code == HL_BULK_STORE ? "llvm.nvvm.cp.async.bulk.shared.cta.to.global" : "llvm.nvvm.cp.async.bulk.prefetch.L2",
            &call);
    }
    const char *kind =
        op->code == HL_TENSOR_STORE ? "s2g"
        : op->code == HL_TENSOR_PREFETCH
            ? "prefetch"
            : hl_arena_format(&l->arena, "reduce.%s", hl_attr_word_of(hl_op_table[op->code].attrs[1], op->attr[1]));
    return call_with_hint(l, hl_arena_format(&l->arena, "llvm.nvvm.cp.async.bulk.tensor.%s.%s", kind, mode_of(l, op->args[0])),
                          &call);
}

/* LLVM 22 has no intrinsic for it. */
static LLVMValueRef lower_bulk_reduce(hl_lowering *l, const hl_op *op) {
    bulk_call call = {0};
    add(&call, hl_arg(l, 0));
    add(&call, LLVMBuildPtrToInt(l->builder, hl_arg(l, 1), l->i32, ""));
    add_bytes(l, &call, 2);
    bool has_hint = !LLVMIsNull(hint_of(l));
    if (has_hint) add(&call, hint_of(l));
    const char *text =
        hl_arena_format(&l->arena, "cp.reduce.async.bulk.global.shared::cta.bulk_group%s.%s [$0], [$1], $2%s;",
                        has_hint ? ".L2::cache_hint" : "", hl_nvptx_reduction(l, op->attr[1]), has_hint ? ", $3" : "");
    return hl_call_asm(l, text, has_hint ? "l,r,r,l" : "l,r,r", l->none, call.count, call.args,
                       HAUL_EFFECT_READS | HAUL_EFFECT_WRITES);
}

LLVMValueRef hl_nvptx_lower_async(hl_lowering *l, const hl_op *op) {
    static const char *const commits[] = {
        [HL_QUEUE_COPIES] = "llvm.nvvm.cp.async.commit.group",
        [HL_QUEUE_STORES] = "llvm.nvvm.cp.async.bulk.commit.group",
        [HL_QUEUE_PRODUCTS] = "llvm.nvvm.wgmma.commit_group.sync.aligned",
    };
    if (hl_op_table[op->code].needs & (HL_HAS_BULK | HL_HAS_CLUSTERS) || op->code == HL_FENCE_PROXY ||
        op->code == HL_FENCE_MBAR_INIT)
        hl_need_ptx(l, BULK_PTX);
    if (op->code == HL_PEER || op->code == HL_MBAR_ARRIVE_REMOTE || hl_is_on_peer(op))
        return hl_nvptx_lower_remote(l, op, orders_global(l) || orders_peers(l));
    switch (op->code) {
    case HL_CP_ASYNC: return lower_cp_async(l, op);
    case HL_COMMIT_GROUP: return HL_CALL0(l, commits[op->attr[0]], l->none);
    case HL_WAIT_COUNT: return lower_wait(l, op);
    case HL_FENCE_PROXY:
        return HL_CALL0(l,
                        orders_global(l)  ? "llvm.nvvm.fence.proxy.async"
                        : orders_peers(l) ? "llvm.nvvm.fence.proxy.async.shared_cluster"
                                          : "llvm.nvvm.fence.proxy.async.shared_cta",
                        l->none);
    case HL_FENCE_MBAR_INIT: return HL_CALL0(l, "llvm.nvvm.fence.mbarrier_init.release.cluster", l->none);
    case HL_BULK_LOAD:
    case HL_TENSOR_LOAD: return lower_load(l, op);
    case HL_BULK_REDUCE: return lower_bulk_reduce(l, op);
    case HL_BULK_STORE:
    case HL_BULK_PREFETCH:
    case HL_TENSOR_STORE:
    case HL_TENSOR_REDUCE:
    case HL_TENSOR_PREFETCH: return lower_store_or_prefetch(l, op);
    default:
        if (hl_operand_letter(op->code, 0) != 'm') hl_cannot_lower(l);
        return lower_mbarrier(l, op);
    }
}
