/* Turns each wait into the hardware's count, and erases the tokens. It needs legal copies and accesses, so that an op is one
 * instruction. No later pass may move or remove an op that it counts. */
#include "pass/infer_waits.h"

#include "base/clock.h"

/* Only an access that the lowering can pin as exactly one instruction may be counted. For a load that means 8 bytes at most. */
hl_role hl_role_of_access(const hl_target *target, const hl_op *op) {
    if ((op->code != HL_LOAD && op->code != HL_STORE) || op->args[0]->view->space != HL_SPACE_GLOBAL) return HL_ROLE_NONE;
    if (op->code == HL_STORE) return hl_target_has(target, HL_COUNTS_STORES) ? HL_ROLE_TURN : HL_ROLE_NONE;
    if (!hl_target_has(target, HL_COUNTS_LOADS) || op->marks & HL_MARK_SCALAR) return HL_ROLE_NONE;
    return haul_type_size(op->type) <= 8 ? HL_ROLE_TURN : HL_ROLE_WATCH;
}

/* The queue in which a wait counts, if it is one and has business with the tokens of `queue`. */
static hl_queue counter_of(const hl_inferrer *in, const hl_op *op, hl_queue queue) {
    bool reads_only = op->code == HL_WAIT_READ || op->code == HL_WAIT_STORE_GROUPS_READ;
    bool concerned = op->type == HAUL_VOID && hl_queue_of(op) == queue;
    for (uint32_t i = 0; (op->code == HL_WAIT || op->code == HL_WAIT_READ) && i < op->argc; i++)
        concerned |= op->args[i]->id < in->known_ops && in->queues[op->args[i]->id] == queue;
    return !concerned ? HL_QUEUE_NONE : reads_only && in->has_groups ? HL_QUEUE_STORE_READS : queue;
}

static hl_flow flow_of(const hl_inferrer *in, const hl_op *op, hl_queue counter) {
    hl_queue queue = counter == HL_QUEUE_STORE_READS ? HL_QUEUE_STORES : counter, own = counter_of(in, op, queue);
    if (op->code == HL_WAIT_COUNT && op->attr[0] == counter)
        return (hl_flow){.role = HL_ROLE_FIXED_WAIT, .count = (int32_t)op->attr[1]};
    if (own == counter && hl_queue_of(op))
        return (hl_flow){.role = HL_ROLE_FIXED_WAIT, .count = (int32_t)hl_min(op->attr[0], HL_MAX_WAIT_COUNT)};
    if (own == counter) return (hl_flow){.role = HL_ROLE_WAIT};
    /* A store that is written has also been read. */
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the stores are followed before their reads */
    if (own == HL_QUEUE_STORES) return (hl_flow){.role = HL_ROLE_FIXED_WAIT, .count = in->flows[own][op->id].count};
    if (op->code == HL_BARRIER) return (hl_flow){.role = HL_ROLE_WATCH};
    if (counter == HL_QUEUE_COPIES && !hl_queue_of(op)) return (hl_flow){.role = hl_role_of_access(in->unit->target, op)};
    if (hl_queue_of(op) != queue || op->type != HAUL_TOKEN) return (hl_flow){0};
    return (hl_flow){.role = !in->has_groups                ? HL_ROLE_ISSUE_TURN
                             : hl_effects(op) & HL_IS_ASYNC ? HL_ROLE_ISSUE
                                                            : HL_ROLE_COMMIT};
}

void hl_follow_counter(hl_inferrer *in, hl_queue counter) {
    const haul_kernel *k = in->unit->k;
    hl_flow *flows = HL_NEW(&in->unit->scratch, hl_flow, k->op_count);
    HL_WALK (op, &k->body) flows[op->id] = flow_of(in, op, counter);
    hl_follow_tokens(k, flows, &in->unit->scratch);
    in->flows[counter] = flows;
}

/* On AMD the field's largest value means no wait at all. LLVM too stops one short of it. */
static int32_t clamped(const hl_inferrer *in, int64_t count) {
    return (int32_t)hl_min(count, in->has_groups ? HL_MAX_WAIT_COUNT : HL_MAX_WAIT_COUNT - 1);
}

