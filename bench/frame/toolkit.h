/* NVIDIA's compilers as peers. They are opened at run time, so the benchmarks build without them. */
#ifndef BENCH_FRAME_TOOLKIT_H
#define BENCH_FRAME_TOOLKIT_H

#include "frame/bench.h"

/* Free `data`. */
typedef struct blob {
    char *data;
    size_t size;
} blob;

/* haul's PTX or AMD assembly, from the first builder call. */
blob bench_assembly(const ref_problem *problem, const char *target);

/* A library such as "cublas", or NULL; and a symbol of it, into the field of that name. */
void *toolkit_library(const char *name);
#define TOOLKIT_FIND(table, library, prefix, name) ((table).name = (__typeof__((table).name))dlsym(library, prefix #name))

/* Whether the library is where the loader looks, or under CUDA_HOME or /usr/local/cuda. Ask both before using either. */
bool nvrtc_open(void);
bool jitlink_open(void);

/* With the caches off: PTX, or a cubin. `options` end with NULL. */
blob nvrtc_compile(const char *source, const char *target, const char *const *options, bool to_cubin);
blob jitlink_assemble(const char *ptx, const char *target);

/* A descriptor of these bytes, which child processes can open under /dev/fd. */
int memory_file(const void *data, size_t size);

#endif
