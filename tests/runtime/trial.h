/* Launches on the CPU device that are checked but not run, so their addresses need not exist. */
#ifndef TESTS_RUNTIME_TRIAL_H
#define TESTS_RUNTIME_TRIAL_H

#include "support/devices.h"

#define AT(address) ((void *)(uintptr_t)(address))
#define LIST(...) ((const int64_t[]){__VA_ARGS__})

/* Finishes the builder's kernel and loads it on the device `id`. */
test_run start_trial(haul_builder *b, const char *id);
void end_trial(test_run *run);

const haul_native_launch *assert_accepted(const test_run *run);
/* The diagnostic's whole text, with its file and line, must contain `words`. */
#define ASSERT_REFUSED_AS(run, status, words) \
    ASSERT_FAILS(haul_launch_prepare((run)->launch, &(const haul_native_launch *){NULL}, &diag), status, words)
#define ASSERT_REFUSED(run, words) ASSERT_REFUSED_AS(run, HAUL_ERROR_ARGUMENT, words)

/* A builder whose kernel has a grid of one block. */
haul_builder *one_block(const char *name);
/* Makes a call as if it stood on a line of "user.c". Its arguments must not be builder calls. */
#define ON_LINE(line, function, b, ...) (function)(haul_builder_locate(b, "user.c", line), __VA_ARGS__)

#endif
