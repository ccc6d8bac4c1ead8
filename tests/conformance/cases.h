/* The table of cases.def, and the steps that the test programs share. */
#ifndef TESTS_CONFORMANCE_CASES_H
#define TESTS_CONFORMANCE_CASES_H

#include "conformance/trial.h"

/* `b` is the trial's builder. */
#define CASE(function, ...) void function(trial *t, haul_builder *b);
#include "conformance/cases.def"
#undef CASE

typedef enum weight { LIGHT, HEAVY } weight;

typedef struct conformance_case {
    const char *name;
    void (*build)(trial *t, haul_builder *b);
    int variants;
    weight weight;
} conformance_case;

/* The cases whose names contain HAUL_TEST_CASES: all, if that is not set. */
int case_count(void);
const conformance_case *case_at(int index);

/* Builds a variant into `*t`, which trial_release frees, and names its kernel after it. */
haul_kernel *trial_build(trial *t, const conformance_case *c, int variant, const haul_target *target);
/* The program, or NULL after the refusal that the case foresaw. */
haul_program *trial_compile(const trial *t, const haul_kernel *kernel, const haul_compile_options *options);
/* Launches the program, which it then destroys, and fails the test unless every element is right. On the CPU device it launches
 * twice: in order with late copies, and in reverse with early ones. */
void trial_run(trial *t, haul_device *device, haul_program *program);
void trial_release(trial *t);

/* By the compile report. */
haul_engine engines_used(const haul_program *program);

/* The options besides the default: each other level, with line information and without. `turn` picks one in rotation. */
haul_compile_options other_options(int turn);
/* Compiles each variant of a case that the target can take, and one in a few of them again with other options. */
typedef void program_judge(const haul_program *program, const haul_compile_options *options);
void judge_programs(int target_index, int case_index, program_judge *judge);

#endif
