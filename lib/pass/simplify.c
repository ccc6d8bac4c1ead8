/* The optimiser: what is constant on this chip, identities, rewrites that ranges justify, values forwarded through variables,
 * common subexpressions, decided branches and dead code, in one walk. It runs at any stage, and leaves every access and barrier
 * where it is. */
#include "ir/algebra.h"
#include "pass/passes.h"

#include <string.h>

enum { MAX_HOISTED_DEPTH = 32 };

typedef struct known_value {
    hl_op *value;
    const hl_region *region; /* where it was learnt, and so holds */
    hl_op *set;              /* the assignment that gave it, if nothing has read that but by forwarding */
    uint32_t stretch;
} known_value;

typedef struct simplifier {
    hl_unit *unit;
    hl_facts facts;
    known_value *variables; /* by id */
    hl_op **table;          /* open hashing, of the pure ops so far */
    uint32_t capacity, count;
    uint32_t stretch; /* numbers the runs of ops with no branch or loop between them */
} simplifier;

static hl_op *chip_constant(const simplifier *s, const hl_op *op) {
    haul_kernel *k = s->unit->k;
    uint32_t cluster =
        hl_target_has(s->unit->target, HL_HAS_CLUSTERS) ? hl_cluster_blocks(k) : (uint32_t)hl_max(hl_cluster_blocks(k), 1);
    switch (op->code) {
    case HL_WARP_SIZE: return hl_int(k, HAUL_I32, s->unit->target->info.warp_size);
    case HL_BLOCK_DIM: return hl_int(k, HAUL_I32, k->block[op->attr[0]]);
    case HL_CLUSTER_SIZE: return cluster ? hl_int(k, HAUL_I32, cluster) : NULL;
    case HL_CLUSTER_RANK: return cluster == 1 ? hl_int(k, HAUL_I32, 0) : NULL;
    default: return NULL;
    }
}

/* x >> n and x & (2^n - 1) of a sum, some of whose terms are multiples of 2^n. */
static hl_op *split_sum(simplifier *s, hl_emitter *e, hl_op *op, uint32_t bits) {
    hl_op *sum = op->args[0];
    if (sum->code != HL_ADD || (op->code == HL_SHR && hl_fact_of(&s->facts, sum).wraps)) return NULL;
    for (int side = 1; side >= 0; side--) {
        hl_op *multiple = sum->args[side], *rest = sum->args[!side];
        hl_fact fact = hl_fact_of(&s->facts, rest);
        if (hl_fact_of(&s->facts, multiple).zeros < bits) continue;
        if (op->code == HL_AND) return hl_binary(e, HL_AND, rest, op->args[1]);
        if (fact.lowest >= 0 && fact.highest >> bits == 0) return hl_binary(e, HL_SHR, multiple, op->args[1]);
        if (!hl_is_const(multiple)) continue;
        hl_op *shifted = hl_binary(e, HL_SHR, rest, op->args[1]);
        return hl_binary(e, HL_ADD, shifted, hl_binary(e, HL_SHR, multiple, op->args[1]));
    }
    return NULL;
}

static hl_op *by_constant(simplifier *s, hl_emitter *e, hl_op *op, hl_fact x, int64_t y) {
    hl_op *value = op->args[0];
    bool is_mask = y > 0 && y < INT64_MAX && hl_is_power_of_two(y + 1);
    bool divides = hl_is_power_of_two(y) && (x.lowest >= 0 || x.zeros >= hl_trailing_zeros((uint64_t)y));
    switch (op->code) {
    case HL_DIV: return divides ? hl_binary_int(e, HL_SHR, value, hl_trailing_zeros((uint64_t)y)) : NULL;
    case HL_REM: return x.lowest >= 0 && x.highest < y ? value : divides ? hl_binary_int(e, HL_AND, value, y - 1) : NULL;
    case HL_AND:
        if (is_mask && x.lowest >= 0 && x.highest <= y) return value;
        return y > 0 ? split_sum(s, e, op, 64 - (uint32_t)__builtin_clzll((uint64_t)y)) : NULL;
    case HL_SHR:
        if (y <= 0 || y >= hl_bits(op->type) || (x.lowest < 0 && !hl_is_signed(op->type))) return NULL;
        if (hl_with_constant(value, HL_MUL) && !x.wraps && hl_trailing_zeros((uint64_t)value->args[1]->attr[0]) >= y)
            return hl_binary_int(e, HL_MUL, value->args[0], value->args[1]->attr[0] >> y);
        return hl_is_signed(op->type) ? split_sum(s, e, op, (uint32_t)y) : NULL;
    default: return NULL;
    }
}

