#include "analysis/side_by_side.h"

#include "analysis/token_outline.h"
#include "haul/sync.h"

#define EACH_WITHIN(op, statement) \
    for (const hl_op *op = statement; op && op != (statement)->next; op = hl_walk_next(op, (statement)->parent))

static bool needs_order(const hl_op *statement) {
    EACH_WITHIN (op, statement) {
        bool is_inert = op->code == HL_GET ||
                        (op->code == HL_LOAD && op->args[0]->view->space == HL_SPACE_GLOBAL && !hl_may_change(op->args[0]->view));
        if (op == statement && op->code == HL_ROLE) return false;
        if (!is_inert && hl_effects(op) & (HL_IS_READS | HL_IS_WRITES | HL_IS_BLOCKWIDE | HL_IS_ENDS_REGION)) return true;
    }
    return false;
}

static hl_op *adjacent_role(const hl_op *statement, bool after) {
    hl_op *op = after ? statement->next : statement->prev;
    while (op && !hl_is_role(op) && !needs_order(op)) op = after ? op->next : op->prev;
    return op && hl_is_role(op) ? op : NULL;
}

hl_op *hl_role_after(const hl_op *statement) { return adjacent_role(statement, true); }
hl_op *hl_role_before(const hl_op *statement) { return adjacent_role(statement, false); }

static bool is_users(const hl_facts *facts, const hl_op *op) {
    return op->id < facts->known_ops && !(op->marks & (HL_MARK_OF_RING | HL_MARK_PLACED));
}

static bool has_order(const hl_op *op) {
    return hl_has_memory_order(op->code) && op->attr[op->code == HL_ATOMIC] != HAUL_RELAXED;
}

bool hl_signals_others(const hl_facts *facts, const hl_op *statement) {
    EACH_WITHIN (op, statement) {
        bool arrives = op->code == HL_MBAR_ARRIVE || op->code == HL_MBAR_ARRIVE_AFTER_COPIES ||
                       op->code == HL_MBAR_ARRIVE_AFTER_PRODUCTS || op->code == HL_NAMED_ARRIVE || op->code == HL_NAMED_BARRIER ||
                       op->code == HL_BULK_LOAD || op->code == HL_TENSOR_LOAD || hl_is_send(op);
        if (is_users(facts, op) && (arrives || hl_releases(op) || (has_order(op) && op->code != HL_ATOMIC_LOAD))) return true;
    }
    return false;
}

bool hl_awaits_others(const hl_facts *facts, const hl_op *statement) {
    EACH_WITHIN (op, statement) {
        bool waits = (op->code >= HL_MBAR_WAIT && op->code <= HL_MBAR_TEST_STATE) || op->code == HL_NAMED_BARRIER;
        if (is_users(facts, op) &&
            (waits || hl_acquires(op) || (has_order(op) && op->code != HL_ATOMIC_STORE) || op->code == HL_ATOMIC_LOAD))
            return true;
    }
    return false;
}

bool hl_prefetches_changing_view(const hl_op *role) {
    HL_WALK (op, role->regions)
        for (uint32_t i = 1; op->code == HL_FILL && i < op->argc; i++)
            if (op->args[i]->view && hl_may_change(op->args[i]->view)) return true;
    return false;
}

static uint64_t warps_of(const hl_op *role) { return ((UINT64_C(1) << role->args[0]->attr[1]) - 1) << role->args[0]->attr[0]; }

static bool any_pair_collides(hl_accesses *all, const hl_site_list *sites, uint32_t split, const hl_region *outside) {
    for (uint32_t i = 0; i < split; i++)
        for (uint32_t j = split; j < sites->count; j++)
            if (!hl_may_compare(all) || hl_may_collide(all, sites->items[i], sites->items[j], outside)) return true;
    return false;
}

hl_op *hl_last_role_beside(hl_accesses *all, hl_op *first) {
    hl_op *last = first, *last_apart = NULL;
    hl_site_list sites = {0};
    bool waits = false, prefetches = false;
    uint64_t taken = 0;
    for (hl_op *role = first; role && !(taken & warps_of(role)); role = hl_role_after(role)) {
        uint32_t earlier = sites.count;
        HL_WALK (op, role->regions) hl_add_sites(all, op, &sites);
        prefetches |= hl_prefetches_changing_view(role);
        if (!last_apart && role != first && (prefetches || any_pair_collides(all, &sites, earlier, first->parent)))
            last_apart = last;
        waits |= hl_awaits_others(all->owners.facts, role);
        taken |= warps_of(role);
        last = role;
    }
    return waits || !last_apart ? last : last_apart;
}
