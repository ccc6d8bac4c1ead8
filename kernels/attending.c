#include "attending.h"

#include <math.h>
#include <string.h>

/* A reference reads each key many times, so ref_get would take most of its time. */
static double half_value(haul_type type, uint32_t bits) {
    enum { SIGN = 0x8000, F16_EXPONENT = 0x7c00 };
    if (type == HAUL_F16 && (bits & F16_EXPONENT) == F16_EXPONENT) return haul_float_from_bits(type, bits);
    uint32_t wide = type == HAUL_BF16 ? bits << 16 : (bits & SIGN) << 16 | (bits & ~SIGN) << 13;
    float value = 0;
    memcpy(&value, &wide, sizeof value);
    return type == HAUL_BF16 ? value : value * 0x1p112;
}

void ref_vector_get(ref_vector *to, haul_type type, const void *array, int64_t row) {
    const uint16_t *from = (const uint16_t *)array + row * to->d;
    for (int64_t i = 0; i < to->d; i++) to->at[i] = half_value(type, from[i]);
}

void ref_vector_put(haul_type type, void *array, int64_t row, const ref_vector *from, double scale) {
    for (int64_t i = 0; i < from->d; i++) ref_put(type, array, row * from->d + i, scale * from->at[i]);
}

double ref_vector_dot(const ref_vector *a, const ref_vector *b) {
    double sum = 0;
    for (int64_t i = 0; i < a->d; i++) sum += a->at[i] * b->at[i];
    return sum;
}

void ref_vector_add(ref_vector *to, double scale, const ref_vector *from) {
    for (int64_t i = 0; i < to->d; i++) to->at[i] += scale * from->at[i];
}

ref_attending ref_attending_begin(haul_type type, const void *q, int64_t row, int64_t d) {
    ref_attending a = {.query.d = d, .sums.d = d, .peak = -INFINITY};
    ref_vector_get(&a.query, type, q, row);
    return a;
}

void ref_attending_see(ref_attending *a, const ref_vector *key, const ref_vector *value) {
    double score = ref_vector_dot(&a->query, key) / sqrt((double)key->d);
    if (score > a->peak) {
        double shrink = exp(a->peak - score);
        for (int64_t i = 0; i < key->d; i++) a->sums.at[i] *= shrink;
        a->total *= shrink;
        a->peak = score;
    }
    double weight = exp(score - a->peak);
    a->total += weight;
    ref_vector_add(&a->sums, weight, value);
}

double ref_attending_end(const ref_attending *a, haul_type type, void *o, int64_t row) {
    ref_vector_put(type, o, row, &a->sums, a->total > 0 ? 1 / a->total : 0);
    return a->peak + log(a->total);
}

void ref_sharpen(haul_type type, void *q, int64_t count) {
    for (int64_t i = 0; i < count; i++) ref_put(type, q, i, 8 * ref_get(type, q, i));
}

double ref_attention_rounding(const ref_problem *problem) { return problem->dtype == HAUL_F16 ? 0x1.2p-10 : 0x1.2p-7; }

static ref_class class_of(const haul_target *target, int64_t d) {
    enum { SMALL = 64 << 10, MEDIUM = 128 << 10 };
    if (target->matrix_units & HAUL_MATRIX_TENSOR_MEMORY && d % 16 == 0) return REF_TCGEN;
    if (target->matrix_units & HAUL_MATRIX_WARPGROUP) return REF_WGMMA;
    if (target->engines & HAUL_ENGINE_TENSOR) return REF_PRODUCER;
    if (target->warp_size == 64) return target->max_shared_bytes > SMALL ? REF_MFMA_LARGE : REF_MFMA_SMALL;
    if (target->vendor == HAUL_VENDOR_AMD) return REF_WMMA;
    return target->max_shared_bytes > MEDIUM ? REF_LARGE : target->max_shared_bytes > SMALL ? REF_MEDIUM : REF_SMALL;
}

static void prefer(ref_problem *problem, const char *name, int64_t value) {
    ref_prefer(problem, (uint32_t)(ref_value(problem, name) - problem->values), value);
}

void ref_prefer_tiling(ref_problem *problem, const haul_target *target, const ref_tilings tilings) {
    int64_t d = *ref_value(problem, "d");
    ref_tiling best = tilings[class_of(target, d)][(d > 64) + (d > 128)];
    prefer(problem, "m", best.m);
    prefer(problem, "n", best.n);
    prefer(problem, "stages", best.stages);
    prefer(problem, "threads", best.threads);
}
