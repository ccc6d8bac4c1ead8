/* Blackwell's tensor memory: its allocation, and the loads and stores of whole warps. Those act when they are issued, and only
 * the checker holds them to their waits. */
#include "cpu/cells.h"

#include "cpu/matrix.h"

#include <string.h>

enum { LEAST_COLUMNS = 32, ALL_BANDS = 0xff };
/* A shape's detail is the power of two of the words that each lane has in one repeat. */
enum { SHAPE_32X32B, SHAPE_16X128B, SHAPE_16X256B };

static const char in_haul[] = "report this as a bug in haul";

void hl_break_cell_rule(hl_thread *t, const hl_point *p, const char *what) {
    HL_FAIL(t->cluster, (&(hl_fault){.kind = HAUL_FINDING_ASSERTION, .at = hl_side_of(t, p), .mend = in_haul}), "this %s %s",
            p->name, what);
}

static void report_pair(hl_thread *t, const hl_point *p, hl_side other, const char *state) {
    hl_fault fault = {.kind = HAUL_FINDING_SHARED_RACE,
                      .at = hl_side_of(t, p),
                      .other = other,
                      .mend = "have both blocks of a pair meet at a cluster barrier before and after their products"};
    hl_report(t->cluster, &fault, "this %s needs the other block of its pair, which %s", p->name, state);
}

hl_block *hl_pair_of(hl_thread *t, const hl_point *p) {
    hl_cluster *c = t->cluster;
    if (c->run->cluster_blocks % 2) hl_break_cell_rule(t, p, "is for a pair, and the cluster has an odd number of blocks");
    hl_block *other = &c->blocks[t->block->rank ^ 1];
    if (!other->live) report_pair(t, p, other->cells ? other->cells->release : (hl_side){0}, "has ended");
    else if (c->checked && !hl_has_begun(t, other)) report_pair(t, p, (hl_side){0}, "may not have begun");
    return other;
}

void hl_use_cells(hl_thread *t, const hl_point *p, hl_block *block, hl_cell_area area, hl_cell_use use) {
    hl_cluster *c = t->cluster;
    hl_cells *cells = block->cells;
    const char *whose = block == t->block ? "its block" : "the other block of its pair";
    hl_fault fault = {.kind = HAUL_FINDING_OUT_OF_BOUNDS, .at = hl_side_of(t, p), .mend = in_haul};
    if (cells) fault.other = cells->count ? cells->allocation : cells->release;
    if (!cells || !cells->count)
        HL_FAIL(c, &fault, "this %s uses tensor memory that %s has %s", p->name, whose, cells ? "freed" : "not allocated");
    fault.mend = "keep the column, and the run that follows it, inside the view";
    if (area.column < cells->first || area.column + area.columns > cells->first + cells->count)
        HL_FAIL(c, &fault, "this %s uses %u columns of tensor memory from column %d, and %s holds %u", p->name, area.columns,
                (int)(area.column - cells->first), whose, cells->count);
    if (!c->checked) return;
    if (block != t->block && !hl_knows(t, HL_STEPS, cells->allocation.thread, cells->allocation_step))
        report_pair(t, p, cells->allocation, "may not have allocated its tensor memory");
    hl_track_cells(t, p, cells, area, use);
}

/* Other blocks hold the first columns, wherever there is room for that. */
static void allocate(hl_warp *w, const hl_point *p, uint64_t lanes) {
    if (!hl_has_every_lane(w, p, lanes)) return;
    hl_thread *t = w->threads;
    hl_cluster *c = t->cluster;
    uint32_t place = (uint32_t)hl_frame_of(w, 0)[0], count = (uint32_t)hl_frame_of(w, 0)[1];
    if (count < LEAST_COLUMNS || count > HL_ROW_CELLS || count & (count - 1))
        hl_break_cell_rule(t, p, "asks for a number of columns that is no power of two from 32 to 512");
    if (w->block->cells) hl_break_cell_rule(t, p, "comes after its block has given up the right to allocate");
    if (p->number == 2) hl_pair_of(t, p);
    hl_cells *cells = w->block->cells = hl_pool_take(&c->pool, sizeof *cells);
    *cells = (hl_cells){.words = hl_pool_take(&c->pool, HL_CELL_ROWS * sizeof *cells->words),
                        .first = HL_ROW_CELLS - count,
                        .count = count,
                        .allocation = hl_side_of(t, p),
                        .allocation_step = t->knows.own[HL_STEPS]};
    for (uint32_t row = 0; row < HL_CELL_ROWS; row++)
        hl_poison((char *)&cells->words[row][cells->first], count * sizeof(uint32_t));
    const hl_buffer *buffer = hl_check_shared(t, p, place, sizeof cells->first, sizeof cells->first);
    if (c->checked) hl_track_shared(t, w->block, buffer, place, sizeof cells->first, hl_access_now(t, p, HL_WRITE));
    memcpy(w->block->shared + place, &cells->first, sizeof cells->first);
}

static void release(hl_warp *w, const hl_point *p, uint64_t lanes) {
    if (!hl_has_every_lane(w, p, lanes)) return;
    const uint64_t *frame = hl_frame_of(w, 0);
    w->cell_ops++;
    hl_use_cells(w->threads, p, w->block, (hl_cell_area){ALL_BANDS, (uint32_t)frame[0], (uint32_t)frame[1]}, HL_CELLS_FREED);
    hl_cells *cells = w->block->cells;
    if (frame[1] != cells->count) hl_break_cell_rule(w->threads, p, "frees only a part of an allocation");
    cells->count = 0;
    cells->release = hl_side_of(w->threads, p);
}

