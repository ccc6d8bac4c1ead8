#include "ir/dead.h"

typedef struct marker {
    bool *live;
    hl_op **work; /* with room for every op */
    uint32_t count;
} marker;

static void mark(marker *m, hl_op *op) {
    if (!op || m->live[op->id]) return;
    m->live[op->id] = true;
    m->work[m->count++] = op;
}

/* Declarations, assignments and the constructs that must end live only through what needs them. */
static bool is_root(const hl_op *op) {
    bool serves = op->code == HL_VAR || op->code == HL_SET || op->code == HL_LOCAL || op->code == HL_IF || op->code == HL_FOR;
    return (!serves && hl_effects(op) & HL_IS_KEPT) || op->marks & HL_MARK_COUNTED;
}

static void sweep(const bool *live, hl_region *region) {
    for (hl_op *op = region->first, *next; op; op = next) {
        next = op->next;
        if (!live[op->id]) hl_op_remove(op);
        else
            for (uint32_t i = 0; i < hl_region_count(op); i++) sweep(live, &op->regions[i]);
    }
}

const bool *hl_find_live(haul_kernel *k, hl_arena *scratch, bool with_guards) {
    marker m = {HL_NEW(scratch, bool, k->op_count), HL_NEW(scratch, hl_op *, k->op_count), 0};
    hl_op **next_set = HL_NEW(scratch, hl_op *, k->op_count); /* chains each variable to its assignments */
    HL_WALK (op, &k->body) {
        if (is_root(op) && (with_guards || op->code != HL_GUARD)) mark(&m, op);
        if (op->code != HL_SET) continue;
        next_set[op->id] = next_set[op->args[0]->id];
        next_set[op->args[0]->id] = op;
    }
    while (m.count) {
        hl_op *op = m.work[--m.count];
        for (uint32_t i = 0; i < op->argc; i++) mark(&m, op->args[i]);
        if (op->parent) mark(&m, op->parent->owner);
        mark(&m, next_set[op->id]);
    }
    return m.live;
}

void hl_sweep_dead(haul_kernel *k, hl_arena *scratch) { sweep(hl_find_live(k, scratch, true), &k->body); }
