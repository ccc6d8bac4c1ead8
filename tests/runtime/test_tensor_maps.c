/* The rules on the view behind a tensor map. */
#include "runtime/launch.h"
#include "runtime/trial.h"

/* The kernel prefetches a box of the rank-3 map `x`, or stores one. */
static test_run start_with_map(haul_type element, haul_access access) {
    haul_builder *b = one_block("boxes");
    haul_value *x = haul_param_tensor_map(b, "x", element, 3, access, LIST(1, 8, 16), NULL), *zero = haul_i32(b, 0);
    haul_value *box = haul_at3(b, x, zero, zero, zero);
    if (access == HAUL_READ) haul_tensor_prefetch(b, box, NULL, 0);
    else {
        haul_value *tile = haul_shared(b, "tile", element, 3, LIST(1, 8, 16));
        haul_value *token = haul_tensor_store(b, box, haul_at3(b, tile, zero, zero, zero), NULL, 0);
        haul_wait(b, &token, 1);
    }
    return start_trial(b, "cpu:sm_90");
}

START_TEST(a_view_that_the_driver_would_refuse_is_refused_with_the_rule) {
    const struct {
        uintptr_t address;
        const int64_t *shape, *strides;
        const char *words;
    } views[] = {
        {0x1008, LIST(2, 4, 64), NULL, "the tensor map of 'x': the address 0x1008 must be a multiple of 16 bytes"},
        {0x1000, LIST(2, 4, 250), NULL,
         "dimension 1 has stride 250 (1000 bytes), which must be a multiple of 16 bytes; pad it to 252 elements"},
        {0x1000, LIST(2, 4, 8), LIST(64, 16, 2), "dimension 2 has stride 2, and the innermost dimension must have stride 1"},
        {0x1000, LIST(2, 4, 8), LIST(1, 2, 8), "dimension 2 has stride 8, and the innermost dimension must have stride 1"},
        {0x1000, LIST(2, 4, 8), LIST(0, 8, 1), "dimension 0 has stride 0 (0 bytes), which must be positive and below 2^40 bytes"},
        {0x1000, LIST(2, 4, 8), LIST(32, -8, 1), "dimension 1 has stride -8 (-32 bytes), which must be positive"},
        {0x1000, LIST(2, 4, 8), LIST(INT64_C(1) << 38, 8, 1), "dimension 0 has stride 274877906944 (1099511627776 bytes)"},
        {0x1000, LIST(2, 4, 8), LIST(8, 16, 1),
         "dimension 0 has stride 8 (32 bytes), which must cover the 256 bytes of the dimensions inside it"},
        {0x1000, LIST(1, 1, (INT64_C(1) << 31) + 1), NULL,
         "dimension 2 has extent 2147483649, and 32-bit coordinates reach 2^31"},
    };
    test_run run = start_with_map(HAUL_F32, HAUL_READ);
    for (int i = 0; i < COUNT_OF(views); i++) {
        haul_launch_set_view(run.launch, "x", HAUL_F32, AT(views[i].address), 3, views[i].shape, views[i].strides);
        ASSERT_REFUSED(&run, views[i].words);
    }
    haul_launch_set_view(run.launch, "x", HAUL_F32, AT(0x1000), 3, LIST(2, 4, 250), LIST(1008, 252, 1));
    assert_accepted(&run);
    end_trial(&run);
}
END_TEST

START_TEST(a_dimension_of_one_gets_a_stride_that_the_driver_accepts) {
    test_run run = start_with_map(HAUL_F32, HAUL_READ);
    haul_launch_set_view(run.launch, "x", HAUL_F32, AT(0x1000), 3, LIST(1, 1, 250), LIST(-3, 0, 1));
    assert_accepted(&run);
    const hl_tensor_layout *layout = &run.launch->maps[0].layout;
    ck_assert_mem_eq(layout->dims, ((uint64_t[]){250, 1, 1}), 3 * sizeof(uint64_t));
    ck_assert_mem_eq(layout->strides, ((uint64_t[]){1008, 1008}), 2 * sizeof(uint64_t));

    haul_launch_set_view(run.launch, "x", HAUL_F32, AT(0x1000), 3, LIST(5, 1, 1), LIST(4, 7, 9));
    assert_accepted(&run);
    ck_assert_mem_eq(layout->strides, ((uint64_t[]){16, 16}), 2 * sizeof(uint64_t));
    end_trial(&run);
}
END_TEST

