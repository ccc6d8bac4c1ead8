/* The trials that a search takes to come within 5% of the best time: one that learns, beside one at random. Every trial counts,
 * the failures too. Nothing is compiled or run, since the spaces have all their times already.
 *
 * One kind of space is a formula. The other is the cache files of Kernel Tuner that $HAUL_BENCH_SPACES lists, between colons. */
#include "frame/bench.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SEEDS = 100, CLOSE_PERCENT = 105, MOST_VALUES = 256, MOST_COMBINATIONS = 1 << 28 };
enum { EXCLUDED = 0, FAILS = -1 };

typedef struct space {
    bench_name name;
    struct axis {
        int64_t values[MOST_VALUES];
        uint32_t count;
    } axes[HAUL_MAX_TUNE_PARAMS];
    uint32_t count;
    size_t size;
    float *times; /* of each combination, or EXCLUDED or FAILS */
} space;

static uint32_t place_of(const struct axis *axis, int64_t value) {
    uint32_t at = 0;
    while (at < axis->count && axis->values[at] != value) at++;
    return at;
}

static float *time_of(const space *s, const int64_t *values) {
    size_t index = 0;
    for (uint32_t i = 0; i < s->count; i++) index = index * s->axes[i].count + place_of(&s->axes[i], values[i]);
    return &s->times[index];
}

static void make_room(space *s) {
    s->size = 1;
    for (uint32_t i = 0; i < s->count && s->size <= MOST_COMBINATIONS; i++) s->size *= s->axes[i].count;
    s->times = s->size <= MOST_COMBINATIONS ? calloc(s->size, sizeof *s->times) : NULL;
    if (!s->times) bench_fail("%s has too many combinations", s->name.text);
}

/* The search */

static int32_t allows(void *s, const haul_trial *trial) { return *time_of(s, haul_trial_get_info(trial)->values) != EXCLUDED; }

/* Asking and telling takes the same candidates as a run does. */
static int count_trials(space *s, haul_device *device, uint64_t seed, double close) {
    haul_tune_options options = {sizeof options, HAUL_TUNE_NO_RECORD, seed, .max_trials = UINT32_MAX};
    haul_tuner *tuner = NULL;
    BENCH_OK(haul_tuner_create("space", device, &options, &tuner, &diag));
    for (uint32_t i = 0; i < s->count; i++)
        haul_tuner_add_param(tuner, bench_name_of("axis_%u", i).text, s->axes[i].values, s->axes[i].count);
    haul_tuner_set_constraint(tuner, allows, s);
    int trials = 0;
    for (double ms = FAILS; ms == FAILS || ms > close; trials++) {
        haul_trial *trial = NULL;
        BENCH_OK(haul_tuner_ask(tuner, &trial, &diag));
        if (!trial) bench_fail("the search of %s ended without its best candidate", s->name.text);
        ms = *time_of(s, haul_trial_get_info(trial)->values);
        BENCH_OK(haul_tuner_tell(tuner, trial, ms, ms == FAILS ? "it fails" : NULL, &diag));
    }
    haul_tuner_destroy(tuner);
    return trials;
}

