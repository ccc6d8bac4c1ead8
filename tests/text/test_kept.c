/* The .haul files of each release keep their meaning. Never change what is in kept/; add a folder when the format grows. */
#include "kernels.h"
#include "support/devices.h"
#include "support/kernel_text.h"

#include <stdlib.h>

static haul_kernel *kept_kernel(const char *path) { return parsed_kernel(KEEP(read_source_file(path))); }

static const struct {
    const char *path;
    const ref_kernel *kernel;
    const char *sizes[3];
} references[] = {{"tests/text/kept/0.1/stream.haul", &ref_stream, {"n=70001"}},
                  {"tests/text/kept/0.1/bulk_stream.haul", &ref_bulk_stream, {"n=70001"}},
                  {"tests/text/kept/0.1/softmax.haul", &ref_softmax, {"rows=8", "cols=1000"}},
                  {"tests/text/kept/0.1/gemm.haul", &ref_gemm, {"m=136", "n=72", "k=136"}}};

START_TEST(printed_kernels_compute_what_they_did) {
    char message[REF_MESSAGE_SIZE];
    ref_problem problem = ref_problem_usual(references[_i].kernel);
    for (int i = 0; i < 3 && references[_i].sizes[i]; i++) ck_assert(ref_define(&problem, references[_i].sizes[i], message));
    ref_data data;
    ck_assert(ref_data_create(&data, &problem, 1));
    test_run run = run_create(open_device("cpu:sm_90"), kept_kernel(references[_i].path));
    ASSERT_OK(ref_run(&data, run.device, run.launch, &diag));
    ck_assert_msg(ref_data_check(&data, message), "%s", message);
    ref_data_release(&data);
}
END_TEST

START_TEST(so_does_a_written_one) {
    enum { LENGTH = 5 * 512 };
    static _Alignas(16) float x[LENGTH], y[LENGTH];
    for (int i = 0; i < LENGTH; i++) x[i] = (float)i;
    test_run run = run_create(open_device("cpu:gfx942"), kept_kernel("tests/text/kept/0.1/scale.haul"));
    run_set_1d(&run, "x", HAUL_F32, x, LENGTH);
    run_set_1d(&run, "y", HAUL_F32, y, LENGTH);
    haul_launch_set_float(run.launch, "alpha", 3);
    run_launch(&run);
    for (int i = 0; i < LENGTH; i++) ck_assert_float_eq(y[i], 3 * x[i]);
    run_destroy(&run);
}
END_TEST

START_TEST(every_op_still_parses) { assert_round_trip(kept_kernel("tests/text/kept/0.1/every_op.haul")); }
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, printed_kernels_compute_what_they_did, 0, COUNT_OF(references));
    tcase_add_test(tests, so_does_a_written_one);
    tcase_add_test(tests, every_op_still_parses);
}
