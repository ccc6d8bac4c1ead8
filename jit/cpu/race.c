/* Says what kind of mistake two unordered accesses show, and how to mend it.
 *
 * The same mistake can show with either access first, and with the other thread anywhere. So a thread is judged by its own
 * queue: threads mostly run one program, and if this one has waited for its copy of the same number, the wait is there and the
 * barrier is not. */
#include "cpu/findings.h"

const char hl_publish_init[] =
    "have one thread initialise it, and put a barrier between that and every use (a cluster barrier, for "
    "other blocks)";

static bool is_copy(const hl_access *access) { return access->timeline != HL_STEPS; }
static bool writes(const hl_access *access) { return access->kind & HL_WRITE; }
static hl_thread *thread_of(const hl_clash *clash, const hl_access *access) {
    return &clash->thread->cluster->threads[access->thread];
}

static hl_side side_of(const hl_clash *clash, const hl_access *access) {
    const hl_cluster *c = clash->thread->cluster;
    return (hl_side){c->run->code->points.items[access->point], clash->global ? access->cluster : c->number, access->thread};
}

static bool share_a_queue(const hl_clash *clash) {
    if (clash->global && clash->earlier.cluster != clash->later.cluster) return false;
    const hl_thread *a = thread_of(clash, &clash->earlier), *b = clash->thread;
    return a == b || (b->cluster->run->lockstep && a->warp == b->warp);
}

/* Whether a thread has waited for a copy of its own with this one's number. */
static bool has_awaited(hl_thread *t, const hl_access *copy) {
    const hl_copy_queue *queue = hl_queue_for(t, copy->timeline);
    return copy->time <= (copy->timeline == HL_STORE_READS ? queue->read : queue->done);
}

/* Such a product or copy is nobody's to await in particular: any thread may learn of its commit. */
static bool is_of_tensor_core(const hl_clash *clash, const hl_access *access) {
    return access->timeline == HL_PRODUCTS && clash->thread->cluster->run->code->flags & HL_MODEL_CELLS;
}

static haul_finding_kind judge_copy_first(const hl_clash *clash) {
    const hl_access *copy = &clash->earlier;
    hl_thread *t = clash->thread;
    bool after_issue = hl_knows(t, HL_STEPS, copy->thread, copy->issued);
    bool overtaken = !after_issue && writes(copy) && copy->refills && !is_copy(&clash->later);
    if (copy->timeline == HL_PHASES) return overtaken ? HAUL_FINDING_EARLY_REFILL : HAUL_FINDING_MISSING_WAIT;
    const hl_copy_queue *queue = hl_queue_for(t, copy->timeline);
    if (has_awaited(t, copy)) return HAUL_FINDING_MISSING_BARRIER;
    if (copy->time <= queue->closed || copy->time <= queue->latest) return HAUL_FINDING_MISSING_WAIT;
    if (overtaken) return HAUL_FINDING_EARLY_REFILL;
    bool wait_is_there = has_awaited(thread_of(clash, copy), copy) || (t->waited && writes(copy));
    return wait_is_there || !after_issue ? HAUL_FINDING_MISSING_BARRIER : HAUL_FINDING_MISSING_WAIT;
}

static haul_finding_kind judge_copy_second(const hl_clash *clash) {
    const hl_access *copy = &clash->later, *use = &clash->earlier;
    if (!writes(copy)) return HAUL_FINDING_MISSING_BARRIER;
    if (writes(use)) return HAUL_FINDING_EARLY_REFILL;
    if (copy->timeline == HL_PHASES) return copy->refills ? HAUL_FINDING_EARLY_REFILL : HAUL_FINDING_MISSING_WAIT;
    if (copy->time <= use->copies)
        return has_awaited(thread_of(clash, use), copy) ? HAUL_FINDING_MISSING_BARRIER : HAUL_FINDING_MISSING_WAIT;
    return copy->refills ? HAUL_FINDING_EARLY_REFILL : HAUL_FINDING_MISSING_BARRIER;
}

haul_finding_kind hl_kind_of_plain_race(const hl_clash *clash) {
    if (clash->global) return HAUL_FINDING_GLOBAL_RACE;
    return clash->buffer->array->element == HAUL_MBARRIER ? HAUL_FINDING_MBARRIER : HAUL_FINDING_SHARED_RACE;
}

static haul_finding_kind judge(const hl_clash *clash) {
    haul_finding_kind plain = hl_kind_of_plain_race(clash);
    if (plain == HAUL_FINDING_MBARRIER || !(is_copy(&clash->earlier) || is_copy(&clash->later))) return plain;
    if (share_a_queue(clash) || is_of_tensor_core(clash, &clash->earlier)) return HAUL_FINDING_MISSING_WAIT;
    if (clash->global) return plain;
    return is_copy(&clash->earlier) ? judge_copy_first(clash) : judge_copy_second(clash);
}

static const char *participle(const hl_access *access) {
    static const char *const words[] = {"read", "written", "read atomically", "updated atomically"};
    return words[access->kind];
}

