/* For the CPU device alone: puts a guard before each access, for what its address cannot show. Each index must lie within its own
 * dimension, in the view that is indexed and in every view that this came from, and no signed overflow may have changed one. It
 * needs the user's views and arithmetic as they were written. Guards touch no memory, so the later passes place the same waits
 * and barriers as they do without them. */
#include "haul/async.h"
#include "haul/tensor_memory.h"
#include "ir/extents.h"
#include "pass/guard.h"

typedef struct guarder {
    hl_arena *scratch;
    hl_op **shadows;
    const hl_op *access;
    hl_emitter e;
    hl_op *is_idle; /* a bool: the access touches nothing of the view at hand */
} guarder;

/* The part of a view that an access touches, as i64s. Nothing is known of a dimension whose count is NULL. */
typedef struct span {
    hl_op *first[HAUL_MAX_RANK], *count[HAUL_MAX_RANK];
} span;

static hl_op *number(const guarder *g, int64_t value) { return hl_int(g->e.k, HAUL_I64, value); }
static bool is_root(const hl_op *view) { return view == view->view->root; }

static hl_op *extent_of(guarder *g, hl_op *view, uint32_t dim) {
    hl_op *extent = HL_EMIT(&g->e, HL_DIM, HAUL_I64, view);
    extent->attr[0] = dim;
    return extent;
}

/* A view with no name goes by how it was made: "slice(x)". */
static const char *name_of(const guarder *g, const hl_op *view) {
    if (view->name) return view->name;
    if (is_root(view)) return hl_op_name(view);
    return hl_arena_format(&g->e.k->arena, "%s(%s)", hl_op_name(view), name_of(g, view->view->root));
}

/* `numbers` has room for the condition, and then those that fill the message's holes, of which the first `rank` are an index. */
static void guard(guarder *g, hl_op *holds, hl_op **numbers, uint32_t count, uint32_t rank, const char *name,
                  const char *message) {
    numbers[0] = hl_binary(&g->e, HL_OR, g->is_idle, holds);
    hl_op *op = hl_emit(&g->e, HL_GUARD, HAUL_VOID, 1 + count, numbers);
    op->attr[0] = rank;
    op->attr[1] = g->access->code;
    op->text = HL_NEW(&g->e.k->arena, const char *, 2);
    op->text[0] = message;
    op->text[1] = name;
}

static void guard_overflow(guarder *g, const hl_op *view) {
    for (;; view = view->args[0]) {
        for (uint32_t i = 0; i < view->argc && view->code != HL_SHARED_DYNAMIC; i++) {
            hl_op *shadow = g->shadows[view->args[i]->id];
            if (!shadow) continue;
            const char *name = name_of(g, view->code == HL_AT ? view->args[0] : view);
            const char *role = view->code == HL_AT
                                   ? hl_arena_format(g->scratch, "index %u of", i - 1)
                                   : hl_arena_format(g->scratch, "operand %u of the %s that makes", i + 1, hl_op_name(view));
            hl_op *value = hl_convert(&g->e, HAUL_I64, view->args[i]);
            guard(g, hl_binary(&g->e, HL_EQ, shadow, value), (hl_op *[]){NULL, value}, 1, 0, name,
                  hl_arena_format(&g->e.k->arena, "%s '%s' is {}, after signed overflow on the way to it", role, name));
        }
        if (is_root(view)) return;
    }
}

static const char *holes_for(const guarder *g, uint32_t rank) {
    static const char holes[] = "{}, {}, {}, {}, {}";
    _Static_assert(sizeof holes >= 4 * HAUL_MAX_RANK - 1, "a hole for each dimension");
    return hl_arena_format(g->scratch, "[%.*s]", 4 * (int)rank - 2, holes);
}

static void guard_span(guarder *g, hl_op *view, const span *s) {
    hl_emitter *e = &g->e;
    uint32_t rank = view->view->rank;
    hl_op *numbers[1 + 3 * HAUL_MAX_RANK], **firsts = numbers + 1, **counts = firsts + rank, **extents = counts + rank;
    hl_op *inside = hl_int(e->k, HAUL_BOOL, 1);
    bool is_element = true;
    for (uint32_t d = 0; d < rank; d++) {
        firsts[d] = s->first[d];
        counts[d] = s->count[d] ? s->count[d] : number(g, 1);
        extents[d] = extent_of(g, view, d);
        is_element &= hl_is_int(counts[d], 1);
        if (!s->count[d]) continue;
        hl_op *ends_inside = hl_binary(e, HL_LE, firsts[d], hl_binary(e, HL_SUB, extents[d], counts[d]));
        inside = hl_binary(e, HL_AND, inside, hl_binary(e, HL_AND, hl_binary_int(e, HL_GE, firsts[d], 0), ends_inside));
    }
    for (uint32_t d = 0; is_element && d < rank; d++) counts[d] = extents[d];
    const char *name = name_of(g, view), *list = holes_for(g, rank);
    guard(g, inside, numbers, (is_element ? 2 : 3) * rank, rank, name,
          hl_arena_format(&e->k->arena, "%s%s %s%s%s out of bounds: '%s' is %s%s", name, list,
                          is_element ? "is" : "starts an access of ", is_element ? "" : list,
                          is_element ? "" : " elements that goes", name, haul_type_name(view->view->element), list));
}

