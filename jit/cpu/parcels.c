/* Neighbouring cells mostly differ by a steady step, such as one thread. So a page is packed as a list of records: the writes of
 * all its cells, their counts of readers, their first readers, their second, and so on. Each record is expected to differ from
 * the last as that did from the one before. One byte stands for a run of records that do, or for a run of empty ones. Any other
 * record is a byte that says which fields have a new step, and then those steps. */
#include "cpu/parcels.h"

enum { PARCEL_BYTES = 64 };
enum { FIELDS = 5, EMPTY_RUN = 0x40, STEADY_RUN = 0x80, LONGEST_RUN = 0x3f };

/* All have one size, so that any that is given back can be used again. */
typedef struct hl_parcel {
    struct hl_parcel *next;
    uint8_t bytes[PARCEL_BYTES - sizeof(void *)];
} parcel;

/* It is empty if its first field is 0. */
typedef struct record {
    uint32_t fields[FIELDS];
} record;

/* A list of records that is being written or read. */
typedef struct coder {
    hl_pool *pool;
    parcel *parcel;
    uint32_t at;
    uint32_t kind, length; /* of the run that it is in */
    record last, step;
} coder;

static record record_of(const hl_access *a) {
    uint32_t flags = a->kind | (uint32_t)a->timeline << 2 | (uint32_t)a->async_proxy << 6 | (uint32_t)a->refills << 7 |
                     (uint32_t)a->is_narrow << 8;
    return (record){{a->time, a->thread, (uint16_t)(a->slot - a->thread), (uint32_t)a->point << 9 | flags, a->cluster}};
}

static hl_access access_of(record r) {
    const uint32_t *f = r.fields;
    return (hl_access){.time = f[0],
                       .thread = (uint16_t)f[1],
                       .slot = (uint16_t)(f[1] + f[2]),
                       .point = f[3] >> 9,
                       .kind = f[3] & 3,
                       .timeline = f[3] >> 2 & 15,
                       .async_proxy = f[3] >> 6 & 1,
                       .refills = f[3] >> 7 & 1,
                       .is_narrow = f[3] >> 8 & 1,
                       .cluster = f[4]};
}

/* Packing */

static void put_byte(coder *k, uint32_t byte) {
    if (k->at == sizeof k->parcel->bytes) {
        k->parcel = k->parcel->next = hl_pool_take(k->pool, sizeof(parcel));
        k->at = 0;
    }
    k->parcel->bytes[k->at++] = (uint8_t)byte;
}

/* Seven bits to a byte, with the sign lowest. */
static void put_step(coder *k, uint32_t step) {
    uint32_t bits = step << 1 ^ -(step >> 31);
    for (; bits > 0x7f; bits >>= 7) put_byte(k, bits | 0x80);
    put_byte(k, bits);
}

static void end_run(coder *k) {
    if (k->length) put_byte(k, k->kind | k->length);
    k->length = 0;
}

static inline __attribute__((always_inline)) void put_record(coder *k, record r) {
    uint32_t changed = 0, kind = r.fields[0] ? STEADY_RUN : EMPTY_RUN;
    for (uint32_t i = 0; kind == STEADY_RUN && i < FIELDS; i++) {
        uint32_t step = r.fields[i] - k->last.fields[i];
        changed |= (uint32_t)(step != k->step.fields[i]) << i;
        k->step.fields[i] = step;
        k->last.fields[i] = r.fields[i];
    }
    if (changed || kind != k->kind || k->length == LONGEST_RUN) end_run(k);
    k->kind = kind;
    if (changed) put_byte(k, changed);
    else k->length++;
    for (; changed; changed &= changed - 1) put_step(k, k->step.fields[hl_trailing_zeros(changed)]);
}

hl_parcel *hl_parcels_create(hl_pool *pool, hl_shadow_cell *cells, uint32_t count) {
    parcel *first = hl_pool_take(pool, sizeof *first);
    coder k = {.pool = pool, .parcel = first};
    hl_shadow_cell *end = cells + count;
    uint32_t most = 0;
    for (const hl_shadow_cell *at = cells; at < end; at++) put_record(&k, record_of(&at->write));
    for (const hl_shadow_cell *at = cells; at < end; at++) {
        put_record(&k, (record){{hl_reader_count(at)}});
        if (hl_reader_count(at) > most) most = hl_reader_count(at);
    }
    for (uint32_t i = 0; i < most; i++)
        for (hl_shadow_cell *at = cells; at < end; at++)
            if (i < hl_reader_count(at)) put_record(&k, record_of(&hl_readers_of(at)[i]));
    end_run(&k);
    k.parcel->next = NULL;
    return first;
}

void hl_parcels_destroy(hl_pool *pool, hl_parcel *first) {
    for (parcel *next; first; first = next) {
        next = first->next;
        hl_pool_give(pool, first, sizeof *first);
    }
}

/* Unpacking */

static uint32_t get_byte(coder *k) {
    if (k->at == sizeof k->parcel->bytes) {
        k->parcel = k->parcel->next;
        k->at = 0;
    }
    return k->parcel->bytes[k->at++];
}

static uint32_t get_step(coder *k) {
    uint32_t bits = 0;
    for (uint32_t shift = 0, byte = 0x80; byte & 0x80; shift += 7) bits |= ((byte = get_byte(k)) & 0x7f) << shift;
    return bits >> 1 ^ -(bits & 1);
}

static record get_record(coder *k) {
    if (!k->length) {
        uint32_t byte = get_byte(k);
        k->kind = byte & (EMPTY_RUN | STEADY_RUN);
        k->length = k->kind ? byte & LONGEST_RUN : 1;
        for (; !k->kind && byte; byte &= byte - 1) k->step.fields[hl_trailing_zeros(byte)] = get_step(k);
    }
    k->length--;
    if (k->kind == EMPTY_RUN) return (record){{0}};
    for (uint32_t i = 0; i < FIELDS; i++) k->last.fields[i] += k->step.fields[i];
    return k->last;
}

void hl_parcels_read(hl_parcel *first, hl_pool *crowds, hl_shadow_cell *out_cells, uint32_t count) {
    coder k = {.parcel = first};
    hl_shadow_cell *end = out_cells + count;
    uint32_t most = 0;
    for (hl_shadow_cell *at = out_cells; at < end; at++) at->write = access_of(get_record(&k));
    for (hl_shadow_cell *at = out_cells; at < end; at++) {
        hl_expect_readers(crowds, at, get_record(&k).fields[0]);
        if (hl_reader_count(at) > most) most = hl_reader_count(at);
    }
    for (uint32_t i = 0; i < most; i++)
        for (hl_shadow_cell *at = out_cells; at < end; at++)
            if (i < hl_reader_count(at)) hl_set_reader(at, i, access_of(get_record(&k)));
}
