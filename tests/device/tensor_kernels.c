#include "device/tensor_kernels.h"

#include <stdbool.h>
#include <stdio.h>

box_case box_case_at(int index) {
    static const haul_type types[][4] = {{HAUL_U8, HAUL_I16, HAUL_I32, HAUL_I64},
                                         {HAUL_F8E4M3, HAUL_F16, HAUL_F32, HAUL_F64},
                                         {HAUL_I8, HAUL_BF16, HAUL_U32, HAUL_U64}};
    /* Outermost first. The rows of each rank's box are more than one period of any swizzle. */
    static const int64_t outer_sides[HAUL_MAX_RANK][HAUL_MAX_RANK - 1] = {{0}, {19}, {3, 7}, {2, 3, 5}, {2, 2, 3, 3}};
    int rank = 1 + index / 16, size_step = index / 4 % 4, swizzle_step = index % 4;
    box_case c = {.rank = rank, .element = types[(rank + swizzle_step) % 3][size_step], .tile_elements = 1};
    bool is_float = c.element >= HAUL_F16 && c.element <= HAUL_F64;
    c.options = (haul_tensor_map_options){.size = sizeof c.options,
                                          .swizzle = swizzle_step ? 16U << swizzle_step : 0,
                                          .fill_nan = is_float && rank % 2 == 0,
                                          .l2_promotion = index % 5 < 3 ? 64U << index % 5 : 0};
    for (int dim = 0; dim < rank - 1; dim++) c.box[dim] = outer_sides[rank - 1][dim];
    c.box[rank - 1] = (c.options.swizzle ? c.options.swizzle : 48) >> size_step;
    if (rank > 1 && (size_step + swizzle_step) % 3 == 0) c.options.element_strides[size_step % (rank - 1)] = 2 + swizzle_step % 2;
    for (int dim = 0; dim < rank; dim++) {
        uint32_t *step = &c.options.element_strides[dim];
        *step += !*step;
        c.tile[dim] = (c.box[dim] + *step - 1) / *step;
        c.tile_elements *= c.tile[dim];
    }
    (void)snprintf(c.name, sizeof c.name, "rank%d_%s_swizzle%u", rank, haul_type_name(c.element), c.options.swizzle);
    return c;
}

static haul_value *box_from_table(haul_builder *b, haul_value *map, const char *table_name) {
    haul_value *table = haul_param_view(b, table_name, HAUL_I32, 2, HAUL_READ), *corner[HAUL_MAX_RANK];
    uint32_t rank = haul_value_rank(map);
    for (uint32_t dim = 0; dim < rank; dim++)
        corner[dim] = haul_load(b, haul_at2(b, table, haul_block_id(b, 0), haul_i32(b, (int32_t)dim)));
    return haul_at(b, map, corner, rank);
}

static haul_value *own_row(haul_builder *b, const char *name, haul_type element, haul_access access) {
    return haul_row(b, haul_param_view(b, name, element, 2, access), haul_block_id(b, 0));
}

/* The leader loads a box into `tile`, and the whole block waits for it. */
static void load_box(haul_builder *b, haul_value *tile, haul_value *box, uint32_t flags) {
    haul_value *full = origin_of(b, ready_mbarriers(b, "full", 1, 1));
    haul_tensor_load(b, origin_of(b, tile), box, full, is_leader(b), NULL, HAUL_BULK_ARRIVE | flags);
    haul_mbarrier_wait(b, full, haul_i32(b, 0));
}

haul_builder *move_boxes(const box_case *c) {
    haul_builder *b = engine_builder(c->name);
    haul_value *x = haul_param_tensor_map(b, "x", c->element, c->rank, HAUL_READ, c->box, &c->options);
    haul_value *y = haul_param_tensor_map(b, "y", c->element, c->rank, HAUL_WRITE, c->box, &c->options);
    uint32_t hint = c->rank == 2 ? HAUL_BULK_EVICT_FIRST : c->rank == 3 ? HAUL_BULK_EVICT_LAST : 0;

    haul_value *in = haul_shared(b, "in", c->element, c->rank, c->tile), *source = box_from_table(b, x, "load_corners");
    haul_tensor_prefetch(b, source, is_leader(b), hint);
    load_box(b, in, source, hint);
    drain_tile(b, own_row(b, "loaded", c->element, HAUL_WRITE), in, c->tile);

    haul_value *out = haul_shared(b, "out", c->element, c->rank, c->tile), *destination = box_from_table(b, y, "store_corners");
    fill_tile(b, out, c->tile, own_row(b, "stored", c->element, HAUL_READ));
    wait_for(b, haul_tensor_store(b, destination, origin_of(b, out), is_leader(b), hint));
    return b;
}

reduction_case reduction_case_at(int index) {
    static const haul_type types[] = {HAUL_I32, HAUL_U32, HAUL_U64, HAUL_I64, HAUL_F16, HAUL_BF16};
    enum { BITWISE = 9, INTEGERS = 3, TYPES = 6 };
    if (index < BITWISE) return (reduction_case){HAUL_ATOMIC_AND + index / INTEGERS, types[index % INTEGERS]};
    reduction_case c = {HAUL_ATOMIC_ADD + (index - BITWISE) / TYPES, types[(index - BITWISE) % TYPES]};
    if (c.op == HAUL_ATOMIC_ADD && c.element == HAUL_I64) c.element = HAUL_F32;
    return c;
}

