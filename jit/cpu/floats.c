/* Makes float arithmetic mean one thing. Linked code may leave its compiler free to fuse, to approximate, to assume that there is
 * no NaN, or to give either zero for a minimum. Each tier would use that freedom in its own way, so neither gets it. The code's
 * function attributes and its llvm.fmuladd went when it was linked. */
#include "cpu/code.h"

#include <string.h>

/* The host's intrinsics, which alone are left with flags, take no more. */
enum { MOST_OPERANDS = 3 };

static LLVMValueRef plain_phi(LLVMBuilderRef b, LLVMValueRef phi) {
    LLVMValueRef plain = LLVMBuildPhi(b, LLVMTypeOf(phi), "");
    for (unsigned i = 0; i < LLVMCountIncoming(phi); i++)
        LLVMAddIncoming(plain, (LLVMValueRef[]){LLVMGetIncomingValue(phi, i)},
                        (LLVMBasicBlockRef[]){LLVMGetIncomingBlock(phi, i)}, 1);
    return plain;
}

/* The C API can add fast-math flags but cannot clear them, so the instruction is built again. */
static LLVMValueRef without_flags(LLVMBuilderRef b, LLVMValueRef i) {
    LLVMOpcode code = LLVMGetInstructionOpcode(i);
    LLVMValueRef x[MOST_OPERANDS] = {0};
    for (unsigned at = 0; at < MOST_OPERANDS && (int)at < LLVMGetNumOperands(i); at++) x[at] = LLVMGetOperand(i, at);
    switch (code) {
    case LLVMPHI: return plain_phi(b, i);
    case LLVMCall: return LLVMBuildCall2(b, LLVMGetCalledFunctionType(i), LLVMGetCalledValue(i), x, LLVMGetNumArgOperands(i), "");
    case LLVMSelect: return LLVMBuildSelect(b, x[0], x[1], x[2], "");
    case LLVMFCmp: return LLVMBuildFCmp(b, LLVMGetFCmpPredicate(i), x[0], x[1], "");
    case LLVMFNeg: return LLVMBuildFNeg(b, x[0], "");
    default:
        return LLVMIsACastInst(i) ? LLVMBuildCast(b, code, x[0], LLVMTypeOf(i), "") : LLVMBuildBinOp(b, code, x[0], x[1], "");
    }
}

static void pin_call(LLVMValueRef call, LLVMValueRef callee) {
    static const char promise[] = "nofpclass";
    static const struct {
        const char *loose, *exact;
    } extremes[] = {{"llvm.minnum.", "llvm.minimumnum"}, {"llvm.maxnum.", "llvm.maximumnum"}};
    for (unsigned index = 0; index <= LLVMGetNumArgOperands(call); index++)
        LLVMRemoveCallSiteEnumAttribute(call, index, LLVMGetEnumAttributeKindForName(promise, sizeof promise - 1));
    LLVMTypeRef type = LLVMTypeOf(call);
    for (size_t i = 0; i < HL_COUNT(extremes); i++) {
        if (strncmp(LLVMGetValueName2(callee, &(size_t){0}), extremes[i].loose, strlen(extremes[i].loose)) != 0) continue;
        unsigned exact = LLVMLookupIntrinsicID(extremes[i].exact, strlen(extremes[i].exact));
        LLVMSetOperand(call, LLVMGetNumArgOperands(call),
                       LLVMGetIntrinsicDeclaration(LLVMGetGlobalParent(callee), exact, &type, 1));
    }
}

void hl_pin_floats(LLVMValueRef entry, LLVMBuilderRef builder) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(entry); block; block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef next = LLVMGetFirstInstruction(block), i; (i = next);) {
            next = LLVMGetNextInstruction(i);
            if (LLVMIsACallInst(i) && LLVMIsAFunction(LLVMGetCalledValue(i))) pin_call(i, LLVMGetCalledValue(i));
            if (!LLVMCanValueUseFastMathFlags(i) || !LLVMGetFastMathFlags(i)) continue;
            LLVMPositionBuilderBefore(builder, i);
            LLVMReplaceAllUsesWith(i, without_flags(builder, i));
            LLVMInstructionEraseFromParent(i);
        }
}
