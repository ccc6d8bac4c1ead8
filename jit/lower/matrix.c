/* The matrix instructions: mma.sync, ldmatrix, stmatrix and wgmma, and AMD's MFMA and WMMA. */
#include "target/matrix.h"

#include "haul/lowlevel.h"
#include "lower/operands.h"

#include <string.h>

enum { MMA_PTX = 65, WGMMA_PTX = 80, BYTES_PTX = 84 };

static const char *word_for(const hl_lowering *l, haul_type type) {
    switch (type) {
    case HAUL_I8: return "s8";
    case HAUL_F8E4M3:
    case HAUL_F8E4M3FNUZ: return l->vendor == &hl_nvptx ? "e4m3" : "fp8";
    case HAUL_F8E5M2:
    case HAUL_F8E5M2FNUZ: return l->vendor == &hl_nvptx ? "e5m2" : "bf8";
    default: return haul_type_name(type);
    }
}

/* A row's name after a prefix, with these operands' types in it. */
static const char *name_of(hl_lowering *l, const char *prefix, const hl_matrix_instruction *row, haul_type left,
                           haul_type right) {
    char *name = HL_NEW(&l->arena, char, strlen(prefix) + strlen(row->name) + sizeof "bf16.bf16"), *end = stpcpy(name, prefix);
    for (const char *at = row->name; *at; at++) {
        if (*at == '=' && left != right) end = stpcpy(stpcpy(end, word_for(l, left)), ".");
        if (strchr("<=>", *at)) end = stpcpy(end, word_for(l, *at == '<' ? left : right));
        else *end++ = *at;
    }
    return name;
}

static LLVMValueRef lower_nvidia_mma(hl_lowering *l, const hl_op *op, const hl_matrix_instruction *row) {
    haul_type left = (haul_type)op->attr[1];
    const char *name = name_of(l, "llvm.nvvm.mma.", row, left, (haul_type)op->attr[2]);
    LLVMTypeRef each = *row->call == 'w' ? l->i32 : hl_llvm_type(l, hl_vector(left, left == HAUL_F16 ? 2 : 1)),
                sum = hl_llvm_type(l, hl_scalar(op->type));
    hl_operands list = {.count = 0};
    for (int i = 0; i < 3; i++) hl_add_registers(l, &list, op->args[i], i < 2 ? each : sum);
    for (uint32_t side = 0; op->argc > 3 && side < 2; side++) {
        list.items[list.count++] = hl_arg(l, 3 + side);
        list.items[list.count++] = hl_arg_as(l, 5, l->i16);
        list.items[list.count++] = hl_arg_as(l, 6 + side, l->i16);
    }
    hl_need_ptx(l, hl_is_float8(left) ? BYTES_PTX : MMA_PTX);
    if (!(row->flags & HL_MATRIX_TWICE))
        return hl_from_registers(l, op->type,
                                 hl_call_named(l, name, hl_struct_of(l, sum, hl_lanes(op->type)), list.count, list.items), 0);
    LLVMValueRef sums = LLVMGetPoison(hl_llvm_type(l, op->type));
    for (unsigned half = 0; half < 2; half++) {
        const LLVMValueRef *own = &list.items[3 + 2 * half];
        LLVMValueRef two = HL_CALL(l, name, hl_struct_of(l, sum, 2), list.items[half], list.items[2], own[0], own[1]);
        for (unsigned i = 0; i < 2; i++)
            sums = LLVMBuildInsertElement(l->builder, sums, LLVMBuildExtractValue(l->builder, two, i, ""),
                                          hl_const32(l, 2 * half + i), "");
    }
    return sums;
}

static bool product_follows(const hl_op *op) {
    do op = op->next;
    while (op && op->code != HL_MULTIPLY && (hl_is_pure(op) || op->code == HL_LOAD || op->code == HL_GET || op->code == HL_SET));
    return op && op->code == HL_MULTIPLY;
}

/* One at a time, since LLVM's register allocator may never finish with assembly that takes them all. */
static void use_multiplying(hl_lowering *l) {
    for (uint32_t i = 0; i < l->multiplying.count; i++) hl_call_asm(l, "", "v", l->none, 1, &l->multiplying.items[i], 0);
}

/* gfx1250's product goes on for four vector instructions, which must not write its registers. LLVM 22 sees to that for all but
 * the paired ones (llvm-project pull request 183573). So a run of products ends with four that do nothing, and until then holds
 * the registers of its factors and its last sums. */
