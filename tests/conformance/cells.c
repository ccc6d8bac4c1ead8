/* Tensor memory and its products, at the thread level. */
#include "conformance/cases.h"

#include <math.h>
#include <string.h>

enum { ROWS = 128, WARP = 32, CELL = 4 };

static void begin(trial *t, int threads, int blocks) {
    needs(t, t->target->matrix_units & HAUL_MATRIX_TENSOR_MEMORY);
    set_shape(t, threads, blocks);
}

static haul_value *own_place(haul_builder *b, haul_value *cells, int row, int column) {
    return AT(cells, ADD(MUL(REM(haul_warp_id(b), INT(4)), INT(WARP)), INT(row)), INT(column));
}

/* The block's own part of an input, in shared memory. Its rows have the widest swizzle that they can. */
static haul_value *staged(trial *t, haul_builder *b, const array *from, int64_t rows, int64_t columns) {
    haul_value *tile = haul_shared_2d(b, text_of(t, "of_%s", from->label), from->type, rows, columns);
    int64_t bytes = columns * haul_type_size(from->type), widest = bytes & -bytes;
    if (widest >= HAUL_SWIZZLE_32)
        haul_set_layout(b, tile, widest < HAUL_SWIZZLE_128 ? (haul_swizzle)widest : HAUL_SWIZZLE_128, 0);
    HAUL_FOR (b, at, t->thread, INT(rows * columns), INT(t->threads))
        haul_store(b, AT(tile, DIV(at, INT(columns)), REM(at, INT(columns))),
                   LOAD(from->view, ADD(MUL(haul_block_id(b, 0), INT(rows * columns)), at)));
    return tile;
}

/* Where word `i` of all the threads' vectors of `words` lies among rows of `width`, from the top of each warp's quarter. */
static int64_t cell_of(haul_cell_pattern pattern, int64_t i, int64_t words, int64_t width) {
    int64_t lane = i / words % WARP, top = i / words % ROWS - lane, word = i % words;
    if (pattern == HAUL_CELLS_OPERAND) return (top + lane / 4 + word % 2 * 8) * width + lane % 4 + word / 2 * 4;
    return (top + lane / 4 + word / 2 % 2 * 8) * width + lane % 4 * 2 + word % 2 + word / 4 * 8;
}

/* One warpgroup stores whole rows, and both load them in each pattern. Then the other stores in the patterns of 16 rows. */
void cell_patterns(trial *t, haul_builder *b) {
    enum { WIDTH = 16, HALF = 8 };
    begin(t, 2 * ROWS, 2);
    array *in = input(t, HAUL_U32, (int64_t)t->items * WIDTH);
    haul_value *cells = haul_tensor_memory(b, "cells", HAUL_U32, WIDTH),
               *more = haul_tensor_memory(b, "more", HAUL_U32, 3 * WIDTH);
    haul_value *own = load_item(t, in, WIDTH);
    HAUL_IF (b, LT(t->thread, INT(ROWS))) haul_store_cells(b, own_place(b, cells, 0, 0), own, HAUL_CELLS_ROWS);
    haul_barrier(b);
    int64_t block = (int64_t)t->threads * WIDTH;
    EXPECT(haul_load_cells(b, own_place(b, cells, 0, 3), 1, HAUL_CELLS_ROWS),
           element(in, i / t->threads * block + i % ROWS * WIDTH + 3));
    EXPECT(haul_load_cells(b, own_place(b, haul_reinterpret(b, cells, HAUL_U16), 0, 4), 4, HAUL_CELLS_ROWS),
           (uint16_t)((uint32_t)element(in, i / 4 / t->threads * block + i / 4 % ROWS * WIDTH + 2 + i % 4 / 2) >> i % 2 * 16));
    for (haul_cell_pattern pattern = HAUL_CELLS_OPERAND; pattern <= HAUL_CELLS_SUMS; pattern++) {
        haul_value *part = haul_slice(b, more, 1, INT(pattern * WIDTH), INT(WIDTH)), *halves[2];
        for (int row = 0; row < WARP; row += WARP / 2) {
            halves[row > 0] = haul_load_cells(b, own_place(b, cells, row, 0), HALF, pattern);
            EXPECT(halves[row > 0],
                   element(in, i / HALF / t->threads * block + cell_of(pattern, i, HALF, WIDTH) + (int64_t)row * WIDTH));
        }
        HAUL_IF (b, haul_ge(b, t->thread, INT(ROWS)))
            for (int row = 0; row < WARP; row += WARP / 2) haul_store_cells(b, own_place(b, part, row, 0), halves[!row], pattern);
        haul_barrier(b);
        EXPECT(haul_load_cells(b, own_place(b, part, 0, 0), WIDTH, HAUL_CELLS_ROWS),
               element(in, i / block * block + (i / WIDTH % ROWS ^ WARP / 2) * WIDTH + i % WIDTH));
    }
}

