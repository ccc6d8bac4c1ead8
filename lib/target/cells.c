#include "target/cells.h"

static bool is_ocp(haul_type type) { return type == HAUL_F8E4M3 || type == HAUL_F8E5M2; }
static bool is_byte(haul_type type) { return type == HAUL_I8 || type == HAUL_U8; }

hl_tensor_kind hl_tensor_kind_of(haul_type left, haul_type right, haul_type scales) {
    if (is_ocp(left) && is_ocp(right))
        return scales == HAUL_VOID ? HL_KIND_F8 : scales == HAUL_F8E8M0 ? HL_KIND_MXF8 : HL_NO_KIND;
    if (left == HAUL_F4E2M1X2 && right == left)
        return scales == HAUL_F8E8M0 ? HL_KIND_MXF4 : scales == HAUL_F8E4M3 ? HL_KIND_NVF4 : HL_NO_KIND;
    if (scales != HAUL_VOID) return HL_NO_KIND;
    if (is_byte(left) && is_byte(right)) return HL_KIND_I8;
    if (left != right) return HL_NO_KIND;
    return left == HAUL_F32 ? HL_KIND_TF32 : left == HAUL_F16 || left == HAUL_BF16 ? HL_KIND_F16 : HL_NO_KIND;
}

/* Each kind numbers its own types. */
static uint32_t number_of(haul_type type) {
    return type == HAUL_F32 ? 2 : type == HAUL_BF16 || type == HAUL_F8E5M2 || type == HAUL_I8 || type == HAUL_F4E2M1X2;
}

uint32_t hl_encode_step(const hl_tensor_step *step) {
    uint32_t bits = number_of(step->types[0]) << 7 | number_of(step->types[1]) << 10 | (uint32_t)step->is_turned[0] << 15 |
                    (uint32_t)step->is_turned[1] << 16 | step->columns / 8 << 17 | step->rows / 16 << 24;
    if (step->kind < HL_KIND_MXF8) return bits | (step->kind == HL_KIND_I8 ? 2U : 1U) << 4;
    return bits | step->first_scale << 4 | (uint32_t)(step->kind != HL_KIND_NVF4) << 23 | step->first_scale << 29;
}

enum { WARP = 32, HALF_WARP = 16, LANES_OF_ROW = 4, LEAST_COLUMNS = 8 };

/* Where a warp has 16 rows, four lanes share each, in runs of `run`. */
static void add_lanes(hl_layout *layout, bool take_rows, int64_t run) {
    if (!take_rows) hl_layout_add(layout, HL_BY_LANE, 1, LANES_OF_ROW, run);
    hl_layout_add(layout, HL_BY_LANE, 0, take_rows ? WARP : WARP / LANES_OF_ROW, 1);
}

/* Warps that share rows take short stretches of them in turn, so that a tile can leave in narrow pieces. */
static int64_t stretch_of(int64_t columns, int64_t across) { return columns % (across * WARP) ? columns / across : WARP; }

/* A warp's lowest digits are its quarter. Further warps take parts first, so that the parts can be computed in turn. */
bool hl_cell_sums_layout(hl_index shape, uint32_t warps, bool by_rows, hl_layout *out) {
    int64_t rows = shape.at[0], columns = shape.at[1], rest = warps / HL_WARP_QUARTERS, down = hl_parts_for(rows);
    if (warps % HL_WARP_QUARTERS || (rows != HL_CELL_LANES / 2 && rows % HL_CELL_LANES)) return false;
    while (rest % down || hl_parts_for(rows) % down) down--;
    int64_t halves = by_rows && rows >= HL_CELL_LANES && rest / down % 2 == 0 ? 2 : 1, across = rest / down / halves;
    if (columns % HL_PRODUCT_COLUMN_UNIT || columns > HL_MOST_PRODUCT_COLUMNS || columns % (across * LEAST_COLUMNS)) return false;
    *out = (hl_layout){0};
    add_lanes(out, rows >= HL_CELL_LANES && halves == 1, 2);
    hl_layout_add(out, HL_BY_WARP, 0, HL_WARP_QUARTERS, hl_min(rows, HL_CELL_LANES) / HL_WARP_QUARTERS);
    hl_layout_add(out, HL_BY_WARP, 0, halves, HALF_WARP);
    hl_layout_add(out, HL_BY_WARP, 1, across, stretch_of(columns, across));
    hl_layout_add(out, HL_BY_WARP, 0, down, HL_CELL_LANES);
    hl_layout_fill(out, shape);
    return true;
}

int64_t hl_cell_warps_along(const hl_layout *layout, int32_t dim) {
    int64_t count = 1;
    HL_EACH_DIGIT (digit, layout, HL_BY_WARP)
        if (digit->dim == dim && (dim || digit->step >= HL_CELL_LANES)) count *= digit->size;
    return count;
}

/* Warps that share the sums' columns share its depth, if each then has whole stores. */
hl_layout hl_cell_operand_layout(const hl_layout *sums, int64_t depth, int64_t each) {
    hl_layout layout = {0};
    add_lanes(&layout, hl_lanes_take_rows(sums), each);
    int64_t across = hl_cell_warps_along(sums, 1), step = stretch_of(depth, across);
    bool is_split = depth % (across * LANES_OF_ROW * each) == 0;
    HL_EACH_DIGIT (digit, sums, HL_BY_WARP) {
        hl_layout_add(&layout, HL_BY_WARP, digit->dim && !is_split ? HL_COPY : digit->dim, digit->size,
                      digit->dim ? step : digit->step);
        if (digit->dim) step *= digit->size;
    }
    hl_layout_fill(&layout, (hl_index){{hl_layout_extent(sums, 0), depth, 1, 1, 1}});
    return layout;
}

/* A thread has whole lines, and so whole words. */
hl_layout hl_cell_scales_layout(const hl_layout *sums, uint32_t side, int64_t groups) {
    hl_index shape = {{groups, groups, 1, 1, 1}};
    shape.at[side] = hl_round_up(hl_layout_extent(sums, side), HL_CELL_LANES);
    int64_t warps = hl_layout_size(sums, HL_BY_WARP), apart = hl_min(warps & -warps, shape.at[side] / WARP);
    hl_layout layout = {0};
    hl_layout_add(&layout, HL_BY_LANE, (int32_t)side, WARP, 1);
    hl_layout_add(&layout, HL_BY_WARP, (int32_t)side, apart, WARP);
    hl_layout_add(&layout, HL_BY_WARP, HL_COPY, warps / apart, 0);
    hl_layout_fill(&layout, shape);
    return layout;
}
