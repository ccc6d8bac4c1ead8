/* Files as people save them, files past the limits, and misuse of the two entry points. */
#include "support/kernel_text.h"
#include "text/syntax.h"

#include <stdlib.h>
#include <string.h>

static haul_status parse_bytes(const char *bytes, size_t length, haul_diag **out_diag) {
    haul_kernel *kernel = NULL;
    haul_status status = haul_kernel_parse(bytes, length, "test.haul", NULL, 0, &kernel, out_diag);
    haul_kernel_destroy(kernel);
    return status;
}

#define PARSE_LITERAL(text) parse_bytes(text, sizeof(text) - 1, &diag)

static char *printed_with_lines(const char *text) {
    haul_kernel *kernel = parsed_kernel(text);
    char *printed = printed_kernel(kernel, HAUL_PRINT_LOCATIONS);
    haul_kernel_destroy(kernel);
    return printed;
}

START_TEST(every_way_to_save_a_file_gives_the_same_kernel_and_lines) {
    /* What the file begins with, and what replaces each line's end and each indentation. */
    static const char *const ways[][3] = {
        {"", "\r\n", "    "},
        {"", "\r", "    "},
        {"\xef\xbb\xbf", "\n", "\t"},
        {"", " \t\n", "\f"},
        {"", " # 非同期 κοπή نسخ 🚚 \" { //\r\n", ""},
        {"", "# Latin-1: d\xe9j\xe0 vu\n", " "},
    };
    char *original = read_source_file("tests/text/every_op.haul"), *expected = printed_with_lines(original);
    for (int i = 0; i < COUNT_OF(ways); i++) {
        hl_text text = {0};
        hl_text_add(&text, ways[i][0]);
        /* This also leaves out the last newline. */
        for (const char *at = original; at[1]; at++) {
            if (*at == '\n') hl_text_add(&text, ways[i][1]);
            else if (strncmp(at, "    ", 4) != 0) hl_text_append(&text, at, 1);
            else {
                hl_text_add(&text, ways[i][2]);
                at += 3;
            }
        }
        char *printed = printed_with_lines(text.data);
        ck_assert_msg(strcmp(printed, expected) == 0, "way %d differs", i);
        haul_text_destroy(printed);
        hl_text_release(&text);
    }
    haul_text_destroy(expected);
    free(original);
}
END_TEST

START_TEST(other_encodings_are_named) {
    const char *advice = "test.haul:1: column 1: this looks like UTF-16 or UTF-32; save the file as UTF-8";
    ASSERT_FAILS(PARSE_LITERAL("\xff\xfeh\0a\0u\0l\0"), HAUL_ERROR_SYNTAX, advice);
    ASSERT_FAILS(PARSE_LITERAL("\xfe\xff\0h\0a\0u\0l"), HAUL_ERROR_SYNTAX, advice);
    ASSERT_FAILS(PARSE_LITERAL("h\0a\0u\0l\0"), HAUL_ERROR_SYNTAX, advice);
    ASSERT_FAILS(PARSE_LITERAL("\0\0\0h\0\0\0a"), HAUL_ERROR_SYNTAX, advice);
    ASSERT_FAILS(PARSE_LITERAL("haul 1\nconst caf\xe9 = 1"), HAUL_ERROR_SYNTAX, ":2: column 10: the byte 0xe9 is not UTF-8");
    ASSERT_FAILS(PARSE_LITERAL("haul 1 # \0"), HAUL_ERROR_SYNTAX, ":1: column 10: the control character U+0000 has no place");
    ASSERT_FAILS(PARSE_LITERAL(""), HAUL_ERROR_SYNTAX, ":1: column 1: expected 'haul' and the format's version");
}
END_TEST

START_TEST(nothing_past_the_length_is_read) {
    char *whole = read_source_file("tests/text/every_op.haul");
    size_t length = strlen(whole), accepted = 0;
    for (size_t cut = 1; cut <= length; cut++) {
        char *exact = malloc(cut);
        if (exact) accepted += parse_bytes(memcpy(exact, whole, cut), cut, NULL) == HAUL_OK;
        free(exact);
    }
    ck_assert_uint_eq(accepted, 2); /* with and without the last newline */
    free(whole);
}
END_TEST

