/* Gives every tile its layout. It needs the products chosen.
 *
 * Tiles that an op joins element by element are one class. A broadcast, a fold, a transposition and the like are edges, along
 * which one class's layout settles another's. The products' layouts spread first; then those that products want of their left
 * operands; then each class that is left, the largest first, gets one that suits its accesses to global memory. Nothing is
 * searched.
 *
 * Where an op then needs an operand in another layout than it has, a tile of constants and indices is made again, and any other
 * moves: by shuffles if it stays within its warps, and otherwise through a shared array. */
#include "pass/tile/classes.h"
#include "pass/tile/scratch.h"
#include "target/cells.h"
#include "target/matrix.h"

#include <stdlib.h>

enum { MOST_REGISTERS = 1024, MOST_SHUFFLES = 2, WIDEST_RUN = 8 };

/* Another form of a value, made for one of its users. */
typedef struct version {
    hl_op *value;
    struct version *next;
} version;

typedef struct entry {
    /* Of a class, by its member. */
    const hl_layout *layout;
    const hl_op *access;
    /* Of an op. */
    version *versions;
    bool is_used;
} entry;

typedef struct chooser {
    hl_unit *unit;
    hl_classes classes;
    entry *entries;
    uint32_t count;
    int64_t room;     /* for scratch arrays */
    hl_op_list edges; /* ops that relate classes */
} chooser;

static entry *class_entry(const chooser *c, const hl_op *op) { return &c->entries[hl_class_of(&c->classes, op)->member->id]; }
static const hl_layout *keep(const chooser *c, hl_layout layout) {
    return hl_arena_copy(&c->unit->k->arena, &layout, 1, sizeof layout);
}

static hl_layout broadcast_from(const hl_layout *whole, const hl_tile *tile, const hl_tile *part) {
    hl_layout layout = *whole;
    for (int32_t d = 0; d < HAUL_MAX_RANK; d++)
        if (part->shape.at[d] != tile->shape.at[d]) layout = hl_layout_reduce(&layout, d);
    return layout;
}

/* Whether a cut, or each part of a concat, begins where the threads' pattern does. */
static bool is_aligned(const hl_op *op, const hl_layout *layout) {
    int64_t period = hl_layout_period(layout, (uint32_t)op->attr[0]);
    if (op->code == HL_CUT) return op->attr[1] % period == 0;
    for (uint32_t i = 0; i + 1 < op->argc; i++)
        if (op->args[i]->tile->shape.at[op->attr[0]] % period) return false;
    return true;
}

/* The layout that an op needs of an operand, for its own to be `own`. False if there is none. */
static bool operand_layout(const hl_op *op, const hl_layout *own, const hl_tile *operand, hl_layout *out) {
    switch (op->code) {
    case HL_PERMUTE: *out = hl_layout_transpose(own, (int32_t)op->attr[0], (int32_t)op->attr[1]); return true;
    case HL_REGROUP: return hl_layout_reshape(own, op->tile->shape, operand->shape, out);
    case HL_CUT:
    case HL_CONCAT: *out = hl_layout_resize(own, operand->shape); return is_aligned(op, own);
    case HL_FOLD: *out = *own; return op->attr[2] != HL_REDUCES;
    default: *out = broadcast_from(own, op->tile, operand); return true;
    }
}

/* The layout that an op gives, for an operand in `given`. False if that does not settle it. */
static bool result_layout(const hl_op *op, const hl_layout *given, const hl_tile *operand, hl_layout *out) {
    switch (op->code) {
    case HL_PERMUTE: return operand_layout(op, given, operand, out);
    case HL_REGROUP: return hl_layout_reshape(given, operand->shape, op->tile->shape, out);
    case HL_CUT:
    case HL_CONCAT: *out = hl_layout_resize(given, op->tile->shape); return is_aligned(op, given);
    case HL_FOLD: *out = op->attr[2] == HL_REDUCES ? hl_layout_reduce(given, (int32_t)op->attr[1]) : *given; return true;
    default: return false;
    }
}

/* A layout that comes along an edge may hold so many copies, or so much padding, that moving the tile costs less. */
static bool offer(const chooser *c, const hl_op *op, hl_layout layout) {
    enum { FEW = 64, MOST_WASTE = 4 };
    int64_t registers = hl_layout_size(&layout, HL_BY_REGISTER);
    if (registers > FEW && registers * hl_team_size_at(op) > MOST_WASTE * hl_tile_elements(op->tile)) return false;
    class_entry(c, op)->layout = keep(c, layout);
    return true;
}

