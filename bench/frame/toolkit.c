#include "frame/toolkit.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 14, MAX_OPTIONS = 32, JITLINK_INPUT_PTX = 2 };

static const char *toolkit_home(void) {
    const char *home = getenv("CUDA_HOME");
    return home ? home : "/usr/local/cuda";
}

void *toolkit_library(const char *name) {
    void *library = NULL;
    for (int version = NEWEST_CUDA; version >= OLDEST_CUDA && !library; version--) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/lib64/lib%s.so.%d", toolkit_home(), name, version);
        library = dlopen(strrchr(path, '/') + 1, RTLD_NOW);
        if (!library) library = dlopen(path, RTLD_NOW);
    }
    return library;
}

static struct {
    int (*Version)(int *major, int *minor);
    int (*CreateProgram)(void **program, const char *source, const char *name, int headers, const void *, const void *);
    int (*CompileProgram)(void *program, int count, const char *const *options);
    int (*GetProgramLogSize)(void *program, size_t *size), (*GetProgramLog)(void *program, char *log);
    int (*GetPTXSize)(void *program, size_t *size), (*GetPTX)(void *program, char *ptx);
    int (*GetCUBINSize)(void *program, size_t *size), (*GetCUBIN)(void *program, char *cubin);
    int (*DestroyProgram)(void **program);
} nvrtc;

static struct {
    int (*Create)(void **linker, uint32_t count, const char *const *options);
    int (*AddData)(void *linker, int kind, const void *data, size_t size, const char *name);
    int (*Complete)(void *linker);
    int (*GetErrorLogSize)(void *linker, size_t *size), (*GetErrorLog)(void *linker, char *log);
    int (*GetLinkedCubinSize)(void *linker, size_t *size), (*GetLinkedCubin)(void *linker, char *cubin);
    int (*Destroy)(void **linker);
} jitlink;

bool nvrtc_open(void) {
    void *library = toolkit_library("nvrtc");
#define HAS(name) TOOLKIT_FIND(nvrtc, library, "nvrtc", name)
    return library && HAS(Version) && HAS(CreateProgram) && HAS(CompileProgram) && HAS(GetProgramLogSize) && HAS(GetProgramLog) &&
           HAS(GetPTXSize) && HAS(GetPTX) && HAS(GetCUBINSize) && HAS(GetCUBIN) && HAS(DestroyProgram);
#undef HAS
}

bool jitlink_open(void) {
    void *library = toolkit_library("nvJitLink");
#define HAS(name) TOOLKIT_FIND(jitlink, library, "nvJitLink", name)
    return library && HAS(Create) && HAS(AddData) && HAS(Complete) && HAS(GetErrorLogSize) && HAS(GetErrorLog) &&
           HAS(GetLinkedCubinSize) && HAS(GetLinkedCubin) && HAS(Destroy);
#undef HAS
}

static blob fetch(void *handle, int (*get_size)(void *, size_t *), int (*get)(void *, char *)) {
    blob result = {0};
    if (get_size(handle, &result.size) == 0) result.data = calloc(result.size + 1, 1);
    if (!result.data || get(handle, result.data) != 0) bench_fail("NVIDIA's compiler gave no output");
    return result;
}

/* NVIDIA's compilers have had a cache, and this option to turn it off, since CUDA 12.9. */
#define NO_CACHE "-no-cache"

static bool has_cache(void) {
    int major = 0, minor = 0;
    nvrtc.Version(&major, &minor);
    return major > 12 || minor >= 9;
}

blob nvrtc_compile(const char *source, const char *target, const char *const *options, bool to_cubin) {
    char arch[32];
    snprintf(arch, sizeof arch, "-arch=%s%s", to_cubin ? "sm" : "compute", strchr(target, '_'));
    const char *all[MAX_OPTIONS] = {arch, NO_CACHE};
    int count = 1 + has_cache();
    while (*options && count < MAX_OPTIONS) all[count++] = *options++;

    void *program = NULL;
    if (nvrtc.CreateProgram(&program, source, "peer.cu", 0, NULL, NULL) != 0) bench_fail("NVRTC cannot create a program");
    if (nvrtc.CompileProgram(program, count, all) != 0)
        bench_fail("NVRTC: %s", fetch(program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog).data);
    blob result = to_cubin ? fetch(program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN) : fetch(program, nvrtc.GetPTXSize, nvrtc.GetPTX);
    nvrtc.DestroyProgram(&program);
    return result;
}

blob jitlink_assemble(const char *ptx, const char *target) {
    char arch[32];
    snprintf(arch, sizeof arch, "-arch=%s", target);
    void *linker = NULL;
    if (jitlink.Create(&linker, 1 + has_cache(), (const char *[]){arch, NO_CACHE}) != 0) bench_fail("nvJitLink refuses %s", arch);
    if (jitlink.AddData(linker, JITLINK_INPUT_PTX, ptx, strlen(ptx) + 1, "haul") != 0 || jitlink.Complete(linker) != 0)
        bench_fail("nvJitLink: %s", fetch(linker, jitlink.GetErrorLogSize, jitlink.GetErrorLog).data);
    blob result = fetch(linker, jitlink.GetLinkedCubinSize, jitlink.GetLinkedCubin);
    jitlink.Destroy(&linker);
    return result;
}

int memory_file(const void *data, size_t size) {
    int file = memfd_create("bench", 0);
    if (file < 0 || write(file, data, size) != (ssize_t)size) bench_fail("cannot make a file in memory");
    return file;
}