void hl_cells_exit(const hl_block *block) {
    if (!block->cells || !block->cells->count) return;
    hl_fault fault = {.kind = HAUL_FINDING_COPY_AT_EXIT, .at = block->cells->allocation, .mend = in_haul};
    hl_report(block->cluster, &fault, "the block ends, and has not freed these %u columns of tensor memory", block->cells->count);
}

/* The rows of a warp's access must be those of its own quarter. */
static uint32_t first_row(hl_warp *w, const hl_point *p, uint32_t rows) {
    hl_cluster *c = w->block->cluster;
    uint32_t address = (uint32_t)hl_frame_of(w, 0)[0], row = hl_row_at(address);
    uint32_t own = w->index * HL_QUARTER_ROWS % HL_CELL_ROWS;
    hl_fault fault = {.kind = HAUL_FINDING_OUT_OF_BOUNDS,
                      .at = hl_side_of(w->threads, p),
                      .mend =
                          "give every lane the same place, whose row is 32 * (warp % 4), or 16 more with a pattern of 16 rows"};
    HL_EACH_LANE (lane, w->all)
        if ((uint32_t)hl_frame_of(w, lane)[0] != address)
            HL_FAIL(c, &fault, "lanes 0 and %u give this %s different places in tensor memory", lane, p->name);
    if (row != own && row + rows != own + HL_QUARTER_ROWS)
        HL_FAIL(c, &fault, "this %s takes %u rows of tensor memory from row %u, and warp %u reaches only rows %u to %u", p->name,
                rows, row, w->index, own, own + HL_QUARTER_ROWS - 1);
    return row;
}

/* In the shapes of 16 rows, four lanes share a row, and each has one or two neighbouring cells of it and of the row 8 below. */
static void move(hl_warp *w, const hl_point *p, uint64_t lanes, hl_cell_use use) {
    if (!hl_has_every_lane(w, p, lanes)) return;
    uint32_t shape = p->model->detail, words = p->number << shape, rows = shape == SHAPE_32X32B ? HL_QUARTER_ROWS : HL_BAND_ROWS;
    uint32_t top = first_row(w, p, rows), left = hl_column_at(hl_frame_of(w, 0)[0]), run = shape == SHAPE_16X256B ? 2 : 1;
    hl_cell_area area = {(rows == HL_BAND_ROWS ? 1U : 3U) << top / HL_BAND_ROWS, left, words * HL_QUARTER_ROWS / rows};
    w->cell_ops++;
    hl_use_cells(w->threads, p, w->block, area, use);
    if (!w->unawaited_cells[use]) w->unawaited_cells[use] = w->cell_ops;
    for (uint32_t lane = 0; lane < HL_QUARTER_ROWS; lane++) {
        char *own = (char *)&hl_frame_of(w, lane)[use == HL_CELLS_LOADED ? p->results : 1];
        for (uint32_t i = 0, count = shape == SHAPE_32X32B ? words : run; i < words; i += count) {
            uint32_t row = lane, column = 0, piece = i / run;
            if (shape != SHAPE_32X32B) row = lane / 4 + piece % 2 * 8, column = (piece / 2 * 4 + lane % 4) * run;
            uint32_t *cell = &w->block->cells->words[top + row][left + column];
            if (use == HL_CELLS_LOADED) memcpy(own + i * sizeof *cell, cell, count * sizeof *cell);
            else memcpy(cell, own + i * sizeof *cell, count * sizeof *cell);
        }
    }
}

static void load(hl_warp *w, const hl_point *p, uint64_t lanes) { move(w, p, lanes, HL_CELLS_LOADED); }
static void store(hl_warp *w, const hl_point *p, uint64_t lanes) { move(w, p, lanes, HL_CELLS_STORED); }

static void wait(hl_warp *w, const hl_point *p, uint64_t lanes) {
    (void)lanes;
    w->unawaited_cells[p->model->detail] = 0;
}

#define TCGEN "llvm.nvvm.tcgen05."
#define OF_WARP(name, model, detail) {TCGEN name, NULL, model, HL_MODEL_WHOLE_WARP | HL_MODEL_CELLS, detail}

const hl_model hl_cell_models[] = {
    OF_WARP("alloc.shared.cg#", allocate, 0),
    OF_WARP("dealloc.cg#", release, 0),
    {.pattern = TCGEN "relinq.alloc.permit.cg#"},
    OF_WARP("ld.32x32b.x#", load, SHAPE_32X32B),
    OF_WARP("ld.16x128b.x#", load, SHAPE_16X128B),
    OF_WARP("ld.16x256b.x#", load, SHAPE_16X256B),
    OF_WARP("st.32x32b.x#", store, SHAPE_32X32B),
    OF_WARP("st.16x128b.x#", store, SHAPE_16X128B),
    OF_WARP("st.16x256b.x#", store, SHAPE_16X256B),
    OF_WARP("wait.ld", wait, HL_CELLS_LOADED),
    OF_WARP("wait.st", wait, HL_CELLS_STORED),
    {TCGEN "fence.before.thread.sync", .alone = hl_fence_before_sync},
    {TCGEN "fence.after.thread.sync", .alone = hl_fence_after_sync},
    {0},
};
