/* haul/lowlevel.h: hints, intrinsics and assembly. */
#include "haul/lowlevel.h"

#include "build/build.h"

void haul_sched_barrier(haul_builder *b, uint32_t may_cross) { BUILD(HL_SCHED_BARRIER, .attr = {may_cross}); }

void haul_sched_group(haul_builder *b, uint32_t kinds, uint32_t count, uint32_t sequence) {
    BUILD(HL_SCHED_GROUP, .attr = {kinds, count, sequence});
}

void haul_set_priority(haul_builder *b, uint32_t priority) { BUILD(HL_SET_PRIORITY, .attr = {priority}); }

void haul_set_registers(haul_builder *b, uint32_t count) { BUILD(HL_SET_REGISTERS, .attr = {count}); }

haul_value *haul_intrinsic(haul_builder *b, const char *name, haul_type result, haul_value *const *operands, uint32_t count,
                           uint32_t flags) {
    hl_op *op = BUILD(HL_INTRINSIC, .type = result, .argc = count, .args = operands, .attr = {flags}, .text = {name});
    return result == HAUL_VOID ? NULL : op;
}

haul_value *haul_asm(haul_builder *b, const char *text, const char *constraints, haul_type result, haul_value *const *operands,
                     uint32_t count, uint32_t effects) {
    hl_op *op = BUILD(HL_ASM, .type = result, .argc = count, .args = operands, .attr = {effects}, .text = {text, constraints});
    return result == HAUL_VOID ? NULL : op;
}

haul_value *haul_on_cpu(haul_builder *b) { return BUILD(HL_ON_CPU); }
