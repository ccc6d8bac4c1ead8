/* The chips that haul compiles for. Targets are static data, so you never destroy one, and any thread may use them. */
#ifndef HAUL_TARGET_H
#define HAUL_TARGET_H

#include "haul/base.h"

typedef uint32_t haul_vendor;
enum { HAUL_VENDOR_NVIDIA = 1, HAUL_VENDOR_AMD = 2 };

/* The ways in which a chip moves data between global and shared memory. A set of them is a bit mask. */
typedef uint32_t haul_engine;
enum {
    HAUL_ENGINE_REGISTERS = 1, /* ordinary loads and stores; every chip has it */
    HAUL_ENGINE_CP_ASYNC = 2,
    HAUL_ENGINE_BULK = 4,
    HAUL_ENGINE_TENSOR = 8,
    HAUL_ENGINE_LDS_DMA = 16,   /* AMD's loads to LDS, whose destination is contiguous across the wave */
    HAUL_ENGINE_LDS_ASYNC = 32, /* gfx1250's loads to LDS and stores from it, with an address for each lane */
    HAUL_ENGINE_LDS_TENSOR = 64 /* its tensor engine, which takes the plain forms of the bulk and tensor copies */
};

/* The operands for which a chip has a matrix instruction. haul_dot takes the others too, but more slowly. */
typedef uint32_t haul_matrix_units;
enum {
    HAUL_MATRIX_F16 = 1,
    HAUL_MATRIX_BF16 = 2,
    HAUL_MATRIX_WARPGROUP = 4, /* wgmma, which suits larger tiles */
    HAUL_MATRIX_F8 = 8,        /* f8e4m3 and f8e5m2 */
    HAUL_MATRIX_F8_FNUZ = 16,
    HAUL_MATRIX_I8 = 32,
    HAUL_MATRIX_TF32 = 64,
    HAUL_MATRIX_F32 = 128,
    HAUL_MATRIX_F64 = 256,
    HAUL_MATRIX_SCALES = 512,        /* 8-bit floats with an f8e8m0 for each 32; on NVIDIA, MXFP4 and NVFP4 too */
    HAUL_MATRIX_TENSOR_MEMORY = 1024 /* tcgen05, whose sums lie in tensor memory. It suits tiles of 128 rows and more */
};

typedef struct haul_target {
    const char *name; /* "sm_80", "gfx942" */
    haul_vendor vendor;
    haul_engine engines;
    uint32_t warp_size;
    uint32_t max_threads;      /* in a block */
    uint32_t max_shared_bytes; /* for a block */
    uint32_t max_cluster_size; /* in blocks; 1 where there are no clusters */
    haul_matrix_units matrix_units;
    /* Chips of one family, such as "gfx110x", have the same engines, matrix units and limits. On AMD each still needs its own
     * code. An NVIDIA family's name, such as "sm_100f", is a target whose code all its chips run. */
    const char *family;
} haul_target;

/* Every chip, with those of a family next to each other. */
HAUL_API uint32_t haul_target_count(void);
/* NULL past the last one. */
HAUL_API const haul_target *haul_target_at(uint32_t index);

/* Finds the target that serves a chip, named in any case as "sm_90", "sm90", "compute_90", "9.0", "gfx942", or as a product such
 * as "H100", "MI300X" or "RX 7800 XT". AMD's feature suffixes (":xnack-") are ignored, and an NVIDIA chip that has no row gets
 * the nearest older target whose PTX it runs. From sm_100 on, the suffix "f" names a family target, which haul_target_at does not
 * list: its code runs on that chip and on the later ones of its family. The suffix "a" means the same as none. */
HAUL_API haul_status haul_target_find(const char *name, const haul_target **out_target, haul_diag **out_diag);

/* "cp.async", "registers" and so on, for one engine. */
HAUL_API const char *haul_engine_name(haul_engine engine);

#endif
