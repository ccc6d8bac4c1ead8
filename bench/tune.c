/* A search of gemm's space on every core beside one on a single thread. Measuring takes no time here, so it is all compiling. */
#include "frame/bench.h"

#include <unistd.h>

enum { ROUNDS = 9 };

static const struct axis {
    const char *name;
    int64_t values[4];
    uint32_t count;
} axes[] = {{"stages", {2, 3, 4, 5}, 4},
            {"tile_m", {64, 128}, 2},
            {"tile_n", {64, 128}, 2},
            {"tile_k", {32, 64}, 2},
            {"band", {4, 8}, 2}};

static void build(void *context, haul_builder *b, const haul_trial *trial, const haul_target *target) {
    (void)context;
    ref_problem problem = ref_problem_usual(&ref_gemm);
    for (int i = 0; i < COUNT_OF(axes); i++) *ref_value(&problem, axes[i].name) = haul_trial_value(trial, axes[i].name);
    problem = ref_problem_for(&problem, target);
    ref_gemm.build(b, &problem, target);
}

static haul_status accept(void *context, const haul_trial *trial, const haul_program *program, double *out_ms) {
    (void)context, (void)trial, (void)program;
    *out_ms = 1;
    return HAUL_OK;
}

static double time_search(void *threads) {
    haul_tune_options options = {sizeof options, HAUL_TUNE_NO_RECORD | HAUL_TUNE_IN_ORDER, .max_trials = bench_is_smoke() ? 4 : 0,
                                 .threads = *(uint32_t *)threads};
    haul_device *device = NULL;
    haul_tuner *tuner = NULL;
    BENCH_OK(haul_device_open("cpu:sm_80", &device, &diag));
    double start = bench_wall_time();
    BENCH_OK(haul_tuner_create("gemm", device, &options, &tuner, &diag));
    for (int i = 0; i < COUNT_OF(axes); i++) haul_tuner_add_param(tuner, axes[i].name, axes[i].values, axes[i].count);
    haul_tuner_set_build(tuner, build, NULL);
    haul_tuner_set_measure(tuner, accept, NULL);
    BENCH_OK(haul_tuner_run(tuner, &diag));
    haul_tuner_destroy(tuner);
    double seconds = bench_wall_time() - start;
    haul_device_destroy(device);
    return seconds;
}

BENCHMARK(tune) {
    uint32_t one = 1, all = 0;
    bench_name name = bench_name_of("%ld cores", sysconf(_SC_NPROCESSORS_ONLN));
    bench_side sides[] = {{name.text, time_search, &all, 0}, {"one", time_search, &one, 0}};
    bench_interleave(sides, COUNT_OF(sides), ROUNDS);
    bench_compare("tune.parallel_vs_serial", &sides[0], &sides[1]);
}
