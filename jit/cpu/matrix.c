/* The matrix instructions of one warp: ldmatrix, stmatrix, mma.sync, MFMA and WMMA. Each gathers its lanes' fragments into plain
 * matrices. docs/matrix.md has the layouts. */
#include "cpu/matrix.h"

#include "cpu/findings.h"

#include <math.h>
#include <string.h>

enum { WARP = 32, SIDE = 16, ROW_ELEMENTS = 8, ROW_BYTES = 16 };
enum {
    EIGHT_ROWS = 1 << 18,
    SIGNS = 1 << 19,     /* a word before each operand says whether it is signed */
    MODIFIERS = 1 << 20, /* such a word would negate it */
    MODIFIES_SUMS = 1 << 21,
    MIRRORED = 1 << 22,    /* RDNA3: both halves of the wave hold all of each operand, and take the sums' rows in turn */
    LARGE = 1 << 23,       /* the side is 32, and the halves of the wave take the sums' rows in fours */
    SCALED = 1 << 24,      /* the formats and scales follow the sums, and a lane's elements are two runs of 16 */
    FINE_SCALES = 1 << 25, /* an f8e4m3 for each 16 */
    LARGE_SIDE = 32
};

/* NVIDIA. Four lanes share a row of each matrix of 8 rows, with a register each, and the matrices go down before they go across.
 */

static uint32_t run_of(const hl_product *x) { return (uint32_t)hl_max(4 / haul_type_size(hl_operand_type(x, 0)), 1); }

void hl_gather_nvidia_left(const hl_product *x, const hl_warp *w, uint32_t first) {
    uint32_t run = run_of(x), down = x->rows / 8;
    for (uint32_t lane = 0; lane < WARP; lane++)
        for (uint32_t i = 0; i < x->rows * x->depth / WARP / run; i++)
            hl_widen_elements(x, 0, (lane / 4 + i % down * 8) * x->depth + (lane % 4 + i / down * 4) * run, 1,
                              &hl_frame_of(w, lane)[first + i], run);
}

static inline void move_cell(void *in_matrix, void *in_frame, size_t size, bool gathers) {
    memcpy(gathers ? in_matrix : in_frame, gathers ? in_frame : in_matrix, size);
}

/* A lane has two neighbours in every 8 columns of its row, and in those of the row 8 below. Callers give `size` as a constant. */
static inline __attribute__((always_inline)) void move_nvidia_sums(const hl_product *x, const hl_warp *w, uint32_t first,
                                                                   size_t size, bool gathers) {
    size_t row_bytes = x->columns * size, below = x->rows / 8;
    for (uint32_t lane = 0; lane < WARP; lane++) {
        uint64_t *own = hl_frame_of(w, lane) + first;
        char *top = (char *)x->sums + lane / 4 * row_bytes + (size_t)(lane % 4) * 2 * size;
        for (char *end = top + row_bytes; top < end; top += 8 * size)
            for (size_t half = 0; half < below; half++, own += 2) {
                move_cell(top + half * 8 * row_bytes, own, size, gathers);
                move_cell(top + half * 8 * row_bytes + size, own + 1, size, gathers);
            }
    }
}

void hl_multiply_nvidia(const hl_product *x, const hl_warp *w, const hl_point *p, uint32_t first) {
    bool is_wide = hl_cell_size(x) == sizeof(double);
    if (is_wide) move_nvidia_sums(x, w, first, sizeof(double), true);
    else move_nvidia_sums(x, w, first, sizeof(float), true);
    hl_multiply(x, w->threads->run->target);
    if (is_wide) move_nvidia_sums(x, w, p->results, sizeof(double), false);
    else move_nvidia_sums(x, w, p->results, sizeof(float), false);
}

