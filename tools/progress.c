#include "progress.h"

#include "console.h"

#include <inttypes.h>
#include <pthread.h>
#include <time.h>

enum { TICKS_A_SECOND = 4, QUIET_TICKS = 2, NANOSECONDS = 1000000000 };

typedef struct watch {
    const haul_launch *launch;
    const char *kernel;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_ended;
} watch;

static void show(const watch *w, uint32_t seconds) {
    fputc('\r', stderr);
    print_in(PLAIN, stderr, "%.20s: %" PRIu64 " of %" PRIu64 " blocks, %.1f million loop trips, %u s", w->kernel,
             haul_launch_progress(w->launch, HAUL_PROGRESS_BLOCKS_DONE),
             haul_launch_progress(w->launch, HAUL_PROGRESS_BLOCKS_TO_RUN),
             (double)haul_launch_progress(w->launch, HAUL_PROGRESS_TRIPS) * 1e-6, seconds);
    fputs("\033[K", stderr);
}

/* False once the run has ended. */
static bool wait_a_tick(watch *w) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += NANOSECONDS / TICKS_A_SECOND;
    until.tv_sec += until.tv_nsec / NANOSECONDS;
    until.tv_nsec %= NANOSECONDS;
    pthread_mutex_lock(&w->lock);
    while (!w->has_ended && pthread_cond_timedwait(&w->changed, &w->lock, &until) == 0) {
    }
    bool goes_on = !w->has_ended;
    pthread_mutex_unlock(&w->lock);
    return goes_on;
}

static void *keep_watch(void *argument) {
    watch *w = argument;
    bool is_shown = false;
    for (uint32_t tick = 1; wait_a_tick(w); tick++) {
        is_shown |= tick >= QUIET_TICKS && haul_launch_progress(w->launch, HAUL_PROGRESS_BLOCKS_TO_RUN);
        if (is_shown) show(w, tick / TICKS_A_SECOND);
    }
    if (is_shown) fputs("\r\033[K", stderr);
    return NULL;
}

haul_status run_with_progress(haul_launch *launch, const char *kernel, haul_diag **out_diag) {
    watch w = {launch, kernel, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false};
    pthread_t watcher;
    if (!is_terminal(stderr) || pthread_create(&watcher, NULL, keep_watch, &w) != 0)
        return haul_launch_run(launch, NULL, out_diag);
    haul_status status = haul_launch_run(launch, NULL, out_diag);
    pthread_mutex_lock(&w.lock);
    w.has_ended = true;
    pthread_cond_signal(&w.changed);
    pthread_mutex_unlock(&w.lock);
    pthread_join(watcher, NULL);
    return status;
}
