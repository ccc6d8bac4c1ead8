/* Reductions and scans, a digit at a time.
 *
 * The elements that differ only in one digit are siblings: in a thread's own registers, in other lanes, or in other warps, which
 * pass theirs through shared memory. Each step combines the siblings' totals into one. A scan takes the digits by rising step,
 * and also carries the total of the siblings before each into its prefix. */
#include "haul/values.h"
#include "pass/tile/expand/expand.h"

/* One element of each of the tiles that are folded together. */
typedef struct tuple {
    hl_op *of[HAUL_MAX_FOLDED];
} tuple;

typedef struct folder {
    hl_expander *x;
    hl_emitter *e;
    const hl_op *op;
    uint32_t tiles, registers;
    int32_t dim;
    hl_fold_kind kind;
    bool commutes;  /* it is one of haul's own reductions, and no element is padding */
    hl_index shape; /* with no end along the dimensions that are not folded */
    hl_layout rest; /* in which the threads' digits that have been folded are copies */
    tuple *totals, *prefixes;
    uint32_t *head; /* for each register, the one that holds its total */
    int64_t scratch_used;
    hl_op_list combiner; /* its ops, in order */
    hl_op **copies;
} folder;

static void list_combiner(folder *f, hl_op *op, bool *is_listed) {
    if (op->id >= f->x->count || !f->x->combines[op->id] || is_listed[op->id]) return;
    is_listed[op->id] = true;
    for (uint32_t i = 0; i < op->argc; i++) list_combiner(f, op->args[i], is_listed);
    HL_PUSH(f->x->arena, f->combiner, op);
}

static tuple combine(const folder *f, tuple earlier, tuple later) {
    if (f->op->attr[0]) return (tuple){{hl_combine(f->e, (haul_reduction)f->op->attr[0], earlier.of[0], later.of[0])}};
    hl_cloner cloner = {.copies = f->copies, .count = f->x->count};
    for (uint32_t i = 0; i < f->combiner.count; i++) {
        const hl_op *op = f->combiner.items[i];
        if (op->code == HL_EARLIER || op->code == HL_LATER)
            f->copies[op->id] = (op->code == HL_EARLIER ? earlier : later).of[op->attr[0]];
        else hl_clone_op(&cloner, f->e, op);
    }
    for (uint32_t t = 0; t < f->tiles; t++) later.of[t] = hl_copy_of(&cloner, f->op->args[f->tiles + t]);
    return later;
}

static tuple choose(const folder *f, hl_op *condition, tuple if_true, tuple if_false) {
    for (uint32_t t = 0; t < f->tiles; t++) if_true.of[t] = hl_select(f->e, condition, if_true.of[t], if_false.of[t]);
    return if_true;
}

/* Digits of one tier that are folded in one step. */
typedef struct step {
    hl_tier tier;
    uint32_t positions[HL_MAX_DIGITS], count, size;
    hl_layout digits; /* those alone */
    hl_op *own;       /* this thread's number among the siblings, unless they are registers */
} step;

static void add_digit(const folder *f, step *s, uint32_t position) {
    s->positions[s->count++] = position;
    s->digits.digits[s->tier][s->digits.count[s->tier]++] = f->rest.digits[s->tier][position];
    s->size *= f->rest.digits[s->tier][position].size;
}

static bool is_folded(const folder *f, const hl_digit *digit) {
    return digit->dim != HL_COPY && (f->dim == HL_EVERY_DIM || digit->dim == f->dim);
}

/* The next digits: a reduction does the cheapest first, and a scan those of the lowest step. `done` has a bit for each of the
 * registers' digits that has been folded. False once there are none. */
