/* A reference kernel with some settings, and what its report must say. */
#ifndef TESTS_KERNELS_SAMPLE_H
#define TESTS_KERNELS_SAMPLE_H

#include "kernels.h"
#include "support/suite.h"

#include <stdio.h>
#include <string.h>

typedef struct sample {
    const char *kernel, *settings;
    const char *remarks[3]; /* on sm_100, and then NULL */
} sample;

static inline ref_problem problem_of(const sample *s) {
    ref_problem problem = ref_problem_usual(ref_kernel_find(s->kernel));
    char settings[128], message[REF_MESSAGE_SIZE], *rest = NULL;
    snprintf(settings, sizeof settings, "%s", s->settings);
    for (const char *setting = strtok_r(settings, " ", &rest); setting; setting = strtok_r(NULL, " ", &rest))
        ck_assert_msg(ref_define(&problem, setting, message), "%s", message);
    return problem;
}

#endif
