/* Help, listings, compiling, exit statuses, JSON and colour. */
#include "command/shell.h"
#include "kernels.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *line, *words;
} good[] = {
    {"--help", "Exit status"},
    {"help run", "usage: haul run K"},
    {"devices --help", "usage: haul devices"},
    {"kernels -h", "usage: haul kernels"},
    {"compile --help", "--emit FORM"},
    {"run stream --help", "--bank-conflicts"},
    {"devices", "cpu:sm_90"},
    {"devices --json", "{\"id\": \"cpu:sm_90\", "},
    {"kernels", "-D stages=3"},
    {"kernels --json", "{\"name\": \"y\", \"written\": true, \"shape\": [\"n\"]}"},
    {"compile stream --target sm_80", "cp.async.wait_group \t2"},
    {"compile stream --target=sm_80 --emit=asm -Dstages=5 -o -", "cp.async.wait_group \t4"},
    {"compile gemm --target sm_90 --after plan-copies", "plan=(tensor, group="},
    {"compile gemm --target sm_90 --after 'Build Rings'", "leave_slot("},
    {"compile gemm --target sm_80 --after place_memory", "reuse("},
    {"compile gemm --target sm_80 -D stages=16 --after synchronize", "turn_ring("},
    {"compile gemm --target gfx942 --after all", "# after make signature"},
    {"compile gemm --target sm_90 --after split-roles --json", " = role("},
    {"compile --target sm_80 --emit binary -- stream", ".entry haul_stream"},
    {"compile stream --target sm_80 --emit ir", "kernel stream"},
    {"compile stream --target sm_80 --emit lowered", "commit"},
    {"compile stream --target sm_80 --emit llvm", "llvm.nvvm.cp.async"},
    {"compile stream --target sm_80 --emit report --strict", "kernels/stream.c:"},
    {"compile stream --target sm_80 --line-info", ".loc"},
    {"compile stream --target sm_80 --opt full", "cp.async.cg"},
    {"compile stream --target sm_80 --json", "\"engine\": \"cp.async\""},
    {"compile stream --target sm_80 --emit asm --json", "\\n.target sm_80"},
    {"compile stream --target gfx942 --emit asm", "vmcnt"},
    {"compile bulk_stream --target sm_90 --mbarrier-timeout 50", "__assertfail"},
    {"run stream --device cpu:gfx950 -D n=99 --json", "\"target\": \"gfx950\", \"checked\": true, \"compared\": true"},
    {"run stream --device cpu -D n=99 --no-check --json", "\"checked\": false"},
    {"run stream -D n=4096 --bank-conflicts", " 0 bank conflicts in "},
};

START_TEST(succeeds) {
    printed run = shell(0, "haul %s", good[_i].line);
    ASSERT_CONTAINS(run.out, good[_i].words);
    ASSERT_LACKS(run.out, "\033");
    ck_assert_str_eq(run.err, "");
}
END_TEST

static const struct {
    int status;
    const char *line, *words;
} bad[] = {
    {2, "", "usage: haul VERB"},
    {2, "frobnicate", "no verb 'frobnicate'"},
    {2, "devices extra", "no use for 'extra'"},
    {2, "run", "needs a kernel"},
    {2, "run streem", "neither a file nor a reference kernel"},
    {2, "run none.haul", "cannot read none.haul"},
    {2, "run stream --target sm_80", "haul run has no option '--target'"},
    {2, "run stream --device", "--device needs a value"},
    {2, "run stream --strict=1", "--strict takes no value"},
    {2, "run stream -D n", "-D takes name=value"},
    {2, "run stream -D n=1 -D n=2", "-D gives n twice"},
    {2, "run stream -D rows=2", "names no setting of stream; it has n, stages,"},
    {2, "run stream -D n=1.5", "n must be a whole number"},
    {2, "run stream -D n=-1", "n is -1, but stream takes 0 to"},
    {2, "run stream -D stages=0", "stages is 0, but stream takes 1 to"},
    {2, "run stream -D dtype=float", "cannot have the dtype 'float'"},
    {2, "run stream -D n=1 --out z=z.npy", "--out z=z.npy names no view of stream; it has x y"},
    {2, "run stream --seed -1", "--seed takes a whole number"},
    {2, "run stream --grid 1x2x3x4", "--grid takes 1 to 3 whole numbers"},
    {2, "run stream --ignore deadlock", "cannot turn off 'deadlock'; it takes one of missing-wait"},
    {2, "run stream --device cuda --trace t.json", "--trace needs the CPU device"},
    {2, "run stream -D n=1 --trace t.json --trace-block 1", "trace_block is 1"},
    {2, "compile stream", "needs a chip"},
    {2, "compile stream --target sm_80 --emit sass", "--emit takes ir,"},
    {2, "compile stream --target sm_80 --after rings", "build rings, "},
    {2, "compile stream --target sm_80 --after hoist --emit asm", "cannot go with --emit asm"},
    {2, "compile stream --target sm_80 --opt 3", "--opt takes default, none or full"},
    {2, "compile stream --target sm_80 >/dev/full", "cannot write to standard output"},
    {1, "compile stream --target sm_75 --strict", "registers"},
    {1, "run stream -D n=20000 --step-limit 10", "step-limit"},
    {2, "run stream --sample 2 --out y=y.npy", "--sample leaves the other blocks' results unwritten"},
    {2, "run stream --sample 0", "--sample takes a whole number from 1"},
    {3, "run stream --memory-limit 1", "there is room for 1.0 MiB; check a sample such as"},
    /* Its host reference would take hours. */
    {3, "run gemm -D m=16384 -D n=16384 -D k=16384 --device cpu:sm_80 --memory-limit 64", "there is room for 64.0 MiB"},
    {3, "compile stream --target sm_20", "no target is called 'sm_20'"},
    {3, "compile bulk_stream --target sm_80", "sm_80"},
    {3, "compile bulk_stream --target sm_90 -D tile_kib=64", "232448"},
    {3, "run stream --device cuda:99", "cuda"},
    {3, "run stream --device cpu:gfx7", "gfx7"},
};

