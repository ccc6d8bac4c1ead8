/* Keeps a run's findings: folds the repeats, and writes each one out for a person. */
#include "cpu/findings.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FINDINGS = 100 };

typedef struct hl_found {
    haul_finding finding;
    hl_loc at, other;
    uint64_t turn;     /* of the cluster that showed it first, so that workers agree on which that is */
    uint32_t sequence; /* within that */
    hl_text text;
} found;

const char *haul_finding_kind_name(haul_finding_kind kind) {
    static const char *const names[] = {
        [HAUL_FINDING_MISSING_WAIT] = "missing-wait",   [HAUL_FINDING_MISSING_BARRIER] = "missing-barrier",
        [HAUL_FINDING_EARLY_REFILL] = "early-refill",   [HAUL_FINDING_COPY_AT_EXIT] = "copy-at-exit",
        [HAUL_FINDING_SHARED_RACE] = "shared-race",     [HAUL_FINDING_GLOBAL_RACE] = "global-race",
        [HAUL_FINDING_UNINITIALIZED] = "uninitialized", [HAUL_FINDING_PROXY_FENCE] = "proxy-fence",
        [HAUL_FINDING_MBARRIER] = "mbarrier",           [HAUL_FINDING_DIVERGENCE] = "divergence",
        [HAUL_FINDING_COPY_RULE] = "copy-rule",         [HAUL_FINDING_DEADLOCK] = "deadlock",
        [HAUL_FINDING_STEP_LIMIT] = "step-limit",       [HAUL_FINDING_OUT_OF_BOUNDS] = "out-of-bounds",
        [HAUL_FINDING_MISALIGNED] = "misaligned",       [HAUL_FINDING_DIVISION] = "division",
        [HAUL_FINDING_ASSERTION] = "assertion",
    };
    return kind < HL_COUNT(names) ? names[kind] : NULL;
}

static hl_loc loc_of(hl_side side) { return side.point ? side.point->loc : HL_NOWHERE; }

/* One mistake between a copy and its user can look like any of the first three kinds, by who gets there first. */
static haul_finding_kind family_of(haul_finding_kind kind) { return kind <= HAUL_FINDING_EARLY_REFILL ? 0 : kind; }

static found *find(const hl_findings *findings, const hl_fault *fault) {
    hl_loc at = loc_of(fault->at), other = loc_of(fault->other);
    for (found *f = findings->items; f < findings->items + findings->count; f++)
        if (family_of(f->finding.kind) == family_of(fault->kind) && ((hl_same_loc(f->at, at) && hl_same_loc(f->other, other)) ||
                                                                     (hl_same_loc(f->at, other) && hl_same_loc(f->other, at))))
            return f;
    return NULL;
}

static haul_finding_site site_of(const hl_run *run, hl_side side) {
    haul_finding_site site = {.file = "", .op = ""};
    if (!side.point) return site;
    const uint32_t *block = run->dispatch->native.block;
    uint32_t thread = side.thread % run->block_threads;
    site = (haul_finding_site){.file = side.point->loc.file,
                               .line = side.point->loc.line,
                               .op = side.point->name,
                               .thread = {thread % block[0], thread / block[0] % block[1], thread / block[0] / block[1]}};
    hl_block_position(run, side.cluster, side.thread / run->block_threads, site.block);
    return site;
}

static void add_position(hl_text *text, const char *noun, const uint32_t *position, const uint32_t *shape) {
    if (shape[2] > 1) hl_text_format(text, "%s (%u, %u, %u)", noun, position[0], position[1], position[2]);
    else if (shape[1] > 1) hl_text_format(text, "%s (%u, %u)", noun, position[0], position[1]);
    else hl_text_format(text, "%s %u", noun, position[0]);
}

static void add_line(hl_text *text, const haul_finding_site *site) {
    if (site->line) hl_text_format(text, "%s:%u: ", site->file, site->line);
}

static void add_site(hl_text *text, const hl_run *run, const haul_finding_site *site, const char *calls) {
    hl_text_add(text, "\n  ");
    add_line(text, site);
    hl_text_format(text, "%s, ", site->op);
    add_position(text, "by thread", site->thread, run->dispatch->native.block);
    add_position(text, " of block", site->block, run->dispatch->native.grid);
    if (calls) hl_text_format(text, " (%s)", calls);
}

static HL_PRINTF(4, 0) void describe(found *f, const hl_run *run, const hl_fault *fault, const char *format, va_list arguments) {
    hl_text_release(&f->text);
    f->at = loc_of(fault->at);
    f->other = loc_of(fault->other);
    f->finding = (haul_finding){.kind = fault->kind,
                                .mend = fault->mend,
                                .at = site_of(run, fault->at),
                                .other = site_of(run, fault->other),
                                .buffer = fault->buffer ? fault->buffer->name : "",
                                .repeats = f->finding.repeats};
    add_line(&f->text, &f->finding.at);
    hl_text_format(&f->text, "%s: ", haul_finding_kind_name(fault->kind));
    if (fault->buffer) {
        f->finding.rank = hl_name_element(&f->text, fault->buffer, fault->address, f->finding.index);
        hl_text_add(&f->text, " ");
    }
    const hl_op *guard = fault->at.point ? fault->at.point->guard : NULL;
    if (guard) {
        f->finding.buffer = guard->text[1];
        f->finding.rank = (uint32_t)guard->attr[0];
        memcpy(f->finding.index, hl_host(fault->address), f->finding.rank * sizeof *f->finding.index);
    }
    hl_text_vformat(&f->text, format, arguments);
    add_site(&f->text, run, &f->finding.at, f->at.calls);
    if (fault->other.point) add_site(&f->text, run, &f->finding.other, f->other.calls);
    hl_text_format(&f->text, "\n  mend: %s", fault->mend);
}

