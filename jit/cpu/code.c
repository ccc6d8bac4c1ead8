/* Compiles a program for the host and links it into the process with ORC. */
#include "cpu/code.h"

#include "codegen/machine.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The routines that LLVM calls where the host has no instruction. Both hosts pass a 16-bit float in the low bits of a float
 * register, which C can say only as a float with those bits. */
static float in_register(uint64_t bits) {
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)bits}, sizeof value);
    return value;
}

static float f16_to_f32(float half) {
    uint16_t bits;
    memcpy(&bits, &half, sizeof bits);
    return (float)haul_float_from_bits(HAUL_F16, bits);
}

static float f32_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return in_register(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static float f32_to_f16(float value) { return in_register(haul_float_to_bits(HAUL_F16, value)); }
static float f64_to_f16(double value) { return in_register(haul_float_to_bits(HAUL_F16, value)); }
static float f64_to_bf16(double value) { return in_register(haul_float_to_bits(HAUL_BF16, value)); }

static __int128 quotient(__int128 x, __int128 y) { return x / y; }
static __int128 rest(__int128 x, __int128 y) { return x % y; }
static unsigned __int128 unsigned_quotient(unsigned __int128 x, unsigned __int128 y) { return x / y; }
static unsigned __int128 unsigned_rest(unsigned __int128 x, unsigned __int128 y) { return x % y; }

typedef void any_function(void);
#define ROUTINE(name, function) {name, (any_function *)(function)}
#define BOTH_WIDTHS(name, function) ROUTINE(#name, function), ROUTINE(#name "f", function##f)

/* They are bound by address, because a process that opened haul with RTLD_LOCAL may not show ORC even libm. */
static const struct {
    const char *name;
    any_function *function;
} routines[] = {
    ROUTINE("__extendhfsf2", f16_to_f32),
    ROUTINE("__truncsfhf2", f32_to_f16),
    ROUTINE("__truncdfhf2", f64_to_f16),
    ROUTINE("__truncsfbf2", f32_to_bf16),
    ROUTINE("__truncdfbf2", f64_to_bf16),
    ROUTINE("__divti3", quotient),
    ROUTINE("__modti3", rest),
    ROUTINE("__udivti3", unsigned_quotient),
    ROUTINE("__umodti3", unsigned_rest),
    ROUTINE("memset", memset),
    ROUTINE("memcpy", memcpy),
    ROUTINE("memmove", memmove),
    BOTH_WIDTHS(fma, fma),
    BOTH_WIDTHS(sqrt, sqrt),
    BOTH_WIDTHS(floor, floor),
    BOTH_WIDTHS(ceil, ceil),
    BOTH_WIDTHS(trunc, trunc),
    BOTH_WIDTHS(rint, rint),
    BOTH_WIDTHS(roundeven, rint),
    BOTH_WIDTHS(ldexp, ldexp),
    BOTH_WIDTHS(frexp, frexp),
    BOTH_WIDTHS(fmin, fmin),
    BOTH_WIDTHS(fmax, fmax),
    BOTH_WIDTHS(fminimum_num, fmin),
    BOTH_WIDTHS(fmaximum_num, fmax),
};

typedef struct job {
    hl_code *code;
    bool optimizes;
    hl_module module;
    hl_arena scratch;
    LLVMBuilderRef builder;
    LLVMTargetMachineRef machine;
    hl_text errors;
} job;

static _Noreturn void give_up(job *j, const char *doing) {
    hl_throw(&j->code->escape, HAUL_ERROR_INTERNAL, HL_NOWHERE, "the CPU device failed to %s the kernel: %s", doing,
             j->errors.data ? j->errors.data : "LLVM gave no reason");
}

static void keep_message(job *j, char *message) {
    if (message) hl_text_add(&j->errors, message);
    LLVMDisposeMessage(message);
}

static void keep_error(void *context, LLVMErrorRef error) {
    char *message = LLVMGetErrorMessage(error);
    hl_text_add(&((job *)context)->errors, message);
    LLVMDisposeErrorMessage(message);
}

static void drop_error(void *context, LLVMErrorRef error) {
    (void)context;
    LLVMConsumeError(error);
}

static void require(job *j, LLVMErrorRef error) {
    if (!error) return;
    keep_error(j, error);
    give_up(j, "link");
}

/* The C API tells a frame's size only in the warning that it is over a limit, so the entry's limit is zero. */
static void hear(LLVMDiagnosticInfoRef info, void *context) {
    static const char frame_size[] = "stack frame size (";
    job *j = context;
    char *message = LLVMGetDiagInfoDescription(info);
    const char *size = strstr(message, frame_size);
    if (size) j->code->frame_bytes = strtoull(size + sizeof frame_size - 1, NULL, 10);
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError) hl_text_add(&j->errors, message);
    LLVMDisposeMessage(message);
}

/* Not the host's own name: AVX512-BF16 converts with subnormals flushed, and LLVM uses it if it may. */
static const char *host_cpu(void) {
#if defined(__x86_64__)
    char *features = LLVMGetHostCPUFeatures();
    static const char *const needed[] = {"+avx2", "+fma,", "+f16c", "+bmi2", "+lzcnt", "+movbe"};
    bool modern = true;
    for (size_t i = 0; i < HL_COUNT(needed); i++) modern &= strstr(features, needed[i]) != NULL;
    LLVMDisposeMessage(features);
    return modern ? "x86-64-v3" : "x86-64";
#else
    return "generic";
#endif
}

