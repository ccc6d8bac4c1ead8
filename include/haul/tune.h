/* The tuner, which searches a kernel's parameters for the fastest candidate that is right. docs/tuning.md is the guide.
 *
 * Only one thread may use a tuner at a time, and its callbacks run on that thread, but for those of remotes. They may read
 * results, but may not start a search. */
#ifndef HAUL_TUNE_H
#define HAUL_TUNE_H

#include "haul/builder.h"
#include "haul/cache.h"
#include "haul/launch.h"

typedef struct haul_tuner haul_tuner;
typedef struct haul_trial haul_trial; /* one candidate and what became of it; it belongs to its tuner */

/* With no budget, a search takes the candidates one after another. With one, it takes the first, and then those that the results
 * so far make the most promising. Given the same seed, `ahead` and results, it takes the same ones on any number of threads and
 * devices. */
enum {
    HAUL_TUNE_RANDOM = 1,      /* take the candidates in an order drawn from the seed */
    HAUL_TUNE_ISOLATE = 2,     /* run them in a worker process, as is the default */
    HAUL_TUNE_SCREEN = 4,      /* run each on the CPU device's checker first */
    HAUL_TUNE_WARM_L2 = 8,     /* do not flush L2 before each timed run */
    HAUL_TUNE_FRESH = 16,      /* take nothing from the record, but add to it */
    HAUL_TUNE_NO_RECORD = 32,  /* neither read nor write one */
    HAUL_TUNE_IN_PROCESS = 64, /* use no worker, so that a candidate that faults or hangs does so in the caller's process */
    HAUL_TUNE_IN_ORDER = 128,  /* take the candidates one after another, even on a budget */
    HAUL_TUNE_NO_DROPS = 256,  /* time even those that spill, or that the driver says cannot be resident */
    HAUL_TUNE_ALL_GPUS = 512   /* also use this host's other GPUs of the device's model, each through a worker */
};

enum { HAUL_MAX_TUNE_AHEAD = 1024 };

typedef struct haul_tune_options {
    uint32_t size;
    uint32_t flags;
    uint64_t seed;
    uint32_t max_trials; /* counting those that are rejected or recalled; 0 is no limit */
    uint32_t budget_ms;  /* from the start of a run, or the first ask; 0 is no limit */
    /* Of one candidate's runs in the worker. By default it is 30 s, and less once quick candidates have passed; on the CPU device
     * it is 10 minutes. */
    uint32_t timeout_ms;
    uint32_t threads;    /* that compile; one for each core by default */
    const char *problem; /* tells records of one kernel and device apart, beside the arguments' types, shapes and scalars */
    const char *records; /* a folder; the default is $HAUL_TUNE_DIR, or else haul/tuning/ in XDG's state folder */
    const haul_compile_options *compile; /* destroy its cache after the tuner */
    /* A search that learns chooses each candidate without the results of the last `ahead` - 1, so that this many can be on their
     * way at once. By default it is 8, or twice the number of devices if that is more. */
    uint64_t ahead;
} haul_tune_options;

/* `name` is the kernel's. Destroy the tuner before its device. */
HAUL_API haul_status haul_tuner_create(const char *name, haul_device *device, const haul_tune_options *options,
                                       haul_tuner **out_tuner, haul_diag **out_diag);
HAUL_API void haul_tuner_destroy(haul_tuner *tuner);

/* Setting up. As with a builder, these calls return nothing and the tuner keeps their first mistake. Every later call that
 * returns a status reports it. After the first such call, you cannot set anything more up. */

enum { HAUL_MAX_TUNE_PARAMS = 32 };

/* The candidates are all combinations of the parameters' values. The last parameter varies fastest. */
HAUL_API void haul_tuner_add_param(haul_tuner *tuner, const char *name, const int64_t *values, uint32_t count);
/* Sets a callback that returns 0 for each combination to leave out. The trial that it gets is valid only during that call. */
typedef int32_t (*haul_tune_constraint)(void *context, const haul_trial *trial);
HAUL_API void haul_tuner_set_constraint(haul_tuner *tuner, haul_tune_constraint allows, void *context);

/* Sets the callback that builds each candidate. It gets a new builder, which the tuner finishes afterwards. */
typedef void (*haul_tune_build)(void *context, haul_builder *b, const haul_trial *trial, const haul_target *target);
HAUL_API void haul_tuner_set_build(haul_tuner *tuner, haul_tune_build build, void *context);
/* The alternative to a build callback: this one gives the tuner a finished kernel, such as one from haul_kernel_parse. */
typedef haul_status (*haul_tune_make)(void *context, const haul_trial *trial, const haul_target *target, haul_kernel **out_kernel,
                                      haul_diag **out_diag);
HAUL_API void haul_tuner_set_make(haul_tuner *tuner, haul_tune_make make, void *context);

/* These set the arguments as for a launch, except that `data` is a HOST array, or NULL for zeros. Each candidate starts from a
 * fresh copy. You may give an integer for a float parameter. */
