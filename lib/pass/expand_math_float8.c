/* Conversions of the 8-bit floats. Few chips have instructions for them, and those disagree on formats and on overflow. */
#include "pass/expand_math_parts.h"

#include <math.h>

enum { SIGN = 0x80, MAGNITUDE = 0x7f, NOT_A_NUMBER = 0x7f };

typedef struct layout {
    int fraction_bits, bias;
} layout;

static const layout E4M3 = {3, 7}, E5M2 = {2, 15}, SINGLE = {23, 127}, DOUBLE = {52, 1023};

/* An e5m2 is the top byte of an f16. An e4m3 placed one bit lower is an f16 256 times too small, subnormals included. */
hl_op *hl_expand_from_float8(hl_emitter *e, hl_op *x) {
    hl_op *top = hl_binary_int(e, HL_SHL, hl_convert(e, HAUL_I16, hl_bits_of(e, x)), 8);
    if (x->type == HAUL_F8E5M2) return hl_convert(e, HAUL_F32, hl_bitcast(e, HAUL_F16, top));

    hl_op *lower = hl_binary_int(e, HL_AND, hl_binary_int(e, HL_SHR, top, 1), ~0x4000);
    hl_op *value = hl_binary_real(e, HL_MUL, hl_convert(e, HAUL_F32, hl_bitcast(e, HAUL_F16, lower)), 256);
    hl_op *is_nan = hl_binary_int(e, HL_EQ, hl_binary_int(e, HL_AND, top, MAGNITUDE << 8), NOT_A_NUMBER << 8);
    return hl_select(e, is_nan, hl_real(e->k, HAUL_F32, NAN), value);
}

/* The bits of the 8-bit float nearest to `size`, an f32 or f64 from zero to that format's largest value. */
static hl_op *round_magnitude(hl_emitter *e, haul_type type, hl_op *size) {
    layout to = type == HAUL_F8E4M3 ? E4M3 : E5M2, from = size->type == HAUL_F64 ? DOUBLE : SINGLE;
    int dropped = from.fraction_bits - to.fraction_bits;

    /* Just under half a step, and one more if the last bit kept is odd, carries exactly when rounding to even goes up. */
    hl_op *bits = hl_bits_of(e, size);
    hl_op *odd = hl_binary_int(e, HL_AND, hl_binary_int(e, HL_SHR, bits, dropped), 1);
    int64_t under_half = ((int64_t)1 << (dropped - 1)) - 1, rebias = (int64_t)(from.bias - to.bias) << from.fraction_bits;
    hl_op *sum = hl_binary_int(e, HL_SUB, hl_binary(e, HL_ADD, bits, odd), rebias - under_half);
    hl_op *normal = hl_binary_int(e, HL_SHR, sum, dropped);

    /* Adding a number whose last place is the subnormals' step leaves their count in the low bits. */
    double smallest_normal = ldexp(1, 1 - to.bias);
    hl_op *subnormal = hl_bits_of(e, hl_binary_real(e, HL_ADD, size, ldexp(smallest_normal, dropped)));
    return hl_convert(e, HAUL_U8, hl_select(e, hl_binary_real(e, HL_LT, size, smallest_normal), subnormal, normal));
}

/* From the source's own bits, because widening a NaN loses its sign on NVIDIA. */
static hl_op *sign_of(hl_emitter *e, hl_op *x) {
    if (hl_is_bool(x->type) || hl_is_unsigned(x->type)) return hl_int(e->k, HAUL_U8, 0);
    hl_op *top = hl_binary_int(e, HL_SHR, hl_bits_of(e, x), hl_bits(x->type) - 8);
    return hl_binary_int(e, HL_AND, hl_convert(e, HAUL_U8, top), SIGN);
}

hl_op *hl_expand_to_float8(hl_emitter *e, haul_type type, hl_op *x) {
    /* Widening is exact, except for integers so large that they saturate either way. */
    hl_op *wide = hl_is_float8(x->type) ? hl_expand_from_float8(e, x) : x->type == HAUL_F64 ? x : hl_convert(e, HAUL_F32, x);
    double largest = haul_float_from_bits(type, haul_float_to_bits(type, INFINITY));
    hl_op *magnitude = round_magnitude(e, type, hl_binary_real(e, HL_MIN, hl_unary(e, HL_ABS, wide), largest));
    magnitude = hl_select(e, hl_binary(e, HL_NE, wide, wide), hl_int(e->k, HAUL_U8, NOT_A_NUMBER), magnitude);
    return hl_bitcast(e, type, hl_binary(e, HL_OR, magnitude, sign_of(e, x)));
}
