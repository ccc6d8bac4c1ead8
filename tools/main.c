/* The haul command: its verbs, and the choice among them. docs/command.md is its manual. */
#include "outputs.h"

#include <errno.h>
#include <string.h>

#define WHAT_K_IS "K is a .haul file, or a reference kernel that `haul kernels` lists.\n"

static const verb verbs[] = {
    {VERB_DEVICES, "devices", false, "List the devices, and why a driver was not found", "", list_devices},
    {VERB_KERNELS, "kernels", false, "List the reference kernels, with what -D can set", "", list_kernels},
    {VERB_COMPILE, "compile", true, "Compile a kernel for a chip, with no need for a GPU", WHAT_K_IS, compile_kernel},
    {VERB_RUN, "run", true, "Run a kernel; the CPU device also looks for races and hangs",
     WHAT_K_IS "Without --in, inputs are seeded random data, and a reference kernel is compared with its host reference.\n"
               "With it, sizes and types come from the files.\n",
     run_kernel},
    {VERB_TUNE, "tune", true, "Search a kernel's settings for the fastest that is right",
     WHAT_K_IS "-D takes the values to try, as in -D threads=128,256 or -D stages=2..=4. A reference kernel has its own.\n"
               "The range 2..=4 includes 4, and 2..5 stops before 5, as in a .haul file.\n"
               "With no --device, it uses every GPU that is of the first one's model.\n"
               "Results are kept, so the same command resumes a search that was stopped.\n",
     tune_kernel},
};

static void print_help(FILE *to) {
    fputs("usage: haul VERB [OPTION]...\n\nBuilds, compiles and runs GPU kernels that use asynchronous copies.\n\n", to);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) fprintf(to, "  %-10s%s\n", verbs[i].name, verbs[i].summary);
    fputs("\nhaul VERB --help lists a verb's options, and haul --version gives the version.\n"
          "Exit status: 0 good; 1 kernel rejected, race found or wrong result; 2 bad usage or unreadable file;\n"
          "3 no such device, or the chip cannot do it.\n",
          to);
}

static const verb *find_verb(const char *name) {
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        if (strcmp(name, verbs[i].name) == 0) return &verbs[i];
    fail(EXIT_USAGE, "there is no verb '%s'; see haul --help", name);
}

static exit_status dispatch(int argc, char **argv) {
    if (strcmp(argv[0], "--version") == 0) {
        printf("haul %s\n", haul_version());
        return EXIT_GOOD;
    }
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 || strcmp(argv[0], "help") == 0) {
        if (argc > 1) print_verb_help(find_verb(argv[1]));
        else print_help(stdout);
        return EXIT_GOOD;
    }
    const verb *action = find_verb(argv[0]);
    request asked = request_parse(action, argc, argv);
    outputs_check(&asked);
    exit_status status = action->perform(&asked);
    request_release(&asked);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    /* Even a mistake that comes before --json is reported as JSON. */
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--json") == 0) fail_in_json();
    exit_status status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) fail(EXIT_USAGE, "cannot write to standard output: %s", strerror(errno));
    return (int)status;
}
