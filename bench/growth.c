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

enum { GROWTH = 10, ROUNDS = 5, MAX_TEXT = 1024 };

typedef struct shape {
    const char *name;
    int length; /* of the short kernel */
    const char *body;
} shape;

static const shape shapes[] = {
    {"ring", 50,
     "shared s: f32[4, 128]; var tokens[4] = token_none()\n"
     "static for i in 0..n { wait(tokens[i % 4]); y[i, t] = exp(s[i % 4, t]); tokens[i % 4] = copy_async(s[i % 4, t], x[i, t], "
     "1) }"},
    {"element_copies", 30, "static for i in 0..n { y[i, t] = x[i, t] }"},
    {"tile_copies", 20, "shared s: f32[8, 64]; static for i in 0..n { load_tile(s, x[8 * i, 0]); store_tile(y[8 * i, 0], s) }"},
    {"pipelined_loops", 10,
     "static for i in 0..n { for at in 0..m step 8 { pipeline(2); store_tile(y[at, 64 * i], read_tile(x[at, 64 * i], 8, 64)) } "
     "}"},
    {"loops_in_a_loop", 10,
     "for band in 0..m { static for i in 0..n { for at in 0..m step 8 {\n"
     "pipeline(2); store_tile(y[band * m + at, 64 * i], read_tile(x[band * m + at, 64 * i], 8, 64)) } } }"},
    {"products", 20,
     "var sums = full(0.0, 64, 32)\n"
     "static for i in 0..n { sums = dot(read_tile(a[0, 16 * i], 64, 16), read_tile(a[16 * i, 0], 16, 32), sums) }\n"
     "store_tile(y[0, 0], sums)"},
    {"variables", 30, "static for i in 0..n { var v = x[i, t]; if i < m { v += x[i + 1, t] }; y[i, t] = v }"},
    {"loop_variables", 20,
     "var v[n] = 0.0; for j in 0..m { static for i in 0..n { v[i] += x[j, 128 * i + t] } }\n"
     "static for i in 0..n { y[i, t] = v[i] }"},
    {"copies_in_a_trip", 30, "for j in 0..m { static for i in 0..n { y[i, t + j] = x[i, t + j] } }"},
    {"tile_copies_in_a_trip", 10,
     "shared s: f32[8, 64]\n"
     "for j in 0..m { static for i in 0..n { load_tile(s, x[8 * i, 64 * j]); store_tile(y[8 * i, 64 * j], s) } }"},
    {"tile_variables", 20,
     "static for i in 0..n { var v = read_tile(x[8 * i, 0], 8, 64); if i < m { v += 1.0 }; store_tile(y[8 * i, 0], v) }"},
    {"committed_copies", 100,
     "shared s: f32[64, 128]; var all = token_none()\n"
     "static for i in 0..n { all = token_join(all, copy_async(s[i % 64, t], x[i, t], 1)) }\n"
     "wait(commit(all)); y[0, t] = s[0, t]"},
};

typedef struct job {
    const shape *shape;
    const char *target;
    int length;
    size_t code_bytes;
} job;

static double time_compile(void *context) {
    job *j = context;
    char text[MAX_TEXT];
    int size = snprintf(text, sizeof text,
                        "haul 1; const n = %d\n"
                        "kernel k(x: read f32[?, ?*4] rows_aligned(16), y: write f32[?, ?*4] rows_aligned(16),\n"
                        "a: read f16[?, ?*8] rows_aligned(16), m: i32) { block 128; grid(1); let t = thread_id(0)\n%s }",
                        j->length, j->shape->body);
    haul_kernel *kernel = NULL;
    haul_program *program = NULL;
    const char *code = NULL;
    double start = bench_thread_time();
    BENCH_OK(haul_kernel_parse(text, (size_t)size, "shape.haul", NULL, 0, &kernel, &diag));
    BENCH_OK(haul_compile(kernel, j->target, NULL, &program, &diag));
    BENCH_OK(haul_program_output(program, HAUL_OUTPUT_BINARY, &code, &j->code_bytes, &diag));
    haul_program_destroy(program);
    haul_kernel_destroy(kernel);
    return bench_thread_time() - start;
}

BENCHMARK(length) {
    static const char *const targets[] = {"sm_90", "gfx942"};
    for (const shape *s = shapes; s < shapes + COUNT_OF(shapes); s++)
        for (int i = 0; i < COUNT_OF(targets); i++) {
            int length = bench_is_smoke() ? 1 : s->length, longer = length * (bench_is_smoke() ? 2 : GROWTH);
            job jobs[] = {{s, targets[i], length, 0}, {s, targets[i], longer, 0}};
            bench_side sides[] = {{"short", time_compile, &jobs[0], 0}, {"long", time_compile, &jobs[1], 0}};
            bench_interleave(sides, COUNT_OF(sides), ROUNDS);
            double times = sides[1].median / sides[0].median;
            bench_record(bench_name_of("compile.length.%s.%s.linearity", s->name, targets[i]).text, GROWTH / times,
                         "%d in %.3g ms, %d in %.4g ms: %.1f times, for %.1f times the code", length, 1e3 * sides[0].median,
                         longer, 1e3 * sides[1].median, times, (double)jobs[1].code_bytes / (double)jobs[0].code_bytes);
        }
}
