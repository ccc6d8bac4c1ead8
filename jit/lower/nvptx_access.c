/* NVIDIA: the loads and stores that LLVM 22 cannot spell. One has a cache policy, or is a store under a predicate. */
#include "haul/lowlevel.h"
#include "lower/lower.h"

enum { MOST_SPECULATED = 24 };

/* The constant at the end of an address, which `pointer` then lacks. */
static int64_t take_constant(LLVMValueRef *pointer) {
    LLVMValueRef bytes = LLVMIsAGetElementPtrInst(*pointer) ? LLVMIsAConstantInt(LLVMGetOperand(*pointer, 1)) : NULL;
    if (!bytes || !hl_holds(HAUL_I32, LLVMConstIntGetSExtValue(bytes))) return 0;
    *pointer = LLVMGetOperand(*pointer, 0);
    return LLVMConstIntGetSExtValue(bytes);
}

LLVMValueRef hl_nvptx_access(hl_lowering *l, LLVMValueRef stored, haul_type type, LLVMValueRef predicate) {
    static const char *const lists[] = {[1] = "$0", [2] = "{$0, $1}", [4] = "{$0, $1, $2, $3}"};
    static const char *const outputs[] = {[1] = "=r", [2] = "=r,=r", [4] = "=r,=r,=r,=r"};
    static const char *const inputs[] = {[1] = "r", [2] = "r,r", [4] = "r,r,r,r"};
    hl_words words = stored ? hl_to_words(l, stored, type) : (hl_words){0};
    uint32_t bytes = haul_type_size(type), count = words.count = (bytes + 3) / 4;
    LLVMValueRef hint = NULL, pointer = hl_arg(l, 0), *rest = words.at + (stored ? count : 0);
    const char *policy = hl_nvptx_policy_words(l, &hint);
    const char *place = hl_arena_format(&l->arena, "[$%u+%d]", count, (int)take_constant(&pointer));
    *rest++ = pointer;
    if (hint) *rest++ = hint;
    if (predicate) *rest++ = predicate;
    const char *text = hl_arena_format(
        &l->arena, "%s%s.%s%s%s.b%u %s, %s%s;", predicate ? hl_arena_format(&l->arena, "@$%u ", count + 1 + !!hint) : "",
        stored ? "st" : "ld", l->op->args[0]->view->space == HL_SPACE_SHARED ? "shared" : "global", policy,
        count == 4   ? ".v4"
        : count == 2 ? ".v2"
                     : "",
        8 * bytes / count, stored ? place : lists[count], stored ? lists[count] : place,
        hint ? hl_arena_format(&l->arena, ", $%u", count + 1) : "");
    const char *constraints =
        hl_arena_format(&l->arena, "%s,l%s%s", (stored ? inputs : outputs)[count], hint ? ",l" : "", predicate ? ",b" : "");
    LLVMTypeRef result = stored ? l->none
                         : count == 1
                             ? l->i32
                             : LLVMStructTypeInContext(l->context, (LLVMTypeRef[]){l->i32, l->i32, l->i32, l->i32}, count, false);
    LLVMValueRef call = hl_call_asm(l, text, constraints, result, (unsigned)(rest - words.at), words.at,
                                    stored ? HAUL_EFFECT_WRITES : HAUL_EFFECT_READS);
    if (stored) return call;
    for (uint32_t i = 0; i < count; i++) words.at[i] = count == 1 ? call : LLVMBuildExtractValue(l->builder, call, i, "");
    return hl_from_words(l, &words, type);
}

/* ptxas would turn such a branch into a predicate anyway, and each block costs LLVM as much as several instructions. In a loop
 * the branch stays, since ptxas makes some loops an instruction longer without it. */
bool hl_nvptx_only_guards_store(const hl_op *branch) {
    const hl_op *store = branch->regions[0].last;
    if (branch->regions[1].first || !store || store->code != HL_STORE || branch->marks & HL_MARK_RARE) return false;
    hl_space space = store->args[0]->view->space;
    uint32_t speculated = 0;
    for (const hl_op *op = branch->regions[0].first; op != store; op = op->next)
        if (!hl_is_pure(op) || hl_effects(op) & HL_IS_DIVIDES || op->text || ++speculated > MOST_SPECULATED) return false;
    return (space == HL_SPACE_GLOBAL || space == HL_SPACE_SHARED) && haul_type_size(store->args[1]->type) <= 16;
}
