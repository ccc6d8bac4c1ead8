/* Places the waits, proxy fences and barriers that tile ops need. It runs the kernel abstractly, keeping for each buffer what has
 * happened to it since the block last met, and adds only what the next access conflicts with. Barriers need every thread, so a
 * statement that only some threads run counts as one access to everything in it; converge.c has split those that cannot. So does
 * one that is marked whole, and so do roles that run side by side, each of which is then run as a block of its own. */
#include "analysis/side_by_side.h"
#include "pass/tile/support.h"

#include <string.h>

enum { MAX_EXACT_DEPTH = 8 };

/* Variables with what may be in flight on a buffer. */
typedef struct in_flight {
    hl_op *loading, *storing, *multiplying, *multiplied; /* tokens; the last is that of the slot before */
    hl_op_list issues, phases; /* of its bulk and tensor loads; the second is the phase that each last began */
} in_flight;

/* Arrays of histories. Those that were taken for a statement serve again after it. */
typedef struct state_stack {
    HL_LIST(hl_history *) all;
    uint32_t taken;
} state_stack;

typedef struct synchronizer {
    hl_unit *unit;
    hl_facts *facts;
    hl_buffer **buffers;
    in_flight *flights;
    const hl_buffer_list *contested;
    hl_accesses accesses;
    uint32_t count; /* of buffers, and so of each array of histories */
    bool places;    /* false on the trial runs of a loop */
    hl_history *breaks, *continues;
    state_stack *states;
    uint32_t loop_depth;
    const hl_op *role; /* that is being run, or NULL */
} synchronizer;

static const hl_buffer *buffer_of(const synchronizer *s, const hl_op *view) { return hl_buffer_of(&s->accesses.buffers, view); }

/* The first buffer from `index` on to which something has happened. A long kernel has many buffers, and a statement touches few.
 */
static uint32_t next_touched(const synchronizer *s, const hl_history *accesses, uint32_t index) {
    while (index < s->count && !accesses[index].bits) index++;
    return index;
}

#define EACH_TOUCHED(i, s, accesses) \
    for (uint32_t i = next_touched(s, accesses, 0); i < (s)->count; i = next_touched(s, accesses, i + 1))

static hl_history *new_state(const synchronizer *s, const hl_history *from) {
    state_stack *stack = s->states;
    if (stack->taken == stack->all.count) HL_PUSH(s->facts->arena, stack->all, HL_NEW(s->facts->arena, hl_history, s->count));
    hl_history *state = stack->all.items[stack->taken++];
    return from ? memcpy(state, from, s->count * sizeof *state) : memset(state, 0, s->count * sizeof *state);
}

static bool join(const synchronizer *s, hl_history *into, const hl_history *from) {
    bool changed = false;
    for (uint32_t i = 0; i < s->count; i++) changed |= from[i].bits && hl_merge_history(&into[i], from[i]);
    return changed;
}

/* The bits of an access that stay in a buffer's state. An accumulator's elements are each one thread's. */
static uint32_t lasting(const synchronizer *s, uint32_t index) {
    return hl_is_accumulator(s->buffers[index]) ? HL_MULTIPLYING | (HL_UNTIL_BARRIER & ~HL_UNSHARED)
                                                : ~(uint32_t)HL_ONLY_IN_ACCESS;
}

static hl_op *token_slot(const synchronizer *s, hl_op **variable) {
    if (!*variable) *variable = hl_token_variable(s->unit->k);
    return *variable;
}

static void await(const synchronizer *s, hl_emitter *e, hl_opcode code, hl_op **variable) {
    if (s->places) HL_EMIT(e, code, HAUL_VOID, hl_get(e, token_slot(s, variable)))->marks = HL_MARK_PLACED;
}

/* Waits until the stores from a tile have reached memory, and not only read the tile. */
static void finish_sending(const synchronizer *s, hl_emitter *e, hl_history *state, uint32_t index) {
    if (!(state[index].bits & HL_SENDING)) return;
    await(s, e, HL_WAIT, &s->flights[index].storing);
    state[index].bits = (state[index].bits & ~(HL_STORING | HL_SENDING)) | HL_TILE_READ | HL_EXPOSED;
    for (uint32_t i = 0; i < s->contested[index].count; i++)
        hl_merge_history(&state[s->contested[index].items[i]->index], hl_sent_store(hl_target_has(s->unit->target, HL_HAS_BULK)));
}

