/* The optimised host code: when it is made, and that it does what the first tier does. */
#include "fixture.h"

#include "cpu/tiers.h"
#include "driver/backend.h"
#include "kernels.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_optimised(const haul_function *function) { return atomic_load(&((hl_tiers *)function->module)->second) != NULL; }

static void optimise(const haul_function *function) {
    hl_tiers_choose(function->module, UINT64_MAX / 2);
    ck_assert(is_optimised(function));
}

static const char sums[] = "haul 1\n"
                           "kernel sums(y: write u32[?], trips: i32) {\n"
                           "    block 32; grid(dim(y, 0) / 32)\n"
                           "    let own = block_id(0) * 32 + thread_id(0)\n"
                           "    var sum = convert(u32, own)\n"
                           "    for i in 0..trips { sum = sum * 3 + 1 }\n"
                           "    y[own] = sum\n"
                           "}";

static void run_sums(fixture *f, uint32_t flags, int trips) {
    haul_launch_set_int(f->run.launch, "trips", trips);
    fixture_launch_clean(f, (haul_check_options){.flags = flags});
    uint32_t factor = 1, addend = 0, wrong = 0;
    for (int i = 0; i < trips; i++) factor *= 3, addend = addend * 3 + 1;
    for (uint32_t i = 0; i < FIXTURE_LENGTH; i++) wrong += ((const uint32_t *)f->views[0])[i] != i * factor + addend;
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_eq(haul_launch_progress(f->run.launch, HAUL_PROGRESS_TRIPS), (uint64_t)trips * FIXTURE_LENGTH);
}

START_TEST(only_enough_unchecked_work_is_optimised) {
    enum { FEW = 10, MANY = 4000 };
    fixture f = fixture_create(sums, "sm_90", NULL);
    run_sums(&f, HAUL_CHECK_OFF, FEW);
    run_sums(&f, 0, MANY);
    ck_assert(!is_optimised(f.run.function));
    /* In the middle of one launch, or over several. */
    for (int i = 0; i < (_i ? 8 : 1); i++) run_sums(&f, HAUL_CHECK_OFF, _i ? MANY / 8 : MANY);
    ck_assert(is_optimised(f.run.function));
    run_sums(&f, HAUL_CHECK_OFF, FEW);
    run_sums(&f, 0, FEW);
    fixture_destroy(&f);
}
END_TEST

/* One cluster, so that no host threads race. */
static void compare_tiers(fixture *first, fixture *second, uint64_t seed, const char *name) {
    haul_check_options checks = {.flags = HAUL_CHECK_OFF, .seed = seed, .step_limit = 1 << 16, .sample_blocks = 1};
    haul_status expected = fixture_launch(first, checks), status = fixture_launch(second, checks);
    const haul_finding *a = haul_launch_finding(first->run.launch, 0), *b = haul_launch_finding(second->run.launch, 0);
    /* A finding outside every buffer shows a host's address. */
    bool agrees = status == expected && (!a || (a->kind == b->kind && a->at.line == b->at.line && a->repeats == b->repeats &&
                                                a->at.thread[0] == b->at.thread[0] && a->index[0] == b->index[0]));
    ck_assert_msg(agrees, "%s, seed %d: %.1000s\nbut optimised: %.1000s", name, (int)seed, haul_diag_text(first->diag),
                  haul_diag_text(second->diag));
    for (int i = 0; i < FIXTURE_VIEWS; i++)
        ck_assert_msg(!first->views[i] || !memcmp(first->views[i], second->views[i], first->bytes[i]),
                      "%s, seed %d: view %d differs", name, (int)seed, i);
    ck_assert_uint_eq(haul_launch_progress(second->run.launch, HAUL_PROGRESS_TRIPS),
                      haul_launch_progress(first->run.launch, HAUL_PROGRESS_TRIPS));
}

