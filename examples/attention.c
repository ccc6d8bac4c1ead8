/* Causal attention, forward: o = softmax(q k' / sqrt(64)) v, where a position sees itself and those before it.
 *
 *     attention [DEVICE [f16|bf16 [LENGTH]]]
 *
 * A block takes some rows of q, and goes over k and v a tile at a time. The scores never leave its registers: each row keeps the
 * peak of its scores so far, and rescales what it has summed whenever that rises. */
#include "host.h"

enum { HEADS = 2, HEAD_SIZE = 64, KEYS = 64, WARPS = 4, ROWS = 16 * WARPS, STAGES = 2 };
enum { Q, K, V, O, ARRAYS };

/* The element that a loop over an accumulator has reached, and the element of a vector in the same row. */
static haul_value *cell(haul_builder *b, haul_value *matrix, haul_value *e) {
    return haul_at2(b, matrix, haul_element_index(b, matrix, e, 0), haul_element_index(b, matrix, e, 1));
}

static haul_value *beside(haul_builder *b, haul_value *vector, haul_value *looped, haul_value *e) {
    return haul_at1(b, vector, haul_element_index(b, looped, e, 0));
}

static haul_value *row_vector(haul_builder *b, const char *name) { return haul_accumulator(b, name, HAUL_F32, ROWS, 0); }

/* Scales the scores to powers of two, and hides the keys that come later. `lead` is the first row less the first key. */
static void mask(haul_builder *b, haul_value *scores, haul_value *lead) {
    HAUL_FOR_ELEMENTS (b, e, scores) {
        haul_value *last_seen = haul_add(b, haul_element_index(b, scores, e, 0), lead), *score = cell(b, scores, e);
        haul_value *scaled = haul_mul(b, haul_load(b, score), haul_f32(b, (float)(M_LOG2E / sqrt(HEAD_SIZE))));
        haul_value *is_seen = haul_le(b, haul_element_index(b, scores, e, 1), last_seen);
        haul_store(b, score, haul_select(b, is_seen, scaled, haul_f32(b, -INFINITY)));
    }
}

/* Turns the scores into weights below each row's new peak, and brings `total` and `sums` down to that peak too. */
static void weigh(haul_builder *b, haul_value *scores, haul_value *peak, haul_value *total, haul_value *sums) {
    haul_value *highest = row_vector(b, "highest"), *shrink = row_vector(b, "shrink"), *added = row_vector(b, "added");
    haul_reduce_rows(b, HAUL_REDUCE_MAX, highest, scores);
    HAUL_FOR_ELEMENTS (b, e, peak) {
        haul_value *old = haul_load(b, beside(b, peak, peak, e));
        haul_value *risen = haul_max(b, old, haul_load(b, beside(b, highest, peak, e)));
        haul_store(b, beside(b, shrink, peak, e), haul_fast_exp2(b, haul_sub(b, old, risen)));
        haul_store(b, beside(b, peak, peak, e), risen);
    }
    HAUL_FOR_ELEMENTS (b, e, scores) {
        haul_value *score = cell(b, scores, e);
        haul_store(b, score, haul_fast_exp2(b, haul_sub(b, haul_load(b, score), haul_load(b, beside(b, peak, scores, e)))));
    }
    haul_reduce_rows(b, HAUL_REDUCE_ADD, added, scores);
    HAUL_FOR_ELEMENTS (b, e, total) {
        haul_value *mine = beside(b, total, total, e), *factor = haul_load(b, beside(b, shrink, total, e));
        haul_store(b, mine, haul_fma(b, haul_load(b, mine), factor, haul_load(b, beside(b, added, total, e))));
    }
    HAUL_FOR_ELEMENTS (b, e, sums) {
        haul_value *sum = cell(b, sums, e);
        haul_store(b, sum, haul_mul(b, haul_load(b, sum), haul_load(b, beside(b, shrink, sums, e))));
    }
}

