/* Walks the kernel until its variables' facts stop growing. A variable has one fact, over everything that is ever put in it. */
#include "analysis/facts.h"

#include "ir/rules.h"
#include "ir/signature.h"

#include <string.h>

enum { GROWTHS_BEFORE_WIDENING = 3, WALKS_BEFORE_GIVING_UP = 24, MAX_ALIGNMENT_ZEROS = 10, LOCAL_ALIGNMENT = 16 };
enum { MAX_INVARIANCE_STEPS = 64 };

typedef struct hl_fact_entry {
    hl_fact fact;
    bool known;
    uint8_t growths; /* of a variable's range */
    uint8_t splits;  /* of an if or a loop: the spread of the decision to be inside it */
    uint8_t control;
    bool lanes_jump_apart;        /* of a loop */
    bool may_change;              /* after the first walk */
    uint32_t position, last_exit; /* in the text; the second is of a loop's last break or return */
    uint32_t derived, changed;    /* when its fact was last worked out, and when that last came out different */
    const hl_op *next_set;        /* chains a variable to its assignments */
    const hl_op *next_to_change;  /* in its region */
} entry;

static entry *entry_of(hl_facts *f, const hl_op *op) {
    if (op->id >= f->capacity) {
        uint32_t capacity = f->k->op_count + f->k->op_count / 2;
        entry *entries = HL_NEW(f->arena, entry, capacity);
        if (f->capacity) memcpy(entries, f->entries, f->capacity * sizeof *entries);
        f->entries = entries;
        f->capacity = capacity;
    }
    return &f->entries[op->id];
}

static hl_fact below(int64_t count, hl_spread spread) { return (hl_fact){0, count - 1, 0, (uint8_t)spread, false}; }

static hl_fact exactly(int64_t value) { return (hl_fact){value, value, (uint8_t)hl_trailing_zeros((uint64_t)value), 0, false}; }

static hl_fact extent_or_stride(const hl_op *op) {
    const hl_op *view = op->args[0];
    hl_fact fact = op->code == HL_DIM ? below(HL_MAX_EXTENT + 1, HL_SAME_IN_BLOCK) : hl_any_value(HAUL_I64);
    if (view->code != HL_PARAM) return fact;
    if (op->code == HL_DIM && view->param->offsets_fit) fact.highest = INT32_MAX;
    fact.zeros = (uint8_t)hl_trailing_zeros(
        (uint64_t)(op->code == HL_DIM ? view->param->dim_multiple : view->param->stride_multiple)[op->attr[0]]);
    return fact;
}

/* Whether the op is an id of the thread, and so needs no operand's fact. */
static bool id_fact(const hl_facts *f, const hl_op *op, hl_fact *out) {
    const uint32_t *block = f->k->block;
    uint32_t threads = hl_block_threads(f->k), inner = op->attr[0] == 0 ? 1 : op->attr[0] == 1 ? block[0] : block[0] * block[1];
    switch (op->code) {
    case HL_THREAD_ID: *out = below(block[op->attr[0]], inner % f->warp_size ? HL_VARIES : HL_SAME_IN_WARP); break;
    case HL_LANE_ID: *out = below(hl_min(threads, f->warp_size), HL_VARIES); break;
    case HL_WARP_ID: *out = below(hl_round_up(threads, f->warp_size) / f->warp_size, HL_SAME_IN_WARP); break;
    case HL_TAKEN_BLOCK:
    case HL_BLOCK_ID: *out = below(INT32_MAX, HL_SAME_IN_BLOCK); break;
    case HL_GRID_DIM: *out = below((int64_t)INT32_MAX + 1, HL_SAME_IN_BLOCK); break;
    case HL_BLOCK_DIM: *out = exactly(block[op->attr[0]]); break;
    case HL_WARP_SIZE: *out = exactly(f->warp_size); break;
    case HL_CLUSTER_RANK:
    case HL_CLUSTER_SIZE: *out = below(17, HL_SAME_IN_BLOCK); break;
    default: return false;
    }
    if (out->highest == 0) out->spread = HL_SAME_IN_BLOCK;
    return true;
}

