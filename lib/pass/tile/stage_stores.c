/* Decides how each tile value reaches global memory. It needs the layouts chosen, and comes before copies are planned.
 *
 * Threads store their own registers if neighbouring lanes then fill whole sectors of 32 bytes. A product's result in halves does
 * not, on NVIDIA. It goes into a shared array and leaves by the tensor engine; or, where the chip has none, it moves to a layout
 * in which each thread has 16 bytes of a row. An atomic store takes the engine whenever it can. A tile that is too large for the
 * memory that is left goes in pieces, or from the registers if no piece is small enough. A tile from tensor memory that the
 * engine cannot take is regrouped for the threads, whatever its alignment. */
#include "haul/values.h"
#include "pass/cells/cells.h"
#include "pass/tile/scratch.h"
#include "target/moves.h"

enum { SECTOR_BYTES = 32 };

typedef struct stager {
    hl_unit *unit;
    hl_facts facts;
    int64_t room;
} stager;

/* The elements along `dim` that one instruction of a warp stores side by side. */
static int64_t stretch_of(const hl_layout *layout, int32_t dim, int64_t run) {
    for (int64_t before = 0; before != run;) {
        before = run;
        HL_EACH_DIGIT (digit, layout, HL_BY_LANE)
            if (digit->dim == dim && digit->step == run) run *= digit->size;
    }
    return run;
}

/* Exchanges the lanes' digits that lie within a run for the registers' next ones. False if the registers have too few. */
static bool widen(hl_layout *layout, int32_t dim, int64_t run) {
    hl_digit *registers = layout->digits[HL_BY_REGISTER], *lanes = layout->digits[HL_BY_LANE];
    for (uint32_t i = 0; i < layout->count[HL_BY_LANE]; i++) {
        if (lanes[i].dim != dim || lanes[i].step >= run) continue;
        hl_digit *next = NULL, own = lanes[i];
        for (hl_digit *digit = registers; digit < registers + layout->count[HL_BY_REGISTER]; digit++)
            if (digit->dim == dim && digit->size == 2 && digit->step >= run && (!next || digit->step < next->step)) next = digit;
        if (!next) return false;
        lanes[i] = *next;
        *next = own;
    }
    return true;
}

static hl_op *place_of_piece(hl_emitter *e, const hl_op *op, hl_pieces pieces, uint32_t index) {
    hl_op *place = op->args[0], *indices[HAUL_MAX_RANK];
    for (uint32_t d = 0; d < place->view->rank; d++) indices[d] = place->args[1 + d];
    hl_op **along = &indices[place->view->rank - op->args[1]->tile->rank + pieces.dim];
    if (index) *along = hl_binary_int(e, HL_ADD, hl_convert(e, HAUL_I64, *along), index * pieces.length);
    return hl_place(e, place->args[0], indices);
}

/* Pieces take turns in two arrays, so that one is written while the other leaves. */
static void store_by_engine(const stager *s, hl_emitter *e, const hl_op *op) {
    hl_op *value = op->args[1], *arrays[2] = {0};
    hl_pieces pieces = hl_plan_pieces(value->tile, value->tile->layout, s->room);
    hl_pieces halves = hl_plan_pieces(value->tile, value->tile->layout, s->room / 2);
    uint32_t turns = pieces.count > 1 && halves.count >= 2 * pieces.count ? 2 : 1;
    if (turns == 2) pieces = halves;
    for (uint32_t i = 0; i < pieces.count; i++) {
        hl_op *piece = hl_cut_piece(e, value, pieces, i), **array = &arrays[i % turns];
        if (!*array || (*array)->view->shape[pieces.dim] != piece->tile->shape.at[pieces.dim])
            *array = hl_new_scratch(e, "stored", piece->tile);
        hl_op *to = place_of_piece(e, op, pieces, i);
        hl_emit_write(e, *array, piece);
        hl_op *store = HL_EMIT(e, op->attr[0] ? HL_COMBINE_TILE : HL_STORE_TILE, HAUL_VOID, to, *array);
        store->attr[0] = op->attr[1];
        store->attr[1] = op->attr[0];
        store->attr[2] = op->attr[2];
        store->marks = i ? HL_MARK_NEXT_PIECE : 0;
    }
}

