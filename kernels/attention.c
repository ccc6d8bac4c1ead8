/* The rows of attention and attention_backward, and their references. The kernels are the .haul files of those names. */
#include "attending.h"

#include <math.h>

REF_EMBED(attention);
REF_EMBED(attention_prepare);
REF_EMBED(attention_backward);
REF_EMBED(attention_finish);

enum { BATCH, HEADS, KV_HEADS, ROWS, KEYS, D, CAUSAL, M, N, STAGES, THREADS, TOGETHER, SLACK, PADDED_ROWS = REF_DERIVED };
enum { Q, K, V, O, LSE, DO, DQ, DK, DV, LEVELS, DELTAS, DQ_SUMS };

#define PROBLEM_SETTINGS                                                                                                   \
    [BATCH] = {"batch", 1, 1, 0, REF_MOST_HEADS, "sequences"}, [HEADS] = {"heads", 4, 2, 0, REF_MOST_HEADS, "heads of q"}, \
    [KV_HEADS] = {"kv_heads", 2, 1, 1, REF_MOST_HEADS, "heads of k and v, which divide those"},                            \
    [ROWS] = {"rows", 256, 40, 0, REF_MOST_LENGTH, "queries in a sequence"},                                               \
    [KEYS] = {"keys", 256, 75, 0, REF_MOST_LENGTH, "keys in a sequence"}, [D] = {"d",                                      \
                                                                                 128,                                      \
                                                                                 32,                                       \
                                                                                 REF_LEAST_HEAD,                           \
                                                                                 REF_MOST_HEAD,                            \
                                                                                 "the size of a head, a multiple of 8"},   \
    [CAUSAL] = {"causal", 0, 1, 0, 1, "1 if row i sees only the keys up to i + keys - rows"}

#define LIKE_Q 4, .extents = {BATCH, HEADS, ROWS, D}
#define LIKE_K 4, .extents = {BATCH, KV_HEADS, KEYS, D}

/* The keys that a row sees: `count` rows of k and v from `first`. */
typedef struct seen {
    int64_t first, count;
} seen;

static seen seen_by(const ref_problem *problem, int64_t row) {
    const int64_t *is = problem->values;
    int64_t head = row / is[ROWS], count = is[CAUSAL] ? row % is[ROWS] + is[KEYS] - is[ROWS] + 1 : is[KEYS];
    return (seen){head * is[KV_HEADS] / is[HEADS] * is[KEYS], count};
}

static int64_t all_rows(const ref_problem *problem) {
    return problem->values[BATCH] * problem->values[HEADS] * problem->values[ROWS];
}

static void forward(const ref_problem *problem, void *const *arrays) {
    haul_type type = problem->dtype;
    ref_vector key = {.d = problem->values[D]}, value = key;
    for (int64_t row = 0; row < all_rows(problem); row++) {
        ref_attending a = ref_attending_begin(type, arrays[Q], row, key.d);
        seen keys = seen_by(problem, row);
        for (int64_t at = keys.first; at < keys.first + keys.count; at++) {
            ref_vector_get(&key, type, arrays[K], at);
            ref_vector_get(&value, type, arrays[V], at);
            ref_attending_see(&a, &key, &value);
        }
        ref_put(HAUL_F32, arrays[LSE], row, ref_attending_end(&a, type, arrays[O], row));
    }
}

static void arrange_forward(const ref_problem *problem, void *const *arrays, uint64_t seed) {
    (void)seed;
    ref_sharpen(problem->dtype, arrays[Q], all_rows(problem) * problem->values[D]);
}