bool hl_has_every_lane(hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint32_t size = w->block->cluster->run->warp_size;
    if (hl_count_of(lanes) == size) return true;
    /* Lanes that went another way have been reported. */
    if (lanes != w->all) return false;
    hl_fault fault = {
        .kind = HAUL_FINDING_DIVERGENCE, .at = hl_side_of(w->threads, p), .mend = "make the block a whole number of warps"};
    hl_report(w->block->cluster, &fault, "this %s needs %u lanes, and the block's last warp has %u", p->name, size,
              hl_count_of(lanes));
    return false;
}

/* Chips after Ada multiply 8-bit floats here with full sums. */
static void mma_sync(hl_warp *w, const hl_point *p, uint64_t lanes) {
    if (!hl_has_every_lane(w, p, lanes)) return;
    double left[SIDE * SIDE], right[SIDE * 8], sums[SIDE * 8];
    hl_product x = {p->model->detail, p->model->detail & EIGHT_ROWS ? 8 : SIDE, p->number, 8, left, right, sums, {0}};
    if (w->block->cluster->run->target->unit != HL_ADA) x.detail &= ~(uint32_t)HL_COARSE_SUMS;
    uint32_t run = run_of(&x), right_words = x.depth / 4 / run, left_words = right_words * x.rows / 8;
    hl_gather_nvidia_left(&x, w, 0);
    for (uint32_t lane = 0; lane < WARP; lane++)
        for (uint32_t i = 0; i < right_words; i++)
            hl_widen_elements(&x, 1, (lane % 4 + i * 4) * run * x.columns + lane / 4, x.columns,
                              &hl_frame_of(w, lane)[left_words + i], run);
    hl_multiply_nvidia(&x, w, p, left_words + right_words);
}

float hl_narrow_float(haul_type type, uint64_t word, uint32_t i) {
    static const float sizes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    if (type != HAUL_F4E2M1X2) return hl_byte_values(type)[word >> 8 * i & UINT8_MAX];
    return word >> 4 * i & 8 ? -sizes[word >> 4 * i & 7] : sizes[word >> 4 * i & 7];
}

/* mma.sync with block scales. After the sums, each operand has a word of scales, the first byte in it, and which of a row's four
 * lanes gives it. For the left operand that names two lanes, of which the second has the lower rows'. An f8e4m3 scale goes into
 * its numbers, which is exact, and one with a sign has no meaning. */
static void mma_sync_scaled(hl_warp *w, const hl_point *p, uint64_t lanes) {
    enum { MOST_DEPTH = 64, RIGHT_WORD = 4, SUMS_WORD = 6, SCALES_WORD = 10, SIGN = 0x80 };
    if (!hl_has_every_lane(w, p, lanes)) return;
    float numbers[2][SIDE * MOST_DEPTH], sums[SIDE * 8];
    uint8_t scales[2][SIDE * 2];
    bool is_fine = p->model->detail & FINE_SCALES;
    hl_product x = {p->model->detail, SIDE, p->number, 8, numbers[0], numbers[1], sums, {0}};
    uint32_t run = x.depth / 8, span = is_fine ? 16 : 32;
    for (uint32_t side = 0; side < 2; side++) {
        const uint64_t *selectors = hl_frame_of(w, 0) + SCALES_WORD + (size_t)3 * side + 1;
        if (!is_fine) x.scales[side] = scales[side];
        for (uint32_t line = 0; line < (side ? 8 : SIDE); line++) {
            uint32_t quad = line % 8 * 4, holder = side ? selectors[1] & 3 : (selectors[1] & 1) * 2 + line / 8;
            uint64_t own = hl_frame_of(w, quad + holder)[SCALES_WORD + 3 * side] >> 8 * (selectors[0] & 3);
            for (uint32_t k = 0; k < x.depth; k++) {
                uint32_t word = side ? RIGHT_WORD + k / (4 * run) : k / (4 * run) * 2 + line / 8;
                float number = hl_narrow_float(hl_operand_type(&x, side), hl_frame_of(w, quad + k / run % 4)[word], k % run);
                uint8_t scale = (uint8_t)(own >> 8 * (k / span));
                if (is_fine) number *= scale & SIGN ? NAN : hl_narrow_float(HAUL_F8E4M3, scale, 0);
                else scales[side][line * (x.depth / span) + k / span] = scale;
                numbers[side][side ? k * x.columns + line : line * x.depth + k] = number;
            }
        }
    }
    hl_multiply_nvidia(&x, w, p, SUMS_WORD);
}

