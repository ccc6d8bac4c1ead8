/* What threads do together: shuffles, votes and barriers. */
#include "conformance/cases.h"

/* The item whose value a shuffle brings to `item`. */
static int64_t source_of(const trial *t, haul_shuffle_mode mode, int64_t item, int64_t n) {
    int64_t size = t->target->warp_size, lane = item % size;
    switch (mode) {
    case HAUL_SHUFFLE_INDEX: return item - lane + (n % size + size) % size;
    case HAUL_SHUFFLE_UP: return lane >= n ? item - n : item;
    case HAUL_SHUFFLE_DOWN: return lane + n < size ? item + n : item;
    default: return item ^ n;
    }
}

static void shuffle_each_type(trial *t, haul_builder *b) {
    static const char *const names[] = {"bool", "i8", "f16", "f32", "u64", "f64", "f8e4m3x2", "bf16x3", "i32x3", "boolx4"};
    for (int n = 0; n < COUNT_OF(names); n++) {
        haul_type type = haul_type_from_name(names[n]);
        haul_shuffle_mode mode = (haul_shuffle_mode)n % 4;
        int64_t lanes = hl_lanes(type);
        array *xs = input(t, hl_scalar(type), t->items * lanes);
        haul_value *x = load_item(t, xs, hl_lanes(type));
        EXPECT_ALL(record(t, haul_shuffle(b, mode, x, INT(3 + n)), names[n]),
                   element(xs, source_of(t, mode, i / lanes, 3 + n) * lanes + i % lanes));
        if (n % 2 == 0)
            EXPECT_ALL(record(t, haul_broadcast(b, x), names[n]),
                       element(xs, source_of(t, HAUL_SHUFFLE_INDEX, i / lanes, 0) * lanes + i % lanes));
    }
}

static number warp_sum(const trial *t, const array *xs, int64_t item) {
    number sum = 0;
    for (int64_t lane = 0; lane < t->target->warp_size; lane++) sum += element(xs, source_of(t, HAUL_SHUFFLE_INDEX, item, lane));
    return sum;
}

static void shuffle_each_distance(trial *t, haul_builder *b) {
    int64_t size = t->target->warp_size;
    array *xs = input(t, HAUL_I32, t->items), *distances = input(t, HAUL_U8, t->items), *anything = input(t, HAUL_I64, t->items);
    SET_ALL(distances, draw(t, size));
    haul_value *x = load_item(t, xs, 1), *distance = load_item(t, distances, 1);
    const int64_t constants[] = {0, 1, size / 2, size - 1};
    for (haul_shuffle_mode mode = HAUL_SHUFFLE_INDEX; mode <= HAUL_SHUFFLE_XOR; mode++) {
        EXPECT(haul_shuffle(b, mode, x, distance), element(xs, source_of(t, mode, i, (int64_t)element(distances, i))));
        for (int n = 0; n < COUNT_OF(constants); n++)
            EXPECT_ALL(record(t, haul_shuffle(b, mode, x, INT(constants[n])), text_of(t, "mode %u by %ld", mode, constants[n])),
                       element(xs, source_of(t, mode, i, constants[n])));
    }
    EXPECT(haul_shuffle(b, HAUL_SHUFFLE_INDEX, x, load_item(t, anything, 1)),
           element(xs, source_of(t, HAUL_SHUFFLE_INDEX, i, (int64_t)element(anything, i))));

    /* A sum over the warp, in a loop that only the odd warps enter. */
    haul_var *sum = haul_var_create(b, "sum", x), *span = haul_var_create(b, "span", DIV(haul_warp_size(b), INT(2)));
    HAUL_IF (b, EQ(REM(haul_warp_id(b), INT(2)), INT(1))) {
        HAUL_WHILE (b, haul_gt(b, GET(span), INT(0))) {
            haul_set(b, sum, ADD(GET(sum), haul_shuffle(b, HAUL_SHUFFLE_XOR, GET(sum), GET(span))));
            haul_set(b, span, DIV(GET(span), INT(2)));
        }
    }
    EXPECT(GET(sum), i / size % 2 ? warp_sum(t, xs, i) : element(xs, i));
}

void shuffles(trial *t, haul_builder *b) {
    set_shape_3d(t, t->variant ? (const uint32_t[]){8, 4, 4} : (const uint32_t[]){128, 1, 1}, (const uint32_t[]){2, 1, 1});
    (t->variant ? shuffle_each_type : shuffle_each_distance)(t, b);
}

