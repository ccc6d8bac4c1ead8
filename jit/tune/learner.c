/* A space may be far too large to judge whole. So a choice judges the neighbours of the fastest candidates, and a part of a pool
 * that is drawn at random, and then climbs from the best of those through its neighbours. Every candidate comes into the pool in
 * time, so a budget that is large enough tries them all. */
#include "tune/learner.h"

#include "base/diag.h"
#include "tune/chart.h"

#include <string.h>

enum { POOL = 4096, MOST_DRAWS = 4096, JUDGED = 256, STARTS = 4, MOST_CLIMBS = 8, NOTES = 1 << 14 };

/* What is remembered of a candidate, until another takes its slot. */
typedef struct note {
    uint64_t index;
    uint32_t judged_in; /* the number of a choice */
    enum { NOT_ASKED, ALLOWED, BARRED } verdict;
} note;

struct hl_learner {
    const hl_tune_space *space;
    uint64_t seed;
    hl_chart chart;
    hl_model *model;
    hl_text samples;   /* of hl_sample, for the trials whose values are listed */
    hl_text sample_of; /* of uint32_t: by a trial's number, its sample's, or UINT32_MAX */
    hl_text spent;     /* of uint64_t, sorted: the indices that it has chosen or been taught */

    uint64_t drawn, pool[POOL];
    uint32_t pooled, turn, choices;
    note notes[NOTES];
};

#define ITEMS(text, type) ((type *)(text).data)
#define COUNT(text, type) ((uint32_t)((text).length / sizeof(type)))

hl_learner *hl_learner_create(const hl_tune_space *space, const char *const *settings, uint64_t seed) {
    hl_learner *learner = hl_malloc(sizeof *learner);
    if (!learner) return NULL;
    learner->space = space;
    learner->seed = seed;
    if (hl_chart_draw(&learner->chart, space, settings) && (learner->model = hl_model_create(learner->chart.count)))
        return learner;
    hl_learner_destroy(learner);
    return NULL;
}

void hl_learner_destroy(hl_learner *learner) {
    if (!learner) return;
    hl_chart_release(&learner->chart);
    hl_free(learner->model);
    hl_text_release(&learner->samples);
    hl_text_release(&learner->sample_of);
    hl_text_release(&learner->spent);
    hl_free(learner);
}

/* Where an index is among the spent, or belongs. */
static uint32_t place_among_spent(const hl_learner *learner, uint64_t index) {
    uint32_t low = 0;
    for (uint32_t high = COUNT(learner->spent, uint64_t); low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (ITEMS(learner->spent, uint64_t)[middle] < index) low = middle + 1;
        else high = middle;
    }
    return low;
}

static bool is_spent(const hl_learner *learner, uint64_t index) {
    uint32_t at = place_among_spent(learner, index);
    return at < COUNT(learner->spent, uint64_t) && ITEMS(learner->spent, uint64_t)[at] == index;
}

static bool spend(hl_learner *learner, uint64_t index) {
    if (is_spent(learner, index)) return true;
    uint32_t at = place_among_spent(learner, index), count = COUNT(learner->spent, uint64_t);
    hl_text_append(&learner->spent, &index, sizeof index);
    if (learner->spent.failed) return false;
    uint64_t *spent = ITEMS(learner->spent, uint64_t);
    memmove(spent + at + 1, spent + at, (count - at) * sizeof *spent);
    spent[at] = index;
    for (uint32_t i = 0; i < learner->pooled; i++)
        if (learner->pool[i] == index) learner->pool[i] = learner->pool[--learner->pooled];
    return true;
}

bool hl_learner_teach(hl_learner *learner, uint32_t number, const int64_t *values, hl_lesson lesson) {
    if (number == COUNT(learner->sample_of, uint32_t)) {
        hl_sample sample = {.index = hl_space_index(learner->space, values)};
        uint32_t place = sample.index < learner->space->size ? COUNT(learner->samples, hl_sample) : UINT32_MAX;
        if (place != UINT32_MAX) {
            if (!spend(learner, sample.index)) return false;
            sample.point = hl_chart_point(&learner->chart, sample.index);
            hl_text_append(&learner->samples, &sample, sizeof sample);
        }
        if (!learner->samples.failed) hl_text_append(&learner->sample_of, &place, sizeof place);
        if (learner->samples.failed || learner->sample_of.failed) return false;
    }
    uint32_t place = ITEMS(learner->sample_of, uint32_t)[number];
    if (place != UINT32_MAX) ITEMS(learner->samples, hl_sample)[place].lesson = lesson;
    return true;
}