/* Waits for those of `kinds` that may be in flight. A wait is the thread's own, so what it ends still needs a barrier. With
 * HL_SENDING, one wait also serves a store that must later be known to have reached memory. */
static void land(const synchronizer *s, hl_emitter *e, hl_history *state, uint32_t index, uint32_t kinds) {
    if (!(state[index].bits & kinds)) return;
    hl_buffer *buffer = s->buffers[index];
    if (kinds & HL_SENDING && s->contested[index].count) finish_sending(s, e, state, index);
    uint32_t *bits = &state[index].bits, pending = *bits & kinds & ~HL_SENDING;
    if (pending & HL_LOADING && s->flights[index].loading) await(s, e, HL_WAIT, &s->flights[index].loading);
    for (uint32_t i = 0; pending & HL_LOADING && s->places && i < s->flights[index].issues.count; i++) {
        const hl_op *issue = s->flights[index].issues.items[i];
        if (hl_role_around(issue->parent) != s->role) continue;
        HL_EMIT(e, HL_MBAR_WAIT, HAUL_VOID, HL_VIEW(e, HL_AT, 0, issue->args[0]->args[0], hl_i32(e, 0)),
                hl_get(e, s->flights[index].phases.items[i]));
    }
    if (pending & HL_STORING) await(s, e, HL_WAIT_READ, &s->flights[index].storing);
    if (pending & HL_MULTIPLYING) await(s, e, HL_WAIT, &s->flights[index].multiplying);
    *bits &= ~pending;
    if (pending & HL_LOADING && buffer->loads_changing_view) *bits |= HL_EXPOSED;
    if (pending && hl_is_in_cells(buffer->root)) *bits |= HL_CELLS_AWAITED;
    if (pending && !hl_is_accumulator(buffer))
        *bits |= HL_TILE_READ | (pending & HL_LOADING && s->flights[index].loading ? HL_TILE_WRITTEN | HL_UNFENCED_WRITE : 0);
}

static void clear_all(const synchronizer *s, hl_history *state, uint32_t bits) {
    for (uint32_t i = 0; i < s->count; i++) state[i].bits &= ~bits;
}

/* A fence that is marked as placed orders only shared memory, which costs far less. */
typedef enum reach { NO_FENCE, SHARED_FENCE, WHOLE_FENCE } reach;

static void fence(const synchronizer *s, hl_emitter *e, reach fences) {
    if (s->places && fences) hl_emit(e, HL_FENCE_PROXY, HAUL_VOID, 0, NULL)->marks = fences == SHARED_FENCE ? HL_MARK_PLACED : 0;
}

static void meet(const synchronizer *s, hl_emitter *e, hl_history *state, reach fences) {
    fence(s, e, fences);
    if (s->places) hl_emit(e, HL_BARRIER, HAUL_VOID, 0, NULL);
    EACH_TOUCHED (i, s, state) state[i].bits &= ~(HL_UNTIL_BARRIER | (fences > hl_is_global(s->buffers[i]) ? HL_UNFENCED : 0));
    if (fences == WHOLE_FENCE) clear_all(s, state, HL_UNFENCED_ELSEWHERE);
}

/* Other blocks are about to be told that the tile ops so far have happened. */
static void finish_for_others(const synchronizer *s, hl_emitter *e, hl_history *state, uint32_t index) {
    if (s->buffers[index]->loads_changing_view) land(s, e, state, index, HL_LOADING);
    finish_sending(s, e, state, index);
}

/* A tile copy that is in flight is known by its tile, and not by its global view. */
static void finish_on_view(const synchronizer *s, hl_emitter *e, hl_history *state, const hl_buffer *view, bool writes) {
    for (uint32_t tile = 0; tile < s->count; tile++) {
        const hl_buffer *buffer = s->buffers[tile];
        if (!(state[tile].bits & (HL_LOADING | HL_SENDING))) continue;
        if (writes && view->is_loaded && state[tile].bits & HL_LOADING && buffer->loads_changing_view) {
            land(s, e, state, tile, HL_LOADING);
            state[view->index].bits |= HL_TILE_READ;
        }
        for (uint32_t i = 0; i < s->contested[tile].count; i++)
            if (s->contested[tile].items[i] == view) finish_sending(s, e, state, tile);
    }
}

