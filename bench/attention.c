/* Attention, its backward pass and decode, beside cuDNN, PyTorch and Triton.
 *
 * A first run times each candidate's settings, and only chooses. The figures come from a second run, of the winner loaded
 * afresh, so that the luck which helped it win is not in them. The peers choose their configurations in the same way. */
#include "frame/triton.h"

#include <math.h>
#include <stdlib.h>

enum { CHOOSING_ROUNDS = 3, ROUNDS = 11, MOST_CANDIDATES = 10 };
enum { K = 1, V = 2 }; /* among the arguments of all three */

#define LONG "batch=1 heads=16 kv_heads=16 rows=16384 keys=16384 "
#define SHORT "batch=1 heads=2 kv_heads=1 rows=140 keys=270 "
#define FORWARD_CANDIDATES                                                                     \
    {"",      "stages=3",          "n=64 stages=3", "n=64 stages=4", "m=192 n=64 threads=384", \
     "m=128", "m=128 threads=128", "together=1",    "together=16"}

static const struct match {
    const char *name, *kernel;
    const char *sizes, *small_sizes;         /* the host reference judges each candidate at the small ones */
    double products;                         /* of rows x keys x d for each head; 0 if memory bounds it */
    const char *aim;                         /* in TFLOP/s or as a part of a copy's bandwidth; NULL for none */
    const char *candidates[MOST_CANDIDATES]; /* the first is the defaults */
} matches[] = {{"attention", "attention", LONG, SHORT, 2, "660 on an H100 or H200, and 1400 on a B200", FORWARD_CANDIDATES},
               {"attention_causal", "attention", LONG "causal=1", SHORT "causal=1", 1, NULL, FORWARD_CANDIDATES},
               {"attention_backward",
                "attention_backward",
                LONG,
                SHORT,
                5,
                "500 on an H100 or H200",
                {"", "stages=3", "m=32", "m=32 stages=4", "n=64 threads=128"}},
               {"decode",
                "decode",
                "batch=16 heads=32 kv_heads=8 most=256 pages=4096 full=1",
                "batch=3 heads=8 most=3",
                0,
                "0.92 on an H100 or H200",
                {"", "splits=1 stages=6", "splits=2", "splits=8", "splits=16", "splits=3 stages=2", "splits=6 stages=2",
                 "splits=3 n=32 stages=4", "splits=8 n=32 stages=2 threads=64"}}};

static bool is_full_size(void) { return bench_gpu_is_real() && !bench_is_smoke(); }

static ref_problem problem_of(const struct match *m, const char *sizes, const char *candidate) {
    ref_problem problem = bench_problem(m->kernel, "dtype=bf16 d=128");
    bench_define(&problem, sizes);
    bench_define(&problem, candidate);
    return problem;
}

static bool fits(haul_device *device, const ref_problem *problem) {
    haul_program *program = NULL;
    haul_diag *diag = NULL;
    haul_status status = ref_compile(problem, haul_device_get_info(device)->target, NULL, &program, &diag);
    if (status && status != HAUL_ERROR_DOES_NOT_FIT && status != HAUL_ERROR_UNSUPPORTED) bench_fail("%s", haul_diag_text(diag));
    haul_diag_destroy(diag);
    haul_program_destroy(program);
    return status == HAUL_OK;
}

/* The host would take hours over the backward pass's o and lse, so it gets its other inputs as they would be for the forward
 * pass, which the device then runs. The two kernels' arguments and sizes begin alike. */
static ref_problem forward_of(const ref_problem *problem) {
    ref_problem forward = ref_problem_usual(&ref_attention), backward = *problem;
    static const char *const sizes[] = {"batch", "heads", "kv_heads", "rows", "keys", "d", "causal"};
    forward.dtype = problem->dtype;
    for (int i = 0; i < COUNT_OF(sizes); i++) *ref_value(&forward, sizes[i]) = *ref_value(&backward, sizes[i]);
    return forward;
}

/* Random inputs on the host. Free each. */
static void invent(const ref_problem *problem, void **out_arrays) {
    ref_kernel kernel = *problem->kernel;
    ref_problem cheap = *problem;
    if (problem->kernel == &ref_attention_backward) kernel.arrange = ref_attention.arrange;
    cheap.kernel = &kernel;
    for (uint32_t i = 0; kernel.arguments[i].access == HAUL_READ; i++) {
        int64_t shape[HAUL_MAX_RANK];
        out_arrays[i] = calloc((size_t)ref_shape(problem, i, shape), haul_type_size(ref_type(problem, i)));
        if (!out_arrays[i]) bench_fail("out of memory");
    }
    ref_invent(&cheap, out_arrays, 1);
}

static bench_kernel load(haul_device *device, const ref_problem *problem, void *const *inputs) {
    bench_kernel loaded = bench_kernel_prepare(device, problem);
    for (int i = 0; inputs[i]; i++)
        BENCH_OK(haul_memory_upload(device, loaded.addresses[i], inputs[i], loaded.bytes[i], NULL, &diag));
    if (problem->kernel != &ref_attention_backward) return loaded;
    ref_problem forward = forward_of(problem);
    bench_kernel first = bench_kernel_prepare(device, &forward);
    ref_bind(&forward, first.launches[0], loaded.addresses);
    bench_kernel_queue(&first);
    BENCH_OK(haul_device_synchronize(device, &diag));
    bench_kernel_release(&first);
    return loaded;
}

