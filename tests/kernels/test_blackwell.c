/* The reference kernels at the tiles that they choose on Blackwell, which are larger than those of their small problems. */
#include "device/harness.h"
#include "kernels/sample.h"

#include <string.h>

static const sample ragged[] = {
    {"gemm", "m=776 n=264 k=136", {"are paired"}},
    {"gemm", "m=264 n=288 k=160 dtype=f8e4m3", {"are paired"}},
    {"gemm", "m=264 n=272 k=160 dtype=i8 transpose_a=1 transpose_b=1", {0}},
    {"gemm", "m=136 n=72 k=72 dtype=f32 tf32=1 transpose_b=1", {"a warp of their own"}},
    {"gemm", "m=300 n=72 k=200 cluster=4 tile_m=64 tile_n=64 threads=128 blocks=4", {"multicast", "a warp of their own"}},
    {"gemm", "m=130 n=70 k=130", {"tensor memory", "without a producer"}},
    {"gemm", "m=40 n=136 k=0", {0}},
    {"scaled_gemm", "m=136 n=136 k=640", {"the sums have two slots"}},
    {"scaled_gemm", "m=264 n=128 k=384 together=2", {"are paired"}},
    {"mx_gemm", "m=136 n=264 k=416", {"threads make have two slots"}},
    {"mx_gemm", "m=72 n=136 k=640 fp4=1", {"threads make have two slots"}},
    {"mx_gemm", "m=72 n=136 k=768 fp4=1 nv_scales=1", {"threads make have two slots"}},
    {"w4_gemm", "m=20 n=136 k=512", {"a warp of their own"}},
    {"grouped_gemm", "m=400 n=264 k=72", {"the sums have two slots"}},
    {"conv2d", "n=1 h=14 w=13 k=136 r=2", {"the sums have two slots"}},
    {"attention", "heads=2 kv_heads=1 rows=300 keys=400 causal=1", {"at a time in turn", "together with the one at"}},
    {"attention", "heads=1 kv_heads=1 rows=130 keys=300 d=64 m=128", {"the sums have two slots", "under the work on"}},
    {"attention", "heads=1 kv_heads=1 rows=40 keys=140 d=256", {"a warp of their own"}},
    {"attention", "heads=1 kv_heads=1 rows=40 keys=140 d=72", {"not tcgen05"}},
    {"attention_backward", "heads=2 kv_heads=1 rows=100 keys=140 causal=1", {"a warp of their own"}},
    {"attention_backward", "heads=1 kv_heads=1 rows=100 keys=140 d=64", {"a warp of their own"}},
};

START_TEST(gives_the_reference_result) {
    haul_device *device = open_device(test_device_id(_i));
    const haul_target *target = target_run_by(device, 0);
    for (const sample *s = ragged; s < ragged + COUNT_OF(ragged); s++) {
        ref_problem problem = problem_of(s);
        haul_kernel *kernel = NULL;
        ASSERT_OK(ref_build(&problem, target, &kernel, &diag));
        test_run run = run_load(device, compile_for(kernel, target->name, NULL));
        haul_kernel_destroy(kernel);
        const char *report = output_of(run.program, HAUL_OUTPUT_REPORT, NULL);
        for (int i = 0; target->matrix_units & HAUL_MATRIX_TENSOR_MEMORY && s->remarks[i]; i++)
            ck_assert_msg(strstr(report, s->remarks[i]), "%s %s lacks '%s'", s->kernel, s->settings, s->remarks[i]);
        ref_data data;
        char message[REF_MESSAGE_SIZE];
        haul_diag *diag = NULL;
        ck_assert(ref_data_create(&data, &problem, 1));
        bool ran = ref_run(&data, device, run.launch, &diag) == HAUL_OK;
        ck_assert_msg(ran && ref_data_check(&data, message), "%s %s on %s: %.3000s", s->kernel, s->settings, test_device_id(_i),
                      ran ? message : haul_diag_text(diag));
        ref_data_release(&data);
        run_destroy(&run);
    }
    haul_device_destroy(device);
}
END_TEST

void add_tests(TCase *tests) { add_on_devices(tests, gives_the_reference_result, with_blackwell); }
