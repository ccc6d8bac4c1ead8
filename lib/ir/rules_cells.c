/* The rules of tensor memory and its products that the operands' types and shapes settle. */
#include "haul/tensor_memory.h"
#include "ir/rules.h"
#include "target/cells.h"

enum { COPY_UNIT = 16, QUARTER = HL_CELL_LANES / HL_WARP_QUARTERS };

static int64_t row_bytes(const hl_view *view) { return view->shape[1] * haul_type_size(view->element); }

static void check_element(const hl_op *op, haul_type element) {
    if (hl_is_vector(element) || hl_is_bool(element) || haul_type_size(element) > HL_CELL_BYTES)
        HL_WRONG(op, "tensor memory holds numbers of 1, 2 or 4 bytes, not %s", hl_type_text(element).text);
}

static void declare(hl_op *op) {
    check_element(op, (haul_type)op->attr[0]);
    hl_view view = {
        HL_SPACE_TENSOR_MEMORY, (haul_type)op->attr[0], HAUL_READ_WRITE, 2, {HL_CELL_LANES, op->attr[1]}, 1, .root = op};
    if (row_bytes(&view) % HL_CELL_BYTES)
        HL_WRONG(op, "%lld elements of %s are not a whole number of cells of 4 bytes", (long long)op->attr[1],
                 haul_type_name(view.element));
    if (!op->view) op->view = hl_arena_copy(&op->kernel->arena, &view, 1, sizeof view);
}

static haul_type check_access(const hl_op *op) {
    bool loads = op->code == HL_LOAD_CELLS;
    const hl_op *place = op->args[0];
    const char *role = loads ? "the source" : "the destination";
    hl_check_place(op, place, role, HL_IN_TENSOR_MEMORY, 0);
    check_element(op, place->view->element);
    int64_t pattern = op->attr[loads], lanes = loads ? op->attr[0] : hl_lanes(op->args[1]->type);
    haul_type type = hl_vector(place->view->element, (uint32_t)lanes);
    if (!loads) hl_check_stored(op, op->args[1], type);
    if (!hl_is_power_of_two(haul_type_size(type)) || haul_type_size(type) < (uint32_t)HL_CELL_BYTES << pattern)
        HL_WRONG(op, "%s has %u bytes, and this pattern needs a power of two from %d up", hl_type_text(type).text,
                 haul_type_size(type), HL_CELL_BYTES << pattern);
    int64_t rows = pattern == HAUL_CELLS_ROWS ? QUARTER : QUARTER / 2;
    if (hl_is_const(place->args[1]) && place->args[1]->attr[0] % rows)
        HL_WRONG(op, "its row is %s; with this pattern it must be a multiple of %lld", hl_describe(place->args[1]),
                 (long long)rows);
    hl_check_run(op, place, role, lanes * QUARTER / rows);
    return loads ? type : HAUL_VOID;
}

static const hl_view *matrix(const hl_op *op, uint32_t index, const char *role, uint32_t spaces) {
    const hl_op *operand = op->args[index];
    const hl_view *view = operand->view;
    hl_check_place(op, operand, role, spaces, 0);
    if (view->rank != 2 || view->shape[0] < 1 || view->shape[1] < 1 || view->run_dim < 0)
        HL_WRONG(op, "%s, %s, must have two constant extents, and a stride of 1 along one", role, hl_describe(operand));
    return view;
}

static void check_copy(const hl_op *op) {
    const hl_view *to = matrix(op, 0, "the destination", HL_IN_TENSOR_MEMORY), *from = matrix(op, 1, "the source", HL_IN_SHARED);
    if (to->element != from->element || to->shape[1] != from->shape[1])
        HL_WRONG(op, "the source's rows are %lld of %s, and the destination's %lld of %s", (long long)from->shape[1],
                 haul_type_name(from->element), (long long)to->shape[1], haul_type_name(to->element));
    if ((from->shape[0] != HL_CELL_LANES && from->shape[0] != QUARTER) || from->run_dim != 1 || row_bytes(from) % COPY_UNIT)
        HL_WRONG(op, "the source, %s, must have 32 or 128 contiguous rows of a multiple of 16 bytes", hl_describe(op->args[1]));
}

static void check_scales(const hl_op *op, hl_tensor_kind kind, int64_t steps) {
    if (op->attr[0] & HAUL_TENSOR_64_ROWS) HL_WRONG(op, "a product of 64 rows takes no scales");
    int64_t sets = hl_round_up(steps * hl_scales_of_step(kind), HL_CELL_BYTES) / HL_CELL_BYTES;
    for (uint32_t side = 0; side < 2; side++) {
        const hl_view *scales = op->args[4 + side]->view;
        int64_t needed = sets * hl_scale_columns(op->args[0]->view->shape[side]) * HL_CELL_BYTES;
        if (scales->shape[1] != needed)
            HL_WRONG(op, "the %s scales, %s, have %lld columns; this product needs %lld", side ? "right" : "left",
                     hl_describe(op->args[4 + side]), (long long)scales->shape[1], (long long)needed);
    }
}