START_TEST(fails) {
    printed run = shell(bad[_i].status, "haul %s", bad[_i].line);
    ASSERT_CONTAINS(run.err, bad[_i].words);
    ASSERT_LACKS(run.err, "\033");
    ck_assert_str_eq(run.out, "");
}
END_TEST

START_TEST(gives_the_version) {
    char expected[32];
    snprintf(expected, sizeof expected, "haul %d.%d.%d\n", HAUL_VERSION_MAJOR, HAUL_VERSION_MINOR, HAUL_VERSION_PATCH);
    ck_assert_str_eq(shell(0, "haul --version").out, expected);
}
END_TEST

START_TEST(lists_every_kernel) {
    printed listing = shell(0, "haul kernels");
    for (uint32_t i = 0; i < ref_kernel_count(); i++) ASSERT_CONTAINS(listing.out, ref_kernel_at(i)->summary);
}
END_TEST

START_TEST(an_error_is_json_too_whatever_the_bytes) {
    ck_assert_str_eq(shell(2, "haul run '\"\\\t\xc3\xa9\xff\xed\xa0.haul' --json").out,
                     "{\"exit_status\": 2, \"error\": \"cannot read \\\"\\\\\\u0009\xc3\xa9\\ufffd\\ufffd\\ufffd.haul: "
                     "No such file or directory\"}\n");
}
END_TEST

START_TEST(a_code_object_is_the_same_in_a_file_and_a_pipe) {
    shell(0, "haul compile stream --target gfx942 --emit binary -o a; haul compile stream --target gfx942 --emit binary | cmp a");
    ck_assert_str_eq(shell(0, "head -c 4 a").out, "\177ELF");
}
END_TEST

START_TEST(a_rejected_kernel_leaves_the_old_output) {
    shell(3, "echo old > a; haul compile bulk_stream --target sm_80 -o a");
    ck_assert_str_eq(shell(0, "ls -A; cat a").out, "a\nold\n");
}
END_TEST

START_TEST(a_slow_path_is_not_silent) {
    ASSERT_CONTAINS(shell(0, "haul run stream --device cpu:sm_75 -D n=1").err, "slow path: kernels/stream.c:");
}
END_TEST

START_TEST(writes_a_trace) { ASSERT_CONTAINS(shell(0, "haul run stream -D n=9 --trace t.json; cat t.json").out, "traceEvents"); }
END_TEST

/* What a line that fails with status 2 shows on a terminal. */
static const char *on_terminal(const char *line) {
    static char text[1024];
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    int held = open(ptsname(terminal), O_RDWR | O_NOCTTY);
    shell(2, "TERM=xterm %s >%s 2>&1", line, ptsname(terminal));
    memset(text, 0, sizeof text);
    for (size_t used = 0; !strchr(text, '\n'); used = strlen(text))
        ck_assert(read(terminal, text + used, sizeof text - 1 - used) > 0);
    close(held);
    close(terminal);
    return text;
}

START_TEST(a_terminal_gets_colour_and_no_binary) {
    const char *text = on_terminal("NO_COLOR= haul compile stream --target gfx942 --emit binary");
    ASSERT_CONTAINS(text, "\033[1;31mhaul: error: \033[0ma code object is not text");
    text = on_terminal("NO_COLOR=1 haul frobnicate");
    ASSERT_LACKS(text, "\033");
}
END_TEST

void add_tests(TCase *tests) {
    use_empty_folder(tests);
    tcase_add_loop_test(tests, succeeds, 0, COUNT_OF(good));
    tcase_add_loop_test(tests, fails, 0, COUNT_OF(bad));
    tcase_add_test(tests, gives_the_version);
    tcase_add_test(tests, lists_every_kernel);
    tcase_add_test(tests, an_error_is_json_too_whatever_the_bytes);
    tcase_add_test(tests, a_code_object_is_the_same_in_a_file_and_a_pipe);
    tcase_add_test(tests, a_rejected_kernel_leaves_the_old_output);
    tcase_add_test(tests, a_slow_path_is_not_silent);
    tcase_add_test(tests, writes_a_trace);
    tcase_add_test(tests, a_terminal_gets_colour_and_no_binary);
}