static void prepare(const synchronizer *s, hl_emitter *e, hl_history *state, const hl_history *accesses) {
    EACH_TOUCHED (i, s, accesses) {
        const hl_buffer *buffer = s->buffers[i];
        uint32_t bits = accesses[i].bits;
        bool writes = bits & (HL_CHANGED | HL_COPY_WRITES | HL_HANDS_OVER);
        if (bits & HL_RELEASES) finish_for_others(s, e, state, i);
        if (!writes && !(bits & (HL_UNSHARED | HL_BY_COPIES | HL_CHAINS))) continue;
        if (hl_is_global(buffer)) finish_on_view(s, e, state, buffer, writes);
        land(s, e, state, i, HL_LOADING | (writes ? HL_STORING | HL_SENDING | HL_MULTIPLYING : 0));
    }
    bool meets = false;
    reach fences = NO_FENCE;
    EACH_TOUCHED (i, s, accesses) {
        uint32_t conflicts = hl_conflicts_of(accesses[i], state[i]);
        meets |= conflicts != 0;
        if (conflicts & HL_UNFENCED_ELSEWHERE) fences = WHOLE_FENCE;
        if (conflicts & HL_UNFENCED) fences = hl_is_global(s->buffers[i]) ? WHOLE_FENCE : fences ? fences : SHARED_FENCE;
    }
    if (meets) meet(s, e, state, fences);
}

static void record(const synchronizer *s, hl_history *state, const hl_history *accesses) {
    EACH_TOUCHED (i, s, accesses) {
        hl_history access = accesses[i];
        /* What is in flight is nobody's yet; and an mbarrier hands its data to every thread that waits. */
        if (access.bits & (HL_LOADING | HL_STORING | HL_MULTIPLYING) && !(access.bits & HL_UNFENCED_WRITE))
            access.bits &= ~(HL_TILE_READ | HL_TILE_WRITTEN);
        access.bits &= lasting(s, i);
        hl_merge_history(&state[i], access);
        if (accesses[i].bits & HL_AWAITS) state[i] = hl_with_copies_ended(state[i]);
    }
}

static void drain(const synchronizer *s, hl_emitter *e, hl_history *state) {
    for (uint32_t i = 0; i < s->count; i++) land(s, e, state, i, HL_LOADING | HL_STORING | HL_MULTIPLYING);
}

/* Without a producer the block meets before a slot is filled again. */
static void turn_ring(const synchronizer *s, hl_emitter *e, hl_history *state, const hl_op *op) {
    bool leaves = op->code != HL_FREE_SLOT, frees = op->code != HL_LEAVE_SLOT, fences = false;
    bool meets = frees && !buffer_of(s, op->args[0])->ring->attr[0];
    bool follows_writes = op->code == HL_FREE_SLOT && op->attr[0], engine_reads_them = false;
    for (uint32_t i = 0; follows_writes && i < s->count; i++) finish_sending(s, e, state, i);
    /* This barrier can then also free the arrays that tiles were stored from. */
    for (uint32_t i = 0; meets && i < s->count; i++) land(s, e, state, i, HL_STORING | HL_SENDING);
    for (uint32_t i = 0; i < op->argc; i++) {
        const hl_buffer *buffer = buffer_of(s, op->args[i]);
        in_flight *flight = &s->flights[buffer->index];
        hl_history *h = &state[buffer->index];
        land(s, e, state, buffer->index, HL_LOADING | HL_STORING | (leaves && frees ? HL_MULTIPLYING : 0));
        if (!frees && s->places) hl_set(e, token_slot(s, &flight->multiplied), hl_get(e, token_slot(s, &flight->multiplying)));
        if (frees && flight->multiplied) await(s, e, HL_WAIT, &flight->multiplied);
        fences |=
            frees && ((buffer->engine_fills && h->bits & HL_UNFENCED) || (buffer->threads_fill && buffer->feeds_async_product));
        engine_reads_them |= follows_writes && buffer->engine_fills;
        if (leaves) h->bits &= ~(HL_UNSHARED | HL_MULTIPLYING);
    }
    if (meets) meet(s, e, state, engine_reads_them ? WHOLE_FENCE : fences ? SHARED_FENCE : NO_FENCE);
    else if (fences) fence(s, e, SHARED_FENCE);
    for (uint32_t i = 0; frees && i < op->argc; i++) {
        const hl_buffer *buffer = buffer_of(s, op->args[i]);
        uint32_t *bits = &state[buffer->index].bits;
        for (uint32_t other = 0; leaves && buffer->threads_fetch_changing_view && other < s->count; other++)
            state[other].bits |= HL_UNFENCED_ELSEWHERE;
        if (leaves && fences) *bits &= ~HL_UNFENCED;
        /* What threads put into the ring has only now landed. It was fenced just now if the products read it. */
        if (buffer->threads_fill && !buffer->feeds_async_product) *bits |= HL_UNFENCED_WRITE;
    }
}

