/* gemm: c = a b. One source for every chip and every type.
 *
 * A block computes one tile of c at a time. Tiles are numbered down bands of a few rows, so that those that run together share
 * their rows of a and columns of b in L2. The blocks of a cluster take tiles above one another, which need the same tiles of b.
 * Where k is split, a block computes its tile of one part, and gemm_sum.haul adds the parts. */
#include "multiplying.h"

#include <math.h>

enum { SPECIALIZE = REF_OWN_SETTINGS, CLUSTER, BLOCKS, DIRECT, TURNS, BAND, TRANSPOSE_A, TRANSPOSE_B, TF32, FAST_SUMS };
enum { A, B, C, PARTS };
enum { VECTOR_BYTES = 16 };

static int32_t setting(const ref_problem *problem, int which) { return (int32_t)problem->values[which]; }
static uint32_t flag_if(const ref_problem *problem, int which, uint32_t flag) { return problem->values[which] ? flag : 0; }

/* An argument, with what this problem's rows allow to be said of it. */
static haul_value *array(haul_builder *b, const ref_problem *problem, uint32_t which) {
    const ref_argument *row = &ref_gemm.arguments[which];
    haul_value *view = haul_param_view(b, row->name, ref_type(problem, which), row->rank, row->access);
    int64_t shape[HAUL_MAX_RANK], size = haul_type_size(ref_type(problem, which));
    ref_shape(problem, which, shape);
    int64_t bytes = shape[row->rank - 1] * size | VECTOR_BYTES;
    haul_assume_rows_aligned(b, view, (uint32_t)(bytes & -bytes));
    haul_assume_dim_multiple(b, view, row->rank - 1, (bytes & -bytes) / size);
    return view;
}

/* The tile of `rows` x `columns` at a place in a matrix that may be stored transposed. */
static haul_value *operand(haul_builder *b, haul_value *view, int32_t is_turned, haul_value *row, haul_value *column,
                           int32_t rows, int32_t columns, uint32_t flags, const char *name) {
    haul_value *tile = haul_read_tile(b, is_turned ? haul_at2(b, view, column, row) : haul_at2(b, view, row, column), 2,
                                      (int64_t[]){is_turned ? columns : rows, is_turned ? rows : columns},
                                      &(haul_tile_options){.size = sizeof(haul_tile_options), .flags = flags});
    return is_turned ? haul_transpose(b, haul_name(b, tile, name), 0, 1) : haul_name(b, tile, name);
}

static haul_value *tiles_over(haul_builder *b, haul_value *extent, int32_t tile) {
    return haul_convert(b, HAUL_U32, haul_ceil_div(b, extent, haul_i32(b, tile)));
}

