#include "device/scale.h"

#include "device/parts.h"

test_run load_scale(haul_device *device) {
    haul_builder *b = engine_builder("scale");
    haul_value *offset = haul_param(b, "offset", HAUL_I8), *x = haul_param_view(b, "x", HAUL_F32, 1, HAUL_READ);
    haul_value *factor = haul_param(b, "factor", HAUL_F16), *y = haul_param_view(b, "y", HAUL_F32, 1, HAUL_WRITE);
    haul_value *n = haul_dim(b, y, 0), *threads = haul_i32(b, THREADS);
    haul_set_grid(b, haul_ceil_div(b, n, threads), NULL, NULL);
    haul_value *i = haul_add(b, haul_mul(b, haul_block_id(b, 0), threads), haul_thread_id(b, 0));
    HAUL_IF (b, haul_lt(b, i, n)) {
        haul_value *product = haul_mul(b, haul_load(b, haul_at1(b, x, i)), haul_convert(b, HAUL_F32, factor));
        haul_store(b, haul_at1(b, y, i), haul_add(b, product, haul_convert(b, HAUL_F32, offset)));
    }
    haul_kernel *kernel = finish_kernel(b);
    test_run run = run_create(device, kernel);
    haul_kernel_destroy(kernel);
    haul_launch_set_float(run.launch, "factor", 3);
    haul_launch_set_int(run.launch, "offset", -2);
    return run;
}

void pass_scale_views(const test_run *run, void *x, void *y) {
    haul_launch_set_view(run->launch, "x", HAUL_F32, x, 1, (const int64_t[]){SCALED}, NULL);
    haul_launch_set_view(run->launch, "y", HAUL_F32, y, 1, (const int64_t[]){SCALED}, NULL);
}

const float *scale_input(void) {
    static float x[SCALED];
    for (int i = 0; i < SCALED; i++) x[i] = (float)i;
    return x;
}

void assert_scaled(const float *y) {
    for (int i = 0; i < SCALED; i++)
        if (y[i] != (float)(3 * i - 2)) ck_abort_msg("y[%d] is %g, not %d", i, y[i], 3 * i - 2);
}