/* The same elements, in the view that `view` came from. */
static span in_parent(guarder *g, const hl_op *view, const span *s) {
    const hl_view *parent = view->args[0]->view;
    uint32_t dim = (uint32_t)view->attr[0];
    span outer = *s;
    switch (view->code) {
    case HL_SLICE: outer.first[dim] = hl_binary(&g->e, HL_ADD, s->first[dim], hl_convert(&g->e, HAUL_I64, view->args[1])); break;
    case HL_FIX:
        for (uint32_t d = dim; d < view->view->rank; d++) {
            outer.first[d + 1] = s->first[d];
            outer.count[d + 1] = s->count[d];
        }
        outer.first[dim] = hl_convert(&g->e, HAUL_I64, view->args[1]);
        outer.count[dim] = number(g, 1);
        break;
    case HL_TRANSPOSE:
        for (int side = 0; side < 2; side++) {
            outer.first[view->attr[side]] = s->first[view->attr[!side]];
            outer.count[view->attr[side]] = s->count[view->attr[!side]];
        }
        break;
    default:
        for (int32_t d = 0; d < (int32_t)parent->rank; d++) {
            bool is_resized = d == parent->run_dim && haul_type_size(parent->element) != haul_type_size(view->view->element);
            if (view->code != HL_RESHAPE && !is_resized) continue;
            outer.first[d] = number(g, 0);
            outer.count[d] = NULL;
        }
    }
    return outer;
}

/* A fix, a transpose or a peer has no edges but its parent's. */
static void guard_views(guarder *g, hl_op *view, span s) {
    for (;; view = view->args[0]) {
        if (view->code != HL_FIX && view->code != HL_TRANSPOSE && view->code != HL_PEER) guard_span(g, view, &s);
        if (is_root(view)) return;
        s = in_parent(g, view, &s);
    }
}

static span corner_of(guarder *g, const hl_op *place) {
    span s = {0};
    for (uint32_t d = 0; d < place->view->rank; d++) {
        s.first[d] = hl_convert(&g->e, HAUL_I64, place->args[1 + d]);
        s.count[d] = number(g, 1);
    }
    return s;
}

static hl_op *valid_elements(guarder *g, const hl_op *copy) {
    hl_op *valid = copy->args[2], *all = number(g, copy->attr[0]);
    if (valid->type == HAUL_BOOL) return hl_select(&g->e, valid, all, number(g, 0));
    haul_type wide = hl_is_signed(valid->type) ? HAUL_I64 : HAUL_U64;
    return hl_convert(&g->e, HAUL_I64, hl_binary_int(&g->e, HL_MIN, hl_convert(&g->e, wide, valid), copy->attr[0]));
}

/* The elements that the access runs over at one of its places, or NULL if that place may lie anywhere. */
static hl_op *run_at(guarder *g, uint32_t index) {
    const hl_op *op = g->access;
    const hl_view *view = op->args[index]->view;
    if (view->space == HL_SPACE_TENSOR_MAP) return NULL;
    if (view->element == HAUL_MBARRIER && op->code != HL_ADDRESS) return number(g, 1);
    switch (op->code) {
    case HL_ADDRESS:
    case HL_INTRINSIC:
    case HL_CALL:
    case HL_ASM: return NULL;
    case HL_LOAD:
    case HL_COPY_ASYNC:
    case HL_STORE_ASYNC: return number(g, op->attr[0]);
    case HL_ATOMIC:
    case HL_SEND:
    case HL_STORE: return number(g, hl_lanes(op->args[1]->type));
    case HL_STORE_MATRICES: return number(g, 8);
    case HL_LOAD_CELLS: return number(g, op->attr[0] << (op->attr[1] != HAUL_CELLS_ROWS));
    case HL_STORE_CELLS: return number(g, (int64_t)hl_lanes(op->args[1]->type) << (op->attr[0] != HAUL_CELLS_ROWS));
    case HL_COPY_MASKED: return index == 0 && op->attr[1] & HAUL_COPY_ZERO_FILL ? number(g, op->attr[0]) : valid_elements(g, op);
    case HL_GATHER:
        if (index == 0) return number(g, 1);
        return op->attr[1] & HAUL_GATHER_BUFFER
                   ? NULL
                   : number(g, haul_type_size((haul_type)op->attr[0]) / haul_type_size(view->element));
    case HL_BULK_LOAD:
    case HL_BULK_REDUCE:
    case HL_BULK_SEND:
    case HL_BULK_SEND_REDUCE:
    case HL_BULK_STORE: return hl_convert(&g->e, HAUL_I64, op->args[2]);
    case HL_BULK_PREFETCH: return hl_convert(&g->e, HAUL_I64, op->args[1]);
    default: return number(g, 1);
    }
}

