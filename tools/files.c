#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_READ = 1 << 16 };

FILE *open_to_read(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) fail(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
    return file;
}

char *read_bytes(FILE *file, const char *path, size_t most, size_t *out_size) {
    char *data = NULL;
    size_t size = 0, capacity = 0;
    do {
        capacity = capacity < FIRST_READ ? FIRST_READ : 2 * capacity;
        if (capacity > most) capacity = most;
        char *larger = realloc(data, capacity + 1);
        if (!larger) fail(EXIT_UNABLE, "the host has no memory for %s", path);
        data = larger;
        size += fread(data + size, 1, capacity - size, file);
        if (ferror(file)) fail(EXIT_USAGE, "cannot read %s: %s", path, strerror(errno));
    } while (size < most && !feof(file));
    data[size] = 0;
    *out_size = size;
    return data;
}

static _Noreturn void fail_to_write(const char *path) { fail(EXIT_USAGE, "cannot write %s: %s", path, strerror(errno)); }

/* The file that a write to `path` replaces: a symbolic link is written through. */
static void resolve(const char *path, char *out_path) {
    if (realpath(path, out_path)) return;
    if (errno != ENOENT || !*path) fail_to_write(path);
    errno = ENAMETOOLONG;
    if (snprintf(out_path, PATH_MAX, "%s", path) >= PATH_MAX) fail_to_write(path);
}

/* Gives the mode that the file should have, or false for a pipe or a device. */
static bool is_replaceable(const char *path, mode_t *out_mode) {
    struct stat old;
    mode_t mask = umask(0);
    umask(mask);
    *out_mode = DEFFILEMODE & ~mask;
    if (stat(path, &old) != 0) return true;
    errno = EISDIR;
    if (S_ISDIR(old.st_mode) || access(path, W_OK) != 0) fail_to_write(path);
    *out_mode = old.st_mode & ACCESSPERMS;
    return S_ISREG(old.st_mode);
}

void check_writable(const char *path) {
    char real[PATH_MAX];
    mode_t mode = 0;
    if (!is_replaceable(path, &mode)) return;
    resolve(path, real);
    if (access(dirname(real), W_OK | X_OK) != 0) fail_to_write(path);
}

typedef struct staged {
    struct staged *next;
    char path[PATH_MAX], temporary[PATH_MAX + sizeof "/.haul-XXXXXX"];
} staged;

static staged *volatile unpublished;

static void discard_staged(void) {
    for (const staged *file = unpublished; file; file = file->next) unlink(file->temporary);
}

static void discard_and_die(int number) {
    discard_staged();
    raise(number);
}

/* However the command ends, it leaves no temporary file. */
static void guard_staged(void) {
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    struct sigaction action = {.sa_handler = discard_and_die, .sa_flags = SA_RESETHAND}, old;
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL) sigaction(fatal[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN);
    atexit(discard_staged);
    at_quick_exit(discard_staged);
}

static int open_temporary(const char *path, mode_t mode) {
    if (!unpublished) guard_staged();
    staged *file = allocate(1, sizeof *file);
    char folder[PATH_MAX];
    resolve(path, file->path);
    memcpy(folder, file->path, sizeof folder);
    snprintf(file->temporary, sizeof file->temporary, "%s/.haul-XXXXXX", dirname(folder));
    int descriptor = mkstemp(file->temporary);
    if (descriptor < 0) fail_to_write(path);
    file->next = unpublished;
    unpublished = file;
    /* Some file systems have no modes. */
    fchmod(descriptor, mode);
    return descriptor;
}

static bool write_all(int descriptor, const char *data, size_t size) {
    while (size > 0) {
        ssize_t written = write(descriptor, data, size);
        if (written < 0) return false;
        data += written;
        size -= (size_t)written;
    }
    return true;
}

void stage_file(const char *path, const void *head, size_t head_size, const void *body, size_t body_size) {
    mode_t mode = 0;
    bool replaces = is_replaceable(path, &mode);
    int descriptor = replaces ? open_temporary(path, mode) : open(path, O_WRONLY);
    if (descriptor < 0 || !write_all(descriptor, head, head_size) || !write_all(descriptor, body, body_size) ||
        (replaces && fsync(descriptor) != 0) || close(descriptor) != 0)
        fail_to_write(path);
}

void publish_files(void) {
    while (unpublished) {
        staged *file = unpublished;
        if (rename(file->temporary, file->path) != 0) fail_to_write(file->path);
        unpublished = file->next;
        free(file);
    }
}