/* Each copy and access takes the case that is in line, or leaves it, by the arguments. The count is not known to be 4 or 0. */
static const char ring[] =
    "haul 1\n"
    "kernel ring(x: read f32[?] rows_aligned(16), y: write f32[?] rows_aligned(16), valid: i32,\n"
    "            trips: i32, waits: i32, mixes: i32, beyond: i32) {\n"
    "    block 32; grid(1)\n"
    "    shared slots: f32[20, 128]\n"
    "    shared other: f32[32]\n"
    "    let own = 4 * thread_id(0)\n"
    "    for i in 0..trips {\n"
    "        copy_async_masked(slots[i, own], x[8192 - 128 * trips + 128 * i + own + 4 * beyond], valid, count=4,\n"
    "                          flags=bypass_l1 | zero_fill)\n"
    "        if mixes != 0 && i == 1 { copy_async(other[thread_id(0)], x[own], 1) }\n"
    "        commit()\n"
    "    }\n"
    "    if waits == 1 { wait_groups(2) }\n"
    "    if waits == 2 { wait_groups(0) }\n"
    "    for i in 0..trips { y[128 * i + own] = load(slots[i, own], 4) }\n"
    "    y[4096 + thread_id(0)] = other[thread_id(0)]\n"
    "}";

START_TEST(copies_land_as_late_and_keep_their_bounds) {
    static const char *const names[] = {"valid", "trips", "waits", "mixes", "beyond"};
    static const struct {
        int values[COUNT_OF(names)], landed; /* slots, or -1 for a finding */
    } runs[] = {{{4, 5, 0, 0, 0}, 0},   {{4, 5, 1, 0, 0}, 3},  {{4, 20, 2, 0, 0}, 20},
                {{4, 20, 1, 1, 0}, 18}, {{0, 5, 1, 0, 0}, 3},  {{2, 5, 1, 0, 0}, 3},
                {{4, 21, 2, 0, 0}, -1}, {{4, 5, 2, 0, 1}, -1}, {{4, 5, 2, 0, -2048}, -1}};
    fixture first = fixture_create(ring, "sm_80", NULL), second = fixture_create(ring, "sm_80", NULL);
    optimise(second.run.function);
    for (int r = 0; r < COUNT_OF(runs); r++) {
        for (int i = 0; i < COUNT_OF(names); i++) {
            haul_launch_set_int(first.run.launch, names[i], runs[r].values[i]);
            haul_launch_set_int(second.run.launch, names[i], runs[r].values[i]);
        }
        compare_tiers(&first, &second, 0, "ring");
        int landed = second.diag ? -1 : 0;
        const float *y = second.views[1];
        for (int i = 0; !second.diag && i < runs[r].values[1]; i++) landed += y[128 * i] >= 0; /* junk is a NaN */
        ck_assert_msg(landed == runs[r].landed, "run %d lands %d: %s", r, landed, haul_diag_text(second.diag));
    }
    fixture_destroy(&first);
    fixture_destroy(&second);
}
END_TEST

/* One thread has more pieces in flight than it keeps apart from its queue, and a wait or an mbarrier lands them. */
static const char flood[] = "haul 1\n"
                            "const arrives = false\n"
                            "kernel flood(x: read f32[8192] align(16), y: write f32[8192] align(16)) {\n"
                            "    block 1; grid(1)\n"
                            "    shared tile: f32[6000]\n"
                            "    shared full: mbarrier[1]\n"
                            "    mbarrier_init(full[0], 1)\n"
                            "    for i in 0..1500 { copy_async(tile[4 * i], x[4 * i], 4, flags=bypass_l1) }\n"
                            "    y[6000] = tile[0]\n"
                            "    static if arrives { mbarrier_arrive_after_copies(full[0]); mbarrier_wait(full[0], 0) }\n"
                            "    static if !arrives { commit(); wait_groups(0) }\n"
                            "    for i in 0..6000 { y[i] = tile[i] }\n"
                            "}";

START_TEST(any_number_of_pieces_land_at_their_wait) {
    fixture f = fixture_create(flood, "sm_80", _i & 1 ? "arrives=true" : NULL);
    if (_i & 2) optimise(f.run.function);
    fixture_launch_clean(&f, (haul_check_options){.flags = HAUL_CHECK_OFF});
    ck_assert_mem_eq(f.views[1], f.views[0], 6000 * sizeof(float));
    ck_assert_float_nan(((const float *)f.views[1])[6000]);
    fixture_destroy(&f);
}
END_TEST

static float unfused(float a, float b) {
    volatile float product = a * b;
    return product - 1;
}
static float fused(float a, float b) { return fmaf(a, b, -1); }
static float over_root(float a, float b) { return (void)b, 1 / sqrtf(a); }
static float negative_zero(float a, float b) { return (void)a, (void)b, -0.0F; }
static float negated_if_large(float a, float b) { return (void)a, b > 1.5F ? -b : b; }

