/* Builds the pipelined loops. With S stages:
 *
 *     issue trips 0 .. S-2 into the slots after the current one
 *     for each trip t:
 *         wait for t; barrier; move to the next slot; issue t+S-1 into the slot just left; the user's body
 *
 * The one barrier both publishes trip t and frees the slot of t-1. The current slot is never written ahead, so an array keeps its
 * contents wherever the plain loop would, and slots and phases simply carry on if the loop runs again. A trip past the end is
 * issued as zero-fills, which read nothing, so that every trip takes the same turns in the counter. So is a load that its trip
 * skips. After a break, the trips that were issued in vain are awaited, and the arrays stay in their slots.
 *
 * For a load that is held, the threads' registers are the last stage, and its ring has S-1 slots. To issue t+S-1 is then to write
 * t+S-2 from the registers to its slot, and to load them again. With one slot, a second barrier publishes those writes.
 *
 * A producer fills a slot as soon as every consumer warp has left it. Consumers leave a slot after its last use in the trip, or
 * else when they move to the next, also from one run of the loop to another. So the producer fetches the next tile's first trips
 * during this tile's epilogue.
 *
 * An issuer leaves a slot by a commit, when it moves to the next. Where it is the only reader, the consumers take no part. */
#include "analysis/aliases.h"
#include "pass/tile/rings.h"
#include "pass/tile/roles.h"

#include <string.h>

static hl_op *is_even_block(hl_emitter *e) { return hl_binary_int(e, HL_EQ, hl_emit(e, HL_CLUSTER_RANK, HAUL_I32, 0, NULL), 0); }

/* `count` mbarriers, initialised when the kernel begins. With a relay, those of a pair's even block expect one more arrival. */
static hl_op *add_mbarriers(hl_rings *r, const hl_op *load, const char *purpose, uint32_t count, uint32_t arrivals,
                            bool has_relay) {
    haul_kernel *k = r->unit->k;
    const char *name = hl_arena_format(&k->arena, "%s_%s", load->args[0]->view->root->name, purpose);
    hl_op *array = hl_add_array(k, name, load->loc, HAUL_MBARRIER, 1, (int64_t[]){count});
    if (!r->setup) {
        r->setup = hl_op_create(k, HL_IF, HAUL_VOID, 1, NULL);
        r->setup->loc = k->loc;
    }
    hl_emitter e = hl_inside(r->setup, 0);
    e.loc = load->loc;
    hl_op *all = hl_binary_int(&e, HL_ADD, has_relay ? hl_convert(&e, HAUL_I32, is_even_block(&e)) : hl_i32(&e, 0), arrivals);
    for (uint32_t i = 0; i < count; i++) HL_EMIT(&e, HL_MBAR_INIT, HAUL_VOID, HL_VIEW(&e, HL_AT, 0, array, hl_i32(&e, i)), all);
    return array;
}

/* The mbarriers are initialised by one thread, and published before anything else runs. */
static void add_setup(const hl_rings *r) {
    haul_kernel *k = r->unit->k;
    bool multicasts = r->producer && hl_multicasts(k);
    hl_emitter top = {k, &k->body, k->body.first, k->loc}, inside = hl_inside(r->setup, 0);
    hl_emit(&inside, HL_FENCE_PROXY, HAUL_VOID, 0, NULL)->marks = HL_MARK_PLACED;
    if (multicasts) hl_emit(&inside, HL_FENCE_MBAR_INIT, HAUL_VOID, 0, NULL);
    r->setup->args[0] = hl_is_leader(&top);
    hl_op_insert(top.region, top.before, r->setup);
    hl_emit(&top, multicasts ? HL_CLUSTER_ARRIVE : HL_BARRIER, HAUL_VOID, 0, NULL);
    if (multicasts) hl_emit(&top, HL_CLUSTER_WAIT, HAUL_VOID, 0, NULL);
}

