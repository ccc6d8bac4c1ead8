/* A ring's first copies are issued with no stores between them, so on AMD its first trips need a lower count than the rest. On
 * every later trip that count would complete copies that could stay in flight. One wait before the loop, for the least that those
 * first trips need, lets the loop keep its steady count. */
#include "pass/infer_waits.h"

static bool may_need_primer(const hl_unit *unit, const hl_op *loop) {
    bool waits = false, accesses = false, copies = false;
    HL_WALK (op, loop->regions) {
        waits |= op->code == HL_WAIT && hl_loop_around(op->parent) == loop;
        accesses |= hl_role_of_access(unit->target, op) == HL_ROLE_TURN;
        copies |= op->code == HL_LDS_DMA || op->code == HL_LDS_DMA_BUFFER;
    }
    return waits && accesses && copies;
}

hl_primed_loops hl_place_primers(hl_unit *unit) {
    hl_primed_loops loops = {0};
    HL_WALK (op, &unit->k->body) {
        if (!hl_is_loop(op) || !may_need_primer(unit, op)) continue;
        hl_emitter e = hl_before(op);
        hl_primed_loop found = {op, hl_emit_attr(&e, HL_WAIT_COUNT, HAUL_VOID, HL_QUEUE_COPIES), 0, HL_NO_WAIT};
        HL_PUSH(&unit->scratch, loops, found);
    }
    return loops;
}

static bool reaches_steady_counts(const hl_op *loop, const hl_flow *flows, const hl_flow *steady) {
    HL_WALK (op, loop->regions)
        if (op->code == HL_WAIT && steady[op->id].count != HL_NO_WAIT && flows[op->id].count < steady[op->id].count) return false;
    return true;
}

/* All loops bisect at once. The last run is on the counts that stay, so the result is safe whatever the search finds. */
void hl_relax_primers(hl_inferrer *in, const hl_primed_loops *loops) {
    const hl_flow *steady = in->flows[HL_QUEUE_COPIES]; /* every primer drains, so far */
    hl_primed_loop *end = loops->items + loops->count;
    for (bool searching = true, first = true; searching; first = false) {
        bool moved = false;
        for (hl_primed_loop *l = loops->items; l < end; l++) {
            int32_t count = first ? l->high : (l->low + l->high + 1) / 2;
            moved |= count != l->primer->attr[1];
            l->primer->attr[1] = count;
        }
        if (moved) hl_follow_counter(in, HL_QUEUE_COPIES);
        searching = false;
        for (hl_primed_loop *l = loops->items; l < end; l++) {
            if (l->low == l->high) continue;
            searching = true;
            if (reaches_steady_counts(l->loop, in->flows[HL_QUEUE_COPIES], steady)) l->low = (int32_t)l->primer->attr[1];
            else l->high = (int32_t)l->primer->attr[1] - 1;
        }
    }
    for (hl_primed_loop *l = loops->items; l < end; l++)
        if (l->low == HL_NO_WAIT) hl_op_remove(l->primer);
}
