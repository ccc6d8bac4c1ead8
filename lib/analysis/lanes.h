/* How an integer differs between the lanes of one warp. */
#ifndef HL_ANALYSIS_LANES_H
#define HL_ANALYSIS_LANES_H

#include "analysis/facts.h"

/* Whether lane i's value is certainly lane 0's plus i times some stride, in the arithmetic of its type. */
bool hl_lane_stride(hl_facts *facts, const hl_op *value, int64_t *out_stride);

/* The terms of a sum, for passes that treat them differently. A value that is no sum, or too long a one, is its own only term. */
enum { HL_MAX_TERMS = 16 };
typedef struct hl_terms {
    hl_op *items[HL_MAX_TERMS];
    uint32_t count;
} hl_terms;

hl_terms hl_terms_of(hl_op *sum);

#endif
