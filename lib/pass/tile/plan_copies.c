/* Decides what each pipelined loop prefetches, and proves that doing so changes nothing; whether a producer does it, and an
 * issuer the products; and each tile copy's engine, which depends on those. It needs the arrays' swizzles and the products
 * chosen, and writes a plan on each copy. */
#include "analysis/aliases.h"
#include "analysis/slice.h"
#include "haul/lowlevel.h"
#include "pass/cells/issuer.h"
#include "pass/tile/roles.h"

#include <ctype.h>
#include <string.h>

enum { MAX_THREADS = 1024 };

typedef struct pipeline {
    hl_op *loop, *marker;
    hl_op_list loads;
} pipeline;

static const char *line_of(const hl_op *op, const hl_op *from) { return hl_describe_loc(op->kernel, op->loc, from->loc); }

/* Why a load cannot be issued early, at the op that is to blame. No op means that it can. */
typedef struct objection {
    const hl_op *op;
    const char *reason;
} objection;

#define OBJECT(op, ...) \
    return (objection) { op, hl_arena_format(t->arena, __VA_ARGS__) }

static void refuse(const pipeline *p, objection o) {
    if (o.op) HL_WRONG(o.op, "the loop at %s cannot be pipelined: %s", line_of(p->loop, o.op), o.reason);
}

static objection against_load(hl_copy_planner *t, const pipeline *p, const hl_op *load) {
    const hl_op *loop = p->loop, *tile = load->args[0];
    if (hl_loop_around(load->parent) != loop)
        OBJECT(load, "this load is inside the loop at %s; pipeline that one instead",
               line_of(hl_loop_around(load->parent), load));
    if (hl_role_around(load->parent) != hl_role_around(loop->parent))
        OBJECT(load, "this load is inside the role at %s; put the loop inside that too",
               line_of(hl_role_around(load->parent), load));
    if (tile->view->rank == HAUL_MAX_RANK)
        OBJECT(load, "%s has rank %d, and its ring would need one more", hl_describe(tile), HAUL_MAX_RANK);
    for (uint32_t i = 1; i < (load->code == HL_GATHER_TILE ? 3U : 2U); i++) {
        const char *change = hl_what_changes(t->arena, &t->facts, loop->regions, load->args[i], load);
        if (change) OBJECT(load, "%s, which a later trip of this load reads", change);
    }
    for (const hl_op *op = load->kernel->body.first; op != load; op = hl_walk_next(op, &load->kernel->body))
        if (op->code == HL_ADDRESS && op->args[0]->view->root == tile && hl_region_within(load->parent, op->parent))
            OBJECT(load,
                   "this load moves %s to another slot of its ring, so the address at %s would be out of date; take it after the "
                   "load",
                   hl_describe(tile), line_of(op, load));
    return (objection){0};
}

/* A load takes effect at its group's turn, so it cannot join a group if its array is used in between, or a jump may part them. */
static bool can_join(const pipeline *p, hl_op *leader, hl_op *load) {
    const hl_op *op = hl_turn_of(leader), *turn = hl_turn_of(load);
    if (op->parent != turn->parent) return false;
    for (; op != turn; op = hl_walk_next(op, turn->parent)) {
        if (hl_leaves_loop(op, p->loop) || hl_continues_loop(op, p->loop) || hl_touches(op, hl_array_loaded_by(load)))
            return false;
        bool has_effect = !hl_is_tile_load(op) && op->code != HL_GUARD && hl_effects(op) & HL_IS_KEPT;
        if (has_effect && p->marker->attr[1] & HAUL_PIPELINE_SEPARATE_WAITS) return false;
    }
    return true;
}

/* What the plain loop may never come to must be harmless: it must end, and read only memory that is surely there and at rest. */
static const char *against_guessing(const hl_op *op) {
    if (hl_is_loop(op)) return "might not end";
    if (op->code == HL_RESHAPE) return "might not fit its view";
    for (uint32_t i = hl_is_tile_load(op); (hl_is_tile_load(op) || op->code == HL_LOAD) && i < op->argc; i++) {
        const hl_view *view = op->args[i]->view;
        if (view && view->root->code != HL_PARAM) return "might read from an address that is not valid";
        if (view && hl_may_change(view)) return "might read memory that is being written";
    }
    return NULL;
}

