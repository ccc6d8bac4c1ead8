/* The functions of the fake driver that answer or remember something. FAKE_OLD leaves out those that came with CUDA 12. */
#include "functions.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

fake_state fake = {.generations = {90, 90}, .chips = {"gfx942:sramecc+:xnack-", "gfx942"}, .cuda_version = 13000};

static char contexts[FAKE_CARDS];
static _Alignas(256) char memory[256];
static size_t allocated;

unsigned fake_call(const char *name) {
    bool fails = ++fake.calls == fake.failing_call || (fake.failing_name && strcmp(name, fake.failing_name) == 0);
    if (fails && name[0] == 'h') fake.last_error = fake.failure;
    return fails ? fake.failure : HL_GPU_SUCCESS;
}

static int current_card(const char *name) {
    if (name[0] == 'h') return fake.hip_current;
    return fake.depth ? fake.stack[fake.depth - 1] : -1;
}

/* Defines a function that runs its statements unless it is to fail. */
#define FAKE(name, parameters, ...)         \
    unsigned name parameters {              \
        unsigned result = fake_call(#name); \
        if (result == HL_GPU_SUCCESS) {     \
            __VA_ARGS__;                    \
        }                                   \
        return result;                      \
    }
#define BOTH(cuda, hip, parameters, ...) FAKE(cuda, parameters, __VA_ARGS__) FAKE(hip, parameters, __VA_ARGS__)
#define WORK (fake.worked_on = current_card(__func__))
#define CREATE(out) (WORK, fake.live++, *(out) = memory)

BOTH(cuDeviceGetCount, hipGetDeviceCount, (int *out_count), *out_count = FAKE_CARDS)
BOTH(cuDeviceGet, hipDeviceGet, (int *out_card, int ordinal), *out_card = ordinal)
BOTH(cuDeviceGetName, hipDeviceGetName, (char *out_name, int size, int card),
     (void)snprintf(out_name, size, "card %d", fake.is_one_model ? 0 : card))
BOTH(cuDeviceGetAttribute, hipDeviceGetAttribute, (int *out_value, unsigned attribute, int card),
     *out_value = attribute == HL_CUDA_MAJOR   ? fake.generations[card] / 10
                  : attribute == HL_CUDA_MINOR ? fake.generations[card] % 10
                                               : 100 << 10)
FAKE(hipGetDeviceProperties, (hl_hip_properties * out_properties, int ordinal),
     (void)snprintf(out_properties->chip, sizeof out_properties->chip, "%s", fake.chips[ordinal]))

FAKE(cuDriverGetVersion, (int *out_version), *out_version = fake.cuda_version)
FAKE(cuDevicePrimaryCtxRetain, (hl_cuda_context * out_context, int card), fake.live++, *out_context = &contexts[card])
FAKE(cuDevicePrimaryCtxRelease_v2, (int card), fake.live--)
FAKE(cuCtxGetCurrent, (hl_cuda_context * out_context), *out_context = fake.depth ? &contexts[current_card(__func__)] : NULL)
FAKE(cuCtxPushCurrent_v2, (hl_cuda_context context), fake.stack[fake.depth++] = (int)((char *)context - contexts))
FAKE(cuCtxGetDevice, (int *out_card), *out_card = current_card(__func__))
FAKE(hipGetDevice, (int *out_ordinal), *out_ordinal = fake.hip_current)

/* The two calls that restore what was current do so even when they fail, since haul could do nothing more about that. */
unsigned cuCtxPopCurrent_v2(hl_cuda_context *out_context) {
    *out_context = &contexts[fake.stack[--fake.depth]];
    return fake_call(__func__);
}

unsigned hipSetDevice(int ordinal) {
    unsigned result = fake_call(__func__);
    if (result == HL_GPU_SUCCESS || ordinal == 0) fake.hip_current = ordinal;
    return result;
}

/* Allocations do not overlap, though nothing is behind their addresses. */
BOTH(cuMemAlloc_v2, hipMalloc, (hl_gpu_address * out_address, size_t bytes), CREATE(out_address),
     *out_address = (hl_gpu_address)((uintptr_t)memory + allocated), allocated += (bytes / sizeof memory + 1) * sizeof memory)
BOTH(cuStreamCreate, hipStreamCreateWithFlags, (hl_gpu_stream * out_stream, unsigned flags), CREATE(out_stream))
BOTH(cuEventCreate, hipEventCreateWithFlags, (hl_gpu_event * out_event, unsigned flags), CREATE(out_event))
BOTH(cuMemFree_v2, hipFree, (hl_gpu_address address), WORK, fake.live--)
BOTH(cuStreamDestroy_v2, hipStreamDestroy, (hl_gpu_stream stream), WORK, fake.live--,
     fake.first_stream_end = fake.first_stream_end ? fake.first_stream_end : fake.calls)
BOTH(cuEventDestroy_v2, hipEventDestroy, (hl_gpu_event event), WORK, fake.live--)
BOTH(cuModuleUnload, hipModuleUnload, (hl_gpu_module module), WORK, fake.live--)
FAKE(hipModuleLoadData, (hl_gpu_module * out_module, const void *image), CREATE(out_module))

unsigned cuModuleLoadDataEx(hl_gpu_module *out_module, const void *image, unsigned option_count, unsigned *options,
                            void **values) {
    unsigned result = fake_call(__func__);
    fake.image = image;
    if (result == HL_GPU_SUCCESS) CREATE(out_module);
    else if (option_count == 2 && options[0] == HL_CUDA_JIT_ERROR_LOG && options[1] == HL_CUDA_JIT_ERROR_LOG_BYTES)
        (void)snprintf(values[0], (size_t)values[1], "the assembler's own words");
    return result;
}

static void read_arguments(void **params) {
    for (int i = 0; i < fake.argument_count; i++) memcpy(&fake.last_argument, params[i], sizeof fake.last_argument);
}

BOTH(cuLaunchKernel, hipModuleLaunchKernel,
     (hl_gpu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
      unsigned block_z, unsigned shared_bytes, hl_gpu_stream stream, void **params, void **extra),
     WORK, fake.launches++, fake.starts_early = false, read_arguments(params))

#ifndef FAKE_OLD
static void read_attributes(const hl_cuda_launch *config) {
    fake.starts_early = false;
    for (const hl_cuda_attribute *a = config->attributes; a < config->attributes + config->attribute_count; a++) {
        if (a->id == HL_CUDA_ATTRIBUTE_CLUSTER) memcpy(fake.cluster, a->value.cluster, sizeof fake.cluster);
        if (a->id == HL_CUDA_ATTRIBUTE_STARTS_EARLY) fake.starts_early = a->value.is_allowed;
    }
}

FAKE(cuLaunchKernelEx, (const hl_cuda_launch *config, hl_gpu_function function, void **params, void **extra), WORK,
     fake.launches++, read_attributes(config))
FAKE(cuTensorMapEncodeTiled,
     (hl_cuda_map * out_map, unsigned type, uint32_t rank, void *address, const uint64_t *dims, const uint64_t *strides,
      const uint32_t *box, const uint32_t *element_strides, unsigned interleave, unsigned swizzle, unsigned l2_promotion,
      unsigned fill),
     WORK, fake.encodes++, memset(out_map, 0xff, FAKE_MAP_BYTES))
#endif

const char *hipGetErrorName(unsigned status) { return "FAKE_ERROR"; }
const char *hipGetErrorString(unsigned status) { return "as the test asked"; }
FAKE(cuGetErrorName, (unsigned status, const char **out_name), *out_name = hipGetErrorName(status))
FAKE(cuGetErrorString, (unsigned status, const char **out_text), *out_text = hipGetErrorString(status))

unsigned hipGetLastError(void) {
    unsigned last = fake.last_error;
    fake.last_error = HL_GPU_SUCCESS;
    return last;
}

unsigned cuStreamIsCapturing(hl_gpu_stream stream, unsigned *out_state) {
    *out_state = fake.captures;
    return 0;
}

unsigned hipStreamIsCapturing(hl_gpu_stream stream, unsigned *out_state) { return cuStreamIsCapturing(stream, out_state); }

unsigned cuThreadExchangeStreamCaptureMode(unsigned *mode) {
    unsigned before = fake.capture_mode;
    fake.capture_mode = *mode;
    *mode = before;
    return 0;
}

unsigned hipThreadExchangeStreamCaptureMode(unsigned *mode) { return cuThreadExchangeStreamCaptureMode(mode); }
