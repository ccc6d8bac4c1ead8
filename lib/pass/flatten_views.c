/* Replaces views by arithmetic. It needs the arrays' layouts. Afterwards a place is a root and an offset in bytes (i64 in global
 * memory, i32 elsewhere) or a box of a tensor map, and what a view takes for granted is a requirement of the launch. */
#include "analysis/lanes.h"
#include "haul/async.h"
#include "ir/rules.h"
#include "pass/passes.h"

enum { MAP_UNIT = 16 };

/* What a view demands of the threads that use it, where others make it too. */
typedef struct proviso {
    hl_op *holds;
    const char *message;
    const struct proviso *next;
} proviso;

typedef struct flat_view {
    hl_op *base;
    hl_op *offset;
    hl_op *column;                                        /* of an array in panels: the bytes along its row */
    hl_op *shape[HAUL_MAX_RANK], *strides[HAUL_MAX_RANK]; /* i64, in elements */
    hl_op *stated[HAUL_MAX_RANK]; /* the shape if no slice were cut short, which a launch can more often compute */
    hl_op *map;                   /* of a tensor map that the kernel makes: its map_fields */
} flat_view;

typedef struct flattener {
    hl_unit *unit;
    hl_facts facts;
    flat_view **views;        /* by id, for derived views */
    hl_op **indexed;          /* two for each id: the op's first operands before they were flattened */
    hl_op *may_have_left;     /* NULL, or what a launch can tell of whether a return has been taken so far */
    const proviso **provisos; /* by the id of a view or a place */
} flattener;

/* Checks a condition as early as it can be known: now, at launch, or on the CPU device. */
static void demand(flattener *f, hl_emitter *e, const hl_op *op, hl_op *condition, bool at_launch, const char *message) {
    if (hl_is_int(condition, 1)) return;
    if (hl_is_const(condition)) HL_WRONG(op, "%s", message);
    const hl_op *culprit;
    at_launch = at_launch && hl_is_launch_value(condition, &f->unit->scratch, &culprit);
    proviso own = {condition, hl_arena_format(&e->k->arena, "%s: %s", hl_op_name(op), message), f->provisos[op->id]};
    if (!at_launch && op->type == HAUL_VIEW && op->marks & HL_MARK_PLACED)
        f->provisos[op->id] = hl_arena_copy(&f->unit->scratch, &own, 1, sizeof own);
    else (at_launch ? hl_require : hl_assert_on_cpu)(e, condition, own.message);
}

/* For a condition that matters only if the op runs. */
static void demand_if_reached(flattener *f, hl_emitter *e, const hl_op *op, hl_op *condition, const char *message) {
    const hl_op *culprit;
    bool at_launch =
        !op->parent->owner && !(op->marks & HL_MARK_PLACED) && hl_is_launch_value(condition, &f->unit->scratch, &culprit);
    if (at_launch && f->may_have_left && !hl_is_const(condition)) condition = hl_binary(e, HL_OR, f->may_have_left, condition);
    demand(f, e, op, condition, at_launch, message);
}

static void note_return(flattener *f, const hl_op *op) {
    const hl_region *arm = op->parent;
    while (arm->depth > 1) arm = arm->owner->parent;
    const hl_op *culprit;
    if (!arm->owner || arm->owner->code != HL_IF || !hl_is_launch_value(arm->owner->args[0], &f->unit->scratch, &culprit)) return;
    hl_emitter e = hl_before(arm->owner);
    hl_op *taken = arm == arm->owner->regions ? arm->owner->args[0] : hl_unary(&e, HL_NOT, arm->owner->args[0]);
    f->may_have_left = f->may_have_left ? hl_binary(&e, HL_OR, f->may_have_left, taken) : taken;
}

static hl_op *is_multiple(hl_emitter *e, hl_op *value, int64_t factor) {
    return hl_binary_int(e, HL_EQ, hl_binary_int(e, HL_REM, value, factor), 0);
}

static hl_op *param_number(hl_emitter *e, hl_opcode code, hl_op *param, uint32_t dim) {
    int64_t known = (code == HL_DIM ? param->param->info.shape : param->param->info.strides)[dim];
    if (known != HAUL_DYNAMIC) return hl_int(e->k, HAUL_I64, known);
    hl_op *op = HL_EMIT(e, code, HAUL_I64, param);
    op->attr[0] = dim;
    return op;
}

