/* Runs that are too large to check whole: the packed shadow, the limit on memory, samples and progress. */
#include "fixture.h"

#include "cpu/pages.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { MIB = 1 << 20 };

static uint64_t progress_of(const fixture *f, haul_progress_count count) { return haul_launch_progress(f->run.launch, count); }

static void assert_says(const fixture *f, const char *words) {
    ck_assert_msg(strstr(haul_diag_text(f->diag), words), "'%s' is not in: %s", words, haul_diag_text(f->diag));
}

/* Pages */

static uint32_t draw(uint64_t *state) { return (uint32_t)((*state = *state * 6364136223846793005 + 1442695040888963407) >> 32); }

/* Odd pages are random in every field, and even ones go in steps. */
static hl_access access_for(uint64_t *state, uint64_t page, uint32_t cell) {
    if (page % 2 == 0) return (hl_access){.time = 7, .thread = (uint16_t)cell, .slot = (uint16_t)cell, .cluster = cell / 40};
    hl_access a = {.time = draw(state) / 2 + 1};
    uint32_t threads = draw(state), bits = draw(state);
    a.thread = (uint16_t)threads, a.slot = (uint16_t)(threads >> 16), a.cluster = draw(state);
    a.point = bits >> 9, a.kind = bits & 3, a.timeline = bits >> 2 & 15, a.async_proxy = bits >> 6 & 1, a.refills = bits >> 7 & 1;
    a.is_narrow = bits >> 8 & 1;
    return a;
}

static bool exchange(hl_access *at, hl_access wanted, bool fills) {
    if (fills) *at = wanted;
    return at->time == wanted.time && at->thread == wanted.thread && at->slot == wanted.slot && at->point == wanted.point &&
           at->kind == wanted.kind && at->timeline == wanted.timeline && at->async_proxy == wanted.async_proxy &&
           at->refills == wanted.refills && at->is_narrow == wanted.is_narrow && at->cluster == wanted.cluster;
}

/* Fills a cell that has no readers, or says whether it still holds what it was filled with. */
static bool visit_cell(hl_pool *crowds, hl_shadow_cell *at, uint64_t *state, uint64_t page, uint32_t index, bool fills) {
    uint32_t choice = page % 2 ? draw(state) : (uint32_t)page / 10, readers = choice / 2 % 6, kinds = 0;
    if (fills) at->write.time = 0;
    bool agrees = choice % 2 ? !at->write.time : exchange(&at->write, access_for(state, page, index), fills);
    if (fills) hl_expect_readers(crowds, at, readers);
    agrees &= hl_reader_count(at) == readers;
    for (uint32_t r = 0; agrees && r < readers; r++) {
        hl_access reader = access_for(state, page, index + r);
        if (fills) hl_set_reader(at, r, reader);
        agrees &= exchange(&hl_readers_of(at)[r], reader, false);
        kinds |= hl_kinds_of(&reader);
    }
    return agrees && (readers < 2 || (at->many.all->kinds == kinds && at->many.all->capacity >= readers));
}

static void fail_to_allocate(void *context) { ck_abort_msg("out of memory %p", context); }
static void allow_growth(void *context, size_t bytes) { (void)context, (void)bytes; }
static const hl_pool_owner generous = {fail_to_allocate, allow_growth, NULL};

/* An access of a whole page opens it. */
static hl_page *open_page(hl_pages *pages, uint64_t number, uint32_t *forms) {
    for (hl_page *p; (p = hl_page_to_pack(pages)); forms[p->form]++) hl_pack_page(pages, p);
    return hl_page_for(pages, number * HL_GLOBAL_PAGE_BYTES, HL_GLOBAL_PAGE_BYTES);
}