/* Accesses that continue each other become wider instructions. The second store to the same cells wins. */
void runs_of_cells(trial *t, haul_builder *b) {
    enum { PARTS = 7, LANES = 16 };
    static const haul_type types[] = {HAUL_F32, HAUL_BF16, HAUL_F8E4M3};
    haul_cell_pattern pattern = (haul_cell_pattern)t->variant;
    haul_type type = types[t->variant];
    int width = pattern == HAUL_CELLS_ROWS ? LANES : 2 * LANES;
    begin(t, 2 * WARP, 1);
    haul_value *cells = haul_tensor_memory(b, "cells", type, PARTS * (uint32_t)width), *values[PARTS];
    array *in[PARTS];
    for (int n = 0; n < PARTS; n++) {
        in[n] = input(t, type, (int64_t)t->items * LANES);
        values[n] = load_item(t, in[n], LANES);
    }
    for (int n = 0; n <= PARTS; n++)
        haul_store_cells(b, own_place(b, cells, 0, n % PARTS * width), values[n < PARTS ? n : 1], pattern);
    for (int n = 0; n < PARTS; n++) values[n] = haul_load_cells(b, own_place(b, cells, 0, n * width), LANES, pattern);
    for (int n = 0; n < PARTS; n++) EXPECT(values[n], element(in[n ? n : 1], i));
}

/* Each of two blocks that are no pair tells both of its copy. */
void multicast_commits(trial *t, haul_builder *b) {
    begin(t, ROWS, 2);
    haul_set_cluster(b, 2, 1, 1);
    array *in = input(t, HAUL_U32, (int64_t)t->items * 4);
    haul_value *from = staged(t, b, in, ROWS, 4), *to = haul_tensor_memory(b, "cells", HAUL_U32, 4);
    haul_value *done = AT(haul_mbarriers(b, "done", 1), INT(0));
    HAUL_IF (b, EQ(t->thread, INT(0))) {
        haul_mbarrier_init(b, done, INT(2));
        haul_fence_mbarrier_init(b);
    }
    haul_fence_proxy(b);
    haul_cluster_barrier(b);
    HAUL_IF (b, EQ(haul_warp_id(b), INT(0))) {
        haul_copy_to_cells(b, to, from);
        haul_mbarrier_arrive_after_products(b, done, scalar(t, HAUL_I64, 3));
    }
    haul_mbarrier_wait(b, done, INT(0));
    EXPECT(haul_load_cells(b, own_place(b, to, 0, 0), 4, HAUL_CELLS_ROWS), element(in, i));
}

/* Each shape of copy. A warp keeps three in flight, and waits for them in turn. */
void copies_to_cells(trial *t, haul_builder *b) {
    static const int shapes[][2] = {{ROWS, 64}, {ROWS, 4}, {WARP, 8}};
    begin(t, ROWS, 1);
    haul_value *from[COUNT_OF(shapes)], *to[COUNT_OF(shapes)];
    haul_var *tokens[COUNT_OF(shapes)];
    array *in[COUNT_OF(shapes)];
    for (int n = 0; n < COUNT_OF(shapes); n++) {
        in[n] = input(t, HAUL_U32, (int64_t)shapes[n][0] * shapes[n][1]);
        from[n] = staged(t, b, in[n], shapes[n][0], shapes[n][1]);
        to[n] = haul_tensor_memory(b, text_of(t, "cells%d", n), HAUL_U32, (uint32_t)shapes[n][1]);
        tokens[n] = haul_var_create(b, "token", haul_token_none(b));
    }
    haul_fence_proxy(b);
    haul_barrier(b);
    HAUL_IF (b, EQ(haul_warp_id(b), INT(1)))
        for (int n = 0; n < COUNT_OF(shapes); n++) haul_set(b, tokens[n], haul_copy_to_cells(b, to[n], from[n]));
    for (int n = 0; n < COUNT_OF(shapes); n++) {
        haul_wait(b, VALUES(GET(tokens[n])));
        haul_barrier(b);
        EXPECT(haul_load_cells(b, own_place(b, to[n], 0, shapes[n][1] - 4), 4, HAUL_CELLS_ROWS),
               element(in[n], (i / 4 % shapes[n][0] + 1) * shapes[n][1] - 4 + i % 4));
    }
}

enum { LEFT_TURNED = 1 << 8, RIGHT_TURNED = 1 << 9, LEFT_IN_CELLS = 1 << 10, OWN_FLAGS = 0xff };