static flat_view flat_view_of(const flattener *f, hl_emitter *e, hl_op *view) {
    if (f->views[view->id]) return *f->views[view->id];
    bool is_param = view->code == HL_PARAM;
    flat_view v = {.base = view, .offset = hl_int(e->k, is_param ? HAUL_I64 : HAUL_I32, 0)};
    for (uint32_t d = 0; d < view->view->rank; d++) {
        if (is_param) v.shape[d] = param_number(e, HL_DIM, view, d);
        else v.shape[d] = view->argc ? hl_convert(e, HAUL_I64, view->args[0]) : hl_int(e->k, HAUL_I64, view->array->shape[d]);
        v.stated[d] = v.shape[d];
        if (view->view->space == HL_SPACE_TENSOR_MAP) continue; /* it has extents only */
        v.strides[d] = is_param ? param_number(e, HL_STRIDE, view, d) : hl_int(e->k, HAUL_I64, view->array->strides[d]);
    }
    if (!is_param && view->array->panel_stride * haul_type_size(view->array->element) != view->array->swizzle)
        v.column = v.offset;
    return v;
}

/* An index within its view is not negative, and adding small terms that are not negative can wrap only to a negative number. So
 * those terms may be widened on their own, which leaves constants for immediates and a thread's part outside loops. */
static hl_terms widen_index(flattener *f, hl_emitter *e, hl_op *index) {
    hl_terms terms = index->type == HAUL_I32 ? hl_terms_of(index) : (hl_terms){{index}, 1}, wide = {0};
    hl_op *rest = hl_int(e->k, index->type, 0);
    int64_t room = INT32_MAX;
    for (uint32_t i = 0; i < terms.count; i++) {
        hl_fact fact = hl_fact_of(&f->facts, terms.items[i]);
        if (wide.count + 1 < HL_MAX_TERMS && fact.lowest >= 0 && fact.highest <= room / 2) {
            room -= fact.highest;
            wide.items[wide.count++] = hl_convert(e, HAUL_I64, terms.items[i]);
        } else {
            rest = hl_binary(e, HL_ADD, rest, terms.items[i]);
        }
    }
    wide.items[wide.count++] = hl_convert(e, HAUL_I64, rest);
    return wide;
}

/* With `steps`, the index's constant goes into that sum instead. */
static void step_along(flattener *f, hl_emitter *e, flat_view *v, const hl_view *view, uint32_t dim, hl_op *index,
                       hl_op **steps) {
    hl_op **sum = v->column && (int32_t)dim == view->run_dim ? &v->column : &v->offset;
    haul_type type = (*sum)->type;
    hl_op *stride = hl_convert(e, type, hl_binary_int(e, HL_MUL, v->strides[dim], haul_type_size(view->element)));
    hl_terms terms = type == HAUL_I64 ? widen_index(f, e, index) : hl_terms_of(hl_convert(e, type, index));
    for (uint32_t i = 0; i < terms.count; i++) {
        hl_op **to = steps && type == HAUL_I64 && hl_is_const(terms.items[i]) ? steps : sum;
        *to = hl_binary(e, HL_ADD, *to, hl_binary(e, HL_MUL, terms.items[i], stride));
    }
}

static void make_row_major(hl_emitter *e, flat_view *v, uint32_t rank, hl_op *const *shape) {
    hl_op *stride = hl_int(e->k, HAUL_I64, 1);
    for (uint32_t d = rank; d-- > 0;) {
        v->shape[d] = v->stated[d] = hl_convert(e, HAUL_I64, shape[d]);
        v->strides[d] = stride;
        stride = hl_binary(e, HL_MUL, stride, v->shape[d]);
    }
}

