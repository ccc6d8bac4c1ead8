/* wgmma's sums and its left operand live in PTX registers that haul names itself, and LLVM sees only the moves in and out. As
 * operands they would be copied around each product unless LLVM optimised, and ptxas serialises products whose registers are
 * touched in flight.
 *
 * Those moves cost LLVM more than arithmetic does. So the two usual things to do with sums name the registers directly: rounding
 * them to 16 bits, and scaling them in place. A read that then has no use is dropped. */
#include "haul/lowlevel.h"
#include "lower/operands.h"

#include <string.h>

enum { MOST_TEXT_FOR_A_WORD = 72 };

typedef struct hl_held {
    const hl_op *get;           /* of a variable: its latest, if nothing has assigned it since */
    LLVMValueRef read, rounded; /* of a get: its assembly, and that which gives its pairs of 16 bits */
    haul_type pair;
} held;

static held *held_by(hl_lowering *l, const hl_op *op) {
    if (!l->held) l->held = HL_NEW(&l->arena, held, l->unit->k->op_count);
    return &l->held[op->id];
}

void hl_forget_read(hl_lowering *l, const hl_op *var) { held_by(l, var)->get = NULL; }

static char *put_register(char *end, const hl_op *var, uint32_t word) {
    return hl_put_number(stpcpy(hl_put_number(stpcpy(end, "%held"), var->id), "_"), word);
}

static char *put_operand(char *end, uint32_t number) { return hl_put_number(stpcpy(end, "$"), number); }
static uint32_t words_of(const hl_op *var) { return haul_type_size(var->type) / 4; }
static bool is_real(const hl_op *var) { return hl_scalar(var->type) == HAUL_F32; }
static LLVMTypeRef word_type(hl_lowering *l, const hl_op *var) { return is_real(var) ? hl_llvm_type(l, HAUL_F32) : l->i32; }
static const char *move_of(const hl_op *var) { return is_real(var) ? "mov.f32 " : "mov.b32 "; }
static char *new_text(hl_lowering *l, uint32_t words) { return HL_NEW(&l->arena, char, words *MOST_TEXT_FOR_A_WORD + 1); }

const char *hl_held_names(hl_lowering *l, hl_op *const *variables, uint32_t count) {
    char *text = new_text(l, count * words_of(variables[0])), *end = text;
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t word = 0; word < words_of(variables[i]); word++)
            end = put_register(stpcpy(end, end == text ? "" : ","), variables[i], word);
    return text;
}

static LLVMValueRef read_all(hl_lowering *l, const hl_op *get, const hl_op *var) {
    uint32_t words = words_of(var);
    char *text = new_text(l, words), *end = text;
    for (uint32_t i = 0; i < words; i++)
        end = stpcpy(put_register(stpcpy(put_operand(stpcpy(end, move_of(var)), i), ", "), var, i), "; ");
    LLVMValueRef call = hl_call_asm(l, text, hl_numbered(l, is_real(var) ? "=f" : "=r", -1, words),
                                    hl_struct_of(l, word_type(l, var), words), 0, NULL, HAUL_EFFECT_VOLATILE);
    held_by(l, var)->get = get;
    held_by(l, get)->read = call;
    HL_PUSH(&l->arena, l->held_reads, call);
    return hl_from_registers(l, get->type, call, 0);
}

static void assign(hl_lowering *l, const hl_op *var, const hl_op *value) {
    const char *number = hl_bits(var->type) == 32 && hl_is_const(value)
                             ? hl_arena_format(&l->arena, "0%c%08X", is_real(var) ? 'f' : 'x', (uint32_t)value->attr[0])
                             : NULL;
    char *text = new_text(l, words_of(var)), *end = text;
    for (uint32_t i = 0; i < words_of(var); i++) {
        end = stpcpy(put_register(stpcpy(end, move_of(var)), var, i), ", ");
        end = stpcpy(number ? stpcpy(end, number) : put_operand(end, i), "; ");
    }
    hl_operands list = {.count = 0};
    if (!number) hl_add_registers(l, &list, value, word_type(l, var));
    hl_call_asm(l, text, hl_numbered(l, is_real(var) ? "f" : "r", -1, list.count), l->none, list.count, list.items,
                HAUL_EFFECT_VOLATILE);
}

static bool is_lane(const hl_op *value, const hl_op *vector, int64_t lane) {
    return value->code == HL_EXTRACT && value->args[0] == vector && value->attr[0] == lane;
}