static void build(haul_builder *b, const ref_problem *problem, const haul_target *target) {
    int32_t tile_m = setting(problem, REF_TILE_M), tile_n = setting(problem, REF_TILE_N), tile_k = setting(problem, REF_TILE_K);
    int32_t cluster = setting(problem, CLUSTER), blocks = setting(problem, BLOCKS), splits = setting(problem, REF_SPLITS);
    int32_t turns_a = setting(problem, TRANSPOSE_A), turns_b = setting(problem, TRANSPOSE_B), is_split = splits > 1;
    haul_value *left = array(b, problem, A), *right = array(b, problem, B), *result = array(b, problem, is_split ? PARTS : C);
    haul_value *m = haul_dim(b, left, turns_a), *k = haul_dim(b, left, !turns_a), *n = haul_dim(b, right, !turns_b);
    haul_require(b, haul_eq(b, haul_dim(b, right, turns_b), k), "b must have as many rows as a has columns");
    haul_require(b, haul_le(b, k, haul_i32(b, REF_MOST_DEPTH)), "k must be at most 2^30");
    haul_require(b, haul_and(b, haul_eq(b, haul_dim(b, result, is_split), m), haul_eq(b, haul_dim(b, result, 1 + is_split), n)),
                 "c must have a's rows and b's columns");
    if (is_split) haul_require(b, haul_eq(b, haul_dim(b, result, 0), haul_i32(b, splits)), "parts must be [splits, m, n]");

    haul_value *down = tiles_over(b, m, tile_m * cluster), *across = tiles_over(b, n, tile_n), *each = haul_i32(b, splits);
    haul_value *count = haul_mul(b, haul_mul(b, down, across), each), *size = haul_i32(b, cluster);
    haul_value *resident = blocks == REF_BEST ? haul_resident_blocks(b) : haul_i32(b, blocks);
    haul_set_block(b, (uint32_t)setting(problem, REF_THREADS), 1, 1);
    if (cluster > 1) haul_set_cluster(b, (uint32_t)cluster, 1, 1);
    haul_set_grid(b, haul_mul(b, blocks ? haul_min(b, count, tiles_over(b, resident, cluster)) : count, size), NULL, NULL);

    if (is_split) haul_let_next_start(b);
    /* With a block for each tile, one that has ended its tile takes over another, on a chip that lets it. */
    bool takes_over = !blocks && target->vendor == HAUL_VENDOR_NVIDIA;
    haul_value *item = takes_over ? haul_for_blocks(b, "block") : haul_block_order(b);
    item = haul_convert(b, HAUL_U32, haul_div(b, item, size));
    if (blocks) item = haul_for(b, "tile", item, count, haul_div(b, haul_convert(b, HAUL_U32, haul_grid_dim(b, 0)), size));
    haul_value *tile = haul_div(b, item, each), *split = haul_convert(b, HAUL_I32, haul_rem(b, item, each));
    haul_value *band = haul_i32(b, setting(problem, BAND)), *in_band = haul_mul(b, across, band);
    haul_value *number = haul_div(b, tile, in_band), *top = haul_mul(b, number, band), *place = haul_rem(b, tile, in_band);
    haul_value *height = haul_select(b, haul_eq(b, number, haul_div(b, down, band)), haul_rem(b, down, band), band);
    haul_value *first = haul_convert(b, HAUL_I64, haul_add(b, top, haul_rem(b, place, height)));
    haul_value *row = haul_mul(b, haul_add(b, haul_mul(b, first, size), haul_cluster_rank(b)), haul_i32(b, tile_m));
    haul_value *column = haul_mul(b, haul_convert(b, HAUL_I64, haul_div(b, place, height)), haul_i32(b, tile_n));
    haul_value *begin = haul_i32(b, 0), *end = haul_convert(b, HAUL_I32, k);
    if (is_split) {
        haul_value *span = haul_mul(b, haul_ceil_div(b, end, haul_i32(b, splits * REF_SPAN_UNIT)), haul_i32(b, REF_SPAN_UNIT));
        begin = haul_mul(b, split, span);
        end = haul_min(b, end, haul_add(b, begin, span));
    }
    if (is_split && REF_SPAN_UNIT % tile_k) {
        left = haul_slice(b, left, !turns_a, haul_i32(b, 0), end);
        right = haul_slice(b, right, turns_b, haul_i32(b, 0), end);
    }

    haul_value *zero = haul_convert(b, ref_type(problem, PARTS), haul_i32(b, 0));
    haul_var *sums = haul_var_create(b, "sums", haul_full(b, zero, 2, (int64_t[]){tile_m, tile_n}));
    haul_dot_options how = {sizeof how,
                            .flags = flag_if(problem, TF32, HAUL_DOT_TF32) | flag_if(problem, FAST_SUMS, HAUL_DOT_FAST_SUMS)};
    uint32_t flags = flag_if(problem, SPECIALIZE, HAUL_PIPELINE_SPECIALIZE) | flag_if(problem, TURNS, HAUL_PIPELINE_PING_PONG);
    HAUL_FOR_PIPELINED (b, depth, begin, end, haul_i32(b, tile_k), (uint32_t)setting(problem, REF_STAGES), flags) {
        haul_value *a_tile = operand(b, left, turns_a, row, depth, tile_m, tile_k, 0, "a_tile");
        haul_value *b_tile = operand(b, right, turns_b, depth, column, tile_k, tile_n, HAUL_TILE_SAME_IN_CLUSTER, "b_tile");
        haul_set(b, sums, haul_dot_with(b, a_tile, b_tile, haul_get(b, sums), &how));
    }
    haul_tile_options storing = {sizeof storing, .engine = flag_if(problem, DIRECT, HAUL_ENGINE_REGISTERS)};
    haul_value *to = haul_at(b, result, (haul_value *[]){split, row, column} + !is_split, 2 + (uint32_t)is_split);
    haul_copy_tile(b, to, haul_convert(b, ref_type(problem, is_split ? PARTS : C), haul_get(b, sums)), &storing);
    if (blocks || takes_over) haul_end(b);
}

/* The host's side */

static bool is_float8(haul_type type) { return type >= HAUL_F8E4M3; }