typedef struct form {
    haul_type left, right, scales;
    int columns, depth; /* the second in elements, of which one of 4 bits is a pair */
    uint32_t flags;
} form;

static const form forms[] = {
    {HAUL_F16, HAUL_F16, HAUL_VOID, 32, 128, 0},
    {HAUL_BF16, HAUL_BF16, HAUL_VOID, 128, 32, LEFT_TURNED | RIGHT_TURNED},
    {HAUL_F16, HAUL_F16, HAUL_VOID, 16, 32, HAUL_TENSOR_64_ROWS | RIGHT_TURNED},
    {HAUL_BF16, HAUL_BF16, HAUL_VOID, 16, 32, HAUL_TENSOR_64_ROWS | LEFT_IN_CELLS},
    {HAUL_F32, HAUL_F32, HAUL_VOID, 48, 16, LEFT_IN_CELLS},
    {HAUL_F8E4M3, HAUL_F8E5M2, HAUL_VOID, 32, 64, LEFT_TURNED | RIGHT_TURNED},
    {HAUL_I8, HAUL_U8, HAUL_VOID, 48, 64, 0},
    {HAUL_F8E5M2, HAUL_F8E4M3, HAUL_F8E8M0, 48, 160, 0},
    {HAUL_F8E4M3, HAUL_F8E4M3, HAUL_F8E8M0, 32, 32, LEFT_IN_CELLS | RIGHT_TURNED},
    {HAUL_F4E2M1X2, HAUL_F4E2M1X2, HAUL_F8E8M0, 16, 96, 0},
    {HAUL_F4E2M1X2, HAUL_F4E2M1X2, HAUL_F8E4M3, 144, 32, 0},
    {HAUL_F16, HAUL_F16, HAUL_VOID, 64, 32, HAUL_TENSOR_PAIRED | RIGHT_TURNED},
    {HAUL_F4E2M1X2, HAUL_F4E2M1X2, HAUL_F8E4M3, 64, 64, HAUL_TENSOR_PAIRED},
};

/* The rows of the left operand, or the columns of the right, that each block has. */
typedef struct side {
    array *numbers, *scales;
    int64_t lines, depth, span, scale_width, set_width;
    bool is_turned;
} side;

static bool has_pairs(const side *s) { return s->numbers->type == HAUL_F4E2M1X2; }

/* Small whole numbers and halves, under scales near 1, keep every sum exact. */
static side draw_side(trial *t, const form *f, int right, int blocks) {
    haul_type type = right ? f->right : f->left;
    bool is_half = f->flags & HAUL_TENSOR_64_ROWS && !(f->flags & LEFT_IN_CELLS);
    side s = {
        .lines = right ? f->columns / blocks : ROWS >> is_half, .depth = f->depth, .is_turned = f->flags & LEFT_TURNED << right};
    s.numbers = input(t, type, blocks * s.lines * s.depth);
    if (is_real(type) && !has_pairs(&s)) SET_ALL(s.numbers, draw(t, 9) - 4);
    if (!f->scales) return s;
    s.span = f->scales == HAUL_F8E8M0 ? 32 : 16;
    s.set_width = right && f->columns > ROWS ? 32 : 16;
    s.scale_width = ((s.depth << has_pairs(&s)) / s.span + CELL - 1) / CELL * s.set_width;
    s.scales = input(t, f->scales, (int64_t)blocks * WARP * s.scale_width);
    int64_t period = right ? WARP * s.scale_width : s.scales->count;
    SET_ALL(s.scales, i < period ? ldexp(1, (int)draw(t, 3) - 1) : element(s.scales, i - period));
    return s;
}

