#include "tiled.h"

uint32_t ref_row_alignment(haul_type dtype, int64_t length) {
    uint32_t bytes = REF_PIECE_BYTES;
    while (length * haul_type_size(dtype) % bytes) bytes /= 2;
    return bytes;
}

haul_value *ref_param(haul_builder *b, const ref_problem *problem, uint32_t argument) {
    const ref_argument *array = &problem->kernel->arguments[argument];
    int64_t shape[HAUL_MAX_RANK], stride = 1;
    ref_shape(problem, argument, shape);
    haul_value *view = haul_param_view(b, array->name, problem->dtype, array->rank, array->access);
    for (uint32_t dim = array->rank; dim--; stride *= shape[dim]) {
        haul_assume_dim(b, view, dim, shape[dim]);
        haul_assume_stride(b, view, dim, stride);
    }
    haul_assume_rows_aligned(b, view, ref_row_alignment(problem->dtype, shape[array->rank - 1]));
    return view;
}

static int64_t count_shares(ref_split split) { return (split.extent + split.each - 1) / split.each; }

static ref_share share_of(haul_builder *b, ref_split split, haul_value *index) {
    haul_value *each = haul_int(b, HAUL_I32, split.each), *begin = haul_mul(b, index, each);
    haul_value *end = haul_add(b, begin, each);
    return (ref_share){begin, haul_min(b, end, haul_int(b, HAUL_I32, split.extent))};
}

void ref_split_grid(haul_builder *b, ref_split fast, ref_split slow, ref_share *out_fast, ref_share *out_slow) {
    /* Only the grid's first axis is long enough for any extent. */
    haul_set_grid(b, haul_i64(b, count_shares(fast) * count_shares(slow)), NULL, NULL);
    haul_value *id = haul_block_id(b, 0), *across = haul_int(b, HAUL_I32, count_shares(fast));
    *out_fast = share_of(b, fast, haul_rem(b, id, across));
    /* No block lies past the last share, and saying so spares the copies their edges. */
    *out_slow = share_of(b, slow, haul_min(b, haul_div(b, id, across), haul_int(b, HAUL_I32, count_shares(slow) - 1)));
}

haul_value *ref_load_f32(haul_builder *b, haul_value *place, int32_t lanes) {
    return haul_convert(b, HAUL_F32, haul_load_vector(b, place, lanes));
}

void ref_store_f32(haul_builder *b, haul_value *place, haul_value *values) {
    haul_store(b, place, haul_convert(b, haul_value_element(place), values));
}

double ref_rounding(const ref_problem *problem) {
    return 0x1p-18 + (problem->dtype == HAUL_BF16 ? 0x1p-7 : problem->dtype == HAUL_F16 ? 0x1p-10 : 0);
}
