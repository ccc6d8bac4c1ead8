/* Tokens, groups and marks. Copies land as late as the waits allow, so a count that is too high gives a wrong answer. */
#include "conformance/cases.h"

enum { THREADS = 128, MAX_STAGES = 4 };

/* Rows of one run for each thread, and shared slots that hold a row each. */
typedef struct feed {
    trial *t;
    int64_t run;
    array *rows;
    haul_value *slots, *own;
} feed;

static feed make_feed(trial *t, int64_t rows, int64_t slots, int64_t run) {
    haul_builder *b = t->b;
    set_shape(t, THREADS, 1);
    needs_copy_engine(t);
    array *source = shaped_array(t, HAUL_U32, HAUL_READ, SHAPE(rows, THREADS * run));
    haul_assume_rows_aligned(b, source->view, 16);
    return (feed){t, run, source, haul_shared_2d(b, "slots", HAUL_U32, slots, THREADS * run), MUL(t->thread, INT(run))};
}

static haul_value *fetch(const feed *f, haul_value *slot, haul_value *row) {
    haul_builder *b = f->t->b;
    return haul_copy_async(b, AT(f->slots, slot, f->own), AT(f->rows->view, row, f->own), (uint32_t)f->run, 0);
}

/* The last element that the thread itself copied, which needs no barrier. */
static haul_value *own_element(const feed *f, haul_value *slot) {
    haul_builder *b = f->t->b;
    return LOAD(f->slots, slot, ADD(f->own, INT(f->run - 1)));
}

static number own_in_row(const feed *f, int64_t row, int64_t thread) {
    return element(f->rows, (row * THREADS + thread + 1) * f->run - 1);
}

/* Stores a slot backwards as a row of `out`, so that each thread reads what others copied. */
static void drain(const feed *f, const array *out, haul_value *slot, haul_value *row) {
    haul_builder *b = f->t->b;
    haul_store(b, AT(out->view, row, f->t->thread), LOAD(f->slots, slot, SUB(INT(THREADS * f->run - 1), f->own)));
}

static array *drained_rows(const feed *f, int64_t rows) {
    array *out = shaped_array(f->t, HAUL_U32, HAUL_WRITE, SHAPE(rows, THREADS));
    EXPECT_ALL(out, own_in_row(f, i / THREADS, THREADS - 1 - i % THREADS));
    return out;
}

static haul_value *fetch_if_there(const feed *f, haul_value *row, haul_value *rows, int stages, bool masks) {
    haul_builder *b = f->t->b;
    haul_value *slot = REM(row, INT(stages));
    if (masks)
        return haul_copy_async_masked(b, AT(f->slots, slot, f->own), AT(f->rows->view, row, f->own), (uint32_t)f->run,
                                      LT(row, rows), HAUL_COPY_ZERO_FILL);
    haul_var *token = haul_var_create(b, "token", haul_token_none(b));
    HAUL_IF (b, LT(row, rows)) haul_set(b, token, fetch(f, slot, row));
    return GET(token);
}

/* A ring whose tokens move through variables: guarded and uncommitted, masked and committed, and with fewer trips than stages. */
void token_ring(trial *t, haul_builder *b) {
    static const struct ring {
        int stages, trips, run;
        bool masks, commits;
    } rings[] = {{2, 5, 1, false, false}, {3, 8, 4, true, true}, {4, 2, 4, false, true}};
    const struct ring *r = &rings[t->variant];
    feed f = make_feed(t, r->trips, r->stages, r->run);
    array *out = drained_rows(&f, r->trips);
    haul_value *trips = scalar(t, HAUL_I32, r->trips);
    haul_var *pending[MAX_STAGES] = {0};
    for (int n = 0; n < r->stages - 1; n++) {
        haul_value *token = fetch_if_there(&f, INT(n), trips, r->stages, r->masks);
        pending[n] = haul_var_create(b, "pending", r->commits ? haul_commit(b, NULL, 0) : token);
    }
    HAUL_FOR (b, trip, INT(0), trips, INT(1)) {
        haul_wait(b, VALUES(GET(pending[0])));
        haul_barrier(b);
        for (int n = 0; n < r->stages - 2; n++) haul_set(b, pending[n], GET(pending[n + 1]));
        haul_value *token = fetch_if_there(&f, ADD(trip, INT(r->stages - 1)), trips, r->stages, r->masks);
        haul_set(b, pending[r->stages - 2], r->commits ? haul_commit(b, NULL, 0) : token);
        drain(&f, out, REM(trip, INT(r->stages)), trip);
    }
    haul_wait(b, VALUES(GET(pending[r->stages - 2])));
}

