/* NVIDIA: tensor memory and the other tcgen05 instructions. */
#include "haul/tensor_memory.h"
#include "lower/lower.h"
#include "target/cells.h"

enum { AS_TENSOR_MEMORY = 6, TCGEN_PTX = 86, BLOCK_SCALE_PTX = 88 };

static LLVMValueRef cells_at(hl_lowering *l, const hl_op *address) {
    return LLVMBuildIntToPtr(l->builder, hl_value(l, address), hl_pointer_type(l, AS_TENSOR_MEMORY), "");
}

/* An intrinsic whose name ends with the number of blocks that take part. */
static const char *for_group(hl_lowering *l, const char *name) {
    return hl_arena_format(&l->arena, "llvm.nvvm.tcgen05.%s.cg%d", name, 1 + l->unit->cells.is_paired);
}

/* A vector has 16 words at most, so one instruction takes the loads, or the stores, of one line that continue each other's
 * columns. */

static uint32_t words_of(const hl_op *op) {
    return haul_type_size((op->code == HL_TCGEN_LOAD ? op : op->args[1])->type) / HL_CELL_BYTES;
}

static const hl_op *base_of(const hl_op *address, int64_t *out_offset) {
    for (*out_offset = 0; address->code == HL_ADD && hl_is_const(address->args[1]); address = address->args[0])
        *out_offset += address->args[1]->attr[0];
    return address;
}

/* The access that continues this one, or with a `step` of -1 the one that this continues; or NULL. */
static const hl_op *neighbour(const hl_op *op, int64_t step) {
    const hl_op *other = op;
    do other = step > 0 ? other->next : other->prev;
    while (other && (hl_is_pure(other) || other->code == HL_GET || other->code == HL_SET || other->code == HL_GUARD));
    if (!other || other->code != op->code || other->attr[0] != op->attr[0] || words_of(other) != words_of(op) ||
        !hl_same_loc(other->loc, op->loc))
        return NULL;
    int64_t ours, theirs, columns = (int64_t)words_of(op) << (op->attr[0] != HAUL_CELLS_ROWS);
    return base_of(op->args[0], &ours) == base_of(other->args[0], &theirs) && theirs - ours == step * columns ? other : NULL;
}

/* The fewest registers that a set_registers may have left the thread that comes to an op. */
static int64_t registers_left(const hl_op *op, int64_t count) {
    for (const hl_op *around = op; around; around = around->parent->owner)
        for (const hl_op *before = around->prev; before; before = before->prev) {
            if (before->code == HL_SET_REGISTERS) return hl_min(count, before->attr[0]);
            for (uint32_t i = 0; i < hl_region_count(before); i++) {
                const hl_region *region = &before->regions[i];
                if (region->last && region->last->code == HL_RETURN) continue;
                HL_WALK (inner, region) count = inner->code == HL_SET_REGISTERS ? hl_min(count, inner->attr[0]) : count;
            }
        }
    return count;
}

/* ptxas refuses an instruction whose registers a thread cannot have at once. */
static bool has_room_for(const hl_lowering *l, const hl_op *op, uint32_t words) {
    enum { RESERVE = 24 };
    const haul_kernel *k = l->unit->k;
    int64_t count = hl_nvidia_registers(hl_block_threads(k), k->min_blocks, k->max_registers);
    return words + hl_max(words, RESERVE) <= (l->uses[HL_SET_REGISTERS] ? registers_left(op, count) : count);
}

static LLVMTypeRef words_type(const hl_lowering *l, uint32_t words) { return words > 1 ? LLVMVectorType(l->i32, words) : l->i32; }

/* `count` words from `first` on, of two vectors laid end to end. */
static LLVMValueRef pick_words(const hl_lowering *l, LLVMValueRef low, LLVMValueRef high, uint32_t first, uint32_t count) {
    LLVMValueRef indices[2 * HAUL_MAX_LANES];
    for (uint32_t i = 0; i < count; i++) indices[i] = hl_const32(l, first + i);
    return LLVMBuildShuffleVector(l->builder, low, high, LLVMConstVector(indices, count), "");
}

static const char *access_name(hl_lowering *l, const hl_op *op, uint32_t words) {
    static const char *const shapes[] = {
        [HAUL_CELLS_ROWS] = "32x32b", [HAUL_CELLS_OPERAND] = "16x128b", [HAUL_CELLS_SUMS] = "16x256b"};
    return hl_arena_format(&l->arena, "llvm.nvvm.tcgen05.%s.%s.x%u", op->code == HL_TCGEN_LOAD ? "ld" : "st", shapes[op->attr[0]],
                           words >> op->attr[0]);
}