/* The ring takes its array's place in the order of declarations. */
static hl_op *make_ring(haul_kernel *k, hl_op *root, uint32_t slots) {
    const hl_array *array = root->array;
    int64_t shape[HAUL_MAX_RANK] = {slots};
    memcpy(shape + 1, array->shape, array->rank * sizeof *shape);
    hl_op *op = hl_add_array(k, array->name, array->loc, array->element, array->rank + 1, shape);
    for (uint32_t i = 0; i < k->shared.count; i++)
        if (k->shared.items[i] == root) k->shared.items[i] = op;
    k->shared.items[k->shared.count - 1] = root;
    hl_array *ring = op->array;
    ring->has_layout = array->has_layout;
    ring->is_twisted = array->is_twisted;
    memcpy(ring->twists, array->twists, sizeof ring->twists);
    ring->swizzle = array->swizzle;
    ring->padding = array->padding;
    ring->slides = array->slides;
    ring->slot_rank = array->slot_rank ? array->slot_rank : array->rank;
    ring->slot_alignment = (uint32_t)hl_max(hl_max(array->slot_alignment, HL_ENGINE_UNIT), HL_SWIZZLE_ROWS * array->swizzle);
    return op;
}

static hl_ring *ring_at(const hl_rings *r, const hl_group *group, uint32_t index) {
    return r->of_array[hl_array_loaded_by(group->loads.items[index])->id];
}

/* Whether mbarriers may be left with phases that no trip waits for. They then always have S-1 begun, which end with the loop. */
static bool abandons_phases(const hl_group *group) {
    return group->pipeline->has_exit && !group->pipeline->is_specialized && group->engines & HL_MBARRIER_ENGINES;
}

static void prepare_group(hl_rings *r, hl_group *group) {
    const hl_pipeline *p = group->pipeline;
    haul_kernel *k = r->unit->k;
    const hl_op *first = group->loads.items[0];
    hl_op *zero = hl_int(k, HAUL_I32, 0);
    group->cursor = (hl_cursor){hl_kernel_variable(k, zero), hl_kernel_variable(k, zero)};
    for (uint32_t i = 0; i < group->loads.count; i++) {
        hl_ring *ring = ring_at(r, group, i);
        if (ring->array) continue;
        hl_op *root = hl_array_loaded_by(group->loads.items[i]);
        ring->array = make_ring(k, root, ring->slots);
        bool keeps_pace = ring->loops == 1 && ring->slots == p->stages && !abandons_phases(group);
        const hl_ring *before = i ? ring_at(r, group, i - 1) : NULL;
        ring->slot = keeps_pace                                                                   ? group->cursor.slot
                     : before && before->slots == ring->slots && before->loops + ring->loops == 2 ? before->slot
                                                                                                  : hl_kernel_variable(k, zero);
        hl_emitter top = hl_after(ring->slot);
        HL_EMIT(&top, HL_RING, HAUL_VOID, root, ring->array, ring->slot)->attr[0] = p->is_specialized;
    }
    if (!(group->engines & HL_MBARRIER_ENGINES)) return;
    bool has_relay = group->issued.count > 1;
    group->full = add_mbarriers(r, first, "full", p->stages, 1, has_relay);
    /* The ring starts out in slot 0, as if that had been filled already. */
    hl_emitter setup = hl_inside(r->setup, 0);
    setup.loc = first->loc;
    hl_op *first_full = HL_VIEW(&setup, HL_AT, 0, group->full, zero);
    HL_EMIT(&setup, HL_MBAR_ARRIVE, HAUL_U64, first_full, zero);
    if (has_relay) {
        hl_emitter even = hl_when(&setup, is_even_block(&setup));
        HL_EMIT(&even, HL_MBAR_ARRIVE, HAUL_U64, first_full, zero);
    }
    HL_EMIT(&setup, HL_MBAR_WAIT, HAUL_VOID, first_full, zero); /* a phase must be seen to end before the next begins */
    uint32_t warps = first->copy->for_issuer_alone ? 0 : hl_block_threads(k) / r->unit->target->info.warp_size;
    uint32_t issuers = has_relay ? 1 : group->issued.count * group->releasers;
    if (p->is_specialized) group->empty = add_mbarriers(r, first, "empty", p->stages, warps * group->releasers + issuers, false);
}

/* The values of a cursor's variables, one slot on. */
static hl_cursor next_cursor(hl_emitter *e, hl_cursor variables, uint32_t slots) {
    hl_op *old = hl_get(e, variables.slot), *wraps = hl_binary_int(e, HL_EQ, old, slots - 1);
    hl_op *slot = hl_is_power_of_two(slots) ? hl_slot_after(e, old, 1, slots)
                                            : hl_select(e, wraps, hl_i32(e, 0), hl_binary_int(e, HL_ADD, old, 1));
    return (hl_cursor){slot, hl_binary(e, HL_XOR, hl_get(e, variables.phase), hl_convert(e, HAUL_I32, wraps))};
}

