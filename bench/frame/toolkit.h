/* NVIDIA's compilers as peers. They are opened at run time, so the benchmarks build without them. */
#ifndef BENCH_FRAME_TOOLKIT_H
#define BENCH_FRAME_TOOLKIT_H

#include "frame/bench.h"

/* Free `data`. */
typedef struct blob {
    char *data;
    size_t size;
} blob;

/* Whether the library is where the loader looks, or under CUDA_HOME or /usr/local/cuda. Ask both before using either. */
bool nvrtc_open(void);
bool jitlink_open(void);

/* With the caches off: PTX, or a cubin. `options` end with NULL. */
blob nvrtc_compile(const char *source, const char *target, const char *const *options, bool to_cubin);
blob jitlink_assemble(const char *ptx, const char *target);

/* The SASS instructions in one trip of a cubin's first loop that has `marker` in it, where a trip has one `marker`: so a loop
 * that was unrolled is counted fairly. Negative if there is no nvdisasm to ask. */
double sass_loop_length(blob cubin, const char *marker);

#endif
