/* What ops do to the buffers that haul keeps in order, and which of those things conflict. */
#ifndef HL_ANALYSIS_ACCESS_H
#define HL_ANALYSIS_ACCESS_H

#include "analysis/aliases.h"
#include "analysis/buffers.h"
#include "analysis/sums.h"
#include "ir/tile_copy.h"

enum { HL_MAX_SHIFTS = 4, HL_SITES_OF_OP = 3 };

/* How indices were put without the shared value `unit`: either `dim` and `rest_dim` are a quotient and a remainder by it, or they
 * are one dimension, which is cut into blocks of that length from `shift` on. */
typedef struct hl_regrouping {
    const hl_op *unit, *shift;
    uint32_t dim, rest_dim;
} hl_regrouping;

/* Along each dimension of `view`, an access touches `widths` elements from the sum of its addends on. */
typedef struct hl_footprint {
    const hl_op *view; /* NULL if nothing is known, as when two of a view's indices may name one element */
    hl_op_list addends[HAUL_MAX_RANK];
    int64_t widths[HAUL_MAX_RANK];
    int32_t tile_dims[HAUL_MAX_RANK]; /* of a tile op: the tile's dimension that runs along it, or -1 */
    hl_regrouping regrouping;
} hl_footprint;

hl_footprint hl_footprint_of(hl_arena *arena, const hl_op *op, const hl_op *place);
/* Returns whether it could regroup the elements of `op`. Accesses that are regrouped alike meet only if their new indices do. */
bool hl_regroup(hl_facts *facts, const hl_op *op, hl_footprint *elements);

/* A division of a view's elements among the block's threads. Accesses with the same one need no barrier between them. */
typedef struct hl_owner {
    const hl_op *view;
    hl_regrouping regrouping;
    /* Along a dimension whose unit is not 0, an index falls in cell (index - origin - the shifts) % period / unit. */
    struct hl_owner_dim {
        int64_t unit, period, origin;
        const hl_op *shifts[HL_MAX_SHIFTS]; /* values that the whole block shares, and then NULL */
    } dims[HAUL_MAX_RANK];
    const hl_region *scope; /* each time that it is entered the division may be another; or NULL */
    int64_t *cells;         /* each thread's, over all dimensions; negative for none */
} hl_owner;

typedef struct hl_owners {
    hl_facts *facts;
    uint32_t threads;
    const struct hl_index_values **values; /* by id */
    HL_LIST(const hl_owner *) found;
} hl_owners;

/* NULL if two threads may touch one element. Equal divisions are one object. */
const hl_owner *hl_owner_of(hl_owners *o, const hl_op *op, const hl_footprint *elements);
/* For each thread, whether the conditions around a region may let it in. */
bool *hl_threads_in(hl_owners *o, const hl_region *region);
/* Whether no two threads in a region have the same value. */
bool hl_differs_in_each_thread(hl_owners *o, const hl_region *region, hl_op *value);
/* Whether the conditions around a region let at most one thread in. */
bool hl_runs_in_one_thread(hl_owners *o, const hl_region *region);
/* Whether those round `outer` let in every thread that those round `inner` do. Conditions that the block shares count as true. */
bool hl_threads_within(hl_owners *o, const hl_region *inner, const hl_region *outer);

/* What has happened to a buffer. */
enum {
    /* Since the last barrier: by the user's own accesses, of which an update is an atomic that commutes, and whose result is not
       used; and by tile ops. */
    HL_READ = 1 << 0,
    HL_WRITTEN = 1 << 1,
    HL_UPDATED = 1 << 2,
    HL_TILE_READ = 1 << 3,
    HL_TILE_WRITTEN = 1 << 4,
    /* Likewise: it, or a tile op on it, touched memory that other blocks may use; some threads acquired from other blocks. */
    HL_EXPOSED = 1 << 5,
    HL_ACQUIRED = 1 << 6,
    /* By ordinary accesses, since the last proxy fence. */
    HL_UNFENCED_READ = 1 << 7,
    HL_UNFENCED_WRITE = 1 << 8,
    /* In flight. A store has read its tile before it has been sent. */
    HL_LOADING = 1 << 9,
    HL_STORING = 1 << 10,
    HL_SENDING = 1 << 11,
    HL_MULTIPLYING = 1 << 12,
    /* By the user's own asynchronous copies, ever. Any later wait may be the one that ends them, whatever barriers lie between.
     */
    HL_COPY_READS = 1 << 13,
    HL_COPY_WRITES = 1 << 14,
    /* Only in an access: it goes through the asynchronous proxy; it adds to an accumulator that may still be in flight; it is a
 wait of the user's; it releases to other blocks; it does so in only some threads; and they may then reach into it. */
    HL_BY_PROXY = 1 << 15,
    HL_CHAINS = 1 << 16,
    HL_AWAITS = 1 << 17,
    HL_RELEASES = 1 << 18,
    HL_SPEAKS_FOR_BLOCK = 1 << 19,
    HL_HANDS_OVER = 1 << 20,
    /* Since the last proxy fence over global memory, other blocks or a ring may have made ordinary accesses to that. */
    HL_UNFENCED_ELSEWHERE = 1 << 21,
    /* To an accumulator in tensor memory, since the last barrier: the warps have loaded or stored their cells; a product has
       ended, which only the warp that issued it knows. */
    HL_CELLS_TOUCHED = 1 << 22,
    HL_CELLS_AWAITED = 1 << 23,