static void reserve_registers(hl_lowering *l, const hl_op *op, const LLVMValueRef *factors, LLVMValueRef result) {
    enum { MOST_HELD = 24 };
    LLVMValueRef used[] = {factors[0], factors[1], result}, replaced[] = {used[0], used[1], hl_arg(l, 2)};
    for (size_t i = 0; i < HL_COUNT(used); i++) {
        uint32_t at = 0;
        while (at < l->multiplying.count && l->multiplying.items[at] != replaced[i]) at++;
        if (at < l->multiplying.count) l->multiplying.items[at] = used[i];
        else HL_PUSH(&l->arena, l->multiplying, used[i]);
    }
    if (l->multiplying.count < MOST_HELD && product_follows(op)) return;
    use_multiplying(l);
    hl_call_asm(l, "v_nop\nv_nop\nv_nop\nv_nop", "", l->none, 0, NULL, 0);
    use_multiplying(l);
    l->multiplying.count = 0;
}

/* gfx1251's goes on for twice as long, in which its sums must not be read either, and LLVM 22 leaves it half (llvm-project pull
 * request 203145). So the sums of each pass through a pause that holds its factors. So do those of gfx1250's long products. */
static LLVMValueRef await_product(hl_lowering *l, const LLVMValueRef *factors, LLVMValueRef result, uint32_t doublings) {
    const char *pause = "v_nop\nv_nop\nv_nop\nv_nop";
    while (doublings--) pause = hl_arena_format(&l->arena, "%s\n%s", pause, pause);
    return hl_call_asm(l, pause, "=v,0,v,v", LLVMTypeOf(result), 3, (LLVMValueRef[]){result, factors[0], factors[1]},
                       HAUL_EFFECT_VOLATILE);
}

static bool is_same_kind(const hl_op *a, const hl_op *b) { return memcmp(a->attr, b->attr, 3 * sizeof *a->attr) == 0; }

static void find_product_kinds(hl_lowering *l) {
    HL_WALK (op, &l->unit->k->body) {
        bool is_new = op->code == HL_MULTIPLY;
        for (uint32_t i = 0; is_new && i < l->product_kinds.count; i++) is_new = !is_same_kind(op, l->product_kinds.items[i]);
        if (is_new) HL_PUSH(&l->arena, l->product_kinds, op);
    }
}

static bool may_follow_another_kind(hl_lowering *l) {
    if (!l->product_kinds.count) find_product_kinds(l);
    for (uint32_t i = 0; i < l->product_kinds.count; i++)
        if (l->product_kinds.items[i]->type == l->op->type && !is_same_kind(l->op, l->product_kinds.items[i])) return true;
    return false;
}

/* MFMA passes sums straight on only to the same instruction, and LLVM 22 leaves no time for another (llvm-project pull request
 * 218363). The longest takes 18 wait states. */
static LLVMValueRef settled_sums(hl_lowering *l, const char *name) {
    LLVMValueRef sums = hl_arg(l, 2);
    if (l->for_cpu || !(l->unit->target->unit & HL_CDNA) || LLVMIsConstant(sums)) return sums;
    if (LLVMIsACallInst(sums) && LLVMGetCalledValue(sums) == LLVMGetNamedFunction(l->out->module, name)) return sums;
    return may_follow_another_kind(l) ? hl_call_asm(l, "s_nop 15\ns_nop 1", "=v,0", LLVMTypeOf(sums), 1, &sums, 0) : sums;
}

static LLVMValueRef amd_operand(hl_lowering *l, const hl_op *operand, char form) {
    uint32_t bytes = haul_type_size(operand->type);
    LLVMTypeRef type = form == 'v'   ? hl_llvm_type(l, operand->type)
                       : form == 's' ? LLVMVectorType(l->i16, bytes / 2)
                       : form == 'q' ? l->i64
                                     : hl_llvm_type(l, hl_vector(HAUL_U32, bytes / 4));
    return LLVMBuildBitCast(l->builder, hl_value(l, operand), type, "");
}