static bool next_step(const folder *f, uint32_t done, step *s) {
    *s = (step){.size = 1};
    for (bool found = true; found && (!s->count || s->tier == HL_BY_WARP);) {
        const hl_digit *best = NULL;
        hl_tier best_tier = HL_BY_REGISTER;
        for (hl_tier tier = 0; tier < HL_TIERS && !(best && f->kind == HL_REDUCES); tier++)
            for (uint32_t i = 0; i < f->rest.count[tier]; i++) {
                const hl_digit *digit = &f->rest.digits[tier][i];
                bool is_taken = tier == HL_BY_REGISTER && done >> i & 1;
                for (uint32_t j = 0; j < s->count && tier == s->tier; j++) is_taken |= s->positions[j] == i;
                if (is_folded(f, digit) && !is_taken && (!best || digit->step < best->step)) best = digit, best_tier = tier;
            }
        found = best && (!s->count || best_tier == HL_BY_WARP);
        if (found) s->tier = best_tier;
        if (found) add_digit(f, s, (uint32_t)(best - f->rest.digits[best_tier]));
    }
    return s->count;
}

/* This thread's number among those that hold different elements, and how many those are. */
static hl_op *holder_number(const folder *f, int64_t *out_holders) {
    hl_op *number = hl_i32(f->e, 0);
    *out_holders = 1;
    for (hl_tier tier = HL_BY_LANE; tier < HL_TIERS; tier++)
        for (uint32_t i = 0; i < f->rest.count[tier]; i++) {
            if (f->rest.digits[tier][i].dim == HL_COPY) continue;
            number = hl_binary(f->e, HL_ADD, number,
                               hl_binary_int(f->e, HL_MUL, hl_digit_of_thread(f->e, &f->rest, tier, i), *out_holders));
            *out_holders *= f->rest.digits[tier][i].size;
        }
    return number;
}

static hl_op *scratch_at(const folder *f, hl_emitter *e, uint32_t tile, hl_op *index) {
    return HL_VIEW(e, HL_AT, 0, f->op->args[f->op->argc - f->tiles + tile], index);
}

/* Stores each total, and returns where the siblings of the first begin. `out_stride` is the distance to those of the next. */
static hl_op *publish(folder *f, const step *s, hl_op *is_first, int64_t *out_stride) {
    hl_op *base = hl_binary_int(f->e, HL_MUL, holder_number(f, out_stride), s->size);
    base = hl_binary_int(f->e, HL_ADD, base, f->scratch_used);
    *out_stride *= s->size;
    hl_emitter first = hl_when(f->e, is_first);
    for (uint32_t r = 0, n = 0; r < f->registers; r++) {
        if (f->head[r] != r) continue;
        hl_op *index = hl_binary_int(&first, HL_ADD, hl_binary(&first, HL_ADD, base, s->own), n++ * *out_stride);
        for (uint32_t t = 0; t < f->tiles; t++) hl_emit_store(&first, scratch_at(f, &first, t, index), f->totals[r].of[t]);
        f->scratch_used += *out_stride;
    }
    hl_emit(f->e, HL_BARRIER, HAUL_VOID, 0, NULL);
    return base;
}

/* Combines the siblings of register `r` in order, and returns their total. `carries` gets for each what came before it, and
 * `has_carry` whether anything did. Padding is always at the high end. */
static tuple run_through(const folder *f, const step *s, uint32_t r, const hl_position *position, const tuple *siblings,
                         tuple *carries, hl_op **has_carry) {
    bool back = f->kind == HL_SCANS_BACK;
    uint32_t at = back ? s->size - 1 : 0;
    tuple total = siblings[at];
    has_carry[at] = hl_int(f->e->k, HAUL_BOOL, 0);
    carries[at] = total;
    for (uint32_t i = 1; i < s->size; i++) {
        at = back ? at - 1 : at + 1;
        hl_index higher = hl_index_sum(hl_index_of(&f->rest, r), hl_layout_index(&s->digits, s->tier, at + back));
        hl_op *exists =
            f->kind == HL_SCANS ? hl_int(f->e->k, HAUL_BOOL, 1) : hl_is_element(f->e, &f->rest, position, higher, f->shape);
        carries[at] = total;
        has_carry[at] = exists;
        total = choose(f, exists, combine(f, total, siblings[at]), back ? siblings[at] : total);
    }
    return total;
}

