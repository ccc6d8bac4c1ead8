/* What one thread issues to Blackwell's tensor core: products, copies into tensor memory, and the commits that follow them.
 *
 * A product or copy is checked when it is issued, and runs as late as it may: when a wait needs a commit that covers it. A
 * block's jobs run in the order of their issue. Shapes, types and places come from the descriptors, as the PTX ISA defines them.
 */
#include "cpu/cells.h"
#include "cpu/matrix.h"

#include <math.h>
#include <string.h>

enum {
    DEPTH_BYTES = 32,
    UNIT = 16,
    MOST_DEPTH = 64,
    MOST_COLUMNS = 256,
    ALL_BANDS = 0xff,
    EVEN_BANDS = 0x55,
    MAX_IN_FLIGHT = 1 << 12
};
/* The first four are LLVM's numbers. */
enum { KIND_F16, KIND_TF32, KIND_F8, KIND_I8, KIND_MXF8, KIND_MXF4, KIND_NVF4 };
enum { LEFT_IN_CELLS = 1 << 8 }; /* in a product's detail, beside a kind with scales or 0 */

typedef struct hl_job {
    struct hl_job *next;
    hl_block *blocks; /* the issuer's, and then its pair's */
    uint32_t block_count;
    uint32_t rows, columns;        /* in each block. A copy's columns are bytes */
    uint32_t to;                   /* an address in tensor memory */
    hl_shared_operand operands[2]; /* a copy has only the second */
    /* A product's: */
    haul_type types[2];
    uint32_t kind, left, scales[2], first_scales[2];
    bool is_product, adds, left_in_cells;
} job;

static hl_shared_operand decode(hl_thread *t, const hl_point *p, uint64_t descriptor, bool transposed, uint32_t size) {
    static const uint32_t spans[8] = {[0] = UNIT, [2] = 128, [4] = 64, [6] = 32};
    /* Between the stride and the swizzle lie a version of 1, a base offset, a mode of the leading offset, and zeros. */
    if ((descriptor >> 46 & 0x7fff) != 1 || !spans[descriptor >> 61])
        hl_break_cell_rule(t, p, "has a descriptor of shared memory that is wrong, or that has no model");
    return hl_decode_operand(descriptor, spans[descriptor >> 61], transposed, size);
}

/* The 16 bytes of an operand that lie together. `lines` are the rows of the left operand or the columns of the right. */
typedef struct unit {
    uint32_t line, k, address;
} unit;

static unit unit_of(const hl_shared_operand *o, uint32_t bytes, uint32_t index) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): an element has a size */
    uint32_t each = UNIT / o->size, across = o->transposed ? bytes / o->size : bytes / UNIT;
    unit u = {index / across, index % across, 0};
    *(o->transposed ? &u.line : &u.k) *= each;
    u.address = hl_operand_address(o, u.line, u.k);
    return u;
}

static uint32_t row_of(const job *j, uint32_t address, uint32_t row) {
    return hl_row_at(address) + (j->rows == HL_CELL_ROWS ? row : row / HL_BAND_ROWS * HL_QUARTER_ROWS + row % HL_BAND_ROWS);
}

static uint32_t *cells_at(const hl_block *block, uint32_t row, uint32_t address) {
    return &block->cells->words[row][hl_column_at(address)];
}

/* Running a job */

static void run_copy(const job *j, const hl_block *block) {
    for (uint32_t i = 0; i < j->rows * j->columns / UNIT; i++) {
        unit u = unit_of(&j->operands[1], j->columns, i);
        for (uint32_t row = u.line; row < HL_CELL_ROWS; row += j->rows)
            memcpy((char *)cells_at(block, row, j->to) + u.k, block->shared + u.address, UNIT);
    }
}