static void reinterpret(flattener *f, hl_emitter *e, flat_view *v, const hl_op *op) {
    const hl_view *from = op->args[0]->view;
    int64_t old_size = haul_type_size(from->element), new_size = haul_type_size(op->view->element);
    for (uint32_t d = 0; d < from->rank && old_size != new_size; d++) {
        bool along = (int32_t)d == from->run_dim;
        hl_op **number = along ? &v->stated[d] : &v->strides[d], *bytes = hl_binary_int(e, HL_MUL, *number, old_size);
        if (new_size > old_size)
            demand(f, e, op, is_multiple(e, bytes, new_size), true,
                   hl_arena_format(&f->unit->scratch, "the %s of dimension %u of %s must be a whole number of %s",
                                   along ? "extent" : "stride", d, hl_describe(op->args[0]), haul_type_name(op->view->element)));
        *number = hl_rescale(e, *number, old_size, new_size);
        if (along) v->shape[d] = hl_rescale(e, v->shape[d], old_size, new_size);
    }
    if (new_size <= old_size) return;
    if (v->base->code == HL_PARAM && v->base->view) v->base->param->align = (uint32_t)hl_max(v->base->param->align, new_size);
    demand_if_reached(f, e, op, is_multiple(e, v->column ? v->column : v->offset, new_size),
                      hl_arena_format(&f->unit->scratch, "%s must begin at a multiple of %lld bytes", hl_describe(op->args[0]),
                                      (long long)new_size));
}

/* Of a slice that is cut short, the new shape may count all its elements, or the whole rows that are left. */
static void reshape(flattener *f, hl_emitter *e, flat_view *v, const hl_op *op) {
    flat_view dense = *v, old = *v;
    make_row_major(e, &dense, op->args[0]->view->rank, old.stated);
    hl_op *fits = hl_int(e->k, HAUL_BOOL, !old.column || op->args[0]->view->rank + op->view->rank == 2);
    hl_op *has_whole_rows = hl_int(e->k, HAUL_BOOL, 1);
    for (uint32_t d = 0; d < op->args[0]->view->rank; d++) {
        hl_op *unused = hl_binary_int(e, HL_LE, old.stated[d], 1);
        if (d) has_whole_rows = hl_binary(e, HL_AND, has_whole_rows, hl_binary(e, HL_EQ, old.shape[d], old.stated[d]));
        fits = hl_binary(e, HL_AND, fits, hl_binary(e, HL_OR, unused, hl_binary(e, HL_EQ, old.strides[d], dense.strides[d])));
    }
    make_row_major(e, v, op->view->rank, op->args + 1);
    hl_op *before = hl_binary(e, HL_MUL, dense.strides[0], old.stated[0]),
          *after = hl_binary(e, HL_MUL, v->strides[0], v->shape[0]);
    fits = hl_binary(e, HL_OR, fits, hl_binary_int(e, HL_EQ, before, 0));
    const char *name = hl_describe(op->args[0]);
    demand(f, e, op, fits, true,
           hl_arena_format(&f->unit->scratch, "%s must be row-major, with no gaps, padding or panels", name));
    hl_op *counts = hl_binary(e, HL_EQ, before, after);
    if (old.shape[0] != old.stated[0]) {
        hl_op *counts_the_rest = hl_binary(e, HL_EQ, hl_binary(e, HL_MUL, dense.strides[0], old.shape[0]), after);
        counts = hl_binary(e, HL_OR, counts, hl_binary(e, HL_AND, has_whole_rows, counts_the_rest));
    }
    demand_if_reached(f, e, op, counts,
                      hl_arena_format(&f->unit->scratch, "the new shape must have as many elements as %s", name));
}

static void slice(hl_emitter *e, flat_view *v, const hl_op *op) {
    int64_t dim = op->attr[0], known = op->view->shape[dim];
    v->stated[dim] = hl_convert(e, HAUL_I64, op->args[2]);
    if (known != HAUL_DYNAMIC) {
        v->shape[dim] = hl_int(e->k, HAUL_I64, known);
        return;
    }
    hl_op *room = hl_binary(e, HL_SUB, v->shape[dim], hl_convert(e, HAUL_I64, op->args[1]));
    v->shape[dim] = hl_binary_int(e, HL_MAX, hl_binary(e, HL_MIN, v->stated[dim], room), 0);
}

static void swap(hl_op **numbers, int64_t a, int64_t b) {
    hl_op *first = numbers[a];
    numbers[a] = numbers[b];
    numbers[b] = first;
}

static hl_op *emit_place(hl_emitter *e, const flat_view *v, const hl_view *view) {
    hl_op *place = hl_emit(e, HL_OFFSET, HAUL_PLACE, v->column ? 3 : 2, (hl_op *[]){v->base, v->offset, v->column});
    place->view = view;
    return place;
}

