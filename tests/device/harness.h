/* Choosing the devices that a test runs on, and running it with copies landing both late and early. */
#ifndef TESTS_DEVICE_HARNESS_H
#define TESTS_DEVICE_HARNESS_H

#include "support/devices.h"

/* What add_tests can know of a device without opening it. */
typedef struct device_traits {
    haul_backend backend;
    haul_engine engines;
    bool is_first_cpu;
} device_traits;

typedef bool device_filter(const device_traits *traits);
device_filter any_device, any_gpu, gpus_and_one_cpu, cuda_gpus, with_cp_async, with_bulk, cuda_gpus_with_bulk, with_matrix_units,
    with_blackwell;

const haul_target *target_of_device(int device);

/* Adds a test once for each device that the filter accepts, with the index for test_device_id in `_i`. Returns how many. */
int add_on_devices(TCase *tests, const TTest *test, device_filter *accepts);

/* Finishes the builder's kernel, and loads it on a test device. `options` may be NULL. */
test_run start_run(int device, haul_builder *b, const haul_compile_options *options);
/* Also closes the device. */
void end_run(test_run *run);

/* Repeats a statement: on the CPU device with copies landing late, and then early with the threads in reverse; on a GPU once. */
#define EACH_LANDING(run) for (int landing = 0; choose_landing(run, landing); landing++)
bool choose_landing(const test_run *run, int landing);

/* Host memory that is freed when the test's process ends. No byte is zero, and no float in it is a NaN. */
void *random_bytes(size_t bytes, uint64_t seed);
/* Fails with the first element that differs. */
void assert_same_elements(const test_run *run, const char *what, const void *got, const void *expected, size_t count,
                          size_t size);

#endif