static void idle_if_empty(guarder *g, hl_op *count) {
    g->is_idle = hl_binary(&g->e, HL_OR, g->is_idle, hl_binary_int(&g->e, HL_LE, count, 0));
}

static void guard_place(guarder *g, uint32_t index) {
    const hl_op *op = g->access, *place = op->args[index];
    for (uint32_t i = 0; i < op->argc; i++)
        if (hl_operand_letter(op->code, i) == 'y') g->is_idle = hl_unary(&g->e, HL_NOT, op->args[i]);
    hl_op *run = run_at(g, index);
    if (run) idle_if_empty(g, run);
    guard_overflow(g, place);
    if (!run) return;
    span s = corner_of(g, place);
    if (place->view->run_dim >= 0) s.count[place->view->run_dim] = run;
    guard_views(g, place->args[0], s);
    hl_op *is_uncut = hl_is_uncut(&g->e, place->args[0], s.first, run);
    if (hl_is_int(is_uncut, 1)) return;
    const char *name = name_of(g, place->args[0]);
    hl_op *numbers[1 + HAUL_MAX_RANK];
    for (uint32_t d = 0; d < place->view->rank; d++) numbers[1 + d] = s.first[d];
    guard(g, is_uncut, numbers, place->view->rank, place->view->rank, name,
          hl_arena_format(&g->e.k->arena, "%s%s is out of bounds: it reshapes a slice whose parent does not reach so far", name,
                          holes_for(g, place->view->rank)));
}

static void guard_tile(guarder *g, hl_op *view) {
    guard_overflow(g, view);
    if (is_root(view) || !(hl_is_in_shared(view->view) || view->view->space == HL_SPACE_TENSOR_MEMORY)) return;
    span s = {0};
    for (uint32_t d = 0; d < view->view->rank; d++) {
        s.first[d] = number(g, 0);
        s.count[d] = number(g, view->view->shape[d]);
    }
    guard_views(g, view, s);
}

void hl_guard_places(hl_unit *unit) {
    if (!(unit->options.flags & HL_COMPILE_GUARDS)) return;
    hl_sweep_dead(unit->k, &unit->scratch);
    guarder g = {.scratch = &unit->scratch, .shadows = hl_shadow_overflow(unit)};
    HL_WALK (op, &unit->k->body)
        for (uint32_t i = 0; !op->view && i < op->argc; i++) {
            hl_op *arg = op->args[i];
            if (!arg->view || arg->tile || arg->view->space == HL_SPACE_ACCUMULATOR) continue;
            g.access = op;
            g.e = hl_before(op);
            g.is_idle = hl_int(unit->k, HAUL_BOOL, 0);
            bool is_tile_op = hl_effects(op) & HL_IS_BLOCKWIDE;
            if (arg->code == HL_AT && is_tile_op) guard_overflow(&g, arg); /* a tile may lie anywhere */
            else if (arg->code == HL_AT || arg->code == HL_IM2COL_AT || arg->code == HL_ROWS_AT) guard_place(&g, i);
            else if (is_tile_op || hl_uses_tensor_memory(op)) guard_tile(&g, arg);
        }
}

/* The elements of a tile of places are known only once tiles are expanded. */
void hl_guard_elements(hl_unit *unit) {
    if (!(unit->options.flags & HL_COMPILE_GUARDS)) return;
    guarder g = {.scratch = &unit->scratch, .shadows = HL_NEW(&unit->scratch, hl_op *, unit->k->op_count)};
    HL_WALK (op, &unit->k->body) {
        if (!op->argc || !(op->args[0]->marks & HL_MARK_OF_TILE)) continue;
        g.access = op;
        g.e = hl_before(op);
        g.is_idle = hl_int(unit->k, HAUL_BOOL, 0);
        guard_place(&g, 0);
    }
}

/* An extent may come from resident_blocks, which a kernel cannot read. There the check of the address must do. */
static void drop_unknowable(hl_unit *unit) {
    bool *is_unknowable = HL_NEW(&unit->scratch, bool, unit->k->op_count);
    HL_WALK (op, &unit->k->body) {
        bool *own = &is_unknowable[op->id];
        *own = op->code == HL_RESIDENT_BLOCKS;
        for (uint32_t i = 0; i < op->argc; i++) *own |= !op->view && is_unknowable[op->args[i]->id];
        for (uint32_t i = 0; *own && op->code == HL_GUARD && i < op->argc; i++)
            op->args[i] = hl_int(unit->k, op->args[i]->type, 1);
    }
}

void hl_set_guards_apart(hl_unit *unit) {
    if (!(unit->options.flags & HL_COMPILE_GUARDS)) return;
    drop_unknowable(unit);
    const bool *is_on_chip = hl_find_live(unit->k, &unit->scratch, false);
    HL_WALK (op, &unit->k->body)
        if (op->code == HL_LOAD && !is_on_chip[op->id]) op->marks |= HL_MARK_SCALAR;
}