/* A group's loads are run ahead together, so what is guessed for one is guessed for all. */
static objection against_group(hl_copy_planner *t, const pipeline *p, hl_op *const *loads, uint32_t count) {
    bool *wanted = HL_NEW(t->arena, bool, t->unit->k->op_count);
    const hl_op *guessed = NULL;
    for (uint32_t i = 0; i < count; i++) {
        hl_foresight found = hl_slice_ahead(t->arena, loads[i], wanted);
        if (found.culprit)
            OBJECT(loads[i], "this load depends on the %s at %s, which cannot run trips early: %s", hl_op_name(found.culprit),
                   line_of(found.culprit, loads[i]), found.reason);
        if (found.guessed) guessed = found.guessed;
    }
    for (const hl_op *op = p->loop->regions->first; op && guessed; op = hl_walk_next(op, p->loop->regions))
        if (wanted[op->id] && against_guessing(op))
            OBJECT(op, "the %s at %s cannot be known trips early, and if this %s ran regardless, it %s", hl_op_name(guessed),
                   line_of(guessed, op), hl_op_name(op), against_guessing(op));
    return (objection){0};
}

/* "lift" made the load for a read_tile. Unless a product uses its array, the threads can read global memory instead. */
static bool read_directly(hl_op *load) {
    hl_op *array = load->args[0], *read = load->next;
    if (!(load->marks & HL_MARK_PLACED) || !read || read->code != HL_READ_TILE || read->args[0] != array) return false;
    if (hl_is_in_windows(load->args[1]) || hl_lists_rows(load)) return false;
    HL_WALK (op, load->parent)
        if (op->code == HL_MMA && hl_touches(op, array)) return false;
    read->code = load->argc > 2 ? HL_READ_TILE_OR : HL_READ_TILE;
    read->args = HL_NEW(&load->kernel->arena, hl_op *, 2 + HAUL_MAX_RANK);
    for (read->argc = 0; read->argc + 1 < load->argc; read->argc++) read->args[read->argc] = load->args[read->argc + 1];
    for (uint32_t d = 0; d < read->tile->rank; d++)
        read->args[read->argc++] = hl_int(load->kernel, HAUL_I32, read->tile->shape.at[d]);
    hl_remove_array(load->kernel, array);
    hl_op_remove(load);
    return true;
}

static void group_loads(hl_copy_planner *t, const pipeline *p) {
    hl_op **loads = p->loads.items;
    for (uint32_t first = 0, end = 1; first < p->loads.count; first = end++) {
        for (; end < p->loads.count && can_join(p, loads[first], loads[end]); end++) loads[end]->copy->group = loads[first]->id;
        if (!loads[first]->copy->by_producer) refuse(p, against_group(t, p, loads + first, end - first));
    }
}

static pipeline plan_loop(hl_copy_planner *t, hl_op *marker) {
    pipeline p = {.loop = marker->parent->owner, .marker = marker};
    bool has_loads = hl_holds_op(p.loop, HL_LOAD_TILE) || hl_holds_op(p.loop, HL_GATHER_TILE);
    if (!has_loads)
        hl_note(t->unit, marker->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "this loop loads no tile, so it has nothing to pipeline");
    if (marker->attr[0] == 1 || !has_loads) return p;
    for (hl_op *op = p.loop->regions->first, *next; op; op = next) {
        next = hl_walk_next(op, p.loop->regions);
        if (!hl_is_tile_load(op)) continue;
        objection o = against_load(t, &p, op);
        if (!(op->marks & HL_MARK_PLACED)) refuse(&p, o);
        else if (hl_loop_around(op->parent) != p.loop) continue;
        else if (!o.op) o = against_group(t, &p, &op, 1);
        if (o.op) {
            hl_note(t->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1}, "this tile is not fetched ahead: %s",
                    o.reason);
            read_directly(op);
            continue;
        }
        op->copy->group = op->id;
        HL_PUSH(t->arena, p.loads, op);
    }
    return p;
}

static bool is_pipelined_elsewhere(const hl_op *load) {
    HL_WALK (op, &load->kernel->body)
        if (op != load && hl_is_tile_load(op) && op->copy->group && op->args[0] == load->args[0]) return true;
    return false;
}

