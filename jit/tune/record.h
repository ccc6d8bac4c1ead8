/* A record: the results of tuning one kernel for one device and problem, in a file that only grows. */
#ifndef HL_TUNE_RECORD_H
#define HL_TUNE_RECORD_H

#include "base/text.h"
#include "haul/tune.h"

typedef struct hl_entry {
    const char *label, *reason;
    uint64_t kernel, code; /* hashes of the IR and of the program; 0 if it never had one */
    uint64_t conditions;   /* a hash of what else its outcome rests on */
    uint64_t validation;   /* of a pass: a hash of the data and the haul that it was validated with; 0 if it never was */
    haul_outcome outcome;
    double ms;
    uint32_t repetitions;
    bool is_checked, is_unlisted;
    bool is_retried;  /* an earlier entry has what the search learned from */
    bool is_hampered; /* it spills or cannot be resident */
    bool is_scaled;   /* its time is from another device than the first that the search still had */
} hl_entry;

/* Write the subject, and zero the rest. */
typedef struct hl_record {
    hl_text folder, path;
    hl_text subject; /* what it is a record of, as comments that each begin with their newline */
    hl_text bytes;   /* the file as it was read, which the entries point into */
    hl_entry *entries;
    uint32_t count;
} hl_record;

/* Adds a line with a string to the subject. */
void hl_record_describe(hl_record *record, const char *what, const char *string);
/* Finds the subject's file in `folder`, or for NULL in the usual one, and reads it. Damaged lines are passed over, and a file
 * that cannot be read is empty. If there is no folder, the record gets no path. */
haul_status hl_record_open(hl_record *record, const char *folder, const char *kernel, const char *target, haul_diag **out_diag);
/* A label's entries, newest first, and then NULL. */
const hl_entry *hl_record_find(const hl_record *record, const char *label);
const hl_entry *hl_record_older(const hl_record *record, const hl_entry *entry);
/* Adds to the file, and not to `entries`. A failure leaves its reason in errno. */
bool hl_record_append(const hl_record *record, const hl_entry *entry);
void hl_record_release(hl_record *record);

#endif