/* thread_id(0) / 64 and thread_id(0) < 64 are the same across a warp that does not straddle a multiple of 64. */
static bool selects_warps(const hl_facts *f, const hl_op *op) {
    if (op->argc != 2 || op->args[0]->code != HL_THREAD_ID || op->args[0]->attr[0] != 0 || !hl_is_const(op->args[1]))
        return false;
    if (f->k->block[0] % f->warp_size && f->k->block[0] != hl_block_threads(f->k)) return false;
    int64_t constant = op->args[1]->attr[0];
    if (op->code == HL_SHR) return constant >= hl_trailing_zeros(f->warp_size) && constant < 32;
    return (op->code == HL_DIV || op->code == HL_LT || op->code == HL_GE || op->code == HL_AND) && constant % f->warp_size == 0;
}

static hl_spread spread_of(const hl_facts *f, const hl_op *op, hl_spread of_operands) {
    if (hl_is_tile(op)) return HL_SAME_IN_BLOCK; /* the block has one value between its threads */
    switch (op->code) {
    case HL_FOLD: return HL_SAME_IN_BLOCK;
    case HL_BROADCAST:
    case HL_UNIFORM: return (hl_spread)hl_min(of_operands, HL_SAME_IN_WARP);
    case HL_ROLE: return op->marks & HL_MARK_PLACED ? HL_VARIES : HL_SAME_IN_WARP;
    case HL_VOTE_ALL:
    case HL_VOTE_ANY:
    case HL_WARP_REDUCE:
    case HL_BALLOT: return HL_SAME_IN_WARP;
    case HL_TAKE_BLOCK:
    case HL_BLOCK_REDUCE:
    case HL_CLUSTER_REDUCE:
    case HL_COMBINE_BLOCKS: return HL_SAME_IN_BLOCK;
    case HL_LOCAL: return HL_VARIES;
    case HL_LOAD: return of_operands; /* with no race, threads that read one address see one value */
    case HL_SHARED_DYNAMIC: return HL_SAME_IN_BLOCK;
    case HL_ASM: return hl_has_scalar_outputs(op) ? HL_SAME_IN_WARP : HL_VARIES;
    case HL_CALL:
    case HL_INTRINSIC: return HL_VARIES;
    default: return !hl_is_pure(op) ? HL_VARIES : selects_warps(f, op) ? HL_SAME_IN_WARP : of_operands;
    }
}

static void derive(hl_facts *f, const hl_op *op, hl_fact *out) {
    if (hl_is_const(op) || op->code == HL_GET) {
        *out = hl_is_const(op) ? exactly(op->attr[0]) : hl_fact_of(f, op->args[0]);
        return;
    }
    if (id_fact(f, op, out)) return;
    hl_fact operands[3];
    int64_t spread = HL_SAME_IN_BLOCK;
    for (uint32_t i = 0; i < op->argc; i++) {
        operands[i % 3] = hl_fact_of(f, op->args[i]);
        spread = hl_max(spread, operands[i % 3].spread);
    }
    *out = op->code == HL_DIM || op->code == HL_STRIDE ? extent_or_stride(op) : hl_range_rule(op, operands);
    if (op->code == HL_TABLE_ADDRESS) out->zeros = (uint8_t)hl_trailing_zeros(HL_TABLE_ALIGNMENT);
    out->spread =
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a for has three operands */
        (uint8_t)(op->code == HL_FOR ? hl_max(operands[0].spread, operands[2].spread) : spread_of(f, op, (hl_spread)spread));
}

hl_fact hl_fact_of(hl_facts *f, const hl_op *op) {
    if (entry_of(f, op)->known) return f->entries[op->id].fact;
    hl_fact fact;
    derive(f, op, &fact);
    *entry_of(f, op) = (entry){.fact = fact, .known = true};
    return fact;
}

typedef struct walker {
    hl_facts *f;
    bool is_first, changed, gives_up;
    bool is_whole, resplits; /* it visits every op; the next must, since a decision's spread has risen */
    uint8_t returned;        /* the spread of the returns so far */
    uint32_t position;
    uint32_t time; /* runs on from walk to walk */
} walker;

/* The spread of the decisions that lead from `outer` down to `op`. */
static uint8_t splits_between(const walker *w, const hl_op *op, const hl_region *outer) {
    int64_t splits = HL_SAME_IN_BLOCK;
    for (const hl_region *region = op->parent; region != outer; region = region->owner->parent)
        splits = hl_max(splits, w->f->entries[region->owner->id].splits);
    return (uint8_t)splits;
}