static hl_op *by_ranges(simplifier *s, hl_emitter *e, hl_op *op) {
    if (!hl_is_integer(op->type) && !hl_is_bool(op->type)) return NULL;
    hl_fact own = hl_fact_of(&s->facts, op);
    if (own.lowest == own.highest) return hl_int(e->k, op->type, own.lowest);
    if (!op->argc || !(hl_effects(op) & HL_IS_LANEWISE) || !hl_is_integer(op->type) || !hl_is_integer(op->args[0]->type))
        return NULL;
    hl_op *value = op->args[0];
    hl_fact x = hl_fact_of(&s->facts, value), y = hl_fact_of(&s->facts, op->args[op->argc - 1]);
    bool ordered = hl_is_signed(op->type) || (x.lowest >= 0 && y.lowest >= 0);
    switch (op->code) {
    case HL_MIN:
    case HL_MAX:
        if (!ordered || (x.highest > y.lowest && y.highest > x.lowest)) return NULL;
        return op->args[(x.highest <= y.lowest) != (op->code == HL_MIN)];
    case HL_CONVERT:
        if (!hl_with_constant(value, HL_ADD) || x.wraps) return NULL;
        value = hl_convert(e, op->type, value->args[0]);
        return hl_binary(e, HL_ADD, value, hl_convert(e, op->type, op->args[0]->args[1]));
    case HL_ADD:
    case HL_SUB:
    case HL_MUL:
        if (hl_is_signed(op->type) && !own.wraps) op->marks |= HL_MARK_IN_RANGE;
        return NULL;
    case HL_CEIL_DIV:
    case HL_FLOOR_DIV:
    case HL_FLOOR_MOD: return hl_round_quotient(e, op, x, y);
    case HL_SHL:
    case HL_SHR:
        if (y.lowest >= 0 && y.highest < hl_bits(op->type)) op->marks |= HL_MARK_IN_RANGE;
        break;
    default: break;
    }
    return op->argc == 2 && hl_is_const(op->args[1]) ? by_constant(s, e, op, x, op->args[1]->attr[0]) : NULL;
}

/* A comparison of 64 bits takes two instructions, and one of a widened number with a constant that its own type holds needs one.
 */
static hl_op *narrowed_comparison(hl_emitter *e, const hl_op *op) {
    if (op->type != HAUL_BOOL || op->argc != 2 || op->args[0]->type != HAUL_I64 || !(hl_effects(op) & HL_IS_LANEWISE))
        return NULL;
    for (int side = 0; side < 2; side++) {
        const hl_op *wide = op->args[side], *bound = op->args[!side];
        if (wide->code != HL_CONVERT || !hl_is_const(bound)) continue;
        hl_op *own = wide->args[0], *operands[2];
        haul_type type = own->type == HAUL_U32 ? HAUL_U32 : HAUL_I32;
        if (!hl_is_integer(own->type) || hl_bits(own->type) > 32 || !hl_holds(type, bound->attr[0])) continue;
        operands[side] = hl_convert(e, type, own);
        operands[!side] = hl_int(e->k, type, bound->attr[0]);
        return hl_binary(e, op->code, operands[0], operands[1]);
    }
    return NULL;
}

static hl_op *repacked(const hl_op *pack) {
    hl_op *source = pack->args[0]->code == HL_EXTRACT ? pack->args[0]->args[0] : NULL;
    for (uint32_t i = 0; source && i < pack->argc; i++)
        if (pack->args[i]->code != HL_EXTRACT || pack->args[i]->args[0] != source || pack->args[i]->attr[0] != i) return NULL;
    return source && source->type == pack->type ? source : NULL;
}