static haul_matrix_units unit_of(const ref_problem *problem) {
    static const haul_matrix_units units[] = {[HAUL_I8] = HAUL_MATRIX_I8,     [HAUL_F16] = HAUL_MATRIX_F16,
                                              [HAUL_BF16] = HAUL_MATRIX_BF16, [HAUL_F32] = HAUL_MATRIX_F32,
                                              [HAUL_F64] = HAUL_MATRIX_F64,   [HAUL_F8E4M3] = HAUL_MATRIX_F8,
                                              [HAUL_F8E5M2] = HAUL_MATRIX_F8, [HAUL_F8E4M3FNUZ] = HAUL_MATRIX_F8_FNUZ};
    return units[problem->dtype] | (problem->dtype == HAUL_F32 ? flag_if(problem, TF32, HAUL_MATRIX_TF32) : 0);
}

/* Where `blocks` stays REF_BEST, there are as many as can be resident. A row's tile_k is in bytes. */
static void suit(ref_problem *problem, const haul_target *target) {
    enum { LARGE_TILE = 256, COMPUTE_UNITS = 256, FEW_ROWS = 64, ROOM = 64 << 10 };
    typedef struct choice {
        ref_product_tiling tiling;
        int32_t others[TURNS + 1 - SPECIALIZE];
    } choice;
    /* clang-format off */
    static const choice with_wgmma  = {{3, 128, 256, 128, 256}, {1, 1, REF_BEST, 0, 0}};
    static const choice paired      = {{4, 128, 256, 128, 256}, {1, 2, 0, 0, 0}};
    static const choice narrow      = {{5, 128, 128, 128, 256}, {1, 1, REF_BEST, 0, 0}};
    static const choice few_rows    = {{6,  64, 128, 128, 128}, {1, 1, REF_BEST, 0, 0}};
    static const choice with_room   = {{3, 128, 128,  64, 128}, {1, 1, 0, 0, 0}};
    static const choice eight_warps = {{3, 128, 128,  64, 256}, {1, 1, 0, 1, 0}};
    static const choice in_64_kib   = {{3, 128, 128,  64, 256}, {0, 1, 0, 1, 0}};
    static const choice eight_waves = {{3, 256, 256,  64, 512}, {0, 1, 0, 1, 1}};
    /* clang-format on */
    const int64_t *is = problem->values;
    int64_t size = haul_type_size(problem->dtype);
    bool is_open = true, has_unit = target->matrix_units & unit_of(problem), is_cdna = target->warp_size == 64;
    for (uint32_t which = REF_STAGES; which <= REF_THREADS; which++) is_open &= is[which] == REF_BEST;
    bool is_large = is_cdna && target->matrix_units & HAUL_MATRIX_F64 && has_unit && size <= 2 &&
                    is[REF_M] / LARGE_TILE * (is[REF_N] / LARGE_TILE) >= COMPUTE_UNITS;
    bool has_two_sums = is_float8(problem->dtype) && !is[FAST_SUMS], is_few = is_open && is[REF_M] <= FEW_ROWS;
    bool has_cells = target->matrix_units & HAUL_MATRIX_TENSOR_MEMORY, can_pair = is_open && is[REF_M] >= LARGE_TILE;
    choice best = ref_multiplies_in_groups(target) && has_unit && size < 8
                      ? is_few                                                                         ? few_rows
                        : size == 4 || ref_is_split(problem) || (has_cells ? !can_pair : has_two_sums) ? narrow
                        : has_cells                                                                    ? paired
                                                                                                       : with_wgmma
                  : is_large && is_open                    ? eight_waves
                  : target->max_shared_bytes <= ROOM       ? in_64_kib
                  : size == 2 || problem->dtype == HAUL_I8 ? with_room
                                                           : eight_warps;
    if (is_cdna && best.tiling.threads < 256) best.tiling.threads = 256;
    if (is_few || (!has_unit && !is_cdna && (size == 8 || (size == 1 && target->vendor == HAUL_VENDOR_AMD))))
        best.tiling.m = FEW_ROWS;
    best.tiling.k /= size;
    ref_prefer_product(problem, best.tiling);
    for (uint32_t which = SPECIALIZE; which <= TURNS; which++) ref_prefer(problem, which, best.others[which - SPECIALIZE]);
}

static haul_type type_of(const ref_problem *problem, uint32_t argument) {
    if (argument < C || problem->dtype == HAUL_F64) return problem->dtype;
    return problem->dtype == HAUL_I8   ? HAUL_I32
           : argument == PARTS         ? HAUL_F32
           : is_float8(problem->dtype) ? HAUL_BF16
                                       : problem->dtype;
}

