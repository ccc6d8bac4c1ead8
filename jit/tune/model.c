/* Two Gaussian processes: one of a candidate's speed, and one of whether it passes. A candidate's promise is its expected
 * improvement by the first, times the square of its chance by the second. They are apart because the best candidate is often the
 * largest that fits, and so lies next to failures.
 *
 * A process takes two candidates to be alike by their distance, to which each axis adds in two ways. Its slope counts how far
 * apart the values lie, which suits a tile's size. Its jump counts only that they differ, which suits a choice of method. Both
 * are fitted to the samples, by their likelihood.
 *
 * A trial that is awaited or has failed gives no speed. It still lowers the doubt round it, as if it had given just what was
 * expected, so that the next choices go elsewhere. */
#include "tune/model.h"

#include <math.h>
#include <string.h>

/* A process knows so many samples at most. Of more times, it takes the fastest and the newest. */
enum { MOST_KNOWN = 96, MOST_FASTEST = 64, MOST_BLIND = 32, MOST_POINTS = MOST_KNOWN + MOST_BLIND };
enum { LEAST_KNOWN = 3, MOST_SCALES = 2 * HAUL_MAX_TUNE_PARAMS + 1 };

/* The slopes and the jumps are sums over the axes. `spread` is the deviation of a scale's logarithm from its usual one's. */
static const double usual_slopes = 3, usual_jumps = 0.3, usual_noise = 0.01, spread = 1.2, least_chance = 0.01;

typedef struct process {
    uint32_t axes;
    uint32_t known, count; /* the points that have values come first */
    const hl_point *points[MOST_POINTS];
    double values[MOST_KNOWN];
    double scales[MOST_SCALES]; /* each axis's slope and jump, and then the noise */
    uint32_t fitted_at;         /* the count of lessons when they were fitted */

    double factor[MOST_POINTS][MOST_POINTS]; /* Cholesky's, of the points' likenesses */
    double weights[MOST_KNOWN];
    double mean, variance;
} process;

struct hl_model {
    process speed, passing;
    const hl_sample *fastest[MOST_KNOWN];
    uint32_t fastest_count;
    bool has_failures;
};

/* A process */

static double usual_scale(const process *p, uint32_t index) {
    return index == 2 * p->axes ? usual_noise : (index % 2 ? usual_jumps : usual_slopes) / p->axes;
}

static double likeness(const process *p, const hl_point *a, const hl_point *b) {
    double distance = 0;
    for (uint32_t i = 0; i < p->axes; i++) {
        double apart = fabs((double)a->at[i] - b->at[i]);
        distance += p->scales[2 * i] * apart + (apart > 0 ? p->scales[2 * i + 1] : 0);
    }
    return exp(-distance);
}

static double dot(const double *a, const double *b, uint32_t count) {
    double even = 0, odd = count % 2 ? a[count - 1] * b[count - 1] : 0;
    for (uint32_t i = 0; i + 1 < count; i += 2) {
        even += a[i] * b[i];
        odd += a[i + 1] * b[i + 1];
    }
    return even + odd;
}

/* Solves with the first rows of the factor, in place. */
static void solve(const process *p, double *vector, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) vector[i] = (vector[i] - dot(p->factor[i], vector, i)) / p->factor[i][i];
}

/* Factors the first `count` points, and finds the mean and the variance. Returns the log of the values' likelihood. */
static double condition(process *p, uint32_t count) {
    double noise = p->scales[2 * p->axes], likelihood = 0, ones[MOST_KNOWN] = {0}, *rest = p->weights;
    for (uint32_t i = 0; i < count; i++) {
        double *row = p->factor[i];
        for (uint32_t j = 0; j < i; j++) row[j] = likeness(p, p->points[i], p->points[j]);
        solve(p, row, i);
        row[i] = sqrt(fmax(1 + noise - dot(row, row, i), noise));
    }
    for (uint32_t i = 0; i < p->known; i++) {
        ones[i] = 1;
        rest[i] = p->values[i];
        likelihood -= log(p->factor[i][i]);
    }
    solve(p, ones, p->known);
    solve(p, rest, p->known);
    p->mean = dot(ones, rest, p->known) / dot(ones, ones, p->known);
    for (uint32_t i = 0; i < p->known; i++) rest[i] -= p->mean * ones[i];
    p->variance = fmax(dot(rest, rest, p->known) / p->known, 1e-12);
    for (uint32_t i = p->known; i-- > 0;) {
        rest[i] /= p->factor[i][i];
        for (uint32_t j = 0; j < i; j++) rest[j] -= p->factor[i][j] * rest[i];
    }
    return likelihood - 0.5 * p->known * log(p->variance);
}

/* A few samples cannot settle many scales, so each is also drawn to its usual size. */
static double merit(process *p) {
    double sum = condition(p, p->known);
    for (uint32_t i = 0; i <= 2 * p->axes; i++) {
        double off = log(p->scales[i] / usual_scale(p, i)) / spread;
        sum -= 0.5 * off * off;
    }
    return sum;
}

/* Doubles or halves each scale while that helps. */
static void fit_scales(process *p) {
    double best = merit(p);
    for (uint32_t i = 0; i <= 2 * p->axes; i++) {
        double kept = p->scales[i], before = kept;
        for (int way = 0; way < 2 && kept == before; way++) {
            for (;;) {
                p->scales[i] = way ? kept / 2 : kept * 2;
                double tried = merit(p);
                if (!(tried > best)) break;
                best = tried;
                kept = p->scales[i];
            }
        }
        p->scales[i] = kept;
    }
}