static hl_cursor move_cursor(hl_emitter *e, hl_cursor variables, hl_cursor now) {
    hl_set(e, variables.slot, now.slot);
    hl_set(e, variables.phase, now.phase);
    return now;
}

static hl_cursor advance_cursor(hl_emitter *e, hl_cursor variables, uint32_t slots) {
    return move_cursor(e, variables, next_cursor(e, variables, slots));
}

/* Issues a group's loads, over their operands' copies if there is a cloner, into each array's slot in `slots`. The mbarrier of
 * `own_slot` begins a phase if `arrives`, even where no load is live. */
static void issue_group(hl_rings *r, hl_emitter *e, const hl_group *group, const hl_cloner *cloner, hl_op *const *slots,
                        hl_op *own_slot, hl_op *arrives, bool is_first) {
    const hl_op_list *loads = cloner ? &group->loads : &group->produced;
    hl_op **issued = HL_NEW(r->arena, hl_op *, 2 + loads->count);
    uint32_t count = 2;
    if (group->full) {
        issued[0] = HL_VIEW(e, HL_AT, 0, group->full, own_slot);
        issued[1] = cloner ? hl_binary(e, HL_AND, hl_is_leader(e), arrives) : arrives;
    }
    for (uint32_t i = 0; i < loads->count; i++) {
        const hl_op *load = loads->items[i];
        e->loc = load->loc;
        hl_op *slot = HL_VIEW(e, HL_FIX, 0, ring_at(r, group, i)->array, slots ? slots[i] : own_slot);
        hl_op *args[5] = {hl_over_array(e, load->args[0], slot), hl_copy_of(cloner, load->args[1]),
                          cloner ? cloner->copies[load->id] : arrives};
        for (uint32_t a = 2; a < load->argc; a++) args[a + 1] = hl_copy_of(cloner, load->args[a]);
        hl_op *fill = hl_emit(e, HL_FILL, HAUL_TOKEN, load->argc + 1, args);
        fill->copy = load->copy;
        fill->attr[0] = is_first && load->copy->held;
        if (load->copy->engine & HL_MBARRIER_ENGINES) issued[count++] = fill;
    }
    if (group->full) hl_emit(e, HL_ISSUE, HAUL_VOID, count, issued);
}

/* A producer's cursor, one slot on, with the phase of the slot's last use. For a power of two of slots, one count gives both. */
static hl_cursor advance_producer(const hl_rings *r, hl_emitter *e, uint32_t slots) {
    hl_emitter top = hl_before(r->producer->regions->first);
    hl_op *first = hl_var(&top, hl_i32(e, hl_is_power_of_two(slots) ? slots : 0));
    if (!hl_is_power_of_two(slots)) return advance_cursor(e, (hl_cursor){first, hl_var(&top, hl_i32(e, 1))}, slots);
    hl_op *count = hl_binary_int(e, HL_ADD, hl_get(e, first), 1);
    hl_set(e, first, count);
    hl_op *phase = hl_binary_int(e, HL_AND, hl_binary_int(e, HL_SHR, count, hl_trailing_zeros(slots)), 1);
    return (hl_cursor){hl_binary_int(e, HL_AND, count, slots - 1), phase};
}

/* Whether two groups take their turns on just the same trips. */
static bool keep_step(const hl_group *a, const hl_group *b) {
    if (a->turn->parent != b->turn->parent) return false;
    for (const hl_op *op = a->turn; op != b->turn; op = hl_walk_next(op, b->turn->parent))
        if (hl_effects(op) & HL_IS_ENDS_REGION) return false;
    return true;
}

/* At the group's last load, where all its operands are known. `now` is the cursor of a group before it that keeps step, or else
 * empty. Returns its own. */
static hl_cursor produce(hl_rings *r, const hl_group *group, hl_cursor now) {
    hl_emitter e = hl_before(group->produced.items[group->produced.count - 1]);
    if (!now.slot) now = advance_producer(r, &e, group->pipeline->stages);
    HL_EMIT(&e, HL_MBAR_WAIT, HAUL_VOID, HL_VIEW(&e, HL_AT, 0, group->empty, now.slot), now.phase)->marks = HL_MARK_PLACED;
    issue_group(r, &e, group, NULL, NULL, now.slot, hl_int(e.k, HAUL_BOOL, 1), false);
    for (uint32_t i = 0; i < group->produced.count; i++) hl_op_remove(group->produced.items[i]);
    return now;
}

