/* Turns each wait into the hardware's count, and erases the tokens. It needs legal copies and accesses, so that an op is one
 * instruction. It also settles what AMD's shared counter asks of ordinary accesses and barriers. */
#include "analysis/token_flow.h"
#include "pass/passes.h"

typedef struct inferrer {
    hl_unit *unit;
    const uint8_t *queues;
    hl_flow *flows[HL_QUEUE_STORE_READS + 1]; /* NULL for a queue that nothing is issued into */
    uint32_t known_ops;
    bool has_groups;
} inferrer;

static bool is_global_access(const hl_op *op) {
    return (op->code == HL_LOAD || op->code == HL_STORE) && op->args[0]->view->space == HL_SPACE_GLOBAL;
}

/* Only an access that the lowering can pin as exactly one instruction may be counted. For a load that means 8 bytes at most. */
static hl_role role_of_access(const hl_target *target, const hl_op *op) {
    if (op->code == HL_STORE) return hl_target_has(target, HL_COUNTS_STORES) ? HL_ROLE_TURN : HL_ROLE_NONE;
    if (!hl_target_has(target, HL_COUNTS_LOADS) || op->marks & HL_MARK_SCALAR) return HL_ROLE_NONE;
    return haul_type_size(op->type) <= 8 ? HL_ROLE_TURN : HL_ROLE_WATCH;
}

/* The queue in which a wait counts, if it is one and has business with the tokens of `queue`. */
static hl_queue counter_of(const inferrer *in, const hl_op *op, hl_queue queue) {
    bool reads_only = op->code == HL_WAIT_READ || op->code == HL_WAIT_STORE_GROUPS_READ;
    bool concerned = op->type == HAUL_VOID && hl_queue_of(op) == queue;
    for (uint32_t i = 0; (op->code == HL_WAIT || op->code == HL_WAIT_READ) && i < op->argc; i++)
        concerned |= op->args[i]->id < in->known_ops && in->queues[op->args[i]->id] == queue;
    return !concerned ? HL_QUEUE_NONE : reads_only && in->has_groups ? HL_QUEUE_STORE_READS : queue;
}

static hl_flow flow_of(const inferrer *in, const hl_op *op, hl_queue counter) {
    hl_queue queue = counter == HL_QUEUE_STORE_READS ? HL_QUEUE_STORES : counter, own = counter_of(in, op, queue);
    if (op->code == HL_WAIT_COUNT && op->attr[0] == counter)
        return (hl_flow){.role = HL_ROLE_FIXED_WAIT, .count = (int32_t)op->attr[1]};
    if (own == counter && hl_queue_of(op))
        return (hl_flow){.role = HL_ROLE_FIXED_WAIT, .count = (int32_t)hl_min(op->attr[0], HL_MAX_WAIT_COUNT)};
    if (own == counter) return (hl_flow){.role = HL_ROLE_WAIT};
    /* A store that is written has also been read. */
    if (own == HL_QUEUE_STORES) return (hl_flow){.role = HL_ROLE_FIXED_WAIT, .count = in->flows[own][op->id].count};
    if (counter == HL_QUEUE_COPIES && is_global_access(op)) return (hl_flow){.role = role_of_access(in->unit->target, op)};
    if (hl_queue_of(op) != queue || op->type != HAUL_TOKEN) return (hl_flow){0};
    return (hl_flow){.role = !in->has_groups                ? HL_ROLE_ISSUE_TURN
                             : hl_effects(op) & HL_IS_ASYNC ? HL_ROLE_ISSUE
                                                            : HL_ROLE_COMMIT};
}

static void follow(inferrer *in, hl_queue counter) {
    const haul_kernel *k = in->unit->k;
    hl_flow *flows = HL_NEW(&in->unit->scratch, hl_flow, k->op_count);
    HL_WALK (op, &k->body) flows[op->id] = flow_of(in, op, counter);
    hl_follow_tokens(k, flows, &in->unit->scratch);
    in->flows[counter] = flows;
}

/* A loop whose ordinary accesses take turns in the counter, and the wait that haul puts before it. */
typedef struct ring {
    hl_op *loop, *primer;
    int32_t low, high; /* the primer's count is being searched for between these */
} ring;

typedef HL_LIST(ring) ring_list;

static ring_list find_rings(hl_unit *unit) {
    ring_list rings = {0};
    HL_WALK (loop, &unit->k->body) {
        if (!hl_is_loop(loop)) continue;
        bool waits = false, accesses = false, copies = false;
        HL_WALK (op, loop->regions) {
            waits |= op->code == HL_WAIT && hl_loop_around(op->parent) == loop;
            accesses |= is_global_access(op) && role_of_access(unit->target, op) == HL_ROLE_TURN;
            copies |= op->code == HL_LDS_DMA || op->code == HL_LDS_DMA_BUFFER;
        }
        if (!waits || !accesses || !copies) continue;
        hl_emitter e = hl_before(loop);
        ring found = {loop, hl_emit_attr(&e, HL_WAIT_COUNT, HAUL_VOID, HL_QUEUE_COPIES), 0, HL_NO_WAIT};
        HL_PUSH(&unit->scratch, rings, found);
    }
    return rings;
}

