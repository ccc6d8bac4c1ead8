/* Brings both ways of writing tile code to one form. Afterwards every tile that changes is an accumulator, which `take` and `put`
 * read and write whole; every product is an `mma` into one; and a product's right operand lies in shared memory. A read from
 * global memory that a product uses, that a loop can pipeline, or that takes windows, goes through a shared array that is made
 * here. */
#include "haul/values.h"
#include "pass/tile/scratch.h"

typedef struct entry {
    uint32_t uses;
    hl_op *first_user;
    bool is_factor; /* a dot multiplies by it, perhaps transposed */
    /* A variable's accumulator; the accumulator that a dot sums into; the array that a read goes through. */
    hl_op *home;
} entry;

static hl_op *emit_tile(hl_emitter *e, hl_opcode code, hl_op *operand, haul_type element, uint32_t rank, const int64_t *shape) {
    hl_op *op = HL_EMIT(e, code, HAUL_TILE, operand);
    op->tile = hl_new_tile(e->k, element, rank, shape);
    return op;
}

static hl_op *take(hl_emitter *e, hl_op *accumulator) {
    const hl_tile *tile = accumulator->tile;
    return emit_tile(e, HL_TAKE, accumulator, tile->element, tile->rank, tile->shape.at);
}

static void put(hl_emitter *e, hl_op *accumulator, hl_op *value) { HL_EMIT(e, HL_PUT, HAUL_VOID, accumulator, value); }

static hl_op *new_array(hl_emitter *e, const hl_op *model, const int64_t *shape) {
    const char *name = model->name ? model->name : hl_arena_format(&e->k->arena, "tile_of_line_%u", model->loc.line);
    return hl_add_array(e->k, name, model->loc, model->tile->element, model->tile->rank, shape);
}

typedef struct lifter {
    entry *entries;
    uint32_t count;
    hl_unit *unit;
    const hl_target *target;
    hl_op_list results; /* takes of dots, which move to their first use */
    hl_op *factors[2];  /* of the last dot, for those that take the rest of its k */
    hl_op *homes[2];    /* of the last dot, and the one before */
} lifter;

/* A ring for a few scales of each row would cost the loop its producer, since no engine takes such rows. One scale is no slower
 * to load than to copy: AMD's scalar unit does that. */
static bool is_too_thin(const lifter *l, const hl_op *read, const hl_op *pipeline) {
    int64_t size = haul_type_size(read->tile->element);
    if (hl_tile_elements(read->tile) == 1 && size == 4 && read->args[0]->view->access == HAUL_READ) return true;
    return pipeline->attr[1] & HAUL_PIPELINE_SPECIALIZE && hl_target_has(l->target, HL_HAS_BULK) &&
           read->tile->shape.at[read->tile->rank - 1] * size < HL_ENGINE_UNIT;
}