static const struct {
    const char *start, *repeated;
    int times;
    const char *end, *message;
} excesses[] = {
    {"let a = ", "(", 100000, "", "expressions nest at most 128 deep"},
    {"let a = ", "-", 100000, "", "expressions nest at most 128 deep"},
    {"let a = ", "?*", 100000, "", "expressions nest at most 128 deep"},
    {"let a = ", "x[max(", 100000, "", "expressions nest at most 128 deep"},
    {"let a = 1", " + 1", 100000, "", "an expression is at most 128 operations deep; split it with let"},
    {"", "static if true {", 100000, "", "blocks nest at most 128 deep"},
    {"", "if true { } else ", 100000, "", "nest at most 128 deep"},
    {"let ", "n", 129, " = 1", "a name has at most 128 characters, and this has 129"},
    {"", ";", HL_MAX_TOKENS, "", "a file has at most 8388608 words and signs"},
    {"#", "................", HL_MAX_TEXT_BYTES / 16, "", "a file has at most 67108864 bytes, and this has 67108887"},
    {"static for i in 0..1 << 62 { }", "", 0, "", "unrolling the kernel takes more than 8388608 steps"},
    {"static for i in 0..1 << 62 { assert(\"", "x", 60000, "\", true) }", "unrolling the kernel takes more than"},
    {"static for i in 0..1 << 62 { barrier() }", "", 0, "", "a kernel has at most 1048576 ops"},
    {"static for i in 0..1 << 62 { let c: i64 = i }", "", 0, "", "a kernel has at most 1048576 ops"},
    {"static for i in 0..1 << 62 { shared s: u8[1] }", "", 0, "", "a kernel has at most 1024 shared arrays"},
    {"static for i in 0..1 << 62 { require(\"\", true) }", "", 0, "", "a kernel has at most 256 requirements"},
};

START_TEST(excess_is_refused) {
    hl_text text = {0};
    hl_text_format(&text, "haul 1\nkernel k() {\n%s", excesses[_i].start);
    for (int i = 0; i < excesses[_i].times; i++) hl_text_add(&text, excesses[_i].repeated);
    hl_text_format(&text, "%s\n}", excesses[_i].end);
    ASSERT_FAILS(parse_bytes(text.data, text.length, &diag), HAUL_ERROR_LIMIT, excesses[_i].message);
    hl_text_release(&text);
}
END_TEST

START_TEST(misuse_is_an_error) {
    const char *text = "haul 1; kernel k() {}", *defines[] = {NULL};
    size_t length = strlen(text);
    haul_kernel *kernel;
    char *printed;
    ASSERT_FAILS(haul_kernel_parse(NULL, 1, "f", NULL, 0, &kernel, &diag), HAUL_ERROR_ARGUMENT, "parse: the text is NULL");
    ASSERT_FAILS(haul_kernel_parse(text, length, "f", NULL, 0, NULL, &diag), HAUL_ERROR_ARGUMENT, "parse: out_kernel is NULL");
    ASSERT_FAILS(haul_kernel_parse(text, length, "f", NULL, 1, &kernel, &diag), HAUL_ERROR_ARGUMENT, "parse: a define is NULL");
    ASSERT_FAILS(haul_kernel_parse(text, length, "f", defines, 1, &kernel, &diag), HAUL_ERROR_ARGUMENT, "a define is NULL");
    ASSERT_FAILS(haul_kernel_parse(NULL, 0, NULL, NULL, 0, &kernel, &diag), HAUL_ERROR_SYNTAX, "<text>:1: column 1: expected");
    ASSERT_FAILS(haul_kernel_print(NULL, 0, &printed, &diag), HAUL_ERROR_ARGUMENT, "print: the kernel is NULL");
    kernel = parsed_kernel(text);
    ASSERT_FAILS(haul_kernel_print(kernel, 0, NULL, &diag), HAUL_ERROR_ARGUMENT, "print: out_text is NULL");
    ASSERT_FAILS(haul_kernel_print(kernel, 6, &printed, &diag), HAUL_ERROR_ARGUMENT, "the flags are 0x6, but the only one is");
    ck_assert_ptr_null(printed);
    haul_text_destroy(NULL);
    haul_kernel_destroy(kernel);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_way_to_save_a_file_gives_the_same_kernel_and_lines);
    tcase_add_test(tests, other_encodings_are_named);
    tcase_add_test(tests, nothing_past_the_length_is_read);
    tcase_add_loop_test(tests, excess_is_refused, 0, COUNT_OF(excesses));
    tcase_add_test(tests, misuse_is_an_error);
}
