#include "command/shell.h"

#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char top[PATH_MAX];

/* The command lies in ../bin from the test programs, in a build and in a bundle alike. */
static void set_up_suite(void) {
    char self[PATH_MAX], *path = NULL;
    const char *temporary = getenv("TMPDIR"), *old_path = getenv("PATH");
    snprintf(top, sizeof top, "%s/haul-test-XXXXXX", temporary ? temporary : "/tmp");
    ck_assert(mkdtemp(top) && realpath("/proc/self/exe", self));
    ck_assert_int_gt(asprintf(&path, "%s/../bin:%s", dirname(self), old_path ? old_path : ""), 0);
    setenv("PATH", path, 1);
    setenv("HAUL_TEST_FOLDER", top, 1);
    free(path);
}

static void tear_down_suite(void) { ck_assert_int_eq(system("rm -rf \"$HAUL_TEST_FOLDER\""), 0); }

static void set_up_test(void) {
    ck_assert_int_eq(chdir(top), 0);
    ck_assert_int_eq(system("rm -rf work && mkdir work"), 0);
    ck_assert_int_eq(chdir("work"), 0);
}

void use_empty_folder(TCase *tests) {
    tcase_add_unchecked_fixture(tests, set_up_suite, tear_down_suite);
    tcase_add_checked_fixture(tests, set_up_test, NULL);
}

printed shell(int status, const char *format, ...) {
    static char *out, *err;
    char line[1024], whole[sizeof line + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    snprintf(whole, sizeof whole, "(%s) </dev/null >../out 2>../err", line);
    int result = system(whole);
    free(out);
    free(err);
    out = read_file("../out", NULL);
    err = read_file("../err", NULL);
    ck_assert_msg(WIFEXITED(result) && WEXITSTATUS(result) == status, "`%s` ended with %d, not %d:\n%.1000s%.2000s", line,
                  WEXITSTATUS(result), status, out, err);
    return (printed){out, err};
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(data, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

void write_text(const char *path, const char *text) { write_file(path, text, strlen(text)); }

char *read_file(const char *path, size_t *out_size) {
    struct stat facts;
    ck_assert_msg(stat(path, &facts) == 0, "there is no file %s", path);
    char *data = calloc((size_t)facts.st_size + 1, 1);
    FILE *file = fopen(path, "rb");
    ck_assert(data && file);
    ck_assert_uint_eq(fread(data, 1, (size_t)facts.st_size, file), (size_t)facts.st_size);
    fclose(file);
    if (out_size) *out_size = (size_t)facts.st_size;
    return data;
}

void write_npy_with(const char *path, int version, const char *header, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    fprintf(file, "\x93NUMPY%c%c", version, 0);
    for (int i = 0; i < (version == 1 ? 2 : 4); i++) fputc((int)(strlen(header) >> 8 * i & 0xff), file);
    fputs(header, file);
    ck_assert_uint_eq(fwrite(data, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

void write_npy(const char *path, const char *descr, const char *shape, const void *data, size_t size) {
    enum { HEADER_SIZE = 128 - 10 };
    char dict[HEADER_SIZE], header[HEADER_SIZE + 1];
    snprintf(dict, sizeof dict, "{'descr': '%s', 'fortran_order': False, 'shape': %s, }", descr, shape);
    snprintf(header, sizeof header, "%-*s\n", HEADER_SIZE - 1, dict);
    write_npy_with(path, 1, header, data, size);
}

void assert_npy(const char *path, const char *descr, const char *shape, const void *data, size_t size) {
    size_t got_size = 0, expected_size = 0;
    write_npy("../expected", descr, shape, data, size);
    char *got = read_file(path, &got_size), *expected = read_file("../expected", &expected_size);
    ck_assert_msg(got_size == expected_size && memcmp(got, expected, got_size) == 0, "%s is not the expected %s %s: %.100s", path,
                  descr, shape, got_size > 10 ? got + 10 : "");
    free(got);
    free(expected);
}