/* `k` counts the operand's elements, of which one of 4 bits is a pair. */
static void widen(const hl_product *x, uint32_t side, size_t line, size_t k, bool along_lines, const void *from, uint32_t count) {
    size_t line_step = side ? 1 : x->depth, k_step = side ? x->columns : 1;
    if (hl_operand_type(x, side) != HAUL_F4E2M1X2) {
        hl_widen_elements(x, side, line * line_step + k * k_step, along_lines ? line_step : k_step, from, count);
        return;
    }
    for (uint32_t i = 0; i < 2 * count; i++)
        ((float *)(side ? x->right : x->left))[line * line_step + (2 * k + i) * k_step] =
            hl_narrow_float(HAUL_F4E2M1X2, ((const uint8_t *)from)[i / 2], i % 2);
}

static void read_shared(const hl_product *x, const job *j, uint32_t side, const hl_block *block, uint32_t first, uint32_t lines) {
    const hl_shared_operand *o = &j->operands[side];
    for (uint32_t i = 0; i < lines * DEPTH_BYTES / UNIT; i++) {
        unit u = unit_of(o, DEPTH_BYTES, i);
        widen(x, side, first + u.line, u.k, o->transposed, block->shared + u.address, UNIT / o->size);
    }
}

static uint32_t scales_of_line(const job *j) { return j->kind < KIND_MXF8 ? 0 : 1U << (j->kind - KIND_MXF8); }

/* A line's scales are bytes of one cell. Each quarter of the rows takes them from its own lanes. */
static const uint8_t *scales_at(const job *j, const hl_block *block, uint32_t side, uint32_t quarter, uint32_t line) {
    const uint32_t *cell = cells_at(block, quarter + line % HL_QUARTER_ROWS, j->scales[side]) + line / HL_QUARTER_ROWS;
    return (const uint8_t *)cell + j->first_scales[side];
}

/* An f8e4m3 scale goes into its numbers, which is exact. One with a sign has no meaning. */
static void apply_fine_scales(const uint8_t *scales, const float *from, float *to, size_t k_step) {
    enum { SPAN = 16, SIGN = 0x80 };
    for (size_t group = 0; group < MOST_DEPTH / SPAN; group++) {
        float scale = scales[group] & SIGN ? NAN : hl_narrow_float(HAUL_F8E4M3, scales[group], 0);
        for (size_t k = group * SPAN; k < (group + 1) * SPAN; k++) to[k * k_step] = from[k * k_step] * scale;
    }
}

typedef struct workspace {
    float left[HL_CELL_ROWS * MOST_DEPTH], right[MOST_DEPTH * MOST_COLUMNS], scaled_right[MOST_DEPTH * MOST_COLUMNS];
    uint8_t right_scales[2 * MOST_COLUMNS];
} workspace;

static void multiply_rows(const job *j, const hl_block *block, hl_product x, workspace *space) {
    uint32_t count = scales_of_line(j);
    /* A product of two tf32s is exact, as one of two bf16s is, so it needs no fused step. */
    if (j->kind == KIND_TF32) x.detail = HL_OPERANDS(HAUL_BF16, HAUL_BF16);
    if (j->kind == KIND_NVF4) x.right = space->scaled_right;
    for (uint32_t row = 0; row < j->rows; row++) {
        uint32_t quarter = row / HL_QUARTER_ROWS * HL_QUARTER_ROWS;
        for (uint32_t n = 0; count && row == quarter && n < x.columns; n++) {
            const uint8_t *scales = scales_at(j, block, 1, quarter, n);
            if (j->kind == KIND_NVF4) apply_fine_scales(scales, space->right + n, space->scaled_right + n, x.columns);
            else memcpy(space->right_scales + (size_t)n * count, scales, count);
        }
        x.left = space->left + (size_t)row * x.depth;
        x.sums = cells_at(block, row_of(j, j->to, row), j->to);
        if (j->kind == KIND_NVF4) apply_fine_scales(scales_at(j, block, 0, quarter, row), x.left, x.left, 1);
        else if (count) x.scales[0] = scales_at(j, block, 0, quarter, row), x.scales[1] = space->right_scales;
        if (!j->adds) memset(x.sums, 0, x.columns * sizeof(float));
        hl_multiply(&x, block->cluster->run->target);
    }
}

