/* The file handling that the cache and the tuner's records share. A failure leaves its reason in errno. */
#ifndef HL_CACHE_FILES_H
#define HL_CACHE_FILES_H

#include "base/text.h"

/* Appends an absolute path: `chosen`, or the value of `variable`, or else `leaf` in one of XDG's folders, which is the value of
 * `xdg_variable` or `xdg_default` in the home folder. False if there is none of these. */
bool hl_find_folder(hl_text *out, const char *chosen, const char *variable, const char *xdg_variable, const char *xdg_default,
                    const char *leaf);
/* Makes a folder and those above it, for this user alone. */
bool hl_make_folder(const char *path);

/* Reads the whole of a regular file of at most `most` bytes into the empty `out`. */
bool hl_read_file_bytes(int descriptor, uint64_t most, hl_text *out);
/* Writes at the file's end. It refuses what would pass the process's limit on a file's size, which would raise a signal. */
bool hl_write_file_bytes(int descriptor, const void *bytes, size_t size);

#endif
