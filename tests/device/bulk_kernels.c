#include "device/bulk_kernels.h"

static haul_value *aligned_floats(haul_builder *b, const char *name, uint32_t rank, haul_access access) {
    haul_value *view = haul_param_view(b, name, HAUL_F32, rank, access);
    haul_assume_rows_aligned(b, view, 16);
    return view;
}

haul_builder *load_one_run(int32_t count) {
    haul_builder *b = engine_builder("load_one_run");
    haul_set_grid(b, haul_i32(b, 1), NULL, NULL);
    haul_value *x = aligned_floats(b, "x", 1, HAUL_READ), *run = haul_shared_1d(b, "run", HAUL_F32, count);
    haul_value *full = origin_of(b, ready_mbarriers(b, "full", 1, 1));
    HAUL_IF (b, is_leader(b)) {
        haul_mbarrier_arrive(b, full, haul_i32(b, count * (int32_t)sizeof(float)));
        haul_bulk_load(b, origin_of(b, run), origin_of(b, x), haul_i32(b, count), full, NULL, NULL, 0);
    }
    haul_mbarrier_wait(b, full, haul_i32(b, 0));
    drain_tile(b, haul_param_view(b, "y", HAUL_F32, 1, HAUL_WRITE), run, (const int64_t[]){count});
    return b;
}

haul_builder *move_rows(uint32_t hint) {
    haul_builder *b = engine_builder("move_rows");
    haul_value *x = aligned_floats(b, "x", 2, HAUL_READ), *y = aligned_floats(b, "y", 2, HAUL_WRITE);
    haul_value *enabled = haul_param_view(b, "enabled", HAUL_BOOL, 1, HAUL_READ), *count = haul_dim(b, x, 1);
    haul_set_grid(b, haul_dim(b, x, 0), NULL, NULL);
    haul_value *row = origin_of(b, haul_shared_dynamic(b, "row", HAUL_F32, count)), *block = haul_block_id(b, 0);
    haul_value *full = origin_of(b, ready_mbarriers(b, "full", 1, 1)), *from = origin_of(b, haul_row(b, x, block));

    /* The leader arrives whether or not it loads, so the wait ends either way. */
    HAUL_IF (b, is_leader(b)) {
        haul_value *moves = haul_load(b, haul_at1(b, enabled, block));
        haul_bulk_prefetch(b, from, count, moves, hint);
        haul_bulk_load(b, row, from, count, full, moves, NULL, HAUL_BULK_EXPECT | hint);
        haul_mbarrier_wait_state(b, full, haul_mbarrier_arrive(b, full, NULL));
        haul_value *token = haul_bulk_store(b, origin_of(b, haul_row(b, y, block)), row, count, moves, hint);
        haul_wait_read(b, &token, 1);
    }
    return b;
}

haul_builder *share_rows_in_pairs(bool by_tensor, bool sets_cluster) {
    enum { HALF = PAIR_ROW / 2, BOTH_BLOCKS = 3 };
    haul_builder *b = engine_builder("share_rows_in_pairs");
    if (sets_cluster) haul_set_cluster(b, 2, 1, 1);
    haul_value *x = by_tensor ? haul_param_tensor_map(b, "x", HAUL_F32, 2, HAUL_READ, (const int64_t[]){1, HALF}, NULL)
                              : aligned_floats(b, "x", 2, HAUL_READ);
    haul_value *y = haul_row(b, haul_param_view(b, "y", HAUL_F32, 3, HAUL_WRITE), haul_block_id(b, 0));
    haul_value *halves = haul_shared_2d(b, "halves", HAUL_F32, 2, HALF), *rank = haul_cluster_rank(b);
    haul_value *full = origin_of(b, ready_mbarriers(b, "full", 1, 1)), *empty = origin_of(b, ready_mbarriers(b, "empty", 1, 2));
    HAUL_IF (b, is_leader(b)) haul_fence_mbarrier_init(b);
    haul_cluster_barrier(b);

    haul_value *first_row = haul_mul(b, haul_div(b, haul_block_id(b, 0), haul_cluster_size(b)), haul_i32(b, PAIR_TRIPS));
    HAUL_FOR (b, trip, haul_i32(b, 0), haul_i32(b, PAIR_TRIPS), haul_i32(b, 1)) {
        HAUL_IF (b, is_leader(b)) {
            haul_value *to = origin_of(b, haul_row(b, halves, rank)), *both = haul_i32(b, BOTH_BLOCKS);
            haul_value *from = haul_at2(b, x, haul_add(b, first_row, trip), haul_mul(b, rank, haul_i32(b, HALF)));
            haul_mbarrier_wait(b, empty, haul_add(b, trip, haul_i32(b, 1)));
            haul_mbarrier_arrive(b, full, haul_i32(b, PAIR_ROW * sizeof(float)));
            if (by_tensor) haul_tensor_load(b, to, from, full, NULL, both, 0);
            else haul_bulk_load(b, to, from, haul_i32(b, HALF), full, NULL, both, 0);
        }
        haul_mbarrier_wait(b, full, trip);
        drain_tile(b, haul_row(b, y, trip), halves, (const int64_t[]){2, HALF});
        haul_fence_proxy(b);
        haul_barrier(b);
        HAUL_IF (b, haul_lt(b, haul_thread_id(b, 0), haul_i32(b, 2))) haul_mbarrier_arrive_remote(b, empty, haul_thread_id(b, 0));
    }
    /* A block must outlive the last arrival on its mbarrier. */
    haul_cluster_barrier(b);
    return b;
}