/* With multicast, lane i tells block i, whose producer writes into this block's slot too. */
static void release_slot(hl_emitter *e, const hl_group *group, hl_op *slot) {
    hl_emit(e, HL_WARP_BARRIER, HAUL_VOID, 0, NULL);
    hl_op *lane = hl_emit(e, HL_LANE_ID, HAUL_I32, 0, NULL), *empty = HL_VIEW(e, HL_AT, 0, group->empty, slot);
    hl_emitter chosen = hl_when(e, hl_binary_int(e, HL_LT, lane, group->releasers));
    if (group->releasers > 1) HL_EMIT(&chosen, HL_MBAR_ARRIVE_REMOTE, HAUL_VOID, empty, lane)->marks = HL_MARK_PLACED;
    else HL_EMIT(&chosen, HL_MBAR_ARRIVE, HAUL_U64, empty, hl_i32(e, 0));
}

/* How many trips ahead a trip issues. If its only slot is filled at its end, that is for the next trip. */
static uint32_t lead_of(const hl_group *group) {
    return group->lands_late && group->pipeline->stages == 2 ? 2 : group->pipeline->stages - 1;
}

/* Whether the counter's type may not hold the distance to the farthest trip that is issued. */
static bool may_overflow(hl_rings *r, const hl_group *group) {
    const hl_op *loop = group->pipeline->loop;
    hl_fact step = hl_fact_of(&r->facts, loop->args[2]);
    int64_t most = (int64_t)((UINT64_MAX >> (65 - hl_bits(loop->type))) / lead_of(group));
    return lead_of(group) > 1 && (step.lowest < -most || step.highest > most);
}

/* Issues the trip `ahead` after that of `counter`, which exists if `exists`, into the slots `distance` after the current ones. */
static hl_op *prefetch(hl_rings *r, hl_emitter *e, hl_group *group, hl_op *counter, hl_op *exists, hl_op *ahead,
                       hl_op *distance) {
    const hl_pipeline *p = group->pipeline;
    hl_op *loop = p->loop, *end = loop->args[1], *leap = hl_binary(e, HL_MUL, loop->args[2], hl_convert(e, loop->type, ahead));
    /* Compared as distances, which cannot overflow as the counter could. */
    hl_op *left = hl_distance_along(&r->facts, e, loop, hl_binary(e, HL_SUB, end, counter));
    hl_op *live = hl_binary(e, HL_GT, left, hl_distance_along(&r->facts, e, loop, leap));
    if (may_overflow(r, group)) {
        hl_op *size = hl_distance_along(&r->facts, e, loop, loop->args[2]);
        hl_op *excess = hl_binary(e, HL_MUL_HI, size, hl_convert(e, size->type, ahead));
        live = hl_binary(e, HL_AND, live, hl_binary_int(e, HL_EQ, excess, 0));
    }
    live = hl_is_int(ahead, 0) ? exists : hl_binary(e, HL_AND, exists, live);
    hl_run_ahead(e, &group->ahead, loop, hl_binary(e, HL_ADD, counter, leap), live);

    hl_op **slots = HL_NEW(r->arena, hl_op *, group->loads.count);
    for (uint32_t i = 0; i < group->loads.count; i++) {
        const hl_ring *ring = ring_at(r, group, i);
        hl_op *own = hl_binary_int(e, HL_SUB, distance, group->loads.items[i]->copy->held != 0);
        slots[i] = hl_slot_beyond(e, hl_get(e, ring->slot), own, ring->slots);
    }
    issue_group(r, e, group, &group->ahead.cloner, slots, hl_slot_beyond(e, hl_get(e, group->cursor.slot), distance, p->stages),
                abandons_phases(group) ? hl_int(e->k, HAUL_BOOL, 1) : live, hl_is_int(ahead, 0));
    return group->tokens ? hl_emit(e, HL_COMMIT, HAUL_TOKEN, 0, NULL) : NULL;
}

