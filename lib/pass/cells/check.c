#include "haul/tensor_memory.h"
#include "pass/cells/cells.h"

const hl_op *hl_uneven_return(hl_unit *unit) {
    hl_facts facts = {0};
    HL_WALK (op, &unit->k->body) {
        if (op->code != HL_RETURN) continue;
        if (!facts.k) facts = hl_unit_facts(unit);
        if (hl_control_of(&facts, op) != HL_SAME_IN_BLOCK) return op;
    }
    return NULL;
}

int64_t hl_declared_columns(const haul_kernel *k) {
    int64_t columns = 0;
    HL_WALK (op, &k->body) columns += op->code == HL_TENSOR_MEMORY ? hl_columns_of(op) : 0;
    return columns;
}

int64_t hl_share_of_columns(const haul_kernel *k) {
    int64_t share = HL_CELL_COLUMNS;
    while (share * k->min_blocks > HL_CELL_COLUMNS) share /= 2;
    return share;
}

/* Two clusters that share multiprocessors could each hold the memory that a block of the other waits for. */
static bool needs_blocks_to_run_at_once(const haul_kernel *k) {
    HL_WALK (op, &k->body)
        if (op->code == HL_RESIDENT_BLOCKS || op->code == HL_CLUSTER_ARRIVE) return true;
    return hl_cluster_blocks(k) > 1;
}

/* A multiprocessor has what one block may have, and a KiB that the driver keeps. */
int64_t hl_least_shared_bytes(const hl_unit *unit) {
    enum { RESERVED = 1024 };
    if (!unit->cells.columns || !needs_blocks_to_run_at_once(unit->k)) return 0;
    return hl_round_up((unit->target->info.max_shared_bytes + RESERVED) / (HL_CELL_COLUMNS / unit->cells.columns + 1), RESERVED);
}

static void check_product(hl_unit *unit, const hl_op *op, const hl_op *first) {
    const hl_target *target = unit->target;
    unit->cells.is_paired = first->attr[0] & HAUL_TENSOR_PAIRED;
    if ((op->attr[0] ^ first->attr[0]) & HAUL_TENSOR_PAIRED)
        HL_WRONG(op, "a kernel's products are all paired or none is, and this differs from the one at %s",
                 hl_describe_loc(op->kernel, first->loc, op->loc));
    if (unit->cells.is_paired && (!unit->k->cluster[0] || unit->k->cluster[0] % 2))
        HL_WRONG(op, "it is paired, so the kernel must set a cluster with an even number of blocks along axis 0");
    if (op->args[0]->view->element == HAUL_I32 && !(target->unit & HL_TCGEN_INTEGERS))
        hl_reject(op, HAUL_ERROR_UNSUPPORTED,
                  "%s cannot do it: it multiplies no integers in tensor memory; dot works on every chip", target->info.name);
}

static void check_block(hl_unit *unit, const hl_op *first) {
    const haul_target *chip = &unit->target->info;
    int64_t columns = hl_declared_columns(unit->k);
    if (columns > HL_CELL_COLUMNS)
        hl_reject(
            first, HAUL_ERROR_DOES_NOT_FIT,
            "the kernel does not fit %s: it needs %lld columns of tensor memory, and there are %d; each declaration takes a "
            "multiple of %d",
            chip->name, (long long)columns, HL_CELL_COLUMNS, HL_LEAST_ALLOCATION);
    if (!columns) HL_WRONG(first, "the kernel declares no tensor memory, so it has no products to arrive after");
    if (hl_block_threads(unit->k) % chip->warp_size)
        HL_WRONG(first, "tensor memory needs whole warps, and the block has %u threads", hl_block_threads(unit->k));
    const hl_op *uneven = hl_uneven_return(unit);
    if (uneven)
        HL_WRONG(uneven, "only some threads may take it, and the whole block must meet to free its tensor memory; put the rest "
                         "of the kernel under an if instead");
}

void hl_check_tensor_memory(hl_unit *unit) {
    if (!hl_target_has(unit->target, HL_HAS_TENSOR_MEMORY)) return;
    const hl_op *first = NULL, *product = NULL;
    HL_WALK (op, &unit->k->body) {
        if (!hl_uses_tensor_memory(op)) continue;
        if (!first) first = op;
        if (op->code == HL_TENSOR_MMA && !product) product = op;
        if (op->code == HL_TENSOR_MMA) check_product(unit, op, product);
        for (const hl_op *around = op->parent->owner; around; around = around->parent->owner)
            if (hl_is_noinline(around)) HL_WRONG(op, "a function that stays a call cannot use tensor memory; let it be inlined");
    }
    if (first) check_block(unit, first);
}
