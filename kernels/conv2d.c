/* The row of conv2d, and its reference. The kernel is conv2d.haul. */
#include "kernels.h"

#include <math.h>
#include <stdlib.h>

REF_EMBED(conv2d);

enum { N, H, W, C, K, R, S, STRIDE, PAD, DILATION, STAGES, TILE_M, TILE_N, TILE_K, THREADS, PERSISTENT, BLOCKS };
enum { P = REF_DERIVED, Q };
enum { IMAGES, FILTERS, RESULT };
enum { MOST_EXTENT = 1 << 30, MOST_TAPS = 1 << 14 };

static int64_t places(const int64_t *is, int64_t extent, int64_t taps) {
    int64_t room = extent + 2 * is[PAD] - is[DILATION] * (taps - 1) - 1;
    return room < 0 ? 0 : room / is[STRIDE] + 1;
}

static int64_t rows_of(const ref_problem *problem) { return places(problem->values, problem->values[H], problem->values[R]); }
static int64_t columns_of(const ref_problem *problem) { return places(problem->values, problem->values[W], problem->values[S]); }

static float *as_floats(const ref_problem *problem, const void *array, int64_t count) {
    float *floats = calloc((size_t)count + 1, sizeof *floats);
    for (int64_t i = 0; floats && i < count; i++) floats[i] = (float)ref_get(problem->dtype, array, i);
    return floats;
}

static double correlate(const int64_t *is, const float *image, const float *filter, int64_t p, int64_t q) {
    double sum = 0;
    for (int64_t r = 0; r < is[R]; r++)
        for (int64_t s = 0; s < is[S]; s++) {
            int64_t h = p * is[STRIDE] - is[PAD] + r * is[DILATION], w = q * is[STRIDE] - is[PAD] + s * is[DILATION];
            if (h < 0 || h >= is[H] || w < 0 || w >= is[W]) continue;
            for (int64_t c = 0; c < is[C]; c++)
                sum += (double)image[(h * is[W] + w) * is[C] + c] * filter[(r * is[S] + s) * is[C] + c];
        }
    return sum;
}

/* If the host has no memory for the inputs as floats, the results are NaN, so that no comparison passes. */
static void reference(const ref_problem *problem, void *const *arrays) {
    const int64_t *is = problem->values;
    int64_t rows = rows_of(problem), columns = columns_of(problem), image = is[H] * is[W] * is[C], filter = is[R] * is[S] * is[C];
    float *x = as_floats(problem, arrays[IMAGES], is[N] * image), *w = as_floats(problem, arrays[FILTERS], is[K] * filter);
    for (int64_t pixel = 0; pixel < is[N] * rows * columns; pixel++)
        for (int64_t k = 0; k < is[K]; k++)
            ref_put(problem->dtype, arrays[RESULT], pixel * is[K] + k,
                    x && w ? correlate(is, x + pixel / columns / rows * image, w + k * filter, pixel / columns % rows,
                                       pixel % columns)
                           : NAN);
    free(x);
    free(w);
}

/* A unit in the last place, and what f32 sums of terms below 1 lose on the way. */
static double tolerance(const ref_problem *problem) {
    const int64_t *is = problem->values;
    return (problem->dtype == HAUL_F16 ? 0x1p-10 : 0x1p-7) + (double)is[R] * (double)is[S] * (double)is[C] * 0x1p-22;
}

/* The least power of two from `least` to `most` that covers an extent, or else `most`. */
static int64_t covering(int64_t extent, int64_t least, int64_t most) {
    while (least < extent && least < most) least *= 2;
    return least;
}