/* The scales are fitted again once the lessons have grown by a quarter. */
static void fit(process *p, uint32_t lessons) {
    if (4 * lessons >= 5 * p->fitted_at + 4) {
        fit_scales(p);
        p->fitted_at = lessons;
    }
    (void)condition(p, p->count);
}

static double expect(const process *p, const hl_point *point, double *out_likenesses) {
    for (uint32_t i = 0; i < p->count; i++) out_likenesses[i] = likeness(p, point, p->points[i]);
    return p->mean + dot(p->weights, out_likenesses, p->known);
}

/* The model */

hl_model *hl_model_create(uint32_t axes) {
    hl_model *model = hl_malloc(sizeof *model);
    if (!model) return NULL;
    model->speed.axes = model->passing.axes = axes;
    for (uint32_t i = 0; i <= 2 * axes; i++) model->speed.scales[i] = model->passing.scales[i] = usual_scale(&model->speed, i);
    return model;
}

static void rank_fastest(hl_model *model, const hl_sample *sample) {
    uint32_t at = model->fastest_count;
    model->fastest_count += at < MOST_FASTEST;
    for (; at > 0 && sample->lesson.ms < model->fastest[at - 1]->lesson.ms; at--) model->fastest[at] = model->fastest[at - 1];
    model->fastest[at] = sample;
}

static bool is_among_fastest(const hl_model *model, const hl_sample *sample) {
    const hl_sample *last = model->fastest[model->fastest_count - 1];
    return sample->lesson.ms < last->lesson.ms || (sample->lesson.ms == last->lesson.ms && sample <= last);
}

static void add_known(process *p, const hl_sample *sample, double value) {
    p->points[p->known] = &sample->point;
    p->values[p->known] = value;
    p->count = ++p->known;
}

/* The fastest has the speed 1. Speeds, unlike times, make little of how slow the slow ones are. */
static double speed_of(const hl_model *model, const hl_sample *sample) {
    double least = model->fastest[0]->lesson.ms;
    return sample->lesson.ms > least ? least / sample->lesson.ms : 1;
}

bool hl_model_fit(hl_model *model, const hl_sample *samples, uint32_t count) {
    process *speed = &model->speed, *passing = &model->passing;
    uint32_t timed = 0, settled = 0;
    speed->known = passing->known = model->fastest_count = 0;
    model->has_failures = false;
    for (const hl_sample *sample = samples; sample < samples + count; sample++) {
        if (sample->lesson.kind == HL_TIMED) rank_fastest(model, sample);
        timed += sample->lesson.kind == HL_TIMED;
        settled += sample->lesson.kind != HL_AWAITED;
    }
    if (timed < LEAST_KNOWN) return false;
    for (uint32_t i = 0; i < model->fastest_count; i++) add_known(speed, model->fastest[i], speed_of(model, model->fastest[i]));
    for (uint32_t i = count; i-- > 0;) {
        const hl_sample *sample = &samples[i];
        if (sample->lesson.kind == HL_TIMED && speed->known < MOST_KNOWN && !is_among_fastest(model, sample))
            add_known(speed, sample, speed_of(model, sample));
        if (sample->lesson.kind == HL_AWAITED || passing->known == MOST_KNOWN) continue;
        add_known(passing, sample, sample->lesson.kind != HL_FAILED);
        model->has_failures |= sample->lesson.kind == HL_FAILED;
    }
    for (uint32_t i = count; i-- > 0 && speed->count < MOST_POINTS;)
        if (samples[i].lesson.kind != HL_TIMED) speed->points[speed->count++] = &samples[i].point;
    fit(speed, timed);
    if (model->has_failures) fit(passing, settled);
    return true;
}

const hl_sample *hl_model_fastest(const hl_model *model, uint32_t rank) {
    return rank < model->fastest_count ? model->fastest[rank] : NULL;
}

/* The mean of what a normal variable has above 0. */
static double improvement(double mean, double variance) {
    double deviation = sqrt(fmax(variance, 1e-18)), z = mean / deviation;
    return mean * 0.5 * erfc(-z / sqrt(2)) + deviation * exp(-0.5 * z * z) / sqrt(2 * M_PI);
}

/* The doubt takes the longest to work out, so a candidate goes first through a bound on it, from its nearest point alone. */
double hl_model_promise(const hl_model *model, const hl_point *point, double to_beat) {
    const process *speed = &model->speed;
    double likenesses[MOST_POINTS] = {0}, gain = expect(speed, point, likenesses) - 1, nearest = 0;
    for (uint32_t i = 0; i < speed->count; i++)
        if (likenesses[i] > nearest) nearest = likenesses[i];
    double bound = improvement(gain, speed->variance * (1 - nearest * nearest / (1 + speed->scales[2 * speed->axes])));
    if (bound <= to_beat) return bound;
    solve(speed, likenesses, speed->count);
    double promise = improvement(gain, speed->variance * (1 - dot(likenesses, likenesses, speed->count)));
    if (promise <= to_beat || !model->has_failures) return promise;
    double chance = fmin(fmax(expect(&model->passing, point, likenesses), least_chance), 1);
    return promise * chance * chance;
}
