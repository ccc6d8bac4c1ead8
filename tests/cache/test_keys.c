/* What a cache's key tells apart, and what it does not. */
#define HAUL_NO_LOCATIONS
#include "cache/key.h"
#include "cache/samples.h"
#include "support/kernel_text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* It destroys the kernel. */
static hl_key_name key_of(haul_kernel *kernel, const char *target, haul_compile_options options) {
    const haul_target *chip = NULL;
    hl_key key;
    ASSERT_OK(haul_target_find(target, &chip, &diag));
    ck_assert(hl_key_of_compile(kernel, chip, &options, &key));
    haul_kernel_destroy(kernel);
    return hl_key_text(&key);
}

static hl_key_name plain_key(haul_kernel *kernel) { return key_of(kernel, "sm_80", (haul_compile_options){0}); }

static haul_kernel *sized(int64_t extent, const char *file, uint32_t line, const char *name) {
    haul_builder *b = haul_builder_locate(haul_builder_create("sized"), file, line);
    haul_value *y = haul_param_view(b, "y", HAUL_I32, 1, HAUL_WRITE);
    haul_assume_dim(b, y, 0, extent);
    haul_value *me = haul_name(b, haul_thread_id(b, 0), name);
    haul_store(b, haul_at1(b, y, me), me);
    return finish_kernel(b);
}

START_TEST(the_target_stages_sizes_options_and_sources_all_count) {
    const hl_key_name keys[] = {
        plain_key(kernel_of(sample_text, NULL)),
        plain_key(kernel_of(sample_text, "stages=3")),
        key_of(kernel_of(sample_text, NULL), "sm_86", (haul_compile_options){0}),
        key_of(kernel_of(sample_text, NULL), "sm_80", (haul_compile_options){.flags = HAUL_COMPILE_VERIFY}),
        key_of(kernel_of(sample_text, NULL), "sm_80", (haul_compile_options){.flags = HAUL_COMPILE_LINE_INFO}),
        key_of(kernel_of(sample_text, NULL), "sm_80", (haul_compile_options){.opt_level = HAUL_OPT_FULL}),
        key_of(kernel_of(sample_text, NULL), "sm_80", (haul_compile_options){.mbarrier_timeout_ms = 1}),
        plain_key(sized(128, "a.c", 1, "me")),
        plain_key(sized(256, "a.c", 1, "me")),
        plain_key(sized(128, "b.c", 1, "me")),
        plain_key(sized(128, "a.c", 2, "me")),
        plain_key(sized(128, "a.c", 1, "you")),
    };
    for (int i = 0; i < COUNT_OF(keys); i++)
        for (int j = 0; j < i; j++) ck_assert_msg(strcmp(keys[i].text, keys[j].text) != 0, "keys %d and %d are the same", j, i);
    haul_compile_options same = {.size = sizeof same, .cache = (haul_cache *)&same};
    const hl_key_name again = key_of(kernel_of(sample_text, NULL), "sm_80", same);
    ck_assert_str_eq(again.text, keys[0].text);
}
END_TEST

static haul_kernel *in_order(bool backwards) {
    haul_builder *b = haul_builder_locate(haul_builder_create("order"), "a.c", 1);
    haul_value *y = haul_param_view(b, "y", HAUL_I32, 1, HAUL_WRITE), *parts[2];
    for (uint32_t i = 0; i < 2; i++) parts[i ^ backwards] = haul_thread_id(b, i ^ backwards);
    haul_store(b, haul_at1(b, y, parts[0]), parts[1]);
    return finish_kernel(b);
}

START_TEST(the_order_in_which_c_evaluates_arguments_does_not_count) {
    const hl_key_name forwards = plain_key(in_order(false)), backwards = plain_key(in_order(true));
    ck_assert_str_eq(forwards.text, backwards.text);
}
END_TEST

/* Whether the text is a kernel other than `original`. The printer is the judge of that, and the key must agree. */
static bool check_variant(const char *text, const char *original, const hl_key_name *original_key) {
    haul_kernel *kernel = NULL;
    if (haul_kernel_parse(text, strlen(text), "k.haul", NULL, 0, &kernel, NULL) != HAUL_OK) return false;
    char *printed_text = printed_kernel(kernel, HAUL_PRINT_LOCATIONS);
    bool differs = strcmp(printed_text, original) != 0;
    haul_text_destroy(printed_text);
    bool key_differs = strcmp(plain_key(kernel).text, original_key->text) != 0;
    return differs && !key_differs ? (ck_abort_msg("this has the original's key:\n%.3500s", text), false) : differs;
}

START_TEST(no_change_to_a_kernel_of_every_op_keeps_its_key) {
    char *text = read_source_file("tests/text/every_op.haul");
    haul_kernel *kernel = kernel_of(text, NULL);
    char *original = printed_kernel(kernel, HAUL_PRINT_LOCATIONS);
    const hl_key_name key = plain_key(kernel);
    int variants = 0;
    for (char *at = text; *at; at++) {
        char was = *at;
        bool is_last_of_word = isalnum((unsigned char)was) && !isalnum((unsigned char)at[1]);
        for (const char *other = isdigit((unsigned char)was) ? "01248" : "xy"; is_last_of_word && *other; other++) {
            *at = *other;
            variants += check_variant(text, original, &key);
        }
        *at = was;
    }
    ck_assert_int_gt(variants, 200);
    haul_text_destroy(original);
    free(text);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_target_stages_sizes_options_and_sources_all_count);
    tcase_add_test(tests, the_order_in_which_c_evaluates_arguments_does_not_count);
    tcase_add_test(tests, no_change_to_a_kernel_of_every_op_keeps_its_key);
}
