/* Kernels that memory bounds, beside the driver's device-to-device copy of as many bytes. */
#include "frame/bench.h"

enum { ROUNDS = 21 };

/* Each reads its first argument and writes its last, of 1 GiB. */
static const struct match {
    const char *kernel, *sizes[2];
} matches[] = {{"stream", {"n=268435456"}}, {"bulk_stream", {"n=268435456"}}};

typedef struct race {
    bench_kernel loaded;
    uint32_t output;
} race;

static void queue_kernel(void *context) { BENCH_OK(haul_launch_run(((race *)context)->loaded.launch, NULL, &diag)); }

static void queue_copy(void *context) {
    const race *r = context;
    BENCH_OK(haul_memory_copy(r->loaded.device, r->loaded.addresses[r->output], r->loaded.addresses[0], r->loaded.bytes[0], NULL,
                              &diag));
}

static double time_kernel(void *context) { return bench_device_time(((race *)context)->loaded.device, queue_kernel, context); }
static double time_copy(void *context) { return bench_device_time(((race *)context)->loaded.device, queue_copy, context); }

static void measure(haul_device *device, const struct match *m, const char *figure) {
    const ref_kernel *kernel = ref_kernel_find(m->kernel);
    const haul_target *target = NULL;
    BENCH_OK(haul_target_find(haul_device_get_info(device)->target, &target, &diag));
    if (!ref_kernel_suits(kernel, target)) {
        bench_unmeasured(figure, "%s lacks the engine", target->name);
        return;
    }
    bool full_size = bench_gpu_is_real() && !bench_is_smoke();
    ref_problem problem = full_size ? ref_problem_usual(kernel) : ref_problem_small(kernel);
    char message[REF_MESSAGE_SIZE];
    for (int i = 0; full_size && i < COUNT_OF(m->sizes) && m->sizes[i]; i++)
        if (!ref_define(&problem, m->sizes[i], message)) bench_fail("%s", message);

    race r = {bench_kernel_load(device, &problem), ref_argument_count(kernel) - 1};
    bench_side sides[] = {{"haul", time_kernel, &r, 0}, {"memcpy", time_copy, &r, 0}};
    bench_interleave(sides, COUNT_OF(sides), full_size ? ROUNDS : 1);
    double gigabytes = 2e-9 * (double)r.loaded.bytes[0];
    bench_record(figure, sides[1].median / sides[0].median, "haul %.0f GB/s, memcpy %.0f GB/s, read and written",
                 gigabytes / sides[0].median, gigabytes / sides[1].median);
    bench_kernel_release(&r.loaded);
}

BENCHMARK(bandwidth) {
    haul_device *device = bench_open_gpu();
    for (const struct match *m = matches; m < matches + COUNT_OF(matches); m++) {
        bench_name figure = bench_name_of("gpu.%s.vs_memcpy", m->kernel);
        if (device) measure(device, m, figure.text);
        else bench_unmeasured(figure.text, "there is no GPU");
    }
    haul_device_destroy(device);
}
