/* With mbarrier_timeout_ms, a wait that would hang a GPU fails an assertion that names its line. */
#include "device/harness.h"
#include "support/kernel_text.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const char text[] = "haul 1; kernel stuck(arrivals: i32) { block 32; grid(1); shared full: mbarrier[1]\n"
                           "if thread_id(0) == 0 { mbarrier_init(full[0], arrivals) }\n"
                           "barrier(); mbarrier_arrive(full[0])\n"
                           "mbarrier_wait(full[0], 0) }";

/* The driver writes a failed assertion to the standard error. */
START_TEST(a_hang_becomes_an_assertion) {
    haul_device *device = open_device(test_device_id(_i));
    haul_kernel *kernel = parsed_kernel(text);
    haul_compile_options options = {.mbarrier_timeout_ms = 20};
    test_run run = run_load(device, compile_for(kernel, haul_device_get_info(device)->target, &options));
    haul_launch_set_int(run.launch, "arrivals", 32);
    run_launch(&run);

    int log = memfd_create("log", 0), saved = dup(STDERR_FILENO);
    ck_assert(log >= 0 && saved >= 0 && dup2(log, STDERR_FILENO) >= 0);
    haul_launch_set_int(run.launch, "arrivals", 33);
    ASSERT_FAILS(run_try_launch(&run, &diag), HAUL_ERROR_DEVICE_LOST, "CUDA_ERROR_ASSERT");
    fflush(stderr);
    ck_assert_int_ge(dup2(saved, STDERR_FILENO), 0);

    char written[4096] = {0};
    ck_assert_int_gt(pread(log, written, sizeof written - 1, 0), 0);
    ASSERT_CONTAINS(written, "test.haul:4");
    ASSERT_CONTAINS(written, "mbarrier_wait: the phase did not complete within 20 ms");
    end_run(&run);
    haul_kernel_destroy(kernel);
}
END_TEST

static bool has_mbarriers(const device_traits *traits) { return cuda_gpus(traits) && with_cp_async(traits); }

void add_tests(TCase *tests) {
    if (!add_on_devices(tests, a_hang_becomes_an_assertion, has_mbarriers)) skip_suite("needs an NVIDIA GPU, sm_80 or later");
}
