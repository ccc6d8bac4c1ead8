/* The arithmetic of the matrix instructions. Float sums are rounded after each product, in the order of k, which hardware does
 * not promise. */
#include "cpu/matrix.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { SCALED_DEPTH = 32, SCALE_BIAS = 127, NOT_A_SCALE = 255, TF32_DROPS = 13, COARSE_DROPS = 10 };

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float without_low_bits(float value, uint32_t count) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return float_of(bits >> count << count);
}

static float from_f16(uint32_t bits) {
    enum { INFINITE = 0x7c00, LEAST_NORMAL = 0x400, REBIAS = (127 - 15) << 23 };
    uint32_t size = bits & 0x7fff, sign = (bits ^ size) << 16;
    if (size - LEAST_NORMAL < INFINITE - LEAST_NORMAL) return float_of(sign | ((size << 13) + REBIAS));
    return size < LEAST_NORMAL ? (float)size * (sign ? -0x1p-24F : 0x1p-24F) : float_of(sign | ((size << 13) + 2 * REBIAS));
}

/* The value of every byte, in each type of that size. */
static float byte_values[HAUL_F4E2M1X2 + 1][UINT8_MAX + 1];

static void list_byte_values(void) {
    for (haul_type type = 0; type < HL_COUNT(byte_values); type++)
        for (uint32_t bits = 0; bits <= UINT8_MAX && (type == HAUL_I8 || type == HAUL_U8 || hl_is_float8(type)); bits++)
            byte_values[type][bits] = type == HAUL_I8   ? (float)(int8_t)bits
                                      : type == HAUL_U8 ? (float)bits
                                                        : (float)haul_float_from_bits(type, bits);
}

const float *hl_byte_values(haul_type type) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, list_byte_values);
    return byte_values[type];
}

void hl_widen_elements(const hl_product *x, uint32_t side, size_t first, size_t stride, const void *from, uint32_t count) {
    haul_type type = hl_operand_type(x, side);
    float *to = hl_cell(x, side ? x->right : x->left, first);
    const uint8_t *at = from;
    if (type == HAUL_F16) {
        for (; count--; to += stride, at += 2) *to = from_f16(at[0] | (uint32_t)at[1] << 8);
    } else if (type == HAUL_BF16) {
        for (; count--; to += stride, at += 2) *to = float_of((at[0] | (uint32_t)at[1] << 8) << 16);
    } else if (type == HAUL_F32) {
        for (float value; count--; to += stride, at += sizeof value) {
            memcpy(&value, at, sizeof value);
            *to = without_low_bits(value, x->detail & HL_DROPS_BITS ? TF32_DROPS : 0);
        }
    } else if (type == HAUL_F64) {
        for (; count--; to += 2 * stride, at += sizeof(double)) memcpy(to, at, sizeof(double));
    } else {
        for (const float *values = hl_byte_values(type); count--; to += stride) *to = values[*at++];
    }
}

typedef float floats __attribute__((vector_size(4 * sizeof(float)), aligned(4), may_alias));

/* Adds a stretch of k to eight sums of a row. Each product of two elements of 16 bits or fewer is exact. */
static void add_products(const hl_product *x, size_t row, size_t column, size_t first, size_t end, float *sums) {
    const float *left = (const float *)x->left + row * x->depth;
    floats low = ((floats *)sums)[0], high = ((floats *)sums)[1];
    for (size_t k = first; k < end; k++) {
        const floats *right = (const floats *)((const float *)x->right + k * x->columns + column);
        low += left[k] * right[0];
        high += left[k] * right[1];
    }
    ((floats *)sums)[0] = low;
    ((floats *)sums)[1] = high;
}

/* The same for all of k in four rows, whose sums need not wait for each other. */
static void add_to_four_rows(const hl_product *x, size_t row, size_t column) {
    size_t depth = x->depth, across = x->columns / 4;
    const float *left = (const float *)x->left + row * depth;
    const floats *right = (const floats *)((const float *)x->right + column);
    floats *a = (floats *)((float *)x->sums + row * x->columns + column), *b = a + across, *c = b + across, *d = c + across;
    floats a0 = a[0], a1 = a[1], b0 = b[0], b1 = b[1], c0 = c[0], c1 = c[1], d0 = d[0], d1 = d[1];
    for (const float *end = left + depth; left < end; left++, right += across) {
        a0 += left[0] * right[0], a1 += left[0] * right[1];
        b0 += left[depth] * right[0], b1 += left[depth] * right[1];
        c0 += left[2 * depth] * right[0], c1 += left[2 * depth] * right[1];
        d0 += left[3 * depth] * right[0], d1 += left[3 * depth] * right[1];
    }
    a[0] = a0, a[1] = a1, b[0] = b0, b[1] = b1, c[0] = c0, c[1] = c1, d[0] = d0, d[1] = d1;
}

