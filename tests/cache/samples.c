#include "cache/samples.h"

#include <stdio.h>
#include <string.h>

const char sample_text[] = "haul 1\n"
                           "const stages = 2\n"
                           "kernel sample(x: read f32[?*4] rows_aligned(16), y: write f32[?], alpha: f32, spare: i32) {\n"
                           "    block 32\n"
                           "    require(\"y is as long as x\", dim(y, 0) == dim(x, 0))\n"
                           "    grid(ceil_div(dim(x, 0), 128))\n"
                           "    shared ring: f32[stages, 128]\n"
                           "    shared pool: f32[32 + spare]\n"
                           "    let me = thread_id(0)\n"
                           "    let at = block_id(0) * 128 + 4 * me\n"
                           "    pool[me] = alpha\n"
                           "    if at < dim(x, 0) {\n"
                           "        wait(copy_async(ring[stages - 1, 4 * me], x[at], 4))\n"
                           "        static for i in 0..4 { y[at + i] = pool[me] * ring[stages - 1, 4 * me + i] }\n"
                           "    }\n"
                           "}\n";

const char boxes_text[] = "haul 1\n"
                          "kernel boxes(x: read tensor_map f32[?, ?] box(8, 8) swizzle(32) l2_promotion(128) fill_nan,\n"
                          "             y: write tensor_map f32[?, ?] box(8, 8) swizzle(32)) {\n"
                          "    block 1\n"
                          "    cluster 2\n"
                          "    grid(2)\n"
                          "    shared tile: f32[8, 8] swizzle(32)\n"
                          "    shared full: mbarrier[1]\n"
                          "    mbarrier_init(full[0], 1)\n"
                          "    fence_mbarrier_init()\n"
                          "    fence_proxy()\n"
                          "    tensor_load(tile[0, 0], x[8 * block_id(0), 0], full[0], flags=arrive)\n"
                          "    mbarrier_wait(full[0], 0)\n"
                          "    wait(tensor_store(y[8 * block_id(0), 0], tile[0, 0]))\n"
                          "}\n";

haul_kernel *kernel_of(const char *text, const char *define) {
    haul_kernel *kernel = NULL;
    ASSERT_OK(haul_kernel_parse(text, strlen(text), "k.haul", &define, define != NULL, &kernel, &diag));
    return KEEP(kernel);
}

haul_program *program_of(const char *text, const char *target) {
    haul_kernel *kernel = kernel_of(text, NULL);
    haul_program *program = compile_for(kernel, target, NULL);
    haul_kernel_destroy(kernel);
    return program;
}

haul_program *reopened(const haul_program *program) {
    size_t size = 0;
    const char *bytes = output_of(program, HAUL_OUTPUT_SAVED, &size);
    haul_program *opened = NULL;
    ASSERT_OK(haul_program_open(bytes, size, &opened, &diag));
    return KEEP(opened);
}

void assert_same_output(const haul_program *one, const haul_program *other, haul_output output) {
    size_t size = 0, other_size = 0;
    const char *bytes = output_of(one, output, &size), *other_bytes = output_of(other, output, &other_size);
    ck_assert_msg(size == other_size && memcmp(bytes, other_bytes, size) == 0, "output %u differs", output);
}

void assert_sample_runs(haul_device *device, haul_program *program) {
    enum { LENGTH = 300 };
    float x[LENGTH], y[LENGTH] = {0};
    for (int i = 0; i < LENGTH; i++) x[i] = (float)i;
    test_run run = run_load(device, program);
    run_set_1d(&run, "x", HAUL_F32, x, LENGTH);
    run_set_1d(&run, "y", HAUL_F32, y, LENGTH);
    haul_launch_set_float(run.launch, "alpha", 3);
    haul_launch_set_int(run.launch, "spare", 5);
    run_launch(&run);
    for (int i = 0; i < LENGTH; i++) ck_assert_float_eq(y[i], 3 * x[i]);
    run_destroy(&run);
}

void assert_boxes_run(haul_device *device, haul_program *program) {
    enum { ROWS = 16, COLUMNS = 8 };
    float x[ROWS * COLUMNS], y[ROWS * COLUMNS] = {0};
    for (int i = 0; i < ROWS * COLUMNS; i++) x[i] = (float)i + 1;
    test_run run = run_load(device, program);
    run_set_2d(&run, "x", HAUL_F32, x, ROWS, COLUMNS);
    run_set_2d(&run, "y", HAUL_F32, y, ROWS, COLUMNS);
    run_launch(&run);
    for (int i = 0; i < ROWS * COLUMNS; i++) ck_assert_float_eq(y[i], x[i]);
    run_destroy(&run);
}

haul_cache *open_cache(uint32_t flags, uint64_t disk_bytes, uint64_t memory_bytes) {
    haul_cache *cache = NULL;
    haul_cache_options options = {sizeof options, flags, "cache", disk_bytes, memory_bytes};
    ASSERT_OK(haul_cache_create(&options, &cache, &diag));
    return KEEP(cache);
}

haul_program *cached_sample(haul_cache *cache, const char *target, int stages) {
    char define[32];
    snprintf(define, sizeof define, "stages=%d", stages);
    haul_kernel *kernel = kernel_of(sample_text, define);
    haul_program *program = compile_for(kernel, target, &(haul_compile_options){sizeof(haul_compile_options), .cache = cache});
    haul_kernel_destroy(kernel);
    ck_assert_uint_eq(haul_program_get_info(program)->shared_bytes, stages * 128 * sizeof(float));
    return program;
}

haul_cache_counter compile_through(haul_cache *cache, int stages) {
    uint64_t memory_hits = haul_cache_count(cache, HAUL_CACHE_MEMORY_HITS), misses = haul_cache_count(cache, HAUL_CACHE_MISSES);
    uint64_t disk_hits = haul_cache_count(cache, HAUL_CACHE_DISK_HITS);
    haul_program_destroy(cached_sample(cache, "sm_80", stages));
    if (haul_cache_count(cache, HAUL_CACHE_MEMORY_HITS) > memory_hits) return HAUL_CACHE_MEMORY_HITS;
    if (haul_cache_count(cache, HAUL_CACHE_DISK_HITS) > disk_hits) return HAUL_CACHE_DISK_HITS;
    ck_assert_uint_gt(haul_cache_count(cache, HAUL_CACHE_MISSES), misses);
    return HAUL_CACHE_MISSES;
}
