/* What must not grow: the memory of a process that compiles for ever, and the time for each op of a longer kernel. */
#include "frame/bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CYCLES = 10000, SMOKE_CYCLES = 10, WARMING_PART = 10 };

static double resident_mib(void) {
    char numbers[128] = "", *second = NULL;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(numbers, sizeof numbers, file) || !strtol(numbers, &second, 10))
        bench_fail("cannot read /proc/self/statm");
    fclose(file);
    return strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) / (1 << 20);
}

/* No two cycles have the same kernel. */
BENCHMARK(cycles) {
    int cycles = bench_is_smoke() ? SMOKE_CYCLES : CYCLES;
    haul_device *device = NULL;
    double warm = 0;
    BENCH_OK(haul_device_open(NULL, &device, &diag));
    const haul_device_info *info = haul_device_get_info(device);
    for (int cycle = 0; cycle < cycles; cycle++) {
        ref_problem problem = bench_problem("stream", bench_name_of("tiles=%d stages=%d", 1 + cycle / 4, 1 + cycle % 4).text);
        haul_program *program = NULL;
        haul_function *function = NULL;
        BENCH_OK(ref_compile(&problem, info->target, NULL, &program, &diag));
        BENCH_OK(haul_function_load(device, program, &function, &diag));
        haul_function_destroy(function);
        haul_program_destroy(program);
        if (cycle + 1 == cycles / WARMING_PART) warm = resident_mib();
    }
    double last = resident_mib();
    bench_record("cycles.resident_mib", last, "after %d builds, compiles, loads and unloads on %s", cycles, info->id);
    bench_record("cycles.growth_mib", last - warm, "since cycle %d", cycles / WARMING_PART);
    haul_device_destroy(device);
}

enum { SHORT = 50, GROWTH = 10, ROUNDS = 7 };

typedef struct job {
    const char *target;
    int steps;
} job;

/* Each step is one turn of an unrolled ring. */
static double time_compile(void *context) {
    static const char text[] = "haul 1; const steps = 1\n"
                               "kernel ring(x: read f32[?] strides(1) align(16), y: write f32[?] strides(1), scale: f32) {\n"
                               "block 64; shared slots: f32[4, 64]; let me = thread_id(0); var tokens[4] = token_none()\n"
                               "static for i in 0..steps { wait(tokens[i % 4]); y[64 * i + me] = exp(slots[i % 4, me] * scale)\n"
                               "tokens[i % 4] = copy_async(slots[i % 4, me], x[64 * i + me], 1) } }";
    const job *j = context;
    bench_name steps = bench_name_of("steps=%d", j->steps);
    haul_kernel *kernel = NULL;
    haul_program *program = NULL;
    double start = bench_thread_time();
    BENCH_OK(haul_kernel_parse(text, sizeof text - 1, "ring.haul", (const char *[]){steps.text}, 1, &kernel, &diag));
    BENCH_OK(haul_compile(kernel, j->target, NULL, &program, &diag));
    haul_program_destroy(program);
    haul_kernel_destroy(kernel);
    return bench_thread_time() - start;
}

BENCHMARK(length) {
    static const char *const targets[] = {"sm_80", "gfx942"};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        int steps = bench_is_smoke() ? 1 : SHORT;
        job jobs[] = {{targets[i], steps}, {targets[i], GROWTH * steps}};
        bench_side sides[] = {{"short", time_compile, &jobs[0], 0}, {"long", time_compile, &jobs[1], 0}};
        bench_interleave(sides, COUNT_OF(sides), ROUNDS);
        bench_record(bench_name_of("compile.length.%s.linearity", targets[i]).text, GROWTH * sides[0].median / sides[1].median,
                     "%d steps %.3g ms, %d steps %.3g ms: %.1f times", steps, 1e3 * sides[0].median, GROWTH * steps,
                     1e3 * sides[1].median, sides[1].median / sides[0].median);
    }
}
