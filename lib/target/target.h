/* Chips as data. Passes and lowerings ask a row what the chip has, and never compare names. */
#ifndef HL_TARGET_TARGET_H
#define HL_TARGET_TARGET_H

#include "base/memory.h"
#include "haul/target.h"

enum {
    HL_HAS_NAMED_BARRIERS = 1 << 0,
    HL_HAS_MBARRIER = 1 << 1,
    HL_HAS_BULK = 1 << 2, /* with it come byte counts on mbarriers, try_wait, elect and the proxy fences */
    HL_HAS_CLUSTERS = 1 << 3,
    HL_HAS_LDS_DMA = 1 << 4,
    HL_HAS_PRINT = 1 << 5,         /* the driver prints lines, and failed assertions */
    HL_HAS_GROUPS = 1 << 6,        /* waits count committed groups; elsewhere they count instructions */
    HL_PREFERS_CTA_LOADS = 1 << 7, /* bulk loads name shared::cta unless they multicast */
    HL_COUNTS_LOADS = 1 << 8,      /* ordinary global loads share the copies' counter, in order */
    HL_COUNTS_STORES = 1 << 9,     /* so do ordinary stores */
    HL_HAS_LDMATRIX = 1 << 10,
    HL_FLUSHES_PRODUCTS = 1 << 11, /* the matrix unit takes subnormal inputs and results for zero */
    HL_HAS_WGMMA = 1 << 12,        /* which needs the chip's own "a" target */
    HL_AWAITS_CACHE_OPS = 1 << 13, /* a write-back can overtake stores, and loads an invalidation */
    HL_REPLAYS_ACCESSES = 1 << 14, /* an atomic must wait until earlier addresses are translated */
    HL_NEEDS_ENTRY_SEQUENCE = 1 << 15,
    HL_MIXES_BF16 = 1 << 16, /* v_fma_mix takes bf16 as well as f16 */
    HL_HAS_STMATRIX = 1 << 17,
    HL_GATHERS_ROWS = 1 << 23,         /* a tensor load of any four rows, into its own block */
    HL_SCATTERS_ROWS = 1 << 24,        /* such stores, prefetches and multicasts too, which need the chip's own "a" target */
    HL_TAKES_BLOCKS = 1 << 22,         /* cluster launch control; a cluster needs the "a" target for it */
    HL_HAS_FLOAT_PAIRS = 1 << 25,      /* NVIDIA's f32x2 is one instruction; its later chips without this make two of it */
    HL_HAS_TENSOR_MEMORY = 1 << 19,    /* and tcgen05, which need the chip's own target */
    HL_HAS_LDS_TENSOR = 1 << 26,       /* AMD's tensor engine, whose loads count as arrivals on an mbarrier */
    HL_HAS_CLUSTER_LOADS = 1 << 27,    /* clusters whose blocks share their equal loads, and nothing else */
    HL_HAS_TRANSPOSING_READS = 1 << 18 /* ds_read_b64_tr_b16 and _b8 */
};

/* Faults of single chips, which take the highest bits. */
enum {
    HL_DRAINS_AT_BARRIERS = 1 << 30, /* a barrier cannot back off for an exception, so LLVM ends every access before it */
    HL_IGNORES_TRAPS = 1 << 29,      /* s_trap may do nothing, so LLVM writes a trap out as a loop */
    HL_MULTIPLIES_SLOWLY = 1 << 28   /* a product holds its registers twice as long as LLVM 22 thinks */
};

