/* A combination is a number whose digits pick the parameters' values. */
#include "tune/space.h"

#include "codegen/wire.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SHUFFLE_ROUNDS = 6 };

void hl_space_add(hl_tune_space *space, struct hl_tune_param param) {
    uint32_t at = space->count;
    for (; at > 0 && strcmp(space->params[space->by_name[at - 1]].name, param.name) > 0; at--)
        space->by_name[at] = space->by_name[at - 1];
    space->by_name[at] = space->count;
    space->params[space->count++] = param;
    space->size *= param.count;
}

uint32_t hl_space_find(const hl_tune_space *space, const char *name) {
    uint32_t index = 0;
    while (index < space->count && strcmp(space->params[index].name, name) != 0) index++;
    return index;
}

void hl_space_values(const hl_tune_space *space, uint64_t index, int64_t *out_values) {
    for (uint32_t i = space->count; i-- > 0; index /= space->params[i].count)
        out_values[i] = space->params[i].values[index % space->params[i].count];
}

/* A Feistel network permutes the numbers of an even count of bits. Going on from a result that is too large keeps that so. */
uint64_t hl_space_shuffle(const hl_tune_space *space, uint64_t seed, uint64_t index) {
    uint32_t half = 2;
    while ((space->size - 1) >> half >> half) half++;
    uint64_t mask = (UINT64_C(1) << half) - 1;
    do {
        for (uint64_t round = 0; round < SHUFFLE_ROUNDS; round++) {
            const uint64_t words[] = {seed, round, index & mask};
            index = (index & mask) << half | ((index >> half ^ hl_checksum(words, sizeof words)) & mask);
        }
    } while (index >= space->size);
    return index;
}

uint64_t hl_space_index(const hl_tune_space *space, const int64_t *values) {
    uint64_t index = 0;
    for (uint32_t i = 0; i < space->count; i++) {
        const struct hl_tune_param *param = &space->params[i];
        uint32_t at = 0;
        while (at < param->count && param->values[at] != values[i]) at++;
        if (at == param->count) return space->size;
        index = index * param->count + at;
    }
    return index;
}

void hl_space_write_label(const hl_tune_space *space, const int64_t *values, bool for_record, hl_text *out) {
    hl_text_add(out, "");
    for (uint32_t i = 0; i < space->count; i++) {
        uint32_t at = for_record ? space->by_name[i] : i;
        hl_text_format(out, "%s%s=%" PRId64, i ? " " : "", space->params[at].name, values[at]);
    }
}

/* The record's name has vouched for the parameters' names. */
bool hl_space_read_label(const hl_tune_space *space, const char *label, int64_t *out_values) {
    for (uint32_t i = 0; i < space->count; i++) {
        if (!(label = strchr(label, '='))) return false;
        out_values[space->by_name[i]] = strtoll(++label, NULL, 10);
    }
    return true;
}
