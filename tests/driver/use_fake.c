#include "driver/use_fake.h"

#include <dlfcn.h>
#include <stdlib.h>

fake_state *load_fake(const char *library) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    ck_assert_msg(handle, "cannot load %s", library);
    return dlsym(handle, "fake");
}

fake_state *use_fake(const char *library) {
    setenv("HAUL_CUDA_LIBRARY", library, 1);
    setenv("HAUL_HIP_LIBRARY", library, 1);
    return load_fake(library);
}
