/* What the models of the matrix instructions share. */
#ifndef HL_CPU_MATRIX_H
#define HL_CPU_MATRIX_H

#include "cpu/machine.h"

enum { HL_PRODUCT_ROWS = 16, HL_MAX_PRODUCT_DEPTH = 32 };

/* One warp's sums += left x right, as plain row-major matrices. `right` and `sums` have rows of `columns`, a multiple of 8. */
typedef struct hl_product {
    haul_type element;
    uint32_t depth, columns;
    float left[HL_PRODUCT_ROWS][HL_MAX_PRODUCT_DEPTH];
    float *right, *sums;
} hl_product;

/* Whether a full warp has come, without which the results are junk. It reports a warp that the block cuts short. */
bool hl_has_every_lane(hl_warp *w, const hl_point *p, uint64_t lanes);
/* Converts `count` of the product's elements to floats that lie `stride` apart. */
void hl_widen_elements(const hl_product *x, float *to, size_t stride, const void *from, uint32_t count);
void hl_multiply(const hl_product *x);

/* mma.sync and wgmma spread a warp's left operand and sums alike. `first` is the operand's word in each lane's frame. */
void hl_gather_nvidia_left(hl_product *x, const hl_warp *w, uint32_t first);
/* Multiplies, from the sums at word `first` to the point's results. */
void hl_multiply_nvidia(const hl_product *x, const hl_warp *w, const hl_point *p, uint32_t first);

#endif
