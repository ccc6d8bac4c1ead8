#include "runtime/trial.h"

test_run start_trial(haul_builder *b, const char *id) {
    haul_kernel *kernel = finish_kernel(b);
    test_run run = run_create(open_device(id), kernel);
    haul_kernel_destroy(kernel);
    return run;
}

void end_trial(test_run *run) {
    haul_device *device = run->device;
    run_destroy(run);
    haul_device_destroy(device);
}

const haul_native_launch *assert_accepted(const test_run *run) {
    const haul_native_launch *native = NULL;
    ASSERT_OK(haul_launch_prepare(run->launch, &native, &diag));
    return native;
}

haul_builder *one_block(const char *name) {
    haul_builder *b = haul_builder_create(name);
    haul_set_grid(b, haul_i32(b, 1), NULL, NULL);
    return b;
}
