/* NVIDIA: tensor memory and the other tcgen05 instructions. */
#include "haul/tensor_memory.h"
#include "lower/lower.h"
#include "target/cells.h"

enum { AS_TENSOR_MEMORY = 6, TCGEN_PTX = 86, BLOCK_SCALE_PTX = 88 };

static LLVMValueRef cells_at(hl_lowering *l, uint32_t index) {
    return LLVMBuildIntToPtr(l->builder, hl_arg(l, index), hl_pointer_type(l, AS_TENSOR_MEMORY), "");
}

/* An intrinsic whose name ends with the number of blocks that take part. */
static const char *for_group(hl_lowering *l, const char *name) {
    return hl_arena_format(&l->arena, "llvm.nvvm.tcgen05.%s.cg%d", name, 1 + l->unit->cells.is_paired);
}

static LLVMValueRef lower_access(hl_lowering *l, const hl_op *op) {
    static const char *const shapes[] = {
        [HAUL_CELLS_ROWS] = "32x32b", [HAUL_CELLS_OPERAND] = "16x128b", [HAUL_CELLS_SUMS] = "16x256b"};
    bool loads = op->code == HL_TCGEN_LOAD;
    uint32_t words = haul_type_size((loads ? op : op->args[1])->type) / HL_CELL_BYTES;
    LLVMTypeRef type = words > 1 ? LLVMVectorType(l->i32, words) : l->i32;
    const char *name =
        hl_arena_format(&l->arena, "llvm.nvvm.tcgen05.%s.%s.x%u", loads ? "ld" : "st", shapes[op->attr[0]], words >> op->attr[0]);
    LLVMValueRef packs = LLVMConstNull(l->i1), address = cells_at(l, 0);
    if (loads) return LLVMBuildBitCast(l->builder, HL_CALL(l, name, type, address, packs), hl_llvm_type(l, op->type), "");
    return HL_CALL(l, name, l->none, address, LLVMBuildBitCast(l->builder, hl_arg(l, 1), type, ""), packs);
}

static LLVMValueRef lower_product(hl_lowering *l, const hl_op *op) {
    static const char *const endings[HL_NO_KIND] = {[HL_KIND_MXF8] = ".mxf8f6f4.block_scale",
                                                    [HL_KIND_MXF4] = ".mxf4.block_scale",
                                                    [HL_KIND_NVF4] = ".mxf4nvf4.block_scale.block16"};
    bool is_held = op->args[1]->type != HAUL_U64;
    LLVMValueRef args[9] = {cells_at(l, 0)};
    unsigned count = 1;
    for (; count < op->argc; count++) args[count] = count > 4 || (count == 1 && is_held) ? cells_at(l, count) : hl_arg(l, count);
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
    case HL_TCGEN_FREE: return HL_CALL(l, for_group(l, "dealloc"), l->none, cells_at(l, 0), columns);
    case HL_TCGEN_LOAD:
    case HL_TCGEN_STORE: return lower_access(l, op);
    case HL_TCGEN_AWAIT_LOADS: return HL_CALL0(l, "llvm.nvvm.tcgen05.wait.ld", l->none);
    case HL_TCGEN_AWAIT_STORES: return HL_CALL0(l, "llvm.nvvm.tcgen05.wait.st", l->none);
    case HL_TCGEN_RELEASE: return HL_CALL0(l, "llvm.nvvm.tcgen05.fence.before.thread.sync", l->none);
    case HL_TCGEN_ACQUIRE: return HL_CALL0(l, "llvm.nvvm.tcgen05.fence.after.thread.sync", l->none);
    case HL_TCGEN_COPY: {
        const char *shape = op->attr[0] < HL_CELL_LANES    ? "cp.32x128b_warpx4"
                            : op->attr[1] < HL_DEPTH_BYTES ? "cp.128x128b"
                                                           : "cp.128x256b";
        return HL_CALL(l, for_group(l, shape), l->none, cells_at(l, 0), hl_arg(l, 1));
    }
    case HL_TCGEN_MMA: return lower_product(l, op);
    default:
        if (hl_is_int(op->args[1], 0)) return HL_CALL(l, for_group(l, "commit.shared"), l->none, hl_arg(l, 0));
        return HL_CALL(l, for_group(l, "commit.mc.shared"), l->none, hl_arg(l, 0), hl_arg_as(l, 1, l->i16));
    }
}
