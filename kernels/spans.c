#include "spans.h"

haul_value *ref_block_span(haul_builder *b, haul_type dtype, int64_t most, haul_value **out_x, haul_value **out_y) {
    haul_value *x = haul_param_view(b, "x", dtype, 1, HAUL_READ);
    haul_value *y = haul_param_view(b, "y", dtype, 1, HAUL_WRITE);
    haul_assume_rows_aligned(b, x, 16);
    haul_assume_rows_aligned(b, y, 16);
    haul_value *n = haul_dim(b, x, 0), *span = haul_i64(b, most);
    haul_require(b, haul_eq(b, haul_dim(b, y, 0), n), "y must be as long as x");
    haul_set_grid(b, haul_ceil_div(b, n, span), NULL, NULL);

    haul_value *first = haul_mul(b, haul_convert(b, HAUL_I64, haul_block_id(b, 0)), span);
    haul_value *length = haul_convert(b, HAUL_I32, haul_min(b, haul_sub(b, n, first), span));
    *out_x = haul_slice(b, x, 0, first, length);
    *out_y = haul_slice(b, y, 0, first, length);
    return length;
}
