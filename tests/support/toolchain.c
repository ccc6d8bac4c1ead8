#include "support/toolchain.h"

#include "support/suite.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_ARGUMENTS = 32, SHORT_PATH = 32 };

/* `folders` are separated by colons, and may be NULL. */
static bool find_in(const char *folders, const char *below, const char *name, char *out_path) {
    while (folders && *folders) {
        size_t length = strcspn(folders, ":");
        (void)snprintf(out_path, PATH_MAX, "%.*s%s/%s", (int)length, folders, below, name);
        if (access(out_path, X_OK) == 0) return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

/* LLVM's folder comes first, because an older LLVM on PATH does not know the newer chips. */
static bool find_tool(const char *name, char *out_path) {
    return find_in(getenv("HAUL_LLVM_TOOLS"), "", name, out_path) || find_in(HAUL_LLVM_TOOLS, "", name, out_path) ||
           find_in(getenv("PATH"), "", name, out_path) || find_in(getenv("CUDA_HOME"), "/bin", name, out_path) ||
           find_in("/usr/local/cuda", "/bin", name, out_path);
}

bool have_tool(const char *name) {
    char path[PATH_MAX];
    return find_tool(name, path);
}

static char *read_all(int descriptor) {
    off_t size = lseek(descriptor, 0, SEEK_END);
    char *text = size < 0 ? NULL : calloc((size_t)size + 1, 1);
    ck_assert_msg(text && pread(descriptor, text, (size_t)size, 0) == size, "cannot read a tool's output");
    return text;
}

/* A file that a child process can open, and that leaves nothing behind when a test dies. */
static int memory_file(char out_path[SHORT_PATH]) {
    int descriptor = memfd_create("tool", 0);
    ck_assert_int_ge(descriptor, 0);
    (void)snprintf(out_path, SHORT_PATH, "/proc/self/fd/%d", descriptor);
    return descriptor;
}

bool run_tool(const char *name, const char *const *arguments, const void *input, size_t size, char **out_text) {
    char tool[PATH_MAX], input_path[SHORT_PATH], log_path[SHORT_PATH];
    ck_assert_msg(find_tool(name, tool), "%s was not found", name);
    int file = memory_file(input_path), log = memory_file(log_path);
    ck_assert_msg(write(file, input, size) == (ssize_t)size, "cannot write the input of %s", name);

    const char *command[MAX_ARGUMENTS + 3] = {tool};
    int count = 1;
    while (count <= MAX_ARGUMENTS && *arguments) command[count++] = *arguments++;
    command[count] = input_path;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    pid_t child = 0;
    int status = 0;
    ck_assert_msg(posix_spawn(&child, tool, &actions, NULL, (char *const *)command, environ) == 0, "cannot start %s", tool);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    posix_spawn_file_actions_destroy(&actions);

    *out_text = read_all(log);
    close(file);
    close(log);
    return status == 0;
}

bool ptxas_accepts(const char *ptx, char **out_log) {
    char chip[16], cubin_path[SHORT_PATH];
    const char *line = strstr(ptx, ".target ");
    ck_assert_msg(line && sscanf(line, ".target %15[a-z_0-9]", chip) == 1, "the PTX has no .target line");
    int cubin = memory_file(cubin_path);
    bool accepted = run_tool("ptxas", (const char *[]){"-v", "-arch", chip, "-o", cubin_path, NULL}, ptx, strlen(ptx), out_log);
    close(cubin);
    return accepted;
}

void assert_ptxas_accepts(const char *ptx) {
    char *log = NULL;
    bool accepted = ptxas_accepts(ptx, &log);
    ck_assert_msg(accepted, "ptxas refused the PTX:\n%.3000s", log);
    free(log);
}

char *disassemble(const void *code_object, size_t size) {
    char *text = NULL;
    bool succeeded = run_tool("llvm-objdump", (const char *[]){"-d", NULL}, code_object, size, &text);
    ck_assert_msg(succeeded, "llvm-objdump refused the code object:\n%.3000s", text);
    return text;
}
