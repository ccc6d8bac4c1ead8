/* Turns planned tile copies and fills into thread-level copies, all committed, and each use of a pipelined array into one of its
 * current slot. It needs the waits and barriers placed. Afterwards there is no tile copy, ring or pipeline left. */
#include "pass/tile/copy.h"

typedef struct lowering {
    hl_unit *unit;
    const hl_op **rings; /* by an array's id */
    hl_op_list *held;    /* variables, by a plan's number */
} lowering;

/* The same place, in a view that says how many blocks load from it alike. */
static hl_op *alike_in_cluster(hl_op *load) {
    hl_emitter e = hl_before(load);
    hl_op *place = hl_emit_like(&e, load->args[1], load->args[1]->args);
    hl_view *view = hl_arena_copy(&e.k->arena, place->view, 1, sizeof *view);
    hl_emitter ahead = hl_before(place);
    view->alike = (uint8_t)load->copy->alike;
    place->args[0] = HL_EMIT(&ahead, HL_TRANSPOSE, HAUL_VIEW, place->args[0]);
    place->view = place->args[0]->view = view;
    return place;
}

static hl_tile_operands operands_of(hl_op *op) {
    bool loads = op->copy->loads, is_fill = op->code == HL_FILL;
    hl_tile_operands operands = {op->copy, op->args[!loads], op->copy->alike ? alike_in_cluster(op) : op->args[loads],
                                 .live = is_fill ? op->args[2] : hl_int(op->kernel, HAUL_BOOL, 1), .loc = op->loc};
    for (uint32_t i = 2 + is_fill; i < op->argc; i++) *(op->args[i]->view ? &operands.rows : &operands.fill) = op->args[i];
    if (operands.fill && !(op->copy->engine & HL_MBARRIER_ENGINES) && !hl_needs_fill(op)) operands.fill = NULL;
    return operands;
}

static hl_op *in_current_slot(const lowering *l, hl_emitter *e, hl_op *view) {
    const hl_op *ring = view->view ? l->rings[view->view->root->id] : NULL;
    return ring ? hl_over_array(e, view, HL_VIEW(e, HL_FIX, 0, ring->args[1], hl_get(e, ring->args[2]))) : view;
}

static void adopt_ring(const lowering *l, const hl_op *ring) {
    hl_remove_array(l->unit->k, ring->args[0]);
    l->rings[ring->args[0]->id] = ring;
}

static void issue(const lowering *l, hl_emitter *e, const hl_op *op) {
    uint32_t count = op->argc - 2;
    hl_tile_operands *loads = HL_NEW(&l->unit->scratch, hl_tile_operands, count);
    for (uint32_t i = 0; i < count; i++) {
        loads[i] = operands_of(op->args[2 + i]);
        hl_op_remove(op->args[2 + i]);
    }
    hl_load_by_engine(l->unit, e, loads, count, op->args[0], op->args[1]);
}

static hl_op *lower_copy(const lowering *l, hl_emitter *e, hl_op *op) {
    const hl_tile_copy *copy = op->copy;
    bool by_engine = copy->engine & HL_MBARRIER_ENGINES;
    if (by_engine && copy->loads) return op; /* until its issue */
    hl_tile_operands operands = operands_of(op);
    if (copy->held) {
        if (op->attr[0]) l->held[copy->held].count = 0;
        hl_hold_in_registers(l->unit, e, &operands, &l->held[copy->held]);
        return hl_token_none(e->k);
    }
    hl_op *token = (by_engine ? hl_store_by_engine : hl_copy_by_threads)(l->unit, e, &operands);
    if (!(op->marks & HL_MARK_ASYNC)) return op->code == HL_FILL ? token : NULL;
    return hl_emit(e, copy->loads ? HL_COMMIT : HL_COMMIT_STORES, HAUL_TOKEN, 0, NULL);
}

static hl_op *lower(void *context, hl_emitter *e, hl_op *op) {
    const lowering *l = context;
    switch (op->code) {
    case HL_RING: adopt_ring(l, op); return NULL;
    case HL_ISSUE: issue(l, e, op); return NULL;
    case HL_PIPELINE:
    case HL_LEAVE_SLOT:
    case HL_FREE_SLOT:
    case HL_TURN_RING:
    case HL_REUSE:
    case HL_LEND:
    case HL_RECLAIM:
    case HL_END_PRODUCTS: return NULL;
    default:
        for (uint32_t i = 0; !op->view && i < op->argc; i++) op->args[i] = in_current_slot(l, e, op->args[i]);
        return hl_is_tile_copy(op) || op->code == HL_FILL ? lower_copy(l, e, op) : op;
    }
}

void hl_lower_copies(hl_unit *unit) {
    hl_lower_prefetches(unit);
    uint32_t ids = unit->k->op_count;
    hl_rewrite(unit->k, lower,
               &(lowering){unit, HL_NEW(&unit->scratch, const hl_op *, ids), HL_NEW(&unit->scratch, hl_op_list, ids)});
    hl_sweep_dead(unit->k, &unit->scratch);
}