static void raise_to(walker *w, uint8_t *spread, int64_t at_least) {
    w->changed |= *spread < at_least;
    *spread = (uint8_t)hl_max(*spread, at_least);
}

static bool differ(hl_fact a, hl_fact b) {
    return a.lowest != b.lowest || a.highest != b.highest || a.zeros != b.zeros || a.spread != b.spread || a.wraps != b.wraps;
}

static void update(walker *w, const hl_op *op) {
    entry *own = &w->f->entries[op->id];
    bool is_stale = !own->derived;
    for (uint32_t i = 0; i < op->argc; i++) is_stale |= w->f->entries[op->args[i]->id].changed > own->derived;
    if (!is_stale) return;
    hl_fact before = own->fact;
    derive(w->f, op, &own->fact);
    own->derived = ++w->time;
    if (!w->is_first && differ(before, own->fact)) own->changed = w->time;
}

static void assign(walker *w, const hl_op *op, const hl_op *var, const hl_op *value) {
    hl_fact fact = hl_fact_of(w->f, value), any = hl_any_value(var->type);
    if (w->gives_up || var->marks & HL_MARK_RESIDENT) fact = (hl_fact){any.lowest, any.highest, 0, HL_VARIES, true};
    entry *held = entry_of(w->f, var);
    if (!held->known) *held = (entry){.fact = fact, .known = true};
    hl_fact before = held->fact;
    const hl_op *role = var->marks & HL_MARK_PLACED ? hl_role_around(op->parent) : NULL; /* which alone uses that variable */
    raise_to(w, &held->fact.spread, hl_max(fact.spread, splits_between(w, op, role ? role->regions : var->parent)));
    held->fact.zeros = (uint8_t)hl_min(held->fact.zeros, fact.zeros);
    bool grows = fact.lowest < held->fact.lowest || fact.highest > held->fact.highest;
    if (grows && ++held->growths > GROWTHS_BEFORE_WIDENING) fact = any;
    held->fact.lowest = hl_min(held->fact.lowest, fact.lowest);
    held->fact.highest = hl_max(held->fact.highest, fact.highest);
    if (!differ(before, held->fact)) return;
    held->changed = ++w->time;
    w->changed = true;
}

/* A jump that only some threads take splits the loops that it leaves. */
static void jump(walker *w, const hl_op *op) {
    for (const hl_op *loop = hl_loop_around(op->parent); loop;
         loop = op->code == HL_RETURN ? hl_loop_around(loop->parent) : NULL) {
        entry *left = &w->f->entries[loop->id];
        uint8_t splits = splits_between(w, op, loop->regions);
        w->resplits |= left->splits < splits;
        raise_to(w, &left->splits, splits);
        left->lanes_jump_apart |= splits == HL_VARIES;
        if (op->code != HL_CONTINUE && w->is_whole) left->last_exit = w->position;
    }
    if (op->code == HL_RETURN) w->returned = (uint8_t)hl_max(w->returned, splits_between(w, op, &w->f->k->body));
}

/* Most of a kernel depends on no variable, so the first walk chains the rest, from each region's first op on. */
static void meet(walker *w, const hl_op *op, entry **last) {
    entry *entries = w->f->entries, *own = &entries[op->id];
    own->may_change = op->code == HL_VAR || hl_region_count(op) || hl_effects(op) & HL_IS_ENDS_REGION;
    for (uint32_t i = 0; i < op->argc; i++) own->may_change |= entries[op->args[i]->id].may_change;
    if (*last && own->may_change) (*last)->next_to_change = op;
    if (!*last || own->may_change) *last = own;
    if (op->code != HL_SET) return;
    own->next_set = entries[op->args[0]->id].next_set;
    entries[op->args[0]->id].next_set = op;
}