static hl_op *is_empty(hl_emitter *e, const flat_view *v, uint32_t rank) {
    hl_op *empty = hl_int(e->k, HAUL_BOOL, 0);
    for (uint32_t d = 0; d < rank; d++) empty = hl_binary(e, HL_OR, empty, hl_binary_int(e, HL_LE, v->shape[d], 0));
    return empty;
}

/* A rule of the tensor engine. One that a constant breaks is refused now, although some runs might have the excuse. */
static void demand_of_map(flattener *f, hl_emitter *e, const hl_op *op, hl_op *holds, hl_op *excuse, const char *rule) {
    if (!hl_is_int(holds, 0) || hl_is_const(excuse) || op->marks & HL_MARK_PLACED) holds = hl_binary(e, HL_OR, holds, excuse);
    demand_if_reached(f, e, op, holds, rule);
}

static void check_mapped_view(flattener *f, hl_emitter *e, const flat_view *v, const hl_op *op, hl_op *address) {
    const char *name = hl_describe(op->args[0]);
    hl_arena *arena = &f->unit->scratch;
    hl_op *empty = is_empty(e, v, op->view->rank);
    hl_param *param = v->base->code == HL_PARAM && v->base->view ? v->base->param : NULL;
    /* What is left to chance is then the parameter's own address, which a launch can check. */
    if (param && hl_fact_of(&f->facts, v->offset).zeros >= hl_trailing_zeros(MAP_UNIT))
        param->align = (uint32_t)hl_max(param->align, MAP_UNIT);
    demand_of_map(f, e, op, is_multiple(e, param && param->align >= MAP_UNIT ? v->offset : address, MAP_UNIT), empty,
                  hl_arena_format(arena, "%s must begin at a multiple of 16 bytes", name));
    for (uint32_t d = 0; d < op->view->rank; d++) {
        demand_of_map(f, e, op, hl_binary_int(e, HL_LE, v->shape[d], HL_MAX_MAP_EXTENT), empty,
                      hl_arena_format(arena, "dimension %u of %s must have an extent of at most 2^31", d, name));
        if (d + 1 == op->view->rank) break;
        hl_op *unused = hl_binary(e, HL_OR, empty, hl_binary_int(e, HL_EQ, v->shape[d], 1));
        int64_t size = haul_type_size(op->view->element);
        hl_op *is_near = hl_binary_int(e, HL_LT, v->strides[d], HL_MAP_STRIDE_LIMIT / size);
        demand_of_map(f, e, op, hl_binary(e, HL_AND, hl_binary_int(e, HL_GE, v->strides[d], 0), is_near), unused,
                      hl_arena_format(arena, "the stride of dimension %u of %s must be from 0 to below 2^40 bytes", d, name));
        demand_of_map(f, e, op, is_multiple(e, v->strides[d], MAP_UNIT / size), unused,
                      hl_arena_format(arena, "the stride of dimension %u of %s must be a multiple of 16 bytes", d, name));
    }
}

/* Where a rule has its excuse, the field is still one that the engine takes. */
static hl_op *fields_of_map(flattener *f, hl_emitter *e, const flat_view *v, const hl_op *op) {
    hl_signature *signature = &f->unit->signature;
    uint32_t rank = op->view->rank;
    hl_op *address = HL_EMIT(e, HL_ADDRESS, HAUL_U64, emit_place(e, v, op->args[0]->view)), *fields[2 * HAUL_MAX_RANK];
    if (op->code == HL_MAKE_TENSOR_MAP || f->unit->options.flags & HL_COMPILE_GUARDS) check_mapped_view(f, e, v, op, address);
    fields[0] = hl_select(e, is_empty(e, v, rank), hl_int(e->k, HAUL_U64, 0), address);
    for (uint32_t i = 0; i < rank; i++) {
        hl_op *extent = hl_binary_int(e, HL_MIN, hl_binary_int(e, HL_MAX, v->shape[rank - 1 - i], 1), HL_MAX_MAP_EXTENT);
        hl_op *bytes = hl_binary_int(e, HL_MUL, v->strides[rank - 1 - i], haul_type_size(op->view->element));
        fields[1 + i] = hl_convert(e, HAUL_U32, extent);
        if (i) fields[rank + i] = hl_convert(e, HAUL_U64, hl_binary_int(e, HL_AND, bytes, HL_MAP_STRIDE_LIMIT - MAP_UNIT));
    }
    hl_op *map = hl_emit(e, HL_MAP_FIELDS, HAUL_U64, 2 * rank, fields);
    map->attr[0] = op->code == HL_PLANNED_MAP ? op->attr[0] : signature->made_maps.count;
    if (op->code == HL_MAKE_TENSOR_MAP)
        HL_PUSH(&e->k->arena, signature->made_maps, (hl_made_map){op->view->element, rank, hl_declaration_of_map(op)->box});
    return map;
}

