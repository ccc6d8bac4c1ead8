#include "target/target.h"

#define NVIDIA_IN(family, name, engines, shared, cluster, matrix) \
    .info = {name, HAUL_VENDOR_NVIDIA, HAUL_ENGINE_REGISTERS | (engines), 32, 1024, shared, cluster, matrix, family}
#define NVIDIA(name, ...) NVIDIA_IN(name, name, __VA_ARGS__)
#define AMD(name, family, engines, wave, shared, matrix)                                 \
    .info = {name,  HAUL_VENDOR_AMD, HAUL_ENGINE_REGISTERS | (engines),          wave,   \
             1024,  shared,          (engines) & HAUL_ENGINE_LDS_TENSOR ? 4 : 1, matrix, \
             family}

enum {
    VOLTA = HL_HAS_NAMED_BARRIERS | HL_HAS_PRINT | HL_HAS_GROUPS,
    TURING = VOLTA | HL_HAS_LDMATRIX,
    AMPERE = TURING | HL_HAS_MBARRIER,
    HOPPER = AMPERE | HL_HAS_BULK | HL_HAS_CLUSTERS | HL_HAS_STMATRIX,
    OF_SM12X = HOPPER | HL_PREFERS_CTA_LOADS | HL_GATHERS_ROWS | HL_TAKES_BLOCKS,
    BLACKWELL = OF_SM12X | HL_SCATTERS_ROWS | HL_HAS_TENSOR_MEMORY, /* sm_100, sm_103 and sm_110 */
    GFX9 = HL_HAS_LDS_DMA | HL_COUNTS_LOADS | HL_COUNTS_STORES,
    GFX10 = HL_HAS_LDS_DMA | HL_COUNTS_LOADS,
    GFX11 = 0,
    GFX12 = 0,
    GFX125 = GFX12 | HL_AWAITS_CACHE_OPS | HL_REPLAYS_ACCESSES | HL_NEEDS_ENTRY_SEQUENCE | HL_MIXES_BF16 | HL_HAS_MBARRIER |
             HL_HAS_LDS_TENSOR | HL_HAS_CLUSTER_LOADS,
    TMA = HAUL_ENGINE_CP_ASYNC | HAUL_ENGINE_BULK | HAUL_ENGINE_TENSOR,
    DMA = HAUL_ENGINE_LDS_DMA,
    LDS_ENGINES = HAUL_ENGINE_LDS_ASYNC | HAUL_ENGINE_LDS_TENSOR,
    USUAL = HAUL_MATRIX_F16 | HAUL_MATRIX_BF16 | HAUL_MATRIX_I8,
    WITH_F8 = USUAL | HAUL_MATRIX_F8,
    OF_AMPERE = USUAL | HAUL_MATRIX_TF32 | HAUL_MATRIX_F64,
    OF_ADA = OF_AMPERE | HAUL_MATRIX_F8,
    OF_BLACKWELL = OF_ADA | HAUL_MATRIX_SCALES | HAUL_MATRIX_TENSOR_MEMORY,
    OF_CDNA2 = USUAL | HAUL_MATRIX_F32 | HAUL_MATRIX_F64,
    OF_CDNA3 = OF_CDNA2 | HAUL_MATRIX_F8_FNUZ | HAUL_MATRIX_TF32,
    OF_CDNA4 = OF_CDNA2 | HAUL_MATRIX_F8 | HAUL_MATRIX_SCALES,
    CP_SIZES = 1 << 4 | 1 << 8 | 1 << 16,
    DMA_SIZES = 1 << 1 | 1 << 2 | 1 << 4
};

/* clang-format off */
/* Half of gfx908's registers are for sums, and LLVM puts other values there before it turns to memory. */
#define OF_VEGA    {256, 256, 4}
#define OF_CDNA    {512, 512, 8}
#define OF_RDNA1   {1024, 256, 8}
#define SMALL_RDNA {1024, 256, 16}
#define LARGE_RDNA {1536, 256, 24}
#define OF_GFX125  {1024, 1024, 16}

/* Blackwell's families. */
#define SM10X(name, number, ptx, more) {NVIDIA_IN("sm_100f", name, TMA, 232448, 8, OF_BLACKWELL), BLACKWELL | HL_HAS_FLOAT_PAIRS, \
                                        HL_BLACKWELL | HL_TCGEN | (more), number, ptx, CP_SIZES}
