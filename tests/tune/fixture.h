/* A kernel with a mistake for each way in which a candidate can go wrong, and tuners of it. */
#ifndef TESTS_TUNE_FIXTURE_H
#define TESTS_TUNE_FIXTURE_H

#include "command/shell.h"
#include "device/harness.h"

/* The values of the parameter "flaw". */
enum {
    SOUND,
    FIRST_HALF,  /* writes only that part of y */
    SECOND_HALF, /* likewise */
    TOO_LARGE,   /* for any chip's shared memory */
    NO_BARRIER,  /* a race that leaves the result right */
    PAST_THE_END,
    FAULTS,
    HANGS,
    ILL_TYPED,
    SPOILS_X /* is right, and then overwrites its input */
};

enum { LENGTH = 256 };

/* y = alpha x, for the parameters "threads" and "flaw". The parameter "idle" changes nothing. A context is another text. */
extern const char scale_text[];
haul_status make_scale(void *context, const haul_trial *trial, const haul_target *target, haul_kernel **out_kernel,
                       haul_diag **out_diag);

/* For add_tests: an empty folder, which holds the default records. */
void prepare_for_tuning(TCase *tests);

#define VALUES(...) (const int64_t[]){__VA_ARGS__}, COUNT_OF(((const int64_t[]){__VA_ARGS__}))

/* A tuner with nothing set. `options` needs no size. */
haul_tuner *bare_tuner(haul_device *device, haul_tune_options options);
/* Gives the arguments for `length` elements, and expects y to be `factor` times x. Alpha is 3. */
void set_scale_problem(haul_tuner *tuner, int64_t length, float factor);
/* With make_scale, the problem of LENGTH elements, and these parameters. */
haul_tuner *scale_tuner(haul_device *device, haul_tune_options options, const int64_t *threads, int thread_count,
                        const int64_t *flaws, int flaw_count);

/* Makes the driver of driver/fake/timing.h this process's and its workers', and writes knobs.haul, a kernel for it. Its
 * parameters are "threads" and "registers", and "spare", the length of a local array. */
void use_timing_fake(void);
/* A tuner of that kernel, with these parameters. */
haul_tuner *knobs_tuner(const char *device, haul_tune_options options, const int64_t *threads, int thread_count,
                        const int64_t *registers, int register_count);

/* Fails unless a settled trial has this label and outcome, and a reason that contains `words` if that is not NULL. */
const haul_trial_info *assert_trial(const haul_tuner *tuner, const char *label, haul_outcome outcome, const char *words);
const haul_trial_info *best_of(haul_tuner *tuner);

#endif
