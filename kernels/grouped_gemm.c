/* The row of grouped_gemm, and its reference. The kernel is grouped_gemm.haul. */
#include "multiplying.h"

REF_EMBED(grouped_gemm);

enum { GROUPS = REF_OWN_SETTINGS, EDGES = REF_OWN_EXTENTS };
enum { A, B, OFFSETS, C, PARTS };

static int64_t edges_of(const ref_problem *problem) { return problem->values[GROUPS] + 1; }

static double left(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    return ref_get(problem->dtype, arrays[A], line * problem->values[REF_K] + k);
}

static double right(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    return ref_get(problem->dtype, arrays[B], line * problem->values[REF_K] + k);
}

static void reference(const ref_problem *problem, void *const *arrays) {
    const int64_t *is = problem->values;
    for (int64_t group = -1, start = 0, end; group <= is[GROUPS]; group++, start = end) {
        end = group < is[GROUPS] ? ((const int32_t *)arrays[OFFSETS])[group + 1] : is[REF_M];
        end = end < start ? start : end < is[REF_M] ? end : is[REF_M];
        ref_multiply(problem, arrays, C,
                     (ref_rows){start, end, group * is[REF_N], left, group >= 0 && group < is[GROUPS] ? right : NULL});
    }
}

/* Each edge but the first and the last lies anywhere in its own stretch, and the second group of three or more is empty. */
static void arrange(const ref_problem *problem, void *const *arrays, uint64_t seed) {
    int32_t *offsets = arrays[OFFSETS];
    int64_t groups = problem->values[GROUPS], m = problem->values[REF_M];
    for (int64_t g = 0; g <= groups; g++) {
        int64_t shift =
            g && g < groups ? (int64_t)(ref_scramble(seed + (uint64_t)g) % (uint64_t)(m / groups + 1)) - m / groups / 2 : 0;
        offsets[g] = (int32_t)(g == 2 && groups > 2 ? offsets[1] : g ? g * m / groups + shift : 0);
    }
}

static double tolerance(const ref_problem *problem) { return ref_product_rounding(problem, problem->dtype); }

static void suit(ref_problem *problem, const haul_target *target) {
    bool is_few = problem->values[REF_M] <= 64 * problem->values[GROUPS];
    if (ref_multiplies_in_groups(target))
        ref_prefer_product(problem,
                           is_few ? (ref_product_tiling){6, 64, 128, 64, 128} : (ref_product_tiling){3, 128, 256, 64, 256});
    else ref_prefer_product(problem, (ref_product_tiling){3, is_few ? 64 : 128, 128, 32, 256});
}

const ref_kernel ref_grouped_gemm = {
    .name = "grouped_gemm",
    .summary = "the rows of c from offsets[g] up to offsets[g + 1] are those of a, times b[g]'",
    .settings = {REF_PRODUCT_SETTINGS(136, 32), [GROUPS] = {"groups", 4, 3, 0, 1 << 20, "matrices in b"}},
    .meanings = REF_BIT(REF_SPLITS),
    .derived = {REF_PARTS_EXTENT, {"groups+1", edges_of}},
    .arguments = {[A] = {"a", HAUL_READ, 2, .extents = {REF_M, REF_K}},
                  [B] = {"b", HAUL_READ, 3, .extents = {GROUPS, REF_N, REF_K}},
                  [OFFSETS] = {"offsets", HAUL_READ, 1, {EDGES}, .type = HAUL_I32},
                  [C] = {"c", HAUL_WRITE, 2, .extents = {REF_M, REF_N}},
                  [PARTS] = REF_PARTS_ARGUMENT},
    .dtype = HAUL_F16,
    .dtypes = REF_HALF_DTYPES,
    .suit = suit,
    .launches = {{REF_TEXT(grouped_gemm), REF_BIT(C) - 1, REF_BIT(C) | REF_BIT(PARTS), NULL}, REF_SUM_LAUNCH(PARTS, C)},
    .arrange = arrange,
    .reference = reference,
    .tolerance = tolerance,
};