bool hl_learner_is_spent(const hl_learner *learner) { return learner->drawn == learner->space->size && !learner->pooled; }

/* A choice */

typedef struct choice {
    hl_learner *learner;
    bool (*allows)(void *context, const int64_t *values);
    void *context;
    uint64_t best; /* the space's size while there is none */
    double promise;
} choice;

/* A candidate's note, if it can be chosen; otherwise NULL. */
static note *find_open(const choice *c, uint64_t index) {
    hl_learner *learner = c->learner;
    if (is_spent(learner, index)) return NULL;
    note *n = &learner->notes[(index * UINT64_C(0x9e3779b97f4a7c15) >> 32) % NOTES];
    if (n->index != index || n->verdict == NOT_ASKED) {
        int64_t values[HAUL_MAX_TUNE_PARAMS];
        hl_space_values(learner->space, index, values);
        *n = (note){index, 0, c->allows(c->context, values) ? ALLOWED : BARRED};
    }
    return n->verdict == ALLOWED ? n : NULL;
}

static void draw(const choice *c, uint32_t wanted) {
    hl_learner *learner = c->learner;
    for (uint32_t draws = 0; wanted && draws < MOST_DRAWS && learner->pooled < POOL && learner->drawn < learner->space->size;
         draws++) {
        uint64_t index = hl_space_shuffle(learner->space, learner->seed, learner->drawn++);
        if (!find_open(c, index)) continue;
        learner->pool[learner->pooled++] = index;
        wanted--;
    }
}

static void judge(void *context, uint64_t index) {
    choice *c = context;
    hl_learner *learner = c->learner;
    note *n = find_open(c, index);
    if (!n || n->judged_in == learner->choices) return;
    n->judged_in = learner->choices;
    hl_point point = hl_chart_point(&learner->chart, index);
    double promise = hl_model_promise(learner->model, &point, c->promise);
    if (c->best < learner->space->size && !(promise > c->promise)) return;
    c->best = index;
    c->promise = promise;
}

static void choose_by_model(choice *c) {
    hl_learner *learner = c->learner;
    const hl_sample *start = NULL;
    for (uint32_t rank = 0; rank < STARTS && (start = hl_model_fastest(learner->model, rank)); rank++)
        hl_chart_visit_neighbours(&learner->chart, start->index, judge, c);
    draw(c, JUDGED);
    uint32_t judged = learner->chart.listed ? POOL : JUDGED;
    for (uint32_t i = 0; i < judged && i < learner->pooled; i++) judge(c, learner->pool[learner->turn++ % learner->pooled]);
    uint64_t from = learner->space->size;
    for (int climbs = 0; climbs < MOST_CLIMBS && from != c->best; climbs++)
        hl_chart_visit_neighbours(&learner->chart, from = c->best, judge, c);
}

/* The first combination comes first, since users tend to list first what they would choose themselves. */
haul_status hl_learner_choose(hl_learner *learner, bool (*allows)(void *context, const int64_t *values), void *context,
                              int64_t *out_values, bool *out_is_found, haul_diag **out_diag) {
    choice c = {learner, allows, context, learner->space->size, -1};
    if (!learner->choices++ && find_open(&c, 0)) c.best = 0;
    else if (hl_model_fit(learner->model, ITEMS(learner->samples, hl_sample), COUNT(learner->samples, hl_sample)))
        choose_by_model(&c);
    else if (!learner->pooled) draw(&c, 1);
    if (c.best == learner->space->size && learner->pooled) c.best = learner->pool[0];
    *out_is_found = c.best < learner->space->size;
    if (!*out_is_found) return HAUL_OK;
    hl_space_values(learner->space, c.best, out_values);
    return spend(learner, c.best) ? HAUL_OK : hl_fail_memory(out_diag);
}
