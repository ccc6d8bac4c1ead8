#include "frame/python.h"

#include "frame/toolkit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LACKS_MODULES = 77 };

/* The package lies in python/ beside this program's folder, in a build tree as in the bundle. */
static _Noreturn void become_python(const char *script, const char *needs, const char *argument, int output) {
    bench_name path = bench_name_of("/dev/fd/%d", memory_file(script, strlen(script)));
    char program[4096] = {0};
    const char *python = getenv("HAUL_BENCH_PYTHON");
    if (!python) python = access(BENCH_PYTHON, X_OK) == 0 ? BENCH_PYTHON : "python3";
    if (readlink("/proc/self/exe", program, sizeof program - 1) > 0 && dup2(output, STDOUT_FILENO) >= 0)
        execlp(python, python, "-c",
               "import importlib.util, os, runpy, sys, tempfile\n"
               "sys.path.insert(0, os.path.dirname(sys.argv.pop()) + '/../python')\n"
               "if not all(map(importlib.util.find_spec, [sys.argv.pop(), 'cffi', 'haul'])): sys.exit(77)\n"
               "with tempfile.TemporaryDirectory() as os.environ['HAUL_CACHE_DIR']:\n"
               "    runpy.run_path(sys.argv.pop(1), run_name='__main__')",
               path.text, argument, needs, program, NULL);
    _exit(LACKS_MODULES);
}

bool bench_python(const char *script, const char *needs, const char *argument, double *out_numbers, int count) {
    int ends[2], status = 0;
    if (pipe(ends) != 0) bench_fail("cannot make a pipe to Python");
    pid_t child = fork();
    if (child == 0) become_python(script, needs, argument, ends[1]);
    close(ends[1]);
    FILE *replies = fdopen(ends[0], "r");
    if (child < 0 || !replies) bench_fail("cannot start Python");
    char line[256] = {0}, *rest = line;
    bool has_numbers = fgets(line, sizeof line, replies);
    fclose(replies);
    if (waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == LACKS_MODULES) return false;
    for (int i = 0; i < count; i++) {
        const char *start = rest;
        out_numbers[i] = strtod(start, &rest);
        has_numbers &= rest != start;
    }
    if (!has_numbers || status) bench_fail("Python gave no figures");
    return true;
}