/* A ring's last fills leave no trace in its history, so the block always meets after one. */
static void reuse(const synchronizer *s, hl_emitter *e, hl_history *state, const hl_op *op) {
    bool meets = false, fences = false;
    for (uint32_t i = 1; i < op->argc; i++) {
        const hl_buffer *old = buffer_of(s, op->args[i]);
        land(s, e, state, old->index, HL_LOADING | HL_STORING | HL_MULTIPLYING);
        meets |= old->ring || state[old->index].bits & HL_UNSHARED;
        fences |= buffer_of(s, op->args[0])->engine_fills && (old->threads_fill || state[old->index].bits & HL_UNFENCED);
    }
    if (meets || fences) meet(s, e, state, fences ? SHARED_FENCE : NO_FENCE);
}

static bool is_uniform(const synchronizer *s, const hl_op *op) {
    return op->id >= s->facts->known_ops || hl_control_of(s->facts, op) == HL_SAME_IN_BLOCK;
}

static void follow_region(synchronizer *s, hl_history *state, const hl_region *region);

static void follow_trip(synchronizer *s, hl_history *state, const hl_op *loop) {
    follow_region(s, state, loop->regions);
    join(s, state, s->continues);
    for (uint32_t i = 0; i < s->count; i++)
        if (state[i].owner || state[i].copy_owner) hl_forget_trips(&state[i], loop);
}

static void follow_loop(synchronizer *s, hl_history *state, const hl_op *loop, const hl_history *inside) {
    synchronizer outer = *s;
    s->breaks = new_state(s, NULL);
    s->continues = new_state(s, NULL);
    s->places = false;
    hl_history *head = new_state(s, state), *end = new_state(s, state);
    /* Trial runs multiply with depth, so deep down a loop assumes that anything in it has just happened. */
    bool changed = ++s->loop_depth <= MAX_EXACT_DEPTH;
    for (uint32_t i = 0; !changed && i < s->count; i++)
        if (inside[i].bits)
            head[i] = (hl_history){.bits = head[i].bits | ((inside[i].bits | HL_UNSHARED | HL_UNFENCED) & lasting(s, i))};
    while (changed) {
        memcpy(end, head, s->count * sizeof *end);
        follow_trip(s, end, loop);
        changed = join(s, head, end);
    }
    s->places = outer.places;
    memcpy(end, head, s->count * sizeof *end);
    follow_trip(s, end, loop);
    if (loop->code == HL_LOOP || loop->marks & HL_MARK_IN_RANGE) clear_all(s, state, UINT32_MAX);
    if (loop->code == HL_FOR) join(s, state, end);
    join(s, state, s->breaks);
    *s = outer;
}

typedef struct contents {
    hl_history *accesses;
    bool is_uniform, has_tile_op, has_jump, has_return;
} contents;

static contents contents_of(synchronizer *s, const hl_op *construct) {
    contents c = {new_state(s, NULL), !hl_is_kept_whole(construct), false, false, false};
    for (uint32_t r = 0; r < hl_region_count(construct); r++)
        HL_WALK (op, &construct->regions[r]) {
            hl_add_accesses(&s->accesses, op, c.accesses);
            c.is_uniform &= op->prev || op->parent->owner != construct || is_uniform(s, op);
            c.has_tile_op |= hl_effects(op) & HL_IS_BLOCKWIDE || op->code == HL_BARRIER;
            c.has_jump |= (op->code == HL_BREAK || op->code == HL_CONTINUE) &&
                          !hl_region_within(hl_loop_around(op->parent)->parent, &construct->regions[r]) &&
                          hl_loop_around(op->parent) != construct;
            c.has_return |= op->code == HL_RETURN;
        }
    EACH_TOUCHED (i, s, c.accesses) hl_forget_trips(&c.accesses[i], construct);
    return c;
}

