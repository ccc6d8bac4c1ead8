/* What the CPU device costs: `stream` and `gemm` beside scalar C loops, with and without the checker, and the checker's memory.
 * These are costs, so lower is better. */
#include "frame/bench.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum { ELEMENTS = 1 << 20, SMOKE_ELEMENTS = 1 << 12, GROWTH = 10, ROUNDS = 5, GEMM_ROUNDS = 3, SIDE = 1024, SMOKE_SIDE = 64 };

typedef struct job {
    ref_data *data;
    haul_device *device;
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
static double peak_bytes(const job *j) {
    /* A run begins by freeing what the last one has left in the stream. */
    BENCH_OK(haul_device_synchronize(j->device, &diag));
    double before = heap_bytes();
    watch w = {.peak = before};
    pthread_t watcher;
    haul_launch_set_checks(j->launch, &(haul_check_options){.size = sizeof(haul_check_options)});
    if (j->data) ref_bind(&j->data->problem, j->launch, j->data->arrays);
    if (pthread_create(&watcher, NULL, watch_heap, &w) != 0) bench_fail("cannot start a thread");
    BENCH_OK(haul_launch_run(j->launch, NULL, &diag));
    atomic_store(&w.done, true);
    pthread_join(watcher, NULL);
    return w.peak - before;
}

static void record(const char *kernel, const char *target, const char *figure, double above, double below, double scale,
                   const char *unit) {
    bench_name name = bench_name_of("cpu.%s.%s.%s", kernel, target, figure);
    if (below > 0) bench_record(name.text, above / below, "%.1f %s over %.1f %s", above * scale, unit, below * scale, unit);
    else bench_unmeasured(name.text, "too little to measure");
}

/* All that a checked run takes from the heap, over the bytes that the kernel writes, which are those that have a shadow. */
static void record_memory(const char *kernel, const char *target, job *checked) {
    double written = 0;
    for (int i = 0; i < REF_MAX_ARGUMENTS; i++) written += checked->data->expected[i] ? (double)checked->data->bytes[i] : 0;
    record(kernel, target, "checker_bytes_per_byte", peak_bytes(checked), written, 0x1p-20, "MiB");
}

static bench_kernel load(const char *target, const ref_problem *problem) {
    bench_kernel loaded = {0};
    BENCH_OK(haul_device_open(bench_name_of("cpu:%s", target).text, &loaded.device, &diag));
    BENCH_OK(ref_load_launch(problem, 0, loaded.device, loaded.functions, loaded.launches, &diag));
    return loaded;
}

static void unload(const bench_kernel *loaded) {
    haul_launch_destroy(loaded->launches[0]);
    haul_function_destroy(loaded->functions[0]);
    haul_device_destroy(loaded->device);
}

static ref_data data_for(const char *kernel, const char *settings) {
    ref_problem problem = bench_problem(kernel, settings);
    ref_data data;
    if (!ref_data_create(&data, &problem, 1)) bench_fail("out of memory");
    return data;
}

static void measure_stream(const char *target, ref_data *small, ref_data *large) {
    bench_kernel loaded = load(target, &small->problem);
    job jobs[4];
    for (int i = 0; i < COUNT_OF(jobs); i++)
        jobs[i] = (job){i < 2 ? large : small, loaded.device, loaded.launches[0], i % 2 ? 0 : HAUL_CHECK_OFF};
    /* The first large run also compiles the optimised host code, which the rest then use. */
    double first = time_launch(&jobs[0]);
    bench_side sides[] = {{.name = "unchecked", .time = time_launch, .context = &jobs[0]},
                          {.name = "checked", .time = time_launch, .context = &jobs[1]},
                          {.name = "unchecked, small", .time = time_launch, .context = &jobs[2]},
                          {.name = "checked, small", .time = time_launch, .context = &jobs[3]},
                          {.name = "loop", .time = time_loop, .context = large}};
    bench_interleave(sides, COUNT_OF(sides), bench_is_smoke() ? 1 : ROUNDS);
    record("stream", target, "unchecked_over_loop", sides[0].median, sides[4].median, 1e3, "ms");
    record("stream", target, "first_unchecked_over_loop", first, sides[4].median, 1e3, "ms");
    record("stream", target, "checked_over_unchecked", sides[1].median, sides[0].median, 1e3, "ms");
    record("stream", target, "unchecked_time_growth", sides[0].median, sides[2].median, 1e3, "ms");
    record("stream", target, "checked_time_growth", sides[1].median, sides[3].median, 1e3, "ms");
    record("stream", target, "checked_memory_growth", peak_bytes(&jobs[1]), peak_bytes(&jobs[3]), 0x1p-20, "MiB");
    record_memory("stream", target, &jobs[1]);
    unload(&loaded);
}

/* The same product in f32, one multiplication at a time, in the order that suits the caches. */
static double time_product(void *context) {
    size_t side = *(const size_t *)context;
    float *a = calloc(3 * side * side, sizeof *a);
    if (!a) bench_fail("out of memory");
    ref_randomize(HAUL_F32, a, (int64_t)(2 * side * side), 1);
    const float *b = a + side * side;
    volatile float *c = a + 2 * side * side;
    double start = process_time();
    for (size_t i = 0; i < side; i++)
        for (size_t k = 0; k < side; k++) {
            float left = a[i * side + k];
            for (size_t j = 0; j < side; j++) c[i * side + j] += left * b[k * side + j];
        }
    double seconds = process_time() - start;
    free(a);
    return seconds;
}

static void measure_gemm(void) {
    static const char *const targets[] = {"sm_90", "sm_100", "gfx942"};
    enum { TARGETS = COUNT_OF(targets) };
    size_t side = bench_is_smoke() ? SMOKE_SIDE : SIDE;
    ref_data data = data_for("gemm", bench_name_of("m=%zu n=%zu k=%zu", side, side, side).text);
    bench_kernel loaded[TARGETS];
    job jobs[TARGETS];
    bench_side sides[TARGETS + 1] = {[TARGETS] = {.name = "loop", .time = time_product, .context = &side}};
    int count = bench_is_smoke() ? 1 : TARGETS;
    for (int i = 0; i < count; i++) {
        loaded[i] = load(targets[i], &data.problem);
        jobs[i] = (job){&data, loaded[i].device, loaded[i].launches[0], 0};
        sides[i] = (bench_side){.name = targets[i], .time = time_launch, .context = &jobs[i]};
    }
    sides[count] = sides[TARGETS];
    bench_interleave(sides, count + 1, bench_is_smoke() ? 1 : GEMM_ROUNDS);
    for (int i = 0; i < count; i++) {
        record("gemm", targets[i], "checked_over_loop", sides[i].median, sides[count].median, 1e3, "ms");
        record_memory("gemm", targets[i], &jobs[i]);
        unload(&loaded[i]);
    }
    ref_data_release(&data);
}

/* Single bytes need the most cells, and scattered ones give those no pattern. Each step of the first hash can be undone, so no
 * two threads write one byte. A gather's view is one that the kernel may write, since others have no shadow. The last two
 * patterns leave two irregular accesses in each byte. */
static const char bytes_text[] =
    "haul 1\n"
    "kernel bytes(y: read_write u8[?], threads: i32, pattern: i32) {\n"
    "    block 256; grid(threads / 256)\n"
    "    let own = convert(u32, block_id(0) * 256 + thread_id(0))\n"
    "    let mask = convert(u32, dim(y, 0) - 1)\n"
    "    if pattern < 2 {\n"
    "        let mixed = (own * 40503) & mask\n"
    "        y[select(pattern != 0, ((mixed ^ (mixed >> 9)) * 30011) & mask, own)] = 1\n"
    "    } else if pattern == 2 {\n"
    "        let mixed = own * 2654435761u32\n"
    "        let hash = (mixed ^ (mixed >> 15)) * 2246822519u32\n"
    "        assert(\"it was written\", y[(hash ^ (hash >> 13)) & mask] == 1)\n"
    "    } else {\n"
    "        let mixed = (own * 40503) & mask; let other = ((own ^ 77777) * 40503) & mask\n"
    "        let first = ((mixed ^ (mixed >> 9)) * 30011) & mask\n"
    "        if pattern == 3 { y[first] = 1; barrier() }\n"
    "        assert(\"it was written\", y[first] == 1)\n"
    "        if pattern == 4 { assert(\"so was that\", y[((other ^ (other >> 9)) * 30011) & mask] == 1) }\n"
    "    }\n"
    "}";

static void measure_bytes(void) {
    enum { MANY_BYTES = 4 << 20, READERS = 4 };
    int64_t threads = bench_is_smoke() ? SMOKE_ELEMENTS : MANY_BYTES;
    void *y = calloc((size_t)threads, 1);
    if (!y) bench_fail("out of memory");
    haul_kernel *kernel;
    haul_program *program;
    bench_kernel loaded = {0};
    BENCH_OK(haul_kernel_parse(bytes_text, sizeof bytes_text - 1, "bytes.haul", NULL, 0, &kernel, &diag));
    BENCH_OK(haul_compile(kernel, "sm_80", NULL, &program, &diag));
    BENCH_OK(haul_device_open("cpu:sm_80", &loaded.device, &diag));
    BENCH_OK(haul_function_load(loaded.device, program, loaded.functions, &diag));
    BENCH_OK(haul_launch_create(loaded.functions[0], loaded.launches, &diag));
    haul_launch_set_int(loaded.launches[0], "threads", threads);
    static const char *const names[] = {"bytes", "scattered_bytes", "gathered_bytes", "scattered_and_read_bytes",
                                        "twice_gathered_bytes"};
    double in_order = 0;
    for (int i = 0; i < COUNT_OF(names); i++) {
        job j = {.device = loaded.device, .launch = loaded.launches[0]};
        int64_t count = i == 2 ? threads / READERS : threads;
        haul_launch_set_view(j.launch, "y", HAUL_U8, y, 1, &count, NULL);
        haul_launch_set_int(j.launch, "pattern", i);
        record(names[i], "sm_80", "checker_bytes_per_byte", peak_bytes(&j), (double)count, 0x1p-20, "MiB");
        if (i > 2) continue;
        /* Apart from that run, which the watcher of the heap slows. */
        double start = process_time();
        BENCH_OK(haul_launch_run(j.launch, NULL, &diag));
        double seconds = process_time() - start;
        if (i == 0) in_order = seconds;
        else record(names[i], "sm_80", "checked_over_in_order", seconds, in_order, 1e3, "ms");
    }
    unload(&loaded);
    haul_program_destroy(program);
    haul_kernel_destroy(kernel);
    free(y);
}

BENCHMARK(cpu_device) {
    int elements = bench_is_smoke() ? SMOKE_ELEMENTS : ELEMENTS;
    ref_data small = data_for("stream", bench_name_of("n=%d", elements).text);
    ref_data large = data_for("stream", bench_name_of("n=%d", elements * GROWTH).text);
    measure_stream("sm_90", &small, &large);
    measure_stream("gfx942", &small, &large);
    ref_data_release(&small);
    ref_data_release(&large);
    measure_gemm();
    measure_bytes();
}
