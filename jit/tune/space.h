/* The combinations of a tuner's parameters, and the order in which they are taken. */
#ifndef HL_TUNE_SPACE_H
#define HL_TUNE_SPACE_H

#include "base/text.h"
#include "haul/tune.h"

typedef struct hl_tune_space {
    struct hl_tune_param {
        const char *name;
        const int64_t *values;
        uint32_t count;
    } params[HAUL_MAX_TUNE_PARAMS];
    uint32_t by_name[HAUL_MAX_TUNE_PARAMS]; /* the parameters' indices, in order of their names */
    uint32_t count;
    uint64_t size; /* the number of combinations */
} hl_tune_space;

void hl_space_add(hl_tune_space *space, struct hl_tune_param param);
/* The index of a parameter, or the space's count. */
uint32_t hl_space_find(const hl_tune_space *space, const char *name);
void hl_space_values(const hl_tune_space *space, uint64_t index, int64_t *out_values);
/* A permutation of the indices that the seed chooses. It takes no memory, however large the space. */
uint64_t hl_space_shuffle(const hl_tune_space *space, uint64_t seed, uint64_t index);

/* The index of a combination, or the space's size if a value is not listed. */
uint64_t hl_space_index(const hl_tune_space *space, const int64_t *values);
static inline bool hl_space_lists(const hl_tune_space *space, const int64_t *values) {
    return hl_space_index(space, values) < space->size;
}

/* A record's labels are in order of name, so that the order of the parameters does not matter to it. */
void hl_space_write_label(const hl_tune_space *space, const int64_t *values, bool for_record, hl_text *out);
/* Of a record's label. False unless it has a value for each parameter. */
bool hl_space_read_label(const hl_tune_space *space, const char *label, int64_t *out_values);

#endif
