/* The record's file. It is text: a version, its subject, and a line for each trial, of these fields between tabs:
 *
 *     checksum of the rest, outcome, label, bits of the time, repetitions, flags, kernel, code, conditions, validation, reason
 *
 * Numbers are hexadecimal. Each line is one write that begins with its newline, so processes can share the file, and a line that
 * a crash cut short spoils no other. White space at a line's end, which editors add and strip, counts for nothing. */
#include "tune/record.h"

#include "cache/files.h"
#include "cache/key.h"
#include "codegen/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, HEXADECIMAL = 16 };
enum { CHECKED = 1, UNLISTED = 2, RETRIED = 4, HAMPERED = 8, SCALED = 16 };

static const char first_words[] = "haul tuning record ", byte_order_mark[] = "\xef\xbb\xbf";
static const uint64_t max_bytes = UINT64_C(1) << 30;

const char *haul_outcome_name(haul_outcome outcome) {
    static const char *const names[] = {"pending", "timed",    "untimed", "duplicate", "excluded", "unfit",
                                        "wrong",   "findings", "fault",   "timeout",   "refused",  "dropped"};
    _Static_assert(HL_COUNT(names) == HAUL_OUTCOME_DROPPED + 1, "an outcome has no name");
    return outcome < HL_COUNT(names) ? names[outcome] : NULL;
}

static void replace(char *text, char from, char to) {
    while ((text = strchr(text, from))) *text = to;
}

static const char *take_field(char **rest) {
    const char *field = strsep(rest, "\t");
    return field ? field : "";
}

static uint64_t take_number(char **rest) { return strtoull(take_field(rest), NULL, HEXADECIMAL); }

static size_t trim(char *line) {
    size_t length = strlen(line);
    while (length && strchr(" \t\n\v\f\r", line[length - 1])) line[--length] = 0;
    return length;
}

static bool read_line(char *line, hl_entry *entry) {
    trim(line);
    uint64_t checksum = take_number(&line);
    if (!line || checksum != hl_checksum(line, strlen(line))) return false;
    const char *outcome = take_field(&line);
    entry->outcome = HAUL_OUTCOME_TIMED;
    while (haul_outcome_name(entry->outcome) && strcmp(haul_outcome_name(entry->outcome), outcome) != 0) entry->outcome++;
    entry->label = take_field(&line);
    entry->ms = haul_float_from_bits(HAUL_F64, take_number(&line));
    entry->repetitions = (uint32_t)take_number(&line);
    uint64_t flags = take_number(&line);
    entry->is_checked = flags & CHECKED;
    entry->is_unlisted = flags & UNLISTED;
    entry->is_retried = flags & RETRIED;
    entry->is_hampered = flags & HAMPERED;
    entry->is_scaled = flags & SCALED;
    entry->kernel = take_number(&line);
    entry->code = take_number(&line);
    entry->conditions = take_number(&line);
    if (!line) return false;
    entry->validation = take_number(&line);
    entry->reason = line ? line : "";
    if (line) replace(line, '\v', '\n');
    return haul_outcome_name(entry->outcome) && entry->ms >= 0;
}

static int by_label(const void *left, const void *right) {
    return strcmp(((const hl_entry *)left)->label, ((const hl_entry *)right)->label);
}

/* The labels lie in the file's bytes, so their addresses give the order of the lines. */
static int by_label_newest_first(const void *left, const void *right) {
    const char *a = ((const hl_entry *)left)->label, *b = ((const hl_entry *)right)->label;
    int order = by_label(left, right);
    return order ? order : (a < b) - (a > b);
}

static haul_status read_lines(hl_record *record, haul_diag **out_diag) {
    size_t lines = 1;
    for (size_t at = 0; at < record->bytes.length; at++) {
        if (!record->bytes.data[at] || record->bytes.data[at] == '\r') record->bytes.data[at] = '\n';
        lines += record->bytes.data[at] == '\n';
    }
    hl_entry *entries = record->entries = hl_malloc(lines * sizeof *entries);
    if (!entries) return hl_fail_memory(out_diag);
    for (char *rest = record->bytes.data; rest;) record->count += read_line(strsep(&rest, "\n"), &entries[record->count]);
    qsort(entries, record->count, sizeof *entries, by_label_newest_first);
    return HAUL_OK;
}