    HL_BY_USER = HL_READ | HL_WRITTEN | HL_UPDATED,
    HL_CHANGED = HL_WRITTEN | HL_UPDATED | HL_TILE_WRITTEN,
    HL_UNSHARED = HL_BY_USER | HL_TILE_READ | HL_TILE_WRITTEN,
    HL_UNTIL_BARRIER = HL_UNSHARED | HL_EXPOSED | HL_ACQUIRED | HL_CELLS_TOUCHED | HL_CELLS_AWAITED,
    HL_UNFENCED = HL_UNFENCED_READ | HL_UNFENCED_WRITE,
    HL_BY_COPIES = HL_COPY_READS | HL_COPY_WRITES,
    HL_ONLY_IN_ACCESS = HL_BY_PROXY | HL_CHAINS | HL_AWAITS | HL_RELEASES | HL_SPEAKS_FOR_BLOCK | HL_HANDS_OVER
};

/* A buffer's state, and also an access to it: the bits that the access leaves. */
typedef struct hl_history {
    uint32_t bits;
    const hl_owner *owner, *copy_owner; /* of the user's accesses and of the user's copies, if all had the same */
    uint32_t update;                    /* the kind of the updates, if all had the same */
} hl_history;

/* An operand by which an op touches a buffer in memory. */
typedef struct hl_site {
    const hl_op *op, *place;
    const hl_buffer *buffer;
    uint32_t kind;   /* HL_READ, HL_WRITTEN or HL_UPDATED */
    uint32_t update; /* updates of one kind commute; 0 for any other access */
    hl_footprint elements;
    bool is_alone; /* it collides with no access of the kernel, and so needs no order */
    /* Found on first use. */
    bool owner_is_known;
    const hl_owner *owner;
    const struct hl_indices *indices;
} hl_site;

typedef HL_LIST(hl_site *) hl_site_list;
typedef HL_LIST(const hl_buffer *) hl_buffer_list;

typedef struct hl_accesses {
    hl_owners owners;
    hl_buffers buffers;
    hl_site **sites;     /* by the id of an op, for each of its first operands */
    bool *is_changed;    /* by a buffer's index: one of the user's own ops writes it */
    int64_t comparisons; /* that are left */
} hl_accesses;

hl_accesses hl_find_accesses(hl_facts *facts);
/* NULL if that operand is no site. */
hl_site *hl_site_of(const hl_accesses *all, const hl_op *op, uint32_t index);
/* Appends the sites of one op. */
void hl_add_sites(const hl_accesses *all, const hl_op *op, hl_site_list *sites);
const hl_owner *hl_owner_at(hl_accesses *all, hl_site *site);
/* Pairs grow as the square of the accesses, so their number is limited. The rest count as colliding. */
static inline bool hl_may_compare(hl_accesses *all) { return all->comparisons-- > 0; }
/* Whether the order of two accesses would matter if they met. */
static inline bool hl_may_conflict(const hl_site *a, const hl_site *b) {
    return a->buffer == b->buffer && (a->kind != b->kind || a->kind == HL_WRITTEN || a->update != b->update);
}
/* The statement round a region that is marked whole, or NULL. */
const hl_op *hl_whole_around(const hl_region *region);
/* Whether two runs of the sites may need haul to order them, within one run of the region `outside`, which holds both. */
bool hl_may_collide(hl_accesses *all, hl_site *a, hl_site *b, const hl_region *outside);
/* One case of that: the runs are in different trips of `loop`; or for NULL, in the same trip of every loop that holds both. */
bool hl_may_collide_across(hl_accesses *all, hl_site *a, hl_site *b, const hl_op *loop);
/* Whether a tile load may read what `write` has written earlier, in one run of `scope` or of the loop that owns it. */
bool hl_may_feed(hl_facts *facts, const hl_op *write, const hl_op *load, const hl_region *scope);
bool hl_any_collide(hl_accesses *all, const hl_site_list *sites, const hl_region *outside);
/* Sets is_alone on the sites in global memory. It needs the copies' engines. Returns, by a tile's index, the views in which an
 * engine's store from it may collide with another access. */
hl_buffer_list *hl_find_lone_accesses(hl_accesses *all);
/* What a store that an engine made leaves behind, once it has been awaited. */
hl_history hl_sent_store(bool by_one_thread);
/* Whether the op is a wait of the user's that may end asynchronous copies. */
bool hl_may_end_copies(const hl_op *op);
/* Merges what an op does into an access for each buffer. */
void hl_add_accesses(hl_accesses *all, const hl_op *op, hl_history *accesses);
/* Returns whether `into` changed. */
bool hl_merge_history(hl_history *into, hl_history from);
/* A wait is the thread's own, so to the others the copies that it ends have only then happened. */
hl_history hl_with_copies_ended(hl_history h);
/* Forgets the owners that may change from one trip to the next, of the construct or of a loop in it. */
void hl_forget_trips(hl_history *h, const hl_op *construct);
/* The bits of `state` that a barrier, or for HL_UNFENCED a proxy fence and a barrier, must clear before the access. */
uint32_t hl_conflicts_of(hl_history access, hl_history state);

#endif