/* After a return that only some threads take the block can never meet again, so whatever comes later must be ready now. */
static void prepare_for_return(synchronizer *s, hl_emitter *e, hl_history *state, const hl_op *first) {
    hl_history *later = new_state(s, NULL);
    for (const hl_op *op = first; op; op = hl_walk_next(op, &e->k->body)) hl_add_accesses(&s->accesses, op, later);
    drain(s, e, state);
    prepare(s, e, state, later);
}

/* Whether a construct's own accesses to a buffer may need a barrier or a wait between them. */
static bool conflicts_within(const contents *c, const hl_buffer *buffer, hl_history before) {
    hl_history access = c->accesses[buffer->index], left = access;
    if (access.bits & HL_AWAITS) {
        hl_merge_history(&left, (hl_history){.bits = before.bits & HL_BY_COPIES, .copy_owner = before.copy_owner});
        left = hl_with_copies_ended(left);
    }
    return access.bits & HL_CHAINS || hl_conflicts_of(access, left) ||
           (c->has_tile_op && (access.bits & (HL_CHANGED | HL_COPY_WRITES) || buffer->ring));
}

static bool loses_threads(const synchronizer *s, const hl_region *region) {
    HL_WALK (op, region)
        if (op->code == HL_RETURN && !is_uniform(s, op)) return true;
    return false;
}

/* If one arm loses threads, the end of the other is the last place where the block can meet. */
/* A branch that edits an operand of wgmma pays for the fence itself, so that the trips that skip it need none. */
static void fence_operands(const synchronizer *s, hl_op *branch, hl_history *taken, const hl_history *skipped) {
    hl_emitter end = hl_inside(branch, 0);
    for (uint32_t i = 0; i < s->count; i++)
        if (s->buffers[i]->feeds_async_product && taken[i].bits & ~skipped[i].bits & HL_UNFENCED_WRITE)
            meet(s, &end, taken, SHARED_FENCE);
}

static void follow_if(synchronizer *s, hl_history *state, hl_op *op, bool has_return) {
    hl_history *states[] = {state, new_state(s, state)};
    const hl_op *last = op;
    while (!last->next && last->parent->owner) last = last->parent->owner;
    bool loses[] = {has_return && loses_threads(s, &op->regions[0]), has_return && loses_threads(s, &op->regions[1])};
    for (uint32_t i = 0; i < 2; i++) {
        follow_region(s, states[i], &op->regions[i]);
        hl_emitter end = hl_inside(op, i);
        if (!loses[i] && loses[!i] && !hl_region_jumps(&op->regions[i])) prepare_for_return(s, &end, states[i], last->next);
    }
    if (!has_return && !op->regions[1].first && !hl_region_jumps(op->regions)) fence_operands(s, op, states[0], states[1]);
    join(s, state, states[1]);
}

static void follow_construct(synchronizer *s, hl_emitter *e, hl_history *state, hl_op *op) {
    contents c = contents_of(s, op);
    bool has_conflict = s->role && (hl_signals_others(s->facts, op) || hl_awaits_others(s->facts, op));
    hl_history *ahead = new_state(s, c.accesses);
    for (uint32_t i = 0; c.is_uniform && i < s->count; i++) {
        if (!c.accesses[i].bits && !s->buffers[i]->ring) continue;
        bool conflicts = conflicts_within(&c, s->buffers[i], state[i]);
        has_conflict |= conflicts;
        /* The rest are made ready once, before it. So is tensor memory that only its products use. */
        bool only_adds = hl_is_in_cells(s->buffers[i]->root) && !(ahead[i].bits & HL_CELLS_TOUCHED);
        if (conflicts) ahead[i].bits &= only_adds ? HL_CHAINS : 0;
    }
    if (!c.is_uniform && c.has_return) prepare_for_return(s, e, state, op);
    prepare(s, e, state, ahead);
    if (!c.is_uniform || !(has_conflict || c.has_tile_op || c.has_return)) {
        record(s, state, c.accesses);
        if (c.has_jump) join(s, s->breaks, state);
        if (c.has_jump) join(s, s->continues, state);
    } else if (hl_is_loop(op)) {
        follow_loop(s, state, op, c.accesses);
    } else {
        follow_if(s, state, op, c.has_return);
    }
}

enum { IN_FLIGHT = HL_LOADING | HL_STORING | HL_SENDING | HL_MULTIPLYING };

