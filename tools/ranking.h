/* What haul tune says: its progress, and then the results as a table, CSV or JSON. */
#ifndef TOOLS_RANKING_H
#define TOOLS_RANKING_H

#include "space.h"

typedef struct search {
    const space *space;
    const haul_device_info *device;
    const char *kernel;
    const char *reference; /* what candidates were compared with */
    haul_tuner *tuner;
    const haul_trial *best; /* NULL if none has passed */
    bool was_stopped;
} search;

/* On standard error: one line that is written over on a terminal, and elsewhere a line for each trial that was not recalled. */
void print_progress(const search *of, const haul_trial *trial);
void end_progress(void);
/* On standard error: each GPU that the search had to go on without. */
void warn_of_losses(const search *of);

void print_ranking(const search *of);
/* Free it. */
char *ranking_as_csv(const search *of);
/* `error` is NULL after a good search. */
void print_ranking_json(const search *of, exit_status status, const char *error);

#endif
