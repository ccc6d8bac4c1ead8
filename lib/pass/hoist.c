/* Takes what does not change out of innermost loops. Sums and edge tests are regrouped first, which a back end cannot undo or do
 * cheaply: an address becomes a thread's own base plus one step that all share, and a mask becomes one comparison. It needs legal
 * accesses. Outer loops are left alone, since what left them would hold a register
 * throughout the inner ones. */
#include "ir/algebra.h"
#include "pass/passes.h"

/* A variable that stands for the counter times `factor`, plus `extra`. */
typedef struct stepper {
    hl_op *factor;
    int64_t extra;
    hl_op *value;
} stepper;

enum { MOST_STEPPERS = 8, DEEPEST_SUM = 16, MOST_HELD_ADDRESSES = 64 };

typedef struct hoister {
    hl_op *loop;
    hl_emitter outside;
    bool shifts_in_sums;
    bool has_many_rows; /* too many for each to keep its address in registers */
    stepper steppers[MOST_STEPPERS];
    uint32_t stepper_count;
} hoister;

static bool is_fixed(const hoister *h, const hl_op *value) {
    return !value->parent || !hl_region_within(hl_scope_of(value), h->loop->regions);
}

static bool can_leave(const hoister *h, const hl_op *op) {
    bool may_fault = hl_effects(op) & HL_IS_DIVIDES && !(hl_is_const(op->args[1]) && op->args[1]->attr[0] > 0);
    /* A place is no value of its own, but part of its access. */
    if (!hl_is_pure(op) || op->text || may_fault || op->view || op->type == HAUL_TOKEN) return false;
    for (uint32_t i = 0; i < op->argc; i++)
        if (!is_fixed(h, op->args[i])) return false;
    return true;
}

/* NULL if the loop has enough of them. */
static hl_op *stepped(hoister *h, hl_op *factor, int64_t extra) {
    for (uint32_t i = 0; i < h->stepper_count; i++)
        if (h->steppers[i].factor == factor && h->steppers[i].extra == extra) return h->steppers[i].value;
    if (h->stepper_count == MOST_STEPPERS) return NULL;
    hl_emitter *e = &h->outside, top = hl_before(h->loop->regions->first);
    hl_op *first = hl_binary(e, HL_MUL, hl_convert(e, HAUL_I64, h->loop->args[0]), factor);
    hl_op *step = hl_binary(e, HL_MUL, hl_convert(e, HAUL_I64, h->loop->args[2]), factor);
    hl_op *var = hl_var(e, hl_binary_int(e, HL_ADD, first, extra)), *value = hl_get(&top, var);
    hl_set(&top, var, hl_binary(&top, HL_ADD, value, step)); /* here, since a trip may end anywhere */
    h->steppers[h->stepper_count++] = (stepper){factor, extra, value};
    return value;
}

/* NVIDIA's sum shifts an operand for nothing, while a step that is no constant would take registers, as would its variable. */
static bool is_free_shift(const hoister *h, const hl_op *op) {
    return h->shifts_in_sums && op->args[0] == h->loop && !hl_is_const(h->loop->args[2]) && hl_is_const(op->args[1]) &&
           op->args[1]->attr[0] <= INT32_MAX && hl_is_power_of_two((uint64_t)op->args[1]->attr[0]);
}

/* A product of 64 bits takes several instructions, and a step two. */
static hl_op *reduce_product(hoister *h, hl_op *op) {
    for (int side = 0; side < 2 && h->loop->code == HL_FOR && !is_free_shift(h, op); side++) {
        const hl_op *counter = op->args[side]->code == HL_CONVERT ? op->args[side]->args[0] : op->args[side];
        hl_op *value = counter == h->loop && is_fixed(h, op->args[!side]) ? stepped(h, op->args[!side], 0) : NULL;
        if (value) return value;
    }
    return op;
}

typedef struct sum {
    hl_op *fixed, *moving, *constant;
    hl_op *strides; /* whole ones, in a loop with many rows */
} sum;

static bool is_strides(const hl_op *op) { return (hl_with_constant(op, HL_MUL) ? op->args[0] : op)->code == HL_STRIDE; }

static void gather(hoister *h, hl_emitter *e, sum *s, hl_op *term, int depth) {
    bool parts_rows = h->has_many_rows && term->type == HAUL_I64;
    if (term->code == HL_ADD && depth && (!is_fixed(h, term) || hl_is_const(term->args[1]) || parts_rows)) {
        gather(h, e, s, term->args[0], parts_rows ? depth - 1 : depth / 2);
        gather(h, e, s, term->args[1], depth / 2);
        return;
    }
    hl_op **part = hl_is_const(term) ? &s->constant : is_fixed(h, term) ? &s->fixed : &s->moving;
    if (parts_rows && is_strides(term) && is_fixed(h, term)) part = &s->strides;
    *part = hl_binary(part == &s->moving ? e : &h->outside, HL_ADD, *part, term);
}

