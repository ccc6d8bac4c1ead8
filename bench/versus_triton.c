/* The time that the reference kernels take to compile, beside Triton's with the same tiles, stages and warps. */
#include "frame/triton.h"

#include <stdlib.h>

enum { ROUNDS = 9 };

typedef struct match {
    const char *kernel, *target, *settings;
} match;

#define LARGE "dtype=bf16 m=4096 n=4096 k=4096 "
#define CAUSAL "dtype=bf16 d=128 causal=1 stages=2 m=128 threads=256 "

static const match matches[] = {{"softmax", "sm_90", ""},
                                {"gemm", "sm_90", LARGE "tile_m=128 tile_n=256 tile_k=64 stages=3 threads=256"},
                                {"attention", "sm_90", CAUSAL "n=128"},
                                {"gemm", "gfx942", LARGE "tile_m=128 tile_n=128 tile_k=32 stages=3 threads=256"},
                                {"attention", "gfx942", CAUSAL "n=32"}};

static ref_problem problem_of(const match *m) { return bench_problem(m->kernel, m->settings); }

typedef struct race {
    const match *match;
    bool to_cubin; /* both sides then pay for the same ptxas, each on its own PTX */
} race;

static double time_rest(const race *r, blob code) {
    double start = bench_thread_time();
    if (r->to_cubin) free(ptxas_assemble(code).data);
    free(code.data);
    return bench_thread_time() - start;
}

static double time_haul(void *context) {
    const race *r = context;
    ref_problem problem = problem_of(r->match);
    double start = bench_thread_time();
    blob code = bench_code(&problem, r->match->target, HAUL_OUTPUT_BINARY);
    double seconds = bench_thread_time() - start;
    return seconds + time_rest(r, code);
}

/* softmax chooses its own block, so Triton is told what that is. */
static bench_name threads_of(const match *m) {
    ref_problem problem = problem_of(m);
    haul_program *program = NULL;
    BENCH_OK(ref_compile(&problem, m->target, NULL, &program, &diag));
    bench_name setting = bench_name_of("threads=%u", haul_program_get_info(program)->block[0]);
    haul_program_destroy(program);
    return setting;
}

static double time_triton(void *context) {
    const race *r = context;
    const match *m = r->match;
    ref_problem problem = problem_of(m);
    triton_code code = triton_compile(&problem, m->target, ref_value(&problem, "threads") ? "" : threads_of(m).text);
    return code.seconds + time_rest(r, code.assembly);
}

static void run_race(race r, bool has_triton) {
    bench_name figure =
        bench_name_of("compile.%s.%s.%s_vs_triton", r.match->kernel, r.match->target, r.to_cubin ? "binary" : "asm");
    if (!has_triton || (r.to_cubin && !ptxas_find())) {
        bench_unmeasured(figure.text, "%s", has_triton ? "ptxas was not found; set CUDA_HOME" : triton_absence);
        return;
    }
    bench_side sides[] = {{"haul", time_haul, &r, 0}, {triton_name(), time_triton, &r, 0}};
    bench_interleave(sides, COUNT_OF(sides), ROUNDS);
    bench_compare(figure.text, &sides[0], &sides[1]);
}

BENCHMARK(triton) {
    bool has_triton = triton_open("HAUL_BENCH_TIMES_PYTHON");
    if (has_triton) triton_record_version("version.triton_for_times", 306);
    for (const match *m = matches; m < matches + COUNT_OF(matches); m++) {
        run_race((race){m, false}, has_triton);
        if (m->target[0] == 's') run_race((race){m, true}, has_triton);
    }
}
