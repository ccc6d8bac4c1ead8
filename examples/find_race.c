/* A kernel with a classic mistake: its barrier comes before its wait. On a GPU it would nearly always give the right answer. The
 * CPU device reports it in one run, and finds nothing once the two are swapped. */
#include "host.h"

enum { THREADS = 128 };

static haul_kernel *reverse(int is_mended) {
    haul_builder *b = haul_builder_create("reverse");
    haul_value *x = haul_param_view(b, "x", HAUL_F32, 1, HAUL_READ), *y = haul_param_view(b, "y", HAUL_F32, 1, HAUL_WRITE);
    haul_value *tile = haul_shared_1d(b, "tile", HAUL_F32, THREADS), *me = haul_thread_id(b, 0);
    haul_set_grid(b, NULL, NULL, NULL);
    haul_value *copy = haul_copy_async(b, haul_at1(b, tile, me), haul_at1(b, x, me), 1, 0);
    if (!is_mended) haul_barrier(b);
    haul_wait(b, &copy, 1);
    if (is_mended) haul_barrier(b);
    haul_store(b, haul_at1(b, y, me), haul_load(b, haul_at1(b, tile, haul_sub(b, haul_i32(b, THREADS - 1), me))));
    haul_kernel *kernel;
    check(haul_builder_finish(b, &kernel, &diag));
    return kernel;
}

static uint32_t count_findings(haul_device *device, haul_kernel *kernel) {
    float x[THREADS] = {0}, y[THREADS]; /* host memory serves the CPU device as it is */
    haul_program *program;
    haul_function *function;
    haul_launch *launch;
    check(haul_compile(kernel, haul_device_get_info(device)->target, NULL, &program, &diag));
    check(haul_function_load(device, program, &function, &diag));
    check(haul_launch_create(function, &launch, &diag));
    haul_launch_set_view(launch, "x", HAUL_F32, x, 1, (int64_t[]){THREADS}, NULL);
    haul_launch_set_view(launch, "y", HAUL_F32, y, 1, (int64_t[]){THREADS}, NULL);
    if (haul_launch_run(launch, NULL, NULL) != HAUL_ERROR_FINDINGS) check(haul_launch_run(launch, NULL, &diag));
    uint32_t count = haul_launch_finding_count(launch);
    for (uint32_t i = 0; i < count; i++) puts(haul_launch_finding(launch, i)->text);
    haul_launch_destroy(launch);
    haul_function_destroy(function);
    haul_program_destroy(program);
    haul_kernel_destroy(kernel);
    return count;
}

int main(void) {
    haul_device *device;
    check(haul_device_open("cpu:sm_80", &device, &diag));
    uint32_t before = count_findings(device, reverse(0)), after = count_findings(device, reverse(1));
    printf("Findings: %u as written, and %u once mended.\n", before, after);
    haul_device_destroy(device);
    return before == 0 || after != 0;
}
