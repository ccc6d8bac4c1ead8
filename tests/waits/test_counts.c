/* The kernels of counts.txt get the counts that it states, in the report and in the final code, at every level of optimisation.
 */
#include "events.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CASES = 128, MAX_LINES = 64, MAX_TEXT = 4096, MAX_COUNT = 64 };

static char *cases[MAX_CASES];

typedef struct claim {
    bool made;
    int count;
    const char *words;
} claim;

typedef struct expectation {
    const char *title;
    char body[MAX_TEXT];
    claim waits[MAX_LINES]; /* by line */
    const char *events;
    bool llvm_waits;
} expectation;

/* "SETS: COUNT WORDS; ...", where the last that names the chip holds. */
static claim read_claim(char *text, const char *chip) {
    claim found = {0};
    for (char *part; (part = strsep(&text, ";"));) {
        const char *sets = strsep(&part, ":");
        ck_assert_msg(part, "no colon after '%s'", sets);
        if (!chip_is(chip, sets)) continue;
        found = (claim){true, (int)strtol(part, &part, 10), NULL};
        found.words = part + strspn(part, " ");
    }
    return found;
}

static void read_case(char *text, const char *chip, expectation *out) {
    out->title = strsep(&text, "\n");
    uint32_t number = 2;
    for (char *line; (line = strsep(&text, "\n"));) {
        if (strncmp(line, "=>", 2) == 0) {
            if (chip_is(chip, strsep(&line, ":"))) out->events = line;
            continue;
        }
        if (strncmp(line, "+>", 2) == 0) {
            out->llvm_waits |= chip_is(chip, line);
            continue;
        }
        char *note = strstr(line, "#=");
        size_t used = strlen(out->body);
        snprintf(out->body + used, MAX_TEXT - used, "%s\n", line);
        ck_assert_uint_lt(number, MAX_LINES);
        if (note) out->waits[number] = read_claim(note + 2, chip);
        number++;
    }
}

#define CHECK(condition, format, ...) ck_assert_msg(condition, "%s\n%s: " format, e->title, where, __VA_ARGS__)

static void check_report(const expectation *e, const haul_program *program, const char *where) {
    const haul_note *note;
    for (uint32_t i = 0; (note = haul_program_note(program, i)); i++)
        CHECK(note->kind != HAUL_NOTE_WAIT || e->waits[note->line].made, "line %u also has: %s", note->line, note->message);
    for (uint32_t line = 0; line < MAX_LINES; line++) {
        const claim *wait = &e->waits[line];
        if (!wait->made) continue;
        note = note_at(program, HAUL_NOTE_WAIT, line);
        CHECK(note && note->count == wait->count && strstr(note->message, wait->words),
              "line %u should have %d '%s', and has: %s", line, wait->count, wait->words, note ? note->message : "no wait");
    }
}

/* The code has a wait for each count in the report, and for no other. LLVM may unroll a loop, or merge two arms. */
static void check_code(const expectation *e, const haul_program *program, const char *events, const char *where) {
    bool reported[MAX_COUNT] = {0}, emitted[MAX_COUNT] = {0};
    const haul_note *note;
    for (uint32_t i = 0; (note = haul_program_note(program, i)); i++)
        if (note->kind == HAUL_NOTE_WAIT && note->count >= 0) reported[note->count] = true;
    for (const char *at = events; (at = strchr(at, '=')); at++) emitted[strtol(at + 1, NULL, 10) % MAX_COUNT] = true;
    for (int count = 0; count < MAX_COUNT; count++)
        CHECK(reported[count] == emitted[count] || (e->llvm_waits && emitted[count]),
              "the report and the code differ on %d:%.2000s", count, events);
    CHECK(!strstr(events, "flat"), "a flat access completes out of order:%.2000s", events);
}

static void remove_loop_marks(char *events) {
    char *to = events;
    for (const char *from = events; *from; from++)
        if (*from == '{' || *from == '}') from++;
        else *to++ = *from;
    *to = 0;
}

/* Any text in place of each "...". */
static bool matches(const char *events, const char *pattern) {
    if (strncmp(pattern, " ...", 4) == 0) return matches(events, pattern + 4) || (*events && matches(events + 1, pattern));
    return *pattern ? *pattern == *events && matches(events + 1, pattern + 1) : strcmp(events, " ") == 0;
}

static void check_level(const expectation *e, const char *chip, haul_opt_level level) {
    char where[64];
    snprintf(where, sizeof where, "on %s at level %u", chip, level);
    haul_program *program = compile_framed(e->body, chip, level);
    char *events = events_of(program);
    check_report(e, program, where);
    check_code(e, program, events, where);
    if (e->events && !strchr(e->events, '{')) remove_loop_marks(events);
    CHECK(!e->events || matches(events, e->events), "the code should be%s\nand is%.2000s", e->events, events);
    free(events);
    haul_program_destroy(program);
}

START_TEST(a_case_gets_its_counts) {
    const char *chip = chips[_i % CHIP_COUNT];
    expectation e = {0};
    char *text = strdup(cases[_i / CHIP_COUNT]);
    read_case(text, chip, &e);
    /* Without a local array the default level runs no LLVM pass, so it stands for HAUL_OPT_NONE too. */
    check_level(&e, chip, HAUL_OPT_DEFAULT);
    if (strstr(e.body, "local ")) check_level(&e, chip, HAUL_OPT_NONE);
    check_level(&e, chip, HAUL_OPT_FULL);
    free(text);
}
END_TEST

void add_tests(TCase *tests) {
    need_disassembler();
    static char *file;
    size_t size = 0;
    FILE *stream = fopen(HAUL_SOURCE_DIR "/tests/waits/counts.txt", "r");
    if (!stream || getdelim(&file, &size, 0, stream) < 0) exit(EXIT_FAILURE);
    fclose(stream);
    int count = 0;
    for (char *at = file; (at = strstr(at, "\n\n# ")); count++) {
        if (count == MAX_CASES) exit(EXIT_FAILURE);
        *at = 0;
        cases[count] = at += 2;
    }
    for (int i = 0; i < count * CHIP_COUNT; i++) {
        char title[256];
        const char *text = cases[i / CHIP_COUNT], *sets = text + strcspn(text, "[\n");
        snprintf(title, sizeof title, "%.*s", (int)strcspn(sets, "\n"), sets);
        if (!*title || chip_is(chips[i % CHIP_COUNT], title)) tcase_add_loop_test(tests, a_case_gets_its_counts, i, i + 1);
    }
}
