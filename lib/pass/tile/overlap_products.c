/* Starts each trip's first product before the last product of the trip before, so that the tensor cores have work while the
 * threads compute on the first one's result. For attention:
 *
 *     for each trip                          for each trip
 *         s = q k                                s = q k;  unless it is the first trip, sums += p v
 *         p = softmax(s); rescale sums           softmax(s), while p v runs
 *         load v;  sums += p v                   load v;  p = ...;  rescale sums
 *                                            if there was a trip, sums += p v
 *
 * Where the sums are in tensor memory, and take turns there or have several parts, p v goes just before q k instead. Nothing then
 * changes its order, and one part's two products can run under the other part's softmax.
 *
 * Only the last product moves, and it finds its operands as its own trip left them, so no result changes. It needs the layouts
 * chosen, and comes before the loads are grouped. "split loops" later takes the test out of the steady trips. */
#include "analysis/aliases.h"
#include "analysis/slice.h"
#include "pass/cells/homes.h"
#include "pass/tile/roles.h"

enum { RESERVE = 40 };

static bool is_product(const hl_op *op) { return op->code == HL_MMA && op->marks & HL_MARK_ASYNC; }

static bool is_touched_between(const hl_op *first, const hl_op *end, const hl_op *root) {
    for (const hl_op *op = first; op != end; op = op->next)
        if (hl_statement_uses(op, root)) return true;
    return false;
}

/* The only statement from the trip's start to `end` that touches an array, if it is a load that can as well come later. */
static hl_op *movable_load(const hl_op *end, const hl_op *array) {
    hl_op *load = end->parent->first;
    while (load != end && !hl_statement_uses(load, array)) load = load->next;
    bool is_movable = load->code == HL_LOAD_TILE && !hl_may_change(load->args[1]->view);
    return is_movable && !is_touched_between(load->next, end, array) ? load : NULL;
}

static bool is_inside(const hl_op *op, const hl_op *loop) {
    return op->parent && hl_region_within(hl_scope_of(op), loop->regions);
}

/* An operand of wgmma is a whole array or slot, perhaps transposed or regrouped. */
static bool is_same_on_each_trip(const hl_op *view, const hl_op *loop) {
    for (; is_inside(view, loop) && view->code != HL_ACCUMULATOR; view = view->args[0])
        for (uint32_t i = 1; i < view->argc; i++)
            if (is_inside(view->args[i], loop)) return false;
    return true;
}

static void move_before(hl_op *op, hl_op *before) {
    hl_op_remove(op);
    hl_op_insert(before->parent, before, op);
}

static void take_out(hl_op *view, hl_op *loop) {
    if (!is_inside(view, loop)) return;
    if (view->argc) take_out(view->args[0], loop);
    move_before(view, loop);
}

static bool has_room(const hl_unit *unit, const hl_op *loop, hl_arena *arena) {
    bool *is_counted = HL_NEW(arena, bool, unit->k->op_count),
         has_producer = hl_pipeline_of(loop)->attr[1] & HAUL_PIPELINE_SPECIALIZE;
    int64_t needed = RESERVE;
    HL_WALK (op, loop->regions)
        for (uint32_t i = 0; i < op->argc; i++) {
            const hl_op *arg = op->args[i];
            if (arg->code == HL_ACCUMULATOR && !is_counted[arg->id]) needed += hl_tile_registers(arg->tile);
            is_counted[arg->id] = true;
        }
    return needed <= hl_consumer_registers(unit, has_producer ? hl_producer_threads(unit) : 0);
}

/* The last product of the trip's first run, if the threads then use what one of them gives. */
static hl_op *end_of_first_run(const hl_op *last) {
    hl_op *end = NULL;
    for (hl_op *op = last->parent->first; op != last; op = op->next) {
        if (end && op->code == HL_TAKE && is_touched_between(last->parent->first, end->next, op->args[0])) return end;
        if (is_product(op)) end = op;
    }
    return NULL;
}

static bool can_overlap(const hl_op *loop, const hl_op *first, const hl_op *last) {
    HL_WALK (op, loop->regions)
        if (hl_leaves_loop(op, loop) || hl_continues_loop(op, loop) || hl_releases(op) || op->code == HL_MBAR_ARRIVE ||
            op->code == HL_NAMED_ARRIVE || op->code == HL_NAMED_BARRIER)
            return false;
    for (uint32_t i = 0; i < last->argc; i++) {
        const hl_op *root = last->args[i]->view->root;
        if (!is_same_on_each_trip(last->args[i], loop) || is_touched_between(last->next, NULL, root)) return false;
        if (is_touched_between(loop->regions->first, first->next, root) && !movable_load(last, root)) return false;
    }
    return !is_inside(last->args[0], loop) && !(last->marks & HL_MARK_FRESH);
}

/* All that waits for the product comes as late as it can: the loads into its operands, and the work on its sums. Returns
 * the first of those. */
