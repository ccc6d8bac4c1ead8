/* The registry's rows agree with their kernels, and its comparison can fail. */
#include "kernels.h"
#include "support/suite.h"

#include <math.h>

START_TEST(a_row_describes_its_kernel) {
    const ref_kernel *row = ref_kernel_at((uint32_t)_i);
    ref_problem problem = ref_problem_usual(row);
    ck_assert_ptr_eq(ref_kernel_find(row->name), row);
    ck_assert_ptr_nonnull(ref_value(&problem, "stages"));
    ck_assert(row->dtypes & REF_DTYPE(row->dtype));
    for (const ref_setting *s = row->settings; s->name; s++)
        ck_assert(s->least <= s->usual && s->usual <= s->most && s->least <= s->small && s->small <= s->most);

    const haul_target *target = NULL;
    haul_kernel *kernel = NULL;
    ASSERT_OK(haul_target_find("sm_90", &target, &diag));
    ASSERT_OK(ref_build(&problem, target, &kernel, &diag));
    ck_assert_uint_eq(haul_kernel_param_count(kernel), ref_argument_count(row));
    for (uint32_t i = 0; i < ref_argument_count(row); i++) {
        ck_assert_str_eq(haul_kernel_param(kernel, i)->name, row->arguments[i].name);
        ck_assert_uint_eq(haul_kernel_param(kernel, i)->rank, row->arguments[i].rank);
        ck_assert_uint_eq(haul_kernel_param(kernel, i)->access, row->arguments[i].access);
    }
    haul_kernel_destroy(kernel);
}
END_TEST

START_TEST(no_element_is_right_before_a_run) {
    ref_problem problem = ref_problem_small(&ref_stream);
    problem.dtype = (haul_type)_i;
    ref_data data;
    char message[REF_MESSAGE_SIZE];
    ck_assert(ref_data_create(&data, &problem, 0));
    ck_assert(!ref_data_check(&data, message));
    ASSERT_CONTAINS(message, "4355 of the 4355 elements of y are wrong");
    ref_copy(&problem, data.arrays);
    ck_assert(ref_data_check(&data, message));
    ((char *)data.arrays[1])[data.bytes[1] - 1] ^= 1;
    ck_assert(!ref_data_check(&data, message));
    ASSERT_CONTAINS(message, "1 of the 4355 elements of y are wrong; the first, number 4354,");
    ref_data_release(&data);
}
END_TEST

static double one_percent(const ref_problem *problem) { return problem->dtype == HAUL_F32 ? 0.01 : 0; }

START_TEST(a_tolerance_admits_small_errors_only) {
    ref_kernel inexact = ref_stream;
    inexact.tolerance = one_percent;
    ref_problem problem = ref_problem_small(&inexact);
    ref_data data;
    char message[REF_MESSAGE_SIZE];
    ck_assert(ref_data_create(&data, &problem, 0));
    ck_assert(!ref_data_check(&data, message));
    ref_copy(&problem, data.arrays);
    static const double errors[] = {0.009, 0.011, NAN, INFINITY};
    for (int i = 0; i < COUNT_OF(errors); i++) {
        ref_put(HAUL_F32, data.arrays[1], 7, ref_get(HAUL_F32, data.arrays[0], 7) + errors[i]);
        ck_assert(ref_data_check(&data, message) == (i == 0));
    }
    ref_data_release(&data);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_row_describes_its_kernel, 0, (int)ref_kernel_count());
    tcase_add_loop_test(tests, no_element_is_right_before_a_run, HAUL_BOOL, HAUL_F8E5M2 + 1);
    tcase_add_test(tests, a_tolerance_admits_small_errors_only);
}
