#include "lower/operands.h"

#include <string.h>

static bool is_in_reals(haul_type type) { return hl_is_float(type) && hl_bits(type) >= 32; }
static uint32_t register_count(haul_type type) { return haul_type_size(type) / (hl_scalar(type) == HAUL_F64 ? 8 : 4); }

void hl_add_registers(hl_lowering *l, hl_operands *list, const hl_op *vector, LLVMTypeRef each) {
    uint32_t count = register_count(vector->type);
    LLVMValueRef words =
        LLVMBuildBitCast(l->builder, hl_value(l, vector), LLVMVectorType(is_in_reals(vector->type) ? each : l->i32, count), "");
    for (uint32_t i = 0; i < count; i++)
        list->items[list->count++] =
            LLVMBuildBitCast(l->builder, LLVMBuildExtractElement(l->builder, words, hl_const32(l, i), ""), each, "");
}

LLVMTypeRef hl_struct_of(const hl_lowering *l, LLVMTypeRef each, unsigned count) {
    LLVMTypeRef fields[HL_MAX_SUMS];
    for (unsigned i = 0; i < count; i++) fields[i] = each;
    return count == 1 ? each : LLVMStructTypeInContext(l->context, fields, count, false);
}

LLVMValueRef hl_from_registers(hl_lowering *l, haul_type type, LLVMValueRef result, unsigned first) {
    uint32_t count = register_count(type);
    if (count > 1) {
        LLVMValueRef words = LLVMGetPoison(LLVMVectorType(LLVMStructGetTypeAtIndex(LLVMTypeOf(result), 0), count));
        for (uint32_t i = 0; i < count; i++)
            words = LLVMBuildInsertElement(l->builder, words, LLVMBuildExtractValue(l->builder, result, first + i, ""),
                                           hl_const32(l, i), "");
        result = words;
    }
    return LLVMBuildBitCast(l->builder, result, hl_llvm_type(l, type), "");
}

char *hl_put_number(char *end, uint32_t number) {
    if (number >= 10) end = hl_put_number(end, number / 10);
    *end++ = (char)('0' + number % 10);
    *end = 0;
    return end;
}

const char *hl_numbered(hl_lowering *l, const char *prefix, int first, unsigned count) {
    char *text = HL_NEW(&l->arena, char, (strlen(prefix) + 5) * count + 1), *end = text;
    for (unsigned i = 0; i < count; i++) {
        end = stpcpy(stpcpy(end, i ? "," : ""), prefix);
        if (first >= 0) end = hl_put_number(end, (unsigned)first + i);
    }
    return text;
}
