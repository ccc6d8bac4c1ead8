#include "multiplying.h"

#include <math.h>
#include <stdlib.h>

REF_EMBED(gemm_sum);

static int64_t parts_of(int64_t whole, int64_t part) { return (whole + part - 1) / part; }
static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* Enough for a block on each of a large GPU's multiprocessors, if each still gets a long loop. */
int64_t ref_split_count(const ref_problem *problem) {
    enum { TILE = 128, BLOCKS = 128, LEAST_SPAN = 1024, MOST = 16 };
    ref_problem copy = *problem;
    const int64_t *is = problem->values, *groups = ref_value(&copy, "groups");
    if (is[REF_SPLITS] != REF_BEST) return is[REF_SPLITS] ? is[REF_SPLITS] : 1;
    int64_t tiles = (parts_of(is[REF_M], TILE) + (groups ? least(*groups, is[REF_M]) / 2 : 0)) * parts_of(is[REF_N], TILE);
    int64_t count = tiles ? least(least(BLOCKS / tiles, is[REF_K] / LEAST_SPAN), MOST) : 1;
    return count ? count : 1;
}

bool ref_is_split(const ref_problem *problem) { return ref_split_count(problem) > 1; }
int64_t ref_part_count(const ref_problem *problem) { return ref_is_split(problem) ? ref_split_count(problem) : 0; }

void ref_prefer_product(ref_problem *problem, ref_product_tiling tiling) {
    problem->values[REF_SPLITS] = ref_split_count(problem);
    ref_prefer(problem, REF_STAGES, tiling.stages);
    ref_prefer(problem, REF_TILE_M, tiling.m);
    ref_prefer(problem, REF_TILE_N, tiling.n);
    ref_prefer(problem, REF_TILE_K, tiling.k);
    ref_prefer(problem, REF_THREADS, tiling.threads);
}

ref_product_tiling ref_scaled_tiling(const ref_problem *problem, const haul_target *target) {
    enum { FEW_ROWS = 64, ROOM = 96 << 10 };
    bool is_few = problem->values[REF_M] <= FEW_ROWS;
    if (ref_multiplies_in_groups(target)) return (ref_product_tiling){5, is_few ? 64 : 128, 128, 128, is_few ? 128 : 256};
    bool has_registers = target->warp_size == 64 || !(target->vendor == HAUL_VENDOR_AMD || target->engines & HAUL_ENGINE_TENSOR);
    bool is_large = !is_few && has_registers && target->matrix_units & HAUL_MATRIX_F8 && target->max_shared_bytes >= ROOM;
    bool is_wide = target->matrix_units & HAUL_MATRIX_BF16 && (target->warp_size == 64 || target->vendor == HAUL_VENDOR_NVIDIA);
    return (ref_product_tiling){2, is_large ? 128 : 64, is_wide ? 128 : 64, is_wide ? 128 : 64, 256};
}

enum { STRETCH = 128 };

static void add_products(double *restrict sums, const double *restrict left, const double *restrict right, int64_t depth) {
    for (int64_t k = 0; k < depth; k++)
        for (int j = 0; j < STRETCH; j++) sums[j] += left[k] * right[k * STRETCH + j];
}

/* If the host has no memory for the operands as doubles, the results are NaN or 0, so that no comparison passes. */
void ref_multiply(const ref_problem *problem, void *const *arrays, uint32_t c, ref_rows rows) {
    int64_t m = problem->values[REF_M], n = problem->values[REF_N], k = rows.right ? problem->values[REF_K] : 0;
    int64_t splits = ref_split_count(problem), span = parts_of(k, splits * REF_SPAN_UNIT) * REF_SPAN_UNIT;
    double *right = calloc((size_t)(k * (STRETCH + rows.end - rows.begin) + 1), sizeof *right),
           *left = right ? right + k * STRETCH : NULL;
    for (int64_t i = 0; right && i < (rows.end - rows.begin) * k; i++)
        left[i] = rows.left(problem, arrays, rows.begin + i / k, i % k);
    for (int64_t first = 0; first < n && rows.begin < rows.end; first += STRETCH) {
        int64_t count = least(n - first, STRETCH);
        for (int64_t i = 0; right && i < count * k; i++)
            right[i % k * STRETCH + i / k] = rows.right(problem, arrays, rows.first_line + first + i / k, i % k);
        for (int64_t i = rows.begin; i < rows.end; i++) {
            double total[STRETCH] = {0};
            for (int64_t split = 0; split < splits; split++) {
                double sums[STRETCH] = {0};
                int64_t at = least(split * span, k);
                if (right) add_products(sums, left + (i - rows.begin) * k + at, right + at * STRETCH, least(span, k - at));
                for (int64_t j = 0; j < count; j++) total[j] += right ? sums[j] : NAN;
                for (int64_t j = 0; splits > 1 && j < count; j++)
                    ref_put(ref_type(problem, c + 1), arrays[c + 1], (split * m + i) * n + first + j, sums[j]);
            }
            for (int64_t j = 0; j < count; j++) ref_put(ref_type(problem, c), arrays[c], i * n + first + j, total[j]);
        }
    }
    free(right);
}

double ref_product_rounding(const ref_problem *problem, haul_type result) {
    double depth = (double)problem->values[REF_K];
    if (result == HAUL_F64) return (1 + depth) * 0x1p-51;
    return (result == HAUL_F16 ? 0x1p-10 : result == HAUL_BF16 ? 0x1p-7 : 0x1p-23) + depth * 0x1p-22;
}

double ref_coarse_rounding(const ref_problem *problem, int64_t stretch) {
    double depth = (double)problem->values[REF_K];
    return sqrt(depth) * fmin(depth, (double)stretch) * 0x1p-18;
}