static hl_op *rewritten(simplifier *s, hl_emitter *e, hl_op *op) {
    hl_op *simpler = chip_constant(s, op);
    if (!simpler && (hl_effects(op) & HL_IS_LANEWISE || op->code == HL_BITCAST))
        simpler = hl_apply_algebra(e, op->code, op->type, op->args);
    if (!simpler && op->code == HL_EXTRACT) simpler = hl_known_lane(op->args[0], (uint32_t)op->attr[0]);
    if (!simpler && op->code == HL_PACK) simpler = repacked(op);
    if (!simpler && op->code == HL_SPLAT && hl_is_const(op->args[0])) simpler = hl_int(e->k, op->type, op->args[0]->attr[0]);
    if (!simpler) simpler = narrowed_comparison(e, op);
    return simpler ? simpler : by_ranges(s, e, op);
}

static bool same_tile(const hl_tile *a, const hl_tile *b) {
    return a == b || (a && b && a->element == b->element && a->layout == b->layout && hl_same_shape(a, b));
}

static bool same_op(const hl_op *a, const hl_op *b) {
    return a->code == b->code && a->type == b->type && a->argc == b->argc && a->view == b->view && a->text == b->text &&
           a->inner == b->inner && same_tile(a->tile, b->tile) && memcmp(a->attr, b->attr, sizeof a->attr) == 0 &&
           memcmp((const void *)a->args, (const void *)b->args, a->argc * sizeof(hl_op *)) == 0;
}

static hl_op **slot_of(const simplifier *s, const hl_op *op) {
    uint64_t hash = op->code + ((uint64_t)op->attr[0] << 8) + ((uint64_t)op->type << 32) + (uintptr_t)op->view;
    for (uint32_t i = 0; i < op->argc; i++) hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15 + op->args[i]->id;
    for (uint32_t at = (uint32_t)((hash ^ hash >> 32) * 0x9e3779b97f4a7c15 >> 32);; at++) {
        hl_op **slot = &s->table[at & (s->capacity - 1)];
        if (!*slot || same_op(*slot, op)) return slot;
    }
}

static void grow_table(simplifier *s) {
    hl_op **old = s->table;
    uint32_t old_capacity = s->capacity;
    s->capacity = old_capacity ? 4 * old_capacity : 512;
    s->table = HL_NEW(&s->unit->scratch, hl_op *, s->capacity);
    for (uint32_t i = 0; i < old_capacity; i++)
        if (old[i]) *slot_of(s, old[i]) = old[i];
}

static hl_op *earlier_twin(simplifier *s, hl_op *op) {
    if (2 * s->count >= s->capacity) grow_table(s);
    hl_op **slot = slot_of(s, op);
    if (*slot && *slot != op && hl_region_within(op->parent, (*slot)->parent) &&
        (!op->tile || hl_role_around(op->parent) == hl_role_around((*slot)->parent)))
        return *slot;
    s->count += !*slot;
    *slot = op;
    return NULL;
}

/* Moves an op, and what it is computed from, out as far as their operands allow. LLVM moves nothing that reads across lanes. */
static void hoist(hl_op *op, int depth) {
    bool may_fault = hl_effects(op) & HL_IS_DIVIDES;
    if (!op->parent || !op->parent->owner || !hl_is_pure(op) || op->text || (may_fault && !hl_is_const(op->args[1])) || !depth)
        return;
    uint32_t deepest = 0;
    for (uint32_t i = 0; i < op->argc; i++) {
        hoist(op->args[i], depth - 1);
        if (op->args[i]->parent) deepest = (uint32_t)hl_max(deepest, hl_scope_of(op->args[i])->depth);
    }
    hl_op *before = op;
    while (before->parent->depth > deepest) before = before->parent->owner;
    if (before == op) return;
    hl_op_remove(op);
    hl_op_insert(before->parent, before, op);
}

static hl_op *through_variable(const simplifier *s, hl_op *op) {
    known_value *known = &s->variables[(op->code == HL_VAR ? op : op->args[0])->id];
    if (op->code == HL_GET && known->value && hl_region_within(op->parent, known->region)) return known->value;
    if (op->code == HL_SET && known->set && known->stretch == s->stretch) hl_op_remove(known->set);
    *known =
        (known_value){op->code == HL_GET ? op : op->args[op->argc - 1], op->parent, op->code == HL_SET ? op : NULL, s->stretch};
    return NULL;
}

static void forget_assigned(const simplifier *s, const hl_op *op) {
    for (uint32_t i = 0; hl_assigned_variable(op, i); i++) s->variables[hl_assigned_variable(op, i)->id] = (known_value){0};
}

