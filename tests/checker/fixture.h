/* Runs .haul text on the CPU device, with arguments that it makes up from the parameters. */
#ifndef TESTS_CHECKER_FIXTURE_H
#define TESTS_CHECKER_FIXTURE_H

#include "support/devices.h"

#define FIXTURE_FOLDER HAUL_SOURCE_DIR "/tests/checker/"

enum { FIXTURE_VIEWS = 8, FIXTURE_LENGTH = 8192, FIXTURE_SIDE = 128, FIXTURE_TEXT_SIZE = 1 << 14 };

/* A scalar is 0. An extent that the kernel leaves open is FIXTURE_LENGTH, or FIXTURE_SIDE at higher ranks. Views are the host's
 * own memory: a read-only f32 one counts up from 0, and the rest are zeros. */
typedef struct fixture {
    test_run run;
    void *views[FIXTURE_VIEWS]; /* by parameter */
    size_t bytes[FIXTURE_VIEWS];
    haul_diag *diag; /* of the last launch */
} fixture;

/* Reads a file, whose path starts in this folder, into FIXTURE_TEXT_SIZE bytes. */
void read_case_file(const char *path, char *out_text);
/* `define` is "name=value" or NULL. The file's name in findings is "case.haul". */
haul_kernel *parse_case(const char *text, const char *define);
fixture fixture_create(const char *text, const char *target, const char *define);
fixture fixture_create_with(const char *text, const char *target, const char *define, const haul_compile_options *options);
/* Zeroes the written views, and launches. `checks` needs no size. */
haul_status fixture_launch(fixture *f, haul_check_options checks);
void fixture_launch_clean(fixture *f, haul_check_options checks);
/* Launches, and returns the only finding, which must be of this kind. */
const haul_finding *fixture_finding(fixture *f, haul_check_options checks, haul_finding_kind kind);
void fixture_destroy(fixture *f);

/* The number of the first line that holds `words`, or 0. */
uint32_t line_of(const char *text, const char *words);

#endif
