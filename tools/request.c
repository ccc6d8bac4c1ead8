/* One table of options, from which both the parser and each verb's help come. */
#include "request.h"

#include "kernels.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef enum option_id {
    TARGET,
    EMIT,
    AFTER,
    OUTPUT,
    DEVICE,
    DEFINE,
    IN,
    OUT,
    SHAPE,
    ARG,
    GRID,
    CLUSTER,
    SEED,
    OPT,
    STRICT,
    LINE_INFO,
    NO_MADE_MAPS,
    MBARRIER_TIMEOUT,
    NO_CHECK,
    IGNORE,
    EARLY_COPIES,
    STEP_LIMIT,
    SAMPLE,
    MEMORY_LIMIT,
    TRACE,
    TRACE_BLOCK,
    BANK_CONFLICTS,
    WHERE,
    RANDOM,
    IN_ORDER,
    AHEAD,
    NO_DROPS,
    ORDER_SEED,
    TRIALS,
    BUDGET,
    EXPECT,
    TRUST_DEFAULT,
    TOLERANCE,
    SCREEN,
    TIMEOUT,
    IN_PROCESS,
    WARM_L2,
    JOBS,
    RECORDS,
    FRESH,
    NO_RECORD,
    NO_CACHE,
    CSV,
    WINNER,
    JSON,
    HELP
} option_id;

enum { RUNS = VERB_RUN | VERB_TUNE, BUILDS = VERB_COMPILE | RUNS, EVERY_VERB = 0xff, CPU_ONLY = 0x100, HELP_COLUMNS = 26 };

typedef struct option_row {
    const char *name, *alias;
    const char *value; /* NULL for a switch */
    unsigned verbs;    /* and CPU_ONLY */
    const char *help;
} option_row;

