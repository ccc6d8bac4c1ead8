/* Shared and local arrays. */
#include "conformance/cases.h"

typedef struct layout {
    haul_type type;
    int64_t rows, columns;
    haul_swizzle swizzle;
    uint32_t padding;
} layout;

/* Where element `at` of a row lies, in bytes from the array's start, for rows no wider than the swizzle. */
static int64_t byte_offset(const layout *l, int64_t row, int64_t column) {
    int64_t plain = (row * (l->columns + l->padding) + column) * haul_type_size(l->type);
    return l->swizzle ? plain ^ plain / 128 % (l->swizzle / 16) * 16 : plain;
}

/* Threads write runs along the rows, and read single elements down the columns, then a run that crosses a 16-byte piece. */
static void check_layout(trial *t, haul_builder *b, const layout *l, int index) {
    enum { RUN = 4 };
    haul_value *tile = haul_shared_2d(b, text_of(t, "tile%d", index), l->type, l->rows, l->columns);
    haul_set_layout(b, tile, l->swizzle, l->padding);
    array *from = input(t, l->type, l->rows * l->columns);
    HAUL_FOR (b, at, MUL(t->thread, INT(RUN)), INT(from->count), INT(RUN * t->threads))
        haul_store(b, AT(tile, DIV(at, INT(l->columns)), REM(at, INT(l->columns))), haul_load_vector(b, AT(from->view, at), RUN));
    haul_barrier(b);

    haul_value *row = REM(t->thread, INT(l->rows)), *column = REM(MUL(t->thread, INT(3)), INT(l->columns));
    EXPECT(LOAD(haul_transpose(b, tile, 0, 1), column, row), element(from, i % l->rows * l->columns + i * 3 % l->columns));
    haul_value *tail = haul_slice(b, haul_row(b, tile, row), 0, INT(1), INT(l->columns - 1));
    EXPECT(haul_load_vector(b, AT(tail, INT(1)), 5), element(from, i / 5 % l->rows * l->columns + 2 + i % 5));
    if (l->swizzle && l->columns * haul_type_size(l->type) > l->swizzle) return;
    EXPECT(SUB(haul_address(b, AT(tile, row, column)), haul_address(b, AT(tile, INT(0), INT(0)))),
           byte_offset(l, i % l->rows, i * 3 % l->columns));
}

void shared_layouts(trial *t, haul_builder *b) {
    static const layout layouts[] = {{HAUL_U8, 5, 12, HAUL_SWIZZLE_NONE, 0},  {HAUL_F32, 9, 32, HAUL_SWIZZLE_NONE, 1},
                                     {HAUL_F32, 20, 8, HAUL_SWIZZLE_32, 0},   {HAUL_F16, 17, 32, HAUL_SWIZZLE_64, 0},
                                     {HAUL_F64, 16, 16, HAUL_SWIZZLE_128, 0}, {HAUL_I32, 11, 64, HAUL_SWIZZLE_128, 0}};
    set_shape(t, 64, 1);
    for (int n = 0; n < COUNT_OF(layouts); n++) check_layout(t, b, &layouts[n], n);

    /* Other shapes and types for the same bytes. */
    haul_value *cube = haul_shared(b, "cube", HAUL_U32, 3, (const int64_t[]){4, 2, 8});
    haul_store(b, AT(haul_reshape(b, cube, 1, (haul_value *[]){INT(64)}), t->thread),
               haul_convert(b, HAUL_U32, MUL(t->thread, INT(258))));
    haul_barrier(b);
    EXPECT(LOAD(haul_reinterpret(b, cube, HAUL_U8), REM(t->thread, INT(4)), INT(1), DIV(t->thread, INT(2))),
           (i % 4 * 16 + 8 + i / 8) * 258 >> i / 2 % 4 * 8 & 0xff);
}

/* Threads write every `step`-th element and its last, and then read those of other threads. */
static void check_far_ends(trial *t, haul_builder *b, haul_value *shared, int64_t count, int64_t mark) {
    int64_t step = (count - 1) / (t->threads - 1);
    haul_store(b, AT(shared, SUB(INT(count - 1), MUL(t->thread, INT(step)))), ADD(t->item, INT(mark)));
    haul_barrier(b);
    haul_value *other = SUB(INT(t->threads - 1), t->thread);
    EXPECT(LOAD(shared, SUB(INT(count - 1), MUL(other, INT(step)))), i - i % t->threads + t->threads - 1 - i % t->threads + mark);
}

