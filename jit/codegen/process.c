#include "codegen/process.h"

#include "base/clock.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STARTING_MS = 300000, LAST_WORDS_BYTES = 512 };

static const char worker_name[] = "haul-worker";

#define SONAME "libhaul.so.0"

/* A worker's command line. If `library` is empty, the worker takes the one beside it. */
typedef struct command {
    char program[PATH_MAX], library[PATH_MAX];
} command;

/* Gives the path of a loaded library, if it can serve as a worker's. The loader's name for it may be relative to a working folder
 * that has since changed, but its origin is not. */
static void take_library(void *library, char *out_path) {
    struct link_map *map = NULL;
    char origin[PATH_MAX], path[2 * PATH_MAX];
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) != 0) return;
    const char *slash = strrchr(map->l_name, '/');
    if (!slash || !dlsym(library, "haul_worker_serve") || dlinfo(library, RTLD_DI_ORIGIN, origin) != 0) return;
    (void)snprintf(path, sizeof path, "%s%s", origin, slash);
    if (!realpath(path, out_path)) *out_path = 0;
}

/* A tuner's threads start workers at once. The loader's own lock would order them, but ThreadSanitizer cannot see that one. */
static void try_library(const char *name, int mode, char *out_path) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    void *library = dlopen(name, RTLD_LAZY | mode);
    take_library(library, out_path);
    if (library) dlclose(library);
    pthread_mutex_unlock(&lock);
}

/* An application that links libhaul.a has no library to lend, so it takes the one that the loader would have given it. If no
 * place has the worker, the first is the one to complain of. */
static void find_command(command *out) {
    static const char *const libraries[] = {SONAME, "$ORIGIN/" SONAME, "$ORIGIN/../lib/" SONAME, "$ORIGIN/../lib64/" SONAME};
    static const char *const places[] = {"", "haul/", "../libexec/haul/", ""};
    Dl_info own;
    struct link_map *map = NULL;
    if (dladdr1(worker_name, &own, (void **)&map, RTLD_DL_LINKMAP) && *map->l_name)
        try_library(map->l_name, RTLD_NOLOAD, out->library);
    const char *named = secure_getenv("HAUL_WORKER");
    (void)snprintf(out->program, PATH_MAX, "%s", named ? named : "");
    if (*out->program) return;
    for (size_t i = 0; !*out->library && i < HL_COUNT(libraries); i++) try_library(libraries[i], 0, out->library);
    if (!*out->library) return;
    int folder = (int)(strrchr(out->library, '/') - out->library);
    for (size_t i = 0; i < HL_COUNT(places); i++)
        if (snprintf(out->program, PATH_MAX, "%.*s/%s%s", folder, out->library, places[i], worker_name) < PATH_MAX &&
            access(out->program, F_OK) == 0)
            return;
}

/* In a process group of its own, the worker does not die of the terminal's Ctrl-C, which would be blamed on a candidate. It
 * leaves when the socket closes. Returns an errno. */
static int spawn(hl_process *process, command *line, int socket) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    int error = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, process->log, STDOUT_FILENO);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (!error)
        error = posix_spawn(&process->id, line->program, &actions, &attributes, (char *[]){line->program, line->library, NULL},
                            environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int connect_and_spawn(hl_process *process, command *line) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return errno;
    process->channel = (hl_channel){ends[0], 0, HL_CHANNEL_OPEN};
    process->log = memfd_create(worker_name, MFD_CLOEXEC);
    int error = process->log < 0 ? errno : spawn(process, line, ends[1]);
    close(ends[1]);
    if (!error) return 0;
    process->id = 0;
    close(ends[0]);
    if (process->log >= 0) close(process->log);
    return error;
}

/* LLVM gives its reason first, and may go on for pages. */
static void add_last_words(int log, hl_text *out) {
    char words[LAST_WORDS_BYTES + 1] = {0};
    ssize_t count = pread(log, words, LAST_WORDS_BYTES, 0);
    if (!strstr(words, "LLVM ERROR"))
        count = pread(log, words, LAST_WORDS_BYTES, (off_t)hl_max(lseek(log, 0, SEEK_CUR) - LAST_WORDS_BYTES, 0));
    while (count > 0 && words[count - 1] == '\n') count--;
    if (count > 0) hl_text_format(out, ", having printed: %.*s", (int)count, words);
}

/* An application that reaps every child may have taken it already, and its id may then be another's. */
void hl_process_end(hl_process *process, hl_text *out_ending) {
    if (!process->id) return;
    int status = 0;
    pid_t ended = waitpid(process->id, &status, WNOHANG);
    if (ended == 0) kill(process->id, SIGKILL);
    while (ended == 0 || (ended < 0 && errno == EINTR)) ended = waitpid(process->id, &status, 0);
    if (out_ending) {
        if (ended < 0) hl_text_add(out_ending, "the worker ended");
        else if (WIFSIGNALED(status)) hl_text_format(out_ending, "the worker died of signal %d", WTERMSIG(status));
        else hl_text_format(out_ending, "the worker ended with status %d", WEXITSTATUS(status));
        add_last_words(process->log, out_ending);
    }
    close(process->channel.socket);
    close(process->log);
    process->id = 0;
}

haul_status hl_process_start(hl_process *process, uint32_t purpose, const char *other_way, haul_diag **out_diag) {
#define CANNOT_START "cannot start the worker '%s': %s. Put it beside libhaul, name haul-worker in HAUL_WORKER, or %s"
    command line = {0};
    find_command(&line);
    if (!*line.program)
        return hl_fail(out_diag, HAUL_ERROR_NO_DEVICE,
                       "cannot find " SONAME
                       ", which haul's worker loads. Link with -Wl,-rpath and its folder, name haul-worker in "
                       "HAUL_WORKER, or %s",
                       other_way);
    int error = connect_and_spawn(process, &line);
    if (error) return hl_fail(out_diag, HAUL_ERROR_NO_DEVICE, CANNOT_START, line.program, strerror(error), other_way);
    hl_text bytes = {0}, ending = {0};
    process->channel.deadline = hl_now_ms() + STARTING_MS;
    haul_status status = hl_channel_send(&process->channel, hl_purpose_form, &purpose, out_diag);
    if (status == HAUL_OK) status = hl_channel_receive(&process->channel, hl_purpose_form, &purpose, &bytes, out_diag);
    if (status != HAUL_OK || process->channel.state != HL_CHANNEL_OPEN) hl_process_end(process, &ending);
    if (status == HAUL_OK && !process->id)
        status = ending.failed ? hl_fail_memory(out_diag)
                               : hl_fail(out_diag, HAUL_ERROR_NO_DEVICE, CANNOT_START, line.program, ending.data, other_way);
    hl_text_release(&bytes);
    hl_text_release(&ending);
    return status;
#undef CANNOT_START
}

/* An idle worker says nothing, so one whose socket stirs has ended. */
bool hl_process_is_ready(hl_process *process) {
    if (process->id && poll(&(struct pollfd){process->channel.socket, POLLIN, 0}, 1, 0) > 0) hl_process_end(process, NULL);
    if (process->id && ftruncate(process->log, 0) == 0) (void)lseek(process->log, 0, SEEK_SET);
    return process->id;
}
