/* A hit in each tier of the cache beside a compile, each from the first builder call. */
#include "frame/bench.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 31 };

static double time_gemm(void *cache) {
    ref_problem problem = ref_problem_usual(&ref_gemm);
    haul_compile_options options = {.size = sizeof options, .cache = cache};
    haul_program *program = NULL;
    double start = bench_wall_time();
    BENCH_OK(ref_compile(&problem, "sm_80", &options, &program, &diag));
    haul_program_destroy(program);
    return bench_wall_time() - start;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

BENCHMARK(cache) {
    char folder[] = P_tmpdir "/haul-bench-XXXXXX";
    if (!mkdtemp(folder)) bench_fail("cannot make %s", folder);
    haul_cache *memory = NULL, *disk = NULL;
    BENCH_OK(haul_cache_create(&(haul_cache_options){sizeof(haul_cache_options), .flags = HAUL_CACHE_NO_DISK}, &memory, &diag));
    BENCH_OK(haul_cache_create(&(haul_cache_options){sizeof(haul_cache_options), HAUL_CACHE_NO_MEMORY, .folder = folder}, &disk,
                               &diag));
    bench_side sides[] = {{"compile", time_gemm, NULL, 0}, {"memory", time_gemm, memory, 0}, {"disk", time_gemm, disk, 0}};
    bench_interleave(sides, COUNT_OF(sides), ROUNDS);
    bool hit = haul_cache_count(memory, HAUL_CACHE_MISSES) == 1 && haul_cache_count(disk, HAUL_CACHE_MISSES) == 1;
    haul_cache_destroy(memory);
    haul_cache_destroy(disk);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    if (!hit) bench_fail("a cache missed after its first compile");
    bench_compare("cache.memory_vs_compile", &sides[1], &sides[0]);
    bench_compare("cache.disk_vs_compile", &sides[2], &sides[0]);
}