/* A place in a peer is an offset from that peer's whole array. */
static hl_op *peer_array(hl_emitter *e, hl_op *op) {
    if (op->args[0] == op->view->root) return op;
    hl_op *whole = HL_EMIT(e, HL_PEER, HAUL_VIEW, op->view->root, op->args[1]);
    hl_check_view_op(whole);
    return whole;
}

static flat_view derive(flattener *f, hl_emitter *e, hl_op *op) {
    uint32_t dim = (uint32_t)op->attr[0], rank = op->view->rank;
    if (op->code == HL_VIEW_AT) {
        flat_view v = {.base = op->args[0], .offset = hl_int(e->k, HAUL_I64, 0)};
        make_row_major(e, &v, rank, op->args + 1);
        for (uint32_t d = 0; op->argc > 1 + rank && d < rank; d++) v.strides[d] = hl_convert(e, HAUL_I64, op->args[1 + rank + d]);
        return v;
    }
    flat_view v = flat_view_of(f, e, op->args[0]);
    if (op->code == HL_SLICE || op->code == HL_FIX) step_along(f, e, &v, op->args[0]->view, dim, op->args[1], NULL);
    if (op->code == HL_SLICE) slice(e, &v, op);
    for (uint32_t d = dim; op->code == HL_FIX && d < rank; d++) {
        v.shape[d] = v.shape[d + 1];
        v.stated[d] = v.stated[d + 1];
        v.strides[d] = v.strides[d + 1];
    }
    if (op->code == HL_TRANSPOSE) {
        swap(v.shape, dim, op->attr[1]);
        swap(v.stated, dim, op->attr[1]);
        swap(v.strides, dim, op->attr[1]);
    }
    if (op->code == HL_REINTERPRET) reinterpret(f, e, &v, op);
    if (op->code == HL_RESHAPE) reshape(f, e, &v, op);
    if (op->code == HL_PEER) v.base = peer_array(e, op);
    if (op->code == HL_RAW) v = (flat_view){v.base, v.offset, .strides = {hl_int(e->k, HAUL_I64, 1)}};
    if (op->view->space == HL_SPACE_TENSOR_MAP) v.map = fields_of_map(f, e, &v, op);
    return v;
}

/* Sets a box's coordinates, innermost first, and returns how many it has. The rows of a rows_at keep their order. */
static uint32_t list_coordinates(hl_emitter *e, const hl_op *at, hl_op **out_coordinates) {
    uint32_t count = at->code == HL_ROWS_AT ? HL_LISTED_ROWS + 1 : at->view->rank;
    for (uint32_t i = 0; i < count; i++)
        out_coordinates[i] = hl_convert(e, HAUL_I32, at->args[at->code == HL_ROWS_AT && i ? i : count - i]);
    return count;
}

/* Along a dimension that is empty the map has one element, and the box is moved past that. */
static hl_op *flatten_made_box(const flattener *f, hl_emitter *e, const hl_op *at) {
    const flat_view *v = f->views[at->args[0]->id];
    uint32_t rank = at->view->rank;
    hl_op *operands[HAUL_MAX_RANK + 1];
    uint32_t count = list_coordinates(e, at, operands);
    for (uint32_t i = 0; i < count; i++) {
        hl_op *is_empty = hl_binary_int(e, HL_LE, v->shape[i < rank ? rank - 1 - i : 0], 0);
        operands[i] = hl_select(e, is_empty, hl_int(e->k, HAUL_I32, MAP_UNIT), operands[i]);
    }
    operands[count] = v->map;
    hl_op *box = hl_emit(e, HL_BOX, HAUL_PLACE, count + 1, operands);
    box->attr[0] = v->map->attr[0];
    box->view = at->view;
    return box;
}