static hl_op *sink_dependents(hl_op *first, hl_op *last) {
    for (uint32_t i = 1; i < last->argc; i++) {
        hl_op *load = movable_load(last, last->args[i]->view->root);
        if (load) move_before(load, last);
    }
    hl_op *boundary = last;
    bool *is_late = HL_NEW(&last->kernel->arena, bool, last->kernel->op_count);
    for (hl_op *op = first->next; op != last; op = op->next) {
        is_late[op->id] = hl_statement_uses(op, last->args[0]) || hl_statement_uses(op, last->args[1]->view->root) ||
                          hl_statement_uses(op, last->args[2]->view->root);
        is_late[op->id] |= op->prev->code == HL_END_PRODUCTS && is_late[op->prev->id];
        for (uint32_t i = 0; i < op->argc; i++) is_late[op->id] |= is_late[op->args[i]->id];
        /* Arithmetic and folds can overtake these, and nothing else may. */
        if (boundary != last && !is_late[op->id] && !hl_is_pure(op) && op->code != HL_FOLD) return boundary;
        if (is_late[op->id] && boundary == last) boundary = op;
        else if (!is_late[op->id] && boundary != last) move_before((op = op->prev)->next, boundary);
    }
    return boundary;
}

/* Whether a statement's operands are all there before `place`, in the same region. */
static bool is_ready_at(const hl_op *statement, const hl_op *place) {
    for (const hl_op *op = place; op != statement; op = op->next) {
        for (uint32_t i = 0; i < statement->argc; i++)
            if (statement->args[i] == op) return false;
        if (hl_statement_uses(op, statement->args[0]->view->root)) return false;
    }
    return true;
}

/* ptxas lifts a wait for products to the top of its basic block. A wait at an mbarrier begins a new one, so the loads go first.
 */
static void lift_loads(hl_op *boundary, const hl_op *last) {
    for (hl_op *load = last->prev; boundary != last && load != boundary && load->code == HL_LOAD_TILE; load = last->prev) {
        if (hl_may_change(load->args[1]->view) || !is_ready_at(load, boundary)) return;
        move_before(load, boundary);
    }
}

static bool uses_cells(const hl_op *op, const void *context) {
    (void)context;
    return op->argc && hl_is_in_cells(op->args[0]) && !hl_is_pure(op);
}

static bool must_keep_order(const hl_op *loop) {
    HL_WALK (op, loop->regions)
        if (uses_cells(op, NULL) && (op->args[0]->home->is_shared || op->args[0]->home->parts > 1)) return true;
    return false;
}

/* The trip's first use of tensor memory, if that is a product, and `last` is its last. */
static hl_op *product_after(const hl_op *last) {
    for (const hl_op *op = last->next; op; op = op->next)
        if (hl_statement_has(op, uses_cells, NULL)) return NULL;
    hl_op *first = last->parent->first;
    while (!hl_statement_has(first, uses_cells, NULL)) first = first->next;
    return is_product(first) ? first : NULL;
}

static void overlap(hl_unit *unit, hl_facts *facts, hl_op *loop) {
    hl_op *last = loop->regions->last;
    while (last && !is_product(last)) last = last->prev;
    hl_op *first = last ? end_of_first_run(last) : NULL;
    if (!first || !hl_ascends(facts, loop) || !can_overlap(loop, first, last)) return;
    bool keeps_order = must_keep_order(loop);
    hl_op *next = keeps_order ? product_after(last) : NULL;
    if (keeps_order && !next) return;
    if (!hl_sums_in_cells(last) && !has_room(unit, loop, &unit->scratch)) {
        hl_note(unit, last->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "there are too few registers for this product to run on into the next trip");
        return;
    }
    for (uint32_t i = 1; i < last->argc; i++) take_out(last->args[i], loop);
    lift_loads(sink_dependents(first, last), last);
    hl_emitter inside = next ? hl_before(next) : hl_after(first);
    hl_emitter after = hl_after(loop), finally = hl_when(&after, hl_has_trips(facts, &after, loop));
    hl_emit_like(&finally, last, last->args)->marks = last->marks;
    hl_emitter later = hl_when(&inside, hl_binary(&inside, HL_GT, loop, loop->args[0]));
    hl_op_remove(last);
    hl_op_insert(later.region, later.before, last);
    hl_note(unit, last->loc, (haul_note){.kind = HAUL_NOTE_REMARK}, "this product runs in the next trip, %s the one at %s",
            next ? "together with" : "under the work on the result of", hl_describe_loc(unit->k, first->loc, last->loc));
}

/* ptxas waits for all products where the starting sums of one are set, so the product before it starts after that. */
static void join_next(hl_op *product) {
    hl_op *next = product->next;
    for (; next && !is_product(next); next = next->next) {
        bool can_pass = !(hl_effects(next) & HL_IS_KEPT) || next->code == HL_PUT || next->code == HL_ACCUMULATOR ||
                        next->code == HL_LOAD_TILE;
        for (uint32_t i = 0; i < product->argc; i++)
            can_pass &= !product->args[i]->view || !hl_touches(next, product->args[i]->view->root);
        if (!can_pass) return;
    }
    for (const hl_op *op = product->next; next && op != next; op = op->next)
        if (op->code == HL_PUT && op->args[0] == next->args[0]) {
            move_before(product, next);
            return;
        }
}

void hl_overlap_products(hl_unit *unit) {
    if (!hl_has_async_products(unit->target)) return;
    hl_facts facts = {0};
    hl_op_list products = {0};
    HL_WALK (op, &unit->k->body)
        if (is_product(op) && !hl_sums_in_cells(op)) HL_PUSH(&unit->scratch, products, op);
    for (uint32_t i = products.count; i-- > 0;) join_next(products.items[i]);
    HL_WALK (op, &unit->k->body) {
        if (!hl_pipeline_of(op)) continue;
        if (!facts.k) facts = hl_unit_facts(unit);
        overlap(unit, &facts, op);
    }
}
