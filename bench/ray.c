/* The part of a search's trials that two Ray nodes give as one process does, though one of the nodes is killed. */
#include "frame/python.h"

enum { SAME, TRIALS, LOST, NUMBERS };

BENCH_EMBED(ray_script, "peers/ray_peer.py");

BENCHMARK(ray) {
    static const char figure[] = "tune.ray.same_trials";
    double n[NUMBERS];
    if (bench_is_smoke()) bench_unmeasured(figure, "a smoke run starts no cluster; the test python_ray does");
    else if (!bench_python(ray_script, "ray", "", n, NUMBERS))
        bench_unmeasured(figure, "it needs Ray and the Python package, which ./dev test builds");
    else if (n[LOST] != 1) bench_fail("the search lost %.0f stations, and one node was killed", n[LOST]);
    else
        bench_record(figure, n[SAME] / n[TRIALS], "%.0f of %.0f trials on the CPU device, with one of two nodes killed after ten",
                     n[SAME], n[TRIALS]);
}