static const option_row options[] = {
    [TARGET] = {"--target", NULL, "T", VERB_COMPILE, "the chip, such as sm_90 or gfx942; required"},
    [EMIT] = {"--emit", NULL, "FORM", VERB_COMPILE, "ir, lowered, llvm, asm (the default), binary, report or saved"},
    [AFTER] = {"--after", NULL, "PASS", VERB_COMPILE, "print the IR after this pass, such as build-rings, or after all"},
    [OUTPUT] = {"--output", "-o", "F", VERB_COMPILE, "write to a file, not to standard output"},
    [DEVICE] = {"--device", NULL, "D", RUNS, "cpu, cpu:T, cuda, cuda:N, hip or hip:N; by default the best present"},
    [DEFINE] = {"--define", "-D", "name=value", BUILDS, "a reference kernel's setting, or a .haul file's const"},
    [IN] = {"--in", NULL, "name=F.npy", RUNS, "take an argument from a file"},
    [OUT] = {"--out", NULL, "name=F.npy", VERB_RUN, "save a view after a good run"},
    [SHAPE] = {"--shape", NULL, "name=AxB", RUNS, "the shape of a .haul kernel's view that has no --in"},
    [ARG] = {"--arg", NULL, "name=value", RUNS, "a scalar parameter"},
    [GRID] = {"--grid", NULL, "XxYxZ", VERB_RUN, "the blocks to launch, in place of the kernel's own grid"},
    [CLUSTER] = {"--cluster", NULL, "XxYxZ", VERB_RUN, "the blocks in a cluster, for a kernel that does not say"},
    [SEED] = {"--seed", NULL, "N", VERB_RUN, "of random data, and of the CPU device's order: 0 forward, 1 reverse"},
    [OPT] = {"--opt", NULL, "LEVEL", BUILDS, "default, none, or full for LLVM's O3"},
    [STRICT] = {"--strict", NULL, NULL, BUILDS, "reject a kernel that takes a slow path"},
    [NO_MADE_MAPS] = {"--no-made-maps", NULL, NULL, BUILDS, "make no tensor map in the kernel, for drivers before CUDA 12.7"},
    [LINE_INFO] = {"--line-info", NULL, NULL, BUILDS, "put source lines in the code, for profilers and debuggers"},
    [MBARRIER_TIMEOUT] = {"--mbarrier-timeout", NULL, "MS", BUILDS,
                          "make an mbarrier wait this long an error that names its line"},
    [NO_CHECK] = {"--no-check", NULL, NULL, VERB_RUN, "look for no races, and use every core"},
    [IGNORE] = {"--ignore", NULL, "KIND", VERB_RUN, "turn one kind of finding off, such as uninitialized"},
    [EARLY_COPIES] = {"--early-copies", NULL, NULL, VERB_RUN | CPU_ONLY, "land copies at issue, not as late as the waits allow"},
    [STEP_LIMIT] = {"--step-limit", NULL, "N", VERB_RUN | CPU_ONLY, "the loop trips that a block may make, over all its threads"},
    [SAMPLE] = {"--sample", NULL, "N", VERB_RUN | CPU_ONLY, "run and check only N blocks, which gives no results"},
    [MEMORY_LIMIT] = {"--memory-limit", NULL, "MIB", VERB_RUN | CPU_ONLY, "what the checker may keep; by default, what is free"},
    [TRACE] = {"--trace", NULL, "F.json", VERB_RUN | CPU_ONLY, "write one block's copies, waits and barriers, for Perfetto"},
    [TRACE_BLOCK] = {"--trace-block", NULL, "N", VERB_RUN | CPU_ONLY, "the block to trace; 0 by default"},
    [BANK_CONFLICTS] = {"--bank-conflicts", NULL, NULL, VERB_RUN | CPU_ONLY, "count shared-memory bank conflicts for each line"},
    [WHERE] = {"--where", NULL, "CONDITION", VERB_TUNE, "try only the candidates that meet it, as in 'stages * tiles <= 32'"},
    [RANDOM] = {"--random", NULL, NULL, VERB_TUNE, "take the candidates in random order"},
    [IN_ORDER] = {"--in-order", NULL, NULL, VERB_TUNE, "take them one after another, even with --trials or --budget"},
    [AHEAD] = {"--ahead", NULL, "N", VERB_TUNE, "the candidates that a search which learns may have on their way"},
    [NO_DROPS] = {"--no-drops", NULL, NULL, VERB_TUNE, "time even those that spill or cannot be resident"},
    [ORDER_SEED] = {"--seed", NULL, "N", VERB_TUNE, "of the search, and of random data"},
    [TRIALS] = {"--trials", NULL, "N", VERB_TUNE, "stop after this many candidates, chosen by what the search learns"},
    [BUDGET] = {"--budget", NULL, "SECONDS", VERB_TUNE, "stop after this long, and choose likewise"},
    [EXPECT] = {"--expect", NULL, "name=F.npy", VERB_TUNE, "what a written view must hold"},
    [TRUST_DEFAULT] = {"--trust-default", NULL, NULL, VERB_TUNE, "expect what the default settings give, not the host reference"},
    [TOLERANCE] = {"--tolerance", NULL, "X", VERB_TUNE, "the error allowed, as a part of the expected values' size"},
    [SCREEN] = {"--screen", NULL, NULL, VERB_TUNE, "run each candidate on the CPU device's checker first"},
    [TIMEOUT] = {"--timeout", NULL, "SECONDS", VERB_TUNE, "reject a candidate that takes this long"},
    [IN_PROCESS] = {"--in-process", NULL, NULL, VERB_TUNE, "use no worker; a fault or a hang then ends the search"},
    [WARM_L2] = {"--warm-l2", NULL, NULL, VERB_TUNE, "do not flush L2 before each timed run"},
    [JOBS] = {"--jobs", "-j", "N", VERB_TUNE, "threads that compile; one for each core by default"},
    [RECORDS] = {"--records", NULL, "FOLDER", VERB_TUNE, "where results are kept, so that a search resumes"},
    [FRESH] = {"--fresh", NULL, NULL, VERB_TUNE, "measure again what the record has"},
    [NO_RECORD] = {"--no-record", NULL, NULL, VERB_TUNE, "neither read nor write a record"},
    [NO_CACHE] = {"--no-cache", NULL, NULL, VERB_TUNE, "compile every candidate afresh"},
    [CSV] = {"--csv", NULL, "F", VERB_TUNE, "write every result to a file; - prints them in the table's place"},
    [WINNER] = {"--output", "-o", "F", VERB_TUNE, "write the winner as a saved program"},
    [JSON] = {"--json", NULL, NULL, EVERY_VERB, "print the result, or the error, as one JSON object"},
    [HELP] = {"--help", "-h", NULL, EVERY_VERB, "show this"},
};

