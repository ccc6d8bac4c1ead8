/* Warp and block reductions, for both wave sizes and for blocks that end in a part of a warp. */
#include "tiles/source.h"

#include <string.h>

enum { MAX_THREADS = 1024, OPS = 6 };

static int32_t combine(int op, int32_t x, int32_t y) {
    const int32_t results[OPS] = {(int32_t)((uint32_t)x + (uint32_t)y), x < y ? x : y, x > y ? x : y, x & y, x | y, x ^ y};
    return results[op];
}

/* Each op's operand has few bits set or few clear, so that `or` and `and` depend on every thread. */
static void check_groups(int device, const char *call, const int *block, int group) {
    static int32_t x[OPS][MAX_THREADS], y[OPS][MAX_THREADS], expected[OPS][MAX_THREADS];
    int threads = block[0] * block[1];
    const char *source = source_of("kernel reduce(x: read i32[?, ?], y: write i32[?, ?]) { block %d, %d; grid(1)\n"
                                   "let t = thread_id(1) * block_dim(0) + thread_id(0)\n"
                                   "y[0, t] = %s(x[0, t], add); y[1, t] = %s(x[1, t], min); y[2, t] = %s(x[2, t], max)\n"
                                   "y[3, t] = %s(x[3, t], and); y[4, t] = %s(x[4, t], or); y[5, t] = %s(x[5, t], xor) }",
                                   block[0], block[1], call, call, call, call, call, call);
    uint64_t seed = (uint64_t)threads;
    memset(y, 0, sizeof y), memset(expected, 0, sizeof expected);
    for (int op = 0; op < OPS; op++) {
        for (int t = 0; t < threads; t++) {
            int32_t bits = (int32_t)next_random(&seed), rare = t % 19 && t != threads - 1 ? 0 : 1 << (bits & 15);
            x[op][t] = op == 1 ? bits & INT32_MAX : op == 2 ? bits | INT32_MIN : op == 3 ? ~rare : op == 4 ? rare : bits;
        }
        for (int t = 0; t < threads; t++) {
            int first = t / group * group;
            expected[op][t] = x[op][first];
            for (int i = first + 1; i < first + group && i < threads; i++)
                expected[op][t] = combine(op, expected[op][t], x[op][i]);
        }
    }
    test_run run = start_source(device, source);
    run_set_2d(&run, "x", HAUL_I32, x, OPS, MAX_THREADS);
    run_set_2d(&run, "y", HAUL_I32, y, OPS, MAX_THREADS);
    launch_source(&run, source, call);
    assert_same_elements(&run, source, y, expected, sizeof y / sizeof **y, sizeof **y);
    end_run(&run);
}

START_TEST(every_op_on_blocks_of_any_size) {
    static const int blocks[][2] = {{1, 1}, {20, 1}, {64, 1}, {96, 1}, {11, 9}, {1024, 1}};
    int warp = (int)target_of_device(_i)->warp_size;
    for (int i = _i % 2; i < COUNT_OF(blocks); i += is_cpu(_i) ? 2 : 1) check_groups(_i, "block_reduce", blocks[i], MAX_THREADS);
    check_groups(_i, "warp_reduce", (int[]){64, 2}, warp);
    check_groups(_i, "warp_reduce", (int[]){75, 1}, warp);
}
END_TEST

/* The sums are exact in every type. The loop reuses one reduction's scratch from trip to trip. */
START_TEST(other_types_and_vectors_in_a_loop) {
    enum { THREADS = 192, TRIPS = 3, RESULTS = 6 };
    const char *source = "kernel reduce(y: write f64[?, ?, ?]) { block 192; grid(1); let t = thread_id(0)\n"
                         "for i in 0..3 {\n"
                         "let pair = block_reduce(convert(f32, pack(t + i, 1)), add)\n"
                         "y[i, t, 0] = convert(f64, extract(pair, 0)); y[i, t, 1] = convert(f64, extract(pair, 1))\n"
                         "y[i, t, 2] = convert(f64, block_reduce(convert(f16, -1 - t - i), max))\n"
                         "y[i, t, 3] = block_reduce(select(t == 0, nan, convert(f64, t + i)), min)\n"
                         "y[i, t, 4] = convert(f64, block_reduce(convert(i64, t) << 32, add))\n"
                         "y[i, t, 5] = convert(f64, block_reduce(convert(u8, t + i), max)) } }";
    static double y[TRIPS][THREADS][RESULTS];
    test_run run = start_source(_i, source);
    run_set_array(&run, "y", HAUL_F64, y, 3, (int64_t[]){TRIPS, THREADS, RESULTS});
    EACH_LANDING(&run) {
        run_launch(&run);
        for (int i = 0; i < TRIPS; i++) {
            double total = THREADS * (THREADS - 1) / 2.0;
            double expected[RESULTS] = {total + i * THREADS, THREADS, -1 - i, 1 + i, total * 0x1p32, THREADS - 1 + i};
            for (int t = 0; t < THREADS; t++) assert_same_elements(&run, "y", y[i][t], expected, RESULTS, sizeof(double));
        }
    }
    end_run(&run);
}
END_TEST

/* Sums in another order would differ in their last bits. */
START_TEST(every_thread_gets_the_same_bits) {
    enum { THREADS = 333 };
    static float y[THREADS];
    test_run run = start_source(_i, "kernel reduce(y: write f32[?]) { block 333; grid(1); let t = thread_id(0)\n"
                                    "y[t] = block_reduce(1.0 / convert(f32, t + 1), add) }");
    run_set_1d(&run, "y", HAUL_F32, y, THREADS);
    run_launch(&run);
    ck_assert_float_eq_tol(y[0], 6.3868589F, 1e-5F);
    assert_same_elements(&run, "y", y + 1, y, THREADS - 1, sizeof *y);
    end_run(&run);
}
END_TEST

void add_tests(TCase *tests) {
    add_on_devices(tests, every_op_on_blocks_of_any_size, any_device);
    add_on_devices(tests, other_types_and_vectors_in_a_loop, any_device);
    add_on_devices(tests, every_thread_gets_the_same_bits, any_device);
}