/* The producer runs everything that leads to the loads. */
static const char *slice_for_producer(hl_copy_planner *t, const pipeline *p) {
    bool *wanted = HL_NEW(t->arena, bool, t->unit->k->op_count);
    const hl_region *body = &t->unit->k->body;
    const hl_op *culprit = NULL;
    const char *reason = NULL;
    for (uint32_t i = 0; i < p->loads.count; i++) {
        hl_op *load = p->loads.items[i];
        const char *change = hl_what_changes(t->arena, &t->facts, body, load->args[1], load);
        if (change) return change;
        if (is_pipelined_elsewhere(load))
            return hl_arena_format(t->arena, "another loop also pipelines %s", hl_describe(load->args[0]));
        if (!culprit) culprit = hl_slice(t->arena, body, load, wanted, &reason);
    }
    if (!culprit) culprit = hl_slice_returns(t->arena, p->loop, wanted, &reason);
    return culprit ? hl_arena_format(t->arena, "a producer would have to run the %s at %s, but %s", hl_op_name(culprit),
                                     line_of(culprit, p->loop), reason)
                   : NULL;
}

/* Whether assembly or an intrinsic's name has PTX's bar or barrier, whose id haul cannot see. A linked function may have one too,
 * or count the block's threads. */
static bool hides_barrier(const hl_op *op) {
    if (op->code == HL_CALL) return op->attr[0] & (HAUL_EFFECT_CONVERGENT | HL_CALL_READS_LAUNCH);
    const char *text = hl_is_escape(op) ? op->text[0] : "";
    for (const char *at = strstr(text, "bar"); at; at = strstr(at + 1, "bar"))
        if ((at == text || !isalnum((unsigned char)at[-1])) && (at[3] == '.' || !strncmp(at, "barrier", strlen("barrier"))) &&
            strncmp(at, "bar.warp", strlen("bar.warp")) != 0)
            return true;
    return false;
}

/* For the largest product that threads load the operands of: its sums, and one step of its left operand. */
static int64_t registers_of_warps(const hl_unit *unit) {
    enum { RESERVE = 24 };
    int64_t most = 0;
    HL_WALK (op, &unit->k->body) {
        const hl_matrix_instruction *row =
            op->code == HL_MMA && !(op->marks & HL_MARK_ASYNC) ? hl_row_of(unit->target, op) : NULL;
        if (!row) continue;
        hl_layout left = hl_factor_layout(unit->target, op, HL_LEFT);
        int64_t steps = hl_layout_extent(&left, 1) / hl_matrix_extent(row, HL_DIM_K),
                size = haul_type_size(hl_stored_type(op, HL_LEFT));
        most = hl_max(most,
                      RESERVE + hl_tile_registers(op->args[0]->tile) + hl_layout_size(&left, HL_BY_REGISTER) / steps * size / 4);
    }
    return most;
}

static const char *against_specializing(hl_copy_planner *t, const pipeline *p) {
    const haul_kernel *k = t->unit->k;
    uint32_t threads = hl_block_threads(k);
    if (hl_role_around(p->loop->parent)) return "it is inside a role";
    if (k->block[0] != threads || threads % t->unit->target->info.warp_size || threads > MAX_THREADS - HL_WARPGROUP)
        return "the block must be one row of whole warps, with room for more";
    HL_WALK (op, &k->body)
        if (op->code == HL_CLUSTER_ARRIVE || op->code == HL_CLUSTER_WAIT || op->code == HL_SET_REGISTERS || hides_barrier(op))
            return hl_arena_format(t->arena, "the producer would interfere with the %s at %s", hl_op_name(op),
                                   line_of(op, p->loop));
    if (hl_lowest_free_barrier(k) == HL_NAMED_BARRIERS) return "the consumers need a named barrier, and the kernel uses them all";
    uint32_t registers = hl_nvidia_registers(threads + hl_producer_threads(t->unit), k->min_blocks, k->max_registers);
    uint32_t needed = (uint32_t)hl_max(hl_product_registers(k), registers_of_warps(t->unit));
    if (registers < needed)
        return hl_arena_format(t->arena, "it would leave each thread %u registers, and a product needs %u", registers, needed);
    const char *reason = slice_for_producer(t, p);
    if (reason) return reason;
    for (uint32_t i = 0; i < p->loads.count; i++) {
        reason = hl_against_producer(t, p->loads.items[i]);
        if (reason)
            return hl_arena_format(t->arena, "the load at %s cannot use the tensor engine: %s",
                                   line_of(p->loads.items[i], p->loop), reason);
    }
    return NULL;
}