static void queue_haul(void *context) { bench_kernel_queue(context); }

/* It reads and writes as many bytes as decode reads. */
static void queue_copy(void *context) {
    const bench_kernel *k = context;
    BENCH_OK(haul_memory_copy(k->device, k->addresses[V], k->addresses[K], k->bytes[K], NULL, &diag));
}

static double time_haul(void *context) { return bench_device_time(((bench_kernel *)context)->device, queue_haul, context); }
static double time_copy(void *context) { return bench_device_time(((bench_kernel *)context)->device, queue_copy, context); }

typedef struct peer {
    const char *name;
    const ref_problem *problem;
} peer;

static double time_peer(void *context) {
    const peer *p = context;
    return triton_device_time(p->problem, bench_name_of("peer=%s", p->name).text);
}

/* NULL if none fits. */
static const char *choose(haul_device *device, const struct match *m, const char *sizes, void *const *inputs) {
    const char *best = NULL;
    double least = INFINITY;
    for (int i = 0; m->candidates[i] && (i == 0 || !bench_is_smoke()); i++) {
        ref_problem problem = problem_of(m, sizes, m->candidates[i]);
        ref_problem small = bench_is_smoke() ? problem : problem_of(m, m->small_sizes, m->candidates[i]);
        if (!fits(device, &problem)) continue;
        bench_kernel loaded = bench_kernel_load(device, &small);
        bench_kernel_release(&loaded);
        loaded = load(device, &problem, inputs);
        bench_side side = {"haul", time_haul, &loaded, 0};
        bench_interleave(&side, 1, is_full_size() ? CHOOSING_ROUNDS : 1);
        if (side.median < least) least = side.median, best = m->candidates[i];
        bench_kernel_release(&loaded);
    }
    return best;
}

static bench_name headline_of(const struct match *m) {
    return bench_name_of("gpu.%s.%s", m->name, m->products > 0 ? "tflops" : "vs_memcpy");
}

static void report(haul_device *device, const struct match *m, ref_problem *problem, const char *settings, void *const *inputs,
                   bool has_python) {
    bench_kernel loaded = load(device, problem, inputs);
    peer peers[] = {{"cudnn", problem}, {"pytorch", problem}, {"triton", problem}};
    bench_side sides[2 + COUNT_OF(peers)] = {{"haul", time_haul, &loaded, 0}, {"memcpy", time_copy, &loaded, 0}};
    int first_peer = m->products > 0 ? 1 : 2, count = first_peer;
    for (peer *p = peers; p < peers + COUNT_OF(peers); p++) {
        if (has_python && time_peer(p) >= 0) sides[count++] = (bench_side){p->name, time_peer, p, 0};
        else
            bench_unmeasured(bench_name_of("gpu.%s.vs_%s", m->name, p->name).text,
                             "it needs hardware that this peer supports, and Triton and PyTorch in $HAUL_BENCH_PYTHON");
    }
    bench_interleave(sides, count, is_full_size() ? ROUNDS : 1);

    double figure = m->products > 0 ? 2e-12 * m->products / sides[0].median : sides[1].median / sides[0].median;
    static const char *const factors[] = {"batch", "heads", "rows", "keys", "d"};
    for (int i = 0; m->products > 0 && i < COUNT_OF(factors); i++) figure *= (double)*ref_value(problem, factors[i]);
    bench_record(headline_of(m).text, figure, "%.4g ms with %s%s", 1e3 * sides[0].median, *settings ? settings : "the defaults",
                 m->aim ? bench_name_of("; the aim is %s", m->aim).text : "");
    for (int i = first_peer; i < count; i++)
        bench_compare(bench_name_of("gpu.%s.vs_%s", m->name, sides[i].name).text, &sides[0], &sides[i]);
    bench_kernel_release(&loaded);
}

static void measure(haul_device *device, const struct match *m, bool has_python) {
    const char *sizes = is_full_size() ? m->sizes : m->products > 0 ? "heads=1 kv_heads=1 rows=9 keys=9" : "batch=1 most=1";
    ref_problem problem = problem_of(m, sizes, "");
    void *inputs[REF_MAX_ARGUMENTS] = {0};
    invent(&problem, inputs);
    const char *settings = choose(device, m, sizes, inputs);
    if (settings) {
        bench_define(&problem, settings);
        report(device, m, &problem, settings, inputs, has_python);
    } else {
        bench_unmeasured(headline_of(m).text, "the GPU cannot run it in bf16");
    }
    for (int i = 0; i < REF_MAX_ARGUMENTS; i++) free(inputs[i]);
}

BENCHMARK(attention) {
    haul_device *device = bench_open_gpu();
    bool has_python = device && is_full_size() && triton_open(NULL);
    for (const struct match *m = matches; m < matches + COUNT_OF(matches); m++) {
        if (!device) bench_unmeasured(headline_of(m).text, "there is no GPU");
        else if (m->aim || !bench_is_smoke()) measure(device, m, has_python);
    }
    haul_device_destroy(device);
}
