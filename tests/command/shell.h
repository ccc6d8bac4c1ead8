/* Runs the haul command as a user would: from a shell, in an empty folder that each test gets. */
#ifndef TESTS_COMMAND_SHELL_H
#define TESTS_COMMAND_SHELL_H

#include "support/suite.h"

/* For add_tests. */
void use_empty_folder(TCase *tests);

/* What a command line printed. It is valid until the next one. */
typedef struct printed {
    const char *out, *err;
} printed;

/* Runs a line in which `haul` is the command, and fails the test unless it ends with `status`. */
__attribute__((format(printf, 2, 3))) printed shell(int status, const char *format, ...);

void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);
/* A zero byte follows the data. Free it. */
char *read_file(const char *path, size_t *out_size);

/* A .npy file with exactly this header. */
void write_npy_with(const char *path, int version, const char *header, const void *data, size_t size);
/* One as numpy.save writes it. `shape` is a Python tuple. */
void write_npy(const char *path, const char *descr, const char *shape, const void *data, size_t size);
/* Fails unless the file is, byte for byte, what write_npy makes of these. */
void assert_npy(const char *path, const char *descr, const char *shape, const void *data, size_t size);

#endif