static const char *wait_mend(const hl_clash *clash, const hl_access *copy) {
    if (copy->timeline == HL_PHASES && !writes(copy) && !clash->global)
        return "have the peer wait for the send's phase, and then tell this block by a cluster barrier or an arrival";
    if (copy->timeline == HL_PHASES) return "wait on the load's mbarrier first, and check the wait's parity";
    if (is_of_tensor_core(clash, copy))
        return "wait for its token and then put a barrier, or wait on an mbarrier that gets haul_mbarrier_arrive_after_products";
    if (copy->timeline == HL_PRODUCTS) return "wait for the product first";
    if (copy->timeline == HL_COPIES) return "wait for the copy's token first; if you count groups, commit it and lower the count";
    return writes(copy) ? "wait for the store's token with haul_wait first; haul_wait_read frees only its source"
                        : "wait for the store's token with haul_wait_read first; if you count groups, lower the count";
}

/* `fault` is at the access that is not the copy, or at the later of two copies. */
static void report_copy(const hl_clash *clash, hl_fault *fault) {
    hl_cluster *c = clash->thread->cluster;
    bool copy_first = is_copy(&clash->earlier);
    const hl_access *copy = copy_first ? &clash->earlier : &clash->later, *use = copy_first ? &clash->later : &clash->earlier;
    const char *verb = writes(copy) ? "writes" : "reads",
               *noun = copy->timeline == HL_PRODUCTS && !side_of(clash, copy).point->copies_cells ? "product" : "copy";
    bool refill = fault->kind == HAUL_FINDING_EARLY_REFILL;
    fault->at = side_of(clash, refill ? copy : use);
    fault->other = side_of(clash, refill ? use : copy);
    if (refill) {
        fault->mend = "put a barrier, or an mbarrier that its users arrive on, between a slot's last use and its refill";
        hl_report(c, fault, "is refilled while another thread may still be %s it", writes(use) ? "writing" : "reading");
    } else if (fault->kind == HAUL_FINDING_MISSING_WAIT) {
        fault->mend = wait_mend(clash, copy);
        hl_report(c, fault, "is %s before the %s that %s it has been awaited", participle(use), noun, verb);
    } else if (copy->timeline == HL_PRODUCTS) {
        fault->mend = "put a barrier between the writes and the product, and another after the product's wait";
        hl_report(c, fault, "is written with no barrier between that and another warp's product that reads it");
    } else {
        fault->mend = writes(copy) ? "wait first, then put a barrier: a wait covers only the calling thread's copies"
                      : copy->timeline == HL_PHASES
                          ? "put a barrier between the writes and the send, and a cluster barrier after the peer's wait"
                          : "put a barrier between the writes and the store, and another after the store's wait";
        hl_report(c, fault, "is %s with no barrier between that and %s that %s it", participle(use),
                  writes(copy) ? "another thread's wait for the copy" : "another thread's copy", verb);
    }
}

bool hl_report_race(const hl_clash *clash) {
    hl_cluster *c = clash->thread->cluster;
    const hl_access *earlier = &clash->earlier, *later = &clash->later;
    haul_finding_kind kind = judge(clash);
    if (hl_ignores(c->run, kind)) return false;
    hl_fault fault = {kind,          side_of(clash, later), side_of(clash, earlier),
                      clash->buffer, clash->address,        "put a barrier between the two, or make both atomic"};
    if (fault.kind == HAUL_FINDING_MBARRIER) {
        fault.mend = hl_publish_init;
        hl_report(c, &fault, "is %s",
                  !writes(later) ? "used, and no barrier has published its init to this thread"
                                 : "initialised or invalidated while another thread may be using it");
    } else if (fault.kind == HAUL_FINDING_SHARED_RACE || fault.kind == HAUL_FINDING_GLOBAL_RACE) {
        bool one_block = fault.at.cluster == fault.other.cluster && thread_of(clash, earlier)->block == clash->thread->block;
        if (!one_block)
            fault.mend = "give each block its own part, or hand it over by a release and an acquire whose scope takes in both";
        else if (is_copy(earlier) || is_copy(later)) fault.mend = "put a barrier between the two, after the wait for any copy";
        if (earlier->kind >= HL_ATOMIC_READ && later->kind >= HL_ATOMIC_READ)
            fault.mend = "give both a scope that takes in both threads";
        hl_report(c, &fault, "is %s here and %s by another %s, and nothing orders the two", participle(later),
                  participle(earlier), one_block ? "thread" : "block");
    } else {
        report_copy(clash, &fault);
    }
    return true;
}

bool hl_report_unfenced(const hl_clash *clash) {
    hl_fault fault = {HAUL_FINDING_PROXY_FENCE,
                      side_of(clash, &clash->later),
                      side_of(clash, &clash->earlier),
                      clash->buffer,
                      clash->address,
                      "run haul_fence_proxy in each thread that read or wrote, before the barrier or arrival that hands it over; "
                      "or, within a block, in the issuing thread after its wait"};
    return hl_report(clash->thread->cluster, &fault,
                     "is %s through the asynchronous proxy after an ordinary %s, with no proxy fence between",
                     participle(&clash->later), writes(&clash->earlier) ? "write" : "read");
}
