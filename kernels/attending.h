/* What the attention kernels have in common: the f64 arithmetic of their references, and the way to choose their tiles. */
#ifndef KERNELS_ATTENDING_H
#define KERNELS_ATTENDING_H

#include "kernels.h"

enum { REF_LEAST_HEAD = 16, REF_MOST_HEAD = 256, REF_MOST_LENGTH = 1 << 24, REF_MOST_HEADS = 1 << 16 };

/* The error allowed in the log of a row's sum, which no rounding to 16 bits touches. */
#define REF_LEVEL_TOLERANCE 0x1p-15

/* A row of d elements. */
typedef struct ref_vector {
    int64_t d;
    double at[REF_MOST_HEAD];
} ref_vector;

/* From f16 or bf16. */
void ref_vector_get(ref_vector *to, haul_type type, const void *array, int64_t row);
/* Stores the vector times `scale`. */
void ref_vector_put(haul_type type, void *array, int64_t row, const ref_vector *from, double scale);
double ref_vector_dot(const ref_vector *a, const ref_vector *b);
/* to += scale * from */
void ref_vector_add(ref_vector *to, double scale, const ref_vector *from);

/* The attention of one query over the keys that it has been shown. */
typedef struct ref_attending {
    ref_vector query, sums;
    double peak, total;
} ref_attending;

ref_attending ref_attending_begin(haul_type type, const void *q, int64_t row, int64_t d);
void ref_attending_see(ref_attending *a, const ref_vector *key, const ref_vector *value);
/* Stores the result, which is zeros if it saw no key, and returns the natural log of the sum of the weights. */
double ref_attending_end(const ref_attending *a, haul_type type, void *o, int64_t row);

/* Scales random queries up, so that a few keys have most of each row's weight. An even mean would hide a wrong one. */
void ref_sharpen(haul_type type, void *q, int64_t count);
/* A tolerance: the roundings of the weights and of the result. */
double ref_attention_rounding(const ref_problem *problem);

/* Chips whose registers and shared memory suit the same tiles. */
typedef enum ref_class {
    REF_WGMMA,    /* sm_90 */
    REF_TCGEN,    /* sm_100, if its products can take the head's size */
    REF_PRODUCER, /* sm_120, where a producer warp leaves the others fewer registers */
    REF_LARGE,    /* sm_80 */
    REF_MEDIUM,   /* sm_86 and sm_89 */
    REF_SMALL,    /* sm_75 */
    REF_MFMA_LARGE,
    REF_MFMA_SMALL,
    REF_WMMA,
    REF_CLASSES
} ref_class;

typedef struct ref_tiling {
    int16_t m, n, stages, threads;
} ref_tiling;

/* For heads of up to 64, 128 and 256. */
typedef ref_tiling ref_tilings[REF_CLASSES][3];

/* A `suit` for a kernel whose settings include d, m, n, stages and threads. */
void ref_prefer_tiling(ref_problem *problem, const haul_target *target, const ref_tilings tilings);

#endif