static void note_store(flattener *f, hl_emitter *e, const hl_op *op, const hl_op *map) {
    if (map->code == HL_PARAM) {
        f->unit->signature.maps.items[op->args[0]->attr[0]].stored = true;
        return;
    }
    const flat_view *v = f->views[map->id];
    uint32_t rank = map->view->rank;
    demand_of_map(
        f, e, op, is_multiple(e, v->shape[rank - 1], MAP_UNIT / haul_type_size(map->view->element)), is_empty(e, v, rank),
        hl_arena_format(&f->unit->scratch,
                        "the last extent of %s must be a multiple of 16 bytes, since the engine clips stores in those units",
                        hl_describe(map->args[0])));
}

static hl_op *flatten_box(flattener *f, hl_emitter *e, const hl_op *at) {
    const hl_param *param = at->args[0]->param;
    hl_signature *signature = &f->unit->signature;
    uint32_t index = 0, rank = param->info.rank;
    while (index < signature->maps.count && signature->maps.items[index].param != param->index) index++;
    hl_tensor_map map = {.param = param->index, .loc = param->loc, .box = param->box};
    uint32_t spatial = param->box.im2col.spatial;
    hl_op *coordinates[HAUL_MAX_RANK + HL_MAX_SPATIAL];
    uint32_t count = list_coordinates(e, at, coordinates);
    for (uint32_t d = 0; d < rank; d++) map.order[d] = rank - 1 - d;
    for (uint32_t d = 0; d < spatial; d++)
        coordinates[rank + d] =
            at->code == HL_AT ? hl_int(e->k, HAUL_I32, 0) : hl_convert(e, HAUL_I32, at->args[at->argc - 1 - d]);
    if (index == signature->maps.count) HL_PUSH(&e->k->arena, signature->maps, map);
    hl_op *box = hl_emit(e, HL_BOX, HAUL_PLACE, count + spatial, coordinates);
    box->attr[0] = index;
    box->view = at->view;
    return box;
}

/* If whole strides are added last, the addresses of a tile's rows share all the rest. A loop's sums are regrouped later. AMD's
 * back end finds such steps itself, and those made here would fill its scalar registers. */
static bool puts_steps_last(const flattener *f, const hl_op *at) {
    return f->unit->target->info.vendor == HAUL_VENDOR_NVIDIA && !hl_loop_around(at->parent);
}

static hl_op *flatten_place(flattener *f, hl_emitter *e, const hl_op *at) {
    if (at->view->space == HL_SPACE_TENSOR_MAP)
        return at->args[0]->code == HL_PARAM ? flatten_box(f, e, at) : flatten_made_box(f, e, at);
    flat_view v = flat_view_of(f, e, at->args[0]);
    hl_op *steps = hl_int(e->k, v.offset->type, 0), **last = puts_steps_last(f, at) ? &steps : NULL;
    for (uint32_t d = 0; d < at->view->rank; d++) step_along(f, e, &v, at->view, d, at->args[1 + d], last);
    v.offset = hl_binary(e, HL_ADD, v.offset, steps);
    return emit_place(e, &v, at->view);
}

/* The engine writes a box densely, so the view's inner dimensions must be the box's own, or one row must hold it all. */
static void check_box_fits(flattener *f, hl_emitter *e, const hl_op *op, const hl_op *at, const hl_param *map) {
    const hl_view *view = at->view;
    flat_view v = flat_view_of(f, e, at->args[0]);
    int64_t size = haul_type_size(view->element), dense = 1, row = view->shape[view->rank - 1];
    int64_t total = hl_box_bytes(&map->box, map->info.rank, view->element) / size;
    bool along_rows = view->run_dim == (int32_t)view->rank - 1;
    if (along_rows && !v.column && (view->rank == 1 ? row == HAUL_DYNAMIC || row >= total : row == total)) return;
    for (uint32_t inner = 1; dense < total; inner++) {
        int64_t extent = hl_box_extent(&map->box, map->info.rank - inner);
        uint32_t dim = view->rank - inner;
        if (inner > view->rank || !along_rows || (view->shape[dim] != HAUL_DYNAMIC && view->shape[dim] < extent) ||
            (extent > 1 && !hl_is_int(v.strides[dim], dense)))
            HL_WRONG(
                op,
                "the box of '%s' does not match %s at the box's dimension %u, whose extent is %lld: the box's inner extents must "
                "be the array's, with no padding, or one row must have its %lld elements",
                map->info.name, hl_describe(at), map->info.rank - inner, (long long)extent, (long long)total);
        dense *= extent;
    }
}