/* Each block of a pair has its own rows, and its half of the right operand's columns. */
static void run_product(const job *j) {
    hl_pool *pool = &j->blocks->cluster->pool;
    workspace *space = hl_pool_take(pool, sizeof *space);
    uint32_t elements = DEPTH_BYTES / j->operands[1].size, share = j->columns / j->block_count;
    hl_product x = {HL_OPERANDS(j->types[0], j->types[1]) | HL_DROPS_BITS,
                    1,
                    j->kind >= KIND_MXF4 ? 2 * elements : elements,
                    j->columns,
                    space->left,
                    space->right,
                    NULL,
                    {0}};
    for (uint32_t i = 0; i < j->block_count; i++) read_shared(&x, j, 1, &j->blocks[i], i * share, share);
    for (const hl_block *block = j->blocks; block < j->blocks + j->block_count; block++) {
        if (!j->left_in_cells) read_shared(&x, j, 0, block, 0, j->rows);
        for (uint32_t row = 0; j->left_in_cells && row < j->rows; row++)
            widen(&x, 0, row, 0, false, cells_at(block, row_of(j, j->left, row), j->left), elements);
        multiply_rows(j, block, x, space);
    }
    hl_pool_give(pool, space, sizeof *space);
}

void hl_land_jobs(hl_block *block, uint32_t count) {
    for (hl_cells *cells = block->cells; count && cells->landed < count; cells->landed++) {
        job *j = cells->oldest;
        if (j->is_product) run_product(j);
        for (uint32_t i = 0; !j->is_product && i < j->block_count; i++) run_copy(j, &j->blocks[i]);
        cells->oldest = j->next;
        hl_pool_give(&block->cluster->pool, j, sizeof *j);
    }
}

/* Issuing one */

static job begin_job(hl_thread *t, const hl_point *p, uint64_t blocks, uint64_t to) {
    if (blocks == 2) hl_pair_of(t, p);
    if (blocks == 2 && t->block->rank % 2) hl_break_cell_rule(t, p, "is issued by the odd block of a pair");
    t->warp->cell_ops++;
    t->last_job_commit = t->warp->products.closed + 1;
    return (job){.blocks = t->block, .block_count = (uint32_t)blocks, .to = (uint32_t)to};
}

static void check_shared(hl_thread *t, const hl_point *p, const job *j, uint32_t side, uint32_t lines, uint32_t bytes) {
    hl_access access = hl_access_queued(t, p, HL_READ, HL_PRODUCTS, t->last_job_commit);
    access.async_proxy = true;
    uint32_t named = side ? p->shared : p->left;
    for (uint32_t i = 0; i < lines * bytes / UNIT; i++) {
        uint32_t address = unit_of(&j->operands[side], bytes, i).address;
        /* An operand lies in one array. */
        const hl_buffer *buffer = hl_search_shared(t, p, named, address, UNIT);
        named = (uint32_t)(buffer - t->cluster->run->buffers);
        for (uint32_t b = 0; t->cluster->checked && b < j->block_count; b++)
            hl_track_shared(t, &j->blocks[b], buffer, address, UNIT, access);
    }
}

/* 64 rows lie in the upper or in the lower half of each quarter. */
static void check_cells(hl_thread *t, const hl_point *p, const job *j, uint32_t address, uint32_t columns, hl_cell_use use) {
    bool is_half = j->is_product && j->rows < HL_CELL_ROWS;
    uint32_t row = hl_row_at(address);
    if (row && !(is_half && row == HL_BAND_ROWS))
        hl_break_cell_rule(t, p, "names tensor memory that does not begin at its first row");
    hl_cell_area area = {is_half ? EVEN_BANDS << row / HL_BAND_ROWS : ALL_BANDS, hl_column_at(address), columns};
    for (uint32_t b = 0; b < j->block_count; b++) hl_use_cells(t, p, &j->blocks[b], area, use);
}