/* Finds the runs that the first lanes name. The checker takes each run to be touched by the lane that names it. */
static void name_runs(hl_warp *w, const hl_point *p, hl_access_kind kind, uint32_t count, uint32_t bytes,
                      uint32_t *out_addresses) {
    hl_cluster *c = w->block->cluster;
    for (uint32_t lane = 0; lane < count; lane++) {
        hl_thread *t = &w->threads[lane];
        uint32_t address = out_addresses[lane] = (uint32_t)hl_frame_of(w, lane)[0];
        const hl_buffer *buffer = hl_check_shared(t, p, address, bytes, bytes);
        if (c->checked) hl_track_shared(t, w->block, buffer, address, bytes, hl_access_now(t, p, kind));
    }
    if (c->run->counts_banks) hl_count_banks(c->run, p, UINT64_MAX >> (HL_MAX_WARP - count), out_addresses, bytes);
}

static void find_rows(hl_warp *w, const hl_point *p, hl_access_kind kind, void **out_rows) {
    uint32_t addresses[HL_MAX_WARP] = {0};
    name_runs(w, p, kind, p->number * ROW_ELEMENTS, ROW_BYTES, addresses);
    for (uint32_t lane = 0; lane < p->number * ROW_ELEMENTS; lane++) out_rows[lane] = w->block->shared + addresses[lane];
}

/* Where the low or the high half of a lane's register for one matrix lies. */
static uint16_t *matrix_element(const hl_point *p, void *const *rows, uint32_t matrix, uint32_t lane, uint32_t half) {
    uint32_t line = lane / 4, along = lane % 4 * 2 + half, top = matrix * ROW_ELEMENTS;
    return p->model->detail ? (uint16_t *)rows[top + along] + line : (uint16_t *)rows[top + line] + along;
}

static void load_matrices(hl_warp *w, const hl_point *p, uint64_t lanes) {
    if (!hl_has_every_lane(w, p, lanes)) return;
    void *rows[WARP] = {0};
    find_rows(w, p, HL_READ, rows);
    for (uint32_t matrix = 0; matrix < p->number; matrix++)
        for (uint32_t lane = 0; lane < WARP; lane++)
            hl_frame_of(w, lane)[p->results + matrix] =
                (uint64_t)*matrix_element(p, rows, matrix, lane, 1) << 16 | *matrix_element(p, rows, matrix, lane, 0);
}

static void store_matrices(hl_warp *w, const hl_point *p, uint64_t lanes) {
    if (!hl_has_every_lane(w, p, lanes)) return;
    void *rows[WARP] = {0};
    find_rows(w, p, HL_WRITE, rows);
    for (uint32_t matrix = 0; matrix < p->number; matrix++)
        for (uint32_t lane = 0; lane < WARP; lane++)
            for (uint32_t half = 0; half < 2; half++)
                *matrix_element(p, rows, matrix, lane, half) = (uint16_t)(hl_frame_of(w, lane)[1 + matrix] >> 16 * half);
}

/* gfx950's transposing reads. Lanes name the rows of a matrix of 16 columns, 8 bytes each, and each of 16 lanes gets a column. */
static void load_column(hl_warp *w, const hl_point *p, uint64_t lanes) {
    enum { BYTES = 8 };
    if (!hl_has_every_lane(w, p, lanes)) return;
    uint32_t addresses[HL_MAX_WARP], size = p->number / 8, run = BYTES / size;
    name_runs(w, p, HL_READ, HL_MAX_WARP, BYTES, addresses);
    for (uint32_t lane = 0; lane < HL_MAX_WARP; lane++)
        for (uint32_t row = 0; row < run; row++)
            memcpy((char *)&hl_frame_of(w, lane)[p->results] + (size_t)row * size,
                   w->block->shared + addresses[lane / SIDE * SIDE + (row * SIDE + lane % SIDE) / run] +
                       (size_t)(lane % run) * size,
                   size);
}

