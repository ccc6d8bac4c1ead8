#include "tune/chart.h"

#include <stdlib.h>
#include <string.h>

enum { SHORT_AXIS = 12 };

/* A value to be sorted: a number, or in a list of settings perhaps a word. */
typedef struct entry {
    int64_t number;
    const char *word;
    size_t length;
    uint32_t position;
} entry;

static int by_value(const entry *a, const entry *b) {
    if (a->number != b->number) return a->number < b->number ? -1 : 1;
    if (a->length != b->length) return a->length < b->length ? -1 : 1;
    return a->length ? memcmp(a->word, b->word, a->length) : 0;
}

static int by_value_and_position(const void *left, const void *right) {
    const entry *a = left, *b = right;
    int order = by_value(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static bool draw_axis(struct hl_axis *axis, const struct hl_tune_param *param) {
    entry *entries = hl_malloc(param->count * sizeof *entries);
    axis->place_of = entries ? hl_malloc(2 * param->count * sizeof *axis->place_of) : NULL;
    if (axis->place_of) {
        axis->value_at = axis->place_of + param->count;
        for (uint32_t i = 0; i < param->count; i++) entries[i] = (entry){param->values[i], .position = i};
        qsort(entries, param->count, sizeof *entries, by_value_and_position);
        for (uint32_t i = 0; i < param->count; i++) axis->place_of[axis->value_at[i] = entries[i].position] = i;
    }
    hl_free(entries);
    return axis->place_of != NULL;
}

/* A list of settings */

static const char *next_define(const char *at) {
    at += strcspn(at, " ");
    return at + (*at == ' ');
}

/* Where a setting has the name that `define` begins with, or NULL. */
static const char *find_define(const char *setting, const char *define) {
    size_t length = strcspn(define, "=") + 1;
    while (*setting && strncmp(setting, define, length) != 0) setting = next_define(setting);
    return *setting ? setting : NULL;
}

/* Makes an axis of the name that `define` begins with, if its value varies. A setting that lacks it comes first. */
static void draw_name(hl_chart *chart, const char *const *settings, uint32_t count, const char *define, entry *entries) {
    for (uint32_t i = 0; i < count; i++) {
        const char *found = find_define(settings[i], define), *word = found ? strchr(found, '=') + 1 : "";
        entries[i] = (entry){found ? strtoll(word, NULL, 10) : INT64_MIN, word, strcspn(word, " "), i};
    }
    qsort(entries, count, sizeof *entries, by_value_and_position);
    uint32_t steps = 0;
    for (uint32_t i = 1; i < count; i++) steps += by_value(&entries[i - 1], &entries[i]) != 0;
    for (uint32_t i = 1, step = 0; steps && i < count; i++) {
        step += by_value(&entries[i - 1], &entries[i]) != 0;
        chart->listed[entries[i].position].at[chart->count] = (float)step / (float)steps;
    }
    chart->count += steps > 0;
}

/* A name that varies past the last axis is left out. */
static bool draw_list(hl_chart *chart, const char *const *settings, uint32_t count) {
    entry *entries = hl_malloc(count * sizeof *entries);
    chart->listed = entries ? hl_malloc(count * sizeof *chart->listed) : NULL;
    for (uint32_t i = 0; chart->listed && i < count; i++) {
        for (const char *define = settings[i]; *define && chart->count < HAUL_MAX_TUNE_PARAMS; define = next_define(define)) {
            uint32_t first = 0;
            while (first < i && !find_define(settings[first], define)) first++;
            if (first == i) draw_name(chart, settings, count, define, entries);
        }
    }
    hl_free(entries);
    return chart->listed != NULL;
}

bool hl_chart_draw(hl_chart *out_chart, const hl_tune_space *space, const char *const *settings) {
    *out_chart = (hl_chart){0};
    if (settings) return draw_list(out_chart, settings, (uint32_t)space->size);
    uint64_t stride = space->size;
    for (const struct hl_tune_param *param = space->params; param < space->params + space->count; param++) {
        stride /= param->count;
        if (param->count == 1) continue;
        struct hl_axis *axis = &out_chart->axes[out_chart->count++];
        *axis = (struct hl_axis){.size = param->count, .stride = stride};
        if (!draw_axis(axis, param)) return false;
    }
    return true;
}

void hl_chart_release(hl_chart *chart) {
    for (uint32_t i = 0; i < chart->count; i++) hl_free(chart->axes[i].place_of);
    hl_free(chart->listed);
}

static uint32_t digit_of(const struct hl_axis *axis, uint64_t index) { return (uint32_t)(index / axis->stride % axis->size); }

hl_point hl_chart_point(const hl_chart *chart, uint64_t index) {
    if (chart->listed) return chart->listed[index];
    hl_point point = {0};
    for (uint32_t i = 0; i < chart->count; i++) {
        const struct hl_axis *axis = &chart->axes[i];
        point.at[i] = (float)axis->place_of[digit_of(axis, index)] / (float)(axis->size - 1);
    }
    return point;
}

void hl_chart_visit_neighbours(const hl_chart *chart, uint64_t index, void (*visit)(void *context, uint64_t index),
                               void *context) {
    for (const struct hl_axis *axis = chart->axes; !chart->listed && axis < chart->axes + chart->count; axis++) {
        uint32_t digit = digit_of(axis, index), place = axis->place_of[digit];
        uint64_t rest = index - digit * axis->stride;
        for (uint32_t step = 1; step<axis->size; step += axis->size> SHORT_AXIS ? step : 1) {
            if (step <= place) visit(context, rest + axis->value_at[place - step] * axis->stride);
            if (place + step < axis->size) visit(context, rest + axis->value_at[place + step] * axis->stride);
        }
    }
}