void print_verb_help(const verb *action) {
    printf("usage: haul %s%s [OPTION]...\n\n%s.\n%s\n", action->name, action->takes_kernel ? " K" : "", action->summary,
           action->details);
    for (const option_row *row = options; row < options + COUNT_OF(options); row++) {
        if (!(row->verbs & action->id)) continue;
        int width =
            printf("  %s%s%s %s", row->alias ? row->alias : "", row->alias ? ", " : "", row->name, row->value ? row->value : "");
        printf("%*s %s\n", width < HELP_COLUMNS ? HELP_COLUMNS - width : 0, "", row->help);
    }
}

const char *pairs_find(const pairs *list, const char *name) {
    size_t length = strcspn(name, "=");
    for (uint32_t i = 0; i < list->count; i++)
        if (strncmp(list->texts[i], name, length) == 0 && list->texts[i][length] == '=') return list->texts[i] + length + 1;
    return NULL;
}

static void add_pair(pairs *list, const option_row *row, const char *text) {
    int length = (int)strcspn(text, "=");
    list->option = row->alias ? row->alias : row->name;
    if (length == 0 || !text[length] || !text[length + 1])
        fail(EXIT_USAGE, "%s takes %s, not '%s'", list->option, row->value, text);
    if (pairs_find(list, text)) fail(EXIT_USAGE, "%s gives %.*s twice", list->option, length, text);
    const char **texts = reallocarray(list->texts, list->count + 1, sizeof *texts);
    if (!texts) fail(EXIT_UNABLE, "out of memory");
    texts[list->count++] = text;
    list->texts = texts;
}

