/* haul run on problems too large to check whole: samples, and the line of progress. */
#include "shell.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

START_TEST(a_sample_does_not_look_like_a_whole_run) {
    printed run = shell(0, "haul run stream -D n=15360 --sample 4");
    ck_assert_msg(strncmp(run.out, "sample: only 4 of the 10 blocks of stream ran on cpu", 52) == 0, "%s", run.out);
    ASSERT_CONTAINS(run.out, "; the checker found nothing in those; there are no results\n");
    ASSERT_CONTAINS(shell(0, "haul run stream -D n=15360 --sample 4 --json | tr -d ' '").out,
                    "\"checked\":false,\"sample\":{\"blocks_run\":4,\"blocks\":10,\"checked\":true},\"compared\":false");
    run = shell(0, "haul run stream -D n=15360 --sample 10");
    ASSERT_CONTAINS(run.out, "ok: stream ran on");
    ck_assert_str_eq(run.err, "");
}
END_TEST

/* The run has no end, so the line must come. */
START_TEST(a_long_run_shows_progress_on_a_terminal) {
    write_text("endless.haul", "haul 1\nkernel endless() {\n    block 32; grid(3)\n    loop { barrier() }\n}\n");
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    const char *name = ptsname(terminal);
    int kept_open = open(name, O_RDWR | O_NOCTTY);
    printed run = shell(0, "TERM=xterm timeout 60 haul run endless.haul --step-limit 1e18 >/dev/null 2>%s & echo $!", name);
    char seen[512] = "";
    for (size_t length = 0; length < sizeof seen - 1 && !strstr(seen, "\033[K") && !strchr(seen, '\n');)
        ck_assert_int_eq(read(terminal, &seen[length++], 1), 1);
    kill((pid_t)strtol(run.out, NULL, 10), SIGTERM);
    close(kept_open);
    close(terminal);
    ASSERT_CONTAINS(seen, "\rendless: 0 of 3 blocks, ");
    ASSERT_CONTAINS(seen, " million loop trips, ");
}
END_TEST

void add_tests(TCase *tests) {
    use_empty_folder(tests);
    tcase_add_test(tests, a_sample_does_not_look_like_a_whole_run);
    tcase_add_test(tests, a_long_run_shows_progress_on_a_terminal);
}