static bool cross(const chooser *c, const hl_op *op) {
    const hl_op *looped = hl_looped_by(op);
    if (looped) {
        const hl_layout *matrix = class_entry(c, looped)->layout;
        const hl_op *vector = op->args[0]->args[0];
        return matrix && !class_entry(c, vector)->layout && offer(c, vector, hl_layout_reduce(matrix, 1));
    }
    bool changed = false;
    for (uint32_t i = 0; i < op->argc; i++) {
        const hl_op *arg = op->args[i];
        if (!hl_is_tile(arg) || hl_is_cheap(&c->classes, arg)) continue;
        const hl_layout *own = class_entry(c, op)->layout, *given = class_entry(c, arg)->layout;
        hl_layout found;
        if (own && !given) changed |= operand_layout(op, own, arg->tile, &found) && offer(c, arg, found);
        else if (given && !own) changed |= result_layout(op, given, arg->tile, &found) && offer(c, op, found);
    }
    return changed;
}

static void spread(const chooser *c) {
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t i = 0; i < c->edges.count; i++) changed |= cross(c, c->edges.items[i]);
        for (uint32_t i = c->edges.count; changed && i-- > 0;) cross(c, c->edges.items[i]);
    }
}

static hl_layout usual_layout(chooser *c, const hl_op *value, const hl_op *access) {
    const hl_tile *tile = value->tile;
    uint32_t fast_dim = tile->rank - 1, lanes = c->unit->target->info.warp_size;
    const hl_view *view = access ? access->args[0]->view : NULL;
    if (view && view->run_dim + (int32_t)tile->rank >= (int32_t)view->rank)
        fast_dim = (uint32_t)view->run_dim + tile->rank - view->rank;
    int64_t run = hl_min(HL_ENGINE_UNIT / hl_max(haul_type_size(view ? view->element : tile->element), 1), WIDEST_RUN);
    return hl_layout_spread(tile->shape, fast_dim, run, lanes, hl_team_size_at(value) / lanes);
}

/* A loop over a vector allows no padding, and may need each element to stay within one warp. */
static hl_layout even_layout(const chooser *c, const hl_op *value) {
    const hl_tile *vector = value->tile;
    uint32_t lanes = c->unit->target->info.warp_size, warps = hl_team_size_at(value) / lanes;
    int64_t own = vector->shape.at[0] % warps ? vector->shape.at[0] : vector->shape.at[0] / warps,
            holders = hl_min(own & -own, lanes);
    hl_layout layout = {0};
    hl_layout_add(&layout, HL_BY_LANE, 0, holders, 1);
    hl_layout_add(&layout, HL_BY_LANE, HL_COPY, lanes / holders, 0);
    hl_layout_add(&layout, HL_BY_WARP, own < vector->shape.at[0] ? 0 : HL_COPY, warps, own);
    hl_layout_fill(&layout, vector->shape);
    return layout;
}

/* What a product wants of a tile: its left operand, which may lie as `held` already, or one side's scales. */
static hl_layout wanted_by(const chooser *c, const hl_op *product, uint32_t index, const hl_layout *held) {
    hl_factor which = index == 1 ? HL_LEFT : (hl_factor)(index - 3);
    if (index > 1 && hl_sums_in_cells(product))
        return hl_cell_scales_layout(product->args[0]->tile->layout, which, product->args[index]->tile->shape.at[!which]);
    hl_layout operand = hl_factor_layout_with(c->unit->target, product, which, held);
    return index == 1 ? operand : hl_scales_layout(hl_row_of(c->unit->target, product), &operand, which, hl_depth_of(product));
}

static int by_falling_size(const void *a, const void *b) {
    const hl_op *first = *(hl_op *const *)a, *second = *(hl_op *const *)b;
    int64_t difference = hl_tile_elements(second->tile) - hl_tile_elements(first->tile);
    return difference ? (difference > 0) - (difference < 0) : (first->id > second->id) - (first->id < second->id);
}

