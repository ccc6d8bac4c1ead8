/* Cuts the products into runs, and finds where the consumers must wait for each.
 *
 * A run is a product; or a branch or a loop in which nothing else uses what its products do, such as a GEMM's loop over k; or
 * neighbours of those kinds, unless the first is needed sooner than the second. The consumers wait for a run before the first
 * statement that uses its memory, on each path from it. They also wait before they hand it over again, so neither mbarrier can
 * get a phase ahead of those who watch it.
 *
 * Where there are columns to spare, a run gets two slots for whichever side would otherwise stand idle: for its sums if it needs
 * nothing from the consumers, and for the operands that they make if they need nothing from it. */
#include "analysis/access.h"
#include "analysis/aliases.h"
#include "pass/cells/issuer.h"

typedef struct finder {
    hl_unit *unit;
    hl_op *const *pure;
    hl_runs runs;
    int64_t spare; /* columns */
    bool is_contested;
    bool *is_open; /* by an array's id: the user's own copies, assembly or other blocks can reach it */
} finder;

static bool is_listed(const hl_op_list *list, const hl_op *op) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->items[i] == op) return true;
    return false;
}

static void add_product(const finder *f, hl_run *run, hl_op *product) {
    HL_PUSH(&f->unit->scratch, run->products, product);
    for (uint32_t i = 0; i < product->argc; i++) {
        hl_op *memory = hl_memory_of(product->args[i]);
        hl_op_list *list = product->args[i]->code == HL_ACCUMULATOR ? &run->memories : &run->arrays;
        if (memory && !is_listed(list, memory)) HL_PUSH(&f->unit->scratch, *list, memory);
    }
}

typedef struct question {
    const finder *f;
    const hl_run *run;
} question;

/* A wait may end a copy into an open array, and a signal may let one begin, though neither names it. */
static bool uses_unnamed(const hl_op *op, const question *q) {
    if (hl_is_pure(op) || (!hl_may_end_copies(op) && !hl_releases(op))) return false;
    for (uint32_t i = 0; i < q->run->arrays.count; i++)
        if (q->f->is_open[q->run->arrays.items[i]->id]) return true;
    return false;
}

/* The issuer keeps its own products in order, and turns the rings that only they read. */
static bool uses_run(const hl_op *op, const void *context) {
    const question *q = context;
    if (hl_effects(op) & HL_IS_ENDS_REGION || uses_unnamed(op, q)) return true;
    for (uint32_t i = 0; i < op->argc && !hl_is_pure(op) && !hl_sums_in_cells(op); i++) {
        const hl_op *memory = hl_memory_of(op->args[i]);
        if (!memory || q->f->pure[memory->id] || is_listed(&q->run->doubled, op->args[i])) continue;
        if (is_listed(&q->run->memories, memory) || is_listed(&q->run->arrays, memory)) return true;
    }
    return false;
}

static bool needs(const finder *f, const hl_op *statement, const hl_run *run) {
    return hl_statement_has(statement, uses_run, &(question){f, run});
}

static hl_op *first_to_need(const finder *f, hl_op *from, const hl_op *end, const hl_run *run) {
    while (from != end && !needs(f, from, run)) from = from->next;
    return from == end ? NULL : from;
}

/* NULL unless the statement has products, and can be a run. */
static hl_run *run_of(const finder *f, hl_op *statement) {
    hl_run run = {.first = statement, .last = statement};
    if (hl_sums_in_cells(statement)) add_product(f, &run, statement);
    for (uint32_t i = 0; i < hl_region_count(statement); i++)
        HL_WALK (op, &statement->regions[i])
            if (hl_sums_in_cells(op)) add_product(f, &run, op);
    return run.products.count && !needs(f, statement, &run) ? hl_arena_copy(&f->unit->scratch, &run, 1, sizeof run) : NULL;
}

