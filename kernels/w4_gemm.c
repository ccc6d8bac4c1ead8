/* The row of w4_gemm, and its reference. The kernels are w4_repack.haul and w4_gemm.haul. */
#include "multiplying.h"

REF_EMBED(w4_repack);
REF_EMBED(w4_gemm);

enum { BYTES = REF_OWN_EXTENTS, GROUPS, PACKED_BYTES };
enum { A, W, SCALE, C, PARTS, PACKED };
enum { GROUP = 128, PACKED_RUN = 32, ZERO = 8 };

static int64_t bytes_of(const ref_problem *problem) { return (problem->values[REF_K] + 1) / 2; }
static int64_t groups_of(const ref_problem *problem) { return (problem->values[REF_K] + GROUP - 1) / GROUP; }
static int64_t packed_bytes_of(const ref_problem *problem) {
    return (problem->values[REF_K] + PACKED_RUN - 1) / PACKED_RUN * PACKED_RUN / 2;
}

static int weight_of(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    return k / 2 < bytes_of(problem) ? (((const uint8_t *)arrays[W])[line * bytes_of(problem) + k / 2] >> k % 2 * 4 & 15) - ZERO
                                     : 0;
}

static double left(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    return ref_get(problem->dtype, arrays[A], line * problem->values[REF_K] + k);
}

static double right(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    return weight_of(problem, arrays, line, k) * ref_get(problem->dtype, arrays[SCALE], line * groups_of(problem) + k / GROUP);
}

/* Of each 32, number 8 t + 4 h + j is the weight 8 j + 2 t + h. */
static void reference(const ref_problem *problem, void *const *arrays) {
    uint8_t *packed = arrays[PACKED];
    for (int64_t each = 2 * packed_bytes_of(problem), i = 0; i < problem->values[REF_N] * each; i++) {
        int64_t k = i % each / PACKED_RUN * PACKED_RUN + i % 4 * 8 + i / 8 % 4 * 2 + i / 4 % 2;
        int half = weight_of(problem, arrays, i / each, k) & 15;
        packed[i / 2] = (uint8_t)(i % 2 ? packed[i / 2] | half << 4 : half);
    }
    ref_multiply(problem, arrays, C, (ref_rows){0, problem->values[REF_M], 0, left, right});
}

/* Weights below 1. */
static void arrange(const ref_problem *problem, void *const *arrays, uint64_t seed) {
    (void)seed;
    for (int64_t i = 0; i < problem->values[REF_N] * groups_of(problem); i++)
        ref_put(problem->dtype, arrays[SCALE], i, ref_get(problem->dtype, arrays[SCALE], i) / ZERO);
}

static double tolerance(const ref_problem *problem) { return ref_product_rounding(problem, problem->dtype); }

static void suit(ref_problem *problem, const haul_target *target) {
    enum { ROOM = 128 << 10 };
    bool has_groups = ref_multiplies_in_groups(target);
    bool is_rdna = target->vendor == HAUL_VENDOR_AMD && target->warp_size == 32;
    int64_t rows = 16, most = has_groups || target->warp_size == 64 ? 128 : is_rdna ? 32 : 64;
    while (rows < problem->values[REF_M] && rows < most) rows *= 2;
    int64_t stages = has_groups                        ? 4
                     : target->max_shared_bytes > ROOM ? 3
                                                       : 2,
            depth = is_rdna                    ? 64
                    : has_groups && rows <= 32 ? 256
                                               : 128;
    ref_prefer_product(problem, (ref_product_tiling){stages, rows, target->matrix_units ? 128 : 64, depth, 256});
}

const ref_kernel ref_w4_gemm = {
    .name = "w4_gemm",
    .summary = "c = a w', where a byte of w is two weights, each (its half - 8) times the scale of its 128",
    .settings = {REF_PRODUCT_SETTINGS(232, 64)},
    .meanings = REF_BIT(REF_SPLITS),
    .derived = {REF_PARTS_EXTENT, {"k/2", bytes_of}, {"k/128", groups_of}, {"padded k/2", packed_bytes_of}},
    .arguments = {[A] = {"a", HAUL_READ, 2, .extents = {REF_M, REF_K}},
                  [W] = {"w", HAUL_READ, 2, {REF_N, BYTES}, .type = HAUL_U8},
                  [SCALE] = {"scale", HAUL_READ, 2, .extents = {REF_N, GROUPS}},
                  [C] = {"c", HAUL_WRITE, 2, .extents = {REF_M, REF_N}},
                  [PARTS] = REF_PARTS_ARGUMENT,
                  [PACKED] = {"packed", HAUL_WRITE, 2, {REF_N, PACKED_BYTES}, HAUL_I4X2, .is_scratch = true}},
    .dtype = HAUL_F16,
    .dtypes = REF_HALF_DTYPES,
    .suit = suit,
    .launches = {{REF_TEXT(w4_repack), REF_BIT(W), REF_BIT(PACKED), NULL},
                 {REF_TEXT(w4_gemm), REF_BIT(A) | REF_BIT(SCALE) | REF_BIT(PACKED), REF_BIT(C) | REF_BIT(PARTS), NULL},
                 REF_SUM_LAUNCH(PARTS, C)},
    .main = 1,
    .arrange = arrange,
    .reference = reference,
    .tolerance = tolerance,
};
