/* Spares the threads loads and stores of sums in tensor memory. It needs the layouts chosen.
 *
 *     put(sums, 0)                                   for i { mma(sums, a, b), adding unless i is the first }
 *     for i { mma(sums, a, b) }          becomes     if there was no trip { put(sums, 0) }
 *
 *     put(sums, take(sums) * rows)       becomes     rescale(sums, rows)
 */
#include "pass/cells/homes.h"

#include <string.h>

static bool touches_otherwise(const hl_op *op, const void *sums) { return op->code != HL_MMA && hl_touches(op, sums); }

static hl_op *next_use(const hl_op *from, const hl_op *sums) {
    hl_op *op = from->next;
    while (op && !hl_statement_uses(op, sums) && !hl_statement_jumps(op)) op = op->next;
    return op;
}

static void add_operand(hl_op *product, hl_op *adds) {
    hl_op **args = HL_NEW(&product->kernel->arena, hl_op *, product->argc + 1);
    memcpy((void *)args, (const void *)product->args, product->argc * sizeof *args);
    args[product->argc++] = adds;
    product->args = args;
    hl_set_depths(product, hl_first_depth(product), hl_depth_of(product));
}

static void defer_zeros(hl_facts *facts, hl_op *put) {
    hl_op *sums = put->args[0], *loop = next_use(put, sums);
    if (!loop || loop->code != HL_FOR || hl_statement_jumps(loop) || hl_statement_has(loop, touches_otherwise, sums)) return;
    hl_op *product = loop->regions->first;
    while (!hl_statement_uses(product, sums)) product = product->next;
    if (product->code != HL_MMA || product->marks & HL_MARK_FRESH) return;
    hl_emitter inside = hl_before(product), after = hl_after(loop);
    add_operand(product, hl_binary(&inside, HL_NE, loop, loop->args[0]));
    hl_op *is_empty = hl_unary(&after, HL_NOT, hl_has_trips(facts, &after, loop));
    hl_op_remove(put);
    if (hl_is_int(is_empty, 0)) return;
    hl_emitter empty = hl_when(&after, is_empty);
    hl_op_insert(empty.region, empty.before, put);
}

static void rescale_in_place(hl_op *put) {
    hl_op *sums = put->args[0], *product = put->args[1];
    for (uint32_t i = 0; i < 2 && hl_applied(product) == HL_MUL && product->tile->element == HAUL_F32; i++) {
        hl_op *taken = product->args[i], *factors = product->args[!i];
        if (taken->code != HL_TAKE || taken->args[0] != sums || next_use(taken, sums) != put) continue;
        if (!hl_is_tile(factors) || factors->tile->shape.at[1] != 1) continue;
        put->code = HL_RESCALE;
        put->args[1] = factors;
        return;
    }
}

void hl_spare_cells(hl_unit *unit) {
    hl_op_list puts = {0};
    HL_WALK (op, &unit->k->body)
        if (op->code == HL_PUT && hl_is_in_cells(op->args[0]) && !op->args[0]->home->operand) HL_PUSH(&unit->scratch, puts, op);
    if (!puts.count) return;
    hl_facts facts = hl_unit_facts(unit);
    for (uint32_t i = 0; i < puts.count; i++) {
        const hl_op *value = puts.items[i]->args[1];
        if (value->code == HL_FULL && hl_is_int(value->args[0], 0)) defer_zeros(&facts, puts.items[i]);
        else rescale_in_place(puts.items[i]);
    }
    hl_sweep_dead(unit->k, &unit->scratch);
}