static uint64_t parse_number(const option_row *row, const char *text, uint64_t least, uint64_t largest) {
    int64_t bits = 0;
    if (!ref_read_whole(text, strlen(text), least, largest, &bits))
        fail(EXIT_USAGE, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", row->name, least, largest, text);
    return (uint64_t)bits;
}

static double parse_real(const option_row *row, const char *text, double least, double largest) {
    double number = 0;
    if (!ref_read_real(text, strlen(text), &number) || !(number >= least && number <= largest))
        fail(EXIT_USAGE, "%s takes a number from %g to %g, not '%s'", row->name, least, largest, text);
    return number;
}

static uint32_t parse_seconds_as_ms(const option_row *row, const char *text) {
    return (uint32_t)(1e3 * parse_real(row, text, 1e-3, 1e6));
}

uint32_t parse_extents(const char *name, const char *text, uint32_t most, int64_t largest, int64_t *out_extents) {
    const char *at = text + strspn(text, "([");
    for (uint32_t count = 0; count < most; at++) {
        size_t length = strcspn(at, "xX,)]");
        if (!ref_read_whole(at, length, 0, largest, &out_extents[count++])) break;
        at += length;
        if (!*at || strcmp(at, ")") == 0 || strcmp(at, "]") == 0 || strcmp(at, ",)") == 0) return count;
        if (!strchr("xX,", *at)) break;
    }
    fail(EXIT_USAGE, "%s takes 1 to %u whole numbers up to %" PRId64 ", as in 4x8, not '%s'", name, most, largest, text);
}

static bool parse_triple(const option_row *row, const char *text, uint32_t *out_triple) {
    int64_t extents[3] = {1, 1, 1};
    if (strncasecmp(text, "0x", 2) == 0)
        fail(EXIT_USAGE, "%s %s may be one hexadecimal number, or a 0 and more; write decimals, with commas between them",
             row->name, text);
    parse_extents(row->name, text, 3, UINT32_MAX, extents);
    for (int axis = 0; axis < 3; axis++) out_triple[axis] = (uint32_t)extents[axis];
    return true;
}

bool is_word(const char *text, const char *word) {
    while (*word && (*text == '_' ? '-' : tolower((unsigned char)*text)) == *word) text++, word++;
    return !*text && !*word;
}

static haul_opt_level parse_opt_level(const char *text) {
    static const char *const names[] = {[HAUL_OPT_DEFAULT] = "default", [HAUL_OPT_NONE] = "none", [HAUL_OPT_FULL] = "full"};
    for (haul_opt_level level = 0; level < COUNT_OF(names); level++)
        if (is_word(text, names[level])) return level;
    fail(EXIT_USAGE, "--opt takes default, none or full, not '%s'", text);
}

static haul_finding_kind parse_finding_kind(const char *text) {
    char known[512] = "";
    for (haul_finding_kind kind = 0; kind < HAUL_FINDING_DEADLOCK; kind++) {
        if (is_word(text, haul_finding_kind_name(kind))) return kind;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", haul_finding_kind_name(kind));
    }
    fail(EXIT_USAGE, "--ignore cannot turn off '%s'; it takes one of%s", text, known);
}

static void apply(request *asked, const verb *action, const option_row *row, const char *value) {
    if (row->verbs & CPU_ONLY) asked->cpu_option = row->name;
    switch ((option_id)(row - options)) {
    case TARGET: asked->target = value; break;
    case EMIT: asked->emit = value; break;
    case AFTER: asked->after = value; break;
    case OUTPUT: asked->output = strcmp(value, "-") == 0 ? NULL : value; break;
    case DEVICE: asked->device = value; break;
    case DEFINE: add_pair(&asked->defines, row, value); break;
    case IN: add_pair(&asked->inputs, row, value); break;
    case OUT: add_pair(&asked->outputs, row, value); break;
    case SHAPE: add_pair(&asked->shapes, row, value); break;
    case ARG: add_pair(&asked->scalars, row, value); break;
    case GRID: asked->has_grid = parse_triple(row, value, asked->grid); break;
    case CLUSTER: asked->has_cluster = parse_triple(row, value, asked->cluster); break;
    case SEED: asked->checks.seed = parse_number(row, value, 0, UINT64_MAX); break;
    case OPT: asked->compile.opt_level = parse_opt_level(value); break;
    case STRICT: asked->compile.flags |= HAUL_COMPILE_NO_SLOW_PATHS; break;
    case NO_MADE_MAPS: asked->compile.flags |= HAUL_COMPILE_NO_MADE_MAPS; break;
    case LINE_INFO: asked->compile.flags |= HAUL_COMPILE_LINE_INFO; break;
    case MBARRIER_TIMEOUT: asked->compile.mbarrier_timeout_ms = (uint32_t)parse_number(row, value, 1, UINT32_MAX); break;
    case NO_CHECK: asked->checks.flags |= HAUL_CHECK_OFF; break;
    case IGNORE: asked->checks.ignore |= UINT64_C(1) << parse_finding_kind(value); break;
    case EARLY_COPIES: asked->checks.flags |= HAUL_CHECK_EARLY_COPIES; break;
    case STEP_LIMIT: asked->checks.step_limit = parse_number(row, value, 1, UINT64_MAX); break;
    case SAMPLE: asked->checks.sample_blocks = parse_number(row, value, 1, UINT64_MAX); break;
    case MEMORY_LIMIT: asked->checks.memory_limit = parse_number(row, value, 1, UINT64_MAX >> 20) << 20; break;
    case TRACE:
        asked->trace = value;
        asked->checks.flags |= HAUL_CHECK_TRACE;
        break;
    case TRACE_BLOCK: asked->checks.trace_block = parse_number(row, value, 0, UINT64_MAX); break;
    case BANK_CONFLICTS: asked->checks.flags |= HAUL_CHECK_BANK_CONFLICTS; break;
    case WHERE:
        if (asked->where) fail(EXIT_USAGE, "--where comes twice; join the conditions with &&");
        asked->where = value;
        break;
    case RANDOM: asked->tune.flags |= HAUL_TUNE_RANDOM; break;
    case IN_ORDER: asked->tune.flags |= HAUL_TUNE_IN_ORDER; break;
    case AHEAD: asked->tune.ahead = parse_number(row, value, 1, HAUL_MAX_TUNE_AHEAD); break;
    case NO_DROPS: asked->tune.flags |= HAUL_TUNE_NO_DROPS; break;
    case ORDER_SEED: asked->tune.seed = asked->checks.seed = parse_number(row, value, 0, UINT64_MAX); break;
    case TRIALS: asked->tune.max_trials = (uint32_t)parse_number(row, value, 1, UINT32_MAX); break;
    case BUDGET: asked->tune.budget_ms = parse_seconds_as_ms(row, value); break;
    case EXPECT: add_pair(&asked->expected, row, value); break;
    case TRUST_DEFAULT: asked->trusts_default = true; break;
    case TOLERANCE: asked->tolerance = parse_real(row, value, 0, 1); break;
    case SCREEN: asked->tune.flags |= HAUL_TUNE_SCREEN; break;
    case TIMEOUT: asked->tune.timeout_ms = parse_seconds_as_ms(row, value); break;
    case IN_PROCESS: asked->tune.flags |= HAUL_TUNE_IN_PROCESS; break;
    case WARM_L2: asked->tune.flags |= HAUL_TUNE_WARM_L2; break;
    case JOBS: asked->tune.threads = (uint32_t)parse_number(row, value, 1, UINT32_MAX); break;
    case RECORDS: asked->tune.records = value; break;
    case FRESH: asked->tune.flags |= HAUL_TUNE_FRESH; break;
    case NO_RECORD: asked->tune.flags |= HAUL_TUNE_NO_RECORD; break;
    case NO_CACHE: asked->shuns_cache = true; break;
    case CSV: asked->csv = value; break;
    case WINNER: asked->output = value; break;
    case JSON: asked->json = true; break;
    case HELP: print_verb_help(action); exit(EXIT_GOOD);
    }
}

enum { OPERAND = 1, FIRST_CODE = 0x100 };

/* The verb's own options come first. The others are there too, so that run's --out cannot pass for the start of tune's --output.
 */
static void list_options(const verb *action, struct option *out_long, char *out_short) {
    for (int is_own = 1; is_own >= 0; is_own--) {
        for (const option_row *row = options; row < options + COUNT_OF(options); row++) {
            if (((row->verbs & action->id) != 0) != is_own) continue;
            *out_long++ = (struct option){row->name + 2, row->value != NULL, NULL, FIRST_CODE + (int)(row - options)};
            if (is_own && row->alias) out_short += sprintf(out_short, "%c%s", row->alias[1], row->value ? ":" : "");
        }
    }
}

/* The option that getopt_long's code stands for, if the verb has it. */
static const option_row *row_of(const verb *action, int code) {
    for (const option_row *row = options; row < options + COUNT_OF(options); row++)
        if (row->verbs & action->id && (code == FIRST_CODE + (row - options) || (row->alias && code == row->alias[1])))
            return row;
    return NULL;
}

static void take_operand(request *asked, const verb *action, const char *word) {
    if (asked->kernel || !action->takes_kernel) fail(EXIT_USAGE, "haul %s has no use for '%s'", action->name, word);
    asked->kernel = word;
}

request request_parse(const verb *action, int argc, char **argv) {
    request asked = {.compile.size = sizeof asked.compile,
                     .checks.size = sizeof asked.checks,
                     .tune.size = sizeof asked.tune,
                     .tolerance = -1};
    struct option long_options[COUNT_OF(options) + 1] = {0};
    char short_options[2 * COUNT_OF(options)] = "-:";
    list_options(action, long_options, short_options + strlen(short_options));
    for (int code, at = optind; (code = getopt_long(argc, argv, short_options, long_options, NULL)) != -1; at = optind) {
        const option_row *row = row_of(action, code == ':' || code == '?' ? optopt : code);
        if (code == OPERAND) take_operand(&asked, action, optarg);
        else if (!row) fail(EXIT_USAGE, "haul %s has no option '%s'; see haul %s --help", action->name, argv[at], action->name);
        else if (code == '?') fail(EXIT_USAGE, "%s takes no value", row->name);
        else if (code == ':') fail(EXIT_USAGE, "%s needs a value: %s", row->name, row->value);
        else apply(&asked, action, row, optarg);
    }
    while (optind < argc) take_operand(&asked, action, argv[optind++]);
    if (action->takes_kernel && !asked.kernel)
        fail(EXIT_USAGE, "haul %s needs a kernel: a .haul file, or one that `haul kernels` lists", action->name);
    return asked;
}

void request_release(request *asked) {
    pairs *lists[] = {&asked->defines, &asked->inputs, &asked->outputs, &asked->shapes, &asked->scalars, &asked->expected};
    for (size_t i = 0; i < COUNT_OF(lists); i++) free(lists[i]->texts);
}