static void choose(chooser *c) {
    hl_op_list members = {0};
    HL_WALK (op, &c->unit->k->body) {
        for (uint32_t i = 0; i < op->argc; i++) c->entries[op->args[i]->id].is_used = true;
        bool is_edge = hl_looped_by(op) && hl_looped_by(op)->view->rank != op->args[0]->view->rank;
        for (uint32_t i = 0; op->tile && i < op->argc; i++)
            is_edge |= hl_is_tile(op->args[i]) && hl_class_of(&c->classes, op->args[i]) != hl_class_of(&c->classes, op);
        if (op->tile && hl_is_cheap(&c->classes, op)) continue;
        if (is_edge) HL_PUSH(&c->unit->scratch, c->edges, op);
        if (!op->tile) continue;
        entry *class = class_entry(c, op);
        if (op->tile->layout) class->layout = op->tile->layout;
        bool is_access = op->code == HL_READ_TILE || op->code == HL_READ_TILE_OR || op->code == HL_WRITE_TILE;
        if (is_access && (!class->access || class->access->args[0]->view->space != HL_SPACE_GLOBAL)) class->access = op;
        if (hl_class_of(&c->classes, op)->member == op) HL_PUSH(&c->unit->scratch, members, op);
    }
    spread(c);
    HL_WALK (op, &c->unit->k->body)
        for (uint32_t i = 1; op->code == HL_MMA && i < op->argc; i++) {
            const hl_op *arg = op->args[i];
            if (hl_is_tile(arg) && !hl_is_cheap(&c->classes, arg) && !class_entry(c, arg)->layout &&
                offer(c, arg, wanted_by(c, op, i, NULL)))
                spread(c);
        }
    if (members.count) qsort((void *)members.items, members.count, sizeof *members.items, by_falling_size);
    for (uint32_t i = 0; i < members.count; i++) {
        entry *class = class_entry(c, members.items[i]);
        if (class->layout) continue;
        const hl_op *member = members.items[i];
        class->layout = keep(c, hl_class_of(&c->classes, member)->is_looped ? even_layout(c, member)
                                                                            : usual_layout(c, member, class->access));
        spread(c);
    }
}

static void note_move(const chooser *c, const hl_emitter *e, const hl_tile *tile) {
    hl_note(c->unit, e->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
            "a tile of %lld bytes changes its layout here, through shared memory",
            (long long)hl_tile_elements(tile) * haul_type_size(tile->element));
}

static hl_op *through_memory(const chooser *c, hl_emitter *e, hl_op *value, const hl_layout *layout) {
    note_move(c, e, value->tile);
    return hl_through_memory(c->unit, e, value, layout, c->room);
}

/* Made where the value is, which is in no deeper loop than any of its users. */
static hl_op *in_layout(const chooser *c, hl_op *value, const hl_layout *layout) {
    const hl_layout *has = value->tile->layout;
    if (has && hl_layout_agrees(has, layout)) return value;
    version **versions = value->id < c->count ? &c->entries[value->id].versions : &(version *){NULL};
    for (const version *v = *versions; v; v = v->next)
        if (hl_layout_agrees(v->value->tile->layout, layout)) return v->value;
    hl_emitter e = hl_after(value);
    hl_op *made;
    if (!has || value->type == HAUL_PLACE) {
        made = hl_with_layout(hl_emit_like(&e, value, value->args), value->tile, layout);
        for (uint32_t i = 0; i < made->argc; i++) {
            if (!hl_is_tile(made->args[i])) continue;
            hl_layout part = broadcast_from(layout, made->tile, made->args[i]->tile);
            made->args[i] = in_layout(c, made->args[i], &part);
        }
    } else {
        uint32_t shuffles = hl_layout_shuffles(has, layout);
        made = shuffles && shuffles <= MOST_SHUFFLES
                   ? hl_with_layout(HL_EMIT(&e, HL_RELAYOUT, HAUL_TILE, value), value->tile, layout)
                   : through_memory(c, &e, value, layout);
    }
    *versions = hl_arena_copy(&c->unit->scratch, &(version){made, *versions}, 1, sizeof(version));
    return made;
}

static hl_op *in_any_layout(chooser *c, hl_op *value) {
    if (value->tile->layout) return value;
    hl_layout layout = usual_layout(c, value, NULL);
    return in_layout(c, value, &layout);
}