/* False unless each lane of the new value is a multiple of what the same register holds. */
static bool scale(hl_lowering *l, const hl_op *set, const hl_op *var) {
    const hl_op *get = held_by(l, var)->get, *value = set->args[1];
    if (!get || get->parent != set->parent || !is_real(var) || value->code != HL_PACK) return false;
    hl_operands factors = {.count = 0};
    char *text = new_text(l, value->argc), *end = text;
    for (uint32_t i = 0; i < value->argc; i++) {
        const hl_op *product = value->args[i];
        if (product->code != HL_MUL || !(is_lane(product->args[0], get, i) || is_lane(product->args[1], get, i))) return false;
        LLVMValueRef factor = hl_value(l, product->args[is_lane(product->args[0], get, i)]);
        if (!factors.count || factors.items[factors.count - 1] != factor) factors.items[factors.count++] = factor;
        end = put_register(stpcpy(put_register(stpcpy(end, "mul.rn.f32 "), var, i), ", "), var, i);
        end = stpcpy(put_operand(stpcpy(end, ", "), factors.count - 1), "; ");
    }
    hl_call_asm(l, text, hl_numbered(l, "f", -1, factors.count), l->none, factors.count, factors.items, HAUL_EFFECT_VOLATILE);
    return true;
}

LLVMValueRef hl_lower_resident(hl_lowering *l, const hl_op *op, const hl_op *var) {
    if (op->code == HL_GET) return read_all(l, op, var);
    if (op == var) {
        LLVMBasicBlockRef resume = hl_enter_entry(l);
        hl_call_asm(l, hl_arena_format(&l->arena, ".reg .b32 %%held%u_<%u>;", var->id, words_of(var)), "", l->none, 0, NULL, 0);
        hl_leave_entry(l, resume);
    }
    if (op == var ? !(var->marks & HL_MARK_FRESH) : !scale(l, op, var)) assign(l, var, op->args[op->argc - 1]);
    hl_forget_read(l, var);
    return NULL;
}

/* Beside the read, since the registers may have changed since. */
static LLVMValueRef round_at_read(hl_lowering *l, const hl_op *get, haul_type pair) {
    const hl_op *var = get->args[0];
    uint32_t pairs = words_of(var) / 2;
    char *text = new_text(l, pairs), *end = text;
    for (uint32_t i = 0; i < pairs; i++) {
        end = put_operand(stpcpy(end, hl_scalar(pair) == HAUL_F16 ? "cvt.rn.f16x2.f32 " : "cvt.rn.bf16x2.f32 "), i);
        end = put_register(stpcpy(put_register(stpcpy(end, ", "), var, 2 * i + 1), ", "), var, 2 * i);
        end = stpcpy(end, "; ");
    }
    LLVMBasicBlockRef resume = LLVMGetInsertBlock(l->builder);
    LLVMPositionBuilderBefore(l->builder, held_by(l, get)->read);
    LLVMValueRef call =
        hl_call_asm(l, text, hl_numbered(l, "=r", -1, pairs), hl_struct_of(l, l->i32, pairs), 0, NULL, HAUL_EFFECT_VOLATILE);
    LLVMPositionBuilderAtEnd(l->builder, resume);
    hl_set_line(l, l->op->loc);
    return call;
}

LLVMValueRef hl_round_held(hl_lowering *l, const hl_op *op) {
    const hl_op *pack = op->args[0];
    if (!l->held || op->code != HL_CONVERT || !hl_is_float(op->type) || hl_bits(op->type) != 16 || pack->code != HL_PACK ||
        pack->type != hl_vector(HAUL_F32, 2) || pack->args[0]->code != HL_EXTRACT)
        return NULL;
    const hl_op *get = pack->args[0]->args[0];
    int64_t lane = pack->args[0]->attr[0];
    held *own = held_by(l, get);
    if (!own->read || get->parent != op->parent || words_of(get) < 4 || lane % 2 || !is_lane(pack->args[1], get, lane + 1))
        return NULL;
    if (own->pair != op->type) own->rounded = round_at_read(l, get, own->pair = op->type);
    LLVMValueRef word = LLVMBuildExtractValue(l->builder, own->rounded, (unsigned)lane / 2, "");
    return LLVMBuildBitCast(l->builder, word, hl_llvm_type(l, op->type), "");
}