/* LLVM takes two scales that are the constant 0 for none, and not for 2^-127, so it must not see a constant. */
static LLVMValueRef amd_scale(hl_lowering *l, const hl_op *op, uint32_t index) {
    enum { ONE = 127 };
    if (index >= op->argc) return hl_const32(l, l->for_cpu ? ONE : 0);
    LLVMValueRef scale = LLVMBuildZExt(l->builder, hl_arg(l, index), l->i32, "");
    bool may_be_constant = LLVMIsConstant(scale) || l->unit->options.opt_level == HAUL_OPT_FULL;
    return may_be_constant && !l->for_cpu ? hl_call_asm(l, "", "=v,0", l->i32, 1, &scale, 0) : scale;
}

static LLVMValueRef amd_argument(hl_lowering *l, const hl_op *op, char letter) {
    switch (letter) {
    case 'A':
    case 'B': return LLVMConstInt(l->i1, hl_is_signed((haul_type)op->attr[1 + letter - 'A']), false);
    case 'F':
    case 'G': return hl_const32(l, op->attr[1 + letter - 'F'] == HAUL_F8E5M2);
    case 'S':
    case 'T': return amd_scale(l, op, 3 + (uint32_t)(letter - 'S'));
    default: return LLVMConstNull(letter == '0' ? l->i32 : letter == 'h' ? l->i16 : l->i1);
    }
}

static LLVMValueRef lower_multiply(hl_lowering *l, const hl_op *op) {
    const hl_target *target = l->unit->target;
    const hl_matrix_instruction *row = hl_matrix_instruction_at(target, (uint32_t)op->attr[0]);
    if (l->vendor == &hl_nvptx) return lower_nvidia_mma(l, op, row);
    const char *name = name_of(l, "llvm.amdgcn.", row, (haul_type)op->attr[1], (haul_type)op->attr[2]);
    LLVMValueRef given[3];
    for (int i = 0; i < 3; i++) given[i] = i < 2 ? amd_operand(l, op->args[i], *row->call) : settled_sums(l, name);
    hl_operands list = {.count = 0};
    for (const char *at = row->call + 1; *at; at++)
        list.items[list.count++] = *at >= 'a' && *at <= 'c' ? given[*at - 'a'] : amd_argument(l, op, *at);
    LLVMValueRef result = hl_call_named(l, name, hl_llvm_type(l, op->type), list.count, list.items);
    if (l->for_cpu || target->unit != HL_GFX125) return result;
    uint32_t doublings = hl_target_has(target, HL_MULTIPLIES_SLOWLY) + !!(row->flags & HL_MATRIX_LONG);
    if (doublings) return await_product(l, given, result, doublings);
    reserve_registers(l, op, given, result);
    return result;
}

static LLVMValueRef lower_load_matrices(hl_lowering *l, const hl_op *op) {
    const char *name = hl_arena_format(&l->arena, "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x%d%s.b16.p3", (int)op->attr[0],
                                       op->attr[1] ? ".trans" : "");
    hl_need_ptx(l, MMA_PTX);
    return hl_from_registers(l, op->type, HL_CALL(l, name, hl_struct_of(l, l->i32, (unsigned)op->attr[0]), hl_arg(l, 0)), 0);
}

static LLVMValueRef lower_store_matrices(hl_lowering *l, const hl_op *op) {
    hl_operands list = {{hl_arg(l, 0)}, 1};
    hl_add_registers(l, &list, op->args[1], l->i32);
    const char *name = hl_arena_format(&l->arena, "llvm.nvvm.stmatrix.sync.aligned.m8n8.x%u%s.b16.p3", list.count - 1,
                                       op->attr[0] ? ".trans" : "");
    return hl_call_named(l, name, l->none, list.count, list.items);
}

LLVMValueRef hl_touch_registers(hl_lowering *l, const hl_op *holder, LLVMValueRef value) {
    LLVMValueRef in_flight = HL_CALL(l, HL_TOUCH_FUNCTION, l->i1, hl_const32(l, holder->id));
    return LLVMBuildSelect(l->builder, in_flight, LLVMConstAllOnes(LLVMTypeOf(value)), value, "");
}

/* As a comment for the CPU device. */
static const char *with_register_numbers(hl_lowering *l, const hl_op *op, const char *text) {
    const char *numbers = "";
    for (uint32_t i = 0; hl_assigned_variable(op, i); i++)
        numbers = hl_arena_format(&l->arena, "%s %u", numbers, hl_assigned_variable(op, i)->id);
    return hl_arena_format(&l->arena, "%s //%s", text, numbers);
}

