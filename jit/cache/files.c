/* Folders and whole files. */
#include "cache/files.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_with(int error) {
    errno = error;
    return false;
}

/* XDG says to ignore a relative path. */
static const char *absolute_in(const char *variable) {
    const char *value = secure_getenv(variable);
    return value && *value == '/' ? value : NULL;
}

bool hl_find_folder(hl_text *out, const char *chosen, const char *variable, const char *xdg_variable, const char *xdg_default,
                    const char *leaf) {
    const char *path = chosen && *chosen ? chosen : secure_getenv(variable);
    const char *xdg = absolute_in(xdg_variable), *home = absolute_in("HOME");
    char current[PATH_MAX];
    if (path && *path == '/') hl_text_add(out, path);
    else if (path && *path && !getcwd(current, sizeof current)) return false;
    else if (path && *path) hl_text_format(out, "%s/%s", current, path);
    else if (xdg) hl_text_format(out, "%s/%s", xdg, leaf);
    else if (home) hl_text_format(out, "%s/%s/%s", home, xdg_default, leaf);
    else return fail_with(ENOENT);
    return !out->failed || fail_with(ENOMEM);
}

bool hl_make_folder(const char *path) {
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof prefix) return fail_with(ENAMETOOLONG);
    for (size_t end = 1; end < length; end++) {
        if (path[end] != '/') continue;
        memcpy(prefix, path, end);
        prefix[end] = 0;
        (void)mkdir(prefix, S_IRWXU);
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}

bool hl_read_file_bytes(int descriptor, uint64_t most, hl_text *out) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return false;
    if (!S_ISREG(status.st_mode)) return fail_with(EINVAL);
    if ((uint64_t)status.st_size > most) return fail_with(EFBIG);
    size_t size = (size_t)status.st_size;
    *out = (hl_text){.data = hl_realloc(NULL, size + 1), .capacity = size + 1};
    if (!out->data) return fail_with(ENOMEM);
    while (out->length < size) {
        ssize_t count = pread(descriptor, out->data + out->length, size - out->length, (off_t)out->length);
        if (count == 0) break;
        if (count < 0 && errno != EINTR) return false;
        out->length += (size_t)hl_max(count, 0);
    }
    out->data[out->length] = 0;
    return true;
}

bool hl_write_file_bytes(int descriptor, const void *bytes, size_t size) {
    struct rlimit limit;
    off_t end = lseek(descriptor, 0, SEEK_END);
    if (end < 0) return false;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (uint64_t)end + size > limit.rlim_cur) return fail_with(EFBIG);
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)bytes + done, size - done);
        if (count == 0 || (count < 0 && errno != EINTR)) return false;
        done += (size_t)hl_max(count, 0);
    }
    return true;
}
