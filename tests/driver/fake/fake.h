/* A stand-in for both the CUDA driver and the HIP runtime, with two cards. It runs nothing: it counts calls, fails on request,
 * and tracks what is current and what is still allocated. */
#ifndef TESTS_DRIVER_FAKE_FAKE_H
#define TESTS_DRIVER_FAKE_FAKE_H

#include "driver/types.h"

#include <stdbool.h>

enum { FAKE_CARDS = 2, FAKE_MAX_DEPTH = 8, FAKE_MAP_BYTES = 128 };

/* The library exports it as `fake`. */
typedef struct fake_state {
    int generations[FAKE_CARDS];   /* CUDA's chips, as in sm_N */
    const char *chips[FAKE_CARDS]; /* HIP's */
    bool is_one_model;             /* the cards have one name */
    int cuda_version;
    int failing_call; /* the call of this number, counted from 1, returns `failure` */
    unsigned failure;
    const char *failing_name; /* so does every call of this function */
    int first_stream_end;     /* the call that first destroyed a stream */
    bool captures;            /* every stream is being captured */
    unsigned capture_mode;
    int argument_count; /* a launch reads four bytes of so many arguments */

    int calls, launches, encodes;
    int live;                         /* handles and allocations */
    int worked_on;                    /* the card that was current in the last call that needs one, or -1 if none was */
    int hip_current;                  /* as hipGetDevice gives it */
    int stack[FAKE_MAX_DEPTH], depth; /* the cards of CUDA's contexts */
    unsigned last_error;
    unsigned cluster[3];
    bool starts_early; /* the last launch had that attribute */
    unsigned last_argument;
    const char *image; /* that CUDA last loaded */
} fake_state;

extern fake_state fake;

/* Counts a call, and gives its result. */
unsigned fake_call(const char *name);

#endif