static void replace_wait(const hl_inferrer *in, hl_emitter *e, const hl_op *op) {
    bool kept = false;
    for (hl_queue queue = HL_QUEUE_COPIES; queue <= HL_QUEUE_PRODUCTS; queue++) {
        hl_queue counter = counter_of(in, op, queue);
        if (!in->flows[counter] || in->flows[counter][op->id].count == HL_NO_WAIT) continue;
        int32_t count = clamped(in, in->flows[counter][op->id].count);
        hl_emit_attr(e, HL_WAIT_COUNT, HAUL_VOID, counter)->attr[1] = count;
        hl_report_wait(in, op, counter, count);
        kept = true;
    }
    if (!kept && !(op->marks & HL_MARK_PLACED))
        hl_note(in->unit, op->loc, (haul_note){.kind = HAUL_NOTE_WAIT, .count = -1},
                "no instruction: what it waits for is complete on every path");
}

static void settle_access(const hl_inferrer *in, hl_op *op) {
    const hl_flow *flow = in->flows[HL_QUEUE_COPIES] ? &in->flows[HL_QUEUE_COPIES][op->id] : NULL;
    if (!flow || !flow->amid_copies) return;
    if (flow->role == HL_ROLE_TURN) op->marks |= HL_MARK_COUNTED;
    if (op->code == HL_LOAD && !(op->marks & HL_MARK_PLACED))
        hl_note(in->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "the first use of this load waits for every copy issued before it; load earlier than the copies that should "
                "stay in flight, or from a read-only view at an index that the wave shares");
}

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    const hl_inferrer *in = context;
    hl_queue queue = hl_queue_of(op);
    if (hl_role_of_access(in->unit->target, op)) settle_access(in, op);
    if (op->code == HL_WAIT_COUNT) {
        op->attr[1] = clamped(in, op->attr[1]);
        hl_report_wait(in, op, HL_QUEUE_COPIES, (int32_t)op->attr[1]);
    }
    if (op->code == HL_WAIT || op->code == HL_WAIT_READ || (queue && op->type == HAUL_VOID)) {
        replace_wait(in, e, op);
        return NULL;
    }
    return op;
}

/* After the waits, which find their queue by the tokens that they hold. */
static hl_op *replace_commit(void *context, hl_emitter *e, hl_op *op) {
    const hl_inferrer *in = context;
    hl_queue queue = hl_queue_of(op);
    if (op->code != HL_COMMIT && op->code != HL_COMMIT_STORES && op->code != HL_COMMIT_PRODUCTS) return op;
    if (in->flows[queue]) hl_emit_attr(e, HL_COMMIT_GROUP, HAUL_VOID, queue);
    return hl_token_none(e->k);
}

void hl_infer_waits(hl_unit *unit) {
    double start = hl_now_ms();
    hl_primed_loops loops = hl_place_primers(unit);
    hl_inferrer in = {
        unit, hl_token_queues(unit->k, &unit->scratch), {0}, unit->k->op_count, hl_target_has(unit->target, HL_HAS_GROUPS)};
    bool issues[HL_QUEUE_PRODUCTS + 1] = {0};
    HL_WALK (op, &unit->k->body) issues[hl_queue_of(op)] |= (hl_effects(op) & HL_IS_ASYNC) != 0;
    if (issues[HL_QUEUE_COPIES]) hl_follow_counter(&in, HL_QUEUE_COPIES);
    if (loops.count) hl_relax_primers(&in, &loops);
    if (issues[HL_QUEUE_STORES]) hl_follow_counter(&in, HL_QUEUE_STORES);
    if (issues[HL_QUEUE_PRODUCTS]) hl_follow_counter(&in, HL_QUEUE_PRODUCTS);
    if (issues[HL_QUEUE_STORES] && in.has_groups) hl_follow_counter(&in, HL_QUEUE_STORE_READS);
    hl_rewrite(unit->k, visit, &in);
    hl_rewrite(unit->k, replace_commit, &in);
    if (issues[HL_QUEUE_COPIES]) hl_fence_barriers(unit, in.flows[HL_QUEUE_COPIES]);
    unit->inference_ms = hl_now_ms() - start;
}
