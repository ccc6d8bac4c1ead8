/* What the trials so far say of the candidates that have not been tried. */
#ifndef HL_TUNE_MODEL_H
#define HL_TUNE_MODEL_H

#include "base/memory.h"
#include "haul/tune.h"

/* A candidate. On each axis, it is the place of its value among that setting's values in order, from 0 to 1. */
typedef struct hl_point {
    float at[HAUL_MAX_TUNE_PARAMS];
} hl_point;

typedef struct hl_lesson {
    enum { HL_AWAITED, HL_TIMED, HL_UNTIMED, HL_FAILED } kind;
    double ms;
} hl_lesson;

typedef struct hl_sample {
    hl_point point;
    hl_lesson lesson;
    uint64_t index; /* in the space */
} hl_sample;

typedef struct hl_model hl_model;

/* For hl_free, or NULL. */
hl_model *hl_model_create(uint32_t axes);
/* The samples come oldest first. Its time is bounded, but for a pass over them. False while they are too few to tell anything. */
bool hl_model_fit(hl_model *model, const hl_sample *samples, uint32_t count);
/* The fastest of those samples, in order, and then NULL. */
const hl_sample *hl_model_fastest(const hl_model *model, uint32_t rank);
/* The gain over the fastest that a trial of this candidate is expected to bring. It is at most `to_beat` if the true figure is.
 */
double hl_model_promise(const hl_model *model, const hl_point *point, double to_beat);

#endif
