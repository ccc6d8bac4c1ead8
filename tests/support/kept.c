#include "support/kept.h"

#include <check.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct entry {
    struct entry *earlier;
    void *object;
    kept_kind kind;
} entry;

static entry *latest;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *keep_object(void *object, kept_kind kind) {
    entry *made = malloc(sizeof *made);
    if (!made) ck_abort_msg("out of memory");
    pthread_mutex_lock(&lock);
    *made = (entry){latest, object, kind};
    latest = made;
    pthread_mutex_unlock(&lock);
    return object;
}

void *take_back(void *object) {
    pthread_mutex_lock(&lock);
    entry **link = &latest;
    while (*link && (*link)->object != object) link = &(*link)->earlier;
    entry *found = *link;
    if (found) *link = found->earlier;
    pthread_mutex_unlock(&lock);
    free(found);
    return object;
}

#define DESTROY(kind) \
    case KEPT_##kind: haul_##kind##_destroy(last.object); break;

void destroy_kept(void) {
    while (latest) {
        entry last = *latest;
        take_back(last.object);
        switch (last.kind) {
            KEPT_KINDS(DESTROY)
        case KEPT_block: free(last.object); break;
        }
    }
}