/* AMD. In a product of side s, lane l holds a run of k from row l % s of the left operand and from column l % s of the right, and
 * sums of that column. Which run matters only under scales: both operands use the same. */

static void check_mirror(hl_warp *w, const hl_point *p, uint32_t gap, uint32_t words) {
    for (uint32_t lane = SIDE; lane < WARP; lane++) {
        bool agrees = true;
        for (uint32_t at = 0; at < 2 * words; at++)
            agrees &= at % words < gap || hl_frame_of(w, lane)[at] == hl_frame_of(w, lane - SIDE)[at];
        if (agrees) continue;
        hl_fault fault = {.kind = HAUL_FINDING_COPY_RULE,
                          .at = hl_side_of(&w->threads[lane], p),
                          .mend = "load each lane's operands by its id modulo 16"};
        hl_report(w->block->cluster, &fault, "lanes %u and %u give this %s different operands, and on RDNA3 they must agree",
                  lane - SIDE, lane, p->name);
        return;
    }
}

static uint32_t amd_row(uint32_t detail, uint32_t each, uint32_t lane, uint32_t i) {
    if (detail & LARGE) return i / 4 * 8 + lane / LARGE_SIDE * 4 + i % 4;
    if ((detail & 0xff) == HAUL_F64) return 4 * i + lane / SIDE;
    return detail & MIRRORED ? 2 * i + lane / SIDE : lane / SIDE * each + i;
}

static inline __attribute__((always_inline)) void move_amd_sums(const hl_product *x, const hl_warp *w, uint32_t first,
                                                                bool gathers) {
    uint32_t side = x->columns, wave = w->threads->run->warp_size, each = side * side / wave;
    size_t size = hl_cell_size(x);
    for (uint32_t top = 0; top < wave; top += side) {
        char *rows[SIDE];
        for (uint32_t i = 0; i < each; i++) rows[i] = hl_cell(x, x->sums, (size_t)amd_row(x->detail, each, top, i) * side);
        for (uint32_t column = 0; column < side; column++) {
            char *own = (char *)(hl_frame_of(w, top + column) + first);
            for (uint32_t i = 0; i < each; i++, own += size)
                if (size == sizeof(double)) move_cell(rows[i] + column * size, own, sizeof(double), gathers);
                else move_cell(rows[i] + column * size, own, sizeof(float), gathers);
        }
    }
}

/* The types that the chip, or the instruction's own words, settle. */
static haul_type amd_type(const hl_warp *w, const hl_product *x, uint32_t side, uint64_t sign, uint64_t format) {
    haul_type type = hl_operand_type(x, side);
    if (x->detail & SIGNS) return sign & 1 ? HAUL_I8 : HAUL_U8;
    if (x->detail & SCALED) return format & 1 ? HAUL_F8E5M2 : HAUL_F8E4M3;
    if (w->block->cluster->run->target->unit != HL_CDNA3 || !hl_is_float8(type)) return type;
    return type == HAUL_F8E4M3 ? HAUL_F8E4M3FNUZ : HAUL_F8E5M2FNUZ;
}

