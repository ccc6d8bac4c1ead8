// kernels/gemm.c in CUDA C, as haul lowers it for sm_80 in bf16: a ring of swizzled tiles that cp.async fills, with zeros past the
// edges; ldmatrix and mma.sync; and the result through shared memory. It includes no header, since one would multiply NVRTC's time.
// STAGES, THREADS, TILE_M, TILE_N and TILE_K are defined on the command line. Rows are whole multiples of 16 bytes.
typedef unsigned short bf16;
constexpr int WARPS_N = 2, WARPS_M = THREADS / 32 / WARPS_N, DOWN = TILE_M / WARPS_M / 16, ACROSS = TILE_N / WARPS_N / 8;
constexpr int A_BYTES = 2 * TILE_M * TILE_K, SLOT_BYTES = A_BYTES + 2 * TILE_K * TILE_N, GROUP_ROWS = 8;

template <int COLUMNS> __device__ __forceinline__ unsigned offset_of(int row, int column) {
    constexpr int ROW_BYTES = 2 * COLUMNS, SPAN = ROW_BYTES < 128 ? ROW_BYTES : 128;
    return row * ROW_BYTES + (2 * column ^ (row * SPAN / 128 * 16 & (SPAN - 1)));
}

template <int ROWS, int COLUMNS>
__device__ __forceinline__ void fetch(unsigned tile, const bf16 *from, int top, int left, int rows, int columns) {
#pragma unroll
    for (int first = 0; first < ROWS * COLUMNS; first += 8 * THREADS) {
        int at = first + 8 * threadIdx.x, row = at / COLUMNS, column = at % COLUMNS;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(tile + offset_of<COLUMNS>(row, column)),
                     "l"(from + (long long)(top + row) * columns + left + column),
                     "r"(top + row < rows && left + column < columns ? 16 : 0)
                     : "memory");
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) gemm(const bf16 *a, const bf16 *b, bf16 *c, int m, int n, int k) {
    extern __shared__ __align__(1024) char pool[];
    unsigned ring = (unsigned)__cvta_generic_to_shared(pool);
    int in_band = GROUP_ROWS * ((n + TILE_N - 1) / TILE_N), band = blockIdx.x / in_band * GROUP_ROWS, place = blockIdx.x % in_band;
    int height = min((m + TILE_M - 1) / TILE_M - band, GROUP_ROWS);
    int top = (band + place % height) * TILE_M, left = place / height * TILE_N;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, my_top = warp / WARPS_N * DOWN * 16, my_left = warp % WARPS_N * ACROSS * 8;
    auto fill = [&](int slot, int at) {
        fetch<TILE_M, TILE_K>(ring + slot * SLOT_BYTES, a, top, at, m, k);
        fetch<TILE_K, TILE_N>(ring + slot * SLOT_BYTES + A_BYTES, b, at, left, k, n);
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
#pragma unroll
    for (int slot = 0; slot < STAGES - 1; slot++) fill(slot, slot * TILE_K);

    float sums[DOWN][ACROSS][4] = {};
    int oldest = 0, newest = STAGES - 1;
#pragma unroll 1
    for (int at = 0; at < k; at += TILE_K) {
        asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
        __syncthreads();
        fill(newest, at + (STAGES - 1) * TILE_K);
        unsigned slot = ring + oldest * SLOT_BYTES;
#pragma unroll
        for (int depth = 0; depth < TILE_K; depth += 16) {
            unsigned x[DOWN][4], y[ACROSS / 2][4];
#pragma unroll
            for (int i = 0; i < DOWN; i++)
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(x[i][0]), "=r"(x[i][1]), "=r"(x[i][2]), "=r"(x[i][3])
                             : "r"(slot + offset_of<TILE_K>(my_top + 16 * i + lane % 16, depth + lane / 16 * 8)));
#pragma unroll
            for (int j = 0; j < ACROSS / 2; j++)
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(y[j][0]), "=r"(y[j][1]), "=r"(y[j][2]), "=r"(y[j][3])
                             : "r"(slot + A_BYTES + offset_of<TILE_N>(depth + lane % 16, my_left + 16 * j + lane / 16 * 8)));
#pragma unroll
            for (int i = 0; i < DOWN; i++)
#pragma unroll
                for (int j = 0; j < ACROSS; j++)
                    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                        "{%0, %1, %2, %3};"
                        : "+f"(sums[i][j][0]), "+f"(sums[i][j][1]), "+f"(sums[i][j][2]), "+f"(sums[i][j][3])
                        : "r"(x[i][0]), "r"(x[i][1]), "r"(x[i][2]), "r"(x[i][3]), "r"(y[j / 2][j % 2 * 2]),
                          "r"(y[j / 2][j % 2 * 2 + 1]));
        }
        newest = oldest;
        oldest = oldest == STAGES - 1 ? 0 : oldest + 1;
    }
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    __syncthreads();

#pragma unroll
    for (int i = 0; i < 2 * DOWN; i++)
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
            unsigned pair;
            asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(sums[i / 2][j][i % 2 * 2 + 1]), "f"(sums[i / 2][j][i % 2 * 2]));
            *(unsigned *)(pool + offset_of<TILE_N>(my_top + 8 * i + lane / 4, my_left + 8 * j + lane % 4 * 2)) = pair;
        }
    __syncthreads();
#pragma unroll
    for (int first = 0; first < TILE_M * TILE_N; first += 8 * THREADS) {
        int at = first + 8 * threadIdx.x, row = at / TILE_N, column = at % TILE_N;
        if (top + row < m && left + column < n)
            *(uint4 *)(c + (long long)(top + row) * n + left + column) = *(const uint4 *)(pool + offset_of<TILE_N>(row, column));
    }
}
