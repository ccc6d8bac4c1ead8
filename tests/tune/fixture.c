#include "tune/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char scale_text[] = "haul 1\n"
                          "const threads = 32\n"
                          "const flaw = 0\n"
                          "const idle = 0\n"
                          "kernel scale(x: read f32[?], y: write f32[?], alpha: f32) {\n"
                          "    block threads\n"
                          "    grid(dim(x, 0) / threads)\n"
                          "    require(\"blocks must be whole\", dim(x, 0) % threads == 0)\n"
                          "    shared tile: f32[threads]\n"
                          "    let me = thread_id(0)\n"
                          "    let at = block_id(0) * threads + me\n"
                          "    let half = dim(x, 0) / 2\n"
                          "    tile[me] = alpha\n"
                          "    barrier()\n"
                          "    let value = tile[threads - 1 - me] * x[at]\n"
                          "    static if flaw == 1 {\n"
                          "        if at < half { y[at] = value }\n"
                          "    } else if flaw == 2 {\n"
                          "        if at >= half { y[at] = value }\n"
                          "    } else if flaw == 3 {\n"
                          "        shared vast: f32[65536]\n"
                          "        vast[me] = value\n"
                          "        barrier()\n"
                          "        y[at] = vast[me]\n"
                          "    } else {\n"
                          "        y[at] = value\n"
                          "    }\n"
                          "    static if flaw == 4 { tile[me] = alpha }\n"
                          "    static if flaw == 5 { if at == 0 { y[dim(y, 0)] = value } }\n"
                          "    static if flaw == 6 { y[at + half * 1000000000] = value }\n"
                          "    static if flaw == 7 { while atomic_load(x[0], scope=system) == 1.0 { } }\n"
                          "    static if flaw == 8 { y[at] = true }\n"
                          "    static if flaw == 9 {\n"
                          "        let spoiled = view_at(broadcast(address(x[0])), dim(x, 0), element=f32, access=write, "
                          "rank=1)\n"
                          "        spoiled[at] = value\n"
                          "    }\n"
                          "}\n";

haul_status make_scale(void *context, const haul_trial *trial, const haul_target *target, haul_kernel **out_kernel,
                       haul_diag **out_diag) {
    (void)target;
    const char *text = context ? context : scale_text;
    char label[128], *rest = label;
    const char *defines[HAUL_MAX_TUNE_PARAMS];
    uint32_t count = 0;
    snprintf(label, sizeof label, "%s", haul_trial_get_info(trial)->label);
    while (rest) defines[count++] = strsep(&rest, " ");
    return haul_kernel_parse(text, strlen(text), "scale.haul", defines, count, out_kernel, out_diag);
}

static void set_environment(void) {
    setenv("HAUL_TUNE_DIR", "records", 1);
    setenv("HAUL_CACHE_DIR", "cache", 1);
}

void prepare_for_tuning(TCase *tests) {
    use_empty_folder(tests);
    tcase_add_checked_fixture(tests, set_environment, NULL);
}

haul_tuner *bare_tuner(haul_device *device, haul_tune_options options) {
    haul_tuner *tuner = NULL;
    options.size = sizeof options;
    ASSERT_OK(haul_tuner_create("scale", device, &options, &tuner, &diag));
    return KEEP(tuner);
}

void set_scale_problem(haul_tuner *tuner, int64_t length, float factor) {
    float x[LENGTH], y[LENGTH];
    for (int i = 0; i < length; i++) y[i] = factor * (x[i] = (float)(i + 1));
    haul_tuner_set_view(tuner, "x", HAUL_F32, x, 1, &length, NULL);
    haul_tuner_set_view(tuner, "y", HAUL_F32, NULL, 1, &length, NULL);
    haul_tuner_set_float(tuner, "alpha", 3);
    haul_tuner_expect(tuner, "y", y, 0, 0);
}

haul_tuner *scale_tuner(haul_device *device, haul_tune_options options, const int64_t *threads, int thread_count,
                        const int64_t *flaws, int flaw_count) {
    haul_tuner *tuner = bare_tuner(device, options);
    haul_tuner_add_param(tuner, "threads", threads, thread_count);
    haul_tuner_add_param(tuner, "flaw", flaws, flaw_count);
    haul_tuner_set_make(tuner, make_scale, NULL);
    set_scale_problem(tuner, LENGTH, 3);
    return tuner;
}

static const char knobs_text[] = "haul 1\n"
                                 "const threads = 32\n"
                                 "const registers = 48\n"
                                 "const spare = 0\n"
                                 "kernel knobs(y: read_write f32[?]) {\n"
                                 "    block threads\n"
                                 "    max_registers registers\n"
                                 "    grid(1)\n"
                                 "    static if spare > 0 { local kept: f32[spare] }\n"
                                 "    if thread_id(0) == 0 { y[0] = y[0] * 1.0 }\n"
                                 "}\n";

void use_timing_fake(void) {
    setenv("HAUL_CUDA_LIBRARY", TIMING_FAKE_DRIVER, 1);
    write_text("knobs.haul", knobs_text);
}

haul_tuner *knobs_tuner(const char *device, haul_tune_options options, const int64_t *threads, int thread_count,
                        const int64_t *registers, int register_count) {
    haul_tuner *tuner = bare_tuner(open_device(device), options);
    haul_tuner_add_param(tuner, "threads", threads, thread_count);
    haul_tuner_add_param(tuner, "registers", registers, register_count);
    haul_tuner_set_make(tuner, make_scale, (void *)knobs_text);
    haul_tuner_set_view(tuner, "y", HAUL_F32, NULL, 1, (int64_t[]){1}, NULL);
    haul_tuner_expect(tuner, "y", (float[]){0}, 0, 0);
    return tuner;
}

const haul_trial_info *assert_trial(const haul_tuner *tuner, const char *label, haul_outcome outcome, const char *words) {
    for (uint32_t rank = 0; rank < haul_tuner_trial_count(tuner); rank++) {
        const haul_trial_info *info = haul_trial_get_info(haul_tuner_trial(tuner, rank));
        if (strcmp(info->label, label) != 0) continue;
        ck_assert_msg(info->outcome == outcome, "%s is %s, not %s: %s", label, haul_outcome_name(info->outcome),
                      haul_outcome_name(outcome), info->reason);
        if (words) ASSERT_CONTAINS(info->reason, words);
        return info;
    }
    ck_abort_msg("%s is not settled", label);
}

const haul_trial_info *best_of(haul_tuner *tuner) {
    const haul_trial *best = NULL;
    ASSERT_OK(haul_tuner_best(tuner, &best, &diag));
    ck_assert_ptr_nonnull(best);
    return haul_trial_get_info(best);
}