static void fetch_siblings(const folder *f, const step *s, uint32_t r, uint32_t weight, hl_op *slots, tuple *out) {
    if (s->tier == HL_BY_LANE) {
        tuple own = f->totals[r], other = {0};
        for (uint32_t t = 0; t < f->tiles; t++) other.of[t] = hl_from_lane_xor(f->e, own.of[t], weight);
        hl_op *is_low = f->commutes ? hl_int(f->e->k, HAUL_BOOL, 1) : hl_binary_int(f->e, HL_EQ, s->own, 0);
        out[0] = choose(f, is_low, own, other);
        out[1] = choose(f, is_low, other, own);
    }
    for (uint32_t j = 0; s->tier != HL_BY_LANE && j < s->size; j++)
        for (uint32_t t = 0; t < f->tiles; t++)
            out[j].of[t] = slots ? hl_emit_load(f->e, scratch_at(f, f->e, t, hl_binary_int(f->e, HL_ADD, slots, j)), 1)
                                 : f->totals[r + j * weight].of[t];
}

static void fold_step(folder *f, step *s) {
    hl_emitter *e = f->e;
    hl_op *is_first = s->tier == HL_BY_WARP ? hl_is_first_holder(e, &f->rest) : NULL;
    uint32_t weight = 1;
    for (uint32_t i = 0; i < s->positions[0]; i++) weight *= f->rest.digits[s->tier][i].size;
    for (uint32_t i = s->count; s->tier != HL_BY_REGISTER && i-- > 0;) {
        hl_digit *digit = &f->rest.digits[s->tier][s->positions[i]];
        hl_op *value = hl_digit_of_thread(e, &f->rest, s->tier, s->positions[i]);
        s->own = s->own ? hl_binary(e, HL_ADD, hl_binary_int(e, HL_MUL, s->own, digit->size), value) : value;
        *digit = (hl_digit){digit->size, HL_COPY, 0};
    }
    int64_t stride = 0;
    hl_op *base = is_first ? publish(f, s, is_first, &stride) : NULL;
    hl_position position = hl_position_of(e, &f->rest);
    tuple *siblings = HL_NEW(f->x->arena, tuple, 2 * (size_t)s->size), *carries = siblings + s->size;
    tuple *carry_of = HL_NEW(f->x->arena, tuple, f->registers);
    hl_op **has_carry = HL_NEW(f->x->arena, hl_op *, s->size + f->registers), **carries_into = has_carry + s->size;
    for (uint32_t r = 0, n = 0; r < f->registers; r++) {
        if (f->head[r] != r || (!s->own && r / weight % s->size)) continue;
        fetch_siblings(f, s, r, weight, base ? hl_binary_int(e, HL_ADD, base, n++ * stride) : NULL, siblings);
        f->totals[r] = run_through(f, s, r, &position, siblings, carries, has_carry);
        for (uint32_t j = 0; f->kind != HL_REDUCES && j < s->size; j++) {
            uint32_t to = s->own ? r : r + j * weight;
            hl_op *is_mine = s->own && j ? hl_binary_int(e, HL_EQ, s->own, j) : NULL;
            carry_of[to] = is_mine ? choose(f, is_mine, carries[j], carry_of[to]) : carries[j];
            carries_into[to] = is_mine ? hl_select(e, is_mine, has_carry[j], carries_into[to]) : has_carry[j];
        }
    }
    for (uint32_t r = 0; r < f->registers; r++) {
        uint32_t head = f->head[r];
        if (f->kind != HL_REDUCES && !hl_is_int(carries_into[head], 0))
            f->prefixes[r] = choose(f, carries_into[head], combine(f, carry_of[head], f->prefixes[r]), f->prefixes[r]);
        if (!s->own) f->head[r] -= head / weight % s->size * weight;
    }
}

/* AMD and Blackwell have a minimum and a maximum of three, of which only a chain makes full use. A row that is all one thread's
 * takes several chains, which do not wait for each other. Returns the digits that it has done. */