static double left(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    const int64_t *is = problem->values;
    return ref_get(problem->dtype, arrays[A], is[TRANSPOSE_A] ? k * is[REF_M] + line : line * is[REF_K] + k);
}

static double right(const ref_problem *problem, void *const *arrays, int64_t line, int64_t k) {
    const int64_t *is = problem->values;
    return ref_get(problem->dtype, arrays[B], is[TRANSPOSE_B] ? line * is[REF_K] + k : k * is[REF_N] + line);
}

static void reference(const ref_problem *problem, void *const *arrays) {
    ref_multiply(problem, arrays, C, (ref_rows){0, problem->values[REF_M], 0, left, right});
}

static double tolerance(const ref_problem *problem) {
    const int64_t *is = problem->values;
    if (problem->dtype == HAUL_I8) return 0;
    return ref_product_rounding(problem, ref_type(problem, C)) +
           (is_float8(problem->dtype)                ? ref_coarse_rounding(problem, is[FAST_SUMS] ? is[REF_K] : 128)
            : problem->dtype == HAUL_F32 && is[TF32] ? sqrt((double)is[REF_K]) * 0x1p-9
                                                     : 0);
}

const ref_kernel ref_gemm = {
    .name = "gemm",
    .summary = "c = a b; c has the inputs' type, but i32 for i8, and bf16 for 8-bit floats",
    .settings = {REF_PRODUCT_SETTINGS(136, 32),
                 [SPECIALIZE] = {"specialize", REF_BEST, REF_BEST, REF_BEST, 1,
                                 "1 for a producer warp, where the chip can have one"},
                 [CLUSTER] = {"cluster", REF_BEST, 1, REF_BEST, 8, "blocks that share the tiles of b"},
                 [BLOCKS] = {"blocks", REF_BEST, REF_BEST, REF_BEST, 65536,
                             "persistent blocks; 0 for one a tile, which on Blackwell takes over others"},
                 [DIRECT] = {"direct", REF_BEST, REF_BEST, REF_BEST, 1, "1 to store c straight from registers"},
                 [TURNS] = {"turns", REF_BEST, REF_BEST, REF_BEST, 1, "1 for ping-pong between the two halves of a block"},
                 [BAND] = {"band", 16, 2, 1, 1024, "rows of tiles that are computed before moving down"},
                 [TRANSPOSE_A] = {"transpose_a", 0, 0, 0, 1, "1 if a is stored as [k][m]"},
                 [TRANSPOSE_B] = {"transpose_b", 0, 0, 0, 1, "1 if b is stored as [n][k]"},
                 [TF32] = {"tf32", 0, 0, 0, 1, "1 if the low 13 bits of f32 operands may be dropped"},
                 [FAST_SUMS] = {"fast_sums", 0, 0, 0, 1, "1 if sums of 8-bit floats may keep only 13 bits"}},
    .meanings = REF_BIT(REF_SPLITS) | REF_BIT(TRANSPOSE_A) | REF_BIT(TRANSPOSE_B) | REF_BIT(TF32) | REF_BIT(FAST_SUMS),
    .derived = {REF_PARTS_EXTENT},
    .arguments = {[A] = {"a", HAUL_READ, 2, {REF_M, REF_K}, .turned_by = TRANSPOSE_A},
                  [B] = {"b", HAUL_READ, 2, {REF_K, REF_N}, .turned_by = TRANSPOSE_B},
                  [C] = {"c", HAUL_WRITE, 2, .extents = {REF_M, REF_N}},
                  [PARTS] = REF_PARTS_ARGUMENT},
    .dtype = HAUL_F16,
    .dtypes = REF_HALF_DTYPES | REF_DTYPE(HAUL_I8) | REF_DTYPE(HAUL_F32) | REF_DTYPE(HAUL_F64) | REF_DTYPE(HAUL_F8E4M3) |
              REF_DTYPE(HAUL_F8E5M2) | REF_DTYPE(HAUL_F8E4M3FNUZ),
    .type_of = type_of,
    .suit = suit,
    .build = build,
    .launches = {{.reads = REF_BIT(A) | REF_BIT(B), .writes = REF_BIT(C) | REF_BIT(PARTS)}, REF_SUM_LAUNCH(PARTS, C)},
    .reference = reference,
    .tolerance = tolerance,
};