static bool joins(const finder *f, const hl_run *before, const hl_run *run) {
    for (const hl_op *op = before->last->next; op != run->first; op = op->next)
        if (op->code != HL_ACCUMULATOR && op->code != HL_GET && !hl_is_pure(op)) return false;
    if (hl_is_loop(before->last) || hl_is_loop(run->first)) return false;
    return !first_to_need(f, run->last->next, first_to_need(f, run->last->next, NULL, run), before);
}

static void find_in(finder *f, const hl_region *region) {
    hl_run *before = NULL;
    HL_EACH (op, region) {
        hl_run *run = hl_is_producer(op) ? NULL : run_of(f, op);
        for (uint32_t i = 0; !run && !hl_is_producer(op) && i < hl_region_count(op); i++) find_in(f, &op->regions[i]);
        if (run && before && joins(f, before, run)) {
            before->last = op;
            for (uint32_t i = 0; i < run->products.count; i++) add_product(f, before, run->products.items[i]);
        } else if (run) {
            HL_PUSH(&f->unit->scratch, f->runs, before = run);
        }
    }
}

static bool happens_once(const hl_op *op, const void *context) {
    (void)context;
    return hl_is_tile_load(op) || op->code == HL_SET || op->code == HL_TAKE_BLOCK;
}

/* Parts go in turn if each has warps of its own, and the issuer can run the statements once for each. */
static uint32_t parts_of(const finder *f, const hl_run *run) {
    uint32_t parts = run->products.items[0]->args[0]->home->parts;
    for (uint32_t i = 0; i < run->products.count; i++) {
        const hl_op *sums = run->products.items[i]->args[0];
        if (sums->home->parts != parts || hl_cell_warps_along(sums->tile->layout, 0) != parts) return 1;
    }
    for (const hl_op *op = run->first; op != run->last->next; op = op->next)
        if (hl_statement_has(op, happens_once, NULL)) return 1;
    return f->is_contested ? 1 : parts;
}

/* The arrays of a run that the consumers fill, or use too. */
static hl_op_list lent_arrays(const finder *f, const hl_run *run) {
    hl_op_list lent = {0};
    for (uint32_t i = 0; i < run->arrays.count; i++)
        if (!f->pure[run->arrays.items[i]->id]) HL_PUSH(&f->unit->scratch, lent, run->arrays.items[i]);
    return lent;
}

/* If the run starts its sums afresh, from rings or from arrays that its loop leaves alone, and only the statements after it use
 * them: the last of those. */
static hl_op *find_sums_read(const finder *f, const hl_run *run) {
    const hl_op *loop = hl_loop_around(run->first->parent);
    hl_run lent = {.arrays = lent_arrays(f, run)};
    if (lent.arrays.count && (!loop || needs(f, loop, &lent))) return NULL;
    hl_op *last = NULL;
    for (uint32_t i = 0; i < run->products.count; i++) {
        const hl_op *product = run->products.items[i], *sums = product->args[0];
        if (product->home || sums->home->is_shared || sums->parent != run->first->parent) return NULL;
        bool is_before = true, has_jumped = false, is_after_last = !last;
        for (hl_op *op = sums->next; op; op = op->next) {
            is_before &= op != run->first;
            if (op == run->first) op = run->last;
            else if (hl_statement_uses(op, sums)) {
                if (is_before || has_jumped || hl_statement_jumps(op) || hl_holds_op(op, HL_MMA) || hl_sums_in_cells(op))
                    return NULL;
                if (is_after_last) last = op;
            }
            has_jumped |= !is_before && hl_statement_jumps(op);
            is_after_last |= last && op == last;
        }
    }
    return last;
}

static bool is_made_beside(const hl_run *run, const hl_op *operand) {
    return operand->parent == run->first->parent && !operand->home->is_shared;
}