static uint32_t chain_registers(folder *f) {
    enum { LONGEST = 33 };
    const hl_target *target = f->x->unit->target;
    bool is_extreme = f->op->attr[0] == HAUL_REDUCE_MIN || f->op->attr[0] == HAUL_REDUCE_MAX;
    bool is_amd = target->info.vendor == HAUL_VENDOR_AMD;
    if (!f->commutes || !is_extreme || !(is_amd || hl_pairs_floats(target, f->totals[0].of[0]->type))) return 0;
    uint32_t done = 0;
    for (uint32_t i = 0, weight = 1; i < f->rest.count[HL_BY_REGISTER]; weight *= f->rest.digits[HL_BY_REGISTER][i++].size) {
        const hl_digit *digit = &f->rest.digits[HL_BY_REGISTER][i];
        if (!is_folded(f, digit)) continue;
        done |= 1U << i;
        for (uint32_t r = 0; r < f->registers; r++) f->head[r] -= r / weight % digit->size * weight;
    }
    uint32_t *lengths = HL_NEW(f->x->arena, uint32_t, f->registers), *chains = HL_NEW(f->x->arena, uint32_t, f->registers);
    bool *begins_chain = HL_NEW(f->x->arena, bool, f->registers);
    for (uint32_t r = 0; r < f->registers; r++) {
        uint32_t *chain = &chains[f->head[r]];
        begins_chain[r] = lengths[f->head[r]]++ % (is_amd ? UINT32_MAX : LONGEST) == 0;
        if (begins_chain[r]) *chain = r;
        else f->totals[*chain] = combine(f, f->totals[*chain], f->totals[r]);
    }
    for (uint32_t r = 0; r < f->registers; r++)
        if (begins_chain[r] && f->head[r] != r) f->totals[f->head[r]] = combine(f, f->totals[f->head[r]], f->totals[r]);
    return done;
}

/* Where the chip adds floats in pairs, the neighbours in a pair are added last. NVIDIA's chips all keep one order, and so give
 * the same bits, until tensor memory gives tiles other layouts. Returns the digits that it has done. */
static uint32_t add_in_pairs(folder *f) {
    const hl_digit *digits = f->rest.digits[HL_BY_REGISTER];
    bool has_pairs = f->rest.count[HL_BY_REGISTER] && digits[0].size == 2 && is_folded(f, digits);
    if (!f->commutes || f->op->attr[0] != HAUL_REDUCE_ADD || !has_pairs ||
        (f->x->unit->target->info.vendor == HAUL_VENDOR_NVIDIA && !f->x->has_cells) ||
        !hl_pairs_floats(f->x->unit->target, f->totals[0].of[0]->type))
        return 0;
    uint32_t done = 0;
    for (uint32_t i = 1, weight = 2; i < f->rest.count[HL_BY_REGISTER]; weight *= digits[i++].size) {
        if (!is_folded(f, &digits[i])) continue;
        done |= 1U << i;
        for (uint32_t r = 0; r < f->registers; r++) {
            uint32_t first = r - r / weight % digits[i].size * weight;
            if (first != r && f->head[r] == r && r % 2 == 0) {
                tuple *into = &f->totals[first], *from = &f->totals[r];
                hl_op *left = hl_pack(f->e, (hl_op *[]){into[0].of[0], into[1].of[0]}, 2);
                hl_op *sums = hl_binary(f->e, HL_ADD, left, hl_pack(f->e, (hl_op *[]){from[0].of[0], from[1].of[0]}, 2));
                for (uint32_t lane = 0; lane < 2; lane++) into[lane].of[0] = hl_extract(f->e, sums, lane);
            }
            f->head[r] -= r - first;
        }
    }
    return done;
}

/* Takes the step's digit of the lanes, and as many more as it can, in one op. False if the chip has only shuffles for them. A sum
 * of floats takes only those that its steps would come to next anyway. */
