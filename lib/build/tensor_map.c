/* Tensor-map parameters, with those rules of cuTensorMapEncodeTiled that need no view. A launch checks the rest. */
#include "build/build.h"

enum { MAX_BOX_SIDE = 256, MAX_ELEMENT_STRIDE = 8, ROW_UNIT = 16 };

#define WRONG(format, ...) hl_build_fail(b, HAUL_ERROR_KERNEL, "param_tensor_map: '%s': " format, info->name, __VA_ARGS__)

static void check_sides(haul_builder *b, const haul_param_info *info, hl_box *box) {
    for (uint32_t d = 0; d < info->rank; d++) {
        uint32_t *step = &box->options.element_strides[d];
        if (box->shape[d] < 1 || box->shape[d] > MAX_BOX_SIDE)
            WRONG("dimension %u of the box is %lld; each side must be 1 to %d", d, (long long)box->shape[d], MAX_BOX_SIDE);
        if (*step > MAX_ELEMENT_STRIDE)
            WRONG("the element stride of dimension %u is %u; it must be 1 to %d", d, *step, MAX_ELEMENT_STRIDE);
        if (*step > 1 && d == info->rank - 1)
            WRONG("the element stride of dimension %u is %u; the innermost must be 1", d, *step);
        *step += !*step;
    }
    for (uint32_t d = info->rank; d < HAUL_MAX_RANK; d++) box->options.element_strides[d] = 1;
}

static void check_row(haul_builder *b, const haul_param_info *info, const hl_box *box) {
    uint32_t last = info->rank - 1, swizzle = box->options.swizzle;
    long long bytes = box->shape[last] * haul_type_size(info->type);
    if (bytes % ROW_UNIT) WRONG("dimension %u of the box has %lld bytes; the innermost must be a multiple of 16", last, bytes);
    if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128)
        WRONG("the swizzle's span is %u; it must be 0, 32, 64 or 128", swizzle);
    if (swizzle && bytes != swizzle)
        WRONG("dimension %u of the box has %lld bytes, which is %s than its swizzle's span of %u; they must be equal", last,
              bytes, bytes > swizzle ? "wider" : "narrower", swizzle);
}

haul_value *haul_param_tensor_map(haul_builder *b, const char *name, haul_type element, uint32_t rank, haul_access access,
                                  const int64_t *box, const haul_tensor_map_options *options) {
    HL_ENTER(b, NULL);
    hl_op *op = hl_build_param(b, "param_tensor_map", name, HAUL_PARAM_TENSOR_MAP, element, rank, access);
    const haul_param_info *info = &op->param->info;
    hl_box *kept = &op->param->box;
    if (!box) hl_build_fail(b, HAUL_ERROR_ARGUMENT, "param_tensor_map: the box of '%s' is NULL", name);
    if (!hl_read_options(&kept->options, sizeof kept->options, options))
        hl_build_fail(b, HAUL_ERROR_ARGUMENT, "param_tensor_map: set the options' size to sizeof(haul_tensor_map_options)");
    kept->options.size = sizeof kept->options;
    kept->options.fill_nan = kept->options.fill_nan != 0;
    for (uint32_t d = 0; d < rank; d++) kept->shape[d] = box[d];
    check_sides(b, info, kept);
    check_row(b, info, kept);
    uint32_t promotion = kept->options.l2_promotion;
    if (promotion != 0 && promotion != 64 && promotion != 128 && promotion != 256)
        WRONG("the L2 promotion is %u bytes; it must be 0, 64, 128 or 256", promotion);
    if (kept->options.fill_nan && !hl_is_float(element))
        WRONG("filling with NaN needs a float of 16 bits or more, not %s", haul_type_name(element));
    return op;
}
