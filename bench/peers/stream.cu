// kernels/stream.c in CUDA C, statement for statement, with the waits counted by hand. It includes no header, since one would
// multiply NVRTC's time. STAGES, THREADS and TILES are defined on the command line. Its loops stay rolled, as
// haul's do, which also spares NVRTC work; FREE_TO_UNROLL leaves them to the compiler.
#ifdef FREE_TO_UNROLL
#define ROLLED
#else
#define ROLLED _Pragma("unroll 1")
#endif

constexpr int LANES = 4, TILE = THREADS * LANES, SPAN = TILES * TILE;

template <bool whole> __device__ __forceinline__ void fetch(float *to, const float *x, int at, int length) {
    unsigned address = (unsigned)__cvta_generic_to_shared(to);
    if (whole) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(x + at) : "memory");
    } else {
        int bytes = 4 * min(max(length - at, 0), LANES);
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(x + at), "r"(bytes) : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <bool whole>
__device__ __forceinline__ void turn(float (*ring)[TILE], int &oldest, const float *x, float *y, int length, int begin, int end) {
    int mine = threadIdx.x * LANES;
    ROLLED for (int start = begin; start < end; start += TILE) {
        int at = start + mine, rest = length - at;
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 1) : "memory");
        if (whole || rest >= LANES) {
            *(float4 *)(y + at) = *(const float4 *)&ring[oldest][mine];
        } else {
            ROLLED for (int i = 0; i < rest; i++) y[at + i] = ring[oldest][mine + i];
        }
        fetch<whole>(&ring[oldest][mine], x, at + STAGES * TILE, length);
        oldest = oldest == STAGES - 1 ? 0 : oldest + 1;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) stream(const float *x, long long n, float *y) {
    __shared__ __align__(16) float ring[STAGES][TILE];
    long long first = (long long)blockIdx.x * SPAN;
    int length = (int)min(n - first, (long long)SPAN), mine = threadIdx.x * LANES, oldest = 0;
    x += first;
    y += first;
#pragma unroll
    for (int s = 0; s < STAGES; s++) fetch<false>(&ring[s][mine], x, mine + s * TILE, length);
    int edge = max(length / TILE - STAGES, 0) * TILE;
    turn<true>(ring, oldest, x, y, length, 0, edge);
    turn<false>(ring, oldest, x, y, length, edge, length);
    asm volatile("cp.async.wait_group 0;" ::: "memory");
}