/* Few filters leave room for more pixels. Channels that are not aligned come in narrow pieces, of which a thread can keep few. */
static void suit(ref_problem *problem, const haul_target *target) {
    enum { ROOM = 64 << 10 };
    const int64_t *is = problem->values;
    bool is_aligned = is[C] % 8 == 0, has_groups = ref_multiplies_in_groups(target);
    ref_prefer(problem, TILE_K, covering(is[C], 16, !is_aligned ? 16 : has_groups ? 64 : 32));
    ref_prefer(problem, TILE_N, covering(is[K], 64, !is_aligned ? 64 : has_groups ? 256 : 128));
    ref_prefer(problem, TILE_M, has_groups && is_aligned && is[TILE_N] <= 128 ? 256 : 128);
    ref_prefer(problem, STAGES, has_groups || (is[TILE_N] <= 64 && target->max_shared_bytes > ROOM) ? 4 : 3);
    ref_prefer(problem, THREADS, 256);
    ref_prefer(problem, PERSISTENT, has_groups);
    /* Left to itself, ptxas spills to fit two blocks that have a producer warp, and takes a few registers too many for two that
     * have none. */
    bool is_light = is_aligned && is[THREADS] == 256 && is[TILE_M] <= 128 && is[TILE_N] <= 128 && is[TILE_K] <= 32;
    if (target->engines & HAUL_ENGINE_TENSOR) ref_prefer(problem, BLOCKS, !has_groups);
    else ref_prefer(problem, BLOCKS, target->engines & HAUL_ENGINE_CP_ASYNC && is_light ? 2 : 0);
}

const ref_kernel ref_conv2d = {
    .name = "conv2d",
    .summary = "y = the cross-correlation of the images x with the filters w",
    .settings = {[N] = {"n", 4, 2, 0, MOST_EXTENT, "images"},
                 [H] = {"h", 28, 7, 0, MOST_EXTENT, "rows of an image"},
                 [W] = {"w", 28, 6, 0, MOST_EXTENT, "columns of an image"},
                 [C] = {"c", 64, 40, 1, MOST_EXTENT, "channels of an image"},
                 [K] = {"k", 256, 72, 0, MOST_EXTENT, "filters"},
                 [R] = {"r", 3, 3, 1, MOST_TAPS, "rows of a filter"},
                 [S] = {"s", 3, 2, 1, MOST_TAPS, "columns of a filter"},
                 [STRIDE] = {"stride", 1, 1, 1, MOST_TAPS, "pixels from one window to the next"},
                 [PAD] = {"pad", 0, 1, 0, MOST_TAPS, "pixels of zeros on each side of an image"},
                 [DILATION] = {"dilation", 1, 1, 1, MOST_TAPS, "pixels from one tap to the next"},
                 [STAGES] = {"stages", REF_BEST, 3, REF_BEST, 16, "slots in each ring; -1, here and below, suits the chip"},
                 [TILE_M] = {"tile_m", REF_BEST, 64, REF_BEST, 1024, "pixels of y that a block computes at a time"},
                 [TILE_N] = {"tile_n", REF_BEST, 64, REF_BEST, 1024, "filters, likewise"},
                 [TILE_K] = {"tile_k", REF_BEST, 32, REF_BEST, 1024, "the channels of one trip"},
                 [THREADS] = {"threads", REF_BEST, 128, REF_BEST, 1024, "threads in a block, not counting a producer"},
                 [PERSISTENT] = {"persistent", REF_BEST, REF_BEST, REF_BEST, 1, "1 for only as many blocks as can be resident"},
                 [BLOCKS] = {"blocks", REF_BEST, REF_BEST, REF_BEST, 32, "that must fit a multiprocessor; 0 leaves that open"}},
    .meanings = REF_BIT(STRIDE) | REF_BIT(PAD) | REF_BIT(DILATION),
    .derived = {{"p", rows_of}, {"q", columns_of}},
    .arguments = {[IMAGES] = {"x", HAUL_READ, 4, .extents = {N, H, W, C}},
                  [FILTERS] = {"w", HAUL_READ, 4, .extents = {K, R, S, C}},
                  [RESULT] = {"y", HAUL_WRITE, 4, .extents = {N, P, Q, K}}},
    .dtype = HAUL_F16,
    .dtypes = REF_HALF_DTYPES,
    .suit = suit,
    .launches = {{REF_TEXT(conv2d), REF_BIT(IMAGES) | REF_BIT(FILTERS), REF_BIT(RESULT), NULL}},
    .reference = reference,
    .tolerance = tolerance,
};