/* A claim that haul cannot confirm costs only speed: each block then fetches the whole tile. */
static void share_in_cluster(hl_copy_planner *t, const pipeline *p, hl_op *load) {
    const uint32_t *cluster = t->unit->k->cluster;
    uint32_t blocks = cluster[0] * cluster[1] * cluster[2];
    if (!(load->attr[1] & HAUL_TILE_SAME_IN_CLUSTER) || blocks < 2) return;
    bool *slice = HL_NEW(t->arena, bool, t->unit->k->op_count);
    const char *reason;
    hl_slice(t->arena, &t->unit->k->body, load, slice, &reason);
    hl_slice_returns(t->arena, p->loop, slice, &reason);
    const hl_op *id = hl_difference_in_cluster(&t->facts, slice);
    if (!id) *(load->copy->by_producer ? &load->copy->shares : &load->copy->alike) = blocks;
    else
        hl_note(t->unit, load->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this load is not multicast: it is said to be the same in the cluster, but depends on the %s at %s; divide a "
                "block_id by the cluster's size first",
                hl_op_name(id), line_of(id, load));
}

/* A vector that the tensor engine cannot fetch is not worth the whole loop's producer. */
static void leave_vectors_to_consumers(hl_copy_planner *t, pipeline *p) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < p->loads.count; i++) {
        hl_op *load = p->loads.items[i];
        bool is_small = hl_element_total(load->args[0]->view) <= hl_team_size_at(load) && (kept || i + 1 < p->loads.count);
        if (!is_small || !hl_against_producer(t, load) || !read_directly(load)) p->loads.items[kept++] = load;
    }
    p->loads.count = kept;
}

static void decide_specialization(hl_copy_planner *t, pipeline *p) {
    for (uint32_t i = 0; hl_target_has(t->unit->target, HL_HAS_CLUSTER_LOADS) && i < p->loads.count; i++)
        share_in_cluster(t, p, p->loads.items[i]);
    if (!p->loads.count || !(p->marker->attr[1] & HAUL_PIPELINE_SPECIALIZE) || !hl_target_has(t->unit->target, HL_HAS_BULK))
        return;
    if (!hl_role_around(p->loop->parent)) leave_vectors_to_consumers(t, p);
    const char *reason = against_specializing(t, p);
    if (reason)
        hl_note(t->unit, p->loop->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "this loop is pipelined without a producer warp: %s", reason);
    for (uint32_t i = 0; !reason && i < p->loads.count; i++) {
        p->loads.items[i]->copy->by_producer = true;
        share_in_cluster(t, p, p->loads.items[i]);
    }
}

void hl_plan_copies(hl_unit *unit) {
    haul_kernel *k = unit->k;
    hl_copy_planner t = {unit, &unit->scratch, hl_unit_facts(unit), .held = HL_NEW(&unit->scratch, int64_t, k->op_count)};
    HL_WALK (op, &k->body) {
        t.has_product |= op->code == HL_MMA;
        if (!hl_is_tile_copy(op)) continue;
        op->copy = HL_NEW(&k->arena, hl_tile_copy, 1);
        *op->copy = (hl_tile_copy){.loads = hl_is_tile_load(op), .across = 1, .shares = 1};
        if (hl_lists_rows(op)) op->copy->unlisted = (uint32_t)op->attr[2];
        if (op->code == HL_COMBINE_TILE) op->copy->combines = (haul_atomic_op)op->attr[1], op->copy->may_flush = op->attr[2];
    }
    HL_LIST(pipeline) pipelines = {0};
    HL_WALK (op, &k->body) {
        if (op->code != HL_PIPELINE) continue;
        pipeline p = plan_loop(&t, op);
        HL_PUSH(t.arena, pipelines, p);
    }
    for (uint32_t i = 0; i < pipelines.count; i++) {
        decide_specialization(&t, &pipelines.items[i]);
        group_loads(&t, &pipelines.items[i]);
    }
    if (hl_target_has(unit->target, HL_HAS_TENSOR_MEMORY)) hl_plan_issuer(&t);
    HL_WALK (op, &k->body)
        if (hl_is_tile_copy(op)) hl_choose_engine(&t, op);
}
