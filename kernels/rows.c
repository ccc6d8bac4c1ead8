#include "rows.h"

/* SPARE_BYTES is for what haul adds: the reductions' scratch, mbarriers and alignment. */
enum { SPARE_BYTES = 2048, MAX_CHUNK_BYTES = 16384, BYTES_EACH = 64 };

static int32_t ceil_div(int32_t x, int32_t y) { return (x + y - 1) / y; }

ref_rows ref_rows_plan(haul_builder *b, const ref_problem *problem, const haul_target *target, bool has_weights) {
    int32_t size = (int32_t)haul_type_size(problem->dtype), warp = (int32_t)target->warp_size;
    ref_rows r = {.stages = (uint32_t)problem->values[REF_STAGES], .cols = (int32_t)problem->values[REF_COLS]};
    int64_t room = (target->max_shared_bytes - SPARE_BYTES) / size; /* in elements */
    r.fits = (int64_t)r.cols * (r.stages + has_weights) <= room && r.cols <= REF_MOST_HELD * (int64_t)target->max_threads;
    r.chunk = r.fits ? r.cols : MAX_CHUNK_BYTES / size;
    while (!r.fits && (int64_t)r.chunk * r.stages * (1 + has_weights) > room) r.chunk /= 2;

    r.threads = warp * ceil_div(r.chunk * size, warp * BYTES_EACH);
    if (r.threads > (int32_t)target->max_threads) r.threads = (int32_t)target->max_threads;
    r.lanes = (int32_t)ref_row_alignment(problem->dtype, r.cols) / size;
    r.pieces = ceil_div(r.chunk, r.threads * r.lanes);
    haul_set_block(b, (uint32_t)r.threads, 1, 1);

    ref_share whole;
    ref_split rows = {problem->values[REF_ROWS], r.fits ? problem->values[REF_TILES] : 1};
    ref_split_grid(b, (ref_split){1, 1}, rows, &whole, &r.share);
    return r;
}

haul_value *ref_if_piece(haul_builder *b, const ref_rows *r, haul_value *at, int32_t piece) {
    haul_value *mine = haul_mul(b, haul_thread_id(b, 0), haul_i32(b, r->lanes));
    haul_value *index = haul_add(b, mine, haul_i32(b, piece * r->threads * r->lanes));
    bool is_certain = r->cols % r->chunk == 0 && (piece + 1) * r->threads * r->lanes <= r->chunk;
    haul_if(b, is_certain ? haul_bool(b, 1) : haul_lt(b, haul_add(b, at, index), haul_i32(b, r->cols)));
    return index;
}

haul_value *ref_across(haul_builder *b, haul_value *(*combine)(haul_builder *, haul_value *, haul_value *), haul_value *run) {
    uint32_t lanes = haul_type_lanes(haul_value_type(run));
    haul_value *result = lanes > 1 ? haul_extract(b, run, 0) : run;
    for (uint32_t lane = 1; lane < lanes; lane++) result = combine(b, result, haul_extract(b, run, lane));
    return result;
}
