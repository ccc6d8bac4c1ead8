/* What the CPU device costs: `stream` beside a scalar C loop, with and without the checker, and at ten times the grid. These are
 * costs, so lower is better. */
#include "frame/bench.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { ELEMENTS = 1 << 20, SMOKE_ELEMENTS = 1 << 12, GROWTH = 10, ROUNDS = 5, NAME_SIZE = 96 };

typedef struct job {
    ref_data *data;
    haul_launch *launch;
    uint32_t flags;
} job;

static double process_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double time_loop(void *context) {
    const ref_data *data = context;
    const volatile float *x = data->arrays[0];
    volatile float *y = data->arrays[1];
    size_t count = data->bytes[0] / sizeof *x;
    double start = process_time();
    for (size_t i = 0; i < count; i++) y[i] = x[i];
    return process_time() - start;
}

/* The time of all cores together, so that the figure does not depend on how many there are. */
static double time_launch(void *context) {
    const job *j = context;
    char message[REF_MESSAGE_SIZE];
    ref_data_reset(j->data);
    ref_bind(&j->data->problem, j->launch, j->data->arrays);
    haul_launch_set_checks(j->launch, &(haul_check_options){.size = sizeof(haul_check_options), .flags = j->flags});
    double start = process_time();
    BENCH_OK(haul_launch_run(j->launch, NULL, &diag));
    double seconds = process_time() - start;
    if (!ref_data_check(j->data, message)) bench_fail("%s", message);
    return seconds;
}

static double heap_bytes(void) {
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

typedef struct watch {
    atomic_bool done;
    double peak;
} watch;

static void *watch_heap(void *context) {
    for (watch *w = context; !atomic_load(&w->done); nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL)) {
        double now = heap_bytes();
        if (now > w->peak) w->peak = now;
    }
    return NULL;
}

/* A launch frees its memory before it returns, so another thread samples the heap meanwhile. */
static double peak_bytes(job *j) {
    double before = heap_bytes();
    watch w = {.peak = before};
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, watch_heap, &w) != 0) bench_fail("cannot start a thread");
    time_launch(j);
    atomic_store(&w.done, true);
    pthread_join(watcher, NULL);
    return w.peak - before;
}

static void record(const char *target, const char *figure, double above, double below, double scale, const char *unit) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "cpu.stream.%s.%s", target, figure);
    if (below > 0) bench_record(name, above / below, "%.1f %s over %.1f %s", above * scale, unit, below * scale, unit);
    else bench_unmeasured(name, "too little to measure");
}

static void measure(const char *target, ref_data *small, ref_data *large) {
    char id[NAME_SIZE];
    snprintf(id, sizeof id, "cpu:%s", target);
    haul_device *device;
    haul_program *program;
    haul_function *function;
    haul_launch *launch;
    BENCH_OK(haul_device_open(id, &device, &diag));
    BENCH_OK(ref_compile(&small->problem, target, NULL, &program, &diag));
    BENCH_OK(haul_function_load(device, program, &function, &diag));
    BENCH_OK(haul_launch_create(function, &launch, &diag));

    job jobs[] = {{large, launch, HAUL_CHECK_OFF}, {large, launch, 0}, {small, launch, HAUL_CHECK_OFF}, {small, launch, 0}};
    bench_side sides[] = {{.name = "unchecked", .time = time_launch, .context = &jobs[0]},
                          {.name = "checked", .time = time_launch, .context = &jobs[1]},
                          {.name = "unchecked, small", .time = time_launch, .context = &jobs[2]},
                          {.name = "checked, small", .time = time_launch, .context = &jobs[3]},
                          {.name = "loop", .time = time_loop, .context = large}};
    bench_interleave(sides, COUNT_OF(sides), bench_is_smoke() ? 1 : ROUNDS);
    record(target, "unchecked_over_loop", sides[0].median, sides[4].median, 1e3, "ms");
    record(target, "checked_over_unchecked", sides[1].median, sides[0].median, 1e3, "ms");
    record(target, "unchecked_time_growth", sides[0].median, sides[2].median, 1e3, "ms");
    record(target, "checked_time_growth", sides[1].median, sides[3].median, 1e3, "ms");
    record(target, "checked_memory_growth", peak_bytes(&jobs[1]), peak_bytes(&jobs[3]), 0x1p-20, "MiB");

    haul_launch_destroy(launch);
    haul_function_destroy(function);
    haul_program_destroy(program);
    haul_device_destroy(device);
}

BENCHMARK(cpu_device) {
    ref_problem problem = ref_problem_usual(&ref_stream);
    ref_data small, large;
    *ref_value(&problem, "n") = bench_is_smoke() ? SMOKE_ELEMENTS : ELEMENTS;
    bool created = ref_data_create(&small, &problem, 1);
    *ref_value(&problem, "n") *= GROWTH;
    if (!ref_data_create(&large, &problem, 1) || !created) bench_fail("out of memory");
    measure("sm_90", &small, &large);
    measure("gfx942", &small, &large);
    ref_data_release(&small);
    ref_data_release(&large);
}
