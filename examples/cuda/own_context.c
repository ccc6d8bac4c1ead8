/* haul inside an application that owns its CUDA context, stream and memory. An application would link with -lcuda; this one opens
 * the driver itself, so that it can say when there is none. */
#include <cuda.h>
#include <dlfcn.h>
#include <haul/haul.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 256, EXIT_SKIPPED = 77 };
static void *driver;
static haul_diag *diag;

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice card); /* every driver has this form */

#define NAME_OF(function) #function
#define CUDA(function, ...) check_cuda(((__typeof__(&(function)))dlsym(driver, NAME_OF(function)))(__VA_ARGS__), #function)

static void check_cuda(CUresult result, const char *name) {
    if (result != CUDA_SUCCESS) fprintf(stderr, "%s failed with %d\n", name, (int)result), exit(EXIT_FAILURE);
}

static void check(haul_status status) {
    if (status != HAUL_OK) fprintf(stderr, "%s\n", haul_diag_text(diag)), exit(EXIT_FAILURE);
}

static void double_in_place(CUcontext context, CUstream native, CUdeviceptr data) {
    haul_builder *b = haul_builder_create("twice");
    haul_value *mine = haul_at1(b, haul_param_view(b, "x", HAUL_F32, 1, HAUL_READ_WRITE), haul_thread_id(b, 0));
    haul_set_block(b, COUNT, 1, 1);
    haul_set_grid(b, NULL, NULL, NULL);
    haul_store(b, mine, haul_mul(b, haul_load(b, mine), haul_f32(b, 2)));

    haul_kernel *kernel;
    haul_device *device;
    haul_stream *stream;
    haul_program *program;
    haul_function *function;
    haul_launch *launch;
    check(haul_builder_finish(b, &kernel, &diag));
    check(haul_device_from_cuda_context(context, &device, &diag)); /* these two stay the application's */
    check(haul_stream_wrap(device, native, &stream, &diag));
    check(haul_compile(kernel, haul_device_get_info(device)->target, NULL, &program, &diag));
    check(haul_function_load(device, program, &function, &diag));
    check(haul_launch_create(function, &launch, &diag));
    haul_launch_set_view(launch, "x", HAUL_F32, (void *)data, 1, (int64_t[]){COUNT},
                         NULL); /* NOLINT(performance-no-int-to-ptr) */
    check(haul_launch_run(launch, stream, &diag));
    check(haul_stream_synchronize(stream, &diag));

    haul_launch_destroy(launch);
    haul_function_destroy(function);
    haul_program_destroy(program);
    haul_stream_destroy(stream);
    haul_device_destroy(device);
    haul_kernel_destroy(kernel);
}

int main(void) {
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) return puts("This example needs an NVIDIA driver."), EXIT_SKIPPED;
    CUdevice card;
    CUcontext context, current;
    CUstream stream;
    CUdeviceptr data;
    float x[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = (float)i;
    CUDA(cuInit, 0);
    CUDA(cuDeviceGet, &card, 0);
    CUDA(cuCtxCreate_v2, &context, 0, card);
    CUDA(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
    CUDA(cuMemAlloc, &data, sizeof x);
    CUDA(cuMemcpyHtoD, data, x, sizeof x);

    double_in_place(context, stream, data);

    CUDA(cuMemcpyDtoH, x, data, sizeof x);
    CUDA(cuCtxGetCurrent, &current);
    int right = 0;
    for (int i = 0; i < COUNT; i++) right += x[i] == (float)(2 * i);
    printf("%d of %d results are right, and the context is %s.\n", right, COUNT, current == context ? "still current" : "lost");
    return right != COUNT || current != context;
}
