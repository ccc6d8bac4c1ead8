/* The time from a new Python process's start to its first compiled kernel, beside NVRTC's. */
#include "frame/python.h"

enum { ROUNDS = 15, SIDES = 3 };

BENCH_EMBED(start_script, "peers/start_peer.py");

BENCHMARK(start_python) {
    double s[SIDES];
    if (!bench_python(start_script, "ctypes", bench_name_of("%d", bench_is_smoke() ? 1 : ROUNDS).text, s, SIDES) || s[2] <= 0) {
        bench_unmeasured("start.python.text_vs_nvrtc", "it needs libnvrtc, and the Python package, which ./dev test builds");
        return;
    }
    bench_record("start.python.text_vs_nvrtc", s[2] / s[0], "haul %.3g ms, NVRTC %.3g ms", 1e3 * s[0], 1e3 * s[2]);
    bench_record("start.python.jit_vs_nvrtc", s[2] / s[1], "haul %.3g ms", 1e3 * s[1]);
}
