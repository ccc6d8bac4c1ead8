/* Tensor reductions, predicates, rings and empty views. */
#include "device/harness.h"
#include "device/tensor_kernels.h"

#include <math.h>
#include <string.h>

/* Small whole numbers, which every type holds exactly; negative ones wrap in an unsigned type. */
static void put_number(haul_type type, void *array, int index, int64_t number) {
    uint64_t bits = type >= HAUL_F16 ? haul_float_to_bits(type, (double)number) : (uint64_t)number;
    memcpy((char *)array + index * haul_type_size(type), &bits, haul_type_size(type));
}

static int64_t combine(reduction_case c, int64_t x, int64_t y) {
    bool is_less = c.element == HAUL_U32 || c.element == HAUL_U64 ? (uint64_t)x < (uint64_t)y : x < y;
    switch (c.op) {
    case HAUL_ATOMIC_ADD: return x + y;
    case HAUL_ATOMIC_MIN: return is_less ? x : y;
    case HAUL_ATOMIC_MAX: return is_less ? y : x;
    case HAUL_ATOMIC_AND: return x & y;
    case HAUL_ATOMIC_OR: return x | y;
    default: return x ^ y;
    }
}

/* The view is the box less its last row and its right half, which must stay as they are. */
static void run_reduction(int device, reduction_case c) {
    enum { BLOCKS = 3, BOX = REDUCED_ROWS * REDUCED_COLUMNS };
    uint64_t terms[BLOCKS * BOX], y[BOX], expected[BOX], seed = c.op;
    test_run run = start_run(device, reduce_boxes(c), NULL);
    run_set_2d(&run, "terms", c.element, terms, BLOCKS, BOX);
    haul_launch_set_view(run.launch, "y", c.element, run_mirror(&run, y, sizeof y), 2,
                         (const int64_t[]){REDUCED_ROWS - 1, REDUCED_COLUMNS / 2}, (const int64_t[]){REDUCED_COLUMNS, 1});
    haul_launch_set_grid(run.launch, BLOCKS, 1, 1);
    EACH_LANDING(&run) {
        for (int i = 0; i < BOX; i++) {
            bool is_inside = i / REDUCED_COLUMNS < REDUCED_ROWS - 1 && i % REDUCED_COLUMNS < REDUCED_COLUMNS / 2;
            int64_t total = i - BOX / 2;
            put_number(c.element, y, i, total);
            for (int block = 0; block < BLOCKS; block++) {
                int64_t term = (int64_t)(next_random(&seed) % 101) - 50;
                put_number(c.element, terms, block * BOX + i, term);
                if (is_inside) total = combine(c, total, term);
            }
            put_number(c.element, expected, i, total);
        }
        run_launch(&run);
        assert_same_elements(&run, "y", y, expected, BOX, haul_type_size(c.element));
    }
    end_run(&run);
}

START_TEST(every_reduction_combines_the_blocks_boxes) {
    haul_device *device = open_device(test_device_id(_i));
    for (int index = 0; index < REDUCTION_CASES; index++) run_reduction(_i, reduction_case_at(index));
    haul_device_destroy(device);
}
END_TEST

START_TEST(a_kernels_only_store_survives_every_optimisation_level) {
    enum { COUNT = LONE_ROWS * LONE_COLUMNS, BYTES = COUNT * sizeof(float) };
    static const haul_opt_level levels[] = {HAUL_OPT_NONE, HAUL_OPT_DEFAULT, HAUL_OPT_FULL};
    float *x = random_bytes(BYTES, 1), *before = random_bytes(BYTES, 2), *y = random_bytes(BYTES, 3);
    for (int level = 0; level < COUNT_OF(levels); level++) {
        test_run run = start_run(_i, store_one_box(), &(haul_compile_options){.opt_level = levels[level]});
        ck_assert_int_eq(count_of(output_of(run.program, HAUL_OUTPUT_ASM, NULL), "cp.async.bulk.tensor.2d.global.shared::cta"),
                         1);
        run_set_1d(&run, "x", HAUL_F32, x, COUNT);
        run_set_2d(&run, "y", HAUL_F32, y, LONE_ROWS, LONE_COLUMNS);
        for (int enabled = 0; enabled < 2; enabled++) {
            haul_launch_set_int(run.launch, "enabled", enabled);
            EACH_LANDING(&run) {
                memcpy(y, before, BYTES);
                run_launch(&run);
                assert_same_elements(&run, "y", y, enabled ? x : before, COUNT, sizeof(float));
            }
        }
        end_run(&run);
    }
}
END_TEST

