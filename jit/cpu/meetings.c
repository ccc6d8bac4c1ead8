/* Where lanes would meet several times with only arithmetic between, each lane writes all the operands to its frame and meets the
 * others once. The models then run in their order, for the same lanes, and no access has come between them.
 *
 * A result that is used ends a meeting. So the exchanges that do not depend on each other are first moved together:
 *
 *     a = shuffle; copy(a); b = shuffle; copy(b)   becomes   a = shuffle; b = shuffle;   copy(a); copy(b)
 */
#include "cpu/meetings.h"

/* An exchange moves up past at most so many instructions, and takes along arithmetic that is at most so deep. */
enum { WINDOW = 128, DEEPEST = 8 };

static void move_here(LLVMBuilderRef b, LLVMValueRef instruction) {
    LLVMInstructionRemoveFromParent(instruction);
    LLVMInsertIntoBuilder(b, instruction);
}

/* The first exchanges of a group, and what has followed them. */
typedef struct window {
    LLVMValueRef items[WINDOW];
    uint32_t count, exchanges;
} window;

/* `count` if it is not there. */
static uint32_t place_in(const window *w, LLVMValueRef value) {
    uint32_t at = LLVMIsAInstruction(value) ? 0 : w->count;
    while (at < w->count && w->items[at] != value) at++;
    return at;
}

static bool is_arithmetic(LLVMValueRef i) {
    LLVMOpcode code = LLVMGetInstructionOpcode(i);
    if (code == LLVMSDiv || code == LLVMSRem || code == LLVMUDiv || code == LLVMURem) return false;
    return LLVMIsABinaryOperator(i) || LLVMIsACastInst(i) || LLVMIsACmpInst(i) || code == LLVMSelect ||
           code == LLVMExtractElement;
}

static bool has_early_operands(const window *w, LLVMValueRef user, uint32_t depth) {
    for (int i = 0; i < LLVMGetNumOperands(user); i++) {
        LLVMValueRef operand = LLVMGetOperand(user, (unsigned)i);
        if (place_in(w, operand) == w->count) continue;
        if (!depth || !is_arithmetic(operand) || !has_early_operands(w, operand, depth - 1)) return false;
    }
    return true;
}

static void hoist_operands(window *w, LLVMValueRef user, LLVMBuilderRef b) {
    for (int i = 0; i < LLVMGetNumOperands(user); i++) {
        LLVMValueRef operand = LLVMGetOperand(user, (unsigned)i);
        uint32_t at = place_in(w, operand);
        if (at == w->count) continue;
        w->items[at] = NULL;
        hoist_operands(w, operand, b);
        move_here(b, operand);
    }
}

static const hl_model *model_of(LLVMValueRef instruction) {
    if (!LLVMIsACallInst(instruction) || !LLVMIsAFunction(LLVMGetCalledValue(instruction))) return NULL;
    return hl_model_find(LLVMGetValueName2(LLVMGetCalledValue(instruction), &(size_t){0}), &(uint32_t){0});
}

/* Whether lanes could tell that a meeting has moved past it. */
static bool is_felt(LLVMValueRef i, const hl_model *model) {
    if (model) return model->together || (model->alone && !(model->flags & HL_MODEL_KEEPS_FRAME));
    return LLVMIsALoadInst(i) || LLVMIsAStoreInst(i) || LLVMIsAAtomicRMWInst(i) || LLVMIsAAtomicCmpXchgInst(i) ||
           LLVMIsAMemIntrinsic(i);
}

void hl_group_exchanges(LLVMBasicBlockRef block, LLVMBuilderRef b) {
    window w = {.count = 0};
    LLVMValueRef leader = NULL; /* the group's latest exchange */
    for (LLVMValueRef next = LLVMGetFirstInstruction(block), i; (i = next);) {
        next = LLVMGetNextInstruction(i);
        const hl_model *model = model_of(i);
        bool joins = model && model->flags & HL_MODEL_JOINS, is_exchange = joins && model->flags & HL_MODEL_PURE;
        if (w.count == WINDOW || (!joins && is_felt(i, model))) leader = NULL;
        if (is_exchange && leader && w.exchanges < HL_MOST_JOINED && has_early_operands(&w, i, DEEPEST)) {
            LLVMPositionBuilderBefore(b, w.items[0]);
            hoist_operands(&w, i, b);
            LLVMInstructionRemoveFromParent(i);
            LLVMPositionBuilderBefore(b, LLVMGetNextInstruction(leader));
            LLVMInsertIntoBuilder(b, i);
        } else if (is_exchange) {
            w.count = w.exchanges = 0;
        }
        if (is_exchange) leader = i, w.exchanges++;
        if (leader) w.items[w.count++] = i;
    }
}

static bool is_result(const hl_meeting *m, LLVMValueRef value) {
    if (!LLVMIsALoadInst(value) && !LLVMIsAInsertValueInst(value)) return false;
    LLVMValueRef i = m->last;
    while (i != m->first && i != value) i = LLVMGetPreviousInstruction(i);
    return i == value;
}

bool hl_meeting_can_wait(const hl_meeting *m, LLVMValueRef call) {
    if (!m->first || m->count == HL_MOST_JOINED || LLVMGetInstructionParent(m->first) != LLVMGetInstructionParent(call))
        return false;
    for (LLVMValueRef i = call; m->first != m->last && i != m->last; i = LLVMGetPreviousInstruction(i))
        for (int at = 0; at < LLVMGetNumOperands(i); at++)
            if (is_result(m, LLVMGetOperand(i, (unsigned)at))) return false;
    return true;
}

void hl_meeting_move(const hl_meeting *m, LLVMBuilderRef b) {
    for (LLVMValueRef next = m->first, i = NULL; i != m->last;) {
        i = next;
        next = LLVMGetNextInstruction(i);
        move_here(b, i);
    }
}