static bool reaches_steady_counts(const ring *r, const hl_flow *flows, const hl_flow *steady) {
    HL_WALK (op, r->loop->regions)
        if (op->code == HL_WAIT && steady[op->id].count != HL_NO_WAIT && flows[op->id].count < steady[op->id].count) return false;
    return true;
}

/* A ring's first copies are issued with no stores between them, so its first trips need a lower count than the rest. On every
 * later trip that count would complete copies that could stay in flight. One wait before the loop, for the least that those first
 * trips need, lets the loop keep its steady count. All loops search for theirs at once. */
static void prime_rings(inferrer *in, const ring_list *rings) {
    const hl_flow *steady = in->flows[HL_QUEUE_COPIES]; /* every primer drains, so far */
    for (bool searching = true, first = true; searching; first = false) {
        searching = false;
        for (ring *r = rings->items; r < rings->items + rings->count; r++) {
            r->primer->attr[1] = first ? r->high : (r->low + r->high + 1) / 2;
            searching |= r->low < r->high;
        }
        follow(in, HL_QUEUE_COPIES);
        for (ring *r = rings->items; searching && r < rings->items + rings->count; r++) {
            if (reaches_steady_counts(r, in->flows[HL_QUEUE_COPIES], steady)) r->low = (int32_t)r->primer->attr[1];
            else r->high = (int32_t)hl_max(r->primer->attr[1] - 1, r->low);
        }
    }
    for (ring *r = rings->items; r < rings->items + rings->count; r++) {
        if (r->low == HL_NO_WAIT) hl_op_remove(r->primer);
        else
            hl_note(
                in->unit, r->loop->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "haul waits for vmcnt %d before this loop, so that the waits inside can count its ordinary accesses and keep the "
                "ring full",
                r->low);
    }
}

static const char *instruction_of(const inferrer *in, hl_queue counter) {
    if (!in->has_groups) return hl_target_has(in->unit->target, HL_HAS_LDS_DMA) ? "vmcnt" : "asynccnt";
    return counter == HL_QUEUE_COPIES     ? "cp.async.wait_group"
           : counter == HL_QUEUE_STORES   ? "cp.async.bulk.wait_group"
           : counter == HL_QUEUE_PRODUCTS ? "wgmma.wait_group"
                                          : "cp.async.bulk.wait_group.read";
}

static const char *path_of(const inferrer *in, const hl_op *wait, const hl_flow *flow) {
    haul_kernel *k = in->unit->k;
    if (!flow->fork) return "";
    const char *where = hl_describe_loc(k, flow->fork->loc, wait->loc);
    if (flow->fork->code != HL_IF)
        return hl_arena_format(&k->arena, ", when the loop at %s runs %s", where, flow->arm ? "no trip" : "a trip");
    return hl_arena_format(&k->arena, ", when the condition at %s is %s%s", where, flow->arm ? "false" : "true",
                           in->has_groups ? "" : "; a whole wave may take that path, and what it jumps over is not counted");
}

static void report(const inferrer *in, const hl_op *wait, hl_queue counter, const hl_flow *flow) {
    haul_note note = {.kind = HAUL_NOTE_WAIT, .count = flow->count};
    const char *instruction = instruction_of(in, counter), *unit = in->has_groups ? "group" : "instruction";
    if (wait->name) instruction = hl_arena_format(&in->unit->scratch, "%s, haul adds %s", wait->name, instruction);
    if (flow->role == HL_ROLE_FIXED_WAIT) hl_note(in->unit, wait->loc, note, "%s %d, as written", instruction, flow->count);
    else if (!flow->awaited)
        hl_note(in->unit, wait->loc, note, "%s %d, the largest count that the chip has", instruction, flow->count);
    else
        hl_note(in->unit, wait->loc, note, "%s %d: %d %s%s after the %s at %s%s%s", instruction, flow->count, flow->count, unit,
                flow->count == 1 ? " comes" : "s come",
                flow->awaited->code == HL_COMMIT_PRODUCTS                                     ? "product"
                : flow->awaited->code == HL_COMMIT || flow->awaited->code == HL_COMMIT_STORES ? "commit"
                                                                                              : "copy",
                hl_describe_loc(in->unit->k, flow->awaited->loc, wait->loc), path_of(in, wait, flow),
                flow->drains_older && !flow->count ? ". This wait also drains the older copies in its queue" : "");
}

static void replace_wait(const inferrer *in, hl_emitter *e, const hl_op *op) {
    bool kept = false;
    for (hl_queue queue = HL_QUEUE_COPIES; queue <= HL_QUEUE_PRODUCTS; queue++) {
        hl_queue counter = counter_of(in, op, queue);
        if (!in->flows[counter] || in->flows[counter][op->id].count == HL_NO_WAIT) continue;
        const hl_flow *flow = &in->flows[counter][op->id];
        hl_emit_attr(e, HL_WAIT_COUNT, HAUL_VOID, counter)->attr[1] = flow->count;
        report(in, op, counter, flow);
        kept = true;
    }
    if (!kept && !(op->marks & HL_MARK_PLACED))
        hl_note(in->unit, op->loc, (haul_note){.kind = HAUL_NOTE_WAIT, .count = -1},
                "no instruction: what it waits for is complete on every path");
}

