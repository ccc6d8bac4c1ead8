/* ptxas accepts every reference kernel for every NVIDIA chip that can run it, and none needs local memory. */
#include "kernels/sample.h"
#include "support/devices.h"

#include <stdlib.h>

START_TEST(accepts) {
    ref_problem problem = ref_problem_usual(ref_kernel_at((uint32_t)_i));
    int accepted = 0;
    for (int i = 0; i < PRINCIPAL_TARGETS; i++) {
        const haul_target *target = test_target_at(i);
        if (target->vendor != HAUL_VENDOR_NVIDIA || !ref_kernel_suits(problem.kernel, target)) continue;
        haul_program *program = NULL;
        char *log = NULL;
        ASSERT_OK(ref_compile(&problem, target->name, NULL, &program, &diag));
        accepted += ptxas_accepts(output_of(program, HAUL_OUTPUT_ASM, NULL), &log);
        ASSERT_LACKS(log, "error");
        ASSERT_CONTAINS(log, " 0 bytes stack frame, 0 bytes spill stores");
        free(log);
        haul_program_destroy(program);
    }
    ck_assert_int_ge(accepted, 3);
}
END_TEST

#define CUBED "m=4096 n=4096 k=4096"
static const sample large[] = {{"gemm", CUBED, {"are paired", "takes over clusters"}},
                               {"scaled_gemm", CUBED, {0}},
                               {"mx_gemm", CUBED, {0}},
                               {"mx_gemm", CUBED " fp4=1", {0}},
                               {"mx_gemm", CUBED " fp4=1 nv_scales=1", {0}},
                               {"grouped_gemm", CUBED, {0}},
                               {"conv2d", "c=256", {0}},
                               {"attention", "dtype=bf16 causal=1", {0}},
                               {"attention_backward", "dtype=bf16 causal=1", {0}}};

START_TEST(multiplies_only_in_tensor_memory_and_spills_nothing) {
    const sample *s = &large[_i];
    ref_problem problem = problem_of(s);
    haul_program *program = NULL;
    haul_compile_options strict = {sizeof strict, .flags = HAUL_COMPILE_NO_SLOW_PATHS};
    ASSERT_OK(ref_compile(&problem, "sm_100", &strict, &program, &diag));
    const char *code = output_of(program, HAUL_OUTPUT_ASM, NULL), *report = output_of(program, HAUL_OUTPUT_REPORT, NULL);
    ASSERT_CONTAINS(code, _i ? "tcgen05.mma.cta_group::1" : "tcgen05.mma.cta_group::2");
    ASSERT_LACKS(code, "mma.sync");
    ASSERT_CONTAINS(report, "a warp of their own issues");
    for (int i = 0; s->remarks[i]; i++) ASSERT_CONTAINS(report, s->remarks[i]);
    char *log = NULL;
    ck_assert(ptxas_accepts(code, &log));
    ASSERT_CONTAINS(log, " 0 bytes stack frame, 0 bytes spill stores");
    ASSERT_LACKS(log, "(C7");
    ASSERT_LACKS(log, "warning");
    free(log);
    haul_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests) {
    if (!have_tool("ptxas")) skip_suite("ptxas was not found");
    tcase_add_loop_test(tests, accepts, 0, (int)ref_kernel_count());
    tcase_add_loop_test(tests, multiplies_only_in_tensor_memory_and_spills_nothing, 0, COUNT_OF(large));
}