static hl_op *mark_turn(const hl_rings *r, hl_emitter *e, hl_group *const *groups, uint32_t count, hl_opcode code) {
    hl_op_list arrays = {0};
    for (uint32_t g = 0; g < count; g++)
        for (uint32_t i = 0; i < groups[g]->loads.count; i++)
            HL_PUSH(r->arena, arrays, hl_array_loaded_by(groups[g]->loads.items[i]));
    return hl_emit(e, code, HAUL_VOID, arrays.count, arrays.items);
}

/* Whether something outside this group's own turns may still be using a slot that its prologue fills, or writing what it reads.
 */
static bool needs_barrier_outside(const hl_rings *r, const hl_group *group) {
    for (uint32_t i = 0; i < group->loads.count; i++)
        if (ring_at(r, group, i)->loops > 1 || abandons_phases(group)) return true;
    HL_WALK (op, group->pipeline->loop->regions)
        for (uint32_t i = hl_is_tile_load(op); op->id < r->ids && group->ahead.cloner.wanted[op->id] && i < op->argc; i++)
            if (op->args[i]->view && hl_may_change(op->args[i]->view)) return true;
    return false;
}

static bool follows_writes(hl_rings *r, const hl_group *group) {
    for (uint32_t i = 0; i < group->loads.count; i++) {
        const hl_op *load = group->loads.items[i];
        for (uint32_t a = 1; a < load->argc; a++)
            if (load->args[a]->view && hl_what_changes(r->arena, &r->facts, &r->unit->k->body, load->args[a], load)) return true;
    }
    return false;
}

/* The oldest token makes way for the newest. */
static void push_token(hl_emitter *e, const hl_group *group, hl_op *token) {
    uint32_t count = group->pipeline->stages - 1;
    for (uint32_t i = 0; token && i < count; i++)
        hl_set(e, group->tokens[i], i + 1 < count ? hl_get(e, group->tokens[i + 1]) : token);
}

static void build_prologue(hl_rings *r, hl_group *group) {
    const hl_pipeline *p = group->pipeline;
    hl_op *loop = p->loop;
    hl_emitter e = hl_before(loop);
    if (needs_barrier_outside(r, group)) mark_turn(r, &e, &group, 1, HL_FREE_SLOT)->attr[0] = follows_writes(r, group);
    hl_start_lookahead(&e, &group->ahead, loop);
    if (group->engines & ~(HL_MBARRIER_ENGINES | HAUL_ENGINE_REGISTERS)) group->tokens = HL_NEW(r->arena, hl_op *, p->stages);
    hl_op *exists = hl_has_trips(&r->facts, &e, loop);
    for (uint32_t i = 0; group->tokens && i + 1 < p->stages; i++) group->tokens[i] = hl_var(&e, hl_token_none(e.k));
    uint32_t first = group->held != 0, end = lead_of(group);
    if (first) push_token(&e, group, prefetch(r, &e, group, loop->args[0], exists, hl_i32(&e, 0), hl_i32(&e, 1)));
    /* A loop, so that the time to compile does not grow with the stages. */
    hl_op *trip = end > first + 1 ? hl_emit_for(&e, hl_i32(&e, first), hl_i32(&e, end), 1) : hl_i32(&e, first);
    if (end > first + 1) e = hl_inside(trip, 0);
    if (end > first)
        push_token(&e, group, prefetch(r, &e, group, loop->args[0], exists, trip, hl_binary_int(&e, HL_ADD, trip, 1)));
}

static void refill(hl_rings *r, hl_emitter *e, hl_group *group) {
    const hl_pipeline *p = group->pipeline;
    if (p->is_specialized) {
        release_slot(e, group, hl_slot_after(e, hl_get(e, group->cursor.slot), p->stages - 1, p->stages));
        return;
    }
    hl_op *ahead = hl_i32(e, lead_of(group));
    push_token(e, group, prefetch(r, e, group, p->loop, hl_int(e->k, HAUL_BOOL, 1), ahead, ahead));
}

static void await_slot(hl_emitter *e, const hl_group *group, hl_cursor at) {
    HL_EMIT(e, HL_MBAR_WAIT, HAUL_VOID, HL_VIEW(e, HL_AT, 0, group->full, at.slot), at.phase)->marks = HL_MARK_PLACED;
}

