/* The facts of tensor memory, and of the tcgen05 products that sum in it. */
#ifndef HL_TARGET_CELLS_H
#define HL_TARGET_CELLS_H

#include "layout/layout.h"

enum {
    HL_CELL_BYTES = 4,
    HL_CELL_LANES = 128,
    HL_CELL_COLUMNS = 512,
    HL_LEAST_ALLOCATION = 32,  /* of columns, which is also where haul lets a declaration begin */
    HL_WARP_QUARTERS = 4,      /* a warp reaches only one of these parts of the lanes */
    HL_CELL_LANE_SHIFT = 16,   /* in an address, above the column */
    HL_DEPTH_BYTES = 32,       /* that one instruction takes along k */
    HL_SCALE_COPY_COLUMNS = 4, /* that one copy of scales fills, for 128 lines */
    HL_PRODUCT_COLUMN_UNIT = 16,
    HL_MOST_PRODUCT_COLUMNS = 256
};

/* The first four have LLVM's numbers. The rest take scales. */
typedef enum hl_tensor_kind {
    HL_KIND_F16,
    HL_KIND_TF32,
    HL_KIND_F8,
    HL_KIND_I8,
    HL_KIND_MXF8,
    HL_KIND_MXF4,
    HL_KIND_NVF4,
    HL_NO_KIND
} hl_tensor_kind;

/* `scales` is HAUL_VOID for none. */
hl_tensor_kind hl_tensor_kind_of(haul_type left, haul_type right, haul_type scales);
/* How many scales of each row and column one instruction takes. */
static inline int64_t hl_scales_of_step(hl_tensor_kind kind) { return kind < HL_KIND_MXF8 ? 0 : 1 << (kind - HL_KIND_MXF8); }
/* A cell holds four scales along k. This is how many columns of cells those of so many rows or columns take. */
static inline int64_t hl_scale_columns(int64_t extent) { return hl_round_up(extent, HL_CELL_LANES) / 32; }
/* The columns that a declaration takes, for so many bytes in each lane. */
static inline int64_t hl_columns_for(int64_t bytes) {
    return hl_round_up(bytes, (int64_t)HL_LEAST_ALLOCATION * HL_CELL_BYTES) / HL_CELL_BYTES;
}

typedef struct hl_tensor_step {
    hl_tensor_kind kind;
    haul_type types[2];
    bool is_turned[2]; /* an operand's runs do not lie along k */
    uint32_t rows, columns;
    uint32_t first_scale; /* within a cell */
} hl_tensor_step;

/* The 32 bits that describe an instruction. */
uint32_t hl_encode_step(const hl_tensor_step *step);

/* Sums of 64 rows use half of each quarter's lanes. More rows lie side by side, in parts of 128. */
static inline int64_t hl_parts_for(int64_t rows) { return hl_max(rows / HL_CELL_LANES, 1); }
/* Which thread loads and stores each of a product's sums. With `by_rows`, a row stays in one warp if it can. False if the shape
 * does not suit so many warps. */
bool hl_cell_sums_layout(hl_index shape, uint32_t warps, bool by_rows, hl_layout *out);
/* The same for its left operand, of which a cell holds `each` elements; and for one side's scales, on their way to shared
 * memory. */
hl_layout hl_cell_operand_layout(const hl_layout *sums, int64_t depth, int64_t each);
hl_layout hl_cell_scales_layout(const hl_layout *sums, uint32_t side, int64_t groups);
/* In those layouts: whether each lane has a row to itself; and the warps that differ along a dimension, in whole parts for 0. */
static inline bool hl_lanes_take_rows(const hl_layout *layout) { return layout->digits[HL_BY_LANE][0].dim == 0; }
int64_t hl_cell_warps_along(const hl_layout *layout, int32_t dim);

#endif