START_TEST(a_store_cannot_end_inside_sixteen_bytes) {
    test_run run = start_with_map(HAUL_I8, _i ? HAUL_WRITE : HAUL_READ);
    haul_launch_set_view(run.launch, "x", HAUL_I8, AT(0x1000), 3, LIST(1, 8, 464), LIST(4096, 512, 1));
    assert_accepted(&run);
    haul_launch_set_view(run.launch, "x", HAUL_I8, AT(0x1000), 3, LIST(1, 8, 466), LIST(4096, 512, 1));
    if (_i)
        ASSERT_REFUSED(&run,
                       "dimension 2 has extent 466 (466 bytes), which must be a multiple of 16 bytes for a store: the engine "
                       "clips in units of 16 bytes, and would overwrite 14 elements past the edge");
    else assert_accepted(&run);
    end_trial(&run);
}
END_TEST

START_TEST(a_maps_extents_can_size_the_grid) {
    haul_builder *b = haul_builder_create("rows");
    haul_value *x = haul_param_tensor_map(b, "x", HAUL_F32, 2, HAUL_READ, LIST(1, 4), NULL);
    haul_set_grid(b, haul_dim(b, x, 0), NULL, NULL);
    test_run run = start_trial(b, "cpu:sm_90");
    haul_launch_set_view(run.launch, "x", HAUL_F32, AT(0x1000), 2, LIST(7, 4), NULL);
    ck_assert_uint_eq(assert_accepted(&run)->grid[0], 7);
    end_trial(&run);
}
END_TEST

START_TEST(a_ready_map_needs_a_cuda_device) {
    test_run run = start_with_map(HAUL_F32, HAUL_READ);
    haul_launch_set_tensor_map(run.launch, "x", NULL, NULL);
    ASSERT_REFUSED(&run, "'x' needs the 128 bytes of a CUtensorMap, not NULL");
    haul_launch_set_tensor_map(run.launch, "x", (char[HL_TENSOR_MAP_BYTES]){0}, NULL);
    ASSERT_REFUSED(&run, "'x' is on cpu:sm_90, and only a CUDA device can read a CUtensorMap; use haul_launch_set_view");
    end_trial(&run);
}
END_TEST

START_TEST(a_box_that_the_driver_would_refuse_is_refused_when_built) {
    const struct {
        uint32_t rank;
        const int64_t *box;
        haul_swizzle swizzle;
        const char *words;
    } boxes[] = {
        {2, LIST(257, 32), 0, "dimension 0 of the box is 257; each side must be 1 to 256"},
        {2, LIST(8, 32), HAUL_SWIZZLE_64, "dimension 1 of the box has 128 bytes, which is wider than its swizzle's span of 64"},
        {2, LIST(8, 3), 0, "dimension 1 of the box has 12 bytes; the innermost must be a multiple of 16"},
        {6, LIST(1, 1, 1, 1, 1, 4), 0, "rank"},
    };
    for (int i = 0; i < COUNT_OF(boxes); i++) {
        haul_builder *b = one_block("boxes");
        haul_tensor_map_options options = {.size = sizeof options, .swizzle = boxes[i].swizzle};
        haul_param_tensor_map(b, "x", HAUL_F32, boxes[i].rank, HAUL_READ, boxes[i].box, &options);
        haul_kernel *kernel = NULL;
        ASSERT_FAILS(haul_builder_finish(b, &kernel, &diag), HAUL_ERROR_KERNEL, boxes[i].words);
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_view_that_the_driver_would_refuse_is_refused_with_the_rule);
    tcase_add_test(tests, a_dimension_of_one_gets_a_stride_that_the_driver_accepts);
    tcase_add_loop_test(tests, a_store_cannot_end_inside_sixteen_bytes, 0, 2);
    tcase_add_test(tests, a_maps_extents_can_size_the_grid);
    tcase_add_test(tests, a_ready_map_needs_a_cuda_device);
    tcase_add_test(tests, a_box_that_the_driver_would_refuse_is_refused_when_built);
}