/* Whether a product reads the slot before, and is issued in this trip. */
static bool follows_product(const hl_group *group) {
    for (const hl_op *op = group->turn->parent->first; op != group->turn; op = hl_walk_next(op, group->turn->parent))
        for (uint32_t i = 0; op->code == HL_MMA && op->marks & HL_MARK_ASYNC && i < group->loads.count; i++)
            if (hl_touches(op, hl_array_loaded_by(group->loads.items[i]))) return true;
    return false;
}

static void move_slots(const hl_rings *r, hl_emitter *e, const hl_group *group, hl_cursor now) {
    move_cursor(e, group->cursor, now);
    for (uint32_t i = 0; i < group->loads.count; i++) {
        const hl_ring *ring = ring_at(r, group, i);
        bool has_moved = ring->slot == group->cursor.slot || (i && ring->slot == ring_at(r, group, i - 1)->slot);
        if (!has_moved) hl_set(e, ring->slot, hl_next_slot(e, ring));
    }
}

/* In a pair, the even block's issuer speaks for both, and the odd block's passes on what it has seen land. */
static void build_issuers_turn(const hl_rings *r, const hl_group *group, hl_op *turn) {
    hl_emitter e = hl_before(turn);
    bool relays = turn->attr[0];
    int64_t blocks = hl_max(group->releasers, group->issued.count);
    if (!relays) {
        hl_op *empty = HL_VIEW(&e, HL_AT, 0, group->empty, hl_get(&e, group->cursor.slot));
        HL_EMIT(&e, HL_MBAR_ARRIVE_AFTER_PRODUCTS, HAUL_VOID, empty, hl_i32(&e, blocks > 1 ? (1 << blocks) - 1 : 0))->marks =
            HL_MARK_PLACED;
    }
    hl_cursor now = next_cursor(&e, group->cursor, group->pipeline->stages);
    move_slots(r, &e, group, now);
    await_slot(&e, group, now);
    if (relays)
        HL_EMIT(&e, HL_MBAR_ARRIVE_REMOTE, HAUL_VOID, HL_VIEW(&e, HL_AT, 0, group->full, now.slot), hl_i32(&e, 0))->marks =
            HL_MARK_PLACED;
    hl_op_remove(turn);
}

static void build_turn(hl_rings *r, hl_group *group) {
    const hl_pipeline *p = group->pipeline;
    hl_op *first = group->loads.items[0];
    for (uint32_t i = 0; i < group->issued.count; i++) build_issuers_turn(r, group, group->issued.items[i]);
    if (first->copy->for_issuer_alone) return;
    hl_emitter e = hl_before(group->turn);
    e.loc = first->loc;
    if (group->tokens) HL_EMIT(&e, HL_WAIT, HAUL_VOID, hl_get(&e, group->tokens[0]));
    hl_cursor now = next_cursor(&e, group->cursor, p->stages);
    bool awaits_first = group->full && follows_product(group); /* see overlap_products.c */
    if (awaits_first) await_slot(&e, group, now);
    if (!group->last_use) mark_turn(r, &e, &group, 1, p->frees_late ? HL_LEAVE_SLOT : HL_TURN_RING);
    move_slots(r, &e, group, now);
    if (!p->frees_late && !group->last_use && !group->lands_late) refill(r, &e, group);
    e.loc = first->loc;
    if (group->held && !group->lands_late && p->stages == 2) mark_turn(r, &e, &group, 1, HL_FREE_SLOT);
    if (group->full && !awaits_first) await_slot(&e, group, now);
    if (!group->last_use) return;
    hl_emitter top = hl_after(r->producer), done = hl_after(group->last_use);
    top.loc = done.loc = first->loc;
    release_slot(&top, group, hl_i32(&top, 0));
    mark_turn(r, &done, &group, 1, HL_TURN_RING);
    release_slot(&done, group, now.slot);
}

static void await_the_rest(hl_emitter *e, const hl_group *group) {
    uint32_t count = group->pipeline->stages - 1;
    hl_op *in_flight[HL_MAX_WAIT_COUNT];
    for (uint32_t i = 0; group->tokens && i < count; i++) in_flight[i] = hl_get(e, group->tokens[i]);
    if (group->tokens) hl_place_wait(e, hl_emit(e, HL_TOKEN_JOIN, HAUL_TOKEN, count, in_flight), "after the pipelined loop");
    if (!abandons_phases(group)) return;
    hl_emitter each = hl_inside(hl_emit_for(e, hl_i32(e, 0), hl_i32(e, count), 1), 0);
    await_slot(&each, group, advance_cursor(&each, group->cursor, count + 1));
}

