/* A tuner and its trials. setup.c fills a tuner in, and choose.c gives out its candidates. trial.c takes one through its steps,
 * of which turn.c has those on a device. results.c keeps what became of each, and recall.c takes that to and from the record.
 * run.c keeps many on their way at once, and search.c has the calls that do all this. */
#ifndef HL_TUNE_TUNER_H
#define HL_TUNE_TUNER_H

#include "tune/learner.h"
#include "tune/record.h"
#include "tune/stations.h"

#include <stdatomic.h>

/* A callback of the user's. */
#define HL_CALLBACK(type) \
    struct {              \
        type call;        \
        void *context;    \
    }

/* A way to a candidate's kernel. `make` goes first. */
typedef struct hl_maker {
    haul_tune_build build;
    haul_tune_make make;
    void *context;
} hl_maker;

struct haul_trial {
    haul_trial_info info;
    haul_tuner *tuner;
    int64_t values[HAUL_MAX_TUNE_PARAMS];
    hl_text label, record_label;
    bool is_taken;               /* the search has come to it */
    bool is_out;                 /* a run or the user has it, or had it until it was settled */
    bool is_looked_up;           /* in the record */
    bool is_reopened;            /* it was settled, and is being tried again */
    bool is_wanted;              /* the user has asked for its time, so it is not dropped */
    bool is_hampered, is_scaled; /* as a record's entry has them */
    uint32_t number;             /* its place in the tuner's history, once it is taken */
    double first_ms;             /* its time before it was reopened */
    const hl_station *runner;    /* that timed it, if one of this tuner's did */
    uint64_t validation;         /* as a record's entry has it */
    uint64_t kernel_hash;        /* 0 until it is built */
    uint64_t code_hash;          /* 0 until it is compiled */
    const haul_trial *twin;      /* an earlier trial with the same kernel; of a duplicate, its original */
    haul_kernel *kernel;         /* while it is pending */
    haul_kernel *screen_kernel;  /* likewise, if the screen problem has kernels of its own */
    haul_program *program;       /* likewise, and while it is the best */

    /* While a thread of the pool has the trial, that thread alone touches these and the program. */
    hl_task task, turn_task;
    bool is_compiled, is_checked;
    uint64_t compiled_hash;
    hl_verdict verdict;
    hl_turn turn; /* one that it had ahead of its time */
    haul_diag *failure;
};

struct haul_tuner {
    haul_device *device;
    const haul_target *target;
    const char *name;
    haul_tune_options options; /* with the threads counted, and copies of what it points to */
    haul_compile_options compile;
    hl_text copies; /* the pointers to all that was copied from the caller */
    haul_diag *mistake;

    hl_tune_space space;
    const char *const *settings; /* the labels of a list of candidates, which the one parameter numbers; or NULL */
    hl_problem problem, screen_problem;
    bool has_screen_problem;
    HL_CALLBACK(haul_tune_constraint) constraint;
    hl_maker maker, screen_maker;
    HL_CALLBACK(haul_tune_measure) measure;
    HL_CALLBACK(haul_tune_progress) progress;

    bool is_set_up, is_busy;
    uint64_t next_index;
    uint32_t given_back; /* the trials that were taken and are not out: a run stopped before it came to them */
    uint32_t taken;      /* the candidates that count against max_trials */
    double deadline;     /* 0 until the search begins */
    haul_trial **trials, **ranked, **history; /* the last has those that are taken, in that order */
    uint32_t trial_count, ranked_count, history_count, capacity;
    hl_learner *learner; /* NULL unless it learns */
    atomic_bool has_unhampered_pass;

    hl_record record;       /* with no path if none is kept */
    uint64_t conditions[2]; /* what a rejection rests on, and what a pass does */
    hl_stand stand;         /* under HAUL_TUNE_IN_PROCESS */
    hl_stations stations;
    bool is_on_cpu;     /* the runners are CPU devices */
    hl_crew *turn_crew; /* while a run gives candidates their turns ahead of their time */
};

static inline bool hl_is_pending(const haul_trial *trial) { return trial->info.outcome == HAUL_OUTCOME_PENDING; }
static inline bool hl_can_build(const hl_maker *maker) { return maker->build || maker->make; }
/* With a measuring callback and no arguments, the tuner runs nothing itself. */
static inline bool hl_tuner_validates(const haul_tuner *tuner) { return tuner->problem.count || !tuner->measure.call; }
static inline bool hl_tuner_times(const haul_tuner *tuner) { return !tuner->is_on_cpu && !tuner->measure.call; }
/* Until a candidate has passed that is not hampered, one that is may be the best there is. */
static inline bool hl_tuner_drops(const haul_tuner *tuner) {
    return !(tuner->options.flags & HAUL_TUNE_NO_DROPS) && (!tuner->is_on_cpu || tuner->measure.call) &&
           tuner->has_unhampered_pass;
}
/* What a validation here rests on. It is never 0. */
static inline uint64_t hl_validation_of(const haul_tuner *tuner) { return tuner->conditions[0] | 1; }

