/* Each file of cases/ is a kernel with one mistake, and with -D mended=true its correct twin. Its comments say what to expect:
 *
 *     # on: sm_80 gfx942        the targets
 *     # finds: missing-wait     the only finding, in every schedule, with copies late and early; "nothing" for a correct kernel
 *     # says: some words        of its text
 *     # <- at, # <- other       its two lines; "# <- both" for one line, and "# <- either" twice where the order decides
 */
#include "fixture.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SEEDS = 6, FIELD_SIZE = 256, STEP_LIMIT = 1 << 18 };

static glob_t files;

typedef struct expectation {
    const char *path;
    char text[FIXTURE_TEXT_SIZE], targets[FIELD_SIZE], kind[FIELD_SIZE], words[FIELD_SIZE];
    uint32_t at, other;
    bool either;
} expectation;

static void read_field(const char *text, const char *name, char *out_value) {
    const char *start = strstr(text, name);
    if (start) start += strlen(name);
    snprintf(out_value, FIELD_SIZE, "%.*s", start ? (int)strcspn(start, "\n") : 0, start ? start : "");
}

static void read_case(expectation *e, const char *path) {
    *e = (expectation){.path = path + strlen(FIXTURE_FOLDER)};
    read_case_file(e->path, e->text);
    read_field(e->text, "# on: ", e->targets);
    read_field(e->text, "# finds: ", e->kind);
    read_field(e->text, "# says: ", e->words);
    ck_assert_msg(*e->targets && *e->kind, "%s names no target or no finding", path);

    const char *either = strstr(e->text, "# <- either");
    uint32_t both = line_of(e->text, "# <- both");
    e->either = either != NULL;
    e->at = both ? both : line_of(e->text, either ? "# <- either" : "# <- at");
    e->other = both ? both : either ? e->at - 1 + line_of(either + 1, "# <- either") : line_of(e->text, "# <- other");
}

static bool meets(const expectation *e, const haul_launch *launch) {
    const haul_finding *found = haul_launch_finding(launch, 0);
    if (haul_launch_finding_count(launch) != 1 || strcmp(haul_finding_kind_name(found->kind), e->kind) != 0) return false;
    bool in_order = found->at.line == e->at && found->other.line == e->other;
    bool swapped = e->either && found->at.line == e->other && found->other.line == e->at;
    return (in_order || swapped) && strstr(found->text, e->words) && *found->mend;
}

static void check_target(const expectation *e, const char *target, bool mended) {
    bool correct = strcmp(e->kind, "nothing") == 0;
    if (correct && mended) return;
    fixture f = fixture_create(e->text, target, mended ? "mended=true" : NULL);
    for (int run = 0; run < 2 * SEEDS; run++) {
        haul_check_options checks = {.flags = run % 2 ? HAUL_CHECK_EARLY_COPIES : 0, .seed = run / 2, .step_limit = STEP_LIMIT};
        haul_status status = fixture_launch(&f, checks);
        ck_assert_msg(correct || mended ? status == HAUL_OK : meets(e, f.run.launch), "%s%s on %s, %s, seed %d: %s\n%.3000s",
                      e->path, mended ? ", mended," : "", target, run % 2 ? "early" : "late", run / 2, haul_status_name(status),
                      haul_diag_text(f.diag));
    }
    static const uint32_t other_modes[] = {HAUL_CHECK_OFF, HAUL_CHECK_TRACE | HAUL_CHECK_BANK_CONFLICTS};
    for (int i = 0; (correct || mended) && i < COUNT_OF(other_modes); i++)
        fixture_launch_clean(&f, (haul_check_options){.flags = other_modes[i], .step_limit = STEP_LIMIT});
    fixture_destroy(&f);
}

START_TEST(finds_the_mistake_and_passes_its_twin) {
    static expectation e;
    read_case(&e, files.gl_pathv[_i]);
    char *rest;
    for (char *target = strtok_r(e.targets, " ", &rest); target; target = strtok_r(NULL, " ", &rest)) {
        check_target(&e, target, true);
        check_target(&e, target, false);
    }
}
END_TEST

START_TEST(every_kind_has_a_case) {
    static expectation e;
    for (haul_finding_kind kind = 0; haul_finding_kind_name(kind); kind++) {
        bool found = false;
        for (size_t i = 0; !found && i < files.gl_pathc; i++) {
            read_case(&e, files.gl_pathv[i]);
            found = strcmp(e.kind, haul_finding_kind_name(kind)) == 0;
        }
        ck_assert_msg(found, "no case finds %s", haul_finding_kind_name(kind));
    }
}
END_TEST

void add_tests(TCase *tests) {
    glob(FIXTURE_FOLDER "cases/*.haul", 0, NULL, &files);
    tcase_add_loop_test(tests, finds_the_mistake_and_passes_its_twin, 0, (int)files.gl_pathc);
    tcase_add_test(tests, every_kind_has_a_case);
}
