#include "pass/tile/descriptors.h"

enum { DESCRIPTOR_UNIT = 16, TCGEN_VERSION = 1 << 14 };

hl_op *hl_operand_tile(hl_op *view, int64_t *out_first) {
    out_first[0] = out_first[1] = 0;
    for (int64_t turned = 0; view->code == HL_TRANSPOSE || (view->code == HL_SLICE && hl_is_const(view->args[1]));
         view = view->args[0]) {
        if (view->code == HL_SLICE) out_first[view->attr[0] ^ turned] += view->args[1]->attr[0];
        else turned ^= view->attr[0] != view->attr[1];
    }
    return hl_whole_operand(view);
}

static int64_t bytes_for_each_outer(const hl_described *d) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a span holds several elements */
    return d->depth_major ? d->span : d->panel_bytes / (d->span / d->size);
}

/* In the descriptor's units. The slot's part is added last, so that the rest leaves loops. */
static hl_op *address_of(hl_emitter *e, hl_op *tile, hl_op *offset) {
    if (tile->code == HL_FIX) {
        hl_op *stride = hl_convert(e, HAUL_I32, HL_EMIT(e, HL_STRIDE, HAUL_I64, tile->args[0]));
        hl_op *step = hl_binary(e, HL_MUL, hl_convert(e, HAUL_I32, tile->args[1]),
                                hl_binary_int(e, HL_DIV, stride, DESCRIPTOR_UNIT / haul_type_size(tile->view->element)));
        return hl_binary(e, HL_ADD, address_of(e, tile->args[0], offset), step);
    }
    hl_op *base = hl_convert(e, HAUL_I32, HL_EMIT(e, HL_ADDRESS, HAUL_U32, hl_raw_place(e, tile, hl_i32(e, 0))));
    /* In a cluster the address also names the block, above the bits that a descriptor has. */
    base = hl_binary_int(e, HL_AND, hl_binary_int(e, HL_SHR, base, hl_trailing_zeros(DESCRIPTOR_UNIT)), (1 << 14) - 1);
    return hl_binary(e, HL_ADD, base, offset);
}

/* An array with no swizzle has rows of one unit. */
hl_described hl_describe_tile(hl_emitter *e, hl_op *tile, bool depth_major, hl_op *outer) {
    int64_t span = hl_max(hl_swizzle_of(tile), DESCRIPTOR_UNIT);
    hl_described d = {NULL, haul_type_size(tile->view->element), span, tile->view->shape[0] * span, depth_major};
    d.address = address_of(e, tile, hl_binary_int(e, HL_MUL, outer, bytes_for_each_outer(&d) / DESCRIPTOR_UNIT));
    return d;
}

hl_op *hl_descriptor(hl_emitter *e, const hl_described *d, int64_t outer, int64_t depth, bool for_tcgen) {
    int64_t along = depth * d->size;
    int64_t mode = d->span == HAUL_SWIZZLE_128 ? 1 : d->span == HAUL_SWIZZLE_64 ? 2 : d->span == HAUL_SWIZZLE_32 ? 3 : 0;
    int64_t offset =
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a span holds several elements */
        outer * bytes_for_each_outer(d) + (d->depth_major ? along / d->span * d->panel_bytes + along % d->span : depth * d->span);
    int64_t leading = d->depth_major ? 1 : d->panel_bytes / DESCRIPTOR_UNIT, stride = HL_SWIZZLE_ROWS * d->span / DESCRIPTOR_UNIT;
    hl_op *low = hl_binary_int(e, HL_ADD, d->address, offset / DESCRIPTOR_UNIT + (leading << 16));
    hl_op *high = hl_i32(e, mode << 30 | (for_tcgen ? TCGEN_VERSION : 0) | stride);
    return hl_bitcast(e, HAUL_U64, hl_pack(e, (hl_op *[]){low, high}, 2));
}