HAUL_API void haul_tuner_set_int(haul_tuner *tuner, const char *name, int64_t value);
HAUL_API void haul_tuner_set_float(haul_tuner *tuner, const char *name, double value);
HAUL_API void haul_tuner_set_view(haul_tuner *tuner, const char *name, haul_type element, const void *data, uint32_t rank,
                                  const int64_t *shape, const int64_t *strides);
/* States what a view must hold after the kernel has run. `expected` is laid out as the view's data, and each element must be
 * within `absolute + relative * |expected|` of it. Call this for every view that the kernel writes, with NULL to accept anything.
 * A view that the kernel only writes is filled with poison first, so the kernel must write all of it. */
HAUL_API void haul_tuner_expect(haul_tuner *tuner, const char *name, const void *expected, double absolute, double relative);
/* Begins a second, smaller problem, on which the checker screens each candidate. The arguments and expectations that you set
 * afterwards belong to it. If the kernel has its sizes built in, also set a second build or make callback. It implies
 * HAUL_TUNE_SCREEN. */
HAUL_API void haul_tuner_begin_screen_problem(haul_tuner *tuner);

/* Sets a callback that times each candidate in the tuner's place. If the tuner has arguments, it checks the candidate's results
 * first. A failure of the callback rejects the candidate. */
typedef haul_status (*haul_tune_measure)(void *context, const haul_trial *trial, const haul_program *program, double *out_ms);
HAUL_API void haul_tuner_set_measure(haul_tuner *tuner, haul_tune_measure measure, void *context);
/* Sets a callback that is called as each trial of a run gets its outcome. It returns 0 to stop the run. */
typedef int32_t (*haul_tune_progress)(void *context, const haul_trial *trial);
HAUL_API void haul_tuner_set_progress(haul_tuner *tuner, haul_tune_progress go_on, void *context);

/* Takes a request to a remote's haul_remote_answer, and waits for the reply, which must last until the next call. If it fails,
 * the reply is a text that says why, or NULL. The tuner then stops using that remote, and gives its work to another. It is called
 * on the tuner's own threads, one call at a time for each remote. */
typedef haul_status (*haul_tune_send)(void *context, const void *request, size_t size, const void **out_reply, size_t *out_size);
/* Adds another process or machine, which messages call `name`. With NULL for `card`, it compiles candidates in place of the
 * tuner's threads. Otherwise it runs them, on a device of that haul_device_info.name, which must be the same for all. The tuner's
 * own device then only names the chip, so it may be the CPU device's model of it.
 *
 * You may add more once the search has begun, between calls or from the progress callback, but not the first that runs. */
HAUL_API void haul_tuner_add_remote(haul_tuner *tuner, const char *name, const char *card, haul_tune_send send, void *context);

/* Searching. A trial is settled once it has an outcome. A candidate that does not fit the chip, or needs what the chip lacks, is
 * rejected. One that would be wrong on every chip fails the call. */

/* Tries candidates until the space or the budget is spent, and another call goes on from there. If none has passed it fails: with
 * HAUL_ERROR_DOES_NOT_FIT if none could run, and otherwise with HAUL_ERROR_KERNEL. A winner from the record is tried again,
 * whatever the budget, unless this version of haul has already validated it on the same data. Likewise, the finalists of a search
 * on several devices are timed again on one. */
HAUL_API haul_status haul_tuner_run(haul_tuner *tuner, haul_diag **out_diag);

/* Gives the next candidate that is still pending, or NULL when the space or the budget is spent. You may ask for several before
 * you settle any. */
HAUL_API haul_status haul_tuner_ask(haul_tuner *tuner, haul_trial **out_trial, haul_diag **out_diag);
/* Gives the trial for a candidate that your own searcher chose, whatever the budget. `values` has one for each parameter, in
 * order, and they need not be among those that you listed. The trial may be settled already. */
HAUL_API haul_status haul_tuner_propose(haul_tuner *tuner, const int64_t *values, haul_trial **out_trial, haul_diag **out_diag);
/* Compiles, validates and times a trial. It leaves a settled trial alone, unless that was dropped, or has only a time that an
 * earlier tuner was told. It returns HAUL_OK even if it rejects the trial. */
HAUL_API haul_status haul_tuner_evaluate(haul_tuner *tuner, haul_trial *trial, haul_diag **out_diag);
/* Settles a trial with a time that you measured, or rejects it if `rejection`, the reason, is not NULL. It does not check the
 * trial's results. A trial that has been rejected stays so. */
HAUL_API haul_status haul_tuner_tell(haul_tuner *tuner, haul_trial *trial, double ms, const char *rejection,
                                     haul_diag **out_diag);

/* Results */