static void submit(hl_thread *t, const hl_point *p, const job *j) {
    hl_cells *cells = t->block->cells;
    job *kept = memcpy(hl_pool_take(&t->cluster->pool, sizeof *j), j, sizeof *j);
    *(cells->oldest ? &cells->latest->next : &cells->oldest) = kept;
    cells->latest = kept;
    t->last_job = ++cells->issued;
    hl_trace_step(t->warp, p, t->warp->time, 0, NULL, 0);
    if (t->cluster->run->early || cells->issued - cells->landed > MAX_IN_FLIGHT) hl_land_jobs(t->block, cells->landed + 1);
}

/* The detail is the rows, above the bytes of each. */
static void copy(hl_thread *t, const hl_point *p, uint64_t *frame) {
    job j = begin_job(t, p, p->number, frame[0]);
    j.rows = p->model->detail >> 8;
    j.columns = p->model->detail & 0xff;
    j.operands[1] = decode(t, p, frame[1], false, 1);
    check_shared(t, p, &j, 1, j.rows, j.columns);
    check_cells(t, p, &j, j.to, j.columns / sizeof(uint32_t), HL_CELLS_WRITTEN);
    submit(t, p, &j);
}

/* Returns whether the instruction's descriptor is one that the ISA allows and that has a model. */
static bool read_shape(job *j, uint32_t bits) {
    enum { SPARSE_OR_SATURATED = 0xf, RESERVED = 1 << 6, NEGATED = 3 << 13, TRANSPOSED = 3 << 15, RIGHT_TRANSPOSED = 1 << 16 };
    static const haul_type types[][8] = {[KIND_F16] = {HAUL_F16, HAUL_BF16},       [KIND_TF32] = {[2] = HAUL_F32},
                                         [KIND_F8] = {HAUL_F8E4M3, HAUL_F8E5M2},   [KIND_I8] = {HAUL_U8, HAUL_I8},
                                         [KIND_MXF8] = {HAUL_F8E4M3, HAUL_F8E5M2}, [KIND_MXF4] = {[1] = HAUL_F4E2M1X2},
                                         [KIND_NVF4] = {[1] = HAUL_F4E2M1X2}};
    j->types[0] = types[j->kind][bits >> 7 & 7];
    j->types[1] = types[j->kind][bits >> 10 & 7];
    j->columns = (bits >> 17 & 0x3f) * 8;
    j->rows = (bits >> 24 & 0x1f) * 16 / j->block_count;
    j->first_scales[0] = bits >> 29 & 3;
    j->first_scales[1] = bits >> 4 & 3;
    if (!j->types[0] || !j->types[1] || bits & (SPARSE_OR_SATURATED | RESERVED | NEGATED | 1U << 31)) return false;
    if (j->kind == KIND_F16 && j->types[0] != j->types[1]) return false;
    if ((j->left_in_cells && bits & TRANSPOSED & ~RIGHT_TRANSPOSED) ||
        ((j->kind == KIND_TF32 || j->kind >= KIND_MXF4) && bits & TRANSPOSED))
        return false;
    bool is_coarse = (j->kind == KIND_I8 && j->columns > 32) || (haul_type_size(j->types[1]) == 1 && bits & RIGHT_TRANSPOSED);
    if (!j->columns || j->columns > MOST_COLUMNS || j->columns % (8 * j->block_count << is_coarse)) return false;
    uint32_t count = scales_of_line(j);
    if (j->rows != HL_CELL_ROWS && (j->rows != HL_CELL_ROWS / 2 || count || j->block_count == 2)) return false;
    bool has_powers = bits >> 23 & 1;
    if (count) return has_powers == (j->kind != KIND_NVF4) && (j->first_scales[0] | j->first_scales[1]) % count == 0;
    /* Without scales, those bits are the sums' type. */
    return !has_powers && !j->first_scales[0] && j->first_scales[1] == (j->kind == KIND_I8 ? 2 : 1);
}

/* The frame has the sums, both operands, the instruction's descriptor and whether it adds; the kind or both scales; and the
 * number of blocks. */
