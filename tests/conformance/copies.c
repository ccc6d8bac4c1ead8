/* A thread's asynchronous copies, in every shape that changes how a chip has to do them. */
#include "conformance/cases.h"

enum { UNTOUCHED = 101 };

typedef enum placement {
    DENSE,   /* each thread's run follows its neighbour's, as AMD's engine needs */
    SPACED,  /* with a gap of one run after each */
    REVERSED /* the last thread's first */
} placement;

typedef enum mask {
    NO_MASK,
    FEW_THREADS, /* a bool that holds in 2 of 32 threads */
    ANY_COUNT,   /* a loaded count, from below 0 to above the run's length */
    ARRAY_END    /* the count that is left of an array that ends within a run */
} mask;

typedef struct scenario {
    placement placement;
    mask mask;
    uint32_t flags;
    bool gathers;   /* the source of each thread's run is loaded */
    bool diverges;  /* the two arms of a branch copy from different arrays, and some threads do not copy */
    bool unaligned; /* both ends lie one element off, and nothing is stated of the source */
    int threads;
} scenario;

static const scenario scenarios[] = {
    {DENSE, .threads = 128},
    {DENSE, .flags = HAUL_COPY_BYPASS_L1, .gathers = true, .threads = 128},
    {DENSE, .gathers = true, .threads = 80},
    {DENSE, .unaligned = true, .threads = 64},
    {DENSE, .diverges = true, .threads = 192},
    {SPACED, .threads = 64},
    {REVERSED, .gathers = true, .diverges = true, .threads = 128},
    {DENSE, FEW_THREADS, HAUL_COPY_SKIP, .threads = 128},
    {DENSE, FEW_THREADS, HAUL_COPY_ZERO_FILL, .gathers = true, .threads = 128},
    {DENSE, ANY_COUNT, HAUL_COPY_SKIP, .threads = 128},
    {DENSE, ANY_COUNT, HAUL_COPY_ZERO_FILL, .threads = 128},
    {DENSE, ARRAY_END, HAUL_COPY_ZERO_FILL | HAUL_COPY_BYPASS_L1, .threads = 128},
    {DENSE, ARRAY_END, HAUL_COPY_SKIP, .threads = 100},
    {SPACED, ANY_COUNT, HAUL_COPY_ZERO_FILL, .diverges = true, .unaligned = true, .threads = 128},
};

/* One copy of a scenario. */
typedef struct copy {
    const scenario *s;
    haul_type type;
    int64_t count, size; /* of a run, and of the shared array */
    haul_value *shared;
    array *from[2], *runs, *valid;
} copy;

/* 0 and 1 are the arms. Threads 64 to 127 stay out, so that a whole wave jumps over both. */
static int64_t arm_of(const copy *c, int64_t thread) { return !c->s->diverges ? 0 : thread / 64 == 1 ? 2 : thread % 3; }

static int64_t destination_of(const copy *c, int64_t thread) {
    int64_t slot = c->s->placement == SPACED ? 2 * thread : c->s->placement == REVERSED ? c->s->threads - 1 - thread : thread;
    return slot * c->count + c->s->unaligned;
}

static int64_t source_of(const copy *c, int64_t thread) {
    return (c->runs ? (int64_t)element(c->runs, thread) : thread) * c->count + c->s->unaligned;
}

static int64_t valid_in(const copy *c, int64_t thread) {
    switch (c->s->mask) {
    case FEW_THREADS: return thread % 32 == 3 || thread % 32 == 30 ? c->count : 0;
    case ANY_COUNT: return (int64_t)element(c->valid, thread);
    case ARRAY_END: return c->from[0]->count - source_of(c, thread);
    default: return c->count;
    }
}