static void suit_forward(ref_problem *problem, const haul_target *target) {
    static const ref_tilings tilings = {[REF_WGMMA] = {{128, 128, 2, 256}, {128, 128, 2, 256}, {128, 64, 2, 256}},
                                        [REF_TCGEN] = {{256, 128, 3, 256}, {256, 128, 2, 256}, {128, 64, 2, 256}},
                                        [REF_PRODUCER] = {{128, 64, 2, 256}, {64, 64, 2, 128}, {64, 16, 2, 128}},
                                        [REF_LARGE] = {{128, 64, 2, 256}, {128, 64, 2, 256}, {64, 16, 2, 128}},
                                        [REF_MEDIUM] = {{128, 64, 2, 256}, {128, 64, 2, 256}, {64, 32, 2, 128}},
                                        [REF_SMALL] = {{128, 64, 2, 256}, {128, 32, 2, 256}, {64, 16, 2, 128}},
                                        [REF_MFMA_LARGE] = {{128, 64, 2, 256}, {128, 64, 2, 256}, {64, 32, 2, 256}},
                                        [REF_MFMA_SMALL] = {{128, 64, 2, 256}, {128, 32, 2, 256}, {64, 32, 2, 256}},
                                        [REF_WMMA] = {{128, 32, 2, 256}, {32, 32, 2, 128}, {16, 16, 2, 256}}};
    ref_prefer_tiling(problem, target, tilings);
    ref_prefer(problem, SLACK,
               target->matrix_units & HAUL_MATRIX_TENSOR_MEMORY ? 8 : 0); /* elsewhere every trip rescales anyway */
}

const ref_kernel ref_attention = {
    .name = "attention",
    .summary = "o = softmax(q k' / sqrt(d)) v, and lse the log of each row's sum",
    .settings = {PROBLEM_SETTINGS,
                 [M] = {"m", REF_BEST, 64, REF_BEST, 512,
                        "rows that a block takes at a time; -1, here and below, suits the chip"},
                 [N] = {"n", REF_BEST, 16, REF_BEST, 512, "keys in a trip"},
                 [STAGES] = {"stages", REF_BEST, 2, REF_BEST, 16, "slots in each ring"},
                 [THREADS] = {"threads", REF_BEST, 128, REF_BEST, 1024, "threads in a block, not counting a producer"},
                 [TOGETHER] = {"together", 4, 4, 1, 1024, "heads whose rows are handed out together"},
                 [SLACK] = {"slack", REF_BEST, REF_BEST, REF_BEST, 8,
                            "the powers of two by which a row's peak may rise unheeded"}},
    .meanings = REF_BIT(CAUSAL),
    .arguments = {[Q] = {"q", HAUL_READ, LIKE_Q},
                  [K] = {"k", HAUL_READ, LIKE_K},
                  [V] = {"v", HAUL_READ, LIKE_K},
                  [O] = {"o", HAUL_WRITE, LIKE_Q},
                  [LSE] = {"lse", HAUL_WRITE, 3, {BATCH, HEADS, ROWS}, HAUL_F32, .tolerance = REF_LEVEL_TOLERANCE}},
    .dtype = HAUL_F16,
    .dtypes = REF_HALF_DTYPES,
    .matrix_units = HAUL_MATRIX_F16,
    .suit = suit_forward,
    .launches = {{REF_TEXT(attention), REF_BIT(Q) | REF_BIT(K) | REF_BIT(V), REF_BIT(O) | REF_BIT(LSE), NULL}},
    .arrange = arrange_forward,
    .reference = forward,
    .tolerance = ref_attention_rounding,
};

/* The backward pass */

/* So that each head's levels and deltas begin at a multiple of 16 bytes. */
static int64_t padded_rows(const ref_problem *problem) { return (problem->values[ROWS] + 3) / 4 * 4; }

typedef struct row_terms {
    ref_vector query, pull; /* of q and do */
    double lse, delta;
} row_terms;

static void get_terms(row_terms *to, const ref_problem *problem, void *const *arrays, int64_t row) {
    to->query.d = to->pull.d = problem->values[D];
    ref_vector_get(&to->pull, problem->dtype, arrays[DO], row);
    ref_vector_get(&to->query, problem->dtype, arrays[O], row);
    to->delta = ref_vector_dot(&to->query, &to->pull);
    ref_vector_get(&to->query, problem->dtype, arrays[Q], row);
    to->lse = ref_get(HAUL_F32, arrays[LSE], row);
}

static double weight_of(const row_terms *row, const ref_vector *key) {
    return exp(ref_vector_dot(&row->query, key) / sqrt((double)key->d) - row->lse);
}