static void amd_product(hl_warp *w, const hl_point *p, uint64_t lanes) {
    enum { MOST_CELLS = 1024, SCALED_RUN = 16, SCALE_WORDS = 3 };
    if (!hl_has_every_lane(w, p, lanes)) return;
    double left[MOST_CELLS], right[MOST_CELLS], sums[MOST_CELLS / 2];
    uint8_t scales[2][HL_MAX_WARP];
    uint32_t detail = p->model->detail, wave = hl_count_of(lanes), gap = (detail & (MODIFIERS | SIGNS)) != 0,
             side = detail & LARGE ? LARGE_SIDE : SIDE, holders = detail & MIRRORED ? SIDE : wave;
    hl_product x = {detail, side, p->number, side, left, right, sums, {0}};
    uint32_t own = x.depth * side / holders, run = detail & SCALED ? SCALED_RUN : own, each = side * side / wave,
             words = gap + (own * haul_type_size(hl_operand_type(&x, 0)) + 7) / 8,
             of_sums = 2 * words + ((detail & MODIFIES_SUMS) != 0), after = of_sums + each / 2;
    const uint64_t *first = hl_frame_of(w, 0);
    haul_type types[2];
    for (uint32_t s = 0; s < 2; s++)
        types[s] = amd_type(w, &x, s, first[(size_t)s * words], detail & SCALED ? first[after + s] : 0);
    x.detail = (detail & ~0xffffU) | HL_OPERANDS(types[0], types[1]);
    if (detail & MIRRORED) check_mirror(w, p, gap, words);
    for (uint32_t lane = 0, groups = holders / side; lane < holders; lane++) {
        const uint64_t *frame = hl_frame_of(w, lane);
        uint32_t line = lane & (side - 1), group = lane >> hl_trailing_zeros(side);
        for (uint32_t i = 0; i < own; i += run) {
            size_t k = i * groups + group * run;
            hl_widen_elements(&x, 0, (size_t)line * x.depth + k, 1, (const char *)(frame + gap) + i, run);
            hl_widen_elements(&x, 1, k * side + line, side, (const char *)(frame + words + gap) + i, run);
        }
        for (uint32_t s = 0; detail & SCALED && s < 2; s++) {
            scales[s][line * (wave / side) + group] = (uint8_t)frame[after + SCALE_WORDS + 2 * s];
            x.scales[s] = scales[s];
        }
    }
    move_amd_sums(&x, w, of_sums, true);
    hl_multiply(&x, w->threads->run->target);
    move_amd_sums(&x, w, p->results, false);
}

