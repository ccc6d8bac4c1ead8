/* The part of a region that a value depends on. A pipeline runs it early, or in another warp, so it must be free of effects and
 * must not read what the rest of the region writes. */
#include "pass/tile/tile.h"

static bool may_alias(const hl_view *a, const hl_view *b) {
    if (a->root == b->root) return true;
    if (a->space == HL_SPACE_SHARED || b->space == HL_SPACE_SHARED || a->space == HL_SPACE_LOCAL || b->space == HL_SPACE_LOCAL ||
        a->space == HL_SPACE_ACCUMULATOR || b->space == HL_SPACE_ACCUMULATOR)
        return false;
    /* A launch keeps written parameters apart. Nothing checks a view_at, so there the declared access is the promise. */
    if (a->root->code == HL_PARAM && b->root->code == HL_PARAM) return a->access & b->access & HAUL_MAY_OVERLAP;
    return a->access & b->access & HAUL_WRITE;
}

const hl_op *hl_writer_of(const hl_region *scope, const hl_op *view) {
    HL_WALK (op, scope) {
        if (!(hl_effects(op) & HL_IS_WRITES)) continue;
        if (op->code == HL_ASM || op->code == HL_INTRINSIC
                ? view->view->access & HAUL_WRITE
                : op->argc && op->args[0]->view && may_alias(view->view, op->args[0]->view))
            return op;
    }
    return NULL;
}

static const char *objection_to(hl_tiler *t, const hl_region *scope, const hl_op *op) {
    if (op->code == HL_LOAD && op->args[0]->view->space != HL_SPACE_GLOBAL) return "it reads memory of the block or the thread";
    if (op->code == HL_LOAD) {
        const hl_op *writer = hl_writer_of(scope, op->args[0]);
        if (!writer) return NULL;
        return hl_arena_format(t->arena, "it reads %s, which the %s at %s may write", hl_describe(op->args[0]),
                               hl_op_name(writer), hl_describe_loc(op->kernel, writer->loc, op->loc));
    }
    if (op->code == HL_THREAD_ID || op->code == HL_WARP_ID || op->code == HL_LANE_ID) return "it differs between threads";
    bool is_control = op->code == HL_VAR || op->code == HL_GET || op->code == HL_SET || hl_region_count(op) ||
                      hl_effects(op) & HL_IS_ENDS_REGION;
    return is_control || hl_is_pure(op) ? NULL : "it has an effect, or involves other threads";
}

typedef struct slicer {
    hl_tiler *t;
    const hl_region *scope;
    bool *wanted;
    hl_op_list work;
} slicer;

static void want(slicer *s, hl_op *op) {
    bool inside = op && op->parent && hl_region_within(op->parent, s->scope);
    if (!op || (!inside && op->code != HL_VAR) || s->wanted[op->id]) return;
    s->wanted[op->id] = true;
    HL_PUSH(s->t->arena, s->work, op);
}

static bool steers(const hl_op *op, const hl_op *steered) {
    if (steered->code == HL_VAR) return op->code == HL_SET && op->args[0] == steered;
    return (op->code == HL_BREAK || op->code == HL_CONTINUE) && hl_loop_around(op->parent) == steered;
}

const hl_op *hl_slice(hl_tiler *t, const hl_region *scope, hl_op *op, bool *wanted, const char **out_reason) {
    slicer s = {t, scope, wanted, {0}};
    want(&s, op);
    while (s.work.count) {
        hl_op *needed = s.work.items[--s.work.count];
        bool inside = hl_region_within(needed->parent, scope);
        *out_reason = hl_is_tile_load(needed) ? NULL : objection_to(t, scope, needed);
        if (*out_reason) return needed;
        for (uint32_t i = hl_is_tile_load(needed); inside && i < needed->argc; i++) want(&s, needed->args[i]);
        if (inside) want(&s, needed->parent->owner);
        if (needed->code != HL_VAR && !hl_is_loop(needed)) continue;
        const hl_region *searched = needed->code == HL_VAR ? scope : needed->regions;
        HL_WALK (other, searched)
            if (steers(other, needed)) want(&s, other);
    }
    return NULL;
}