/* Waits in another order than the copies, and with later copies that only some threads, or no thread, will issue. */
void tokens_through_branches(trial *t, haul_builder *b) {
    feed f = make_feed(t, 9, 9, 1);
    haul_value *first = fetch(&f, INT(0), INT(0)), *third = fetch(&f, INT(2), INT(2)), *second = fetch(&f, INT(1), INT(1));
    haul_var *chosen = haul_var_create(b, "chosen", haul_token_none(b)), *last = haul_var_create(b, "last", haul_token_none(b));
    haul_value *is_low = LT(t->thread, INT(40));
    HAUL_IF (b, is_low) {
        haul_set(b, chosen, fetch(&f, INT(3), INT(3)));
        haul_set(b, last, fetch(&f, INT(4), INT(4)));
        haul_else(b);
        haul_set(b, chosen, fetch(&f, INT(3), INT(5)));
    }
    HAUL_FOR (b, row, INT(6), scalar(t, HAUL_I32, 6), INT(1)) haul_set(b, last, fetch(&f, row, row));
    haul_wait(b, VALUES(haul_token_join(b, VALUES(first, second, haul_token_none(b)))));
    EXPECT(own_element(&f, INT(1)), own_in_row(&f, 1, i));
    EXPECT(own_element(&f, INT(0)), own_in_row(&f, 0, i));
    haul_wait(b, VALUES(third));
    EXPECT(own_element(&f, INT(2)), own_in_row(&f, 2, i));
    haul_wait(b, VALUES(GET(chosen)));
    EXPECT(own_element(&f, INT(3)), own_in_row(&f, i < 40 ? 3 : 5, i));
    haul_wait(b, VALUES(GET(last)));
    EXPECT(own_element(&f, haul_select(b, is_low, INT(4), INT(0))), own_in_row(&f, i < 40 ? 4 : 0, i));
}

/* Groups of one, two and no copies, under NVIDIA's names and then under AMD's. */
void counted_groups(trial *t, haul_builder *b) {
    static const int sizes[] = {1, 2, 0, 1, 2};
    bool marks = t->variant;
    feed f = make_feed(t, 6, 6, marks ? 1 : 4);
    int row = 0;
    for (int group = 0; group < COUNT_OF(sizes); group++) {
        haul_value *tokens[2];
        for (int n = 0; n < sizes[group]; n++, row++) tokens[n] = fetch(&f, INT(row), INT(row));
        if (marks) haul_mark(b);
        else haul_commit(b, tokens, (uint32_t)sizes[group]);
    }
    row = 0;
    for (int group = 0; group < COUNT_OF(sizes); group++) {
        (marks ? haul_wait_marks : haul_wait_groups)(b, COUNT_OF(sizes) - 1 - group);
        for (int n = 0; n < sizes[group]; n++, row++) EXPECT(own_element(&f, INT(row)), own_in_row(&f, row, i));
    }
}

/* Threads trade through global memory, by a barrier that has copies in flight across it. */
void barrier_with_copies_in_flight(trial *t, haul_builder *b) {
    enum { TRIPS = 3 };
    feed f = make_feed(t, TRIPS, 1, 4);
    array *board = output(t, HAUL_I32, THREADS), *out = drained_rows(&f, TRIPS);
    haul_var *held = haul_var_create(b, "held", t->thread);
    HAUL_FOR (b, trip, INT(0), scalar(t, HAUL_I32, TRIPS), INT(1)) {
        haul_store(b, AT(board->view, t->thread), ADD(GET(held), INT(1000)));
        haul_value *token = fetch(&f, INT(0), trip);
        haul_barrier(b);
        haul_set(b, held, LOAD(board->view, SUB(INT(THREADS - 1), t->thread)));
        haul_wait(b, &token, 1);
        haul_barrier(b);
        drain(&f, out, INT(0), trip);
        haul_barrier(b);
    }
    EXPECT(GET(held), TRIPS * 1000 + THREADS - 1 - i);
    EXPECT_ALL(board, TRIPS * 1000 + i);
}