static void build_drain(hl_rings *r, hl_group *group) {
    hl_op *loop = group->pipeline->loop;
    HL_WALK (op, loop->regions) {
        hl_emitter before = hl_before(op);
        if (op->code == HL_RETURN) await_the_rest(&before, group);
    }
    hl_emitter e = hl_after(loop);
    await_the_rest(&e, group);
    if (needs_barrier_outside(r, group)) mark_turn(r, &e, &group, 1, HL_FREE_SLOT);
}

static void build_loop(hl_rings *r, hl_pipeline *p) {
    hl_group **groups = p->groups.items;
    hl_cursor produced = {0};
    for (uint32_t g = 0; g < p->groups.count; g++) {
        if (p->is_specialized)
            produced = produce(r, groups[g], g && keep_step(groups[g - 1], groups[g]) ? produced : (hl_cursor){0});
        else build_prologue(r, groups[g]);
    }
    for (uint32_t g = 0; g < p->groups.count; g++) build_turn(r, groups[g]);
    hl_emitter end = hl_inside(p->loop, 0);
    HL_LIST(hl_group *) late = {0};
    for (uint32_t g = 0; g < p->groups.count; g++)
        if (p->frees_late || groups[g]->lands_late) HL_PUSH(r->arena, late, groups[g]);
    if (late.count && (p->frees_late || p->stages == 2)) mark_turn(r, &end, late.items, late.count, HL_FREE_SLOT);
    for (uint32_t g = 0; g < late.count; g++) refill(r, &end, late.items[g]);
    for (uint32_t g = 0; g < p->groups.count && !p->is_specialized; g++) build_drain(r, groups[g]);
    for (uint32_t g = 0; g < p->groups.count; g++)
        for (uint32_t i = 0; i < groups[g]->loads.count; i++) {
            hl_carry_in_ring(r, groups[g]->loads.items[i], ring_at(r, groups[g], i));
            hl_op_remove(groups[g]->loads.items[i]);
        }
    if (p->groups.count)
        hl_note(r->unit, p->loop->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "this loop is pipelined in %u stages, with %u wait%s a trip%s%s", p->stages, p->groups.count,
                p->groups.count == 1 ? "" : "s", p->is_specialized ? ", and a producer warp" : "",
                p->frees_late ? "; a product stays in flight across trips" : "");
}

/* Outside pipelines, one team's bulk and tensor loads into one array share an mbarrier. The team awaits each, and meets, before
 * the next begins. `latest` has the last issue into each array, by id. */
static void issue_alone(hl_rings *r, hl_op *load, const hl_op **latest) {
    hl_emitter e = hl_after(load);
    const hl_op **before = &latest[load->args[0]->view->root->id];
    bool follows = *before && hl_role_around((*before)->parent) == hl_role_around(load->parent);
    hl_op *array = follows ? (*before)->args[0]->args[0] : add_mbarriers(r, load, "loaded", 1, 1, false);
    hl_op *mbarrier = HL_VIEW(&e, HL_AT, 0, array, hl_i32(&e, 0));
    *before = HL_EMIT(&e, HL_ISSUE, HAUL_VOID, mbarrier, hl_is_leader(&e), load);
}

void hl_build_rings(hl_unit *unit) {
    hl_carry_in_registers(unit);
    hl_rings r = hl_find_rings(unit);
    for (uint32_t i = 0; i < r.pipelines.count; i++)
        for (uint32_t g = 0; g < r.pipelines.items[i]->groups.count; g++)
            prepare_group(&r, r.pipelines.items[i]->groups.items[g]);
    for (uint32_t i = 0; i < r.pipelines.count; i++) build_loop(&r, r.pipelines.items[i]);
    const hl_op **latest = HL_NEW(r.arena, const hl_op *, unit->k->op_count);
    HL_WALK (op, &unit->k->body)
        if (hl_is_tile_load(op) && op->copy->engine & HL_MBARRIER_ENGINES) issue_alone(&r, op, latest);
    if (r.setup) add_setup(&r);
    HL_WALK (op, &unit->k->body)
        if (op->id >= r.ids && (hl_effects(op) & HL_IS_WRITES || op->code == HL_WARP_ID)) op->marks |= HL_MARK_OF_RING;
}