/* The instruction takes only the low 32 bits, so a box far outside its view could come to lie inside. */
static void check_coordinates(hl_emitter *e, const hl_op *op, const hl_op *at, hl_op *predicate) {
    for (uint32_t d = 0; d < (at->code == HL_ROWS_AT ? HL_LISTED_ROWS + 1 : at->view->rank); d++) {
        hl_op *given = at->args[1 + d];
        if (hl_bits(given->type) < 64) continue;
        hl_op *fits =
            hl_binary(e, HL_EQ, hl_convert(e, HAUL_I64, hl_convert(e, HAUL_I32, given)), hl_convert(e, HAUL_I64, given));
        hl_op *holds = hl_binary(e, HL_OR, fits, hl_unary(e, HL_NOT, predicate));
        if (hl_is_int(holds, 1)) continue;
        hl_assert_on_cpu(
            e, holds,
            hl_arena_format(&e->k->arena, "%s: coordinate %u of the box must fit a signed 32-bit number", hl_op_name(op), d));
    }
}

/* The bytes from a view's first element to its last, if it has this shape. `out_forward` is whether no stride leads back. */
static hl_op *span_of(hl_emitter *e, const hl_view *view, hl_op *const *shape, hl_op *const *strides, hl_op **out_forward) {
    hl_op *span = hl_int(e->k, HAUL_I64, 1), *forward = hl_int(e->k, HAUL_BOOL, 1), *empty = hl_int(e->k, HAUL_BOOL, 0);
    for (uint32_t d = 0; d < view->rank; d++) {
        hl_op *reach = hl_binary(e, HL_MUL, hl_binary_int(e, HL_SUB, shape[d], 1), strides[d]);
        span = hl_binary(e, HL_ADD, span, reach);
        forward = hl_binary(e, HL_AND, forward, hl_binary_int(e, HL_GE, reach, 0));
        empty = hl_binary(e, HL_OR, empty, hl_binary_int(e, HL_LE, shape[d], 0));
    }
    *out_forward = hl_binary(e, HL_OR, forward, empty);
    return hl_select(e, empty, hl_int(e->k, HAUL_I64, 0), hl_binary_int(e, HL_MUL, span, haul_type_size(view->element)));
}