/* A reshape, cut or concat that moves elements between threads is done by views of a shared array. */
static hl_op *rearrange_in_memory(chooser *c, hl_emitter *e, hl_op *op) {
    hl_op *scratch = hl_new_scratch(e, "moved", (op->code == HL_CONCAT ? op : op->args[0])->tile), *view = scratch;
    int64_t dim = op->attr[0];
    for (int64_t i = 0, start = 0; i < op->argc; start += op->args[i++]->tile->shape.at[dim]) {
        hl_op *length = hl_i32(e, op->args[i]->tile->shape.at[dim]);
        hl_emit_write(e, op->code == HL_CONCAT ? HL_VIEW(e, HL_SLICE, dim, scratch, hl_i32(e, start), length) : scratch,
                      in_any_layout(c, op->args[i]));
    }
    if (op->code == HL_CUT) view = HL_VIEW(e, HL_SLICE, dim, scratch, hl_i32(e, op->attr[1]), hl_i32(e, op->tile->shape.at[dim]));
    if (op->code == HL_REGROUP) {
        hl_op *args[1 + HAUL_MAX_RANK] = {scratch};
        for (uint32_t d = 0; d < op->tile->rank; d++) args[1 + d] = hl_i32(e, op->tile->shape.at[d]);
        scratch->array->has_layout = false;
        scratch->array->swizzle = 0;
        view = hl_emit_view(e, HL_RESHAPE, 0, 1 + op->tile->rank, args);
    }
    note_move(c, e, op->tile);
    return hl_with_layout(HL_EMIT(e, HL_READ_TILE, HAUL_TILE, view), op->tile, op->tile->layout);
}

/* A reduction's layout follows from its operand's, so its users move the result if they need another. */
static void settle_fold(chooser *c, hl_emitter *e, hl_op *op) {
    uint32_t count = 0;
    const hl_layout *layout = op->tile && op->attr[2] != HL_REDUCES ? op->tile->layout : NULL;
    for (; count < op->argc && hl_is_tile(op->args[count]); count++)
        if (!layout) layout = op->args[count]->tile->layout;
    if (!layout) layout = in_any_layout(c, op->args[0])->tile->layout;
    for (uint32_t i = 0; i < count; i++) op->args[i] = in_layout(c, op->args[i], layout);
    layout = op->args[0]->tile->layout;
    if (op->tile) hl_set_layout(op, op->attr[2] == HL_REDUCES ? keep(c, hl_layout_reduce(layout, (int32_t)op->attr[1])) : layout);
    int64_t size = hl_layout_fold_scratch(layout, (int32_t)op->attr[1], op->attr[2] != HL_REDUCES);
    if (!size) return;
    hl_op **args = HL_NEW(&e->k->arena, hl_op *, op->argc + count);
    for (uint32_t i = 0; i < op->argc + count; i++)
        args[i] = i < op->argc ? op->args[i]
                               : hl_add_array(e->k, hl_arena_format(&e->k->arena, "folded_at_line_%u", op->loc.line), op->loc,
                                              op->args[i - op->argc]->tile->element, 1, &size);
    op->args = args;
    op->argc += count;
}

static void check_element_loop(const chooser *c, const hl_op *op) {
    const hl_op *looped = op->code == HL_ELEMENT_COUNT ? op->args[0] : hl_looped_by(op);
    const hl_tile *tile = looped->tile, *other = op->code == HL_ELEMENT_COUNT ? tile : op->args[0]->args[0]->tile;
    hl_layout rows = other->rank < tile->rank ? hl_layout_reduce(tile->layout, 1) : *tile->layout;
    bool is_even =
        hl_layout_extent(tile->layout, 0) == tile->shape.at[0] && hl_layout_extent(tile->layout, 1) == tile->shape.at[1];
    if (is_even && hl_layout_agrees(&rows, other->layout)) return;
    const haul_target *chip = &c->unit->target->info;
    hl_reject(looped, HAUL_ERROR_DOES_NOT_FIT, "%s does not fit a block of %u threads on %s: each warp of %u needs %s",
              hl_describe(looped), hl_team_size_at(op), chip->name, chip->warp_size,
              is_even ? "a multiple of 16 whole rows, since the kernel works on rows"
                      : "an equal part, for a loop over its elements");
}