haul_builder *reverse_after_cp_async(void) {
    enum { ROW = 4 * THREADS };
    haul_builder *b = engine_builder("reverse_after_cp_async");
    haul_set_grid(b, haul_i32(b, 1), NULL, NULL);
    haul_value *x = aligned_floats(b, "x", 2, HAUL_READ), *y = haul_param_view(b, "y", HAUL_F32, 2, HAUL_WRITE);
    haul_value *row = haul_shared_1d(b, "row", HAUL_F32, ROW), *full = origin_of(b, ready_mbarriers(b, "full", 1, THREADS));
    haul_value *first = haul_mul(b, haul_thread_id(b, 0), haul_i32(b, 4));
    HAUL_FOR (b, r, haul_i64(b, 0), haul_dim(b, x, 0), haul_i64(b, 1)) {
        haul_copy_async(b, haul_at1(b, row, first), haul_at2(b, x, r, first), 4, 0);
        haul_mbarrier_arrive_after_copies(b, full);
        haul_mbarrier_wait(b, full, r);
        HAUL_FOR (b, i, haul_thread_id(b, 0), haul_i32(b, ROW), haul_i32(b, THREADS)) {
            haul_value *element = haul_load(b, haul_at1(b, row, haul_sub(b, haul_i32(b, ROW - 1), i)));
            haul_store(b, haul_at2(b, y, r, i), element);
        }
        haul_barrier(b);
    }
    return b;
}

haul_builder *add_through_typed_views(void) {
    haul_builder *b = engine_builder("add_through_typed_views");
    haul_set_grid(b, haul_i32(b, 1), NULL, NULL);
    haul_value *bytes = haul_param_view(b, "bytes", HAUL_U8, 1, HAUL_READ),
               *words = haul_param_view(b, "words", HAUL_U32, 1, HAUL_READ);
    haul_value *y = haul_param_view(b, "y", HAUL_U32, 1, HAUL_WRITE), *n = haul_dim(b, y, 0);
    haul_value *pool = haul_shared_dynamic(b, "pool", HAUL_U32, haul_add(b, n, haul_ceil_div(b, n, haul_i64(b, 4))));
    haul_value *shared_words = haul_slice(b, pool, 0, haul_i64(b, 0), n);
    haul_value *shared_bytes = haul_reinterpret(b, haul_slice(b, pool, 0, n, haul_ceil_div(b, n, haul_i64(b, 4))), HAUL_U8);
    HAUL_FOR (b, i, haul_thread_id(b, 0), n, haul_i32(b, THREADS)) {
        haul_store(b, haul_at1(b, shared_words, i), haul_load(b, haul_at1(b, words, i)));
        haul_store(b, haul_at1(b, shared_bytes, i), haul_load(b, haul_at1(b, bytes, i)));
    }
    haul_barrier(b);
    HAUL_FOR (b, i, haul_thread_id(b, 0), n, haul_i32(b, THREADS)) {
        haul_value *mirrored = haul_sub(b, haul_sub(b, n, i), haul_i64(b, 1));
        haul_value *word = haul_load(b, haul_at1(b, shared_words, mirrored));
        haul_store(b, haul_at1(b, y, i), haul_add(b, word, haul_load(b, haul_at1(b, shared_bytes, mirrored))));
    }
    return b;
}