START_TEST(packing_a_page_loses_nothing) {
    enum { PAGES = 2000 };
    hl_pages pages = {0};
    hl_pages_set_owner(&pages, generous);
    uint32_t wrong = 0, forms[HL_PAGE_IN_TABLE + 1] = {0};
    for (uint32_t round = 0; round < 3 * PAGES; round++) {
        uint64_t number = round % PAGES, state = number;
        hl_page *p = open_page(&pages, number * 5, forms);
        uint32_t shift = number / 2 % (HL_LARGEST_CELL_SHIFT + 1), count = HL_GLOBAL_PAGE_BYTES >> shift;
        if (round < PAGES) p->cells = hl_pool_take(&pages.open, count * sizeof *p->cells), p->shift = (uint8_t)shift;
        ck_assert_uint_eq(p->shift, shift);
        for (uint32_t i = 0; i < count; i++) wrong += !visit_cell(&pages.open, &p->cells[i], &state, number, i, round < PAGES);
        p->visits = round % 3 ? count : 0;
    }
    ck_assert_uint_eq(wrong, 0);
    ck_assert(forms[HL_PAGE_IN_PARCELS] > PAGES / 2 && forms[HL_PAGE_IN_TABLE] > PAGES / 2);
    ck_assert_uint_lt(pages.open.held, 2 * MIB);
    hl_pages_release(&pages);
    ck_assert_uint_eq(pages.tables.held, 0);
}
END_TEST

/* Its cells start regular, so the first random ones widen its entries. */
START_TEST(a_table_changes_one_cell_and_keeps_the_rest) {
    enum { CHANGES = 400 };
    uint32_t count = HL_MOST_TABLE_CELLS >> _i, wrong = 0;
    hl_pool crowds = {.owner = generous};
    hl_table_heap heap = {.owner = generous};
    hl_shadow_cell cells[HL_MOST_TABLE_CELLS] = {0}, cell;
    hl_table *table = hl_table_create(&heap, cells, count);
    uint64_t state = (uint64_t)_i, recipes[HL_MOST_TABLE_CELLS];
    for (uint32_t i = 0; i < count; i++) recipes[i] = 10; /* no write and no reader */
    for (uint32_t change = 0; change < CHANGES; change++) {
        uint32_t index = draw(&state) % count;
        uint64_t page = recipes[index] = change < CHANGES / 2 ? draw(&state) & ~1U : draw(&state);
        visit_cell(&crowds, &cell, &(uint64_t){page}, page, index, true);
        hl_table_set(&heap, &table, index, &cell);
        for (uint32_t i = 0; i < count; i++) {
            hl_drop_readers(&crowds, &cell);
            hl_table_get(table, i, &crowds, &cell);
            wrong += !visit_cell(&crowds, &cell, &(uint64_t){recipes[i]}, recipes[i], i, false);
        }
    }
    ck_assert_uint_eq(wrong, 0);
    hl_table_destroy(&heap, table);
    ck_assert_uint_eq(heap.held, 0);
    hl_pool_release(&crowds);
}
END_TEST

/* Memory */

/* Its shadow would take 32 MiB unpacked. */
static const char bytes[] = "haul 1\n"
                            "kernel bytes(y: read_write u8[1048576], races: i32) {\n"
                            "    block 64; grid(64)\n"
                            "    for i in 0..256 {\n"
                            "        y[(block_id(0) * 256 + i) * 64 + thread_id(0)] = 1 # first\n"
                            "    }\n"
                            "    if races != 0 && block_id(0) == 63 && thread_id(0) == 9 { y[70] = 2 } # second\n"
                            "}";

START_TEST(a_byte_takes_less_than_eight_and_keeps_its_line) {
    fixture f = fixture_create(bytes, "sm_80", NULL);
    haul_launch_set_int(f.run.launch, "races", 1);
    const haul_finding *race = fixture_finding(&f, (haul_check_options){.memory_limit = 4 * MIB}, HAUL_FINDING_GLOBAL_RACE);
    ck_assert_uint_eq(race->at.line, line_of(bytes, "# second"));
    ck_assert_uint_eq(race->other.line, line_of(bytes, "# first"));
    ck_assert(race->index[0] == 70 && race->other.block[0] == 0 && race->other.thread[0] == 6);
    ck_assert_uint_eq(progress_of(&f, HAUL_PROGRESS_BLOCKS_DONE), 64);
    ck_assert_uint_eq(progress_of(&f, HAUL_PROGRESS_TRIPS), 1048576);
    fixture_destroy(&f);
}
END_TEST

/* The linker sends the library's calls here. */
bool count_room(void *run, size_t more) __asm__("__wrap_hl_take_room"); /* NOLINT(misc-use-internal-linkage) */
bool take_room(void *run, size_t more) __asm__("__real_hl_take_room");

static atomic_size_t room_taken;

bool count_room(void *run, size_t more) {
    room_taken += more;
    return take_room(run, more);
}