/* setup.c */

/* Keeps the first mistake, as HAUL_ERROR_ARGUMENT. */
void hl_tuner_defer(haul_tuner *tuner, const char *format, ...) HL_PRINTF(2, 3);
/* Makes the candidates a list, which must outlive the tuner. It keeps no record of those. */
void hl_tuner_list_settings(haul_tuner *tuner, const char *const *settings, uint32_t count);
/* Fails with that mistake, if there is one. */
haul_status hl_tuner_report(const haul_tuner *tuner, haul_diag **out_diag);
/* Ends the setting up: finds the stations and the record, and makes the learner. After a failure it can be called again. */
haul_status hl_tuner_open(haul_tuner *tuner, haul_diag **out_diag);

/* choose.c */

void hl_start_clock(haul_tuner *tuner);
bool hl_is_late(const haul_tuner *tuner);
/* The next candidate, built, and perhaps settled by that; or NULL. */
haul_status hl_take(haul_tuner *tuner, haul_trial **out_trial, haul_diag **out_diag);
/* Takes this one, whose turn it need not be. */
void hl_take_this(haul_trial *trial);
/* A trial that is still pending is the next to be taken. */
void hl_give_back(haul_trial *trial);

/* run.c */

haul_status hl_tuner_run(haul_tuner *tuner, haul_diag **out_diag);

/* trial.c */

haul_status hl_hash_kernel(const haul_kernel *kernel, uint64_t *out_hash, haul_diag **out_diag);
bool hl_tuner_allows(haul_tuner *tuner, const int64_t *values);
/* NULL if there is none. */
haul_trial *hl_trial_find(const haul_tuner *tuner, const int64_t *values);
/* Adds a pending trial. */
haul_status hl_trial_create(haul_tuner *tuner, const int64_t *values, haul_trial **out_trial, haul_diag **out_diag);
void hl_trial_destroy(haul_trial *trial);
/* Builds a pending trial's kernel, unless it has one, and settles it if that or the record is enough. */
haul_status hl_trial_build(haul_trial *trial, haul_diag **out_diag);
/* All that needs no callback and no GPU run, for a trial that is built: a task for any thread. */
void hl_trial_compile(void *context);
/* Settles a trial that is built, and compiles it first unless that is done or needless. */
haul_status hl_trial_finish(haul_trial *trial, haul_diag **out_diag);
/* Settles a trial anew by trying it, and its duplicates with it. If that fails, a later run takes the trial up. */
haul_status hl_trial_retry(haul_trial *trial, haul_diag **out_diag);

/* turn.c */

/* Gives a trial that is compiled its turn on any runner, if it will need one: a task for any thread. */
void hl_turn_ahead(void *context);
void hl_turn_forget(haul_trial *trial);
/* Gives a trial that is compiled its verdict, unless that is a rejection already, or the tuner runs nothing. */
haul_status hl_turn_take(haul_trial *trial, haul_diag **out_diag);

/* results.c */

/* Settles a trial by its verdict: ranks it, records it, and drops what it no longer needs. */
haul_status hl_results_settle(haul_trial *trial, haul_diag **out_diag);
/* The same, with this outcome and reason. */
haul_status hl_results_settle_as(haul_trial *trial, haul_outcome outcome, haul_diag **out_diag, const char *format, ...)
    HL_PRINTF(4, 5);
/* Makes a settled trial pending again. */
void hl_results_reopen(haul_trial *trial);
bool hl_results_precede(const haul_trial_info *a, const haul_trial_info *b);
/* The first in rank, if it has passed; otherwise NULL. */
haul_trial *hl_results_leader(const haul_tuner *tuner);

/* recall.c */

/* Chooses the record, and reads it. */
haul_status hl_recall_open(haul_tuner *tuner, haul_diag **out_diag);
/* Adds a settled trial to the record, if it belongs there. */
haul_status hl_recall_write(const haul_trial *trial, haul_diag **out_diag);
/* Settles a trial from the record, if that has it for the same conditions, and the same kernel or code. */
haul_status hl_recall_trial(haul_trial *trial, haul_diag **out_diag);
/* Brings in the record's best trial, if it beats those here. */
haul_status hl_recall_best(haul_tuner *tuner, haul_diag **out_diag);
/* Whether a trial with this code might be recalled. Any thread may ask. */
bool hl_recall_has_code(const haul_tuner *tuner, uint64_t code);
/* Whether the tuner has all that it needs to try a recalled pass again. */
bool hl_tuner_can_retry(const haul_tuner *tuner);
/* Whether a trial is a recalled pass that this tuner could validate, and that no tuner has on the same data. */
bool hl_recall_is_unproven(const haul_trial *trial);

#endif
