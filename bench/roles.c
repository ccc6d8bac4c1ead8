/* Blackwell's steady loops, role by role, beside those of Triton with warp_specialize and the same tiles and stages. */
#include "frame/listing.h"
#include "frame/triton.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A role's loop is the shortest for each of its `marker`, and has `each` of those in a trip; 0 if it is never unrolled. */
typedef struct role {
    const char *name, *marker;
    int each;
} role;

enum { MOST_ROLES = 3 };

typedef struct match {
    const char *kernel, *settings;
    const char *for_triton; /* its warps are those of its default role */
    role roles[MOST_ROLES];
} match;

static const char target[] = "sm_100", exponential[] = "MUFU.EX2";

/* Triton 3.9 compiles this attention with roles only for four warps, and without the causal mask, which no steady loop has. */
static const match matches[] = {
    {"gemm",
     "dtype=bf16 m=4096 n=4096 k=4096 blocks=0 cluster=1 tile_m=128 tile_n=256 tile_k=64 stages=4 threads=256",
     "roles=1 threads=128",
     {{"producer", "UTMALDG", 0}, {"issuer", "UTCHMMA", 4}}},
    {"attention",
     "dtype=bf16 d=128 causal=0 stages=2 m=128 n=128 threads=128",
     "roles=1",
     {{"producer", "UTMALDG", 0}, {"issuer", "UTCHMMA", 16}, {"softmax", exponential, 129}}},
};

/* The instructions of one warp in a trip, or 0 if there is no such loop. */
static double length_of(const char *listing, const role *r) {
    char *loop = find_steady_loop(listing, r->marker, "", NULL);
    double trips = loop && r->each ? (double)occurrences(loop, r->marker) / r->each : 1;
    double length = loop ? occurrences(loop, "\n") / trips : 0;
    free(loop);
    return length;
}

/* haul rescales the sums in a branch of the softmax's loop, and Triton in a role of its own. Both count here. */
static double length_with_rescaling(const char *listing, const role *r) {
    char *apart = r->marker == exponential ? find_steady_loop(listing, "FMUL", "STTM", NULL) : NULL;
    double more = apart && occurrences(apart, exponential) < r->each ? occurrences(apart, "\n") : 0;
    free(apart);
    return length_of(listing, r) + more;
}

static char *sass_of(blob ptx) {
    char *listing = sass_of_ptx(ptx);
    free(ptx.data);
    return listing;
}

static void compare(const match *m, bool has_triton) {
    ref_problem problem = bench_problem(m->kernel, m->settings);
    char *ours = sass_of(bench_code(&problem, target, HAUL_OUTPUT_ASM));
    char *theirs = ours && has_triton ? sass_of(triton_compile(&problem, target, m->for_triton).assembly) : NULL;
    for (const role *r = m->roles; r < m->roles + MOST_ROLES && r->name; r++) {
        bench_name figure = bench_name_of("compile.%s.%s.%s_loop_vs_triton", m->kernel, target, r->name);
        if (!theirs) {
            bench_unmeasured(figure.text, "%s",
                             ours ? triton_absence : "ptxas and nvdisasm must be on PATH or in the CUDA toolkit");
            continue;
        }
        double own = length_with_rescaling(ours, r), other = length_with_rescaling(theirs, r);
        if (!own || !other) bench_fail("%s has no loop with %s in it", own ? triton_name() : "haul", r->marker);
        bench_record(figure.text, other / own, "instructions of a warp in a trip: haul %g, %s %g", own, triton_name(), other);
    }
    free(ours);
    free(theirs);
}

BENCHMARK(roles) {
    bool has_triton = triton_open("HAUL_BENCH_LOOPS_PYTHON");
    for (int i = 0; i < (bench_is_smoke() ? 1 : COUNT_OF(matches)); i++) compare(&matches[i], has_triton);
}
