/* A kernel on its way to one chip, and what the passes learn of it. */
#ifndef HL_PASS_UNIT_H
#define HL_PASS_UNIT_H

#include "base/text.h"
#include "haul/compile.h"
#include "ir/signature.h"
#include "pass/linked.h"
#include "target/target.h"

/* Compile flags of haul's own. */
enum {
    HL_COMPILE_GUARDS = 1 << 30,      /* the unit is for the CPU device, and has guards */
    HL_COMPILE_WITHOUT_MAPS = 1 << 29 /* no tile copy takes the tensor engine unless it is forced to */
};

/* The rows that a sliding tile has from the trip before. They begin at row `to` of its array, and lay `advance` rows further on.
 * The first trip's are in `head`. */
typedef struct hl_carry {
    hl_op *array, *head;
    int64_t to, advance, pieces;
    uint32_t lanes; /* the elements of a piece */
} hl_carry;

/* What a kernel does with tensor memory. */
typedef struct hl_cell_plan {
    uint32_t columns;     /* that it allocates, once they are lowered; 0 for none */
    bool is_paired;       /* all its instructions are for pairs of blocks */
    hl_op *mbarriers;     /* two for each warp, on which its commits arrive in turn; or NULL */
    bool has_issuer;      /* a warp of their own issues the tile level's products */
    hl_op *issuer;        /* once it is there: the `if` in the producer's role whose first arm that warp runs */
    const char *shortage; /* if the tile level's products keep to the registers for want of columns, how many they need */
    /* Why a product with scales could not have it. Once a pass sets this, the passes begin again, and then split such products.
     */
    const char *against_scales;
} hl_cell_plan;

typedef struct hl_unit {
    haul_kernel *k; /* the unit's own copy, whose arena also holds the rest */
    const hl_target *target;
    haul_compile_options options;
    const hl_linked *linked; /* it must outlast the unit; NULL if the kernel has no call */
    hl_signature signature;
    HL_LIST(haul_note) notes;
    HL_LIST(hl_carry) carries;
    hl_cell_plan cells;
    hl_arena scratch; /* emptied after each pass */
    hl_escape escape;
    bool is_untidy;      /* the last pass left work for the simplifier */
    double inference_ms; /* for the benchmark */
} hl_unit;

/* Runs every pass on a copy of `kernel`. Release the unit whether or not this fails, and do not move it. */
haul_status hl_unit_run_linked(hl_unit *unit, const haul_kernel *kernel, const hl_linked *linked, const hl_target *target,
                               const haul_compile_options *options, haul_diag **out_diag);
static inline haul_status hl_unit_run(hl_unit *unit, const haul_kernel *kernel, const hl_target *target,
                                      const haul_compile_options *options, haul_diag **out_diag) {
    return hl_unit_run_linked(unit, kernel, NULL, target, options, out_diag);
}
void hl_unit_release(hl_unit *unit);
/* As haul_kernel_print_after. */
haul_status hl_print_after(hl_text *out, const haul_kernel *kernel, const hl_linked *linked, const hl_target *target,
                           const haul_compile_options *options, const char *pass, haul_diag **out_diag);

/* Whether an op calls linked code that is not all inlined. */
static inline bool hl_stays_a_call(const hl_unit *unit, const hl_op *op) {
    return hl_applied(op) == HL_CALL && unit->linked && hl_callee_of(unit->linked, op)->stays_a_call;
}

/* Adds a line to the report. `note` gives the fields other than the position and the message. */
void hl_note(hl_unit *unit, hl_loc loc, haul_note note, const char *format, ...) HL_PRINTF(4, 5);

/* In global memory NVIDIA's atomic sum of f32 takes subnormal inputs and results for zero. That is harmless if the operand is at
 * least this in size: a subnormal is then less than half of its last place, and a sum that cancels is a multiple of 2^-125. */
#define HL_LEAST_SAFE_ADDEND 0x1p-101

#endif
