/* Gathers the planned loads into their groups and loops. */
#include "analysis/slice.h"
#include "pass/tile/rings.h"
#include "pass/tile/roles.h"

static void add_load(hl_rings *r, hl_pipeline *p, hl_op *load) {
    hl_group *group = p->groups.count ? p->groups.items[p->groups.count - 1] : NULL;
    if (!group || group->loads.items[0]->copy->group != load->copy->group) {
        group = HL_NEW(r->arena, hl_group, 1);
        *group = (hl_group){.pipeline = p, .turn = hl_turn_of(load)};
        HL_PUSH(r->arena, p->groups, group);
    }
    HL_PUSH(r->arena, group->loads, load);
    group->engines |= load->copy->engine;
    group->held += load->copy->held != 0;
    group->releasers = (uint32_t)hl_max(group->releasers, load->copy->shares);
    p->is_specialized = load->copy->by_producer;
    if (p->is_specialized)
        HL_WALK (op, r->producer->regions) {
            if (hl_is_tile_load(op) && op->copy == load->copy) HL_PUSH(r->arena, group->produced, op);
            if (op->code == HL_TURN_RING && op->args[0] == hl_array_loaded_by(load)) HL_PUSH(r->arena, group->issued, op);
        }

    hl_ring **ring = &r->of_array[hl_array_loaded_by(load)->id];
    if (!*ring) *ring = HL_NEW(r->arena, hl_ring, 1);
    (*ring)->slots = (uint32_t)hl_max((*ring)->slots, p->stages - (load->copy->held != 0));
    (*ring)->loops++;
}

static void slice_group(hl_rings *r, hl_group *group) {
    bool *wanted = HL_NEW(r->arena, bool, r->ids);
    for (uint32_t i = 0; i < group->loads.count; i++)
        group->ahead.guesses |= hl_slice_ahead(r->arena, group->loads.items[i], wanted).guessed != NULL;
    group->ahead.cloner = (hl_cloner){HL_NEW(r->arena, hl_op *, r->ids), r->ids, .wanted = wanted};
}

static hl_op *statement_in(const hl_region *region, hl_op *op) {
    while (op && op->parent != region) op = op->parent->owner;
    return op;
}

/* A product reads its operands until something waits for its sums. */
static hl_op *end_of(hl_op *use) {
    if (use->code != HL_MMA || !(use->marks & HL_MARK_ASYNC)) return hl_holds_op(use, HL_MMA) ? NULL : use;
    hl_op *op = use->next;
    while (op && (op->code == HL_MMA || !hl_touches(op, use->args[0]))) op = op->next;
    return op;
}

/* NULL if an array may be used outside the stretch from its load to the trip's end. */
static hl_op *find_last_use(const hl_group *group) {
    const hl_region *body = group->pipeline->loop->regions;
    hl_op *last = NULL;
    bool is_loaded = false;
    HL_WALK (op, &body->owner->kernel->body) {
        while (hl_is_producer(op)) op = op->next;
        if (op->code == HL_RECLAIM) continue; /* the issuer holds the slot for itself */
        is_loaded |= op == group->turn;
        if (hl_region_within(op->parent, body) && hl_effects(op) & HL_IS_ENDS_REGION) return NULL;
        for (uint32_t i = 0; i < group->loads.count; i++) {
            const hl_op *array = hl_array_loaded_by(group->loads.items[i]);
            if (op->code == HL_ADDRESS && op->args[0]->view->root == array) return NULL;
            if (!hl_touches(op, array) || (hl_is_tile_load(op) && op->copy == group->loads.items[i]->copy)) continue;
            hl_op *use = is_loaded && !(hl_effects(op) & HL_IS_ASYNC) ? statement_in(body, op) : NULL,
                  *end = use ? end_of(use) : NULL;
            if (!end || group->loads.items[i]->parent != body) return NULL;
            bool follows = !last;
            for (const hl_op *later = last; !follows && later; later = later->next) follows = later == end;
            if (follows) last = end;
        }
    }
    return last;
}

/* Writes that come after the trip's reads can run under its last products. With one slot they replace the trip's own tiles. Waves
 * that take turns have a time for their writes, before their products. */
static bool can_land_late(const hl_rings *r, const hl_group *group) {
    const hl_pipeline *p = group->pipeline;
    bool can = group->held == group->loads.count;
    HL_WALK (op, p->loop->regions)
        can &= !(hl_effects(op) & HL_IS_ENDS_REGION) && !(op->code == HL_MMA && op->marks & HL_MARK_ASYNC);
    for (uint32_t i = 0; i < group->loads.count; i++)
        can &= r->of_array[hl_array_loaded_by(group->loads.items[i])->id]->loops == 1;
    return can && (p->stages > 2 ? !hl_waves_can_alternate(r->unit, p->loop) : find_last_use(group) != NULL);
}

static hl_pipeline *read_loop(hl_rings *r, const hl_op *marker) {
    hl_pipeline *p = HL_NEW(r->arena, hl_pipeline, 1);
    *p = (hl_pipeline){.loop = marker->parent->owner, .stages = (uint32_t)marker->attr[0]};
    bool may_free_late = true, has_async_product = false;
    HL_WALK (op, p->loop->regions) {
        has_async_product |= op->code == HL_MMA && op->marks & HL_MARK_ASYNC;
        for (uint32_t i = op->code == HL_MMA; i < op->argc; i++)
            may_free_late &= !op->args[i]->view || op->args[i]->view->space != HL_SPACE_ACCUMULATOR;
        p->has_exit |= hl_leaves_loop(op, p->loop);
        may_free_late &= !p->has_exit && op->code != HL_ROLE && !hl_continues_loop(op, p->loop);
        if (p->stages == 1 || !hl_is_tile_load(op) || !op->copy->group) continue;
        may_free_late &= op->copy->engine == HAUL_ENGINE_TENSOR && op->parent == p->loop->regions;
        add_load(r, p, op);
    }
    for (uint32_t g = 0; g < p->groups.count && !p->is_specialized; g++) slice_group(r, p->groups.items[g]);
    p->frees_late = may_free_late && has_async_product && p->groups.count;
    for (uint32_t g = 0; g < p->groups.count && p->is_specialized && !p->frees_late; g++)
        p->groups.items[g]->last_use = find_last_use(p->groups.items[g]);
    return p;
}

hl_rings hl_find_rings(hl_unit *unit) {
    haul_kernel *k = unit->k;
    hl_rings r = {unit,
                  &unit->scratch,
                  hl_unit_facts(unit),
                  k->op_count,
                  .of_array = HL_NEW(&unit->scratch, hl_ring *, k->op_count),
                  .producer = hl_find_producer(k)};
    HL_WALK (op, &k->body) {
        if (op->code != HL_PIPELINE) continue;
        hl_pipeline *p = read_loop(&r, op);
        HL_PUSH(r.arena, r.pipelines, p);
    }
    for (uint32_t i = 0; i < r.pipelines.count; i++)
        for (uint32_t g = 0; g < r.pipelines.items[i]->groups.count; g++) {
            hl_group *group = r.pipelines.items[i]->groups.items[g];
            group->lands_late = group->held && can_land_late(&r, group);
        }
    return r;
}