/* The first of up to four loads gives the others their values. */
static LLVMValueRef lower_load(hl_lowering *l, const hl_op *op) {
    if (l->values[op->id]) return l->values[op->id];
    const hl_op *parts[4] = {op};
    uint32_t words = words_of(op), count = 1;
    while (words > 1 && count < HL_COUNT(parts) && (parts[count] = neighbour(parts[count - 1], 1))) count++;
    while (count > 1 && (!hl_is_power_of_two(count) || !has_room_for(l, op, count * words))) count--;
    LLVMValueRef all = HL_CALL(l, access_name(l, op, count * words), words_type(l, count * words), cells_at(l, op->args[0]),
                               LLVMConstNull(l->i1));
    for (uint32_t i = 0; i < count; i++)
        l->values[parts[i]->id] = LLVMBuildBitCast(l->builder, count > 1 ? pick_words(l, all, all, i * words, words) : all,
                                                   hl_llvm_type(l, parts[i]->type), "");
    return l->values[op->id];
}

static LLVMValueRef stored_words(hl_lowering *l, const hl_op *op) {
    return LLVMBuildBitCast(l->builder, hl_value(l, op->args[1]), words_type(l, words_of(op)), "");
}

/* Stores go only in twos, since each must keep its registers until the last. */
static LLVMValueRef lower_store(hl_lowering *l, const hl_op *op) {
    uint32_t words = words_of(op);
    bool joins = words > 1 && has_room_for(l, op, 2 * words), is_second = false;
    for (const hl_op *earlier = op; joins && (earlier = neighbour(earlier, -1));) is_second = !is_second;
    if (joins && !is_second && neighbour(op, 1)) return NULL;
    const hl_op *first = is_second ? neighbour(op, -1) : op;
    LLVMValueRef value = stored_words(l, first), address = cells_at(l, first->args[0]);
    if (is_second) value = pick_words(l, value, stored_words(l, op), 0, 2 * words);
    return HL_CALL(l, access_name(l, op, words << is_second), l->none, address, value, LLVMConstNull(l->i1));
}

static LLVMValueRef lower_product(hl_lowering *l, const hl_op *op) {
    static const char *const endings[HL_NO_KIND] = {[HL_KIND_MXF8] = ".mxf8f6f4.block_scale",
                                                    [HL_KIND_MXF4] = ".mxf4.block_scale",
                                                    [HL_KIND_NVF4] = ".mxf4nvf4.block_scale.block16"};
    bool is_held = op->args[1]->type != HAUL_U64;
    LLVMValueRef args[9] = {cells_at(l, op->args[0])};
    unsigned count = 1;
    for (; count < op->argc; count++)
        args[count] = count > 4 || (count == 1 && is_held) ? cells_at(l, op->args[count]) : hl_arg(l, count);
    const char *ending = endings[op->attr[0]];
    if (!ending) args[count++] = hl_const32(l, op->attr[0]);
    args[count++] = hl_const32(l, 1 + l->unit->cells.is_paired);
    args[count++] = hl_const32(l, 0); /* no operand is kept for the next instruction */
    if (ending) hl_need_ptx(l, BLOCK_SCALE_PTX);
    const char *name =
        hl_arena_format(&l->arena, "llvm.nvvm.tcgen05.mma.%s%s", is_held ? "tensor" : "shared", ending ? ending : "");
    return hl_call_named(l, name, l->none, count, args);
}

LLVMValueRef hl_nvptx_lower_cells(hl_lowering *l, const hl_op *op) {
    LLVMValueRef columns = hl_const32(l, l->unit->cells.columns);
    hl_need_ptx(l, TCGEN_PTX);
    switch (op->code) {
    case HL_TCGEN_ALLOCATE:
        HL_CALL(l, for_group(l, "alloc.shared"), l->none, hl_arg(l, 0), columns);
        return HL_CALL0(l, for_group(l, "relinq.alloc.permit"), l->none);
    case HL_TCGEN_FREE: return HL_CALL(l, for_group(l, "dealloc"), l->none, cells_at(l, op->args[0]), columns);
    case HL_TCGEN_LOAD: return lower_load(l, op);
    case HL_TCGEN_STORE: return lower_store(l, op);
    case HL_TCGEN_AWAIT_LOADS: return HL_CALL0(l, "llvm.nvvm.tcgen05.wait.ld", l->none);
    case HL_TCGEN_AWAIT_STORES: return HL_CALL0(l, "llvm.nvvm.tcgen05.wait.st", l->none);
    case HL_TCGEN_RELEASE: return HL_CALL0(l, "llvm.nvvm.tcgen05.fence.before.thread.sync", l->none);
    case HL_TCGEN_ACQUIRE: return HL_CALL0(l, "llvm.nvvm.tcgen05.fence.after.thread.sync", l->none);
    case HL_TCGEN_COPY: {
        const char *shape = op->attr[0] < HL_CELL_LANES    ? "cp.32x128b_warpx4"
                            : op->attr[1] < HL_DEPTH_BYTES ? "cp.128x128b"
                                                           : "cp.128x256b";
        return HL_CALL(l, for_group(l, shape), l->none, cells_at(l, op->args[0]), hl_arg(l, 1));
    }
    case HL_TCGEN_MMA: return lower_product(l, op);
    default:
        if (hl_is_int(op->args[1], 0)) return HL_CALL(l, for_group(l, "commit.shared"), l->none, hl_arg(l, 0));
        return HL_CALL(l, for_group(l, "commit.mc.shared"), l->none, hl_arg(l, 0), hl_arg_as(l, 1, l->i16));
    }
}