static haul_status read_file(hl_record *record, haul_diag **out_diag) {
    int descriptor = open(record->path.data, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return HAUL_OK;
    bool is_read = hl_read_file_bytes(descriptor, max_bytes, &record->bytes), lacks_memory = !is_read && errno == ENOMEM;
    close(descriptor);
    if (!is_read) return lacks_memory ? hl_fail_memory(out_diag) : HAUL_OK;
    const char *text = record->bytes.data + strspn(record->bytes.data, byte_order_mark);
    unsigned long version =
        strncmp(text, first_words, strlen(first_words)) == 0 ? strtoul(text + strlen(first_words), NULL, 10) : 0;
    if (version > FORMAT_VERSION)
        return hl_fail(out_diag, HAUL_ERROR_UNSUPPORTED,
                       "the record %s has format %lu, and haul %s reads format %d; upgrade haul, or use another folder",
                       record->path.data, version, haul_version(), FORMAT_VERSION);
    return read_lines(record, out_diag);
}

void hl_record_describe(hl_record *record, const char *what, const char *string) {
    hl_text_format(&record->subject, "\n# %s \"", what);
    for (const unsigned char *at = (const unsigned char *)string; at && *at; at++)
        hl_text_format(&record->subject, *at < ' ' || *at == '\\' ? "\\x%02x" : "%c", *at);
    hl_text_add(&record->subject, "\"");
}

haul_status hl_record_open(hl_record *record, const char *folder, const char *kernel, const char *target, haul_diag **out_diag) {
    bool has_folder = hl_find_folder(&record->folder, folder, "HAUL_TUNE_DIR", "XDG_STATE_HOME", ".local/state", "haul/tuning");
    if (record->folder.failed || record->subject.failed) return hl_fail_memory(out_diag);
    if (!has_folder) return HAUL_OK;
    hl_hasher h;
    hl_hash_begin(&h, "record");
    hl_hash_string(&h, record->subject.data);
    hl_text_format(&record->path, "%s/%s-%s-%016" PRIx64 ".record", record->folder.data, kernel, target, hl_hash_end_short(&h));
    return record->path.failed ? hl_fail_memory(out_diag) : read_file(record, out_diag);
}

const hl_entry *hl_record_find(const hl_record *record, const char *label) {
    if (!record->count) return NULL;
    const hl_entry *entry = bsearch(&(hl_entry){.label = label}, record->entries, record->count, sizeof *entry, by_label);
    while (entry && entry > record->entries && by_label(entry - 1, entry) == 0) entry--;
    return entry;
}

const hl_entry *hl_record_older(const hl_record *record, const hl_entry *entry) {
    return entry + 1 < record->entries + record->count && by_label(entry + 1, entry) == 0 ? entry + 1 : NULL;
}

static void write_line(hl_text *out, const hl_entry *entry) {
    unsigned flags = CHECKED * entry->is_checked | UNLISTED * entry->is_unlisted | RETRIED * entry->is_retried |
                     HAMPERED * entry->is_hampered | SCALED * entry->is_scaled;
    hl_text line = {0};
    hl_text_format(&line, "%s\t%s\t%" PRIx64 "\t%x\t%x\t%" PRIx64 "\t%" PRIx64 "\t%" PRIx64 "\t%" PRIx64 "\t%s",
                   haul_outcome_name(entry->outcome), entry->label, haul_float_to_bits(HAUL_F64, entry->ms), entry->repetitions,
                   flags, entry->kernel, entry->code, entry->conditions, entry->validation, entry->reason);
    out->failed |= line.failed;
    if (!line.failed) {
        line.length = trim(line.data);
        replace(line.data, '\n', '\v');
        replace(line.data, '\r', ' ');
        hl_text_format(out, "\n%016" PRIx64 "\t%s", hl_checksum(line.data, line.length), line.data);
    }
    hl_text_release(&line);
}

bool hl_record_append(const hl_record *record, const hl_entry *entry) {
    const int flags = O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, mode = DEFFILEMODE;
    int descriptor = open(record->path.data, flags, mode);
    if (descriptor < 0 && hl_make_folder(record->folder.data)) descriptor = open(record->path.data, flags, mode);
    if (descriptor < 0) return false;
    hl_text text = {0};
    if (lseek(descriptor, 0, SEEK_END) == 0) hl_text_format(&text, "%s%d%s", first_words, FORMAT_VERSION, record->subject.data);
    write_line(&text, entry);
    int error = text.failed ? ENOMEM : hl_write_file_bytes(descriptor, text.data, text.length) ? 0 : errno;
    hl_text_release(&text);
    if (close(descriptor) != 0 && !error) error = errno;
    errno = error;
    return !error;
}

void hl_record_release(hl_record *record) {
    hl_text_release(&record->folder);
    hl_text_release(&record->path);
    hl_text_release(&record->subject);
    hl_text_release(&record->bytes);
    hl_free(record->entries);
    *record = (hl_record){0};
}