/* The second variant needs more than the 48 KiB that NVIDIA gives unasked. */
void dynamic_shared(trial *t, haul_builder *b) {
    int64_t half = t->variant ? 7000 : 100;
    set_shape(t, 64, 2);
    haul_value *half_value = scalar(t, HAUL_I32, (number)half), *fixed = haul_shared_1d(b, "fixed", HAUL_I32, 67);
    haul_value *dynamic = haul_shared_dynamic(b, "dynamic", HAUL_I32, MUL(half_value, INT(2)));
    haul_value *odd = haul_shared_1d(b, "odd", HAUL_U8, 3);
    fill_shared(t, odd, 3, 9);
    check_far_ends(t, b, fixed, 67, 1000);
    check_far_ends(t, b, haul_slice(b, dynamic, 0, INT(0), half_value), half, 2000);
    check_far_ends(t, b, haul_slice(b, dynamic, 0, half_value, half_value), half, 3000);
    EXPECT(LOAD(fixed, INT(66)), i - i % t->threads + 1000);
    EXPECT(LOAD(odd, INT(2)), 9);
    EXPECT(haul_dim(b, dynamic, 0), 2 * half);
}

/* All that the smallest chips have, and then more than some have. */
void large_shared(trial *t, haul_builder *b) {
    int64_t bytes = t->variant ? 160 << 10 : 64 << 10;
    set_shape(t, 64, 2);
    if (bytes > t->target->max_shared_bytes) t->refusal = HAUL_ERROR_DOES_NOT_FIT;
    check_far_ends(t, b, haul_shared_1d(b, "most", HAUL_I32, bytes / 4 - 64), bytes / 4 - 64, 0);
    check_far_ends(t, b, haul_shared_1d(b, "rest", HAUL_I32, 64), 64, 500);
}

static int64_t histogram_in_c(const array *bytes, int64_t item, int64_t bin) {
    int64_t count = 0;
    for (int64_t n = 0; n < 10; n++) count += bytes->before[item * 10 + n] % 6 == (uint64_t)bin;
    return count;
}

void local_arrays(trial *t, haul_builder *b) {
    set_shape(t, 96, 1);
    haul_value *fixed = haul_local(b, "fixed", HAUL_F32, 2, (const int64_t[]){2, 4});
    array *runs = input(t, HAUL_F32, 3L * t->items);
    haul_store(b, AT(fixed, INT(1), INT(1)), load_item(t, runs, 3));
    EXPECT(haul_load_vector(b, AT(haul_row(b, fixed, INT(1)), INT(0)), 4), i % 4 ? element(runs, i / 4 * 3 + i % 4 - 1) : 0);

    haul_value *bins = haul_local(b, "bins", HAUL_U16, 1, (const int64_t[]){6});
    array *bytes = shaped_array(t, HAUL_U8, HAUL_READ, SHAPE(t->items, 10));
    HAUL_FOR (b, n, INT(0), INT(10), INT(1)) {
        haul_value *bin = AT(bins, REM(LOAD(bytes->view, t->item, n), INT(6)));
        haul_store(b, bin, ADD(haul_load(b, bin), INT(1)));
    }
    EXPECT(haul_load_vector(b, AT(bins, INT(0)), 6), histogram_in_c(bytes, i / 6, i % 6));

    /* One that is declared in a loop starts from zeros on every trip. */
    haul_var *sum = haul_var_create(b, "sum", haul_i64(b, 0));
    HAUL_FOR (b, trip, INT(0), INT(3), INT(1)) {
        haul_value *fresh = haul_local(b, "fresh", HAUL_I64, 1, (const int64_t[]){100});
        haul_store(b, AT(fresh, ADD(t->thread, trip)), ADD(trip, INT(10)));
        haul_set(b, sum, ADD(GET(sum), ADD(LOAD(fresh, t->thread), LOAD(fresh, ADD(t->thread, INT(2))))));
    }
    EXPECT(GET(sum), 22);
}
