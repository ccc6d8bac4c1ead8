#include "analysis/aliases.h"

#include "analysis/access.h"

#include "haul/sync.h"

static bool is_in_block(const hl_view *view) {
    return hl_is_in_shared(view) || view->space == HL_SPACE_LOCAL || view->space == HL_SPACE_ACCUMULATOR ||
           view->space == HL_SPACE_TENSOR_MEMORY;
}

bool hl_may_alias(const hl_view *a, const hl_view *b) {
    if (a->root == b->root) return true;
    if (is_in_block(a) || is_in_block(b)) return false;
    /* A launch keeps written parameters apart. Nothing checks a view_at, so there the declared access is the promise. */
    if (a->root->code == HL_PARAM && b->root->code == HL_PARAM) return a->access & b->access & HAUL_MAY_OVERLAP;
    return hl_may_change(a) && hl_may_change(b);
}

bool hl_may_change(const hl_view *view) { return view->access & (HAUL_WRITE | HAUL_MAY_OVERLAP); }

static bool orders_blocks(const hl_op *op, haul_order half) {
    bool is_atomic = op->code == HL_ATOMIC;
    if (!is_atomic && op->code != HL_ATOMIC_CAS && op->code != HL_ATOMIC_LOAD && op->code != HL_ATOMIC_STORE &&
        op->code != HL_FENCE)
        return false;
    int64_t order = op->attr[is_atomic], scope = op->attr[is_atomic + 1];
    return scope != HAUL_SCOPE_BLOCK && (order == half || order == HAUL_ACQ_REL || order == HAUL_SEQ_CST);
}

bool hl_releases(const hl_op *op) {
    if (hl_is_escape(op)) return hl_effects(op) & HL_IS_WRITES;
    bool is_remote = op->code == HL_MBAR_ARRIVE_REMOTE || (op->code == HL_MBAR_ARRIVE && hl_is_on_peer(op));
    return op->code == HL_CLUSTER_ARRIVE || is_remote || orders_blocks(op, HAUL_RELEASE);
}

bool hl_acquires(const hl_op *op) {
    if (hl_is_escape(op)) return hl_effects(op) & HL_IS_READS;
    bool sees_phase =
        op->code == HL_MBAR_WAIT || op->code == HL_MBAR_WAIT_STATE || op->code == HL_MBAR_TEST || op->code == HL_MBAR_TEST_STATE;
    return op->code == HL_CLUSTER_WAIT || (sees_phase && op->kernel->cluster[0]) || orders_blocks(op, HAUL_ACQUIRE);
}

static bool may_write(const hl_op *op, const hl_view *view) {
    if (!(hl_effects(op) & HL_IS_WRITES)) return false;
    if (hl_is_escape(op)) return hl_may_change(view);
    return op->argc && op->args[0]->view && hl_may_alias(view, op->args[0]->view);
}

const char *hl_what_changes(hl_arena *arena, hl_facts *facts, const hl_region *scope, const hl_op *view, const hl_op *reader) {
    if (!hl_may_change(view->view)) return NULL;
    HL_WALK (op, scope) {
        bool writes = may_write(op, view->view) && (!facts || hl_may_feed(facts, op, reader, scope));
        if (writes || (hl_may_change(view->view) && hl_acquires(op)))
            return hl_arena_format(arena, "the %s at %s may %s %s", hl_op_name(op),
                                   hl_describe_loc(op->kernel, op->loc, reader->loc),
                                   writes ? "write" : "wait for other blocks to write", hl_describe(view));
    }
    return NULL;
}