/* Each makes %r of %a and %b, and leaves its compiler some freedom, by a flag or by the function's attributes. */
static const struct {
    const char *body;
    float (*expected)(float a, float b); /* NULL where linking may use it, for both tiers */
} loose[] = {
    {"%p = fmul contract float %a, %b %r = fadd contract float %p, -1.0", unfused},
    {"%p = fmul float %a, %b %r = fadd float %p, -1.0", unfused},
    {"%r = call float @llvm.fmuladd.f32(float %a, float %b, float -1.0)", fused},
    {"%s = call fast float @llvm.sqrt.f32(float %a) %r = fdiv fast float 1.0, %s", over_root},
    {"%r = fdiv fast float %a, 3.0", NULL},
    /* The other instructions that take flags. */
    {"%is = fcmp fast ogt float %b, 1.5 br i1 %is, label %yes, label %end "
     "yes: %w = fpext fast float %b to double %v = fptrunc fast double %w to float %n = fneg fast float %v br label %end "
     "end: %p = phi fast float [%n, %yes], [1.0, %0] %r = select fast i1 %is, float %p, float %b",
     negated_if_large},
    {"%s = fadd fast float %a, 0x41D0000000000000 %r = fsub fast float %s, 0x41D0000000000000", NULL},
    {"%z = fsub float %a, %a %n = fneg float %z %r = call float @llvm.minnum.f32(float %z, float %n)", negative_zero},
    {"%z = fsub float %a, %a %n = fneg float %z %r = call float @llvm.minnum.f32(float %n, float %z)", negative_zero},
    {"%m = fsub float -1.0, %a %s = call nofpclass(nan) float @llvm.sqrt.f32(float %m) %is = fcmp uno float %s, %s "
     "%r = uitofp i1 %is to float",
     NULL},
};

START_TEST(linked_code_gives_the_same_bits) {
    char code[1024], hex[2 * sizeof code], text[sizeof hex + 512];
    int length = snprintf(code, sizeof code,
                          "define float @f(float %%a, float %%b) \"unsafe-fp-math\"=\"true\" \"no-nans-fp-math\"=\"true\" "
                          "\"denormal-fp-math\"=\"preserve-sign\" { %s ret float %%r }",
                          loose[_i].body);
    for (int i = 0; i < length; i++) snprintf(hex + 2 * i, 3, "%02x", code[i]);
    snprintf(text, sizeof text,
             "haul 1\nlink \"f.ll\" \"%s\"\n"
             "kernel k(x: read f32[?], y: write f32[256]) {\n"
             "    block 256; grid(1)\n"
             "    y[thread_id(0)] = call(f32, \"f\", x[thread_id(0)], x[256 + thread_id(0)])\n"
             "}",
             hex);
    fixture f = fixture_create(text, "sm_90", NULL);
    float *x = f.views[0], expected[256];
    for (int i = 0; i < 512; i++) x[i] = 0.5F + (float)i / 347;
    x[0] = 0x1p-140F;
    fixture_launch_clean(&f, (haul_check_options){0});
    memcpy(expected, f.views[1], sizeof expected);
    for (int i = 0; loose[_i].expected && i < 256; i++) expected[i] = loose[_i].expected(x[i], x[256 + i]);
    for (int tier = 0; tier < 2; tier++) {
        if (tier) optimise(f.run.function);
        fixture_launch_clean(&f, (haul_check_options){.flags = HAUL_CHECK_OFF});
        ck_assert_msg(!memcmp(f.views[1], (const char *)expected, sizeof expected), "tier %d differs: %s", tier + 1,
                      loose[_i].body);
    }
    fixture_destroy(&f);
}
END_TEST

/* haul fuses and approximates before LLVM sees the kernel. */
static const char hasty[] = "haul 1\n"
                            "kernel hasty(x: read f32[?], y: write f32[?]) {\n"
                            "    block 256; grid(1)\n"
                            "    fast_math\n"
                            "    let a = x[thread_id(0)] / 77.0 + 0.5; let b = x[256 + thread_id(0)] / 99.0\n"
                            "    y[thread_id(0)] = (a * b - 1.0) * (a * a + b * b) / sqrt(a) + exp(a) * tanh(b) + 1.0 / sqrt(b)\n"
                            "}";