/* NULL if there is no room. */
static found *add(hl_run *run) {
    hl_findings *findings = &run->findings;
    if (findings->count == MAX_FINDINGS) return NULL;
    findings->items[findings->count] = (found){.turn = UINT64_MAX};
    return &findings->items[findings->count++];
}

bool hl_report(hl_cluster *c, const hl_fault *fault, const char *format, ...) {
    hl_run *run = c->run;
    if (hl_ignores(run, fault->kind)) return false;
    (void)pthread_mutex_lock(&run->lock);
    if (!run->findings.items) run->findings.items = hl_malloc(MAX_FINDINGS * sizeof(found));
    found *f = run->findings.items ? find(&run->findings, fault) : NULL;
    if (!run->findings.items) atomic_store(&run->out_of_memory, true);
    else if (!f) f = add(run);
    if (f) f->finding.repeats++;
    if (f && c->turn < f->turn) {
        va_list arguments;
        va_start(arguments, format);
        describe(f, run, fault, format, arguments);
        va_end(arguments);
        f->turn = c->turn;
        f->sequence = run->findings.described++;
    }
    (void)pthread_mutex_unlock(&run->lock);
    return true;
}

void hl_give_up(hl_run *run, haul_status status, hl_loc loc, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    atomic_store(&run->stopped, true);
    (void)pthread_mutex_lock(&run->lock);
    if (!run->surrender) run->surrender = hl_diag_create(status, loc, format, arguments);
    (void)pthread_mutex_unlock(&run->lock);
    va_end(arguments);
}

static int by_appearance(const void *a, const void *b) {
    const found *x = a, *y = b;
    return x->turn != y->turn ? (x->turn > y->turn) - (x->turn < y->turn)
                              : (x->sequence > y->sequence) - (x->sequence < y->sequence);
}

/* A read that only got there before its write is that race, and nothing more. */
static bool is_explained(const hl_findings *findings, const found *read) {
    if (read->finding.kind != HAUL_FINDING_UNINITIALIZED) return false;
    for (const found *f = findings->items; f < findings->items + findings->count; f++)
        if ((family_of(f->finding.kind) == 0 || f->finding.kind == HAUL_FINDING_SHARED_RACE) &&
            strcmp(f->finding.buffer, read->finding.buffer) == 0 &&
            (hl_same_loc(f->at, read->at) || hl_same_loc(f->other, read->at)))
            return true;
    return false;
}

static haul_status fail_with(const hl_run *run, const hl_cpu_results *results, haul_diag **out_diag) {
    const haul_finding *first = &results->findings[0];
    hl_text all = {0}, prefix = {0};
    for (uint32_t i = 0; i < results->finding_count; i++) hl_text_format(&all, "%s%s", i ? "\n" : "", results->findings[i].text);
    if (run->findings.count == MAX_FINDINGS) hl_text_format(&all, "\nOnly the first %d findings are kept.", MAX_FINDINGS);
    if (hl_is_sample(run))
        hl_text_format(
            &all, "\nThis was a sample of %llu of the %llu blocks. A block that needs another's work may fail for that alone.",
            (unsigned long long)run->clusters * run->cluster_blocks,
            (unsigned long long)run->grid_clusters * run->cluster_blocks);
    if (run->surrender) hl_text_format(&all, "\nThe run ended early: %s", haul_diag_text(run->surrender));
    /* The diagnostic puts the first position in front itself. */
    add_line(&prefix, &first->at);
    haul_status status = all.failed || prefix.failed || !all.data
                             ? hl_fail_memory(out_diag)
                             : hl_fail_at(out_diag, HAUL_ERROR_FINDINGS, (hl_loc){first->at.file, first->at.line, NULL}, "%s",
                                          all.data + prefix.length);
    hl_text_release(&all);
    hl_text_release(&prefix);
    return status;
}

haul_status hl_findings_deliver(hl_run *run, hl_cpu_results *results, haul_diag **out_diag) {
    hl_findings *findings = &run->findings;
    if (!findings->count) {
        haul_diag *surrender = run->surrender;
        run->surrender = NULL;
        return surrender ? hl_diag_deliver(surrender, out_diag) : HAUL_OK;
    }
    results->findings = hl_malloc(findings->count * sizeof *results->findings);
    if (!results->findings) return hl_fail_memory(out_diag);
    qsort(findings->items, findings->count, sizeof *findings->items, by_appearance);
    for (found *f = findings->items; f < findings->items + findings->count; f++) {
        if (is_explained(findings, f)) continue;
        if (f->finding.repeats > 1) hl_text_format(&f->text, "\n  seen %llu times", (unsigned long long)f->finding.repeats);
        f->finding.text = hl_text_take(&f->text);
        if (!f->finding.text) return hl_fail_memory(out_diag);
        results->findings[results->finding_count++] = f->finding;
    }
    return fail_with(run, results, out_diag);
}

void hl_findings_release(hl_findings *findings) {
    for (uint32_t i = 0; i < findings->count; i++) hl_text_release(&findings->items[i].text);
    hl_free(findings->items);
}

void hl_cpu_results_destroy(hl_cpu_results *results) {
    if (!results) return;
    for (uint32_t i = 0; i < results->finding_count; i++) hl_free((void *)results->findings[i].text);
    hl_free(results->findings);
    hl_free(results->banks);
    hl_text_release(&results->trace);
    hl_text_release(&results->output);
    hl_free(results);
}
