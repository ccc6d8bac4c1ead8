/* The tier on disk: one file for each entry, in one folder, with no index and no lock between processes.
 *
 * An entry is written under a temporary name and renamed, so no reader sees half of it. It ends with its key and a checksum,
 * which catch whatever a crash of the host leaves, so nothing is synced. A file's modification time is its last use. */
#include "cache/files.h"
#include "cache/tiers.h"
#include "codegen/wire.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { CHECKSUM_BYTES = 8, TRAILER_BYTES = sizeof(hl_key) + CHECKSUM_BYTES, KEY_DIGITS = 2 * sizeof(hl_key) };
/* A temporary file of this age was left by a process that died. */
enum { ABANDONED_SECONDS = 600 };
/* Trimming frees this part of the limit, and a process measures the folder again after writing as much. */
enum { SLACK_PARTS = 16 };

static const char entry_suffix[] = ".entry", temporary_suffix[] = ".new-XXXXXX";

static bool path_of(const hl_disk_tier *tier, const hl_key *key, const char *suffix, char *out_path) {
    return tier->limit && snprintf(out_path, PATH_MAX, "%s/%s%s", tier->folder.data, hl_key_text(key).text, suffix) < PATH_MAX;
}

static void make_trailer(const hl_key *key, const char *bytes, size_t size, char *out_trailer) {
    memcpy(out_trailer, key, sizeof *key);
    hl_store_little(out_trailer + sizeof *key, CHECKSUM_BYTES, hl_checksum(bytes, size));
}

static bool strip_trailer(const hl_key *key, hl_text *file) {
    if (file->length < TRAILER_BYTES) return false;
    char trailer[TRAILER_BYTES];
    file->length -= TRAILER_BYTES;
    make_trailer(key, file->data, file->length, trailer);
    bool is_whole = memcmp(file->data + file->length, trailer, sizeof trailer) == 0;
    file->data[file->length] = 0;
    return is_whole;
}

/* The kernel's own stamps are too coarse to order uses within a few milliseconds. One who may not set a time may still touch. */
static void mark_used(int descriptor) {
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    if (clock_gettime(CLOCK_REALTIME, &times[1]) != 0 || futimens(descriptor, times) != 0) (void)futimens(descriptor, NULL);
}

bool hl_disk_find(hl_disk_tier *tier, const hl_key *key, hl_text *out) {
    char path[PATH_MAX];
    int descriptor = path_of(tier, key, entry_suffix, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (descriptor < 0) return false;
    bool found = hl_read_file_bytes(descriptor, tier->limit, out) && strip_trailer(key, out);
    if (found) {
        mark_used(descriptor);
    } else {
        hl_text_release(out);
        tier->failures++;
    }
    close(descriptor);
    return found;
}

/* Trimming */

typedef struct listed {
    char name[KEY_DIGITS + sizeof temporary_suffix];
    uint64_t size;
    struct timespec used;
} listed;

static int by_last_use(const void *left, const void *right) {
    const struct timespec *a = &((const listed *)left)->used, *b = &((const listed *)right)->used;
    if (a->tv_sec != b->tv_sec) return a->tv_sec < b->tv_sec ? -1 : 1;
    return (a->tv_nsec > b->tv_nsec) - (a->tv_nsec < b->tv_nsec);
}

/* The folder may be one that holds the user's own files, so only names that the cache gives are touched. */
static bool is_named(const char *name, const char *suffix) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && strlen(name + KEY_DIGITS) == strlen(suffix) &&
           strncmp(name + KEY_DIGITS, suffix, strcspn(suffix, "X")) == 0;
}

/* Appends a `listed` for each of the cache's files, but removes those that were abandoned. Returns their bytes. */
static uint64_t list_files(DIR *folder, int descriptor, hl_text *list) {
    uint64_t total = 0;
    time_t now = time(NULL);
    for (const struct dirent *item; (item = readdir(folder));) {
        struct stat status;
        bool is_temporary = is_named(item->d_name, temporary_suffix);
        if (!is_temporary && !is_named(item->d_name, entry_suffix)) continue;
        if (fstatat(descriptor, item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
        if (is_temporary && now - status.st_mtime > ABANDONED_SECONDS && unlinkat(descriptor, item->d_name, 0) == 0) continue;
        listed file = {.size = (uint64_t)status.st_size, .used = status.st_mtim};
        memcpy(file.name, item->d_name, strlen(item->d_name));
        hl_text_append(list, &file, sizeof file);
        total += file.size;
    }
    return total;
}

/* Makes room for `incoming` bytes, and returns how many more may follow them before the next time. */
static uint64_t trim(const hl_disk_tier *tier, uint64_t incoming) {
    int descriptor = open(tier->folder.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return 0;
    DIR *folder = fdopendir(descriptor);
    if (!folder) return close(descriptor), 0;
    hl_text list = {0};
    uint64_t total = list_files(folder, descriptor, &list) + incoming, slack = tier->limit / SLACK_PARTS;
    if (total > tier->limit && list.data) {
        listed *files = (listed *)list.data;
        size_t count = list.length / sizeof *files;
        qsort(files, count, sizeof *files, by_last_use);
        for (size_t i = 0; i < count && total > tier->limit - slack; i++)
            if (unlinkat(descriptor, files[i].name, 0) == 0 || errno == ENOENT) total -= files[i].size;
    }
    hl_text_release(&list);
    closedir(folder);
    uint64_t unused = total < tier->limit ? tier->limit - total : 0;
    return unused < slack ? unused : slack;
}

static void make_room(hl_disk_tier *tier, uint64_t size) {
    pthread_mutex_lock(&tier->lock);
    tier->room = size <= tier->room ? tier->room - size : trim(tier, size);
    pthread_mutex_unlock(&tier->lock);
}

/* Writing */

/* The folder is made when it is first needed, and again if someone wipes it. */
static int create_temporary(const hl_disk_tier *tier, const hl_key *key, char *out_path) {
    int descriptor = path_of(tier, key, temporary_suffix, out_path) ? mkostemp(out_path, O_CLOEXEC) : -1;
    if (descriptor >= 0 || !hl_make_folder(tier->folder.data) || !path_of(tier, key, temporary_suffix, out_path))
        return descriptor;
    return mkostemp(out_path, O_CLOEXEC);
}

static bool publish(const hl_disk_tier *tier, const hl_key *key, const hl_text *bytes) {
    char temporary[PATH_MAX], path[PATH_MAX], trailer[TRAILER_BYTES];
    int descriptor = create_temporary(tier, key, temporary);
    if (descriptor < 0) return false;
    make_trailer(key, bytes->data, bytes->length, trailer);
    bool written =
        hl_write_file_bytes(descriptor, bytes->data, bytes->length) && hl_write_file_bytes(descriptor, trailer, sizeof trailer);
    mark_used(descriptor);
    if (close(descriptor) == 0 && written && path_of(tier, key, entry_suffix, path) && rename(temporary, path) == 0) return true;
    (void)unlink(temporary);
    return false;
}

void hl_disk_keep(hl_disk_tier *tier, const hl_key *key, const hl_text *bytes) {
    if (bytes->length + TRAILER_BYTES > tier->limit) return;
    make_room(tier, bytes->length + TRAILER_BYTES);
    if (!publish(tier, key, bytes)) tier->failures++;
}