haul_builder *reduce_boxes(reduction_case c) {
    static const int64_t shape[] = {REDUCED_ROWS, REDUCED_COLUMNS};
    char name[32];
    (void)snprintf(name, sizeof name, "reduce%u_%s", c.op, haul_type_name(c.element));
    haul_builder *b = engine_builder(name);
    haul_value *y = haul_param_tensor_map(b, "y", c.element, 2, HAUL_READ_WRITE, shape, NULL);
    haul_value *tile = haul_shared(b, "tile", c.element, 2, shape);
    fill_tile(b, tile, shape, own_row(b, "terms", c.element, HAUL_READ));
    wait_for(b, haul_tensor_reduce(b, c.op, origin_of(b, y), origin_of(b, tile), is_leader(b), 0));
    return b;
}

haul_builder *store_one_box(void) {
    static const int64_t shape[] = {LONE_ROWS, LONE_COLUMNS};
    haul_builder *b = engine_builder("store_one_box");
    haul_set_grid(b, haul_i32(b, 1), NULL, NULL);
    haul_value *y = haul_param_tensor_map(b, "y", HAUL_F32, 2, HAUL_WRITE, shape, NULL);
    haul_value *tile = haul_shared(b, "tile", HAUL_F32, 2, shape), *enabled = haul_param(b, "enabled", HAUL_BOOL);
    fill_tile(b, tile, shape, haul_param_view(b, "x", HAUL_F32, 1, HAUL_READ));
    haul_tensor_store(b, origin_of(b, y), origin_of(b, tile), haul_and(b, is_leader(b), enabled), 0);
    haul_commit_stores(b, NULL, 0);
    haul_wait_store_groups(b, 0);
    return b;
}

haul_builder *ring_of_small_slots(void) {
    static const int64_t slot_shape[] = {SLOT_HALVES};
    haul_builder *b = engine_builder("ring_of_small_slots");
    haul_set_grid(b, haul_i32(b, 1), NULL, NULL);
    haul_value *x = haul_param_tensor_map(b, "x", HAUL_F16, 1, HAUL_READ, slot_shape, NULL);
    haul_value *y = haul_param_view(b, "y", HAUL_F16, 2, HAUL_WRITE);
    haul_value *ring = haul_shared_2d(b, "ring", HAUL_F16, SMALL_SLOTS, SLOT_HALVES), *slots = haul_i32(b, SMALL_SLOTS);
    haul_value *full = ready_mbarriers(b, "full", SMALL_SLOTS, 1);
    haul_value *trips = haul_convert(b, HAUL_I32, haul_dim(b, y, 0));

    /* Trip t loads piece t, and drains the piece that was loaded SMALL_SLOTS - 1 trips before. */
    HAUL_FOR (b, t, haul_i32(b, 0), haul_add(b, trips, haul_i32(b, SMALL_SLOTS - 1)), haul_i32(b, 1)) {
        haul_value *slot = haul_rem(b, t, slots), *box = haul_at1(b, x, haul_mul(b, t, haul_i32(b, SLOT_HALVES)));
        haul_value *loads = haul_and(b, is_leader(b), haul_lt(b, t, trips));
        haul_tensor_load(b, origin_of(b, haul_row(b, ring, slot)), box, haul_at1(b, full, slot), loads, NULL, HAUL_BULK_ARRIVE);
        haul_value *piece = haul_sub(b, t, haul_i32(b, SMALL_SLOTS - 1));
        HAUL_IF (b, haul_ge(b, piece, haul_i32(b, 0))) {
            haul_value *oldest = haul_rem(b, piece, slots);
            haul_mbarrier_wait(b, haul_at1(b, full, oldest), haul_div(b, piece, slots));
            drain_tile(b, haul_row(b, y, piece), haul_row(b, ring, oldest), slot_shape);
        }
        haul_fence_proxy(b);
        haul_barrier(b);
    }
    return b;
}

haul_builder *swap_first_box(uint32_t fill_nan) {
    static const int64_t shape[] = {SWAPPED_ROWS, SWAPPED_COLUMNS};
    haul_builder *b = engine_builder("swap_first_box");
    haul_set_grid(b, haul_i32(b, 1), NULL, NULL);
    haul_tensor_map_options options = {.size = sizeof options, .fill_nan = fill_nan};
    haul_value *box = origin_of(b, haul_param_tensor_map(b, "x", HAUL_F32, 2, HAUL_READ_WRITE, shape, &options));
    haul_value *tile = haul_shared(b, "tile", HAUL_F32, 2, shape);
    load_box(b, tile, box, 0);
    drain_tile(b, haul_param_view(b, "loaded", HAUL_F32, 1, HAUL_WRITE), tile, shape);
    fill_tile(b, tile, shape, haul_param_view(b, "stored", HAUL_F32, 1, HAUL_READ));
    wait_for(b, haul_tensor_store(b, box, origin_of(b, tile), is_leader(b), 0));
    return b;
}