/* A device that found a slot off its 128 bytes would fault. */
START_TEST(every_slot_of_a_ring_is_aligned) {
    enum { PIECES = 2 * SMALL_SLOTS + 1, COUNT = PIECES * SLOT_HALVES };
    uint16_t *x = random_bytes(COUNT * sizeof *x, 1), y[COUNT];
    test_run run = start_run(_i, ring_of_small_slots(), NULL);
    ck_assert_uint_ge(haul_program_get_info(run.program)->shared_bytes, (SMALL_SLOTS - 1) * 128 + SLOT_HALVES * sizeof *x);
    run_set_1d(&run, "x", HAUL_F16, x, COUNT);
    run_set_2d(&run, "y", HAUL_F16, y, PIECES, SLOT_HALVES);
    EACH_LANDING(&run) {
        memset(y, 0, sizeof y);
        run_launch(&run);
        assert_same_elements(&run, "y", y, x, COUNT, sizeof *x);
    }
    end_run(&run);
}
END_TEST

/* Twice, because what the first run stores must not come back in the second. */
static void assert_loads_only_fill(test_run *run, float *loaded, int count, bool fill_nan) {
    for (int again = 0; again < 2; again++) {
        for (int i = 0; i < count; i++) loaded[i] = 1;
        run_launch(run);
        for (int i = 0; i < count; i++)
            ck_assert_msg(fill_nan ? isnan(loaded[i]) : loaded[i] == 0, "element %d is %g", i, loaded[i]);
    }
}

START_TEST(a_map_follows_its_view_and_an_empty_one_is_all_fill) {
    enum { COUNT = SWAPPED_ROWS * SWAPPED_COLUMNS };
    for (uint32_t fill_nan = 0; fill_nan < 2; fill_nan++) {
        float loaded[COUNT], *stored = random_bytes(sizeof loaded, 1);
        test_run run = start_run(_i, swap_first_box(fill_nan), NULL);
        run_set_1d(&run, "loaded", HAUL_F32, loaded, COUNT);
        run_set_1d(&run, "stored", HAUL_F32, stored, COUNT);
        EACH_LANDING(&run) {
            float *x = random_bytes(sizeof loaded, 2 + landing), *before = random_bytes(sizeof loaded, 2 + landing);
            haul_launch_set_view(run.launch, "x", HAUL_F32, NULL, 2, (const int64_t[]){landing ? 0 : 100, landing ? 100 : 0},
                                 NULL);
            assert_loads_only_fill(&run, loaded, COUNT, fill_nan);
            run_set_2d(&run, "x", HAUL_F32, x, SWAPPED_ROWS, SWAPPED_COLUMNS);
            run_launch(&run);
            assert_same_elements(&run, "loaded", loaded, before, COUNT, sizeof(float));
            assert_same_elements(&run, "x", x, stored, COUNT, sizeof(float));
        }
        end_run(&run);
    }
}
END_TEST

START_TEST(a_view_that_breaks_a_rule_never_reaches_the_driver) {
    static float x[LONE_ROWS * LONE_COLUMNS], y[LONE_ROWS * 252];
    test_run run = start_run(_i, store_one_box(), NULL);
    run_set_1d(&run, "x", HAUL_F32, x, COUNT_OF(x));
    haul_launch_set_int(run.launch, "enabled", 1);
    void *rows = run_mirror(&run, y, sizeof y);
    haul_launch_set_view(run.launch, "y", HAUL_F32, rows, 2, (const int64_t[]){LONE_ROWS, 248}, (const int64_t[]){250, 1});
    ASSERT_FAILS(run_try_launch(&run, &diag), HAUL_ERROR_ARGUMENT, "dimension 0 has stride 250 (1000 bytes)");
    haul_launch_set_view(run.launch, "y", HAUL_F32, rows, 2, (const int64_t[]){LONE_ROWS, 250}, (const int64_t[]){252, 1});
    ASSERT_FAILS(run_try_launch(&run, &diag), HAUL_ERROR_ARGUMENT, "would overwrite 2 elements past the edge");
    haul_launch_set_view(run.launch, "y", HAUL_F32, rows, 2, (const int64_t[]){1, 248}, (const int64_t[]){-1, 1});
    run_launch(&run);
    end_run(&run);
}
END_TEST

void add_tests(TCase *tests) {
    if (!add_on_devices(tests, every_reduction_combines_the_blocks_boxes, with_bulk))
        skip_suite("no device has the tensor engine");
    add_on_devices(tests, a_kernels_only_store_survives_every_optimisation_level, with_bulk);
    add_on_devices(tests, every_slot_of_a_ring_is_aligned, with_bulk);
    add_on_devices(tests, a_map_follows_its_view_and_an_empty_one_is_all_fill, with_bulk);
    add_on_devices(tests, a_view_that_breaks_a_rule_never_reaches_the_driver, with_bulk);
}
