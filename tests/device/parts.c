#include "device/parts.h"

#include <stdbool.h>

haul_builder *engine_builder(const char *name) {
    haul_builder *b = haul_builder_create(name);
    haul_set_block(b, THREADS, 1, 1);
    return b;
}

haul_value *is_leader(haul_builder *b) { return haul_eq(b, haul_thread_id(b, 0), haul_i32(b, 0)); }

haul_value *ready_mbarriers(haul_builder *b, const char *name, int count, int arrivals) {
    haul_value *mbarriers = haul_mbarriers(b, name, count);
    HAUL_IF (b, is_leader(b)) {
        for (int i = 0; i < count; i++) haul_mbarrier_init(b, haul_at1(b, mbarriers, haul_i32(b, i)), haul_i32(b, arrivals));
        haul_fence_proxy(b);
    }
    haul_barrier(b);
    return mbarriers;
}

haul_value *origin_of(haul_builder *b, haul_value *view) {
    haul_value *zero = haul_i32(b, 0), *indices[HAUL_MAX_RANK] = {zero, zero, zero, zero, zero};
    return haul_at(b, view, indices, haul_value_rank(view));
}

static void move_tile(haul_builder *b, haul_value *tile, const int64_t *shape, haul_value *flat, bool fills) {
    uint32_t rank = haul_value_rank(tile);
    int32_t count = 1;
    for (uint32_t dim = 0; dim < rank; dim++) count *= (int32_t)shape[dim];
    HAUL_FOR (b, i, haul_thread_id(b, 0), haul_i32(b, count), haul_i32(b, THREADS)) {
        haul_value *indices[HAUL_MAX_RANK], *rest = i;
        for (uint32_t dim = rank; dim-- > 0;) {
            indices[dim] = haul_rem(b, rest, haul_i32(b, (int32_t)shape[dim]));
            rest = haul_div(b, rest, haul_i32(b, (int32_t)shape[dim]));
        }
        haul_value *in_tile = haul_at(b, tile, indices, rank), *in_flat = haul_at1(b, flat, i);
        haul_store(b, fills ? in_tile : in_flat, haul_load(b, fills ? in_flat : in_tile));
    }
}

void drain_tile(haul_builder *b, haul_value *flat, haul_value *tile, const int64_t *shape) {
    move_tile(b, tile, shape, flat, false);
}

void fill_tile(haul_builder *b, haul_value *tile, const int64_t *shape, haul_value *flat) {
    move_tile(b, tile, shape, flat, true);
    haul_fence_proxy(b);
    haul_barrier(b);
}

void wait_for(haul_builder *b, haul_value *token) { haul_wait(b, &token, 1); }