/* Returns false if it never runs. */
static bool mark_loop(simplifier *s, hl_op *op) {
    hl_fact begin = hl_fact_of(&s->facts, op->args[0]), end = hl_fact_of(&s->facts, op->args[1]);
    hl_fact step = hl_fact_of(&s->facts, op->args[2]), counter = hl_fact_of(&s->facts, op);
    bool ascends = hl_ascends(&s->facts, op), descends = !ascends && step.highest < 0;
    bool is_ordered = hl_is_signed(op->type) || (counter.lowest >= 0 && step.lowest >= 0);
    if (ascends) op->marks |= HL_MARK_ASCENDS;
    if (ascends &&
        (hl_is_int(op->args[2], 1) || (is_ordered && counter.highest <= hl_any_value(op->type).highest - step.highest)))
        op->marks |= HL_MARK_LAST_STEP_FITS;
    if (!hl_is_signed(op->type) || (!ascends && !descends)) return true;
    if (descends ? begin.lowest > end.highest : begin.highest < end.lowest) op->marks |= HL_MARK_IN_RANGE;
    return descends ? begin.highest > end.lowest : begin.lowest < end.highest;
}

static void mark_parity(simplifier *s, hl_op *op) {
    hl_fact parity = hl_fact_of(&s->facts, op->args[1]);
    if (parity.lowest >= 0 && parity.highest <= 1) op->marks |= HL_MARK_IN_RANGE;
}

static void simplify_region(simplifier *s, hl_region *region);

/* Returns whether the op is to go, having put what it amounts to before itself. */
static bool simplify_statement(simplifier *s, hl_op *op) {
    if ((op->code == HL_ASSERT || op->code == HL_REQUIRE || op->code == HL_GUARD) && hl_is_int(op->args[0], 1)) return true;
    if (hl_trip_count(op) == 0) return true;
    if (op->code == HL_IF && hl_is_const(op->args[0]) && !hl_is_kept_whole(op)) {
        hl_move_ops(&op->regions[!op->args[0]->attr[0]], op->parent, op);
        return true;
    }
    if (op->code == HL_FOR && !mark_loop(s, op)) return true;
    if (op->code == HL_MBAR_WAIT || op->code == HL_MBAR_TEST) mark_parity(s, op);
    if (hl_is_loop(op))
        HL_WALK (inner, op->regions) forget_assigned(s, inner);
    forget_assigned(s, op);
    for (uint32_t i = 0; i < hl_region_count(op); i++) {
        s->stretch++;
        simplify_region(s, &op->regions[i]);
        s->stretch++;
    }
    return false;
}

/* Whatever a rewrite puts before an op is visited next, so rewrites build on each other. */
static void simplify_region(simplifier *s, hl_region *region) {
    for (hl_op *op = region->first, *next; op; op = next) {
        for (uint32_t i = 0; i < op->argc; i++)
            while (op->args[i]->forward) op->args[i] = op->args[i]->forward;
        hl_op *previous = op->prev, *replacement = NULL;
        bool goes = false;
        if (op->code == HL_VAR || op->code == HL_GET || op->code == HL_SET) {
            replacement = through_variable(s, op);
        } else if (hl_is_pure(op)) {
            hl_emitter e = hl_before(op);
            replacement = rewritten(s, &e, op);
            if (!replacement) replacement = earlier_twin(s, op);
        } else {
            goes = simplify_statement(s, op);
        }
        next = op->next;
        if (replacement || goes) {
            op->forward = replacement;
            hl_op_remove(op);
            next = previous ? previous->next : region->first;
        } else if (op->code == HL_UNIFORM) {
            hoist(op, MAX_HOISTED_DEPTH);
        } else if (hl_effects(op) & HL_IS_ENDS_REGION) {
            while (op->next) hl_op_remove(op->next);
            return;
        }
    }
}

void hl_simplify(hl_unit *unit) {
    simplifier s = {
        .unit = unit, .facts = hl_unit_facts(unit), .variables = HL_NEW(&unit->scratch, known_value, unit->k->op_count)};
    simplify_region(&s, &unit->k->body);
    hl_sweep_dead(unit->k, &unit->scratch);
}
