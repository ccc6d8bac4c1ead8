#include "target/cells.h"

static bool is_ocp(haul_type type) { return type == HAUL_F8E4M3 || type == HAUL_F8E5M2; }
static bool is_byte(haul_type type) { return type == HAUL_I8 || type == HAUL_U8; }

hl_tensor_kind hl_tensor_kind_of(haul_type left, haul_type right, haul_type scales) {
    if (is_ocp(left) && is_ocp(right))
        return scales == HAUL_VOID ? HL_KIND_F8 : scales == HAUL_F8E8M0 ? HL_KIND_MXF8 : HL_NO_KIND;
    if (left == HAUL_F4E2M1X2 && right == left)
        return scales == HAUL_F8E8M0 ? HL_KIND_MXF4 : scales == HAUL_F8E4M3 ? HL_KIND_NVF4 : HL_NO_KIND;
    if (scales != HAUL_VOID) return HL_NO_KIND;
    if (is_byte(left) && is_byte(right)) return HL_KIND_I8;
    if (left != right) return HL_NO_KIND;
    return left == HAUL_F32 ? HL_KIND_TF32 : left == HAUL_F16 || left == HAUL_BF16 ? HL_KIND_F16 : HL_NO_KIND;
}

/* Each kind numbers its own types. */
static uint32_t number_of(haul_type type) {
    return type == HAUL_F32 ? 2 : type == HAUL_BF16 || type == HAUL_F8E5M2 || type == HAUL_I8 || type == HAUL_F4E2M1X2;
}

uint32_t hl_encode_step(const hl_tensor_step *step) {
    uint32_t bits = number_of(step->types[0]) << 7 | number_of(step->types[1]) << 10 | (uint32_t)step->is_turned[0] << 15 |
                    (uint32_t)step->is_turned[1] << 16 | step->columns / 8 << 17 | step->rows / 16 << 24;
    if (step->kind < HL_KIND_MXF8) return bits | (step->kind == HL_KIND_I8 ? 2U : 1U) << 4;
    return bits | step->first_scale << 4 | (uint32_t)(step->kind != HL_KIND_NVF4) << 23 | step->first_scale << 29;
}