static void multiply(hl_thread *t, const hl_point *p, uint64_t *frame) {
    uint32_t scaled_kind = p->model->detail & ~(uint32_t)LEFT_IN_CELLS, bits = (uint32_t)frame[3];
    job j = begin_job(t, p, frame[scaled_kind ? 7 : 6], frame[0]);
    j.is_product = true;
    j.adds = frame[4] & 1;
    j.kind = scaled_kind ? scaled_kind : (uint32_t)frame[5];
    j.left = (uint32_t)frame[1];
    j.left_in_cells = p->model->detail & LEFT_IN_CELLS;
    if (!read_shape(&j, bits)) hl_break_cell_rule(t, p, "has an instruction descriptor that is wrong, or that has no model");
    for (uint32_t side = j.left_in_cells; side < 2; side++) {
        j.operands[side] = decode(t, p, frame[1 + side], bits >> (15 + side) & 1, haul_type_size(j.types[side]));
        check_shared(t, p, &j, side, side ? j.columns / j.block_count : j.rows, DEPTH_BYTES);
    }
    if (j.left_in_cells) check_cells(t, p, &j, j.left, DEPTH_BYTES / sizeof(uint32_t), HL_CELLS_READ);
    for (uint32_t side = 0; scaled_kind && side < 2; side++) {
        j.scales[side] = (uint32_t)frame[5 + side];
        uint32_t lines = side ? j.columns : j.rows;
        check_cells(t, p, &j, j.scales[side], (lines + HL_QUARTER_ROWS - 1) / HL_QUARTER_ROWS, HL_CELLS_READ);
    }
    if (j.adds) check_cells(t, p, &j, j.to, j.columns, HL_CELLS_READ);
    check_cells(t, p, &j, j.to, j.columns, HL_CELLS_WRITTEN);
    submit(t, p, &j);
}

/* The detail says whether a mask of blocks follows the mbarrier. */
static void commit(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_cluster *c = t->cluster;
    uint64_t ranks = p->model->detail ? frame[1] : hl_bit(t->block->rank), all = hl_bit(c->run->cluster_blocks) - 1;
    hl_fault fault = {
        .kind = HAUL_FINDING_COPY_RULE, .at = hl_side_of(t, p), .mend = "set only the bits of ranks below haul_cluster_size"};
    if (ranks & ~all)
        hl_report(c, &fault, "this %s multicasts to the blocks of mask %#llx in a cluster of %u", p->name,
                  (unsigned long long)ranks, c->run->cluster_blocks);
    hl_fence_before_sync(t, p, frame);
    hl_commit done = {.time = ++t->warp->products.closed,
                      .jobs = t->last_job,
                      .is_due = !t->last_job || t->last_job <= t->block->cells->landed,
                      .is_empty = c->checked ? hl_knows(t, HL_PRODUCTS, t->index, t->last_job_commit) : !t->last_job};
    hl_trace_step(t->warp, p, t->warp->time, 0, NULL, 0);
    HL_EACH_LANE (rank, ranks & all) hl_mbarrier_add_commit(t, p, &c->blocks[rank], (uint32_t)frame[0], done);
}

#define QUEUED(name, model, detail) \
    {"llvm.nvvm.tcgen05." name, model, NULL, HL_MODEL_CELLS | HL_MODEL_PRODUCTS | HL_MODEL_ASYNC_PROXY, detail}
#define PRODUCT(ending, kind) \
    QUEUED("mma.shared" ending, multiply, kind), QUEUED("mma.tensor" ending, multiply, (kind) | LEFT_IN_CELLS)

const hl_model hl_tensor_core_models[] = {
    PRODUCT("", 0),
    PRODUCT(".mxf8f6f4.block_scale", KIND_MXF8),
    PRODUCT(".mxf4.block_scale", KIND_MXF4),
    PRODUCT(".mxf4nvf4.block_scale.block16", KIND_NVF4),
    QUEUED("cp.128x256b.cg#", copy, 128 << 8 | 32),
    QUEUED("cp.128x128b.cg#", copy, 128 << 8 | 16),
    QUEUED("cp.32x128b_warpx4.cg#", copy, 32 << 8 | 16),
    QUEUED("commit.shared.cg#", commit, false),
    QUEUED("commit.mc.shared.cg#", commit, true),
    {0},
};
