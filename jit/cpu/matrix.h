/* What the models of the matrix instructions share. */
#ifndef HL_CPU_MATRIX_H
#define HL_CPU_MATRIX_H

#include "cpu/machine.h"

/* A model's detail begins with its operands' types, a byte each. */
#define HL_OPERANDS(left, right) ((left) | (right) << 8)
enum {
    HL_DROPS_BITS = 1 << 16, /* tf32 */
    HL_COARSE_SUMS = 1 << 17 /* on the chips whose own instruction this is */
};

/* One warp's sums += left x right, as plain row-major matrices of floats, or of doubles if the operands are those. Integer
 * operands are floats here too, and their sums are i32s. `columns` is a multiple of 8. */
typedef struct hl_product {
    uint32_t detail, rows, depth, columns;
    void *left, *right, *sums;
    const uint8_t *scales[2]; /* for each row, and each column, one for each 32 of k; or NULL */
} hl_product;

static inline haul_type hl_operand_type(const hl_product *x, uint32_t side) { return x->detail >> 8 * side & 0xff; }
static inline size_t hl_cell_size(const hl_product *x) {
    return hl_operand_type(x, 0) == HAUL_F64 ? sizeof(double) : sizeof(float);
}
static inline void *hl_cell(const hl_product *x, void *matrix, size_t index) { return (char *)matrix + index * hl_cell_size(x); }

/* An operand of wgmma or tcgen05 in shared memory. Its units are 16 bytes of consecutive elements: along k, or if it is
 * transposed along m or n. */
typedef struct hl_shared_operand {
    uint32_t start, leading, stride, swizzle, size; /* in bytes; no swizzle is a span of one unit */
    bool transposed;
} hl_shared_operand;

/* warpgroup.c */
/* The two descriptors differ only in how they give the swizzle. */
hl_shared_operand hl_decode_operand(uint64_t descriptor, uint32_t swizzle, bool transposed, uint32_t size);
/* `line` is the row of the left operand or the column of the right, and starts a unit with `k`. */
uint32_t hl_operand_address(const hl_shared_operand *o, uint32_t line, uint32_t k);

/* multiply.c */
/* By their bits, the values of an 8-bit integer or float. */
const float *hl_byte_values(haul_type type);
/* Converts `count` of one side's elements to cells that lie `stride` apart, from cell `first` on. */
void hl_widen_elements(const hl_product *x, uint32_t side, size_t first, size_t stride, const void *from, uint32_t count);
void hl_multiply(const hl_product *x, const hl_target *target);

/* matrix.c */
/* The i-th number of a register of 8-bit or 4-bit floats. */
float hl_narrow_float(haul_type type, uint64_t word, uint32_t i);
/* Whether a full warp has come, without which the results are junk. It reports a warp that the block cuts short. */
bool hl_has_every_lane(hl_warp *w, const hl_point *p, uint64_t lanes);
/* mma.sync and wgmma spread a warp's left operand and sums alike. `first` is the operand's word in each lane's frame. */
void hl_gather_nvidia_left(const hl_product *x, const hl_warp *w, uint32_t first);
/* Multiplies, from the sums at word `first` to the point's results. */
void hl_multiply_nvidia(const hl_product *x, const hl_warp *w, const hl_point *p, uint32_t first);

#endif