/* A role leaves nothing in flight. What it has done is in order among its own threads alone. */
static void follow_role(const synchronizer *s, const hl_history *before, hl_op *role) {
    synchronizer inside = *s;
    inside.role = role;
    hl_history *state = new_state(s, before);
    clear_all(s, state, IN_FLIGHT | HL_UNTIL_BARRIER);
    follow_region(&inside, state, role->regions);
    hl_emitter end = hl_inside(role, 0);
    for (uint32_t i = 0; i < s->count; i++) finish_sending(&inside, &end, state, i);
    drain(&inside, &end, state);
}

/* Returns the last of the roles that run beside `first`. */
static hl_op *follow_roles(synchronizer *s, hl_emitter *e, hl_history *state, hl_op *first) {
    hl_op *last = hl_last_role_beside(&s->accesses, first), *next = hl_role_after(last);
    hl_history *accesses = new_state(s, NULL);
    bool prefetches = false;
    for (hl_op *role = first; role != next; role = hl_role_after(role)) {
        join(s, accesses, contents_of(s, role).accesses);
        prefetches |= hl_prefetches_changing_view(role);
    }
    for (uint32_t i = 0; i < s->count; i++) accesses[i].owner = NULL; /* each team has a leader of its own */
    for (uint32_t i = 0; prefetches && i < s->count; i++) finish_sending(s, e, state, i);
    if (prefetches) meet(s, e, state, WHOLE_FENCE);
    prepare(s, e, state, accesses);
    for (hl_op *role = first; role != next; role = hl_role_after(role)) follow_role(s, state, role);
    clear_all(s, accesses, IN_FLIGHT);
    record(s, state, accesses);
    hl_emitter after = hl_after(last);
    if (prefetches) meet(s, &after, state, WHOLE_FENCE);
    return last;
}

/* Before a signal, all that the role has done so far must be there for others to see, by any proxy. */
static void hand_over(const synchronizer *s, hl_emitter *e, hl_history *state) {
    bool meets = false;
    reach fences = NO_FENCE;
    for (uint32_t i = 0; i < s->count; i++) {
        if (!hl_is_accumulator(s->buffers[i])) land(s, e, state, i, IN_FLIGHT);
    }
    for (uint32_t i = 0; i < s->count; i++) {
        if (hl_is_accumulator(s->buffers[i])) continue;
        meets |= state[i].bits & HL_UNSHARED;
        if (state[i].bits & HL_UNFENCED && hl_target_has(s->unit->target, HL_HAS_BULK))
            fences = (reach)hl_max(fences, hl_is_global(s->buffers[i]) ? WHOLE_FENCE : SHARED_FENCE);
    }
    if (meets || fences) meet(s, e, state, fences);
}

/* A tile's first piece has waited for whatever the view needed, and its pieces never meet. */
static const hl_history *without_view(const synchronizer *s, const hl_history *accesses, const hl_op *store) {
    hl_history *rest = new_state(s, accesses);
    const hl_buffer *view = buffer_of(s, store->args[0]);
    if (view) rest[view->index] = (hl_history){0};
    return rest;
}

static bool is_taken_together(const synchronizer *s, const hl_op *op) {
    for (uint32_t i = 0; i < hl_region_count(op); i++)
        if (op->regions[i].first) return !hl_is_kept_whole(op) && is_uniform(s, op->regions[i].first);
    return false;
}

/* A wait of some of a role's threads serves them all. */
static void order_signals(const synchronizer *s, hl_emitter *e, hl_history *state, hl_op *op) {
    if (is_taken_together(s, op)) return;
    if (hl_signals_others(s->facts, op)) hand_over(s, e, state);
    hl_emitter after = hl_after(op);
    if (s->places && hl_region_count(op) && hl_awaits_others(s->facts, op)) hl_emit(&after, HL_BARRIER, HAUL_VOID, 0, NULL);
}

