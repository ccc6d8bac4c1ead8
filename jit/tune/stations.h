/* Where a tuner's candidates are run and compiled: this host's devices, each through a worker, and remotes. Any thread may borrow
 * a station. One that fails is lost, and its work goes to another. So is one that rejects what another accepts.
 *
 * Cards of one model differ in speed. So one candidate, the yardstick, is timed on each, and a card's times are scaled by that to
 * those of the first. */
#ifndef HL_TUNE_STATIONS_H
#define HL_TUNE_STATIONS_H

#include "compile/crew.h"
#include "tune/link.h"
#include "tune/worker.h"

enum { HL_GPU_TIMEOUT_MS = 30000 };

typedef struct hl_station {
    haul_station_info info, shown; /* `shown` is the user's copy, which no other thread writes */
    hl_link link;                  /* with no callback for a device of this host */
    hl_worker worker;
    haul_diag *loss;
    bool is_busy, is_gauged, has_passed_any;
    bool is_sick;        /* it kept failing a candidate that another kept passing */
    double yardstick_ms; /* 0 if it has not timed that */
} hl_station;

typedef struct hl_station_list {
    hl_station *items; /* with room for HL_MAX_THREADS, so they never move */
    uint32_t count, lost;
} hl_station_list;

typedef struct hl_stations {
    hl_station_list runners, compilers;
    const char *card; /* the runners' model */
    hl_text posing;   /* the request that poses the problem to a remote */

    pthread_mutex_t lock; /* over the rest, and over what a station has beside its link and worker */
    pthread_cond_t has_changed;
    hl_text claimed; /* hashes of code */
    double best_ms, longest_pass_ms;
    haul_program *yardstick;
    hl_order yardstick_order;
    double yardstick_ms; /* on the first runner that could time it */
} hl_stations;

/* A candidate's turn on a runner. */
typedef struct hl_turn {
    hl_verdict verdict; /* whose time is not yet scaled */
    hl_station *runner; /* NULL if it has had none */
} hl_turn;

void hl_stations_start(hl_stations *stations);
/* For the tuner's thread, and a list that has room. `name` must outlast them. False if memory ran out. */
bool hl_stations_add(hl_stations *stations, hl_station_list *list, const char *name, hl_link link, hl_problem *problem);
/* Ends this host's workers, which start again when they are needed. */
void hl_stations_rest(hl_stations *stations);
void hl_stations_release(hl_stations *stations);

/* The first runner that is not lost. The last never is. */
hl_station *hl_stations_home(hl_stations *stations);
/* True for the first caller that has this code. */
bool hl_stations_claim(hl_stations *stations, uint64_t code);
void hl_stations_set_best(hl_stations *stations, double ms);

/* Fills in an empty turn, at home or else on any runner, for which it waits. It works out the timing's `best_ms`, and its
 * `timeout_ms` if that is 0. It fails only if the last runner does. */
haul_status hl_stations_try(hl_stations *stations, const haul_program *program, hl_timing timing, bool at_home, hl_turn *out_turn,
                            haul_diag **out_diag);
/* The scale of a runner's times, or 0 if it was lost before that was known. `program` becomes the yardstick if there is none. For
 * the tuner's thread. */
haul_status hl_stations_scale(hl_stations *stations, hl_station *runner, const haul_program *program, hl_timing timing,
                              double *out_scale, haul_diag **out_diag);
/* As haul_compile, on a remote if one is left. */
haul_status hl_stations_compile(hl_stations *stations, const haul_kernel *kernel, const char *target,
                                const haul_compile_options *options, haul_program **out_program, haul_diag **out_diag);
/* A fresh copy of a station's info, or NULL past the last. */
const haul_station_info *hl_stations_show(hl_stations *stations, uint32_t index);

#endif
