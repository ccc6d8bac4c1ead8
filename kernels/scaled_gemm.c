/* The rows of scaled_gemm and mx_gemm, and their references. The kernels are the .haul files of those names. */
#include "multiplying.h"

#include <math.h>

REF_EMBED(scaled_gemm);
REF_EMBED(mx_gemm);

enum { BAND = REF_OWN_SETTINGS, TOGETHER, FP4 = TOGETHER, NV_SCALES };
enum { GROUPS = REF_OWN_EXTENTS, BLOCKS };
enum { A, B, A_SCALE, B_SCALE, C, PARTS };
enum { BLOCK = 128, MX_BLOCK = 32, MX_ONE = 127, NV_BLOCK = 16, NV_ONE = 0x38, NV_SIGN = 0x80 };

static bool is_set(const ref_problem *problem, uint32_t setting) {
    return problem->kernel == &ref_mx_gemm && problem->values[setting];
}
static int64_t block_of(const ref_problem *problem) {
    return is_set(problem, NV_SCALES) ? NV_BLOCK : problem->kernel == &ref_mx_gemm ? MX_BLOCK : BLOCK;
}
static int64_t groups_of(const ref_problem *problem) {
    return (problem->values[REF_K] + block_of(problem) - 1) / block_of(problem);
}
static int64_t blocks_of(const ref_problem *problem) { return (problem->values[REF_N] + BLOCK - 1) / BLOCK; }

static haul_type type_of_mx(const ref_problem *problem, uint32_t argument) {
    if (argument <= B && problem->values[FP4]) return HAUL_F4E2M1X2;
    return argument == C ? problem->dtype : problem->kernel->arguments[argument].type;
}

static double number_at(const ref_problem *problem, const uint8_t *array, int64_t index) {
    static const double sizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    if (!is_set(problem, FP4)) return ref_get(HAUL_F8E4M3, array, index);
    uint32_t bits = array[index / 2] >> index % 2 * 4;
    return bits & 8 ? -sizes[bits & 7] : sizes[bits & 7];
}

static double scaled(const ref_problem *problem, void *const *arrays, uint32_t which, int64_t line, int64_t k) {
    bool is_mx = problem->kernel == &ref_mx_gemm;
    int64_t at = (which == B && !is_mx ? line / BLOCK : line) * groups_of(problem) + k / block_of(problem);
    double number = number_at(problem, arrays[which], line * problem->values[REF_K] + k);
    if (is_set(problem, NV_SCALES)) return number * fabs(ref_get(HAUL_F8E4M3, arrays[A_SCALE + which], at));
    return number * ref_get(is_mx ? HAUL_F8E8M0 : HAUL_F32, arrays[A_SCALE + which], at);
}

static double left(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    return scaled(problem, arrays, A, line, k);
}
static double right(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    return scaled(problem, arrays, B, line, k);
}

/* With an odd k, the other half of each row's last pair counts too. */
static void reference(const ref_problem *problem, void *const *arrays) {
    ref_problem whole = *problem;
    whole.values[REF_SPLITS] = ref_split_count(problem);
    if (is_set(problem, FP4)) whole.values[REF_K] += whole.values[REF_K] % 2;
    ref_multiply(&whole, arrays, C, (ref_rows){0, problem->values[REF_M], 0, left, right});
}

/* Scales from 1/8 to 1, or an eighth of that for 4-bit floats, which reach 6. An f8e4m3 keeps its sign, which must not count. */
static void arrange_mx(const ref_problem *problem, void *const *arrays, uint64_t seed) {
    (void)seed;
    int64_t less = 3 * problem->values[FP4];
    for (uint32_t side = 0; side < 2; side++) {
        uint8_t *scales = arrays[A_SCALE + side];
        for (int64_t i = 0; i < problem->values[REF_M + side] * groups_of(problem); i++)
            scales[i] = (uint8_t)(problem->values[NV_SCALES] ? (scales[i] & NV_SIGN) | (NV_ONE - 8 * less - scales[i] % 25)
                                                             : MX_ONE - less - scales[i] % 4);
    }
}

static double tolerance(const ref_problem *problem) {
    return ref_product_rounding(problem, HAUL_BF16) + ref_coarse_rounding(problem, block_of(problem));
}

/* With two blocks of k in a trip, the second is multiplied while the first is scaled. */
static void suit_scaled(ref_problem *problem, const haul_target *target) {
    ref_product_tiling tiling = ref_scaled_tiling(problem, target);
    if (ref_multiplies_in_groups(target)) tiling.stages = 3, tiling.k = 2 * BLOCK;
    if (target->warp_size == 64 && tiling.m == BLOCK)
        tiling.threads = 512; /* with fewer, a SIMD has registers for only one wave */
    ref_prefer_product(problem, tiling);
}

