/* The part of a region that a value depends on. A pipeline runs it early, or in another warp, so it must be free of effects and
 * must not read what the rest of the region writes. */
#include "analysis/slice.h"
#include "analysis/aliases.h"
#include "ir/tile_copy.h"

#include <string.h>

static const char *objection_to(hl_arena *arena, const hl_region *scope, const hl_op *op) {
    if (op->code == HL_LOAD && op->args[0]->view->space != HL_SPACE_GLOBAL) return "it reads memory of the block or the thread";
    if (op->code == HL_LOAD) return hl_what_changes(arena, NULL, scope, op->args[0], op);
    if (op->code == HL_THREAD_ID || op->code == HL_WARP_ID || op->code == HL_LANE_ID) return "it differs between threads";
    bool is_control = op->code == HL_VAR || op->code == HL_GET || op->code == HL_SET || hl_region_count(op) ||
                      hl_effects(op) & HL_IS_ENDS_REGION;
    bool is_for_any_thread = op->code == HL_WAIT_PREVIOUS || op->code == HL_TAKE_BLOCK || op->code == HL_TAKEN_BLOCK;
    return is_control || hl_is_pure(op) || is_for_any_thread ? NULL : "it has an effect, or involves other threads";
}

typedef struct slicer {
    hl_arena *arena;
    const hl_region *scope;
    const hl_op *flattened; /* the loop whose trip is sliced, or NULL */
    bool *wanted;
    hl_op_list work;
} slicer;

static void want(slicer *s, hl_op *op) {
    bool inside = op && op->parent && hl_region_within(op->parent, s->scope);
    if (!op || (!inside && op->code != HL_VAR) || s->wanted[op->id]) return;
    s->wanted[op->id] = true;
    HL_PUSH(s->arena, s->work, op);
}

static bool steers(const hl_op *op, const hl_op *steered) {
    if (steered->code == HL_VAR) return op->code == HL_SET && op->args[0] == steered;
    return (op->code == HL_BREAK || op->code == HL_CONTINUE) && hl_loop_around(op->parent) == steered;
}

/* In a flattened trip, any op runs whichever way the branches go, but for an assignment or a jump. */
static void want_control(slicer *s, const hl_op *op) {
    if (!s->flattened) {
        want(s, op->parent->owner);
        return;
    }
    hl_op *first = s->scope->first;
    const hl_region *top = op->code == HL_SET                                ? op->args[0]->parent
                           : op->code == HL_BREAK || op->code == HL_CONTINUE ? hl_loop_around(op->parent)->regions
                           : op->code == HL_RETURN                           ? s->scope
                                                                             : op->parent;
    bool is_steered = top != op->parent || hl_effects(op) & HL_IS_ENDS_REGION, outlasts_trip = hl_region_within(s->scope, top);
    for (const hl_region *region = op->parent; region != s->scope; region = region->owner->parent) {
        if ((region != top && hl_region_within(region, top)) || hl_loop_around(region) != s->flattened) want(s, region->owner);
    }
    for (hl_op *other = first; is_steered && outlasts_trip && other != op; other = hl_walk_next(other, s->scope))
        if (hl_continues_loop(other, s->flattened)) want(s, other);
}

static const hl_op *slice(slicer s, hl_op *op, const char **out_reason) {
    const hl_region *scope = s.scope;
    want(&s, op);
    while (s.work.count) {
        hl_op *needed = s.work.items[--s.work.count];
        bool inside = hl_region_within(needed->parent, scope);
        *out_reason = hl_is_tile_load(needed) ? NULL : objection_to(s.arena, scope, needed);
        if (*out_reason) return needed;
        for (uint32_t i = hl_is_tile_load(needed); inside && i < needed->argc; i++) want(&s, needed->args[i]);
        if (inside) want_control(&s, needed);
        if (needed->code != HL_VAR && !hl_is_loop(needed)) continue;
        const hl_region *searched = needed->code == HL_VAR ? scope : needed->regions;
        HL_WALK (other, searched)
            if (steers(other, needed)) want(&s, other);
    }
    return NULL;
}

const hl_op *hl_slice(hl_arena *arena, const hl_region *scope, hl_op *op, bool *wanted, const char **out_reason) {
    return slice((slicer){arena, scope, NULL, wanted, {0}}, op, out_reason);
}

/* Adds a branch or a jump to the slice, if it can be known early. */
static bool foresee(slicer s, hl_op *op, bool *trial) {
    bool *wanted = s.wanted;
    const char *reason;
    size_t size = op->kernel->op_count * sizeof *wanted;
    s.wanted = memcpy(trial, wanted, size);
    if (hl_loop_around(op->parent) != s.flattened || slice(s, op, &reason)) return false;
    memcpy(wanted, trial, size);
    return true;
}

hl_foresight hl_slice_ahead(hl_arena *arena, hl_op *load, bool *wanted) {
    const hl_op *loop = hl_loop_around(load->parent);
    slicer s = {arena, loop->regions, loop, wanted, {0}};
    hl_foresight found = {0};
    found.culprit = slice(s, load, &found.reason);
    bool is_before = true, *trial = HL_NEW(arena, bool, load->kernel->op_count);
    for (hl_op *op = loop->regions->first; op && !found.culprit; op = hl_walk_next(op, loop->regions)) {
        is_before &= op != load;
        bool holds = op->code == HL_IF &&
                     (hl_region_within(load->parent, &op->regions[0]) || hl_region_within(load->parent, &op->regions[1]));
        bool decides = holds || hl_leaves_loop(op, loop) || (is_before && hl_continues_loop(op, loop));
        if (decides && !wanted[op->id] && !foresee(s, op, trial)) found.guessed = op;
    }
    return found;
}

hl_op *hl_turn_of(hl_op *load) {
    if (load->copy->by_producer) return load;
    const hl_op *loop = hl_loop_around(load->parent);
    hl_op *op = loop->regions->first;
    while (op != load && !hl_continues_loop(op, loop)) op = hl_walk_next(op, loop->regions);
    while (op->parent != loop->regions) op = op->parent->owner;
    return op;
}

const hl_op *hl_slice_returns(hl_arena *arena, const hl_op *loop, bool *wanted, const char **out_reason) {
    const hl_region *body = &loop->kernel->body;
    const hl_op *outermost = loop, *culprit = NULL;
    while (outermost->parent->owner) outermost = outermost->parent->owner;
    for (hl_op *op = body->first; op && op != outermost->next && !culprit; op = hl_walk_next(op, body)) {
        while (hl_is_producer(op)) op = op->next;
        if (op->code == HL_RETURN || op->code == HL_WAIT_PREVIOUS) culprit = hl_slice(arena, body, op, wanted, out_reason);
    }
    return culprit;
}