/* `own` is a thread's number, and `any` a hash of it that no other of the first 2^20 has. The last thread of all then writes an
 * element that thread 77 of the first block has come to. */
static const char irregular[] =
    "haul 1\n"
    "const dtype = %s\n"
    "kernel k(y: read_write dtype[%d]) {\n"
    "    block 256; grid(4096)\n"
    "    let own = convert(u32, block_id(0) * 256 + thread_id(0)); let last = convert(u32, dim(y, 0) - 1)\n"
    "    let mixed = (own * 40503) & 0xfffff\n"
    "    let any = ((mixed ^ (mixed >> 9)) * 30011) & 0xfffff\n"
    "    %s # first\n"
    "    %s # second\n"
    "    if own == 0xfffff { y[%u] = 2 } # last\n"
    "}";

static const struct {
    const char *type, *first, *second;
    uint32_t shift; /* from `any` to the first line's element */
    uint32_t most;  /* bytes for a byte */
} patterns[] = {
    {"u8", "y[any] = 1", "", 0, 8},
    {"u8", "assert(\"it is there\", y[any >> 1] < 3)", "", 1, 8},
    {"u32", "atomic(y[any >> 2], 1u32, op=add)", "", 2, 8},
    {"u32", "assert(\"it is there\", y[any >> 2] < 3)", "assert(\"it is there\", y[(any * 77) & last] < 3)", 2, 8},
    {"u8", "y[any] = 1", "barrier(); assert(\"it is there\", y[any] < 3)", 0, 14},
};

START_TEST(irregular_accesses_take_a_few_bytes_each_and_keep_their_lines) {
    enum { THREAD = 77, THREADS = 1 << 20 };
    uint32_t mixed = THREAD * 40503 % THREADS, element = (mixed ^ mixed >> 9) * 30011 % THREADS >> patterns[_i].shift;
    char text[sizeof irregular + 256];
    snprintf(text, sizeof text, irregular, patterns[_i].type, MIB / (strcmp(patterns[_i].type, "u8") ? 4 : 1), patterns[_i].first,
             patterns[_i].second, element);
    fixture f = fixture_create(text, "sm_80", NULL);
    room_taken = 0;
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){0}), HAUL_ERROR_FINDINGS);
    ck_assert_uint_gt(room_taken, MIB);
    ck_assert_uint_le(room_taken, patterns[_i].most * f.bytes[0]);
    uint32_t lines = 0, first = line_of(text, "# first");
    const haul_finding *race;
    for (uint32_t i = 0; (race = haul_launch_finding(f.run.launch, i)); i++) {
        ck_assert(race->kind == HAUL_FINDING_GLOBAL_RACE && race->at.line == line_of(text, "# last") &&
                  race->index[0] == element);
        ck_assert(race->other.line != first || (race->other.block[0] == 0 && race->other.thread[0] == THREAD));
        lines |= 1U << (race->other.line - first);
    }
    ck_assert_uint_eq(lines, *patterns[_i].second ? 3 : 1);
    fixture_destroy(&f);
}
END_TEST

/* Each look-up is of a page that has been packed, until enough stay open. */
START_TEST(spare_memory_goes_only_to_crowded_pages) {
    enum { PAGES = 512, SPARE = 8 * MIB };
    bool is_crowded = _i & 1, has_spare = _i & 2;
    hl_pages pages = {.spare = has_spare ? SPARE : 0};
    hl_pages_set_owner(&pages, generous);
    for (uint32_t i = 0; i < 4 * PAGES; i++) {
        hl_page *p = open_page(&pages, i % PAGES, (uint32_t[HL_PAGE_IN_TABLE + 1]){0});
        if (p->cells) continue;
        p->cells = hl_pool_take_zeroed(&pages.open, HL_GLOBAL_PAGE_BYTES * sizeof *p->cells);
        hl_expect_readers(&pages.open, p->cells, is_crowded ? 32 : 31);
        for (uint32_t r = 0; r < hl_reader_count(p->cells); r++) hl_set_reader(p->cells, r, (hl_access){.time = 1});
    }
    ck_assert((pages.open.held > (size_t)2 * MIB) == (is_crowded && has_spare));
    hl_pages_release(&pages);
}
END_TEST

