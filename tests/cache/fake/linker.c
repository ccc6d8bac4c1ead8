/* Gives the fake driver a linker. Its version is the value of FAKE_VERSION. */
#include "driver/fake/functions.h"

#include <stdlib.h>

unsigned cuDriverGetVersion(int *out_version) {
    const char *version = getenv("FAKE_VERSION");
    *out_version = version ? (int)strtol(version, NULL, 10) : 0;
    return fake_call(__func__);
}

unsigned cuLinkCreate_v2(unsigned option_count, unsigned *options, void **values, hl_cuda_linker *out_linker) {
    fake.live++;
    *out_linker = &fake;
    return HL_GPU_SUCCESS;
}

unsigned cuLinkAddData_v2(hl_cuda_linker linker, unsigned kind, void *data, size_t size, const char *name, unsigned option_count,
                          unsigned *options, void **values) {
    return fake_call(__func__);
}

unsigned cuLinkComplete(hl_cuda_linker linker, void **out_cubin, size_t *out_size) {
    static char cubin[] = "machine code";
    *out_cubin = cubin;
    *out_size = sizeof cubin;
    return fake_call(__func__);
}

unsigned cuLinkDestroy(hl_cuda_linker linker) {
    fake.live--;
    return HL_GPU_SUCCESS;
}
