/* The row of decode, and its reference. The kernel is decode.haul. */
#include "attending.h"

#include <math.h>

REF_EMBED(decode);
REF_EMBED(decode_combine);

enum { BATCH, HEADS, KV_HEADS, D, PAGES, PAGE, MOST, SPLITS, FULL, M, N, STAGES, THREADS };
enum { Q, K, V, TABLE, LENGTHS, O, PARTS, LEVELS };

static int64_t length_of(const ref_problem *problem, void *const *arrays, int64_t sequence) {
    int64_t length = ((const int32_t *)arrays[LENGTHS])[sequence], room = problem->values[MOST] * problem->values[PAGE];
    return length < 0 ? 0 : length < room ? length : room;
}

/* A page that the cache lacks reads as zeros. */
static ref_attending attend(const ref_problem *problem, void *const *arrays, int64_t row, int64_t begin, int64_t end) {
    const int64_t *is = problem->values;
    const int32_t *table = (const int32_t *)arrays[TABLE] + row / is[HEADS] * is[MOST];
    ref_attending a = ref_attending_begin(problem->dtype, arrays[Q], row, is[D]);
    for (int64_t at = begin; at < end; at++) {
        ref_vector key = {.d = is[D]}, value = key;
        int64_t page = table[at / is[PAGE]];
        if (page >= 0 && page < is[PAGES]) {
            int64_t place = (page * is[PAGE] + at % is[PAGE]) * is[KV_HEADS] + row % is[HEADS] * is[KV_HEADS] / is[HEADS];
            ref_vector_get(&key, problem->dtype, arrays[K], place);
            ref_vector_get(&value, problem->dtype, arrays[V], place);
        }
        ref_attending_see(&a, &key, &value);
    }
    return a;
}

static void reference(const ref_problem *problem, void *const *arrays) {
    const int64_t *is = problem->values;
    for (int64_t row = 0; row < is[BATCH] * is[HEADS]; row++) {
        int64_t sequence = row / is[HEADS], length = length_of(problem, arrays, sequence);
        ref_attending a = attend(problem, arrays, row, 0, length);
        ref_attending_end(&a, problem->dtype, arrays[O], row);
        int64_t span = ((length + is[PAGE] - 1) / is[PAGE] + is[SPLITS] - 1) / is[SPLITS] * is[PAGE];
        for (int64_t split = 0; split < is[SPLITS]; split++) {
            int64_t part = (sequence * is[SPLITS] + split) * is[HEADS] + row % is[HEADS], end = (split + 1) * span;
            a = attend(problem, arrays, row, split * span, end < length ? end : length);
            ref_put(HAUL_F32, arrays[LEVELS], part, ref_attending_end(&a, HAUL_F32, arrays[PARTS], part) / M_LN2);
        }
    }
}

static int64_t common_factor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void spoil(const ref_problem *problem, void *const *arrays, int64_t page, int64_t first_key) {
    int64_t each = problem->values[KV_HEADS] * problem->values[D], keys = problem->values[PAGE];
    for (int64_t at = (page * keys + first_key) * each; at < (page + 1) * keys * each; at++) {
        ref_put(problem->dtype, arrays[K], at, NAN);
        ref_put(problem->dtype, arrays[V], at, NAN);
    }
}

/* Scatters the sequences' pages. The second sequence is empty and the others end anywhere, unless all are to be full. Where no
 * page serves twice, the cache holds NaN past each end. */
static void arrange(const ref_problem *problem, void *const *arrays, uint64_t seed) {
    const int64_t *is = problem->values;
    int32_t *table = arrays[TABLE], *lengths = arrays[LENGTHS];
    int64_t room = is[MOST] * is[PAGE], stride = is[PAGES] * 5 / 8 + 1;
    while (common_factor(stride, is[PAGES]) != 1) stride++;
    ref_sharpen(problem->dtype, arrays[Q], is[BATCH] * is[HEADS] * is[D]);
    for (int64_t sequence = 0; sequence < is[BATCH]; sequence++) {
        int64_t random = (int64_t)(ref_scramble(seed + (uint64_t)sequence) % (uint64_t)(room + 1));
        int64_t length = is[FULL] ? room : sequence == 0 ? room - is[PAGE] / 3 : sequence == 1 ? 0 : random;
        lengths[sequence] = (int32_t)(length < 0 ? 0 : length);
        for (int64_t i = 0; i < is[MOST]; i++) {
            int64_t at = sequence * is[MOST] + i, used = lengths[sequence] - i * is[PAGE];
            table[at] = (int32_t)(at % is[PAGES] * stride % is[PAGES]);
            if (used < is[PAGE] && is[BATCH] * is[MOST] <= is[PAGES]) spoil(problem, arrays, table[at], used < 0 ? 0 : used);
        }
    }
}

