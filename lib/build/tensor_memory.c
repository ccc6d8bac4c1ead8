/* haul/tensor_memory.h. */
#include "haul/tensor_memory.h"

#include "build/build.h"

haul_value *haul_tensor_memory(haul_builder *b, const char *name, haul_type element, uint32_t columns) {
    return haul_name(b, BUILD(HL_TENSOR_MEMORY, .attr = {element, columns}), name);
}

haul_value *haul_load_cells(haul_builder *b, haul_value *place, uint32_t lanes, haul_cell_pattern pattern) {
    return BUILD(HL_LOAD_CELLS, OPERANDS(place), .attr = {lanes, pattern});
}

void haul_store_cells(haul_builder *b, haul_value *place, haul_value *value, haul_cell_pattern pattern) {
    BUILD(HL_STORE_CELLS, OPERANDS(place, value), .attr = {pattern});
}

haul_value *haul_copy_to_cells(haul_builder *b, haul_value *to, haul_value *from) {
    return BUILD(HL_COPY_TO_CELLS, OPERANDS(to, from));
}

haul_value *haul_tensor_mma(haul_builder *b, haul_value *sums, haul_value *left, haul_value *right, haul_value *adds,
                            haul_value *left_scales, haul_value *right_scales, uint32_t flags) {
    hl_op *args[] = {sums, left, right, adds, left_scales, right_scales};
    return BUILD(HL_TENSOR_MMA, .argc = left_scales || right_scales ? 6 : 4, .args = args, .attr = {flags});
}

void haul_mbarrier_arrive_after_products(haul_builder *b, haul_value *mbarrier, haul_value *multicast) {
    BUILD(HL_MBAR_ARRIVE_AFTER_PRODUCTS, OPERANDS(mbarrier, multicast));
}