static void backward_by_rows(const ref_problem *problem, void *const *arrays) {
    int64_t rows = problem->values[ROWS], padded = padded_rows(problem);
    ref_vector key = {.d = problem->values[D]}, value = key;
    row_terms terms;
    for (int64_t at = 0; at < problem->values[BATCH] * problem->values[HEADS] * padded; at++) {
        int64_t row = at / padded * rows + at % padded;
        bool is_padding = at % padded >= rows;
        if (!is_padding) get_terms(&terms, problem, arrays, row);
        ref_put(HAUL_F32, arrays[LEVELS], at, is_padding ? 0 : terms.lse / M_LN2);
        ref_put(HAUL_F32, arrays[DELTAS], at, is_padding ? 0 : terms.delta);
        if (is_padding) continue;
        ref_vector sums = {.d = key.d};
        seen keys = seen_by(problem, row);
        for (int64_t i = keys.first; i < keys.first + keys.count; i++) {
            ref_vector_get(&key, problem->dtype, arrays[K], i);
            ref_vector_get(&value, problem->dtype, arrays[V], i);
            ref_vector_add(&sums, weight_of(&terms, &key) * (ref_vector_dot(&terms.pull, &value) - terms.delta), &key);
        }
        ref_vector_put(HAUL_F32, arrays[DQ_SUMS], row, &sums, 1);
        ref_vector_put(problem->dtype, arrays[DQ], row, &sums, 1 / sqrt((double)key.d));
    }
}

static void backward_by_keys(const ref_problem *problem, void *const *arrays) {
    const int64_t *is = problem->values;
    int64_t group_rows = is[HEADS] / is[KV_HEADS] * is[ROWS];
    ref_vector key = {.d = is[D]}, value = key;
    row_terms terms;
    for (int64_t at = 0; at < is[BATCH] * is[KV_HEADS] * is[KEYS]; at++) {
        ref_vector key_sums = {.d = key.d}, value_sums = key_sums;
        ref_vector_get(&key, problem->dtype, arrays[K], at);
        ref_vector_get(&value, problem->dtype, arrays[V], at);
        for (int64_t row = at / is[KEYS] * group_rows, end = row + group_rows; row < end; row++) {
            if (at % is[KEYS] >= seen_by(problem, row).count) continue;
            get_terms(&terms, problem, arrays, row);
            double weight = weight_of(&terms, &key);
            ref_vector_add(&value_sums, weight, &terms.pull);
            ref_vector_add(&key_sums, weight * (ref_vector_dot(&terms.pull, &value) - terms.delta), &terms.query);
        }
        ref_vector_put(problem->dtype, arrays[DK], at, &key_sums, 1 / sqrt((double)key.d));
        ref_vector_put(problem->dtype, arrays[DV], at, &value_sums, 1);
    }
}

static void backward(const ref_problem *problem, void *const *arrays) {
    backward_by_rows(problem, arrays);
    backward_by_keys(problem, arrays);
}

static void arrange_backward(const ref_problem *problem, void *const *arrays, uint64_t seed) {
    arrange_forward(problem, arrays, seed);
    forward(problem, arrays);
}

/* Each term of a sum is rounded to the dtype, and a key's sum has more of them the more rows there are for each key. */
static double backward_tolerance(const ref_problem *problem) {
    const int64_t *is = problem->values;
    double rows_each = (double)is[HEADS] / (double)is[KV_HEADS] * (double)is[ROWS] / fmax(1, (double)is[KEYS]);
    return ref_attention_rounding(problem) * 2 * sqrt(1 + rows_each);
}