static void follow_region(synchronizer *s, hl_history *state, const hl_region *region) {
    hl_history *accesses = new_state(s, NULL);
    uint32_t taken = s->states->taken;
    for (hl_op *op = region->first; op; op = op->next) {
        if (hl_is_pure(op)) continue;
        s->states->taken = taken;
        if (!is_uniform(s, op) && hl_is_tile_copy(op))
            hl_reject(op, HAUL_ERROR_INTERNAL, "only some threads reach it, so no wait can be placed for it");
        if (!is_uniform(s, op)) continue;
        hl_emitter e = hl_before(op);
        if (s->role) order_signals(s, &e, state, op);
        if (hl_is_role(op)) {
            op = follow_roles(s, &e, state, op);
        } else if (hl_region_count(op)) {
            follow_construct(s, &e, state, op);
        } else if (hl_effects(op) & HL_IS_ENDS_REGION) {
            if (op->code == HL_RETURN) drain(s, &e, state);
            else join(s, op->code == HL_BREAK ? s->breaks : s->continues, state);
            clear_all(s, state, UINT32_MAX);
        } else if (op->code == HL_LEAVE_SLOT || op->code == HL_FREE_SLOT || op->code == HL_TURN_RING) {
            turn_ring(s, &e, state, op);
        } else if (op->code == HL_REUSE) {
            reuse(s, &e, state, op);
        } else if (op->code == HL_END_PRODUCTS && !op->argc) {
            for (uint32_t i = 0; i < s->count; i++) land(s, &e, state, i, HL_MULTIPLYING);
        } else if (op->code == HL_BARRIER) {
            clear_all(s, state, HL_UNTIL_BARRIER);
        } else if (op->code != HL_GET && op->code != HL_SET && op->code != HL_VAR) {
            memset(accesses, 0, s->count * sizeof *accesses);
            hl_add_accesses(&s->accesses, op, accesses);
            prepare(s, &e, state, op->marks & HL_MARK_NEXT_PIECE ? without_view(s, accesses, op) : accesses);
            record(s, state, accesses);
        }
    }
}

/* Keeps what a later wait needs of an asynchronous op in variables of its buffers. */
static void remember(const synchronizer *s, hl_op *op) {
    hl_emitter e = hl_after(op);
    if (op->code == HL_ISSUE) {
        in_flight *flight = &s->flights[buffer_of(s, op->args[2]->args[0])->index];
        uint32_t at = 0; /* the bodies of a split loop share an mbarrier */
        while (at < flight->issues.count && flight->issues.items[at]->args[0]->args[0] != op->args[0]->args[0]) at++;
        if (at == flight->issues.count) {
            HL_PUSH(s->facts->arena, flight->issues, op);
            HL_PUSH(s->facts->arena, flight->phases, hl_kernel_variable(e.k, hl_i32(&e, 1))); /* passes until the first load */
        }
        hl_set(&e, flight->phases.items[at], hl_binary_int(&e, HL_XOR, hl_get(&e, flight->phases.items[at]), 1));
    } else if (hl_is_tile_store(op)) {
        hl_set(&e, token_slot(s, &s->flights[buffer_of(s, op->args[1])->index].storing), op);
    } else if (op->code == HL_MMA) {
        for (uint32_t i = 0; i < op->argc; i++)
            if (op->args[i]->view) hl_set(&e, token_slot(s, &s->flights[buffer_of(s, op->args[i])->index].multiplying), op);
    } else if (!(op->copy->engine & HL_MBARRIER_ENGINES)) {
        hl_set(&e, token_slot(s, &s->flights[buffer_of(s, op->args[0])->index].loading), op);
    }
}

void hl_synchronize(hl_unit *unit) {
    haul_kernel *k = unit->k;
    hl_facts facts = hl_unit_facts(unit);
    synchronizer s = {.unit = unit,
                      .facts = &facts,
                      .accesses = hl_find_accesses(&facts),
                      .places = true,
                      .states = HL_NEW(&unit->scratch, state_stack, 1)};
    s.buffers = s.accesses.buffers.list.items;
    s.count = s.accesses.buffers.list.count;
    s.flights = HL_NEW(&unit->scratch, in_flight, s.count);
    s.contested = hl_find_lone_accesses(&s.accesses);
    HL_WALK (op, &k->body)
        if (op->marks & HL_MARK_ASYNC || (op->code == HL_ISSUE && op->args[2]->code != HL_FILL)) remember(&s, op);
    hl_history *state = new_state(&s, NULL);
    follow_region(&s, state, &k->body);
    hl_emitter end = {k, &k->body, NULL, k->body.last->loc};
    if (!hl_region_jumps(&k->body)) drain(&s, &end, state);
    HL_WALK (op, &k->body) op->marks &= ~(uint32_t)HL_MARK_WHOLE;
}
