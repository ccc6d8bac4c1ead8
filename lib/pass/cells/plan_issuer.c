/* A kernel gets an issuer if it has a producer, and one thread can work out when each product runs and what it multiplies. */
#include "analysis/slice.h"
#include "pass/cells/issuer.h"

static bool is_produced(const hl_op *op) { return hl_is_tile_load(op) && op->copy->by_producer; }

static const hl_op *slice_round(hl_unit *unit, const hl_op *op, bool *wanted, const char **out_reason) {
    const hl_op *culprit = hl_slice(&unit->scratch, &unit->k->body, op->parent->owner, wanted, out_reason);
    wanted[op->id] = true;
    return culprit;
}

const hl_op *hl_slice_for_issuer(hl_unit *unit, bool *wanted, const char **out_reason) {
    const hl_region *body = &unit->k->body;
    const hl_op *culprit = NULL, *last = NULL;
    for (hl_op *op = body->first; op && !culprit; op = hl_walk_next(op, body)) {
        while (hl_is_producer(op)) op = op->next;
        if (!hl_sums_in_cells(op) && !(hl_is_tile_load(op) && op->copy->for_issuer)) continue;
        culprit = slice_round(unit, last = op, wanted, out_reason);
        for (uint32_t i = 1; op->code == HL_MMA && i < op->argc && !culprit; i++)
            if (op->args[i]->code != HL_ACCUMULATOR) culprit = hl_slice(&unit->scratch, body, op->args[i], wanted, out_reason);
    }
    return culprit ? culprit : hl_slice_returns(&unit->scratch, last, wanted, out_reason);
}

hl_op **hl_find_pure_operands(hl_unit *unit) {
    const hl_region *body = &unit->k->body;
    hl_op **loads = HL_NEW(&unit->scratch, hl_op *, unit->k->op_count);
    HL_WALK (op, body)
        if (is_produced(op) && op->args[0]->code == HL_SHARED)
            loads[op->args[0]->id] = op; /* the last is not the producer's copy */
    HL_WALK (op, body)
        for (uint32_t i = 0; i < op->argc && !hl_sums_in_cells(op) && (!hl_is_pure(op) || op->code == HL_ADDRESS); i++) {
            hl_op **load = op->args[i]->view ? &loads[op->args[i]->view->root->id] : NULL;
            if (load && *load && !(hl_is_tile_load(op) && op->copy == (*load)->copy)) *load = NULL;
        }
    return loads;
}

static bool multiplies(const hl_op *op, const hl_op *array) { return op && hl_sums_in_cells(op) && hl_touches(op, array); }

/* Whether a product that the consumers will wait for follows each of the load's trips. They then know that it has landed, as they
 * must before its ring's bytes serve another array. "overlap products" leaves the last trip's product after the loop. */
static bool is_always_multiplied(const hl_op *load) {
    const hl_op *array = hl_array_loaded_by(load), *loop = load->parent->owner, *op = load->next;
    for (; op && !hl_statement_jumps(op); op = op->next)
        if (multiplies(op, array)) return true;
    if (loop->code != HL_FOR || hl_statement_jumps(loop)) return false;
    for (op = loop->next; op && hl_is_pure(op);) op = op->next;
    const hl_op *test = op && op->code == HL_IF ? op->args[0] : NULL;
    bool has_trips = test && test->code == HL_LT && test->args[0] == loop->args[0] && test->args[1] == loop->args[1];
    return multiplies(has_trips ? op->regions->first : op, array);
}

static void mark_groups(hl_unit *unit, const bool *is_operand) {
    bool *is_read = HL_NEW(&unit->scratch, bool, unit->k->op_count), *is_shared = HL_NEW(&unit->scratch, bool, unit->k->op_count);
    hl_op **pure = hl_find_pure_operands(unit);
    HL_WALK (op, &unit->k->body) {
        if (!is_produced(op)) continue;
        is_read[op->copy->group] |= is_operand[hl_array_loaded_by(op)->id];
        is_shared[op->copy->group] |= !pure[hl_array_loaded_by(op)->id] || !is_always_multiplied(op);
    }
    HL_WALK (op, &unit->k->body) {
        if (!is_produced(op)) continue;
        op->copy->for_issuer = is_read[op->copy->group];
        op->copy->for_issuer_alone = op->copy->for_issuer && !is_shared[op->copy->group];
    }
}

static const char *against_issuer(hl_copy_planner *t, const bool *is_operand, bool *wanted) {
    HL_WALK (op, &t->unit->k->body) {
        if (hl_sums_in_cells(op) && hl_role_around(op->parent))
            return hl_arena_format(t->arena, "the product of line %u is inside a role", op->loc.line);
        if (hl_is_tile_load(op) && op->copy->group && !op->copy->by_producer && is_operand[hl_array_loaded_by(op)->id])
            return hl_arena_format(t->arena, "no producer makes the load of line %u", op->loc.line);
    }
    mark_groups(t->unit, is_operand);
    const char *reason;
    const hl_op *culprit = hl_slice_for_issuer(t->unit, wanted, &reason);
    return culprit ? hl_arena_format(t->arena, "it would have to run the %s of line %u, but %s", hl_op_name(culprit),
                                     culprit->loc.line, reason)
                   : NULL;
}

void hl_plan_issuer(hl_copy_planner *t) {
    hl_unit *unit = t->unit;
    bool *is_operand = HL_NEW(t->arena, bool, unit->k->op_count), *wanted = HL_NEW(t->arena, bool, unit->k->op_count);
    const hl_op *product = NULL;
    bool has_producer = false;
    HL_WALK (op, &unit->k->body) {
        has_producer |= is_produced(op);
        for (uint32_t i = 1; hl_sums_in_cells(op) && i < 3; i++) is_operand[op->args[i]->view->root->id] = true;
        if (!product && hl_sums_in_cells(op)) product = op;
    }
    if (!product || !has_producer) return;
    const char *reason = against_issuer(t, is_operand, wanted);
    unit->cells.has_issuer = !reason;
    if (!reason) {
        hl_pair_blocks(t, wanted);
        return;
    }
    hl_note(unit, product->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1}, "the products have no warp of their own: %s",
            reason);
    HL_WALK (op, &unit->k->body)
        if (is_produced(op)) op->copy->for_issuer = op->copy->for_issuer_alone = false;
}