START_TEST(a_run_that_will_not_fit_is_refused_before_it_begins) {
    fixture f = fixture_create(bytes, "sm_80", NULL);
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){.memory_limit = MIB}), HAUL_ERROR_MEMORY);
    assert_says(&f, "checking 'bytes' would take about 1.5 MiB of memory, and there is room for 1.0 MiB; check a sample such as "
                    "21 of its 64 blocks (sample_blocks, or --sample)");
    ck_assert_ptr_null(memchr(f.views[0], 1, f.bytes[0]));
    fixture_launch_clean(&f, (haul_check_options){.flags = HAUL_CHECK_OFF, .memory_limit = 1, .sample_blocks = 1});
    fixture_destroy(&f);
}
END_TEST

START_TEST(a_run_that_outgrows_its_limit_is_stopped) {
    fixture f = fixture_create(bytes, "sm_80", NULL);
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){.memory_limit = 2 * MIB}), HAUL_ERROR_MEMORY);
    assert_says(&f, "checking 'bytes' has filled the 2.0 MiB of memory that there is room for, after ");
    ck_assert(progress_of(&f, HAUL_PROGRESS_BLOCKS_DONE) > 0 && progress_of(&f, HAUL_PROGRESS_BLOCKS_DONE) < 64);
    fixture_destroy(&f);
}
END_TEST

static const char rows[] = "haul 1\n"
                           "kernel rows(y: write u8[?, ?]) {\n"
                           "    block 32\n"
                           "    for i in thread_id(0)..64 step 32 { y[block_id(0), i] = 1 }\n"
                           "}";

