/* ptxas serialises the products of a loop unless every path from the loop to their last wait has run one. So a pipelined loop
 * that has asynchronous products goes under a test that it has trips, and its products end there. */
#include "pass/tile/support.h"

static bool has_async_product(const hl_op *loop) {
    HL_WALK (op, loop->regions)
        if (op->code == HL_MMA && op->marks & HL_MARK_ASYNC && !hl_sums_in_cells(op)) return true;
    return false;
}

void hl_end_products(hl_unit *unit) {
    hl_facts facts = {0};
    HL_WALK (op, &unit->k->body) {
        hl_op *loop = op->code == HL_PIPELINE ? op->parent->owner : NULL;
        if (!loop || !has_async_product(loop)) continue;
        if (!facts.k) facts = hl_unit_facts(unit);
        hl_emitter e = hl_before(loop);
        hl_emitter inside = hl_inside(HL_EMIT(&e, HL_IF, HAUL_VOID, hl_has_trips(&facts, &e, loop)), 0);
        hl_op_remove(loop);
        hl_op_insert(inside.region, NULL, loop);
        loop->marks |= HL_MARK_IN_RANGE;
        hl_emit(&inside, HL_END_PRODUCTS, HAUL_VOID, 0, NULL);
    }
}