#define SM11X(name, number, ptx, more) {NVIDIA_IN("sm_110f", name, TMA, 232448, 8, OF_BLACKWELL), BLACKWELL, HL_BLACKWELL | HL_TCGEN | (more), number, ptx, CP_SIZES}
#define SM12X(name, number, ptx) {NVIDIA_IN("sm_120f", name, TMA, 101376, 8, OF_ADA | HAUL_MATRIX_SCALES), OF_SM12X, HL_SM12X, number, ptx, CP_SIZES}
#define BLACKWELLS(suffix, own)  SM10X("sm_100" suffix, 100, 86, own), SM10X("sm_103" suffix, 103, 88, 0), SM11X("sm_110" suffix, 110, 90, own), \
                                 SM12X("sm_120" suffix, 120, 87), SM12X("sm_121" suffix, 121, 88)

/* AMD's families of several chips. */
#define VEGA(name)               {AMD(name, "vega", DMA, 64, 65536, 0), GFX9 | HL_DRAINS_AT_BARRIERS, 0, 9, 0, DMA_SIZES, OF_VEGA}
#define GFX101X(name)            {AMD(name, "gfx101x", DMA, 32, 65536, 0), GFX10, 0, 10, 0, DMA_SIZES, OF_RDNA1}
#define GFX103X(name)            {AMD(name, "gfx103x", DMA, 32, 65536, 0), GFX10, 0, 10, 0, DMA_SIZES, SMALL_RDNA}
#define GFX110X(name, registers) {AMD(name, "gfx110x", 0, 32, 65536, USUAL), GFX11 | HL_IGNORES_TRAPS, HL_RDNA3, 11, 0, 0, registers}
#define GFX115X(name, registers) {AMD(name, "gfx115x", 0, 32, 65536, USUAL), GFX11, HL_RDNA3, 11, 0, 0, registers}
#define GFX120X(name)            {AMD(name, "gfx120x", 0, 32, 65536, WITH_F8), GFX12, HL_RDNA4, 12, 0, 0, LARGE_RDNA}
#define GFX125X(name, faults)    {AMD(name, "gfx125x", LDS_ENGINES, 32, 327680, WITH_F8 | HAUL_MATRIX_F32), GFX125 | (faults), HL_GFX125, 12, 0, \
                                  1 << 1 | CP_SIZES, OF_GFX125}

/* NVIDIA's rows ascend, which haul_target_find relies on. */
static const hl_target targets[] = {
    /* Its one product, m8n8k4, has no row in matrix.def. PTX 6.0 names it, but nanosleep and atomics of 16 bits need 6.3. */
    {NVIDIA("sm_70", 0, 98304, 1, 0), VOLTA, 0, 70, 63, 0},
    {NVIDIA("sm_75", 0, 65536, 1, HAUL_MATRIX_F16 | HAUL_MATRIX_I8), TURING, HL_TURING, 75, 63, 0},
    {NVIDIA("sm_80", HAUL_ENGINE_CP_ASYNC, 166912, 1, OF_AMPERE), AMPERE, HL_AMPERE, 80, 70, CP_SIZES},
    {NVIDIA("sm_86", HAUL_ENGINE_CP_ASYNC, 101376, 1, OF_AMPERE), AMPERE, HL_AMPERE, 86, 71, CP_SIZES},
    {NVIDIA("sm_89", HAUL_ENGINE_CP_ASYNC, 101376, 1, OF_ADA), AMPERE, HL_ADA, 89, 78, CP_SIZES},
    {NVIDIA("sm_90", TMA, 232448, 8, OF_ADA | HAUL_MATRIX_WARPGROUP), HOPPER | HL_HAS_WGMMA, HL_HOPPER, 90, 78, CP_SIZES},
    BLACKWELLS("", HL_TCGEN_INTEGERS),
    VEGA("gfx909"), VEGA("gfx90c"),
    {AMD("gfx908", "gfx908", DMA, 64, 65536, USUAL | HAUL_MATRIX_F32), GFX9 | HL_DRAINS_AT_BARRIERS, HL_CDNA1, 9, 0, DMA_SIZES, OF_CDNA},
    {AMD("gfx90a", "gfx90a", DMA, 64, 65536, OF_CDNA2), GFX9 | HL_FLUSHES_PRODUCTS, HL_CDNA2, 9, 0, DMA_SIZES, OF_CDNA},
    {AMD("gfx942", "gfx942", DMA, 64, 65536, OF_CDNA3), GFX9, HL_CDNA3, 9, 0, DMA_SIZES, OF_CDNA},
    {AMD("gfx950", "gfx950", DMA, 64, 163840, OF_CDNA4), GFX9 | HL_HAS_TRANSPOSING_READS, HL_CDNA4, 9, 0,
     DMA_SIZES | 1 << 12 | 1 << 16, OF_CDNA},
    GFX101X("gfx1010"), GFX101X("gfx1011"), GFX101X("gfx1012"), GFX101X("gfx1013"),
    GFX103X("gfx1030"), GFX103X("gfx1031"), GFX103X("gfx1032"), GFX103X("gfx1033"), GFX103X("gfx1034"), GFX103X("gfx1035"),
    GFX103X("gfx1036"),
    GFX110X("gfx1100", LARGE_RDNA), GFX110X("gfx1101", LARGE_RDNA), GFX110X("gfx1102", SMALL_RDNA), GFX110X("gfx1103", SMALL_RDNA),
    GFX115X("gfx1150", SMALL_RDNA), GFX115X("gfx1151", LARGE_RDNA), GFX115X("gfx1152", SMALL_RDNA), GFX115X("gfx1153", SMALL_RDNA),
    GFX120X("gfx1200"), GFX120X("gfx1201"),
    GFX125X("gfx1250", 0), GFX125X("gfx1251", HL_MULTIPLIES_SLOWLY),
};
static const hl_target family_targets[] = {BLACKWELLS("f", 0)};
/* clang-format on */