static void suit(ref_problem *problem, const haul_target *target) {
    static const ref_tilings tilings = {[REF_WGMMA] = {{16, 64, 4, 128}, {16, 64, 3, 128}, {16, 32, 3, 128}},
                                        [REF_TCGEN] = {{16, 64, 4, 128}, {16, 64, 3, 128}, {16, 32, 2, 256}},
                                        [REF_PRODUCER] = {{16, 64, 4, 128}, {16, 64, 3, 128}, {16, 32, 2, 256}},
                                        [REF_LARGE] = {{16, 64, 4, 128}, {16, 64, 3, 128}, {16, 32, 3, 128}},
                                        [REF_MEDIUM] = {{16, 64, 4, 128}, {16, 64, 3, 128}, {16, 32, 2, 128}},
                                        [REF_SMALL] = {{16, 64, 3, 128}, {16, 32, 3, 128}, {16, 16, 3, 128}},
                                        [REF_MFMA_LARGE] = {{16, 64, 4, 256}, {16, 64, 3, 256}, {16, 32, 3, 128}},
                                        [REF_MFMA_SMALL] = {{16, 64, 3, 256}, {16, 32, 3, 128}, {16, 16, 3, 128}},
                                        [REF_WMMA] = {{16, 64, 3, 128}, {16, 32, 3, 256}, {16, 16, 3, 256}}};
    /* A short page has too few columns for more warps. */
    if (problem->values[PAGE] < 32) ref_prefer(problem, THREADS, 64);
    ref_prefer_tiling(problem, target, tilings);
}

#define LIKE_Q 3, .extents = {BATCH, HEADS, D}
#define LIKE_K 4, .extents = {PAGES, PAGE, KV_HEADS, D}

const ref_kernel ref_decode = {
    .name = "decode",
    .summary = "attention of one row over the first lengths[b] keys of the pages table[b]",
    .settings = {[BATCH] = {"batch", 4, 3, 0, REF_MOST_HEADS, "sequences"},
                 [HEADS] = {"heads", 8, 3, 0, REF_MOST_HEADS, "heads of q"},
                 [KV_HEADS] = {"kv_heads", 2, 1, 1, REF_MOST_HEADS, "heads of k and v, which divide those"},
                 [D] = {"d", 128, 32, REF_LEAST_HEAD, REF_MOST_HEAD, "the size of a head, a multiple of 8"},
                 [PAGES] = {"pages", 32, 21, 1, INT32_MAX, "pages in the cache"},
                 [PAGE] = {"page", 64, 32, 1, 4096, "keys in a page"},
                 [MOST] = {"most", 8, 7, 0, 1 << 18, "pages that a sequence may have"},
                 [SPLITS] = {"splits", 4, 2, 1, 1024, "spans that each sequence is cut into"},
                 [FULL] = {"full", 0, 0, 0, 1, "1 if random sequences all fill their pages"},
                 [M] = {"m", REF_BEST, 16, REF_BEST, 256, "heads that a block takes; -1, here and below, suits the chip"},
                 [N] = {"n", REF_BEST, 32, REF_BEST, 512, "the most keys in a trip"},
                 [STAGES] = {"stages", REF_BEST, 2, REF_BEST, 16, "slots in each ring"},
                 [THREADS] = {"threads", REF_BEST, 128, REF_BEST, 1024, "threads in a block"}},
    .meanings = REF_BIT(FULL),
    .arguments = {[Q] = {"q", HAUL_READ, LIKE_Q},
                  [K] = {"k", HAUL_READ, LIKE_K},
                  [V] = {"v", HAUL_READ, LIKE_K},
                  [TABLE] = {"table", HAUL_READ, 2, {BATCH, MOST}, .type = HAUL_I32},
                  [LENGTHS] = {"lengths", HAUL_READ, 1, {BATCH}, .type = HAUL_I32},
                  [O] = {"o", HAUL_WRITE, LIKE_Q},
                  [PARTS] = {"parts", HAUL_WRITE, 4, {BATCH, SPLITS, HEADS, D}, HAUL_F32, .is_scratch = true},
                  [LEVELS] = {"levels", HAUL_WRITE, 3, {BATCH, SPLITS, HEADS}, HAUL_F32, true, .tolerance = REF_LEVEL_TOLERANCE}},
    .dtype = HAUL_F16,
    .dtypes = REF_HALF_DTYPES,
    .matrix_units = HAUL_MATRIX_F16,
    .suit = suit,
    .launches = {{REF_TEXT(decode), REF_BIT(Q) | REF_BIT(K) | REF_BIT(V) | REF_BIT(TABLE) | REF_BIT(LENGTHS),
                  REF_BIT(PARTS) | REF_BIT(LEVELS), NULL},
                 {REF_TEXT(decode_combine), REF_BIT(PARTS) | REF_BIT(LEVELS), REF_BIT(O), NULL}},
    .arrange = arrange,
    .reference = reference,
    .tolerance = ref_attention_rounding,
};