/* Only the view's first row is mapped, and only its block is ever let run. */
START_TEST(the_hosts_free_memory_is_the_usual_limit) {
    enum { ROWS = 1 << 20, COLUMNS = 1 << 22 };
    fixture f = fixture_create(rows, "sm_80", NULL);
    char *huge = mmap(NULL, COLUMNS, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(huge, MAP_FAILED);
    haul_launch_set_view(f.run.launch, "y", HAUL_U8, huge, 2, (int64_t[]){ROWS, COLUMNS}, NULL);
    haul_launch_set_grid(f.run.launch, ROWS, 1, 1);
    ck_assert_int_eq(fixture_launch(&f, (haul_check_options){0}), HAUL_ERROR_MEMORY);
    assert_says(&f, "would take about 6291456.0 MiB");
    ck_assert_int_eq(huge[0], 0);
    fixture_launch_clean(&f, (haul_check_options){.sample_blocks = 1});
    haul_launch_set_grid(f.run.launch, 1, 1, 1);
    fixture_launch_clean(&f, (haul_check_options){0});
    ck_assert_int_eq(huge[63], 1);
    munmap(huge, COLUMNS);
    fixture_destroy(&f);
}
END_TEST

/* Samples */

static const char marks[] = "haul 1\n"
                            "const size = 1\n"
                            "kernel marks(y: write i32[25], reach: i32) {\n"
                            "    block 2; grid(12, 2); cluster size\n"
                            "    if thread_id(0) <= reach { y[12 * block_id(1) + block_id(0) + thread_id(0)] = 1 }\n"
                            "}";

static const struct {
    const char *define;
    uint64_t sample;
    const char *ran;
} samples[] = {
    {"size=1", 1, "x......................."},          {"size=1", 2, "x......................x"},
    {"size=1", 5, "xx.........xx..........x"},          {"size=1", 8, "xx.....xx.....xx......xx"},
    {"size=2", 5, "xxxx..................xx"},          {"size=1", 24, "xxxxxxxxxxxxxxxxxxxxxxxx"},
    {"size=2", UINT64_MAX, "xxxxxxxxxxxxxxxxxxxxxxxx"},
};

START_TEST(a_sample_spreads_over_the_grid) {
    fixture f = fixture_create(marks, "sm_90", samples[_i].define);
    ck_assert_uint_eq(progress_of(&f, HAUL_PROGRESS_BLOCKS), 0);
    for (uint32_t seed = 0; seed < 4; seed++) {
        fixture_launch_clean(
            &f, (haul_check_options){.flags = seed == 3 ? HAUL_CHECK_OFF : 0, .seed = seed, .sample_blocks = samples[_i].sample});
        char ran[25] = {0};
        uint64_t count = 0;
        for (int i = 0; i < 24; i++) count += (ran[i] = ((const int32_t *)f.views[0])[i] ? 'x' : '.') == 'x';
        ck_assert_str_eq(ran, samples[_i].ran);
        ck_assert_uint_eq(progress_of(&f, HAUL_PROGRESS_BLOCKS), 24);
        ck_assert_uint_eq(progress_of(&f, HAUL_PROGRESS_BLOCKS_TO_RUN), count);
        ck_assert_uint_eq(progress_of(&f, HAUL_PROGRESS_BLOCKS_DONE), count);
    }
    ck_assert_uint_eq(progress_of(&f, HAUL_PROGRESS_TRIPS + 1) + haul_launch_progress(NULL, HAUL_PROGRESS_BLOCKS), 0);
    fixture_destroy(&f);
}
END_TEST

START_TEST(a_sample_finds_races_between_neighbours_and_traces_its_own) {
    fixture f = fixture_create(marks, "sm_90", NULL);
    haul_check_options checks = {.flags = HAUL_CHECK_TRACE, .trace_block = 22, .sample_blocks = 4};
    fixture_launch_clean(&f, checks);
    ck_assert_str_ne(haul_launch_trace(f.run.launch), "");
    checks.trace_block = 21;
    ck_assert_int_eq(fixture_launch(&f, checks), HAUL_ERROR_ARGUMENT);
    assert_says(&f, "trace_block is 21, which the sample leaves out");
    haul_launch_set_int(f.run.launch, "reach", 1);
    fixture_finding(&f, (haul_check_options){.sample_blocks = 4}, HAUL_FINDING_GLOBAL_RACE);
    assert_says(&f, "This was a sample of 4 of the 24 blocks.");
    fixture_destroy(&f);
}
END_TEST

/* Each block waits for the one before. A wait that counts its tries cannot be proved endless. */
static const char chain[] =
    "haul 1\n"
    "const counts = false\n"
    "kernel chain(flags: read_write i32[16], tries: write i32[16]) {\n"
    "    block 1; grid(16)\n"
    "    var n = 0\n"
    "    if block_id(0) > 0 {\n"
    "        while atomic_load(flags[block_id(0) - 1], order=acquire) == 0 { static if counts { n += 1 } }\n"
    "    }\n"
    "    tries[block_id(0)] = n\n"
    "    atomic_store(flags[block_id(0)], 1, order=release)\n"
    "}";

START_TEST(a_sample_says_when_it_waits_for_a_block_that_it_left_out) {
    fixture f = fixture_create(chain, _i & 1 ? "gfx942" : "sm_90", _i & 2 ? "counts=true" : NULL);
    haul_check_options checks = {.flags = _i & 4 ? HAUL_CHECK_OFF : 0};
    fixture_launch_clean(&f, checks);
    checks.sample_blocks = 6;
    checks.step_limit = _i & 4 ? 100000 : UINT64_MAX;
    ck_assert_int_eq(fixture_launch(&f, checks), HAUL_ERROR_UNSUPPORTED);
    assert_says(&f, "case.haul:7: a block of 'chain' keeps polling 'flags', and the block that it waits for may be outside the "
                    "sample of 6 of 16");
    ck_assert_uint_eq(haul_launch_finding_count(f.run.launch), 0);
    fixture_destroy(&f);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, packing_a_page_loses_nothing);
    tcase_add_loop_test(tests, a_table_changes_one_cell_and_keeps_the_rest, 0, HL_LARGEST_CELL_SHIFT + 1);
    tcase_add_test(tests, a_byte_takes_less_than_eight_and_keeps_its_line);
    tcase_add_loop_test(tests, irregular_accesses_take_a_few_bytes_each_and_keep_their_lines, 0, COUNT_OF(patterns));
    tcase_add_loop_test(tests, spare_memory_goes_only_to_crowded_pages, 0, 4);
    tcase_add_test(tests, a_run_that_will_not_fit_is_refused_before_it_begins);
    tcase_add_test(tests, a_run_that_outgrows_its_limit_is_stopped);
    tcase_add_test(tests, the_hosts_free_memory_is_the_usual_limit);
    tcase_add_loop_test(tests, a_sample_spreads_over_the_grid, 0, sizeof samples / sizeof *samples);
    tcase_add_test(tests, a_sample_finds_races_between_neighbours_and_traces_its_own);
    tcase_add_loop_test(tests, a_sample_says_when_it_waits_for_a_block_that_it_left_out, 0, 8);
}