/* A product that runs on needs an operand to stay as it is, so that gets an accumulator, which synchronize looks after. If that
 * is in registers, ptxas makes the operand in those very ones, so the product before must have ended when the op that makes it
 * begins. */
static void hold_operand(const hl_emitter *e, hl_op *product, uint32_t index, const hl_layout *layout) {
    hl_op *value = product->args[index], *before = product;
    while (before->parent != value->parent) before = before->parent->owner;
    hl_emitter at = {e->k, before->parent, before, e->loc};
    hl_op *held = product->args[index] = hl_with_layout(hl_new_accumulator(&at, value->tile, value->name), value->tile, layout);
    held->marks = HL_MARK_FRESH;
    if (product->home) {
        held->home = &product->home[index];
    } else if (value->code == HL_MAP && hl_is_pure(value)) {
        HL_EMIT(&at, HL_END_PRODUCTS, HAUL_VOID, held);
        value = hl_emit_like(&at, value, value->args);
    }
    HL_EMIT(&at, HL_PUT, HAUL_VOID, held, value);
}

static bool is_atomic(const hl_op *op) { return op->code == HL_MAP && op->type == HAUL_TILE && hl_effects(op) & HL_IS_WRITES; }

static hl_op *settle(void *context, hl_emitter *e, hl_op *op) {
    chooser *c = context;
    if (op->id >= c->count || (op->tile && hl_is_cheap(&c->classes, op))) return op;
    if (op->tile) hl_set_layout(op, op->code == HL_NTH ? op->args[0]->tile->layout : class_entry(c, op)->layout);
    if (op->tile && hl_layout_size(op->tile->layout, HL_BY_REGISTER) > MOST_REGISTERS)
        hl_reject(op, HAUL_ERROR_DOES_NOT_FIT,
                  "its tile does not fit the registers: each thread would hold %u elements, and %d are allowed",
                  hl_layout_size(op->tile->layout, HL_BY_REGISTER), MOST_REGISTERS);
    if (op->code == HL_ELEMENT_COUNT || hl_looped_by(op)) check_element_loop(c, op);
    hl_layout wanted;
    if (op->code == HL_FOLD) settle_fold(c, e, op);
    if (op->code == HL_PUT) op->args[1] = in_layout(c, op->args[1], op->args[0]->tile->layout);
    if (op->code == HL_WRITE_TILE) op->tile = (op->args[1] = in_any_layout(c, op->args[1]))->tile;
    for (uint32_t i = 1; op->code == HL_MMA && i < op->argc; i++) {
        if (!hl_is_tile(op->args[i])) continue;
        wanted = wanted_by(c, op, i, i == 1 ? op->args[1]->tile->layout : NULL);
        op->args[i] = in_layout(c, op->args[i], &wanted);
        if (op->marks & HL_MARK_ASYNC) hold_operand(e, op, i, &wanted);
    }
    if (!op->tile || op->code == HL_FOLD || op->code == HL_WRITE_TILE || op->code == HL_NTH) return op;
    for (uint32_t i = 0; i < op->argc; i++) {
        if (!hl_is_tile(op->args[i])) continue;
        if (!operand_layout(op, op->tile->layout, op->args[i]->tile, &wanted)) return rearrange_in_memory(c, e, op);
        op->args[i] = in_layout(c, op->args[i], &wanted);
    }
    /* Only one holder of each element does an atomic, and the others must learn what it found. */
    bool has_copies = hl_layout_has_copies(op->tile->layout, HL_BY_LANE) || hl_layout_has_copies(op->tile->layout, HL_BY_WARP);
    if (!is_atomic(op) || !has_copies || !c->entries[op->id].is_used) return op;
    return through_memory(c, e, hl_emit_like(e, op, op->args), op->tile->layout);
}

void hl_choose_layouts(hl_unit *unit) {
    haul_kernel *k = unit->k;
    bool has_values = false;
    HL_WALK (op, &k->body) has_values |= op->tile != NULL;
    if (!has_values) return;
    chooser c = {unit, .classes = hl_find_classes(k, &unit->scratch), HL_NEW(&unit->scratch, entry, k->op_count), k->op_count,
                 hl_scratch_room(unit, &unit->scratch)};
    choose(&c);
    hl_rewrite(k, settle, &c);
    hl_sweep_dead(k, &unit->scratch);
}