static void settle_access(const inferrer *in, hl_op *op) {
    const hl_flow *flow = in->flows[HL_QUEUE_COPIES] ? &in->flows[HL_QUEUE_COPIES][op->id] : NULL;
    if (!flow || !flow->role || !flow->amid_copies) return;
    if (flow->role == HL_ROLE_TURN) op->marks |= HL_MARK_COUNTED;
    if (op->code == HL_LOAD && !(op->marks & HL_MARK_PLACED))
        hl_note(
            in->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
            "the first use of this load waits for every copy issued before it; load earlier than the copies that should stay in "
            "flight, or from a read-only view at an index that the wave shares");
}

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    const inferrer *in = context;
    hl_queue queue = hl_queue_of(op);
    if (is_global_access(op)) settle_access(in, op);
    if (op->code == HL_WAIT || op->code == HL_WAIT_READ || (queue && op->type == HAUL_VOID)) {
        replace_wait(in, e, op);
        return NULL;
    }
    return op;
}

/* After the waits, which find their queue by the tokens that they hold. */
static hl_op *replace_commit(void *context, hl_emitter *e, hl_op *op) {
    const inferrer *in = context;
    hl_queue queue = hl_queue_of(op);
    if (op->code != HL_COMMIT && op->code != HL_COMMIT_STORES && op->code != HL_COMMIT_PRODUCTS) return op;
    if (in->flows[queue]) hl_emit_attr(e, HL_COMMIT_GROUP, HAUL_VOID, queue);
    return hl_token_none(e->k);
}

/* Whether one thread may read, after a barrier, global memory that another wrote before it. */
static bool communicates_through_global(hl_unit *unit) {
    haul_access *used = HL_NEW(&unit->scratch, haul_access, unit->k->op_count);
    HL_WALK (op, &unit->k->body) {
        if (op->code == HL_ASM || op->code == HL_INTRINSIC) {
            if (hl_effects(op) & HL_IS_WRITES) return true;
            continue;
        }
        for (uint32_t i = 0; i < op->argc; i++) {
            const hl_view *view = op->args[i]->type == HAUL_PLACE ? op->args[i]->view : NULL;
            if (!view || view->space != HL_SPACE_GLOBAL) continue;
            bool writes = i == 0 && hl_effects(op) & HL_IS_WRITES, reads = !writes || (op->code != HL_STORE && !hl_queue_of(op));
            used[view->root->id] |= (writes ? HAUL_WRITE : 0) | (reads ? HAUL_READ : 0);
            bool may_alias = view->root->code != HL_PARAM || view->access & HAUL_MAY_OVERLAP;
            if (used[view->root->id] == HAUL_READ_WRITE || (writes && may_alias)) return true;
        }
    }
    return false;
}

/* CDNA's waves share a cache that serves them in order, so its barrier orders global memory with no wait. RDNA's do not. */
static void settle_barriers(hl_unit *unit) {
    if (!hl_target_has(unit->target, HL_HAS_LDS_DMA) || hl_target_has(unit->target, HL_COUNTS_STORES)) return;
    if (!communicates_through_global(unit)) return;
    HL_WALK (op, &unit->k->body) {
        if (op->code != HL_BARRIER) continue;
        op->marks |= HL_MARK_FENCES_GLOBAL;
        hl_note(unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this barrier drains the copies in flight: the kernel reads global memory that it writes, and %s needs that to "
                "order it",
                unit->target->info.name);
    }
}

void hl_infer_waits(hl_unit *unit) {
    ring_list rings = find_rings(unit);
    inferrer in = {
        unit, hl_token_queues(unit->k, &unit->scratch), {0}, unit->k->op_count, hl_target_has(unit->target, HL_HAS_GROUPS)};
    bool issues[HL_QUEUE_PRODUCTS + 1] = {0};
    HL_WALK (op, &unit->k->body) issues[hl_queue_of(op)] |= (hl_effects(op) & HL_IS_ASYNC) != 0;
    if (issues[HL_QUEUE_COPIES]) follow(&in, HL_QUEUE_COPIES);
    if (rings.count) prime_rings(&in, &rings);
    if (issues[HL_QUEUE_STORES]) follow(&in, HL_QUEUE_STORES);
    if (issues[HL_QUEUE_PRODUCTS]) follow(&in, HL_QUEUE_PRODUCTS);
    if (issues[HL_QUEUE_STORES] && in.has_groups) follow(&in, HL_QUEUE_STORE_READS);
    hl_rewrite(unit->k, visit, &in);
    hl_rewrite(unit->k, replace_commit, &in);
    if (issues[HL_QUEUE_COPIES]) settle_barriers(unit);
}
