/* A space as the model sees it: each setting that varies is an axis, with its values in order. */
#ifndef HL_TUNE_CHART_H
#define HL_TUNE_CHART_H

#include "tune/model.h"
#include "tune/space.h"

typedef struct hl_chart {
    uint32_t count;
    struct hl_axis {
        uint32_t size;
        uint64_t stride;    /* of its digit in an index */
        uint32_t *place_of; /* by a value's place in its parameter's list */
        uint32_t *value_at; /* the reverse */
    } axes[HAUL_MAX_TUNE_PARAMS];
    hl_point *listed; /* for a list of settings, whose axes are its names: the point of each. `axes` is then unused. */
} hl_chart;

/* As for hl_learner_create. Release it even if memory runs out, which gives false. */
bool hl_chart_draw(hl_chart *out_chart, const hl_tune_space *space, const char *const *settings);
void hl_chart_release(hl_chart *chart);
hl_point hl_chart_point(const hl_chart *chart, uint64_t index);
/* Visits candidates that differ from this one on one axis. Of a long axis it takes those that are 1, 2, 4 and so on places away.
 * A list of settings has none. */
void hl_chart_visit_neighbours(const hl_chart *chart, uint64_t index, void (*visit)(void *context, uint64_t index),
                               void *context);

#endif