static void suit_backward(ref_problem *problem, const haul_target *target) {
    static const ref_tilings tilings = {[REF_WGMMA] = {{64, 128, 2, 256}, {64, 128, 2, 256}, {32, 64, 2, 256}},
                                        [REF_TCGEN] = {{64, 128, 2, 256}, {64, 128, 2, 256}, {16, 32, 2, 256}},
                                        [REF_PRODUCER] = {{64, 64, 2, 256}, {16, 64, 2, 256}, {16, 32, 2, 256}},
                                        [REF_LARGE] = {{64, 64, 2, 256}, {32, 64, 2, 256}, {16, 64, 2, 256}},
                                        [REF_MEDIUM] = {{64, 64, 2, 256}, {32, 64, 2, 256}, {16, 32, 2, 256}},
                                        [REF_SMALL] = {{32, 64, 2, 256}, {16, 64, 2, 256}, {16, 32, 1, 256}},
                                        [REF_MFMA_LARGE] = {{64, 128, 2, 256}, {64, 128, 2, 256}, {32, 64, 2, 256}},
                                        [REF_MFMA_SMALL] = {{32, 128, 2, 256}, {16, 64, 2, 256}, {16, 32, 1, 256}},
                                        [REF_WMMA] = {{16, 32, 2, 256}, {16, 32, 2, 256}, {16, 32, 1, 256}}};
    ref_prefer_tiling(problem, target, tilings);
}

#define ROW_SCRATCH 3, {BATCH, HEADS, PADDED_ROWS}, HAUL_F32, true, .tolerance = REF_LEVEL_TOLERANCE

const ref_kernel ref_attention_backward = {
    .name = "attention_backward",
    .summary = "the gradients of attention, from its results and their gradient do",
    .settings = {PROBLEM_SETTINGS, [M] = {"m", REF_BEST, 16, REF_BEST, 512, "rows in a trip; -1, here and below, suits the chip"},
                 [N] = {"n", REF_BEST, 64, REF_BEST, 512, "keys that a block takes"},
                 [STAGES] = {"stages", REF_BEST, 2, REF_BEST, 16, "slots in each ring"},
                 [THREADS] = {"threads", REF_BEST, 128, REF_BEST, 1024, "threads in a block, not counting a producer"}},
    .meanings = REF_BIT(CAUSAL),
    .derived = {{"padded_rows", padded_rows}},
    .arguments = {[Q] = {"q", HAUL_READ, LIKE_Q},
                  [K] = {"k", HAUL_READ, LIKE_K},
                  [V] = {"v", HAUL_READ, LIKE_K},
                  [O] = {"o", HAUL_READ, LIKE_Q},
                  [LSE] = {"lse", HAUL_READ, 3, {BATCH, HEADS, ROWS}, .type = HAUL_F32},
                  [DO] = {"do", HAUL_READ, LIKE_Q},
                  [DQ] = {"dq", HAUL_WRITE, LIKE_Q},
                  [DK] = {"dk", HAUL_WRITE, LIKE_K},
                  [DV] = {"dv", HAUL_WRITE, LIKE_K},
                  [LEVELS] = {"levels", HAUL_WRITE, ROW_SCRATCH},
                  [DELTAS] = {"deltas", HAUL_WRITE, ROW_SCRATCH},
                  [DQ_SUMS] = {"dq_sums", HAUL_WRITE, LIKE_Q, HAUL_F32, true}},
    .dtype = HAUL_F16,
    .dtypes = REF_HALF_DTYPES,
    .matrix_units = HAUL_MATRIX_F16,
    .suit = suit_backward,
    .launches = {{REF_TEXT(attention_prepare), REF_BIT(O) | REF_BIT(LSE) | REF_BIT(DO),
                  REF_BIT(LEVELS) | REF_BIT(DELTAS) | REF_BIT(DQ_SUMS), NULL},
                 {REF_TEXT(attention_backward),
                  REF_BIT(Q) | REF_BIT(K) | REF_BIT(V) | REF_BIT(DO) | REF_BIT(LEVELS) | REF_BIT(DELTAS) | REF_BIT(DQ_SUMS),
                  REF_BIT(DK) | REF_BIT(DV) | REF_BIT(DQ_SUMS), NULL},
                 {REF_TEXT(attention_finish), REF_BIT(DQ_SUMS), REF_BIT(DQ), NULL}},
    .main = 1,
    .arrange = arrange_backward,
    .reference = backward,
    .tolerance = backward_tolerance,
};