typedef uint32_t haul_outcome;
enum {
    HAUL_OUTCOME_PENDING = 0,
    HAUL_OUTCOME_TIMED = 1,     /* this and the next have passed */
    HAUL_OUTCOME_UNTIMED = 2,   /* right on the CPU device, whose times say nothing of a GPU */
    HAUL_OUTCOME_DUPLICATE = 3, /* the same code as an earlier trial that passed, whose time it has */
    HAUL_OUTCOME_EXCLUDED = 4,  /* proposed against the constraint */
    HAUL_OUTCOME_UNFIT = 5,     /* the chip cannot hold or do it, or the arguments break its requirements */
    HAUL_OUTCOME_WRONG = 6,
    HAUL_OUTCOME_FINDINGS = 7, /* of the checker */
    HAUL_OUTCOME_FAULT = 8,
    HAUL_OUTCOME_TIMEOUT = 9,
    HAUL_OUTCOME_REFUSED = 10, /* by your measurement */
    HAUL_OUTCOME_DROPPED = 11  /* not timed, since it spills or cannot be resident, and an earlier trial passed without that */
};

/* "timed" and so on; NULL past the last one. */
HAUL_API const char *haul_outcome_name(haul_outcome outcome);

typedef struct haul_trial_info {
    const char *label;     /* "stages=3 threads=128" */
    const int64_t *values; /* in the order of the parameters */
    const char *reason;    /* of a rejection; otherwise "" */
    double ms;             /* the median, or 0 */
    haul_outcome outcome;
    uint32_t repetitions;  /* that the tuner timed */
    uint32_t is_checked;   /* the checker ran it, and found nothing */
    uint32_t is_recalled;  /* it comes from the record */
    uint32_t is_validated; /* it passed, and a tuner has compared its outputs: its time was not merely told */
} haul_trial_info;

HAUL_API const haul_trial_info *haul_trial_get_info(const haul_trial *trial);
/* A name that no parameter has gives 0, and is a mistake. */
HAUL_API int64_t haul_trial_value(const haul_trial *trial, const char *name);
/* Gives the trial's program, which you must destroy. In most cases it is compiled again for this. */
HAUL_API haul_status haul_trial_program(const haul_trial *trial, haul_program **out_program, haul_diag **out_diag);

/* The settled trials: those that passed, fastest first, and then the others. NULL past the last one. */
HAUL_API uint32_t haul_tuner_trial_count(const haul_tuner *tuner);
HAUL_API const haul_trial *haul_tuner_trial(const haul_tuner *tuner, uint32_t rank);
/* Gives the fastest trial that passed, in this search or in the record, or NULL. You can call it without a run, and then need to
 * set no data or expectations. */
HAUL_API haul_status haul_tuner_best(haul_tuner *tuner, const haul_trial **out_trial, haul_diag **out_diag);
/* The record's file, once the setting up has ended; NULL if there is none, or the default folder cannot be written. */
HAUL_API const char *haul_tuner_record_path(const haul_tuner *tuner);

/* A station is a device of this host that the tuner uses, or a remote. */
typedef struct haul_station_info {
    const char *name; /* the device's id, or the remote's name */
    const char *loss; /* why the tuner has stopped using it; otherwise "" */
    double scale;     /* multiplies its times, to make them the first device's; 0 until a candidate has been timed on both */
    uint32_t runs;    /* of candidates */
    uint32_t compiles;
} haul_station_info;

/* Once the setting up has ended, gives the stations that run, and then those that compile. NULL past the last one. */
HAUL_API const haul_station_info *haul_tuner_station(haul_tuner *tuner, uint32_t index);

/* The other end of haul_tuner_add_remote. Only one thread may use it at a time. Requests hold code, so take them only from where
 * you would take a library. */
typedef struct haul_remote haul_remote;

/* `device` is an id from this machine's list of devices, or "cpu:TARGET", and candidates run on it in a worker. With NULL the
 * remote only compiles, and any such remote can answer any request. It uses its machine's default cache folder. */
HAUL_API haul_status haul_remote_create(const char *device, haul_remote **out_remote, haul_diag **out_diag);
/* The reply lasts until the next call. A candidate's rejection is a reply, and no failure. It fails if the tuner has another
 * version of haul, or expects another device. */
HAUL_API haul_status haul_remote_answer(haul_remote *remote, const void *request, size_t size, const void **out_reply,
                                        size_t *out_size, haul_diag **out_diag);
HAUL_API void haul_remote_destroy(haul_remote *remote);

/* The worker is the small program haul-worker, which loads the very libhaul that started it, and so needs no search path. It is
 * the first of these that exists:
 *   $HAUL_WORKER
 *   LIB/haul-worker                   a build tree, the GPU bundle, a Python wheel
 *   LIB/haul/haul-worker              an installed prefix
 *   LIB/../libexec/haul/haul-worker   likewise
 * LIB is the folder of libhaul.so, with links followed. An application that links libhaul.a uses the libhaul.so that the loader
 * finds for it (haul's CMake targets and pkg-config file give it the run path), or else one in its own folder, ../lib or
 * ../lib64. If there is no worker, a search fails with HAUL_ERROR_NO_DEVICE.
 *
 * This is all that it does: runs the candidates that a tuner sends over a socket, until that is closed. */
HAUL_API haul_status haul_worker_serve(int32_t descriptor, haul_diag **out_diag);

#endif