static bool is_row(const hl_tile *tile) { return hl_tile_elements(tile) == tile->shape.at[tile->rank - 1]; }

static bool suits_engine(const stager *s, const hl_window *window, const hl_view *view, const hl_tile *tile) {
    bool suits = hl_target_has(s->unit->target, HL_HAS_BULK) && window->alignment >= HL_ENGINE_UNIT &&
                 view->run_dim + 1 == (int32_t)view->rank &&
                 tile->shape.at[tile->rank - 1] * haul_type_size(tile->element) % HL_ENGINE_UNIT == 0;
    for (uint32_t d = 0; d + 1 < view->rank; d++) suits &= window->dims[d].stride_alignment >= HL_ENGINE_UNIT;
    for (uint32_t d = 0; d < view->rank; d++) suits &= !window->dims[d].may_straddle_start;
    /* It clips rows only in its own units. */
    const struct hl_window_dim *last = &window->dims[window->rank - 1];
    return suits && (!window->unmakeable || is_row(tile)) && !window->is_cut &&
           (last->ends_inside || (uint64_t)haul_type_size(tile->element) << last->edge_zeros >= HL_ENGINE_UNIT);
}

/* A row gains only if the threads would need more than one instruction each. */
static bool combines_by_engine(const hl_op *op) {
    const hl_tile *tile = op->tile;
    if (tile->element == HAUL_F32 && !(op->attr[2] & HAUL_ATOMIC_MAY_FLUSH)) return false;
    if (!is_row(tile)) return hl_can_reduce(HL_TENSOR_REDUCE, op->attr[0], tile->element);
    return hl_can_reduce(HL_BULK_REDUCE, op->attr[0], tile->element) && hl_tile_elements(tile) > hl_team_size_at(op);
}

static bool fits(int64_t room, const hl_tile *tile, const hl_layout *other) {
    hl_pieces pieces = hl_plan_pieces(tile, other, room);
    return hl_tile_elements(tile) / tile->shape.at[pieces.dim] * pieces.length * haul_type_size(tile->element) <= room;
}

/* Each piece leaves before the next is moved, so that the threads never hold the tile twice. The op stays, for the last. */
static void store_regrouped(hl_emitter *e, hl_op *op, const hl_layout *layout, int64_t room) {
    hl_pieces pieces = hl_plan_pieces(op->tile, layout, room);
    hl_op *array = NULL;
    for (uint32_t i = 0; i < pieces.count; i++) {
        hl_op *piece = hl_cut_piece(e, op->args[1], pieces, i), *place = place_of_piece(e, op, pieces, i);
        if (!array) array = hl_new_scratch(e, "moved", piece->tile);
        int64_t length = piece->tile->shape.at[pieces.dim];
        hl_op *view = length == array->view->shape[pieces.dim]
                          ? array
                          : HL_VIEW(e, HL_SLICE, pieces.dim, array, hl_i32(e, 0), hl_i32(e, length));
        hl_layout part = hl_layout_resize(layout, piece->tile->shape);
        hl_emit_write(e, view, piece);
        hl_op *moved = hl_with_layout(HL_EMIT(e, HL_READ_TILE, HAUL_TILE, view), piece->tile, &part);
        hl_op *store = i + 1 < pieces.count ? hl_emit_like(e, op, op->args) : op;
        store->args[0] = place;
        store->tile = (store->args[1] = moved)->tile;
        store->marks |= i ? HL_MARK_NEXT_PIECE : 0;
    }
}