/* A bit for each lane of the item's warp that exists and whose element is `wanted`. */
static uint64_t lanes_where(const trial *t, const array *ps, int64_t item, bool wanted) {
    uint64_t lanes = 0;
    for (int64_t lane = 0, first = item - item % t->target->warp_size; lane < t->target->warp_size && first + lane < t->items;
         lane++)
        lanes |= (uint64_t)((element(ps, first + lane) != 0) == wanted) << lane;
    return lanes;
}

/* In the second variant the last warp is short. */
void votes(trial *t, haul_builder *b) {
    set_shape(t, t->variant ? 64 * 4 + 13 : 64 * 6, 1);
    array *ps = input(t, HAUL_BOOL, t->items);
    /* After 64 random ones come runs with none, only the last, all but the last, all, and only the first. */
    for (int64_t i = 64; i < t->items; i++) set_bits(ps, i, (i >= 191 && i <= 320) && i != 255);
    haul_value *p = load_item(t, ps, 1);
    EXPECT(haul_ballot(b, p), lanes_where(t, ps, i, true));
    EXPECT(haul_ballot(b, haul_not(b, p)), lanes_where(t, ps, i, false));
    EXPECT(haul_vote_any(b, p), lanes_where(t, ps, i, true) != 0);
    EXPECT(haul_vote_all(b, p), lanes_where(t, ps, i, false) == 0);

    haul_value *elected = haul_ballot(b, haul_elect(b));
    EXPECT(haul_popcount(b, elected), 1);
    EXPECT(EQ(haul_ballot(b, haul_elect(b)), elected), true);
}

/* Values pass round a ring of threads, one step a trip, through each kind of memory and under each kind of barrier. */
void barriers(trial *t, haul_builder *b) {
    enum { THREADS = 192, TRIPS = 5, HOP = 70 };
    set_shape(t, THREADS, 2);
    array *global = shaped_array(t, HAUL_I32, HAUL_READ_WRITE, SHAPE(2, THREADS));
    haul_value *trips = scalar(t, HAUL_I32, TRIPS), *shared = haul_shared_1d(b, "ring", HAUL_I32, THREADS);
    haul_value *rings[] = {shared, haul_row(b, global->view, haul_block_id(b, 0))};
    for (int n = 0; n < 4; n++) {
        bool whole_block = n < 2;
        void (*barrier)(haul_builder *) = whole_block ? haul_barrier : haul_warp_barrier;
        haul_value *ring = rings[n % 2],
                   *next = whole_block ? REM(ADD(t->thread, INT(HOP)), INT(THREADS)) : haul_xor(b, t->thread, INT(21));
        haul_var *held = haul_var_create(b, "held", t->item);
        HAUL_FOR (b, trip, INT(0), trips, INT(1)) {
            haul_store(b, AT(ring, t->thread), ADD(GET(held), trip));
            barrier(b);
            haul_set(b, held, LOAD(ring, next));
            barrier(b);
        }
        EXPECT(GET(held),
               (whole_block ? i - i % THREADS + (i + (int64_t)TRIPS * HOP) % THREADS : i ^ 21) + TRIPS * (TRIPS - 1) / 2);
    }
    EXPECT_ALL(global, i + TRIPS * (TRIPS - 1) / 2);
}

/* Warp 0 produces for warp 2, while warps 1 and 3 trade. */
void named_barriers(trial *t, haul_builder *b) {
    needs(t, is_nvidia(t, 0));
    set_shape(t, 128, 1);
    haul_value *slots = haul_shared_1d(b, "slots", HAUL_I32, 128), *warp = DIV(t->thread, INT(32));
    haul_var *got = haul_var_create(b, "got", INT(-1));
    haul_store(b, AT(slots, t->thread), t->thread);
    HAUL_IF (b, EQ(warp, INT(0))) {
        haul_named_barrier_arrive(b, 1, 64);
        haul_else(b);
        HAUL_IF (b, EQ(warp, INT(2))) {
            haul_named_barrier(b, 1, 64);
            haul_else(b);
            haul_named_barrier(b, 15, 64);
        }
        haul_set(b, got, LOAD(slots, haul_xor(b, t->thread, INT(64))));
    }
    EXPECT(GET(got), i < 32 ? -1 : i ^ 64);
}