/* LLVM has no intrinsic for it. The CPU device takes the registers as operands, and the sums are updated in place. */
static LLVMValueRef lower_wgmma(hl_lowering *l, const hl_op *op) {
    hl_operands list = {.count = 0};
    LLVMTypeRef real = hl_llvm_type(l, HAUL_F32);
    for (uint32_t i = 2; l->for_cpu && i < op->argc; i++) hl_add_registers(l, &list, op->args[i], real);
    unsigned tied = list.count, lanes = hl_lanes(op->args[2]->type);
    bool in_registers = op->args[1]->code == HL_VAR;
    if (!in_registers) list.items[list.count++] = hl_arg(l, 1);
    else if (l->for_cpu) hl_add_registers(l, &list, op->args[1], l->i32);
    list.items[list.count++] = hl_arg(l, 0);
    const hl_matrix_instruction *row = hl_matrix_instruction_at(l->unit->target, (uint32_t)op->attr[0]);
    haul_type of_left = op->attr[1] & 0xff, of_right = (haul_type)op->attr[1] >> 8;
    if (hl_is_integer(of_left) && of_left != of_right) hl_need_ptx(l, BYTES_PTX);
    const char *sums = tied ? hl_numbered(l, "$", 0, tied) : hl_held_names(l, op->args + 2, op->argc - 2);
    const char *left =
        in_registers && !tied ? hl_held_names(l, op->args + 1, 1) : hl_numbered(l, "$", 2 * (int)tied, in_registers ? 4 : 1);
    const char *constraints = !in_registers ? "l,l"
                              : tied        ? "r,r,r,r,l"
                                            : "l",
               *controls = hl_is_integer(of_left) ? "" : ", 1, 1";
    for (int side = in_registers; side < 2 && hl_bits(of_left) == 16; side++)
        controls = hl_arena_format(&l->arena, "%s, %d", controls, (int)op->attr[2] >> side & 1);
    const char *text =
        hl_arena_format(&l->arena, "wgmma.mma_async.sync.aligned.m64n%uk%d%s {%s}, %s, $%u, %d%s;", 2 * lanes * (op->argc - 2),
                        (int)hl_matrix_extent(row, HL_DIM_K), name_of(l, ".", row, of_left, of_right), sums,
                        in_registers ? hl_arena_format(&l->arena, "{%s}", left) : left, tied + list.count - 1,
                        !(op->marks & HL_MARK_FRESH), controls);
    if (l->for_cpu) text = with_register_numbers(l, op, text);
    if (tied)
        constraints =
            hl_arena_format(&l->arena, "%s,%s,%s", hl_numbered(l, "=f", -1, tied), hl_numbered(l, "", 0, tied), constraints);
    LLVMValueRef call = hl_call_asm(l, text, constraints, tied ? hl_struct_of(l, real, tied) : l->none, list.count, list.items,
                                    HAUL_EFFECT_READS | HAUL_EFFECT_CONVERGENT);
    for (uint32_t i = 2; !tied && i < op->argc; i++) hl_forget_read(l, op->args[i]);
    for (uint32_t i = 2; tied && i < op->argc; i++)
        l->values[op->args[i]->id] = hl_from_registers(l, op->args[i]->type, call, (i - 2) * lanes);
    return NULL;
}

static LLVMValueRef lower_set_registers(hl_lowering *l, const hl_op *op) {
    if (!hl_has_async_products(l->unit->target)) return NULL;
    bool grows = op->attr[0] > l->unit->k->max_registers;
    return HL_CALL(l, grows ? "llvm.nvvm.setmaxnreg.inc.sync.aligned.u32" : "llvm.nvvm.setmaxnreg.dec.sync.aligned.u32", l->none,
                   hl_const32(l, op->attr[0]));
}

LLVMValueRef hl_lower_matrix(hl_lowering *l, const hl_op *op) {
    if (l->unit->signature.chip_specific) hl_need_ptx(l, WGMMA_PTX);
    switch (op->code) {
    case HL_MULTIPLY: return lower_multiply(l, op);
    case HL_LOAD_MATRICES: return lower_load_matrices(l, op);
    case HL_STORE_MATRICES: return lower_store_matrices(l, op);
    case HL_WGMMA: return lower_wgmma(l, op);
    case HL_WGMMA_FENCE: return HL_CALL0(l, "llvm.nvvm.wgmma.fence.sync.aligned", l->none);
    case HL_SET_REGISTERS: return lower_set_registers(l, op);
    default: hl_cannot_lower(l);
    }
}
