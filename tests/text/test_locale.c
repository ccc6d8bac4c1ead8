/* Text is read and written the same in a process whose decimal point is a comma. The test compiles such a locale itself, since
 * few machines have one. */
#include "support/kernel_text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#define FOLDER HAUL_BINARY_DIR "/tests"

static bool enter_comma_locale(void) {
    FILE *source = fopen(FOLDER "/comma.def", "w"), *map = fopen(FOLDER "/comma.map", "w");
    if (source) fputs("LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n", source);
    if (map) {
        fputs("<code_set_name> ASCII\nCHARMAP\n", map);
        for (int c = 0; c < 128; c++) fprintf(map, "<U%04X> \\x%02x\n", c, c);
        fputs("END CHARMAP\n", map);
        fclose(map);
    }
    if (source) fclose(source);
    /* It warns of the categories that are missing, and says so in its status. */
    if (system("cd '" FOLDER "' && localedef -c -i ./comma.def -f ./comma.map ./comma >/dev/null 2>&1") < 0) return false;
    return setenv("LOCPATH", FOLDER, 1) == 0 && setlocale(LC_NUMERIC, "comma");
}

START_TEST(numbers_keep_their_point) {
    char half[8];
    snprintf(half, sizeof half, "%.1f", 0.5);
    ck_assert_str_eq(half, "0,5");
    haul_kernel *kernel = parsed_kernel("haul 1; kernel k() { print(\"{}{}{}\", 1234.5, 2.5e-7f64, 0x1.8p0) }");
    char *text = printed_kernel(kernel, 0);
    ASSERT_CONTAINS(text, "1234.5, 2.5e-7f64, 1.5)");
    haul_text_destroy(text);
    haul_kernel_destroy(kernel);
}
END_TEST

void add_tests(TCase *tests) {
    if (!enter_comma_locale()) skip_suite("localedef could not make a locale");
    tcase_add_test(tests, numbers_keep_their_point);
}