/* `line` counts through the blocks, and `scale_line` within one. */
static double number_at(const side *s, int64_t line, int64_t k, int64_t scale_line) {
    static const double nibbles[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
    int64_t block = line / s->lines, own = line % s->lines, along = k >> has_pairs(s);
    int64_t at = block * s->lines * s->depth + (s->is_turned ? along * s->lines + own : own * s->depth + along);
    double value = has_pairs(s) ? nibbles[s->numbers->before[at] >> k % 2 * 4 & 15] : (double)element(s->numbers, at);
    if (!s->scales) return value;
    int64_t group = k / s->span;
    return value * (double)element(s->scales, (block * WARP + scale_line % WARP) * s->scale_width + group / CELL * s->set_width +
                                                  scale_line / WARP * CELL + group % CELL);
}

/* [lines, depth] */
static haul_value *operand_of(trial *t, haul_builder *b, const side *s) {
    if (!s->is_turned) return staged(t, b, s->numbers, s->lines, s->depth);
    return haul_transpose(b, staged(t, b, s->numbers, s->depth, s->lines), 0, 1);
}

static haul_value *cells_for(trial *t, haul_builder *b, const array *a, int64_t columns) {
    return haul_tensor_memory(b, text_of(t, "cells_of_%s", a->label), a->type, (uint32_t)columns);
}

static void expect_sums(trial *t, haul_builder *b, const form *f, const side *sides, haul_value *sums) {
    enum { RUN = 16 };
    int64_t depth = sides[0].depth << has_pairs(sides), lines = sides[0].lines * (t->items / ROWS);
    double *left = HL_NEW(&t->arena, double, (size_t)(lines * depth)),
           *right = HL_NEW(&t->arena, double, (size_t)(f->columns * depth));
    for (int64_t i = 0; i < lines * depth; i++) left[i] = number_at(&sides[0], i / depth, i % depth, i / depth % ROWS);
    for (int64_t i = 0; i < f->columns * depth; i++) right[i] = number_at(&sides[1], i / depth, i % depth, i / depth);
    bool is_half = f->flags & HAUL_TENSOR_64_ROWS;
    int64_t words = RUN >> is_half;
    for (int column = 0; column < f->columns; column += RUN) {
        haul_value *run =
            haul_load_cells(b, own_place(b, sums, 0, column), (uint32_t)words, is_half ? HAUL_CELLS_SUMS : HAUL_CELLS_ROWS);
        array *got = record(t, run, "the sums");
        for (int64_t i = 0; i < got->count; i++) {
            int64_t cell = is_half ? cell_of(HAUL_CELLS_SUMS, i, words, RUN) : i, row = cell / RUN;
            if (sides[0].lines < ROWS) row = row / WARP * (WARP / 2) + row % WARP;
            double sum = 0;
            for (int64_t k = 0; k < depth; k++) sum += left[row * depth + k] * right[(column + cell % RUN) * depth + k];
            expect(got, i, 2 * sum);
        }
    }
}

/* The first product replaces the sums, and the second adds to them. Odd variants, and pairs, learn of that by an mbarrier. */
void tensor_products(trial *t, haul_builder *b) {
    const form *f = &forms[t->variant];
    int blocks = f->flags & HAUL_TENSOR_PAIRED ? 2 : 1;
    begin(t, ROWS, blocks);
    needs(t, f->left != HAUL_I8 || strcmp(t->target->name, "sm_100") == 0 || strcmp(t->target->name, "sm_110") == 0);
    if (blocks > 1) haul_set_cluster(b, 2, 1, 1);
    side sides[] = {draw_side(t, f, 0, blocks), draw_side(t, f, 1, blocks)};
    haul_value *left = operand_of(t, b, &sides[0]), *right = haul_transpose(b, operand_of(t, b, &sides[1]), 0, 1);
    haul_value *sums = haul_tensor_memory(b, "sums", is_real(f->left) || f->scales ? HAUL_F32 : HAUL_I32, (uint32_t)f->columns);
    haul_value *shared_scales[2] = {0}, *scales[2] = {0}, *held = NULL, *done = AT(haul_mbarriers(b, "done", 1), INT(0));
    for (int n = 0; f->scales && n < 2; n++) {
        shared_scales[n] = staged(t, b, sides[n].scales, WARP, sides[n].scale_width);
        scales[n] = cells_for(t, b, sides[n].scales, sides[n].scale_width);
    }
    if (f->flags & LEFT_IN_CELLS) held = cells_for(t, b, sides[0].numbers, f->depth);
    HAUL_IF (b, EQ(t->thread, INT(0))) {
        haul_mbarrier_init(b, done, INT(1));
        haul_fence_mbarrier_init(b);
    }
    haul_fence_proxy(b);
    if (blocks > 1) haul_cluster_barrier(b);
    else haul_barrier(b);
    bool arrives = t->variant % 2 || blocks > 1;
    HAUL_IF (b, EQ(haul_warp_id(b), INT(t->variant % 4))) {
        for (int n = 0; f->scales && n < 2; n++) haul_copy_to_cells(b, scales[n], shared_scales[n]);
        if (held) haul_copy_to_cells(b, held, left);
        haul_value *first = EQ(scalar(t, HAUL_I32, 1), INT(0));
        haul_tensor_mma(b, sums, held ? held : left, right, first, scales[0], scales[1], f->flags & OWN_FLAGS);
        haul_value *token = haul_tensor_mma(b, sums, held ? held : left, right, NULL, scales[0], scales[1], f->flags & OWN_FLAGS);
        if (arrives) haul_mbarrier_arrive_after_products(b, done, NULL);
        else haul_wait(b, &token, 1);
    }
    if (arrives) haul_mbarrier_wait(b, done, INT(0));
    else haul_barrier(b);
    expect_sums(t, b, f, sides, sums);
}
