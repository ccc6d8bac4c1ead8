/* A launch can be captured in a CUDA or HIP graph. */
#include "device/harness.h"
#include "device/scale.h"
#include "driver/loader.h"

#include <dlfcn.h>

enum { BYTES = SCALED * sizeof(float), CAPTURE_GLOBALLY = 0 };

/* The two drivers' functions differ only in name. */
static void *driver_function(int device, const char *of_cuda, const char *of_hip) {
    bool is_cuda = test_device_id(device)[0] == 'c';
    void *driver = dlopen((is_cuda ? hl_cuda_driver() : hl_hip_driver())->path, RTLD_NOW | RTLD_NOLOAD);
    const char *name = is_cuda ? of_cuda : of_hip;
    ck_assert_ptr_nonnull(name);
    void *function = dlsym(driver, name);
    ck_assert_msg(function, "the driver has no %s", name);
    return function;
}

/* Global capture fails if any thread allocates or synchronises meanwhile. The launch's first run, with its checks, is inside. */
START_TEST(a_captured_launch_runs_with_the_graph_and_not_before) {
    test_run run = load_scale(open_device(test_device_id(_i)));
    int (*begin)(void *, int) = driver_function(_i, "cuStreamBeginCapture_v2", "hipStreamBeginCapture");
    int (*end)(void *, void **) = driver_function(_i, "cuStreamEndCapture", "hipStreamEndCapture");
    int (*instantiate)(void **, void *, unsigned long long) =
        driver_function(_i, "cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags");
    int (*launch)(void *, void *) = driver_function(_i, "cuGraphLaunch", "hipGraphLaunch");
    haul_stream *stream = NULL;
    void *x = NULL, *y = NULL, *graph = NULL, *ready = NULL, *context = NULL;
    float result[SCALED];
    if (test_device_id(_i)[0] == 'c') {
        int (*retain)(void **, int) = driver_function(_i, "cuDevicePrimaryCtxRetain", NULL);
        int (*make_current)(void *) = driver_function(_i, "cuCtxSetCurrent", NULL);
        ck_assert(retain(&context, 0) == 0 && make_current(context) == 0);
    }
    ASSERT_OK(haul_stream_create(run.device, &stream, &diag));
    ASSERT_OK(haul_memory_allocate(run.device, BYTES, &x, &diag));
    ASSERT_OK(haul_memory_allocate(run.device, BYTES, &y, &diag));
    ASSERT_OK(haul_memory_upload(run.device, x, scale_input(), BYTES, stream, &diag));
    ASSERT_OK(haul_memory_fill(run.device, y, 0, BYTES, stream, &diag));
    pass_scale_views(&run, x, y);

    ck_assert_int_eq(begin(haul_stream_native(stream), CAPTURE_GLOBALLY), 0);
    ASSERT_OK(haul_launch_run(run.launch, stream, &diag));
    ck_assert_int_eq(end(haul_stream_native(stream), &graph), 0);
    ASSERT_OK(haul_memory_download(run.device, result, y, BYTES, stream, &diag));
    ck_assert(result[SCALED - 1] == 0);

    ck_assert_int_eq(instantiate(&ready, graph, 0), 0);
    ck_assert_int_eq(launch(ready, haul_stream_native(stream)), 0);
    ASSERT_OK(haul_memory_download(run.device, result, y, BYTES, stream, &diag));
    assert_scaled(result);
}
END_TEST

void add_tests(TCase *tests) {
    if (!add_on_devices(tests, a_captured_launch_runs_with_the_graph_and_not_before, any_gpu)) skip_suite("needs a GPU");
}