uint32_t haul_target_count(void) { return HL_COUNT(targets); }
const haul_target *haul_target_at(uint32_t index) { return index < HL_COUNT(targets) ? &targets[index].info : NULL; }

bool hl_target_runs(const hl_target *device, const hl_target *code) {
    if (device->info.vendor != code->info.vendor) return false;
    return device->info.vendor == HAUL_VENDOR_NVIDIA ? code->generation <= device->generation : code == device;
}

const hl_target *hl_family_target(const hl_target *chip) {
    for (size_t i = 0; i < HL_COUNT(family_targets); i++)
        if (family_targets[i].generation == chip->generation) return &family_targets[i];
    return NULL;
}

bool hl_target_runs_specific(const hl_target *device, const hl_target *code) {
    if (!hl_is_family_target(code)) return code == device;
    return hl_target_runs(device, code) && code->generation / 10 == device->generation / 10;
}

/* Each quarter of a multiprocessor has registers of its own, so the quarter with the most warps decides. */
uint32_t hl_nvidia_registers(uint32_t threads, uint32_t min_blocks, uint32_t max_registers) {
    enum { WARP = 32, QUARTERS = 4, FOR_EACH_LANE = 512, MOST = 255, MOST_WARPS = 64 };
    int64_t warps = (threads + WARP - 1) / WARP;
    if (min_blocks && warps * min_blocks <= MOST_WARPS) warps *= min_blocks; /* ptxas ignores a bound that no chip can meet */
    int64_t share = FOR_EACH_LANE / ((warps + QUARTERS - 1) / QUARTERS) / HL_REGISTER_UNIT * HL_REGISTER_UNIT;
    return (uint32_t)hl_min(hl_min(share, MOST), max_registers ? max_registers : MOST);
}

/* A block's waves are dealt to four SIMDs: those of a compute unit, or on RDNA of a pair. */
uint32_t hl_thread_registers(const hl_target *target, uint32_t threads, uint32_t min_blocks, uint32_t max_registers) {
    enum { SIMDS = 4 };
    if (target->info.vendor == HAUL_VENDOR_NVIDIA) return hl_nvidia_registers(threads, min_blocks, max_registers);
    const hl_register_file *file = &target->registers;
    int64_t waves = hl_round_up(threads, (int64_t)target->info.warp_size * SIMDS) / target->info.warp_size / SIMDS;
    return (uint32_t)hl_min(file->of_simd / waves / file->unit * file->unit, file->most);
}

const char *haul_engine_name(haul_engine engine) {
    switch (engine) {
    case HAUL_ENGINE_REGISTERS: return "registers";
    case HAUL_ENGINE_CP_ASYNC: return "cp.async";
    case HAUL_ENGINE_BULK: return "bulk";
    case HAUL_ENGINE_TENSOR: return "tensor";
    case HAUL_ENGINE_LDS_DMA: return "LDS DMA";
    case HAUL_ENGINE_LDS_ASYNC: return "async LDS";
    case HAUL_ENGINE_LDS_TENSOR: return "LDS tensor";
    default: return "no engine";
    }
}