static hl_tensor_kind check_types(const hl_op *op, const hl_view *sums, const hl_view *left, const hl_view *right) {
    if (op->argc != 4 && op->argc != 6) HL_WRONG(op, "it takes scales for both operands, or for neither");
    haul_type scales = op->argc > 4 ? matrix(op, 4, "the left scales", HL_IN_TENSOR_MEMORY)->element : HAUL_VOID;
    if (op->argc > 4 && matrix(op, 5, "the right scales", HL_IN_TENSOR_MEMORY)->element != scales)
        HL_WRONG(op, "the two operands' scales must have one type");
    hl_tensor_kind kind = hl_tensor_kind_of(left->element, right->element, scales);
    bool has_pairs = left->element == HAUL_F4E2M1X2 || right->element == HAUL_F4E2M1X2;
    if (kind == HL_NO_KIND)
        HL_WRONG(op, "there is no product of %s by %s with %s scales%s", haul_type_name(left->element),
                 haul_type_name(right->element), scales == HAUL_VOID ? "no" : haul_type_name(scales),
                 has_pairs
                     ? "; 4-bit pairs multiply only each other, with scales of f8e8m0 or f8e4m3. The chip's other products of "
                       "4 and 6 bits take padded numbers, for which haul has no type"
                     : "");
    haul_type wanted = kind == HL_KIND_I8 ? HAUL_I32 : HAUL_F32;
    if (sums->element != wanted)
        HL_WRONG(op, "the sums, %s, hold %s; this product sums into %s", hl_describe(op->args[0]), haul_type_name(sums->element),
                 haul_type_name(wanted));
    if ((kind == HL_KIND_TF32 || kind >= HL_KIND_MXF4) && (left->run_dim != 1 || right->run_dim != 0))
        HL_WRONG(op, "operands of %s must be contiguous along k", haul_type_name(left->element));
    return kind;
}

static void check_product(const hl_op *op) {
    const hl_view *sums = matrix(op, 0, "the sums", HL_IN_TENSOR_MEMORY),
                  *right = matrix(op, 2, "the right operand", HL_IN_SHARED);
    const hl_view *left = matrix(op, 1, "the left operand", HL_IN_SHARED | HL_IN_TENSOR_MEMORY);
    hl_tensor_kind kind = check_types(op, sums, left, right);
    int64_t blocks = op->attr[0] & HAUL_TENSOR_PAIRED ? 2 : 1, unit = HL_PRODUCT_COLUMN_UNIT * blocks;
    int64_t rows = op->attr[0] & HAUL_TENSOR_64_ROWS && left->space == HL_SPACE_SHARED ? HL_CELL_LANES / 2 : HL_CELL_LANES;
    if (blocks == 2 && op->attr[0] & HAUL_TENSOR_64_ROWS) HL_WRONG(op, "each block of a pair has 128 rows, not 64");
    if (sums->shape[1] % unit || sums->shape[1] > HL_MOST_PRODUCT_COLUMNS)
        HL_WRONG(op, "the sums have %lld columns; they must be a multiple of %lld, up to 256", (long long)sums->shape[1],
                 (long long)unit);
    if (left->shape[0] != rows || right->shape[0] != left->shape[1] || right->shape[1] * blocks != sums->shape[1])
        HL_WRONG(op, "the operands are %lld x %lld and %lld x %lld; they must be %lld x k and k x %lld",
                 (long long)left->shape[0], (long long)left->shape[1], (long long)right->shape[0], (long long)right->shape[1],
                 (long long)rows, (long long)(sums->shape[1] / blocks));
    if (row_bytes(left) % HL_DEPTH_BYTES)
        HL_WRONG(op, "the inner extent is %lld; it must be a multiple of %u", (long long)left->shape[1],
                 HL_DEPTH_BYTES / haul_type_size(left->element));
    if (op->argc > 4) check_scales(op, kind, row_bytes(left) / HL_DEPTH_BYTES);
}

haul_type hl_check_tensor_memory_op(hl_op *op) {
    switch (op->code) {
    case HL_TENSOR_MEMORY: declare(op); break;
    case HL_LOAD_CELLS:
    case HL_STORE_CELLS: return check_access(op);
    case HL_COPY_TO_CELLS: check_copy(op); break;
    case HL_TENSOR_MMA: check_product(op); break;
    default:
        if (hl_is_const(op->args[1]) && (op->args[1]->attr[0] < 0 || op->args[1]->attr[0] > UINT16_MAX))
            HL_WRONG(op, "the multicast mask is %s; it must have a bit for each block, of 16 at most", hl_describe(op->args[1]));
    }
    return HAUL_VOID;
}