static void prepare(trial *t, copy *c, int index) {
    const scenario *s = c->s;
    c->size = t->threads * c->count * (s->placement == SPACED ? 2 : 1) + s->unaligned;
    c->shared = haul_shared_1d(t->b, text_of(t, "to%d", index), c->type, c->size);
    fill_shared(t, c->shared, c->size, UNTOUCHED);
    int64_t length = s->mask == ARRAY_END ? 37 * c->count + c->count / 2 + 1 : t->threads * c->count + s->unaligned;
    for (int arm = 0; arm <= s->diverges; arm++) c->from[arm] = (s->unaligned ? input : aligned_input)(t, c->type, length);
    if (s->gathers) {
        /* A source that is masked out lies far outside its view. */
        c->runs = input(t, HAUL_I32, t->threads);
        SET_ALL(c->runs, s->mask == FEW_THREADS && !valid_in(c, i) ? -1000000 : draw(t, t->threads));
    }
    if (s->mask == ANY_COUNT) {
        c->valid = input(t, index % 2 ? HAUL_I64 : HAUL_I8, t->threads);
        SET_ALL(c->valid, i == 9 ? highest_of(c->valid->type) / 2 + 1 : draw(t, c->count + 4) - 1);
    }
}

static haul_value *issue(trial *t, haul_builder *b, const copy *c, int arm) {
    const scenario *s = c->s;
    haul_value *slot = s->placement == SPACED     ? MUL(t->thread, INT(2))
                       : s->placement == REVERSED ? SUB(INT(t->threads - 1), t->thread)
                                                  : t->thread;
    haul_value *to = AT(c->shared, ADD(MUL(slot, INT(c->count)), INT(s->unaligned)));
    haul_value *first = ADD(MUL(c->runs ? load_item(t, c->runs, 1) : t->thread, INT(c->count)), INT(s->unaligned));
    haul_value *from = AT(c->from[arm]->view, first), *valid = NULL;
    uint32_t count = (uint32_t)c->count,
             flags = c->count * haul_type_size(c->type) % 16 ? s->flags & ~HAUL_COPY_BYPASS_L1 : s->flags;
    switch (s->mask) {
    case NO_MASK: return haul_copy_async(b, to, from, count, flags);
    case FEW_THREADS: valid = haul_or(b, EQ(REM(t->thread, INT(32)), INT(3)), EQ(REM(t->thread, INT(32)), INT(30))); break;
    case ANY_COUNT: valid = load_item(t, c->valid, 1); break;
    case ARRAY_END: valid = SUB(haul_dim(b, c->from[arm]->view, 0), first); break;
    }
    return haul_copy_async_masked(b, to, from, count, valid, flags);
}

static haul_value *issue_in_arms(trial *t, haul_builder *b, const copy *c) {
    haul_var *token = haul_var_create(b, "token", haul_token_none(b));
    HAUL_IF (b, haul_ne(b, DIV(t->thread, INT(64)), INT(1))) {
        HAUL_IF (b, EQ(REM(t->thread, INT(3)), INT(0))) {
            haul_set(b, token, issue(t, b, c, 0));
            haul_else(b);
            HAUL_IF (b, EQ(REM(t->thread, INT(3)), INT(1))) haul_set(b, token, issue(t, b, c, 1));
        }
    }
    return GET(token);
}

static void expect_copied(trial *t, const copy *c) {
    array *result = record_shared(t, c->shared, c->size, text_of(t, "%ld of %s", c->count, haul_type_name(c->type)));
    EXPECT_ALL(result, UNTOUCHED);
    for (int64_t thread = 0; thread < t->threads; thread++) {
        for (int64_t n = 0, arm = arm_of(c, thread); arm < 2 && n < c->count; n++) {
            if (n < valid_in(c, thread))
                expect(result, destination_of(c, thread) + n, element(c->from[arm], source_of(c, thread) + n));
            else if (c->s->flags & HAUL_COPY_ZERO_FILL) expect(result, destination_of(c, thread) + n, 0);
        }
    }
}

/* Each scenario copies 4 bytes, 16 bytes, and two of the other shapes. All are in flight at once. */
void copies(trial *t, haul_builder *b) {
    static const copy shapes[] = {
        {.type = HAUL_F32, .count = 1},    {.type = HAUL_F16, .count = 8}, {.type = HAUL_F16, .count = 3},
        {.type = HAUL_F32, .count = 12},   {.type = HAUL_U8, .count = 4},  {.type = HAUL_F64, .count = 3},
        {.type = HAUL_F8E4M3, .count = 1}, {.type = HAUL_I32, .count = 4}, {.type = HAUL_BF16, .count = 4}};
    enum { COPIES = 4, OTHERS = COUNT_OF(shapes) - 2 };
    const scenario *s = &scenarios[t->variant];
    set_shape(t, s->threads, 1);
    if (s->placement == DENSE && !s->unaligned) needs_copy_engine(t);
    copy all[COPIES];
    haul_value *tokens[COPIES];
    for (int n = 0; n < COPIES; n++) {
        all[n] = shapes[n < 2 ? n : 2 + (2 * t->variant + n) % OTHERS];
        all[n].s = s;
        prepare(t, &all[n], n);
    }
    haul_barrier(b);
    for (int n = 0; n < COPIES; n++) tokens[n] = s->diverges ? issue_in_arms(t, b, &all[n]) : issue(t, b, &all[n], 0);
    haul_wait(b, tokens, COPIES);
    haul_barrier(b);
    for (int n = 0; n < COPIES; n++) expect_copied(t, &all[n]);
}