static LLVMTargetMachineRef host_machine(job *j) {
    char *triple = LLVMGetDefaultTargetTriple(), *message = NULL;
    LLVMTargetRef target;
    LLVMTargetMachineRef machine = NULL;
    LLVMCodeGenOptLevel level = j->optimizes ? LLVMCodeGenLevelLess : LLVMCodeGenLevelNone;
    if (!LLVMGetTargetFromTriple(triple, &target, &message))
        machine = LLVMCreateTargetMachine(target, triple, host_cpu(), "", level, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMDisposeMessage(triple);
    keep_message(j, message);
    if (!machine) give_up(j, "find a host target for");
    return machine;
}

static void add_attribute(const job *j, LLVMValueRef function, const char *name, const char *value) {
    LLVMAddAttributeAtIndex(
        function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
        LLVMCreateStringAttribute(j->module.context, name, (unsigned)strlen(name), value, (unsigned)strlen(value)));
}

static void retarget(job *j) {
    LLVMModuleRef module = j->module.module;
    j->machine = host_machine(j);
    char *triple = LLVMGetTargetMachineTriple(j->machine);
    LLVMSetTarget(module, triple);
    LLVMDisposeMessage(triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(j->machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);

    LLVMContextSetDiagnosticHandler(j->module.context, hear, j);
    j->builder = LLVMCreateBuilderInContext(j->module.context);
    hl_rewrite_for_host(j->code, &j->code->program->unit, &j->module, j->builder, &j->scratch);
    LLVMValueRef entry = LLVMGetNamedFunction(module, HL_ENTRY_NAME);
    add_attribute(j, entry, "warn-stack-size", "0");
    add_attribute(j, entry, "probe-stack", "inline-asm");
    LLVMAddAttributeAtIndex(entry, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(j->module.context, LLVMGetEnumAttributeKindForName("nounwind", 8), 0));
    hl_pin_floats(entry, j->builder);
    if (j->optimizes) hl_inline_hooks(entry, &j->code->program->unit, j->builder);
    char *message = NULL;
    bool broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
    keep_message(j, message);
    if (broken) give_up(j, "rewrite");
}

/* The gain is in keeping values in registers. All the passes of O3 take twice as long, and add nothing to that. */
static void optimize(job *j) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(j->module.module, "always-inline,function(early-cse)", j->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error) return;
    keep_error(j, error);
    give_up(j, "optimise");
}

static void define_routines(job *j, LLVMOrcJITDylibRef library) {
    LLVMOrcCSymbolMapPair symbols[HL_COUNT(routines)];
    for (size_t i = 0; i < HL_COUNT(routines); i++)
        symbols[i] = (LLVMOrcCSymbolMapPair){
            LLVMOrcLLJITMangleAndIntern(j->code->jit, routines[i].name),
            {(uintptr_t)routines[i].function, {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0}}};
    LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(symbols, HL_COUNT(symbols));
    LLVMErrorRef error = LLVMOrcJITDylibDefine(library, unit);
    if (error) LLVMOrcDisposeMaterializationUnit(unit);
    require(j, error);
}

static void build(void *context) {
    job *j = context;
    hl_code *code = j->code;
    retarget(j);
    if (j->optimizes) optimize(j);
    require(j, LLVMOrcCreateLLJIT(&code->jit, NULL));
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(code->jit), keep_error, j);
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(code->jit);
    define_routines(j, library);

    char *message = NULL;
    LLVMMemoryBufferRef object = NULL;
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(j->machine, j->module.module, LLVMObjectFile, &message, &object);
    keep_message(j, message);
    if (failed || j->errors.length) {
        if (object) LLVMDisposeMemoryBuffer(object);
        give_up(j, "compile");
    }
    require(j, LLVMOrcLLJITAddObjectFile(code->jit, library, object));
    LLVMOrcExecutorAddress entry;
    require(j, LLVMOrcLLJITLookup(code->jit, &entry, HL_ENTRY_NAME));
    memcpy((void *)&code->entry, &entry, sizeof entry);
}

haul_status hl_code_create(const haul_program *program, bool optimizes, hl_code **out_code, haul_diag **out_diag) {
    hl_register_targets();
    hl_code *code = hl_malloc(sizeof *code);
    if (!code) return hl_fail_memory(out_diag);
    code->arena.escape = &code->escape;
    code->program = program;

    job j = {.code = code, .optimizes = optimizes, .scratch.escape = &code->escape};
    haul_status status = hl_program_lower_for_cpu(program, &j.module, out_diag);
    if (status == HAUL_OK) status = hl_try(&code->escape, build, &j, out_diag);
    if (code->jit) LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(code->jit), drop_error, NULL);
    if (j.builder) LLVMDisposeBuilder(j.builder);
    hl_module_release(&j.module);
    if (j.machine) LLVMDisposeTargetMachine(j.machine);
    hl_arena_release(&j.scratch);
    hl_text_release(&j.errors);
    if (status == HAUL_OK) *out_code = code;
    else hl_code_destroy(code);
    return status;
}

void hl_code_destroy(hl_code *code) {
    if (!code) return;
    LLVMErrorRef error = code->jit ? LLVMOrcDisposeLLJIT(code->jit) : NULL;
    if (error) LLVMConsumeError(error);
    hl_arena_release(&code->arena);
    hl_free(code);
}