static int ascending(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

/* A random search takes (n + 1) / (k + 1) trials on average to meet one of k among n, so that side needs no seeds. */
static void compare(space *s) {
    double best = INFINITY, allowed = 0, failing = 0, close = 0, sum = 0;
    for (size_t i = 0; i < s->size; i++)
        if (s->times[i] > 0) best = fmin(best, s->times[i]);
    if (best == INFINITY) bench_fail("%s has no times", s->name.text);
    double goal = bench_is_smoke() ? 2 * best : best * CLOSE_PERCENT / 100;
    for (size_t i = 0; i < s->size; i++) {
        allowed += s->times[i] != EXCLUDED;
        failing += s->times[i] == FAILS;
        close += s->times[i] > 0 && s->times[i] <= goal;
    }
    haul_device *device = NULL;
    BENCH_OK(haul_device_open("cpu", &device, &diag));
    int trials[SEEDS], seeds = bench_is_smoke() ? 1 : SEEDS;
    double start = bench_thread_time();
    for (int seed = 0; seed < seeds; seed++) sum += trials[seed] = count_trials(s, device, (uint64_t)seed, goal);
    double seconds = bench_thread_time() - start, at_random = (allowed + 1) / (close + 1);
    qsort(trials, (size_t)seeds, sizeof *trials, ascending);
    bench_record(
        bench_name_of("tune.%s.trials_vs_random", s->name.text).text, at_random * seeds / sum,
        "%.1f trials over %d seeds (median %d, most %d), %.2f ms a choice; %.1f at random. Of %.0f candidates %.0f fail, "
        "and %.0f are close",
        sum / seeds, seeds, trials[seeds / 2], trials[seeds - 1], 1e3 * seconds / sum, at_random, allowed, failing, close);
    haul_device_destroy(device);
    free(s->times);
}

/* A formula: the cycles of a GEMM in halves on a chip like an A100. It has the cliffs of a real one, from whole waves of blocks
 * and from the blocks that fit a multiprocessor, and each candidate is also off by up to 5% for no reason that a search could
 * learn. */

enum { TILE_M, TILE_N, TILE_K, STAGES, WARPS, BAND, SPLIT };
enum { MULTIPROCESSORS = 108, SHARED_BYTES = 163 << 10, REGISTERS = 64 << 10, MOST_REGISTERS = 255, LATENCY = 700 };

static double gemm_cycles(const int64_t *v, double m, double n, double k) {
    double rows = (double)v[TILE_M], columns = (double)v[TILE_N], depth = (double)v[TILE_K], warps = (double)v[WARPS];
    double split = (double)v[SPLIT], sums = rows * columns, stage_bytes = 2 * (rows + columns) * depth;
    double shared = stage_bytes * (double)v[STAGES], registers = 48 + sums / (32 * warps);
    if (sums < 256 * warps) return EXCLUDED;
    if (shared > SHARED_BYTES || registers > MOST_REGISTERS || 32 * warps * registers > REGISTERS) return FAILS;
    double blocks = ceil(m / rows) * ceil(n / columns) * split;
    double fit = floor(fmin(fmin(SHARED_BYTES / shared, REGISTERS / (32 * warps * registers)), fmin(64 / warps, 32)));
    double resident = fmin(fit, ceil(blocks / MULTIPROCESSORS)), wave = fmin(resident * MULTIPROCESSORS, blocks);
    /* The blocks of a wave cover a patch of the result, and share its rows and columns in L2. */
    double tall = fmin((double)v[BAND], ceil(m / rows)), wide = fmin(ceil(wave / tall), ceil(n / columns));
    double products = resident * sums * depth / 1024 / fmin(resident * warps / 4, 1);
    double reads = resident * warps * 4 * sqrt(sums / warps) * depth / 128;
    double from_l2 = resident * stage_bytes / 40, from_memory = 2 * depth * (wave / wide * rows + wide * columns) / 1100;
    double busy = fmax(fmax(products, reads), fmax(from_l2, from_memory));
    double trip = fmax(busy, (busy / resident + LATENCY) / (double)v[STAGES]) + 60 / resident;
    double ends = LATENCY + resident * sums * (split > 1 ? 8 : 2) / 32;
    return ceil(blocks / wave) * (ceil(k / split / depth) * trip + ends);
}

static double roughness(uint64_t index) {
    for (int round = 0; round < 3; round++) index = (index ^ index >> 31) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return 0.95 + 0.1 * (double)(index >> 11) * 0x1p-53;
}

static void compare_on_gemm(int m, int n, int k) {
    space s = {bench_name_of("formula_%dx%dx%d", m, n, k),
               {[TILE_M] = {{16, 32, 48, 64, 96, 128, 192, 256}, 8},
                [TILE_N] = {{16, 32, 48, 64, 96, 128, 192, 256}, 8},
                [TILE_K] = {{16, 32, 64, 128}, 4},
                [STAGES] = {{1, 2, 3, 4, 5, 6}, 6},
                [WARPS] = {{1, 2, 4, 8, 16}, 5},
                [BAND] = {{1, 2, 4, 8, 16}, 5},
                [SPLIT] = {{1, 2, 4, 8}, 4}},
               .count = SPLIT + 1};
    make_room(&s);
    for (size_t index = 0; index < s.size; index++) {
        int64_t values[SPLIT + 1] = {0};
        for (size_t i = s.count, rest = index; i-- > 0; rest /= s.axes[i].count)
            values[i] = s.axes[i].values[rest % s.axes[i].count];
        double cycles = gemm_cycles(values, m, n, k);
        s.times[index] = (float)(cycles > 0 ? cycles * roughness(index) : cycles);
    }
    compare(&s);
}

/* Kernel Tuner's cache is JSON that ends in "cache": {"1,2,3": {..., "time": 0.25, ...}, ...}. A failure has a word for its time,
 * or in older files 1e20. */

/* Reads the entry that follows `at`, and gives its end, or NULL if there is none. A value that is a word becomes some number. */
static const char *read_entry(space *s, const char *at, int64_t *out_values, float *out_time) {
    const char *key = strchr(at, '"'), *end = key ? strchr(key, '}') : NULL;
    if (!end) return NULL;
    uint32_t count = 0;
    for (at = key; count == 0 || (*at == ',' && count < HAUL_MAX_TUNE_PARAMS); count++) {
        char *rest = NULL;
        uint64_t value = (uint64_t)strtoll(at + 1, &rest, 10);
        for (at = rest; at < end && *at != ',' && *at != '"'; at++) value = 257 * value + (unsigned char)*at;
        out_values[count] = (int64_t)value;
    }
    const char *field = memmem(at, (size_t)(end - at), "\"time\":", strlen("\"time\":"));
    if (*at != '"' || !field || (s->count && count != s->count)) bench_fail("%s has a bad entry: %.60s", s->name.text, key);
    double ms = strtod(field + strlen("\"time\":"), NULL);
    *out_time = ms > 0 && ms < 1e19 ? (float)ms : FAILS;
    s->count = count;
    return end;
}

static void add_values(space *s, const int64_t *values) {
    for (uint32_t i = 0; i < s->count; i++) {
        struct axis *axis = &s->axes[i];
        if (place_of(axis, values[i]) < axis->count) continue;
        if (axis->count == MOST_VALUES) bench_fail("%s has a parameter with over %d values", s->name.text, MOST_VALUES);
        uint32_t at = axis->count++;
        for (; at > 0 && axis->values[at - 1] > values[i]; at--) axis->values[at] = axis->values[at - 1];
        axis->values[at] = values[i];
    }
}

static void compare_on_file(const char *path) {
    char *text = NULL;
    FILE *file = fopen(path, "r");
    if (!file || getdelim(&text, &(size_t){0}, 0, file) < 0)
        bench_fail("cannot read %s: %s", path, file ? "it is empty" : strerror(errno));
    fclose(file);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *cache = strstr(text, "\"cache\":");
    if (!cache) bench_fail("%s is no cache file of Kernel Tuner; if it is compressed, unpack it", path);
    cache += strlen("\"cache\":");
    space s = {.name = bench_name_of("%.*s", (int)fmin((double)strcspn(name, "."), 60), name)};
    int64_t values[HAUL_MAX_TUNE_PARAMS] = {0};
    float ms = 0;
    for (const char *at = cache; (at = read_entry(&s, at, values, &ms));) add_values(&s, values);
    make_room(&s);
    for (const char *at = cache; (at = read_entry(&s, at, values, &ms));) *time_of(&s, values) = ms;
    free(text);
    compare(&s);
}

BENCHMARK(search) {
    compare_on_gemm(4096, 4096, 4096);
    compare_on_gemm(1000, 3000, 768);
    compare_on_gemm(48, 4096, 11008);
    const char *paths = getenv("HAUL_BENCH_SPACES");
    if (!paths || !*paths)
        bench_unmeasured("tune.FILE.trials_vs_random", "HAUL_BENCH_SPACES names no cache file of Kernel Tuner");
    char *list = strdup(paths ? paths : ""), *rest = list;
    for (const char *path; (path = strsep(&rest, ":"));)
        if (*path) compare_on_file(path);
    free(list);
}