/* Sums from tensor memory have a row in each lane, so every lane of a store would reach a sector of its own. */
static void spread_rows(const stager *s, hl_emitter *e, hl_op *op, int32_t dim, int64_t run) {
    enum { BYTES_OF_THREAD = 128 };
    const hl_tile *tile = op->tile;
    if (!hl_target_has(s->unit->target, HL_HAS_TENSOR_MEMORY) || !hl_declared_columns(e->k)) return;
    HL_EACH_DIGIT (digit, tile->layout, HL_BY_LANE)
        if (digit->dim == dim || digit->dim == HL_COPY) return;
    if (tile->shape.at[dim] * haul_type_size(tile->element) < SECTOR_BYTES) return;
    uint32_t lanes = s->unit->target->info.warp_size;
    hl_index narrow = tile->shape; /* so that it can go in pieces */
    narrow.at[dim] = hl_min(narrow.at[dim], HL_LINE_BYTES / haul_type_size(tile->element));
    hl_layout spread = hl_layout_spread(narrow, (uint32_t)dim, run, lanes, hl_team_size_at(op) / lanes);
    spread = hl_layout_resize(&spread, tile->shape);
    int64_t room = hl_min(hl_spare_shared(s->unit, &s->unit->scratch),
                          (int64_t)BYTES_OF_THREAD * hl_max(hl_team_size_at(op), hl_tile_elements(tile) / tile->shape.at[dim]));
    if (room > 0 && fits(room, tile, &spread)) store_regrouped(e, op, &spread, room);
    else
        hl_note(s->unit, op->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "each lane stores a row of its own here, since shared memory has no room to regroup the tile");
}

/* Returns whether the tile is to leave from shared memory. It may instead give it a better layout. */
static bool plan(stager *s, hl_emitter *e, hl_op *op) {
    const hl_view *view = op->args[0]->view;
    const hl_tile *tile = op->tile;
    int32_t dim = view->run_dim - (int32_t)(view->rank - tile->rank);
    if (view->space != HL_SPACE_GLOBAL || dim < 0 || tile->element == HAUL_BOOL) return false;
    hl_view shape = hl_view_of_tile(tile);
    hl_window window = hl_window_of(&s->facts, op->args[0], &shape);
    int64_t size = haul_type_size(tile->element), extent = tile->shape.at[dim];
    int64_t run = hl_min(hl_longest_run(&window, view, tile->rank), extent & -extent);
    bool can_use_engine = suits_engine(s, &window, view, tile) && (!op->attr[0] || combines_by_engine(op));
    if (op->attr[0] && !can_use_engine) spread_rows(s, e, op, dim, 1);
    if (op->attr[0]) return can_use_engine && fits(s->room, tile, tile->layout);
    int64_t stretch = stretch_of(tile->layout, dim, hl_choose_move(s->unit->target, tile->layout, true, dim, run, 0).lanes);
    if (stretch >= extent || stretch * size >= SECTOR_BYTES) return false;
    if (can_use_engine) return fits(s->room, tile, tile->layout);
    hl_layout wide = *tile->layout;
    if (run * size == HL_ENGINE_UNIT && widen(&wide, dim, run) && stretch_of(&wide, dim, run) > stretch &&
        fits(s->room, tile, &wide))
        op->tile = (op->args[1] = hl_through_memory(s->unit, e, op->args[1], &wide, s->room))->tile;
    else spread_rows(s, e, op, dim, run);
    return false;
}

static hl_op *stage(void *context, hl_emitter *e, hl_op *op) {
    if (op->code != HL_WRITE_TILE || op->attr[1] == HAUL_ENGINE_REGISTERS || (!op->attr[1] && !plan(context, e, op))) return op;
    store_by_engine(context, e, op);
    return NULL;
}

void hl_stage_stores(hl_unit *unit) {
    bool writes = false;
    HL_WALK (op, &unit->k->body) writes |= op->code == HL_WRITE_TILE;
    if (writes) hl_rewrite(unit->k, stage, &(stager){unit, hl_unit_facts(unit), hl_scratch_room(unit, &unit->scratch)});
}
