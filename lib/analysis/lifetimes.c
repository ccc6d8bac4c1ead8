/* An array lives from the first statement that touches it to the last, in the innermost region that holds them all. Inside a loop
 * it lives for the whole loop, unless each trip overwrites all of it before anything reads it. A producer's fills stand at the
 * top of the kernel, so their ring lives from there on. What a role touches lives through all the roles beside it. */
#include "analysis/lifetimes.h"

#include "analysis/side_by_side.h"

typedef struct uses {
    hl_op *first, *last;
    const hl_op *opening; /* the first that concerns its contents, which a ring's work on other slots does not */
    bool carries;         /* what it held before `opening` may be read */
    bool escapes;         /* an access may go on after its op, and haul does not know until when */
} uses;

static bool overwrites(const hl_op *op, uint32_t index, const hl_buffer *buffer) {
    if (op->code == HL_TURN_RING || op->code == HL_LEAVE_SLOT) return true;
    return index == 0 && op->args[0] == buffer->root && (hl_effects(op) & HL_IS_TILE) == HL_IS_TILE;
}

static void add_use(uses *u, hl_op *op, uint32_t index, const hl_buffer *buffer) {
    if (!u->first) u->first = op;
    u->last = op;
    if (op->code == HL_FILL || op->code == HL_FREE_SLOT) return;
    u->escapes |= hl_effects(op) & HL_IS_ASYNC || hl_is_escape(op);
    u->carries |= u->opening ? !hl_region_within(op->parent, u->opening->parent) : !overwrites(op, index, buffer);
    if (!u->opening) u->opening = op;
}

static hl_op *statement_in(const hl_region *region, hl_op *op) {
    while (op->parent != region) op = op->parent->owner;
    return op;
}

static bool holds_users_loop(const hl_region *region) {
    HL_WALK (op, region)
        if (hl_is_loop(op) && !(op->marks & HL_MARK_PLACED) && !hl_is_element_loop(op)) return true;
    return false;
}

static const hl_region *home_of(const hl_facts *facts, const uses *u, hl_turns_within within) {
    const hl_region *home = u->first->parent;
    while (!hl_region_within(u->last->parent, home)) home = home->owner->parent;
    for (const hl_region *region = home; region->owner; region = region->owner->parent) {
        const hl_op *construct = region->owner;
        bool takes_turns = within == HL_ANY_LOOP || (within == HL_OUTER_LOOPS && holds_users_loop(region));
        bool repeats = hl_is_loop(construct) && (!takes_turns || u->carries || hl_is_element_loop(construct));
        if (repeats || hl_control_of(facts, region->first) != HL_SAME_IN_BLOCK) home = construct->parent;
    }
    return home;
}

static hl_span span_of(const uses *u, const hl_region *home, const uint32_t *begins, const uint32_t *ends) {
    hl_op *first = statement_in(home, u->first), *last = statement_in(home, u->last);
    while (hl_is_role(first) && hl_role_before(first)) first = hl_role_before(first);
    while (hl_is_role(last) && hl_role_after(last)) last = hl_role_after(last);
    hl_span span = {first, begins[first->id], ends[last->id], begins[first->id]};
    for (const hl_op *loop = hl_loop_around(home); loop; loop = hl_loop_around(loop->parent)) span.horizon = ends[loop->id];
    return span;
}

hl_lifetime *hl_find_lifetimes(const hl_facts *facts, const hl_buffers *buffers, hl_turns_within within) {
    uses *all = HL_NEW(facts->arena, uses, buffers->list.count);
    uint32_t *begins = HL_NEW(facts->arena, uint32_t, buffers->ids), *ends = HL_NEW(facts->arena, uint32_t, buffers->ids);
    uint32_t position = 0;
    HL_WALK (op, &facts->k->body) {
        begins[op->id] = ++position;
        for (const hl_op *around = op; around; around = around->parent->owner) ends[around->id] = position;
        bool is_lent = hl_uses_tensor_memory(op) && op->marks & HL_MARK_PLACED; /* until a `reclaim` */
        for (uint32_t i = 0; !hl_is_pure(op) && op->code != HL_RING && !is_lent && i < op->argc; i++) {
            const hl_buffer *buffer = hl_buffer_of(buffers, op->args[i]);
            if (buffer) add_use(&all[buffer->index], op, i, buffer);
        }
    }
    hl_lifetime *lifetimes = HL_NEW(facts->arena, hl_lifetime, buffers->list.count);
    for (uint32_t i = 0; i < buffers->list.count; i++) {
        const hl_buffer *buffer = buffers->list.items[i];
        const uses *u = &all[i];
        if (buffer->root->code != HL_SHARED || !buffer->is_tile || buffer->is_open_to_assembly || buffer->is_open_to_peers ||
            u->escapes)
            continue;
        const hl_region *home = home_of(facts, u, within);
        if (hl_control_of(facts, statement_in(home, u->first)) != HL_SAME_IN_BLOCK) continue;
        const hl_op *role = hl_role_around(home);
        hl_span span = span_of(u, home, begins, ends);
        lifetimes[i] = (hl_lifetime){role ? span_of(u, role->parent, begins, ends) : span, role, span};
    }
    return lifetimes;
}