/* A tile of a matrix whose rows are padded, into shared arrays of each layout, by a 2-D block. */
void copies_into_layouts(trial *t, haul_builder *b) {
    enum { ROWS = 16, COLUMNS = 64, RUN = 8, STRIDE = 80 };
    static const uint32_t layouts[][2] = {{0, 0}, {0, 8}, {0, 2}, {HAUL_SWIZZLE_128, 0}, {HAUL_SWIZZLE_32, 0}};
    set_shape_3d(t, (const uint32_t[]){COLUMNS / RUN, ROWS, 1}, (const uint32_t[]){1, 1, 1});
    needs_copy_engine(t);
    array *matrix = shaped_array(t, HAUL_F16, HAUL_READ, SHAPE(ROWS, STRIDE));
    haul_assume_rows_aligned(b, matrix->view, 16);
    haul_value *row = haul_thread_id(b, 1), *column = MUL(haul_thread_id(b, 0), INT(RUN)), *tiles[COUNT_OF(layouts)];
    for (int n = 0; n < COUNT_OF(layouts); n++) {
        tiles[n] = haul_shared_2d(b, text_of(t, "tile%d", n), HAUL_F16, ROWS, COLUMNS);
        haul_set_layout(b, tiles[n], layouts[n][0], layouts[n][1]);
        haul_copy_async(b, AT(tiles[n], row, column), AT(matrix->view, row, ADD(column, INT(RUN))), RUN, 0);
    }
    haul_wait(b, VALUES(haul_commit(b, NULL, 0)));
    haul_barrier(b);
    for (int n = 0; n < COUNT_OF(layouts); n++)
        EXPECT(haul_load_vector(b, AT(tiles[n], REM(t->thread, INT(ROWS)), MUL(DIV(t->thread, INT(ROWS)), INT(RUN))), RUN),
               element(matrix, i / RUN % ROWS * STRIDE + RUN + i / RUN / ROWS * RUN + i % RUN));
}

/* Two rounds through one buffer: by tokens, or by counted groups. Then each thread reads back what it stored. */
void async_stores(trial *t, haul_builder *b) {
    enum { THREADS = 96, RUN = 7, SIZE = THREADS * 8 };
    bool counted = t->variant;
    set_shape(t, THREADS, 1);
    t->engines = t->target->engines & HAUL_ENGINE_LDS_ASYNC;
    array *from = aligned_input(t, HAUL_F32, 2L * SIZE), *to = output(t, HAUL_F32, 2L * SIZE);
    haul_assume_rows_aligned(b, to->view, 16);
    haul_value *buffer = haul_shared_1d(b, "buffer", HAUL_F32, SIZE), *own = MUL(t->thread, INT(8)), *stores[2];
    for (int round = 0; round < 2; round++) {
        haul_value *at = ADD(own, INT(round * SIZE));
        haul_wait(b, VALUES(haul_copy_async(b, AT(buffer, own), AT(from->view, at), 8, 0)));
        stores[round] = haul_store_async(b, AT(to->view, at), AT(buffer, own), RUN);
        if (counted) stores[round] = haul_commit_stores(b, &stores[round], 1);
        if (counted) haul_wait_store_groups_read(b, 0);
        else haul_wait_read(b, &stores[round], 1);
    }
    if (counted) haul_wait_store_groups(b, 1);
    else haul_wait(b, stores, 1);
    EXPECT(LOAD(to->view, own), element(from, 8 * i));
    if (counted) haul_wait_store_groups(b, 0);
    else haul_wait(b, &stores[1], 1);
    EXPECT_ALL(to, element(i % 8 < RUN ? from : to, i));
}