static sum parts_of(hoister *h, hl_emitter *e, hl_op *value) {
    hl_op *zero = hl_int(e->k, value->type, 0);
    sum s = {zero, zero, zero, zero};
    gather(h, e, &s, value, DEEPEST_SUM);
    return s;
}

static hl_op *regroup_sum(hoister *h, hl_emitter *e, hl_op *op) {
    sum s = parts_of(h, e, op);
    if (hl_is_const(s.fixed) && hl_is_const(s.strides)) return op;
    return hl_binary(e, HL_ADD, hl_binary(e, HL_ADD, hl_binary(e, HL_ADD, s.fixed, s.moving), s.strides), s.constant);
}

/* A DMA's source can have no immediate, so its constant goes into the step's variable. */
static void absorb_constant(hoister *h, hl_emitter *e, hl_op **place) {
    sum s = parts_of(h, e, (*place)->args[1]);
    for (uint32_t i = 0; i < h->stepper_count; i++) {
        hl_op *value = h->steppers[i].value == s.moving ? stepped(h, h->steppers[i].factor, s.constant->attr[0]) : NULL;
        if (value) *place = hl_emit_like(e, *place, (hl_op *[]){(*place)->args[0], hl_binary(e, HL_ADD, s.fixed, value)});
        if (value) return;
    }
}

/* `fixed && low < moving` is `(fixed ? low : the largest) < moving`. */
static hl_op *regroup_test(hoister *h, hl_emitter *e, hl_op *op) {
    for (int side = 0; side < 2; side++) {
        hl_op *fixed = op->args[side], *test = op->args[!side];
        if (!is_fixed(h, fixed) || test->code != HL_LT || test->args[0]->type != HAUL_I32 || !is_fixed(h, test->args[0]))
            continue;
        hl_op *low = hl_select(&h->outside, fixed, test->args[0], hl_int(e->k, HAUL_I32, INT32_MAX));
        return hl_binary(e, HL_LT, low, test->args[1]);
    }
    return op;
}

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    hoister *h = context;
    h->outside.loc = op->loc;
    if (can_leave(h, op)) return hl_emit_like(&h->outside, op, op->args);
    if (h->loop->marks & HL_MARK_PLACED) return op;
    if (op->code == HL_MUL && op->type == HAUL_I64) return reduce_product(h, op);
    if (op->code == HL_LDS_DMA && !h->has_many_rows) absorb_constant(h, e, &op->args[1]);
    if (op->code == HL_ADD && hl_is_integer(op->type)) return regroup_sum(h, e, op);
    return op->code == HL_AND && op->type == HAUL_BOOL ? regroup_test(h, e, op) : op;
}

/* Without a tensor engine, the loop that first fills a ring works out the same addresses and masks as the loop that keeps it
 * full. Outside both, they are worked out once. */
static bool fills_ring(const hl_target *target, const hl_op *op) {
    return op->code == HL_FOR && op->marks & HL_MARK_PLACED && !hl_target_has(target, HL_HAS_BULK) &&
           !hl_loop_around(op->parent) && hl_holds_op(op, HL_CP_ASYNC);
}

/* Such a loop adds each row's strides last, and keeps one address for all. On NVIDIA that lengthens a loop that does not spill.
 */
static bool has_many_rows(const hl_target *target, const hl_op *loop) {
    if (target->info.vendor != HAUL_VENDOR_AMD) return false;
    uint32_t rows = 0;
    HL_WALK (op, loop->regions)
        for (uint32_t i = 0; op->code == HL_ADD && i < 2; i++) rows += is_strides(op->args[i]);
    return rows > MOST_HELD_ADDRESSES;
}

/* Returns whether the region holds a loop of the user's. Most of those that haul places move the few elements at an edge. */
static bool hoist_within(const hl_region *region, const hl_target *target) {
    bool found = false, shifts_in_sums = target->info.vendor == HAUL_VENDOR_NVIDIA;
    HL_EACH (op, region) {
        bool holds_loop = false, is_loop = hl_is_loop(op) && !(op->marks & HL_MARK_PLACED);
        for (uint32_t i = 0; i < hl_region_count(op); i++) holds_loop |= hoist_within(&op->regions[i], target);
        if (!holds_loop && (is_loop || fills_ring(target, op)))
            hl_rewrite_region(op->regions, visit,
                              &(hoister){.loop = op,
                                         .outside = hl_before(op),
                                         .shifts_in_sums = shifts_in_sums,
                                         .has_many_rows = has_many_rows(target, op)});
        found |= is_loop || holds_loop;
    }
    return found;
}

void hl_hoist(hl_unit *unit) { unit->is_untidy = hoist_within(&unit->k->body, unit->target); }
