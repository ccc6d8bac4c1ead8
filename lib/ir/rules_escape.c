/* The rules of intrinsics, calls of linked code and inline assembly. LLVM aborts or crashes on most of what is refused here. */
#include "haul/lowlevel.h"
#include "ir/rules.h"
#include "target/intrinsics.h"

#include <string.h>

enum { MAX_ASM_OPERANDS = 256 };

static const char *plural(uint32_t count) { return count == 1 ? "" : "s"; }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool hl_next_constraint(const char **cursor, hl_constraint *out) {
    const char *at = *cursor;
    out->is_output = *at == '=';
    at += out->is_output;
    at += out->is_output && *at == '&';
    out->letter = *at;
    bool well_formed = (*at >= 'a' && *at <= 'z') || (is_digit(*at) && !out->is_output);
    if (!well_formed || (at[1] && (at[1] != ',' || !at[2]))) return false;
    *cursor = at + (at[1] ? 2 : 1);
    return true;
}

char hl_register_class(const hl_op *op, char letter) {
    const char *cursor = op->text[1];
    hl_constraint constraint = {.letter = letter};
    for (int i = 0; is_digit(letter) && i <= letter - '0'; i++) hl_next_constraint(&cursor, &constraint);
    return constraint.letter;
}

bool hl_has_scalar_outputs(const hl_op *op) {
    const char *cursor = op->text[1];
    for (hl_constraint constraint; hl_next_constraint(&cursor, &constraint);)
        if (constraint.is_output && constraint.letter != 's') return false;
    return true;
}

static void check_constraints(const hl_op *op, uint32_t *out_outputs) {
    const char *cursor = op->text[1];
    uint32_t outputs = 0, inputs = 0, tied = 0;
    for (hl_constraint constraint; hl_next_constraint(&cursor, &constraint);) {
        if (constraint.is_output && inputs) HL_WRONG(op, "the outputs must come first in the constraints \"%s\"", op->text[1]);
        *(constraint.is_output ? &outputs : &inputs) += 1;
        if (!is_digit(constraint.letter)) continue;
        uint32_t output = (uint32_t)(constraint.letter - '0');
        if (output >= outputs || tied >> output & 1) HL_WRONG(op, "the constraint '%c' names no free output", constraint.letter);
        tied |= 1U << output;
    }
    if (*cursor)
        HL_WRONG(op,
                 "cannot read the constraints from \"%s\"; each is a letter, after = or =& for an output. Declare a clobber of "
                 "memory as an effect",
                 cursor);
    if (inputs != op->argc) HL_WRONG(op, "the constraints name %u operand%s, and %u came", inputs, plural(inputs), op->argc);
    if (op->type == HAUL_VOID ? outputs != 0 : outputs != 1 && outputs != hl_lanes(op->type))
        HL_WRONG(op, "the constraints name %u output%s, but the result is %s", outputs, plural(outputs),
                 hl_type_text(op->type).text);
    *out_outputs = outputs;
}

static void check_asm(const hl_op *op) {
    if (op->attr[0] & HAUL_INTRINSIC_UNCHECKED) HL_WRONG(op, "unchecked is a flag of intrinsic");
    if (op->argc > MAX_ASM_OPERANDS) HL_WRONG(op, "%u operands are more than %d", op->argc, MAX_ASM_OPERANDS);
    uint32_t outputs;
    check_constraints(op, &outputs);
    for (const char *at = op->text[0]; (at = strchr(at, '$'));) {
        if (at[1] == '$') {
            at += 2;
            continue;
        }
        if (!is_digit(*++at)) HL_WRONG(op, "a $ in the text must come before an operand's number or another $");
        int64_t number = 0;
        while (is_digit(*at)) number = hl_min(10 * number + (*at++ - '0'), INT32_MAX);
        if (number >= outputs + op->argc)
            HL_WRONG(op, "the text uses $%lld, but the outputs and operands number %u", (long long)number, outputs + op->argc);
    }
}

/* LLVM's integers have no sign. */
static bool same_to_llvm(haul_type a, haul_type b) {
    return a == b || (hl_is_scalar_integer(a) && hl_is_scalar_integer(b) && hl_bits(a) == hl_bits(b));
}

static void check_intrinsic(const hl_op *op) {
    const char *name = op->text[0];
    const hl_intrinsic *row = hl_intrinsic_find(name);
    if (!row) {
        if (strncmp(name, "llvm.", 5) != 0) HL_WRONG(op, "'%s' is not the name of an intrinsic, which begins \"llvm.\"", name);
        if (!(op->attr[0] & HAUL_INTRINSIC_UNCHECKED))
            HL_WRONG(op, "'%s' is not in haul's table of tested intrinsics; check the name, or add the flag unchecked", name);
        return;
    }
    if (!same_to_llvm(op->type, row->result))
        HL_WRONG(op, "%s gives %s, not %s", name, haul_type_name(row->result), hl_type_text(op->type).text);
    if (op->argc != row->operand_count)
        HL_WRONG(op, "%s takes %u operand%s, not %u", name, row->operand_count, plural(row->operand_count), op->argc);
    for (uint32_t i = 0; i < op->argc; i++) {
        if (!same_to_llvm(op->args[i]->type, row->operand))
            HL_WRONG(op, "operand %u of %s, %s, is %s; expected %s", i + 1, name, hl_describe(op->args[i]),
                     hl_type_text(op->args[i]->type).text, haul_type_name(row->operand));
        if (row->immediate && !hl_is_const(op->args[i])) HL_WRONG(op, "operand %u of %s must be a constant", i + 1, name);
    }
}

void hl_check_escape(const hl_op *op) {
    if (op->type != HAUL_VOID && !hl_is_data(op->type))
        HL_WRONG(op, "the result must be a scalar, a vector or void, not %s", haul_type_name(op->type));
    for (uint32_t i = 0; i < op->argc; i++) {
        const hl_op *arg = op->args[i];
        bool is_pointer = op->code != HL_ASM && arg->type == HAUL_PLACE && arg->view->space != HL_SPACE_TENSOR_MAP &&
                          arg->view->space != HL_SPACE_ACCUMULATOR && arg->view->space != HL_SPACE_TENSOR_MEMORY;
        if (is_pointer && arg->view->space == HL_SPACE_PEER)
            HL_WRONG(op, "operand %u, %s, is a place in a peer, which cannot be passed; pass its address", i + 1,
                     hl_describe(arg));
        if (!hl_is_data(arg->type) && !is_pointer)
            HL_WRONG(op, "operand %u, %s, is a %s, which cannot be passed%s", i + 1, hl_describe(arg), haul_type_name(arg->type),
                     op->code == HL_ASM && arg->type == HAUL_PLACE   ? "; pass its address"
                     : op->code == HL_CALL && arg->type == HAUL_VIEW ? "; pass the place of its first element"
                                                                     : "");
    }
    if (op->code != HL_CALL) (op->code == HL_ASM ? check_asm : check_intrinsic)(op);
}
