/* Negates a matrix with Hopper's tensor engine (TMA), at thread level: one thread loads a box, all work on it, and one stores it.
 * haul encodes the tensor maps from ordinary views, and the engine fills and clips the edges.   tensor_copy [DEVICE] */
#include "host.h"

enum { ROWS = 100, COLUMNS = 200, BOX_ROWS = 32, BOX_COLUMNS = 64 };

static haul_builder *build(void) {
    haul_builder *b = haul_builder_create("negate");
    const int64_t box[] = {BOX_ROWS, BOX_COLUMNS};
    haul_tensor_map_options swizzled = {.size = sizeof swizzled, .swizzle = HAUL_SWIZZLE_128};
    haul_value *x = haul_param_tensor_map(b, "x", HAUL_F16, 2, HAUL_READ, box, &swizzled);
    haul_value *y = haul_param_tensor_map(b, "y", HAUL_F16, 2, HAUL_WRITE, box, &swizzled);
    haul_value *height = haul_i32(b, BOX_ROWS), *width = haul_i32(b, BOX_COLUMNS), *zero = haul_i32(b, 0);
    haul_set_block(b, BOX_COLUMNS, 1, 1);
    haul_set_grid(b, haul_ceil_div(b, haul_dim(b, x, 1), width), haul_ceil_div(b, haul_dim(b, x, 0), height), NULL);
    haul_value *tile = haul_shared_2d(b, "tile", HAUL_F16, BOX_ROWS, BOX_COLUMNS), *start = haul_at2(b, tile, zero, zero);
    haul_value *full = haul_at1(b, haul_mbarriers(b, "full", 1), zero), *me = haul_thread_id(b, 0), *leads = haul_eq(b, me, zero);
    haul_value *top = haul_mul(b, haul_block_id(b, 1), height), *left = haul_mul(b, haul_block_id(b, 0), width);

    HAUL_IF (b, leads) {
        haul_mbarrier_init(b, full, haul_i32(b, 1));
        haul_fence_proxy(b);
    }
    haul_barrier(b);
    haul_tensor_load(b, start, haul_at2(b, x, top, left), full, leads, NULL, HAUL_BULK_ARRIVE); /* it counts its own bytes */
    haul_mbarrier_wait(b, full, zero);
    HAUL_FOR (b, row, zero, height, haul_i32(b, 1)) {
        haul_value *place = haul_at2(b, tile, row, me); /* the swizzle does not change indices */
        haul_store(b, place, haul_neg(b, haul_load(b, place)));
    }
    haul_fence_proxy(b); /* by each thread that wrote, and then the barrier */
    haul_barrier(b);
    haul_value *store = haul_tensor_store(b, haul_at2(b, y, top, left), start, leads, 0);
    haul_wait_read(b, &store, 1); /* the block must keep its shared memory until then */
    return b;
}

int main(int argc, char **argv) {
    haul_device *device = open_with(argc > 1 ? argv[1] : NULL, HAUL_ENGINE_TENSOR, "cpu:sm_90");
    const int64_t shape[] = {ROWS, COLUMNS};
    array arrays[] = {random_array("x", HAUL_F16, 2, shape, 1), random_array("y", HAUL_F16, 2, shape, 0)};
    run(device, build(), arrays, 2);
    int64_t right = 0;
    for (int64_t i = 0; i < arrays[1].count; i++) right += element(&arrays[1], i) == -element(&arrays[0], i);
    return conclude(device, arrays, 2, right);
}
