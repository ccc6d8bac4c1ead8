#include "support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKIPPED = 77, TIMEOUT_SECONDS = 600 };

void skip_suite(const char *reason) {
    printf("SKIPPED: %s\n", reason);
    exit(SKIPPED);
}

int count_of(const char *text, const char *words) {
    int count = 0;
    /* Not strstr, for which ASan measures the whole rest of the text at each call. */
    for (const char *at = text; *at; at++) count += *at == *words && strncmp(at, words, strlen(words)) == 0;
    return count;
}

uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int main(int argc, char **argv) {
    (void)argc;
    const char *slash = strrchr(argv[0], '/');
    Suite *suite = suite_create(slash ? slash + 1 : argv[0]);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    add_tests(tests);
    tcase_add_checked_fixture(tests, NULL, destroy_kept);

    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