/* NVIDIA's instruction with scales needs no second tile of sums. Elsewhere 4-bit floats are widened, into more registers. */
static void suit_mx(ref_problem *problem, const haul_target *target) {
    ref_product_tiling tiling = ref_scaled_tiling(problem, target);
    bool is_fp4 = problem->values[FP4], is_nv = problem->values[NV_SCALES];
    int64_t rows = problem->values[REF_M] <= 64 ? 64 : 128;
    if (target->matrix_units & HAUL_MATRIX_TENSOR_MEMORY && (is_fp4 || !is_nv))
        tiling = (ref_product_tiling){is_nv ? 3 : 4, 128, 256, is_fp4 ? 256 : 128, 256};
    else if (target->vendor == HAUL_VENDOR_NVIDIA && target->matrix_units & HAUL_MATRIX_SCALES && (is_fp4 || !is_nv))
        tiling = (ref_product_tiling){is_nv ? 2 : 3, rows, 128, is_fp4 ? 256 : 128, 2 * rows};
    else if (is_fp4 || is_nv) tiling = (ref_product_tiling){3, 64, 64, 64, 128};
    ref_prefer_product(problem, tiling);
}

#define BAND_SETTING [BAND] = {"band", 16, 2, 1, 1024, "rows of tiles that are computed before moving down"}
#define OPERANDS(pairing)                                                                                               \
    [A] = {"a", HAUL_READ, 2, {REF_M, REF_K}, .type = HAUL_F8E4M3, .paired_by = (pairing)}, [B] = {"b",                 \
                                                                                                   HAUL_READ,           \
                                                                                                   2,                   \
                                                                                                   {REF_N, REF_K},      \
                                                                                                   .type = HAUL_F8E4M3, \
                                                                                                   .paired_by = (pairing)}
#define RESULTS [C] = {"c", HAUL_WRITE, 2, .extents = {REF_M, REF_N}}, [PARTS] = REF_PARTS_ARGUMENT
#define LAUNCHES(name) {{REF_TEXT(name), REF_BIT(C) - 1, REF_BIT(C) | REF_BIT(PARTS), NULL}, REF_SUM_LAUNCH(PARTS, C)}

const ref_kernel ref_scaled_gemm = {
    .name = "scaled_gemm",
    .summary = "c = a b' in 8-bit floats, with an f32 scale for each 128 of a row of a, and each 128 x 128 of b",
    .settings = {REF_PRODUCT_SETTINGS(400, 128), BAND_SETTING,
                 [TOGETHER] = {"together", 1, 1, 1, 8, "blocks that share the tiles of b"}},
    .meanings = REF_BIT(REF_SPLITS),
    .derived = {REF_PARTS_EXTENT, {"k/128", groups_of}, {"n/128", blocks_of}},
    .arguments = {OPERANDS(0), [A_SCALE] = {"a_scale", HAUL_READ, 2, {REF_M, GROUPS}, .type = HAUL_F32},
                  [B_SCALE] = {"b_scale", HAUL_READ, 2, {BLOCKS, GROUPS}, .type = HAUL_F32}, RESULTS},
    .dtype = HAUL_BF16,
    .dtypes = REF_DTYPE(HAUL_BF16),
    .suit = suit_scaled,
    .launches = LAUNCHES(scaled_gemm),
    .reference = reference,
    .tolerance = tolerance,
};

const ref_kernel ref_mx_gemm = {
    .name = "mx_gemm",
    .summary = "c = a b' in 8-bit or 4-bit floats, with a scale s for each 32 of a row that means 2^(s - 127)",
    .settings = {REF_PRODUCT_SETTINGS(240, 64), BAND_SETTING,
                 [FP4] = {"fp4", 0, 0, 0, 1, "a and b hold pairs of 4-bit floats, and have k/2 columns"},
                 [NV_SCALES] = {"nv_scales", 0, 0, 0, 1, "the scales are f8e4m3s, one for each 16 of a row"}},
    .meanings = REF_BIT(REF_SPLITS) | REF_BIT(FP4) | REF_BIT(NV_SCALES),
    .derived = {REF_PARTS_EXTENT, {"k/32", groups_of}},
    .arguments = {OPERANDS(FP4), [A_SCALE] = {"a_scale", HAUL_READ, 2, {REF_M, GROUPS}, .type = HAUL_U8},
                  [B_SCALE] = {"b_scale", HAUL_READ, 2, {REF_N, GROUPS}, .type = HAUL_U8}, RESULTS},
    .dtype = HAUL_BF16,
    .dtypes = REF_DTYPE(HAUL_BF16),
    .type_of = type_of_mx,
    .suit = suit_mx,
    .launches = LAUNCHES(mx_gemm),
    .arrange = arrange_mx,
    .reference = reference,
    .tolerance = tolerance,
};
