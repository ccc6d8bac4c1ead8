/* Each allocation of a parse and of a print fails in turn. The linker sends the library's heap calls here (tests.cmake). */
#include "support/kernel_text.h"

#include <stdlib.h>
#include <string.h>

static long calls_before_failure = -1, live_blocks;

/* NOLINTBEGIN(bugprone-reserved-identifier, misc-use-internal-linkage): the linker chooses these names */
void *__wrap_hl_malloc(size_t bytes);
void *__wrap_hl_realloc(void *pointer, size_t bytes);
void __wrap_hl_free(void *pointer);

void *__wrap_hl_realloc(void *pointer, size_t bytes) {
    if (calls_before_failure-- == 0) return NULL;
    live_blocks += !pointer;
    return pointer ? realloc(pointer, bytes + 1) : calloc(1, bytes + 1);
}

void *__wrap_hl_malloc(size_t bytes) { return __wrap_hl_realloc(NULL, bytes); }

void __wrap_hl_free(void *pointer) {
    live_blocks -= pointer != NULL;
    free(pointer);
}
/* NOLINTEND(bugprone-reserved-identifier, misc-use-internal-linkage) */

static haul_status parse_and_print(const char *text) {
    haul_kernel *kernel;
    haul_diag *diag = NULL;
    char *printed = NULL;
    haul_status status = haul_kernel_parse(text, strlen(text), "k.haul", (const char *[]){"stages=3"}, 1, &kernel, &diag);
    if (status == HAUL_OK) status = haul_kernel_print(kernel, HAUL_PRINT_LOCATIONS, &printed, &diag);
    ck_assert_int_eq(haul_diag_status(diag), status);
    haul_text_destroy(printed);
    haul_kernel_destroy(kernel);
    haul_diag_destroy(diag);
    return status;
}

static void fail_each_allocation(const char *text, haul_status otherwise) {
    long before = live_blocks, failures = 0;
    for (;; failures++) {
        calls_before_failure = failures;
        haul_status status = parse_and_print(text);
        bool failed = calls_before_failure < 0;
        ck_assert_int_eq(live_blocks, before);
        ck_assert_int_eq(status, failed ? HAUL_ERROR_MEMORY : otherwise);
        if (!failed) break;
    }
    ck_assert_int_gt(failures, 1);
}

START_TEST(it_is_reported_and_nothing_leaks) {
    char *text = read_source_file("tests/text/every_op.haul");
    fail_each_allocation(text, HAUL_OK);
    fail_each_allocation("haul 1; const stages = 1; kernel k() { barier() }", HAUL_ERROR_SYNTAX);
    fail_each_allocation("haul 1; const stages = 1; kernel k() { thread_id(stages) }", HAUL_ERROR_KERNEL);
    free(text);
}
END_TEST

void add_tests(TCase *tests) { tcase_add_test(tests, it_is_reported_and_nothing_leaks); }