static void walk(walker *w, const hl_region *region, uint8_t control) {
    entry *last = NULL;
    for (const hl_op *op = region->first; op; op = w->is_whole ? op->next : w->f->entries[op->id].next_to_change) {
        if (op->type != HAUL_TOKEN && op->code == HL_VAR) assign(w, op, op, op->args[0]);
        else if (op->code == HL_SET && op->args[0]->type != HAUL_TOKEN) assign(w, op, op->args[0], op->args[1]);
        else if (hl_effects(op) & HL_IS_ENDS_REGION) jump(w, op);
        else if (op->type != HAUL_VOID) update(w, op);
        entry *own = &w->f->entries[op->id];
        if (w->is_first) meet(w, op, &last);
        own->known = true;
        if (w->is_whole) own->position = w->position++;
        own->control = (uint8_t)hl_max(control, w->returned);
        if (!hl_region_count(op)) continue;
        uint8_t splits = own->splits;
        for (uint32_t i = 0; i < op->argc; i++) own->splits = (uint8_t)hl_max(own->splits, hl_fact_of(w->f, op->args[i]).spread);
        w->resplits |= !w->is_whole && own->splits != splits;
        /* A return in one arm is nothing to the other. */
        uint8_t before = w->returned, after = before;
        for (uint32_t i = 0; i < hl_region_count(op); i++) {
            w->returned = before;
            walk(w, &op->regions[i], hl_is_role(op) ? control : (uint8_t)hl_max(control, own->splits));
            after = (uint8_t)hl_max(after, w->returned);
        }
        /* A producer's threads never leave its role, so its returns are nothing to the rest either. */
        w->returned = op->code == HL_IF && op->args[0]->code == HL_ROLE && !hl_is_role(op) ? before : after;
    }
}

hl_facts hl_facts_compute(const haul_kernel *k, uint32_t warp_size, hl_arena *arena) {
    uint32_t capacity = k->op_count + k->op_count / 2;
    hl_facts facts = {k, warp_size, arena, HL_NEW(arena, entry, capacity), capacity, k->op_count};
    walker w = {.f = &facts, .resplits = true};
    for (uint32_t walks = 0; w.changed || w.resplits; walks++) {
        w = (walker){&facts, .is_first = !walks, .gives_up = walks >= WALKS_BEFORE_GIVING_UP, .is_whole = w.resplits,
                     .time = w.time};
        walk(&w, &k->body, HL_SAME_IN_BLOCK);
    }
    return facts;
}

hl_spread hl_control_of(const hl_facts *facts, const hl_op *op) { return (hl_spread)facts->entries[op->id].control; }

const hl_op *hl_next_assignment(const hl_facts *facts, const hl_op *op) { return facts->entries[op->id].next_set; }

static bool is_invariant(const hl_op *value, const hl_op *loop, int *steps) {
    while (value->forward) value = value->forward;
    if (!value->parent || !hl_region_within(hl_scope_of(value), loop->regions)) return true;
    bool holds = hl_is_pure(value) && ++*steps < MAX_INVARIANCE_STEPS;
    for (uint32_t i = 0; holds && i < value->argc; i++) holds = is_invariant(value->args[i], loop, steps);
    return holds;
}

/* Any conditional code with an exit after it is suspect, since LLVM may find that the one always leads to the other. */
const hl_op *hl_loop_mixing_trips(const hl_facts *facts, const hl_op *op, const hl_op *value) {
    for (const hl_op *loop = hl_loop_around(op->parent); loop; loop = hl_loop_around(loop->parent)) {
        const entry *around = &facts->entries[loop->id];
        bool may_leave = around->last_exit > facts->entries[op->id].position &&
                         (op->parent != loop->regions || hl_region_jumps(loop->regions));
        int steps = 0;
        if (around->lanes_jump_apart && may_leave && !is_invariant(value, loop, &steps)) return loop;
    }
    return NULL;
}

uint32_t hl_alignment_of(hl_facts *facts, const hl_op *place) {
    const hl_op *base = place->args[0];
    int64_t zeros = base->type != HAUL_VIEW  ? hl_fact_of(facts, base).zeros
                    : base->code == HL_PARAM ? hl_trailing_zeros(base->param->align)
                    : base->code == HL_LOCAL ? hl_trailing_zeros(LOCAL_ALIGNMENT)
                                             : hl_trailing_zeros(base->view->root->array->align);
    for (uint32_t i = 1; i < place->argc; i++) zeros = hl_min(zeros, hl_fact_of(facts, place->args[i]).zeros);
    return (uint32_t)hl_max(1 << hl_min(zeros, MAX_ALIGNMENT_ZEROS), haul_type_size(place->view->element));
}
