/* A call of a @haul.jit function beside torch.add. Both sides take turns in one Python process. */
#include "frame/python.h"

enum { ROUNDS = 101, SIDES = 3 };

BENCH_EMBED(call_script, "peers/call_peer.py");

BENCHMARK(call_python) {
    double ns[SIDES];
    if (!bench_python(call_script, "torch", bench_name_of("%d", bench_is_smoke() ? 1 : ROUNDS).text, ns, SIDES)) {
        bench_unmeasured("call.python.over_torch_add", "it needs PyTorch and the Python package, which ./dev test builds");
        return;
    }
    for (int i = 0; i < SIDES; i++) ns[i] *= 1e9;
    bench_record("call.python.over_torch_add", ns[0] / ns[2], "%.0f ns, and %.0f for torch.add", ns[0], ns[2]);
    bench_record("call.python.tuned_over_torch_add", ns[1] / ns[2], "%.0f ns with a tuning key", ns[1]);
}
