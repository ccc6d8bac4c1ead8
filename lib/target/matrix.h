/* The warp-wide matrix instructions of each chip, from matrix.def, and the layouts that a whole product needs for them. */
#ifndef HL_TARGET_MATRIX_H
#define HL_TARGET_MATRIX_H

#include "layout/layout.h"
#include "target/target.h"

typedef enum hl_factor { HL_LEFT, HL_RIGHT, HL_SUMS, HL_FACTORS } hl_factor;
enum { HL_DIM_M, HL_DIM_N, HL_DIM_K };

enum {
    HL_MATRIX_FIXED_DEPTH = 1 << 0,  /* the instructions that load the operands, or the scales, settle the order of k */
    HL_MATRIX_BY_GROUPS = 1 << 1,    /* it serves four warps or more, reads shared memory, and runs on after its op */
    HL_MATRIX_TF32 = 1 << 2,         /* it drops the low 13 bits of each operand */
    HL_MATRIX_COARSE = 1 << 3,       /* its sums keep only 13 bits of fraction */
    HL_MATRIX_TWICE = 1 << 4,        /* it is two instructions of 8 rows */
    HL_MATRIX_SCALES = 1 << 5,       /* it takes an f8e8m0 for each 32 numbers of each operand's k */
    HL_MATRIX_LONG = 1 << 6,         /* on gfx125x, it holds its registers twice as long as the others */
    HL_MATRIX_FINE_SCALES = 1 << 12, /* it takes an f8e4m3 for each 16, which must not be negative */
    HL_MATRIX_PICKS_SCALES = 1 << 13 /* it needs scales, and picks them from any lane's word; it is the chip's own */
};
enum { HL_MOST_FACTOR_LANES = 32 };
/* In place of a row's index: each thread multiplies and adds its own elements. Its row is NULL. */
enum { HL_BY_FMA = INT32_MAX };

typedef struct hl_matrix_instruction {
    uint32_t units; /* that have it */
    uint32_t types; /* a bit for each that an operand may have */
    uint32_t flags;
    const char *digits[HL_FACTORS][2];
    const char *name, *call;
} hl_matrix_instruction;

/* The types in which a chip multiplies two operands. They are the operands' own, or hold all of their values. */
typedef struct hl_factors {
    haul_type types[2];
    bool in_tf32, by_fma;
} hl_factors;

/* What products of these scalars sum into, or HAUL_VOID if they cannot be multiplied. */
haul_type hl_sums_type(haul_type left, haul_type right);
hl_factors hl_factors_for(const hl_target *target, haul_type left, haul_type right, bool allows_tf32);
bool hl_matrix_takes(const hl_matrix_instruction *row, hl_factors factors);

/* The chip's instructions, the best first; NULL past the last. */
const hl_matrix_instruction *hl_matrix_instruction_at(const hl_target *target, uint32_t index);
/* The index of the one that warp_mma means by these vectors, or -1. */
int32_t hl_matrix_instruction_for(const hl_target *target, haul_type left, haul_type right, haul_type sums);
/* The first that takes these and has all of `flags`, or NULL. */
const hl_matrix_instruction *hl_matrix_instruction_with(const hl_target *target, hl_factors factors, uint32_t flags);
/* The one that stands for the layout of a chip's sums: its first, or with `by_fma` or no matrix units, one that suits FMAs. */
const hl_matrix_instruction *hl_matrix_pattern_of(const hl_target *target, bool by_fma);
static inline bool hl_matrix_exchanges(const hl_target *target) { return target->info.vendor == HAUL_VENDOR_AMD; }

/* The elements of a factor that a lane gives to one instruction, and the instruction's m, n or k. */
uint32_t hl_matrix_lanes(const hl_matrix_instruction *row, hl_factor factor);
int64_t hl_matrix_extent(const hl_matrix_instruction *row, uint32_t dim);
/* The type of its scales, or HAUL_VOID; and the elements of k that each covers. Pairs of 4-bit numbers count as one, here and in
 * k. */
haul_type hl_matrix_scale_type(const hl_matrix_instruction *row);
int64_t hl_matrix_scaled_depth(const hl_matrix_instruction *row);

/* How the warps share a product's sums. */
typedef struct hl_warp_split {
    uint32_t down, across;
    uint32_t interleave; /* neighbouring instructions that take columns in turn, so that one load along a row serves them all */
    bool in_order;       /* the right operand's lanes take neighbouring columns, where its row would rename them */
} hl_warp_split;

/* In these layouts the first register digits are those of one instruction, in its order. */
hl_layout hl_sums_layout(const hl_matrix_instruction *row, hl_index shape, hl_warp_split split);
/* An operand's, for sums that lie so, and elements that are read as so many `bits`. Any order of k serves that both operands
 * share, so that of `held`, the layout that the left operand has already, is taken if it can be. `held` may be NULL. */
hl_layout hl_operand_layout(const hl_matrix_instruction *row, hl_factor factor, const hl_layout *sums, int64_t depth,
                            uint32_t bits, const hl_layout *held);
/* That of an operand's scales, for an instruction that takes some. */
hl_layout hl_scales_layout(const hl_matrix_instruction *row, const hl_layout *operand, hl_factor factor, int64_t depth);

#endif