#define NVIDIA(name, model, detail) {"llvm.nvvm." name, NULL, model, HL_MODEL_WHOLE_WARP | HL_MODEL_JOINS, detail}
#define MMA(name, left, right, flags) NVIDIA("mma." name, mma_sync, HL_OPERANDS(HAUL_##left, HAUL_##right) | (flags))
#define SCALED_MMA(name, left, right, flags) \
    NVIDIA("mma.block.scale.m16n8k#.row.col." name, mma_sync_scaled, HL_OPERANDS(HAUL_##left, HAUL_##right) | (flags))
#define AMD(name, left, right, flags)                                              \
    {"llvm.amdgcn." name, NULL, amd_product, HL_MODEL_WHOLE_WARP | HL_MODEL_JOINS, \
     HL_OPERANDS(HAUL_##left, HAUL_##right) | (flags)}
#define MFMA(sums, name, left, right, flags) \
    AMD("mfma." sums ".16x16x#" name, left, right, flags), AMD("mfma." sums ".32x32x#" name, left, right, (flags) | LARGE)
#define OF_BYTES(name, flags)                                                          \
    MMA(name ".row.col.s8", I8, I8, flags), MMA(name ".row.col.s8.u8", I8, U8, flags), \
        MMA(name ".row.col.u8.s8", U8, I8, flags), MMA(name ".row.col.u8", U8, U8, flags)
#define OF_FLOAT8(left, right, nvidia, amd)                                                                           \
    SCALED_MMA("mxf8f6f4.scale.1x.f32." nvidia ".f32.ue8m0", left, right, 0),                                         \
        MMA("m16n8k#.row.col.f32." nvidia ".f32", left, right, HL_COARSE_SUMS), MFMA("f32", "." amd, left, right, 0), \
        AMD("wmma.f32.16x16x#." amd ".v8f32.v2i32", left, right, 0),                                                  \
        AMD("wmma.f32.16x16x#." amd ".v8f32.v8i32", left, right, MODIFIES_SUMS)

const hl_model hl_matrix_models[] = {
    NVIDIA("ldmatrix.sync.aligned.m8n8.x#.b16.p3", load_matrices, false),
    NVIDIA("ldmatrix.sync.aligned.m8n8.x#.trans.b16.p3", load_matrices, true),
    NVIDIA("stmatrix.sync.aligned.m8n8.x#.b16.p3", store_matrices, false),
    NVIDIA("stmatrix.sync.aligned.m8n8.x#.trans.b16.p3", store_matrices, true),
    MMA("m16n8k#.row.col.f32.f32", F16, F16, 0),
    MMA("m16n8k#.row.col.bf16", BF16, BF16, 0),
    MMA("m16n8k#.row.col.tf32", F32, F32, HL_DROPS_BITS),
    MMA("m16n8k#.row.col.f64", F64, F64, 0),
    MMA("m8n8k#.row.col.f64", F64, F64, EIGHT_ROWS),
    OF_BYTES("m16n8k#", 0),
    OF_BYTES("m8n8k#", EIGHT_ROWS),
    OF_FLOAT8(F8E4M3, F8E4M3, "e4m3.e4m3", "fp8.fp8"),
    OF_FLOAT8(F8E4M3, F8E5M2, "e4m3.e5m2", "fp8.bf8"),
    OF_FLOAT8(F8E5M2, F8E4M3, "e5m2.e4m3", "bf8.fp8"),
    OF_FLOAT8(F8E5M2, F8E5M2, "e5m2.e5m2", "bf8.bf8"),
    SCALED_MMA("mxf4.scale.2x.f32.e2m1.e2m1.f32.ue8m0", F4E2M1X2, F4E2M1X2, 0),
    SCALED_MMA("mxf4nvf4.scale.4x.f32.e2m1.e2m1.f32.ue4m3", F4E2M1X2, F4E2M1X2, FINE_SCALES),

    {"llvm.amdgcn.ds.read.tr#.b64.*", NULL, load_column, HL_MODEL_WHOLE_WARP | HL_MODEL_JOINS, 0},
    MFMA("f32", "f16", F16, F16, 0),
    MFMA("f32", ".f16", F16, F16, 0),
    MFMA("f32", "bf16*", BF16, BF16, 0),
    MFMA("f32", ".bf16", BF16, BF16, 0),
    MFMA("f32", "f32", F32, F32, 0),
    MFMA("f32", ".xf32", F32, F32, HL_DROPS_BITS),
    MFMA("i32", "i8", I8, I8, 0),
    MFMA("i32", ".i8", I8, I8, 0),
    MFMA("scale.f32", ".f8f6f4.v8i32.v8i32", F8E4M3, F8E4M3, SCALED),
    AMD("mfma.f64.16x16x#f64", F64, F64, 0),
    AMD("wmma.f32.16x16x#.f16.v8f32.v8f16", F16, F16, 0),
    AMD("wmma.f32.16x16x#.bf16.v8f32.v8i16", BF16, BF16, 0),
    AMD("wmma.f32.16x16x#.bf16.v8f32.v16i16", BF16, BF16, MIRRORED),
    AMD("wmma.f32.16x16x#.bf16.v8f32.v16bf16", BF16, BF16, MODIFIERS | MODIFIES_SUMS),
    AMD("wmma.f32.16x#x16.f16.v8f32.v16f16", F16, F16, MIRRORED),
    AMD("wmma.f32.16x16x#.f16.v8f32.v16f16", F16, F16, MODIFIERS | MODIFIES_SUMS),
    AMD("wmma.f32.16x16x#.f32.v8f32.v2f32", F32, F32, MODIFIERS | MODIFIES_SUMS),
    AMD("wmma.i32.16x16x#.iu8.v8i32.v4i32", I8, I8, SIGNS | MIRRORED),
    AMD("wmma.i32.16x16x#.iu8.v8i32.*", I8, I8, SIGNS),
    {0},
};
