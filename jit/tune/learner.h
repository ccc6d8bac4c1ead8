/* A search that learns: it keeps the lessons of the trials, and looks through the space for the candidate with the most promise.
 * Its choices depend on nothing but its seed and what it is taught. */
#ifndef HL_TUNE_LEARNER_H
#define HL_TUNE_LEARNER_H

#include "tune/model.h"
#include "tune/space.h"

typedef struct hl_learner hl_learner;

/* `settings` is NULL, or has a label for each value of the space's one parameter, as "a=1 b=2". Both must outlast the learner.
 * NULL if memory runs out. */
hl_learner *hl_learner_create(const hl_tune_space *space, const char *const *settings, uint64_t seed);
void hl_learner_destroy(hl_learner *learner);

/* Says what is known of the trial of this number. Each number comes after all the lower ones have, and may come again. False if
 * memory runs out. */
bool hl_learner_teach(hl_learner *learner, uint32_t number, const int64_t *values, hl_lesson lesson);
/* Chooses a candidate that `allows` accepts, and that it has neither chosen nor been taught. Its time is bounded, so it may find
 * none though the space is not spent. */
haul_status hl_learner_choose(hl_learner *learner, bool (*allows)(void *context, const int64_t *values), void *context,
                              int64_t *out_values, bool *out_is_found, haul_diag **out_diag);
bool hl_learner_is_spent(const hl_learner *learner);

#endif