static void stage(const lifter *l, hl_emitter *e, hl_op *read) {
    entry *entries = l->entries;
    if (read->marks & HL_MARK_PLACED) entries[read->id].home = read->args[0]; /* "list rows" has staged it */
    const hl_op *pipeline = hl_pipeline_of(hl_loop_around(read->parent));
    bool needs_array = entries[read->id].is_factor || hl_is_in_windows(read->args[0]);
    if (read->args[0]->view->space != HL_SPACE_GLOBAL || !(needs_array || pipeline)) return;
    if (!needs_array && is_too_thin(l, read, pipeline)) return;
    int64_t ring = pipeline ? hl_tile_elements(read->tile) * haul_type_size(read->tile->element) * pipeline->attr[0] : 0;
    if (!needs_array && ring > hl_scratch_room(l->unit, &l->unit->scratch)) {
        hl_note(l->unit, read->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this tile is not fetched ahead: shared memory has no room for its ring of %lld bytes", (long long)ring);
        return;
    }
    hl_op *array = entries[read->id].home = new_array(e, read, read->tile->shape.at);
    hl_op *load = HL_EMIT(e, HL_LOAD_TILE, HAUL_VOID, array, read->args[0], read->args[1]);
    load->argc -= read->code == HL_READ_TILE;
    load->attr[1] = read->attr[0];
    load->marks = HL_MARK_PLACED;
    read->code = HL_READ_TILE;
    read->args[0] = array;
    read->argc = 1;
}

/* The shared view that holds a tile already, or NULL. */
static hl_op *staged_view(const entry *entries, uint32_t count, hl_emitter *e, const hl_op *tile) {
    if (tile->code != HL_PERMUTE) return tile->id < count && tile->code == HL_READ_TILE ? entries[tile->id].home : NULL;
    hl_op *view = staged_view(entries, count, e, tile->args[0]);
    return view && tile->attr[0] != tile->attr[1] ? hl_emit_transpose(e, view, 0, 1) : view;
}

static hl_op *factor(const lifter *l, hl_emitter *e, const hl_op *dot, hl_factor which) {
    hl_op *operand = hl_operand_of(dot, which), *view = operand->view ? operand : staged_view(l->entries, l->count, e, operand);
    if (view || (which == HL_LEFT && !hl_factors_of(l->target, dot).by_fma)) return view ? view : operand;
    const int64_t *shape = operand->tile->shape.at;
    if (hl_needs_runs_along_k(l->target, dot))
        view = hl_emit_transpose(e, new_array(e, operand, (int64_t[]){shape[1], shape[0]}), 0, 1);
    else view = new_array(e, operand, shape);
    hl_emit_write(e, view, operand);
    return view;
}

/* The registers of each thread for a tile whose rows are shared out among the warps. */
static int64_t registers_by_rows(const hl_target *target, const hl_op *op) {
    enum { ROWS_OF_WARP = 16, REGISTER_BYTES = 4 };
    int64_t lanes = target->info.warp_size,
            rows = hl_max(op->tile->shape.at[0] / hl_max(hl_team_size_at(op) / lanes, 1), ROWS_OF_WARP);
    return rows * op->tile->shape.at[1] * haul_type_size(op->tile->element) / REGISTER_BYTES / lanes;
}

/* Where threads load the operands, a left one that is read before the loop stays in registers if there is room. That gives each
 * warp whole rows, which only a loop that folds them wants anyway. */
static bool stays_in_registers(const lifter *l, const hl_op *dot) {
    enum { RESERVE = 96, MOST = 255, MOST_HELD = 48 };
    const haul_kernel *k = dot->kernel;
    const hl_op *left = dot->args[0], *loop = hl_loop_around(dot->parent);
    if (left->code != HL_READ_TILE || !loop || hl_region_within(left->parent, loop->regions) ||
        hl_target_has(l->target, HL_HAS_WGMMA) || hl_suits_cells(l->target, dot) || hl_factors_of(l->target, dot).by_fma)
        return false;
    int64_t held = registers_by_rows(l->target, left) << (l->target->unit == HL_RDNA3), needed = RESERVE + held;
    bool folds = false;
    HL_WALK (op, loop->regions) {
        folds |= op->code == HL_FOLD;
        if (hl_is_dot(op)) needed += registers_by_rows(l->target, op);
        if (op->code == HL_MMA && !op->args[0]->tile) return false;
        if (op->code == HL_MMA)
            needed += registers_by_rows(l->target, op->args[0]) +
                      (op->args[1]->code == HL_READ_TILE ? registers_by_rows(l->target, op->args[1]) : 0);
    }
    return folds && held <= MOST_HELD &&
           needed <= hl_min(hl_thread_registers(l->target, hl_block_threads(k), k->min_blocks, k->max_registers), MOST);
}

/* Whether control goes straight from one op to a later one, past nothing else that uses the variable. */
static bool is_clear(const hl_op *from, const hl_op *to, const hl_op *var, bool of_reads) {
    if (from->parent != to->parent) return false;
    for (const hl_op *op = from->next; op != to; op = op->next)
        if (hl_region_count(op) || ((op->code == HL_SET || (of_reads && op->code == HL_GET)) && op->args[0] == var)) return false;
    return true;
}

/* The only user of a dot, if that sums onto it or assigns it. */
static hl_op *heir_of(const entry *entries, const hl_op *dot) {
    hl_op *user = entries[dot->id].first_user;
    bool inherits = entries[dot->id].uses == 1 && user->parent == dot->parent && user->args[user->argc - 1] == dot;
    return inherits && (user->code == HL_SET || (hl_is_dot(user) && hl_sums_of(user))) ? user : NULL;
}

/* Marks a dot whose result only goes, perhaps through further dots, into a variable: it then sums in that variable. */
static void find_home(entry *entries, hl_op *dot) {
    hl_op *end = heir_of(entries, dot);
    while (end && hl_is_dot(end)) end = heir_of(entries, end);
    if (!end || !is_clear(dot, end, end->args[0], true)) return;
    entries[dot->id].home = end->args[0];
    const hl_op *sums = hl_sums_of(dot);
    if (sums && sums->code == HL_GET && sums->args[0] == end->args[0] && is_clear(sums, dot, end->args[0], false))
        dot->marks |= HL_MARK_PLACED; /* the variable holds its sums already */
}

static hl_op *lift_dot(lifter *l, hl_emitter *e, hl_op *dot) {
    if (!hl_first_depth(dot)) {
        l->factors[HL_LEFT] = stays_in_registers(l, dot) ? dot->args[0] : factor(l, e, dot, HL_LEFT);
        l->factors[HL_RIGHT] = factor(l, e, dot, HL_RIGHT);
    }
    hl_op *left = l->factors[HL_LEFT];
    if (!left->view) left = hl_emit_cut(e, left, 1, hl_first_depth(dot), hl_depth_of(dot));
    hl_op *sums = hl_sums_of(dot), *var = l->entries[dot->id].home, *home = var ? l->entries[var->id].home : NULL;
    bool continues = sums && sums->code == HL_TAKE && sums->marks & HL_MARK_PLACED && (!home || home == sums->args[0]);
    if (dot->attr[1]) home = l->homes[dot->attr[1] - 1];
    if (!home) home = continues ? sums->args[0] : hl_new_accumulator(e, dot->tile, dot->name);
    l->homes[1] = l->homes[0];
    l->homes[0] = home;
    if (sums && !continues && !(dot->marks & HL_MARK_PLACED)) put(e, home, sums);
    hl_op *product = dot->code == HL_DOT
                         ? HL_EMIT(e, HL_MMA, HAUL_VOID, home, left, l->factors[HL_RIGHT])
                         : HL_EMIT(e, HL_MMA, HAUL_VOID, home, left, l->factors[HL_RIGHT], dot->args[2], dot->args[3]);
    product->marks = (sums ? 0 : HL_MARK_FRESH) | (dot->attr[0] & HAUL_DOT_TF32 ? HL_MARK_TF32 : 0);
    hl_set_depths(product, hl_first_depth(dot), hl_depth_of(dot));
    hl_op *result = take(e, home);
    if (heir_of(l->entries, dot)) result->marks = HL_MARK_PLACED; /* nothing else uses it */
    if (!var) HL_PUSH(&e->k->arena, l->results, result);
    return result;
}

static void lift_row_reduction(hl_emitter *e, const hl_op *op) {
    const hl_tile *vector = op->args[0]->tile;
    hl_op *matrix = hl_converted(e, take(e, op->args[1]), HAUL_F32);
    hl_op *fold = emit_tile(e, HL_FOLD, matrix, HAUL_F32, 2, vector->shape.at);
    fold->attr[0] = op->attr[0];
    fold->attr[1] = 1;
    put(e, op->args[0], hl_converted(e, emit_tile(e, HL_REGROUP, fold, HAUL_F32, 1, vector->shape.at), vector->element));
}

static hl_op *lift(void *context, hl_emitter *e, hl_op *op) {
    lifter *l = context;
    if (op->code == HL_ACCUMULATOR) op->tile = hl_new_tile(e->k, op->view->element, op->view->rank, op->view->shape);
    if (!op->argc) return op;
    hl_op *first = op->args[0], *value;
    switch (op->code) {
    case HL_READ_TILE:
    case HL_READ_TILE_OR: stage(l, e, op); return op;
    case HL_DOT:
    case HL_DOT_SCALED: return lift_dot(l, e, op);
    case HL_REDUCE_ROWS: lift_row_reduction(e, op); return NULL;
    case HL_MMA:
        if (!op->args[1]->tile) return op;
        op->args[1] = hl_converted(e, take(e, op->args[1]), op->args[2]->view->element);
        op->args[1] = factor(l, e, op, HL_LEFT);
        return op;
    case HL_STORE_ACCUMULATOR:
        value = hl_converted(e, take(e, op->args[1]), first->view->element);
        value->name = op->args[1]->name;
        hl_emit_write(e, first, value)->attr[1] = HAUL_ENGINE_REGISTERS;
        return NULL;
    case HL_VAR:
        if (!op->tile) return op;
        put(e, l->entries[op->id].home = hl_new_accumulator(e, op->tile, op->name), first);
        return NULL;
    case HL_GET: return op->tile ? take(e, l->entries[first->id].home) : op;
    case HL_SET:
        if (!first->tile) return op;
        value = op->args[1];
        if (value->code != HL_TAKE || !(value->marks & HL_MARK_PLACED) || value->args[0] != l->entries[first->id].home)
            put(e, l->entries[first->id].home, value);
        return NULL;
    default: return op;
    }
}

static void count_uses(const haul_kernel *k, entry *entries) {
    HL_WALK (op, &k->body)
        for (uint32_t i = 0; i < op->argc; i++) {
            const hl_op *arg = op->args[i];
            if (arg->id < k->op_count && !entries[arg->id].uses++) entries[arg->id].first_user = op;
            while (hl_is_dot(op) && i < 2 && arg->code == HL_PERMUTE) arg = arg->args[0];
            entries[arg->id].is_factor |= hl_is_dot(op) && i < 2;
        }
}

/* A product may run on until its sums are taken, so each take goes as late as it can: to its first use, or to the next product
 * in the same registers. */
static void delay_results(hl_unit *unit, const hl_op_list *results) {
    entry *entries = HL_NEW(&unit->scratch, entry, unit->k->op_count);
    count_uses(unit->k, entries);
    for (uint32_t i = 0; i < results->count; i++) {
        hl_op *result = results->items[i], *before = entries[result->id].first_user;
        if (!before) continue;
        while (before->parent != result->parent) before = before->parent->owner;
        for (hl_op *op = result->next; op != before; op = op->next)
            if (op->code == HL_MMA && op->args[0] == result->args[0]) {
                before = op;
                break;
            }
        hl_op_remove(result);
        hl_op_insert(before->parent, before, result);
    }
}

/* An accumulator needs no zeros if its first use replaces them, or is a product. */
static void start_fresh(hl_unit *unit) {
    entry *entries = HL_NEW(&unit->scratch, entry, unit->k->op_count);
    count_uses(unit->k, entries);
    HL_WALK (op, &unit->k->body) {
        hl_op *user = op->code == HL_ACCUMULATOR ? entries[op->id].first_user : NULL;
        if (!user || user->parent != op->parent || (user->code != HL_PUT && user->code != HL_MMA)) continue;
        op->marks |= HL_MARK_FRESH;
        if (user->code == HL_MMA) user->marks |= HL_MARK_FRESH;
    }
}

void hl_lift(hl_unit *unit) {
    haul_kernel *k = unit->k;
    lifter l = {HL_NEW(&unit->scratch, entry, k->op_count), k->op_count, unit, unit->target, {0}, {0}, {0}};
    count_uses(k, l.entries);
    HL_WALK (op, &k->body)
        if (hl_is_dot(op)) find_home(l.entries, op);
    hl_rewrite(k, lift, &l);
    hl_sweep_dead(k, &unit->scratch);
    if (l.results.count) delay_results(unit, &l.results);
    start_fresh(unit);
}