/* Gives the sums two slots, or else the operands that are held, if all can have them. */
static void double_slots(finder *f, hl_run *run, bool of_sums) {
    int64_t columns = 0;
    for (uint32_t i = 0; i < run->products.count; i++)
        for (uint32_t a = !of_sums; a < (of_sums ? 1 : run->products.items[i]->argc); a++) {
            hl_op *operand = run->products.items[i]->args[a];
            if (operand->code != HL_ACCUMULATOR || is_listed(&run->doubled, operand)) continue;
            HL_PUSH(&f->unit->scratch, run->doubled, operand);
            columns += is_made_beside(run, operand) ? hl_columns_of(operand->home->memory) : HL_CELL_COLUMNS;
        }
    const hl_op *loop = hl_loop_around(run->first->parent);
    bool gains = loop && (of_sums || !first_to_need(f, loop->regions->first, NULL, run));
    if (!gains || columns > f->spare) run->doubled.count = 0;
    else f->spare -= columns;
}

/* A wait that the trip does not need comes in the next, or after the loop. Returns whether one surely comes between two runs. */
static bool find_awaits(const finder *f, hl_run *run) {
    bool is_sure = true;
    for (hl_op *from = run->last, *first = run->first;; from = first = from->parent->owner) {
        hl_op *next = first_to_need(f, from->next, NULL, run), *owner = from->parent->owner;
        if (next || !owner) {
            HL_PUSH(&f->unit->scratch, run->awaits, next);
            return is_sure;
        }
        if (!hl_is_loop(owner)) continue;
        next = first_to_need(f, owner->regions->first, first->next, run);
        if (next) HL_PUSH(&f->unit->scratch, run->awaits, next);
        is_sure &= next != NULL;
    }
}

static hl_op *first_to_put(const hl_run *run) {
    for (hl_op *op = run->first->parent->first; op != run->first; op = op->next)
        if (op->code == HL_PUT && is_listed(&run->doubled, op->args[0])) return op;
    return run->first;
}

/* A run with no products tells the issuer, before the loop, that those arrays are ready. */
static void lend_before_loop(finder *f, hl_run *run) {
    hl_run *opening = HL_NEW(&f->unit->scratch, hl_run, 1);
    *opening = (hl_run){.loc = run->loc, .arrays = lent_arrays(f, run), .parts = 1};
    if (!opening->arrays.count) return;
    hl_emitter e = hl_before(hl_loop_around(run->first->parent));
    opening->first = opening->last = hl_emit(&e, HL_LEND, HAUL_VOID, 0, NULL);
    if (!find_awaits(f, opening)) opening->reclaims = opening->first;
    HL_PUSH(&f->unit->scratch, f->runs, opening);
}

static void complete(finder *f, hl_run *run) {
    run->loc = run->products.items[0]->loc;
    run->parts = parts_of(f, run);
    run->sums_read = find_sums_read(f, run);
    if (run->sums_read) lend_before_loop(f, run);
    if (run->sums_read) HL_PUSH(&f->unit->scratch, run->awaits, first_to_need(f, run->last->next, NULL, run));
    double_slots(f, run, run->sums_read != NULL);
    if (!run->sums_read && (!find_awaits(f, run) || run->doubled.count)) run->reclaims = first_to_put(run);
}

hl_runs hl_find_runs(hl_unit *unit, hl_op *const *pure_operands) {
    finder f = {unit, pure_operands, .spare = hl_share_of_columns(unit->k) - hl_declared_columns(unit->k),
                .is_open = HL_NEW(&unit->scratch, bool, unit->k->op_count)};
    HL_WALK (op, &unit->k->body) {
        f.is_contested |= hl_is_in_cells(op) && op->home->is_contested;
        bool opens = hl_effects(op) & HL_IS_ASYNC || hl_is_escape(op) || op->code == HL_ADDRESS || op->code == HL_PEER;
        for (uint32_t i = 0; opens && i < op->argc; i++)
            if (op->args[i]->view) f.is_open[op->args[i]->view->root->id] = true;
    }
    find_in(&f, &unit->k->body);
    for (uint32_t i = 0, count = f.runs.count; i < count; i++) complete(&f, f.runs.items[i]);
    return f.runs;
}
