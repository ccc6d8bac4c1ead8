/* From a problem to its kernel, its program and a run of it. */
#include "kernels.h"

haul_status ref_build(const ref_problem *problem, const haul_target *target, haul_kernel **out_kernel, haul_diag **out_diag) {
    haul_builder *b = haul_builder_create(problem->kernel->name);
    problem->kernel->build(b, problem, target);
    return haul_builder_finish(b, out_kernel, out_diag);
}

haul_status ref_compile(const ref_problem *problem, const char *target, const haul_compile_options *options,
                        haul_program **out_program, haul_diag **out_diag) {
    const haul_target *chip = NULL;
    haul_kernel *kernel = NULL;
    haul_status status = haul_target_find(target, &chip, out_diag);
    if (!status) status = ref_build(problem, chip, &kernel, out_diag);
    if (!status) status = haul_compile(kernel, target, options, out_program, out_diag);
    haul_kernel_destroy(kernel);
    return status;
}

void ref_bind(const ref_problem *problem, haul_launch *launch, void *const *addresses) {
    for (uint32_t i = 0; i < ref_argument_count(problem->kernel); i++) {
        const ref_argument *argument = &problem->kernel->arguments[i];
        int64_t shape[HAUL_MAX_RANK];
        ref_shape(problem, i, shape);
        haul_launch_set_view(launch, argument->name, problem->dtype, addresses[i], argument->rank, shape, NULL);
    }
}

haul_status ref_run(ref_data *data, haul_device *device, haul_launch *launch, haul_diag **out_diag) {
    uint32_t count = ref_argument_count(data->problem.kernel);
    void *addresses[REF_MAX_ARGUMENTS] = {0};
    haul_status status = HAUL_OK;
    for (uint32_t i = 0; i < count && !status; i++) {
        status = haul_memory_allocate(device, data->bytes[i], &addresses[i], out_diag);
        if (!status) status = haul_memory_upload(device, addresses[i], data->arrays[i], data->bytes[i], NULL, out_diag);
    }
    if (!status) {
        ref_bind(&data->problem, launch, addresses);
        status = haul_launch_run(launch, NULL, out_diag);
    }
    if (!status) status = haul_device_synchronize(device, out_diag);
    for (uint32_t i = 0; i < count; i++) {
        if (!status && data->expected[i])
            status = haul_memory_download(device, data->arrays[i], addresses[i], data->bytes[i], NULL, out_diag);
        haul_memory_free(device, addresses[i], NULL);
    }
    return status;
}
