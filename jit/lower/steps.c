/* Global addresses as steps from earlier ones, for a long kernel, in which LLVM does not look for those. Where two offsets are
 * sums of the same terms, and differ only in one term's constant factor, the second address is the first plus a product. The runs
 * of an unrolled loop share those products, so each access costs one sum. A run is short and begins afresh, since LLVM would
 * study a chain of sums again at each link. */
#include "lower/lower.h"

enum { MOST_TERMS = 6, REMEMBERED = 32, LONGEST_RUN = 8 };

typedef struct hl_address {
    const hl_op *place;
    uint32_t count, followers;
    const hl_op *terms[MOST_TERMS];
    uint64_t factors[MOST_TERMS];
    LLVMValueRef pointer;
} address;

/* Returns false if the sum has too many terms. */
static bool gather(address *a, const hl_op *sum, uint32_t depth) {
    if (sum->code == HL_ADD && depth < MOST_TERMS)
        return gather(a, sum->args[0], depth + 1) && gather(a, sum->args[1], depth + 1);
    if (a->count == MOST_TERMS) return false;
    bool is_product = sum->code == HL_MUL && hl_is_const(sum->args[1]);
    a->terms[a->count] = is_product ? sum->args[0] : sum;
    a->factors[a->count++] = is_product ? (uint64_t)sum->args[1]->attr[0] : 1;
    return true;
}

/* The only term whose factors differ, or any if none do; -1 if `own` is no step from `earlier`. */
static int32_t stepping_term(const address *earlier, const address *own) {
    if (!earlier->place || earlier->place->args[0] != own->place->args[0] || earlier->count != own->count) return -1;
    int32_t found = 0, differences = 0;
    for (uint32_t i = 0; i < own->count; i++) {
        if (earlier->terms[i] != own->terms[i]) return -1;
        if (earlier->factors[i] == own->factors[i]) continue;
        found = (int32_t)i;
        differences++;
    }
    return differences <= 1 && hl_region_within(own->place->parent, earlier->place->parent) ? found : -1;
}

LLVMValueRef hl_step_to(hl_lowering *l, LLVMValueRef base, const hl_op *offset) {
    address own = {.place = l->op};
    if (!gather(&own, offset, 0)) return hl_byte_offset(l, base, hl_value(l, offset));
    if (!l->addresses) l->addresses = HL_NEW(&l->arena, address, REMEMBERED);
    address *first = l->addresses;
    while (first < l->addresses + REMEMBERED && stepping_term(first, &own) < 0) first++;
    if (first == l->addresses + REMEMBERED) {
        first = &l->addresses[l->address_count++ % REMEMBERED];
    } else if (++first->followers < LONGEST_RUN) {
        int32_t term = stepping_term(first, &own);
        uint64_t factor = own.factors[term] - first->factors[term];
        if (!factor) return first->pointer;
        LLVMValueRef step = LLVMBuildMul(l->builder, hl_value(l, own.terms[term]), LLVMConstInt(l->i64, factor, false), "");
        return hl_byte_offset(l, first->pointer, step);
    }
    own.pointer = hl_byte_offset(l, base, hl_value(l, offset));
    *first = own;
    return own.pointer;
}