static bool combine_lanes(folder *f, const step *s) {
    if (s->tier != HL_BY_LANE || !f->commutes) return false;
    haul_reduction op = (haul_reduction)f->op->attr[0];
    haul_type type = f->totals[0].of[0]->type;
    int64_t across = 0, alike = 0;
    for (uint32_t i = 0; i < f->rest.count[HL_BY_LANE]; i++)
        alike |= (int64_t)(f->rest.digits[HL_BY_LANE][i].dim == HL_COPY) << i;
    folder after = *f;
    step next = *s;
    do {
        across |= INT64_C(1) << next.positions[0];
        after.rest.digits[HL_BY_LANE][next.positions[0]] = (hl_digit){2, HL_COPY, 0};
    } while (next_step(&after, UINT32_MAX, &next) && next.tier == HL_BY_LANE &&
             !(hl_rounds(op, type) && across >> next.positions[0]));
    if (!hl_can_combine_lanes(f->x->unit->target, type, across)) return false;
    f->rest = after.rest;
    /* gfx950 swaps rows of 16 lanes between two registers, so there two totals cost little more than one. */
    bool by_twos = f->x->unit->target->unit == HL_CDNA4 && across % 16 == 0 && hl_bits(type) == 32;
    hl_op **single = NULL;
    for (uint32_t r = 0; r < f->registers; r++) {
        hl_op **total = f->totals[r].of;
        if (f->head[r] != r) continue;
        if (!by_twos) {
            *total = hl_combine_lanes(f->e, op, *total, across, alike);
        } else if (!single) {
            single = total;
        } else {
            hl_op *both = hl_combine_lanes(f->e, op, hl_pack(f->e, (hl_op *[]){*single, *total}, 2), across, alike);
            *single = hl_extract(f->e, both, 0);
            *total = hl_extract(f->e, both, 1);
            single = NULL;
        }
    }
    if (single) *single = hl_combine_lanes(f->e, op, *single, across, alike);
    return true;
}

hl_op **hl_expand_fold(hl_expander *x, hl_emitter *e, const hl_op *op) {
    const hl_tile *tile = op->args[0]->tile;
    folder f = {x,
                e,
                op,
                0,
                hl_registers_of(tile),
                (int32_t)op->attr[1],
                (hl_fold_kind)op->attr[2],
                op->attr[0] && op->attr[2] == HL_REDUCES,
                tile->shape,
                *tile->layout,
                .scratch_used = 0};
    while (f.tiles < op->argc && hl_is_tile(op->args[f.tiles])) f.tiles++;
    for (int32_t d = 0; d < HAUL_MAX_RANK; d++)
        if ((f.dim != HL_EVERY_DIM && d != f.dim) || hl_layout_extent(tile->layout, (uint32_t)d) == tile->shape.at[d])
            f.shape.at[d] = INT32_MAX;
        else f.commutes = false;
    if (!op->attr[0]) {
        bool *is_listed = HL_NEW(x->arena, bool, x->count);
        f.copies = HL_NEW(x->arena, hl_op *, x->count);
        for (uint32_t t = 0; t < f.tiles; t++) list_combiner(&f, op->args[f.tiles + t], is_listed);
    }
    f.totals = HL_NEW(x->arena, tuple, f.registers);
    f.head = HL_NEW(x->arena, uint32_t, f.registers);
    for (uint32_t r = 0; r < f.registers; r++) {
        f.head[r] = r;
        for (uint32_t t = 0; t < f.tiles; t++) f.totals[r].of[t] = hl_element_at(x, op->args[t], hl_index_of(tile->layout, r));
    }
    f.prefixes = hl_arena_copy(x->arena, f.totals, f.registers, sizeof(tuple));
    step s;
    for (uint32_t done = chain_registers(&f) | add_in_pairs(&f); next_step(&f, done, &s);
         done |= s.tier == HL_BY_REGISTER ? 1U << s.positions[0] : 0)
        if (!combine_lanes(&f, &s)) fold_step(&f, &s);

    uint32_t count = op->tile ? hl_registers_of(op->tile) : 1;
    hl_op **results = HL_NEW(x->arena, hl_op *, (size_t)f.tiles * count);
    for (uint32_t r = 0; r < count; r++) {
        uint32_t from = op->tile ? hl_layout_register(tile->layout, hl_index_of(op->tile->layout, r)) : 0;
        for (uint32_t t = 0; t < f.tiles; t++)
            results[t * count + r] = (f.kind == HL_REDUCES ? f.totals : f.prefixes)[from].of[t];
    }
    return results;
}
