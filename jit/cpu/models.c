/* The look-up in the table of intrinsics, and the rows that both vendors share. */
#include "cpu/findings.h"

#include <float.h>
#include <math.h>
#include <string.h>

static bool matches(const char *pattern, const char *name, uint32_t *out_number) {
    for (; *pattern != '*'; pattern++) {
        if (*pattern != '#') {
            if (*pattern != *name++) return false;
            if (!*pattern) return true;
            continue;
        }
        if (*name < '0' || *name > '9') return false;
        for (*out_number = 0; *name >= '0' && *name <= '9'; name++) *out_number = 10 * *out_number + (uint32_t)(*name - '0');
    }
    return true;
}

const hl_model *hl_model_find(const char *name, uint32_t *out_number) {
    static const hl_model *const tables[] = {
        hl_common_models,     hl_nvidia_models,     hl_mbarrier_models,  hl_bulk_models, hl_amd_models,        hl_lane_models,
        hl_conversion_models, hl_matrix_models,     hl_warpgroup_models, hl_real_models, hl_previous_models,   hl_peer_models,
        hl_made_map_models,   hl_lds_tensor_models, hl_cancel_models,    hl_cell_models, hl_tensor_core_models};
    for (size_t i = 0; i < HL_COUNT(tables); i++)
        for (const hl_model *model = tables[i]; model->pattern; model++)
            if (matches(model->pattern, name, out_number)) return model;
    return NULL;
}

bool hl_host_compiles(const char *name) {
    /* What the lowering emits, and what LLVM's passes turn that into. */
    static const char *const families[] = {"abs",        "bitreverse", "bswap",         "canonicalize",
                                           "ceil",       "copysign",   "ctlz",          "ctpop",
                                           "cttz",       "fabs",       "floor",         "fma",
                                           "fptosi",     "fptoui",     "frexp",         "fshl",
                                           "fshr",       "is",         "ldexp",         "maximum",
                                           "maximumnum", "maxnum",     "minimum",       "minimumnum",
                                           "minnum",     "ptrmask",    "rint",          "roundeven",
                                           "sadd",       "scmp",       "smax",          "smin",
                                           "smul",       "sqrt",       "ssub",          "trunc",
                                           "uadd",       "ucmp",       "umax",          "umin",
                                           "umul",       "usub",       "vector.reduce", "experimental.cttz.elts"};
    if (strncmp(name, "llvm.", 5) != 0) return false;
    for (size_t i = 0; i < HL_COUNT(families); i++)
        if (strncmp(name + 5, families[i], strlen(families[i])) == 0 && name[5 + strlen(families[i])] == '.') return true;
    return false;
}

static float flushed(float value) { return fabsf(value) < FLT_MIN ? copysignf(0, value) : value; }

void hl_approximate(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)t;
    float x;
    memcpy(&x, frame, sizeof x);
    x = flushed(x);
    uint32_t op = p->model->detail;
    x = flushed(op == HL_HW_EXP2   ? exp2f(x)
                : op == HL_HW_LOG2 ? log2f(x)
                : op == HL_HW_RCP  ? 1 / x
                : op == HL_HW_SQRT ? sqrtf(x)
                                   : (float)(1 / sqrt((double)x)));
    memcpy(&frame[p->results], &x, sizeof x);
}

uint64_t hl_extreme(haul_type type, bool maximises, uint64_t old, uint64_t operand) {
    double x = haul_float_from_bits(type, operand), y = haul_float_from_bits(type, old);
    if (isnan(x) || isnan(y)) return isnan(y) ? operand : old;
    return (x == y ? !signbit(x) : x > y) == maximises ? operand : old;
}

void hl_sleep(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)p, (void)frame;
    hl_yield(t);
}

uint64_t hl_ballot(const hl_warp *w, uint64_t lanes, uint32_t operand) {
    uint64_t votes = 0;
    HL_EACH_LANE (lane, lanes) votes |= (hl_frame_of(w, lane)[operand] & 1) << lane;
    return votes;
}

void hl_warp_barrier(hl_warp *w, const hl_point *p, uint64_t lanes) {
    (void)p;
    hl_order_lanes(w, lanes);
}

static _Noreturn void fail_assertion(hl_thread *t, const hl_point *p, const char *message) {
    hl_fault fault = {.kind = HAUL_FINDING_ASSERTION,
                      .at = hl_side_of(t, p),
                      .mend = "check the launch's arguments against what the kernel asserts"};
    HL_FAIL(t->cluster, &fault, "%s", message);
}

static void assertion_failed(hl_thread *t, const hl_point *p, uint64_t *frame) { fail_assertion(t, p, hl_host(frame[0])); }

static void trap(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)frame;
    fail_assertion(t, p, "the kernel traps");
}

void hl_on_unreachable(hl_thread *t, const hl_point *p, uint64_t value) {
    (void)value;
    fail_assertion(t, p,
                   "the kernel does something undefined, which LLVM's passes took for impossible; compile it without "
                   "HAUL_OPT_FULL to see what");
}

const hl_model hl_common_models[] = {
    {"__assertfail", assertion_failed, NULL, HL_MODEL_FUNCTION, 0},
    {HL_GUARD_FUNCTION "#", hl_guard_failed, NULL, HL_MODEL_FUNCTION | HL_MODEL_PURE, 0},
    {"vprintf", hl_print, NULL, HL_MODEL_FUNCTION | HL_MODEL_PRINTS, 0},
    {"llvm.trap", .alone = trap},
    {.pattern = "llvm.assume"},
    {.pattern = "llvm.lifetime.*"},
    {.pattern = "llvm.experimental.noalias.scope.decl"},
    {0},
};
