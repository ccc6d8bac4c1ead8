/* Host conversions for every float format, by exact arithmetic on doubles. */
#include "base/type.h"

#include <math.h>
#include <string.h>

typedef struct format {
    int exponent_bits, fraction_bits;
    uint64_t largest; /* the bits of the largest finite value */
    bool has_infinity, saturates;
} format;

static const format *format_of(haul_type type) {
    static const format f16 = {5, 10, 0x7bff, true, false}, bf16 = {8, 7, 0x7f7f, true, false};
    static const format f32 = {8, 23, 0x7f7fffff, true, false};
    static const format e4m3 = {4, 3, 0x7e, false, true}, e5m2 = {5, 2, 0x7b, true, true};
    switch (type) {
    case HAUL_F16: return &f16;
    case HAUL_BF16: return &bf16;
    case HAUL_F32: return &f32;
    case HAUL_F8E4M3: return &e4m3;
    case HAUL_F8E5M2: return &e5m2;
    default: return NULL;
    }
}

static int lowest_exponent(const format *f) { return 2 - (1 << (f->exponent_bits - 1)); }
static uint64_t sign_bit(const format *f) { return (uint64_t)1 << (f->exponent_bits + f->fraction_bits); }

uint64_t haul_float_to_bits(haul_type type, double value) {
    uint64_t bits = 0;
    if (type == HAUL_F64) memcpy(&bits, &value, sizeof bits);
    const format *f = format_of(type);
    if (!f) return bits;

    uint64_t sign = signbit(value) ? sign_bit(f) : 0, overflow = f->saturates ? f->largest : f->largest + 1;
    if (isnan(value)) return sign | (f->saturates ? sign_bit(f) - 1 : (f->largest + 1) | (uint64_t)1 << (f->fraction_bits - 1));
    if (isinf(value)) return sign | overflow;
    int exponent = value == 0 ? lowest_exponent(f) : (int)hl_max(ilogb(value), lowest_exponent(f));
    double scaled = ldexp(fabs(value), f->fraction_bits - exponent), rest = scaled - floor(scaled);
    uint64_t steps = (uint64_t)scaled;
    steps += rest > 0.5 || (rest == 0.5 && steps % 2);
    /* The leading one, or a carry out of the fraction, adds to the exponent field. */
    bits = ((uint64_t)(exponent - lowest_exponent(f)) << f->fraction_bits) + steps;
    return sign | (bits > f->largest ? overflow : bits);
}

double haul_float_from_bits(haul_type type, uint64_t bits) {
    double value = 0;
    if (type == HAUL_F64) memcpy(&value, &bits, sizeof value);
    const format *f = format_of(type);
    if (!f) return value;

    uint64_t magnitude = bits & (sign_bit(f) - 1), one = (uint64_t)1 << f->fraction_bits;
    int field = (int)(magnitude >> f->fraction_bits);
    if (magnitude > f->largest) value = f->has_infinity && magnitude == f->largest + 1 ? INFINITY : NAN;
    else if (field) value = ldexp((double)(one + magnitude % one), lowest_exponent(f) + field - 1 - f->fraction_bits);
    else value = ldexp((double)magnitude, lowest_exponent(f) - f->fraction_bits);
    return bits & sign_bit(f) ? -value : value;
}
