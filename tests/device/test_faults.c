/* A kernel that faults on a GPU. */
#include "device/harness.h"
#include "device/scale.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void read_memory_that_does_not_exist(int device) {
    test_run run = load_scale(open_device(test_device_id(device)));
    float y[SCALED] = {0};
    pass_scale_views(&run, (void *)0x100, run_mirror(&run, y, sizeof y));
    ASSERT_FAILS(run_try_launch(&run, &diag), HAUL_ERROR_DEVICE_LOST, "A kernel has faulted, and only a new process can use");
    if (haul_device_get_info(run.device)->backend == HAUL_BACKEND_CUDA)
        ASSERT_FAILS(haul_device_synchronize(run.device, &diag), HAUL_ERROR_DEVICE_LOST, "CUDA_ERROR_ILLEGAL_ADDRESS");
    end_run(&run);
}

/* ROCm may end the process over a memory fault before haul hears of it, so the fault is made in a child. */
START_TEST(a_fault_loses_the_device) {
    pid_t child = check_fork();
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        read_memory_that_does_not_exist(_i);
        _exit(0);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    bool was_ended_by_rocm = test_device_id(_i)[0] == 'h' && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    if (status != 0 && !was_ended_by_rocm) _exit(1);
}
END_TEST

void add_tests(TCase *tests) {
    if (!add_on_devices(tests, a_fault_loses_the_device, any_gpu)) skip_suite("needs a GPU");
}