static void add_fused(const hl_product *x, size_t row, size_t column) {
    size_t at = row * x->columns + column;
    for (size_t k = 0, left = row * x->depth, right = column; k < x->depth; k++, left++, right += x->columns)
        if (hl_cell_size(x) == sizeof(double))
            ((double *)x->sums)[at] = fma(((double *)x->left)[left], ((double *)x->right)[right], ((double *)x->sums)[at]);
        else ((float *)x->sums)[at] = fmaf(((float *)x->left)[left], ((float *)x->right)[right], ((float *)x->sums)[at]);
}

/* The product is exact in a double, so it is rounded once, as by ldexpf. */
static float scaled(float value, int exponent) {
    double power;
    memcpy(&power, &(uint64_t){(uint64_t)(exponent + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1)}, sizeof power);
    return (float)(value * power);
}

static void add_scaled(const hl_product *x, size_t row, size_t column, float *sums) {
    for (size_t groups = x->depth / SCALED_DEPTH, g = 0; g < groups; g++) {
        float part[8] = {0};
        add_products(x, row, column, g * SCALED_DEPTH, (g + 1) * SCALED_DEPTH, part);
        for (size_t i = 0; i < 8; i++) {
            int left = x->scales[0][row * groups + g], right = x->scales[1][(column + i) * groups + g];
            sums[i] += left == NOT_A_SCALE || right == NOT_A_SCALE ? NAN : scaled(part[i], left + right - 2 * SCALE_BIAS);
        }
    }
}

/* One instruction's sum of bytes is below 2^24, so a float holds it. */
static void add_integers(const hl_product *x, size_t row, size_t column, uint32_t *sums) {
    float part[8] = {0};
    add_products(x, row, column, 0, x->depth, part);
    for (size_t i = 0; i < 8; i++) sums[i] += (uint32_t)(int32_t)part[i];
}

static void flush(float *values, size_t count, float least_normal) {
    for (size_t i = 0; i < count; i++)
        if (fabsf(values[i]) < least_normal) values[i] = copysignf(0, values[i]);
}

void hl_multiply(const hl_product *x, const hl_target *target) {
    haul_type type = hl_operand_type(x, 0);
    bool flushes = hl_target_has(target, HL_FLUSHES_PRODUCTS) && hl_bits(type) == 16;
    if (flushes) {
        flush(x->left, (size_t)x->rows * x->depth, type == HAUL_F16 ? 0x1p-14F : FLT_MIN);
        flush(x->right, (size_t)x->depth * x->columns, type == HAUL_F16 ? 0x1p-14F : FLT_MIN);
        flush(x->sums, (size_t)x->rows * x->columns, FLT_MIN);
    }
    bool is_fused = hl_bits(type) >= 32, is_integer = hl_is_integer(type), is_plain = !is_fused && !x->scales[0] && !is_integer;
    bool in_fours = is_plain && x->rows % 4 == 0;
    for (size_t row = 0; row < x->rows; row += in_fours ? 4 : 1)
        for (size_t column = 0; column < x->columns; column += is_fused ? 1 : 8) {
            void *sums = hl_cell(x, x->sums, row * x->columns + column);
            if (in_fours) add_to_four_rows(x, row, column);
            else if (is_fused) add_fused(x, row, column);
            else if (x->scales[0]) add_scaled(x, row, column, sums);
            else if (is_integer) add_integers(x, row, column, sums);
            else add_products(x, row, column, 0, x->depth, sums);
        }
    /* Published measurements of Ada and Hopper find that the sums of 8-bit floats lose their last ten bits. */
    for (float *sum = x->sums, *end = sum + (size_t)x->rows * x->columns; is_plain && x->detail & HL_COARSE_SUMS && sum < end;
         sum++)
        *sum = without_low_bits(*sum, COARSE_DROPS);
    if (flushes) flush(x->sums, (size_t)x->rows * x->columns, FLT_MIN);
}
