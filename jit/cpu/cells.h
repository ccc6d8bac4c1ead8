/* What the models of tensor memory share. cells.c has the memory itself, tensor_core.c the products and copies that one thread
 * issues, and cell_order.c the checks of the order of both. */
#ifndef HL_CPU_CELLS_H
#define HL_CPU_CELLS_H

#include "cpu/findings.h"

/* Every instruction takes whole bands of lanes, so the shadow has one entry for each band of a column. */
enum { HL_CELL_ROWS = 128, HL_ROW_CELLS = 512, HL_QUARTER_ROWS = 32, HL_BAND_ROWS = 16 };

/* One block's. It lasts until the cluster ends. */
typedef struct hl_cells {
    uint32_t (*words)[HL_ROW_CELLS];
    uint32_t first, count; /* the columns that it holds */
    hl_side allocation, release;
    uint32_t allocation_step;
    struct hl_band *shadow;
    /* The products and copies that its threads have issued and that have yet to run, and how many of each there have been. */
    struct hl_job *oldest, *latest;
    uint32_t issued, landed;
} hl_cells;

/* Some columns of some bands, which have a bit each. */
typedef struct hl_cell_area {
    uint32_t bands, column, columns;
} hl_cell_area;

static inline uint32_t hl_row_at(uint64_t address) { return (uint32_t)address >> 16; }
static inline uint32_t hl_column_at(uint64_t address) { return address & 0xffff; }

typedef enum hl_cell_use { HL_CELLS_LOADED, HL_CELLS_STORED, HL_CELLS_READ, HL_CELLS_WRITTEN, HL_CELLS_FREED } hl_cell_use;

/* cells.c */

/* Checks that the block holds the area, and then the order of this use. `t` is the first lane, if a whole warp uses it. */
void hl_use_cells(hl_thread *t, const hl_point *p, hl_block *block, hl_cell_area area, hl_cell_use use);
/* For what only haul's own code could have got wrong. `what` follows the op's name. */
_Noreturn void hl_break_cell_rule(hl_thread *t, const hl_point *p, const char *what);
/* The other block of the thread's pair, which must be running. */
hl_block *hl_pair_of(hl_thread *t, const hl_point *p);

/* cell_order.c */

/* Checks a use against those before it, and records it. It belongs to the latest of the warp's `cell_ops`. */
void hl_track_cells(hl_thread *t, const hl_point *p, hl_cells *cells, hl_cell_area area, hl_cell_use use);
hl_thread_model hl_fence_before_sync, hl_fence_after_sync;

#endif