/* The buffer is the source's view, from its first element to its last. */
static hl_op *buffer_gather(flattener *f, hl_emitter *e, const hl_op *op, const hl_op *at) {
    flat_view v = flat_view_of(f, e, at->args[0]);
    int64_t size = haul_type_size(at->view->element), bytes = haul_type_size((haul_type)op->attr[0]);
    hl_op *forward, *span = span_of(e, at->view, v.stated, v.strides, &forward);
    demand(f, e, op, hl_binary(e, HL_AND, forward, hl_binary_int(e, HL_LE, span, INT32_MAX)), true,
           hl_arena_format(&f->unit->scratch,
                           "the buffer form needs %s to span less than 2 GiB, with no negative stride; slice it, or use "
                           "the global form",
                           hl_describe(at)));
    span = span_of(e, at->view, v.shape, v.strides, &forward);
    /* The hardware checks the range of each dword, and only of the low 32 bits. */
    hl_op *offset = hl_binary(e, HL_SUB, op->args[1]->args[1], v.offset);
    hl_op *end = hl_binary_int(e, HL_ADD, offset, size < 4 ? bytes : 1);
    hl_op *inside = hl_binary(e, HL_AND, hl_binary_int(e, HL_GE, offset, 0), hl_binary(e, HL_LE, end, span));
    offset = hl_select(e, inside, hl_convert(e, HAUL_I32, offset), hl_int(e->k, HAUL_I32, INT32_MIN));
    hl_op *first = emit_place(e, &v, at->view);
    hl_op *dma = HL_EMIT(e, HL_LDS_DMA_BUFFER, HAUL_TOKEN, op->args[0], first, offset, hl_convert(e, HAUL_I32, span));
    dma->attr[0] = bytes;
    return dma;
}

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    flattener *f = context;
    hl_op **indexed = f->indexed + 2 * (size_t)op->id;
    bool loads = op->code == HL_TENSOR_LOAD;
    for (uint32_t i = 0; i < 2 && i < op->argc; i++) {
        const proviso *p = f->provisos[indexed[i]->id];
        if (hl_is_pure(op) && !i && (op->type == HAUL_VIEW || op->type == HAUL_PLACE)) f->provisos[op->id] = p;
        for (; p && !hl_is_pure(op); p = p->next) hl_assert_on_cpu(e, p->holds, p->message);
    }
    switch (op->code) {
    case HL_IM2COL_AT:
    case HL_ROWS_AT:
    case HL_AT: return flatten_place(f, e, op);
    case HL_DIM:
        if (op->args[0]->code == HL_PARAM && op->args[0]->view->space == HL_SPACE_TENSOR_MAP) return op;
        return flat_view_of(f, e, op->args[0]).shape[op->attr[0]];
    case HL_STRIDE: return flat_view_of(f, e, op->args[0]).strides[op->attr[0]];
    case HL_GATHER: return op->attr[1] & HAUL_GATHER_BUFFER ? buffer_gather(f, e, op, indexed[1]) : op;
    case HL_TENSOR_LOAD:
    case HL_TENSOR_STORE:
    case HL_TENSOR_REDUCE:
        if (op->marks & HL_MARK_PLACED) return op;
        check_box_fits(f, e, op, indexed[!loads], hl_declaration_at(indexed[loads]));
        if (f->unit->options.flags & HL_COMPILE_GUARDS) check_coordinates(e, op, indexed[loads], op->args[2 + loads]);
        if (!loads) note_store(f, e, op, indexed[0]->args[0]);
        return op;
    case HL_RETURN: note_return(f, op); return op;
    case HL_ASSUME_MULTIPLE:

        demand_if_reached(f, e, op,
                          is_multiple(e, hl_convert(e, hl_is_signed(op->type) ? HAUL_I64 : HAUL_U64, op->args[0]), op->attr[0]),
                          hl_arena_format(&f->unit->scratch, "%s must be a multiple of %lld", hl_describe(op->args[0]),
                                          (long long)op->attr[0]));
        return op;
    default:
        /* A derived view stays until nothing uses it. */
        if (op->type == HAUL_VIEW && hl_is_pure(op)) {
            flat_view v = derive(f, e, op);
            f->views[op->id] = hl_arena_copy(&f->unit->scratch, &v, 1, sizeof v);
        }
        return op;
    }
}

static bool needs_run(const hl_op *op, const hl_op *arg) {
    switch (op->code) {
    case HL_LOAD: return hl_is_vector(op->type);
    case HL_STORE: return hl_is_vector(op->args[1]->type);
    case HL_CALL: return arg->view->run_dim >= 0;
    case HL_MAKE_TENSOR_MAP:
    case HL_STORE_MATRICES: return true;
    case HL_COPY_ASYNC:
    case HL_COPY_MASKED:
    case HL_STORE_ASYNC: return op->attr[0] > 1;
    case HL_GATHER: return haul_type_size((haul_type)op->attr[0]) > haul_type_size(arg->view->element);
    case HL_REINTERPRET: return haul_type_size(op->view->element) != haul_type_size(arg->view->element);
    default: return (op->code >= HL_BULK_LOAD && op->code <= HL_BULK_PREFETCH) || op->code == HL_RESHAPE;
    }
}

void hl_flatten_views(hl_unit *unit) {
    uint32_t ops = unit->k->op_count;
    flattener f = {unit,
                   hl_unit_facts(unit),
                   HL_NEW(&unit->scratch, flat_view *, ops),
                   HL_NEW(&unit->scratch, hl_op *, 2 * (size_t)ops),
                   NULL,
                   HL_NEW(&unit->scratch, const proviso *, ops)};
    HL_WALK (op, &unit->k->body)
        for (uint32_t i = 0; i < op->argc; i++) {
            const hl_view *view = op->args[i]->view;
            if (i >= 2 && op->code != HL_CALL) break;
            if (i < 2) f.indexed[2 * (size_t)op->id + i] = op->args[i];
            if (!view || view->root->code != HL_PARAM || !needs_run(op, op->args[i])) continue;
            hl_param *param = view->root->param;
            int64_t *stride = &param->info.strides[view->root->view->run_dim];
            if (*stride == HAUL_DYNAMIC) param->run_loc = op->loc;
            *stride = 1;
        }
    hl_rewrite(unit->k, visit, &f);
}
