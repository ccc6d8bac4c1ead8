/* stream: y = x through a ring in shared memory, written at thread level.
 *
 * Each block moves a span of several tiles, and each thread 16 bytes of every tile. A thread reads only what it copied itself, so
 * there is no barrier. Every trip issues one copy, even past the end of the span, so that the wait can leave all the others in
 * flight. The trips whose copy is whole have a loop of their own, with no edge tests. */
#include "kernels.h"

enum { N, STAGES, THREADS, TILES };
enum { PIECE_BYTES = 16, MAX_STAGES = 16 };

typedef struct ring {
    int32_t stages, lanes, tile;  /* elements: `lanes` for a thread, `tile` for the block */
    haul_value *x, *y, *length;   /* the block's span */
    haul_value *slots, *mine;     /* the ring, and where this thread's piece lies in a tile */
    haul_var *oldest;             /* the slot that was filled first */
    haul_var *copies[MAX_STAGES]; /* the tokens, oldest first */
} ring;

static haul_value *fetch(haul_builder *b, const ring *r, haul_value *to, haul_value *at, bool whole) {
    haul_value *from = haul_at1(b, r->x, at);
    if (whole) return haul_copy_async(b, to, from, r->lanes, HAUL_COPY_BYPASS_L1);
    return haul_copy_async_masked(b, to, from, r->lanes, haul_sub(b, r->length, at), HAUL_COPY_BYPASS_L1 | HAUL_COPY_ZERO_FILL);
}

static void deliver(haul_builder *b, const ring *r, haul_value *slot, haul_value *at, bool whole) {
    haul_value *rest = haul_sub(b, r->length, at);
    if (!whole) haul_if(b, haul_ge(b, rest, haul_i32(b, r->lanes)));
    haul_store(b, haul_at1(b, r->y, at), haul_load_vector(b, haul_at2(b, r->slots, slot, r->mine), r->lanes));
    if (whole) return;
    haul_else(b);
    HAUL_FOR (b, i, haul_i32(b, 0), rest, haul_i32(b, 1)) {
        haul_value *element = haul_load(b, haul_at2(b, r->slots, slot, haul_add(b, r->mine, i)));
        haul_store(b, haul_at1(b, r->y, haul_add(b, at, i)), element);
    }
    haul_end(b);
}

/* For each tile that starts in [begin, end): wait for the oldest slot, empty it, and refill it. */
static void turn(haul_builder *b, const ring *r, haul_value *begin, haul_value *end, bool whole) {
    HAUL_FOR (b, start, begin, end, haul_i32(b, r->tile)) {
        haul_value *slot = haul_get(b, r->oldest), *copy = haul_get(b, r->copies[0]), *at = haul_add(b, start, r->mine);
        haul_wait(b, &copy, 1);
        deliver(b, r, slot, at, whole);
        copy = fetch(b, r, haul_at2(b, r->slots, slot, r->mine), haul_add(b, at, haul_i32(b, r->stages * r->tile)), whole);

        for (int s = 0; s < r->stages; s++) haul_set(b, r->copies[s], s + 1 < r->stages ? haul_get(b, r->copies[s + 1]) : copy);
        haul_value *wraps = haul_eq(b, slot, haul_i32(b, r->stages - 1));
        haul_set(b, r->oldest, haul_select(b, wraps, haul_i32(b, 0), haul_add(b, slot, haul_i32(b, 1))));
    }
}

static void build(haul_builder *b, const ref_problem *problem, const haul_target *target) {
    (void)target;
    ring r = {.stages = (int32_t)problem->values[STAGES], .lanes = PIECE_BYTES / haul_type_size(problem->dtype)};
    r.tile = r.lanes * (int32_t)problem->values[THREADS];
    haul_value *x = haul_param_view(b, "x", problem->dtype, 1, HAUL_READ);
    haul_value *y = haul_param_view(b, "y", problem->dtype, 1, HAUL_WRITE);
    haul_assume_rows_aligned(b, x, PIECE_BYTES);
    haul_assume_rows_aligned(b, y, PIECE_BYTES);
    haul_value *n = haul_dim(b, x, 0), *span = haul_i64(b, r.tile * problem->values[TILES]);
    haul_require(b, haul_eq(b, haul_dim(b, y, 0), n), "y must be as long as x");
    haul_set_block(b, (uint32_t)problem->values[THREADS], 1, 1);
    haul_set_grid(b, haul_ceil_div(b, n, span), NULL, NULL);

    haul_value *first = haul_mul(b, haul_convert(b, HAUL_I64, haul_block_id(b, 0)), span);
    r.length = haul_convert(b, HAUL_I32, haul_min(b, haul_sub(b, n, first), span));
    r.x = haul_slice(b, x, 0, first, r.length);
    r.y = haul_slice(b, y, 0, first, r.length);
    r.slots = haul_shared_2d(b, "ring", problem->dtype, r.stages, r.tile);
    r.mine = haul_mul(b, haul_thread_id(b, 0), haul_i32(b, r.lanes));
    r.oldest = haul_var_create(b, "oldest", haul_i32(b, 0));
    for (int s = 0; s < r.stages; s++) {
        haul_value *to = haul_at2(b, r.slots, haul_i32(b, s), r.mine);
        r.copies[s] = haul_var_create(b, "copy", fetch(b, &r, to, haul_add(b, r.mine, haul_i32(b, s * r.tile)), false));
    }

    haul_value *steady_trips = haul_sub(b, haul_div(b, r.length, haul_i32(b, r.tile)), haul_i32(b, r.stages));
    haul_value *edge = haul_mul(b, haul_max(b, steady_trips, haul_i32(b, 0)), haul_i32(b, r.tile));
    turn(b, &r, haul_i32(b, 0), edge, true);
    turn(b, &r, edge, r.length, false);

    /* The last copies only write zeros, but they must land while the block still owns its shared memory. */
    haul_value *newest = haul_get(b, r.copies[r.stages - 1]);
    haul_wait(b, &newest, 1);
}

const ref_kernel ref_stream = {
    .name = "stream",
    .summary = "y = x, through a ring of asynchronous copies",
    .settings = {[N] = {"n", 1000003, 4355, 0, INT64_C(1) << 40, "elements"},
                 [STAGES] = {"stages", 3, 3, 1, MAX_STAGES, "slots in the ring"},
                 [THREADS] = {"threads", 256, 128, 1, 1024, "threads in a block"},
                 [TILES] = {"tiles", 16, 7, 1, 4096, "tiles that a block moves"}},
    .arguments = {{"x", HAUL_READ, 1, {N}}, {"y", HAUL_WRITE, 1, {N}}},
    .dtype = HAUL_F32,
    .dtypes = REF_ANY_DTYPE,
    .build = build,
    .reference = ref_copy,
};