static haul_builder *build(haul_type type, const haul_target *target) {
    haul_builder *b = haul_builder_create("attention");
    haul_value *views[ARRAYS], *tiles[ARRAYS];
    for (int i = Q; i < ARRAYS; i++) {
        views[i] = haul_param_view(b, (const char *[]){"q", "k", "v", "o"}[i], type, 3, i == O ? HAUL_WRITE : HAUL_READ);
        haul_assume_dim(b, views[i], 2, HEAD_SIZE);
        haul_assume_rows_aligned(b, views[i], 16);
        tiles[i] = haul_shared_2d(b, (const char *[]){"queries", "keys", "values", "outputs"}[i], type,
                                  i == K || i == V ? KEYS : ROWS, HEAD_SIZE);
    }
    haul_value *length = haul_convert(b, HAUL_I32, haul_dim(b, views[Q], 1)), *zero = haul_i32(b, 0);
    haul_set_block(b, WARPS * target->warp_size, 1, 1);
    haul_set_grid(b, haul_ceil_div(b, length, haul_i32(b, ROWS)), haul_dim(b, views[Q], 0), NULL);
    haul_value *head = haul_block_id(b, 1), *top = haul_mul(b, haul_block_id(b, 0), haul_i32(b, ROWS));

    haul_value *sums = haul_accumulator(b, "sums", HAUL_F32, ROWS, HEAD_SIZE);
    haul_value *peak = row_vector(b, "peak"), *total = row_vector(b, "total");
    /* Every row sees the first key, so no peak stays at this. */
    HAUL_FOR_ELEMENTS (b, e, peak) haul_store(b, beside(b, peak, peak, e), haul_f32(b, -INFINITY));
    haul_copy_tile(b, tiles[Q], haul_at3(b, views[Q], head, top, zero), NULL);

    haul_value *end = haul_min(b, haul_add(b, top, haul_i32(b, ROWS)), length);
    HAUL_FOR_PIPELINED (b, key, zero, end, haul_i32(b, KEYS), STAGES, HAUL_PIPELINE_SEPARATE_WAITS) {
        haul_value *scores = haul_accumulator(b, "scores", HAUL_F32, ROWS, KEYS);
        haul_copy_tile(b, tiles[K], haul_at3(b, views[K], head, key, zero), NULL);
        haul_mma(b, scores, tiles[Q], haul_transpose(b, tiles[K], 0, 1));
        mask(b, scores, haul_sub(b, top, key));
        weigh(b, scores, peak, total, sums);
        /* Only now must the values have arrived. */
        haul_copy_tile(b, tiles[V], haul_at3(b, views[V], head, key, zero), NULL);
        haul_mma(b, sums, scores, tiles[V]);
    }

    HAUL_FOR_ELEMENTS (b, e, sums) {
        haul_value *sum = cell(b, sums, e);
        haul_store(b, sum, haul_div(b, haul_load(b, sum), haul_load(b, beside(b, total, sums, e))));
    }
    haul_copy_tile(b, tiles[O], sums, NULL);
    haul_copy_tile(b, haul_at3(b, views[O], head, top, zero), tiles[O], NULL);
    return b;
}

/* How many of one row's results agree with a sum in double precision. Rows are counted through all heads. */
static int check_row(const array *a, int64_t row, int64_t length) {
    double sums[HEAD_SIZE] = {0}, total = 0;
    for (int64_t key = row - row % length; key <= row; key++) {
        double score = 0;
        for (int i = 0; i < HEAD_SIZE; i++) score += element(&a[Q], row * HEAD_SIZE + i) * element(&a[K], key * HEAD_SIZE + i);
        double weight = exp(score / sqrt(HEAD_SIZE));
        total += weight;
        for (int i = 0; i < HEAD_SIZE; i++) sums[i] += weight * element(&a[V], key * HEAD_SIZE + i);
    }
    int right = 0;
    for (int i = 0; i < HEAD_SIZE; i++) right += is_right(&a[O], row * HEAD_SIZE + i, sums[i] / total);
    return right;
}

int main(int argc, char **argv) {
    haul_type type = argc > 2 ? haul_type_from_name(argv[2]) : HAUL_F16;
    int64_t length = argc > 3 ? strtol(argv[3], NULL, 10) : 211;
    if (argc > 4 || (type != HAUL_F16 && type != HAUL_BF16) || length < 1 || length > 1 << 20) {
        fprintf(stderr, "usage: attention [DEVICE [f16|bf16 [LENGTH]]], where LENGTH is 1 to 1048576\n");
        return 2;
    }
    haul_device *device;
    const haul_target *target;
    check(haul_device_open(argc > 1 ? argv[1] : NULL, &device, &diag));
    check(haul_target_find(haul_device_get_info(device)->target, &target, &diag));

    /* Large queries make a few keys stand out, so that peaks do rise. */
    const int64_t shape[] = {HEADS, length, HEAD_SIZE};
    array arrays[] = {random_array("q", type, 3, shape, 8), random_array("k", type, 3, shape, 1),
                      random_array("v", type, 3, shape, 1), random_array("o", type, 3, shape, 1000)};
    run(device, build(type, target), arrays, ARRAYS);
    int64_t right = 0;
    for (int64_t row = 0; row < HEADS * length; row++) right += check_row(arrays, row, length);
    return conclude(device, arrays, ARRAYS, right);
}