START_TEST(fast_math_gives_the_same_bits) {
    const char *target = _i ? "gfx942" : "sm_90";
    fixture first = fixture_create(hasty, target, NULL), second = fixture_create(hasty, target, NULL);
    optimise(second.run.function);
    compare_tiers(&first, &second, 0, "hasty");
    ck_assert_float_gt(((const float *)second.views[1])[255], 1);
    fixture_destroy(&first);
    fixture_destroy(&second);
}
END_TEST

/* The faults that show in an unchecked run. */
static bool shows_unchecked(const char *text) {
    static const char *const kinds[] = {"out-of-bounds", "misaligned", "division", "step-limit", "assertion"};
    bool shows = false;
    for (int i = 0; i < COUNT_OF(kinds); i++)
        shows |= !strncmp(strstr(text, "# finds: ") + strlen("# finds: "), kinds[i], strlen(kinds[i]));
    return shows;
}

START_TEST(faulty_kernels_do_the_same) {
    static char text[FIXTURE_TEXT_SIZE];
    bool is_thorough = getenv("HAUL_TEST_THOROUGH");
    int compared = 0;
    glob_t files;
    glob(FIXTURE_FOLDER "cases/*.haul", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *name = files.gl_pathv[i] + strlen(FIXTURE_FOLDER);
        read_case_file(name, text);
        if (!is_thorough && !shows_unchecked(text)) continue;
        char target[16];
        ck_assert_int_eq(sscanf(strstr(text, "# on: "), "# on: %15s", target), 1);
        fixture first = fixture_create(text, target, NULL), second = fixture_create(text, target, NULL);
        optimise(second.run.function);
        for (uint64_t seed = 0; seed < 3; seed++) compare_tiers(&first, &second, seed, name);
        fixture_destroy(&first);
        fixture_destroy(&second);
        compared++;
    }
    globfree(&files);
    ck_assert_int_gt(compared, 5);
}
END_TEST

static void run_reference(const ref_kernel *kernel, haul_device *device) {
    ref_problem problem = ref_problem_small(kernel);
    ref_data data;
    haul_function *function;
    haul_launch *launch;
    char message[REF_MESSAGE_SIZE];
    ck_assert(ref_data_create(&data, &problem, 1));
    ASSERT_OK(ref_load_launch(&problem, kernel->main, device, &function, &launch, &diag));
    optimise(function);
    haul_launch_set_checks(launch, &(haul_check_options){sizeof(haul_check_options), .flags = HAUL_CHECK_OFF});
    ASSERT_OK(ref_run(&data, device, launch, &diag));
    ck_assert_msg(ref_data_check(&data, message), "%s: %s", kernel->name, message);
    haul_launch_destroy(launch);
    haul_function_destroy(function);
    ref_data_release(&data);
}

START_TEST(reference_kernels_are_right) {
    haul_device *device = open_device(_i ? "cpu:gfx942" : "cpu:sm_90");
    const haul_target *target;
    ASSERT_OK(haul_target_find(haul_device_get_info(device)->target, &target, &diag));
    for (uint32_t i = 0; i < ref_kernel_count(); i++) {
        const ref_kernel *kernel = ref_kernel_at(i);
        bool is_usual = kernel == &ref_stream || kernel == &ref_softmax || kernel == &ref_stencil || kernel == &ref_gemm;
        if (ref_kernel_suits(kernel, target) && (is_usual || getenv("HAUL_TEST_THOROUGH"))) run_reference(kernel, device);
    }
    haul_device_destroy(device);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, only_enough_unchecked_work_is_optimised, 0, 2);
    tcase_add_test(tests, copies_land_as_late_and_keep_their_bounds);
    tcase_add_loop_test(tests, any_number_of_pieces_land_at_their_wait, 0, 4);
    tcase_add_loop_test(tests, linked_code_gives_the_same_bits, 0, COUNT_OF(loose));
    tcase_add_loop_test(tests, fast_math_gives_the_same_bits, 0, 2);
    tcase_add_test(tests, faulty_kernels_do_the_same);
    tcase_add_loop_test(tests, reference_kernels_are_right, 0, 2);
}