/* The generations of matrix units. A chip has one or none, and a row of matrix.def names all that have it. */
enum {
    HL_TURING = 1 << 0,
    HL_AMPERE = 1 << 1,
    HL_ADA = 1 << 2,
    HL_HOPPER = 1 << 3,
    HL_BLACKWELL = 1 << 4,
    HL_SM12X = 1 << 15, /* the Blackwell of desktops */
    HL_CDNA1 = 1 << 5,
    HL_CDNA2 = 1 << 6,
    HL_CDNA3 = 1 << 7,
    HL_CDNA4 = 1 << 8,
    HL_RDNA3 = 1 << 9,
    HL_RDNA4 = 1 << 10,
    HL_GFX125 = 1 << 11,
    HL_TCGEN = 1 << 12,          /* beside one of the above */
    HL_TCGEN_INTEGERS = 1 << 13, /* likewise */
    HL_FROM_HOPPER = HL_HOPPER | HL_BLACKWELL | HL_SM12X,
    HL_FROM_ADA = HL_ADA | HL_FROM_HOPPER,
    HL_FROM_AMPERE = HL_AMPERE | HL_FROM_ADA,
    HL_FROM_TURING = HL_TURING | HL_FROM_AMPERE,
    HL_FROM_CDNA2 = HL_CDNA2 | HL_CDNA3 | HL_CDNA4,
    HL_CDNA = HL_CDNA1 | HL_FROM_CDNA2
};

/* AMD's vector registers, for each lane. */
typedef struct hl_register_file {
    uint16_t of_simd; /* which its waves share */
    uint16_t most;    /* for one wave */
    uint16_t unit;    /* a wave takes a multiple of this */
} hl_register_file;

typedef struct hl_target {
    haul_target info;
    uint32_t features;
    uint32_t unit;       /* its matrix units' generation, or 0 */
    uint32_t generation; /* the number in sm_N, or AMD's major version */
    uint32_t ptx;        /* the lowest PTX version that names the chip, times ten */
    uint32_t copy_sizes; /* bit n: a thread's asynchronous copy can move n bytes */
    hl_register_file registers;
} hl_target;

/* The largest count that a wait instruction holds, on every chip. */
enum { HL_MAX_WAIT_COUNT = 63 };

static inline const hl_target *hl_target_of(const haul_target *info) { return (const hl_target *)info; }
static inline bool hl_target_has(const hl_target *target, uint32_t features) { return (target->features & features) == features; }
/* With either kind of asynchronous product comes setmaxnreg. */
static inline bool hl_has_async_products(const hl_target *target) {
    return target->features & (HL_HAS_WGMMA | HL_HAS_TENSOR_MEMORY);
}
/* Every driver passes a kernel 4 KiB. CUDA's passes more to PTX of a later version, and HIP documents no limit at all. */
enum { HL_USUAL_PARAM_BYTES = 4096, HL_LARGE_PARAM_BYTES = 32764, HL_PTX_WITH_LARGE_PARAMS = 81 };
static inline uint32_t hl_max_param_bytes(const hl_target *target) {
    return target->info.vendor == HAUL_VENDOR_NVIDIA ? HL_LARGE_PARAM_BYTES : HL_USUAL_PARAM_BYTES;
}
static inline bool hl_target_copies(const hl_target *target, uint32_t bytes) {
    return bytes < 32 && target->copy_sizes >> bytes & 1;
}

/* The registers that each thread of a block starts with at most on NVIDIA, under launch bounds of which 0 is none. */
enum { HL_REGISTER_UNIT = 8 };
uint32_t hl_nvidia_registers(uint32_t threads, uint32_t min_blocks, uint32_t max_registers);
/* The most that a thread can have on any chip, before its values go to memory. */
uint32_t hl_thread_registers(const hl_target *target, uint32_t threads, uint32_t min_blocks, uint32_t max_registers);

/* A family target, such as sm_100f, has its chip's row under another name. Its code for the chip's own instructions also runs
 * on the later chips of the same major version. */
enum { HL_PTX_WITH_FAMILIES = 88 };
/* NULL if the chip has none. */
const hl_target *hl_family_target(const hl_target *chip);
static inline bool hl_is_family_target(const hl_target *target) { return hl_family_target(target) == target; }

/* Whether a device whose own target is `device` runs code compiled for `code`. */
bool hl_target_runs(const hl_target *device, const hl_target *code);
/* The same for code that uses the chip's own instructions. */
bool hl_target_runs_specific(const hl_target *device, const hl_target *code);

#endif
