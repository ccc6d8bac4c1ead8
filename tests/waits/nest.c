/* Makes a random nest, writes it as a kernel, and computes on the host what that kernel must give. Beside each token variable the
 * kernel keeps the number of the shared row that the token stands for, and it reads that row after each wait. */
#include "nest.h"

#include "base/text.h"

enum { MAX_DEPTH = 3, MAX_LOOPS = 2 };
static const uint32_t multiplier = 1664525, increment = 1013904223;

static bool is_loop(const statement *s) { return s->kind == DO_FIXED_LOOP || s->kind == DO_OPEN_LOOP || s->kind == DO_ENDLESS; }
static int copies_of(const statement *s) { return s->kind == DO_PAIR ? 2 : s->kind == DO_COPY || s->kind == DO_LOOSE_COPY; }
static int rows_for(int loops) { return loops ? NEST_MAX_TRIPS * rows_for(loops - 1) : 1; }

typedef struct maker {
    nest *n;
    uint64_t random;
} maker;

static int below(maker *m, int limit) { return (int)(next_random(&m->random) % (uint64_t)limit); }

static statement_kind draw_kind(maker *m, int depth, int loops) {
    static const statement_kind kinds[] = {DO_COPY,   DO_COPY,   DO_COPY,    DO_PAIR,       DO_LOOSE_COPY, DO_LOOSE_COPY,
                                           DO_COMMIT, DO_COMMIT, DO_COMMIT,  DO_MOVE,       DO_MOVE,       DO_JOIN,
                                           DO_CLEAR,  DO_STORE,  DO_WAIT,    DO_WAIT,       DO_WAIT,       DO_WAIT_MARKS,
                                           DO_IF,     DO_IF,     DO_IF_TRIP, DO_FIXED_LOOP, DO_OPEN_LOOP,  DO_ENDLESS};
    statement_kind kind = kinds[below(m, COUNT_OF(kinds))];
    uint32_t style = m->n->style;
    if (kind == DO_WAIT_MARKS && !(style & NEST_MARKED)) return DO_COPY;
    if ((kind == DO_COPY || kind == DO_PAIR) && style & NEST_MARKED) return DO_LOOSE_COPY;
    if (kind >= DO_IF && depth == MAX_DEPTH) return DO_COMMIT;
    if (kind == DO_IF_TRIP && !(loops && style & NEST_DEPENDENT)) return DO_IF;
    if (kind >= DO_FIXED_LOOP && loops == MAX_LOOPS) return DO_IF;
    /* Its counter is a variable, which would differ between threads, and a DMA's destination must not. */
    return kind == DO_ENDLESS && style & NEST_DIVERGENT ? DO_OPEN_LOOP : kind;
}

/* Only the first arm of an if may end in a jump, so that every statement can be reached. */
static statement *make_block(maker *m, int length, int depth, int loops, bool may_jump) {
    nest *n = m->n;
    if (n->count == NEST_MAX_STATEMENTS || (!length && (!may_jump || below(m, 3)))) return NULL;
    statement *s = &n->statements[n->count++];
    if (!length) {
        s->kind = loops && below(m, 4) ? DO_BREAK + below(m, 2) : DO_RETURN;
        return s;
    }
    s->kind = draw_kind(m, depth, loops);
    s->a = below(m, NEST_VARIABLES);
    s->b = below(m, NEST_VARIABLES);
    s->c = below(m, NEST_VARIABLES);
    if (n->slots + copies_of(s) * rows_for(loops) > NEST_SLOTS) s->kind = DO_COMMIT;
    s->first_slot = n->slots;
    n->slots += copies_of(s) * rows_for(loops);
    if (s->kind == DO_FIXED_LOOP) s->a++;
    if (s->kind >= DO_IF)
        s->arms[0] = make_block(m, 1 + below(m, is_loop(s) ? 6 : 3), depth + 1, loops + is_loop(s), !is_loop(s));
    if (s->kind >= DO_IF && !is_loop(s)) s->arms[1] = make_block(m, below(m, 3), depth + 1, loops, false);
    s->next = make_block(m, length - 1, depth, loops, may_jump);
    return s;
}

static void write_copy(hl_text *out, const statement *s, int which, int loops) {
    const char *trip = loops == 2 ? "3 * i0 + i1" : loops ? "i0" : "0";
    int first = s->first_slot + which * rows_for(loops);
    hl_text_format(out, "latest = %d + %s; let k%u_%d = copy_async(s[%d + %s, t], x[latest, t], 1); ", first, trip, s->line,
                   which, first, trip);
}

static void write_block(hl_text *out, statement *s, int loops);

static void write_construct(hl_text *out, statement *s, int loops) {
    if (s->kind != DO_IF_TRIP && s->kind != DO_FIXED_LOOP && s->kind != DO_ENDLESS) hl_text_add(out, "coins = coins * a + b; ");
    if (s->kind == DO_IF) hl_text_add(out, "if coins >> 31 == 1 {\n");
    else if (s->kind == DO_IF_TRIP) hl_text_format(out, "if i%d == %d {\n", loops - 1, s->a);
    else if (s->kind == DO_FIXED_LOOP) hl_text_format(out, "for i%d in 0..%d {\n", loops, s->a);
    else if (s->kind == DO_OPEN_LOOP) hl_text_format(out, "for i%d in 0..convert(i32, coins >> 30) {\n", loops);
    else
        hl_text_format(out,
                       "var n%u = 0; loop { let i%d = n%u; n%u += 1; coins = coins * a + b; "
                       "if (coins >> 30 == 0) | (i%d == %d) { break }\n",
                       s->line, loops, s->line, s->line, loops, NEST_MAX_TRIPS);
    write_block(out, s->arms[0], loops + is_loop(s));
    if (s->arms[1]) hl_text_add(out, "} else {\n");
    write_block(out, s->arms[1], loops);
    hl_text_add(out, "}");
}

static void write_statement(hl_text *out, statement *s, int loops) {
    const char *read = "if row >= 0 { hash = 31 * hash + s[row, t] }";
    for (int i = 0; i < copies_of(s); i++) write_copy(out, s, i, loops);
    switch (s->kind) {
    case DO_COPY: hl_text_format(out, "v[%d] = k%u_0; rows[%d] = latest", s->a, s->line, s->a); break;
    case DO_PAIR: hl_text_format(out, "v[%d] = token_join(k%u_1, k%u_0); rows[%d] = latest", s->a, s->line, s->line, s->a); break;
    case DO_LOOSE_COPY: break;
    case DO_COMMIT:
        hl_text_format(out, "v[%d] = commit(); rows[%d] = latest; marks[2] = marks[1]; marks[1] = marks[0]; marks[0] = latest",
                       s->a, s->a);
        break;
    case DO_MOVE: hl_text_format(out, "v[%d] = v[%d]; rows[%d] = rows[%d]", s->a, s->b, s->a, s->b); break;
    case DO_JOIN:
        hl_text_format(out, "v[%d] = token_join(v[%d], v[%d]); rows[%d] = max(rows[%d], rows[%d])", s->a, s->b, s->c, s->a, s->b,
                       s->c);
        break;
    case DO_CLEAR: hl_text_format(out, "v[%d] = token_none(); rows[%d] = -1", s->a, s->a); break;
    case DO_STORE: hl_text_add(out, "y[1, t] = hash"); break;
    case DO_WAIT: hl_text_format(out, "wait(v[%d]); row = rows[%d]; %s", s->a, s->a, read); break;
    case DO_WAIT_MARKS: hl_text_format(out, "wait_groups(%d); row = marks[%d]; %s", s->a, s->a, read); break;
    case DO_BREAK: hl_text_add(out, "break"); break;
    case DO_CONTINUE: hl_text_add(out, "continue"); break;
    case DO_RETURN: hl_text_add(out, "y[0, t] = hash; return"); break;
    default: write_construct(out, s, loops);
    }
}

static void write_block(hl_text *out, statement *s, int loops) {
    for (; s; s = s->next) {
        s->line = (uint32_t)count_of(out->data, "\n") + 1;
        write_statement(out, s, loops);
        hl_text_add(out, "\n");
    }
}

void make_nest(nest *n, uint64_t seed, uint32_t style) {
    *n = (nest){.style = style};
    maker m = {n, seed};
    n->body = make_block(&m, 6 + below(&m, 8), 0, 0, false);
    hl_text out = {0};
    hl_text_format(
        &out,
        "haul 1; kernel nest(x: read u32[%d, %d] strides(%d, 1), y: write u32[2, %d], seed: u32) { block %d; grid(1)\n"
        "shared s: u32[%d, %d]; let t = thread_id(0); let a = %uu32; let b = %uu32; var coins = seed%s\n"
        "var v[%d] = token_none(); var rows[%d] = -1; var marks[%d] = -1; var latest = -1; var row = 0; var hash = 1u32\n",
        NEST_SLOTS, NEST_THREADS, NEST_THREADS, NEST_THREADS, NEST_THREADS, NEST_SLOTS, NEST_THREADS, multiplier, increment,
        style & NEST_DIVERGENT ? " * convert(u32, t + 1)" : "", NEST_VARIABLES, NEST_VARIABLES, NEST_MARKS);
    write_block(&out, n->body, 0);
    hl_text_add(&out, "y[0, t] = hash\n}\n");
    n->text = hl_text_take(&out);
    ck_assert_ptr_nonnull(n->text);
}

typedef struct thread_run {
    const uint32_t *column; /* of x */
    uint32_t coins, hash;
    int rows[NEST_VARIABLES], marks[NEST_MARKS], latest;
} thread_run;

static uint32_t toss(thread_run *t) { return t->coins = t->coins * multiplier + increment; }

static void read_row(thread_run *t, int row) {
    if (row >= 0) t->hash = 31 * t->hash + t->column[row * NEST_THREADS];
}

static const statement *run_block(thread_run *t, const statement *s, int loops, int trip);

static const statement *run_loop(thread_run *t, const statement *s, int loops, int trip) {
    int trips = s->kind == DO_FIXED_LOOP ? s->a : s->kind == DO_OPEN_LOOP ? (int)(toss(t) >> 30) : NEST_MAX_TRIPS + 1;
    for (int i = 0; i < trips; i++) {
        if (s->kind == DO_ENDLESS && (toss(t) >> 30 == 0 || i == NEST_MAX_TRIPS)) break;
        const statement *jump = run_block(t, s->arms[0], loops + 1, NEST_MAX_TRIPS * trip + i);
        if (jump && jump->kind != DO_CONTINUE) return jump->kind == DO_RETURN ? jump : NULL;
    }
    return NULL;
}

/* Returns the jump that left the block, if one did. `trip` numbers the trips of all the loops around it. */
static const statement *run_block(thread_run *t, const statement *s, int loops, int trip) {
    for (const statement *jump = NULL; s; s = s->next) {
        if (copies_of(s)) t->latest = s->first_slot + (copies_of(s) - 1) * rows_for(loops) + trip;
        switch (s->kind) {
        case DO_COMMIT:
            for (int i = NEST_MARKS - 1; i >= 0; i--) t->marks[i] = i ? t->marks[i - 1] : t->latest;
            t->rows[s->a] = t->latest;
            break;
        case DO_COPY:
        case DO_PAIR: t->rows[s->a] = t->latest; break;
        case DO_MOVE: t->rows[s->a] = t->rows[s->b]; break;
        case DO_JOIN: t->rows[s->a] = t->rows[t->rows[s->b] > t->rows[s->c] ? s->b : s->c]; break;
        case DO_CLEAR: t->rows[s->a] = -1; break;
        case DO_LOOSE_COPY:
        case DO_STORE: break;
        case DO_WAIT: read_row(t, t->rows[s->a]); break;
        case DO_WAIT_MARKS: read_row(t, t->marks[s->a]); break;
        case DO_IF: jump = run_block(t, s->arms[!(toss(t) >> 31)], loops, trip); break;
        case DO_IF_TRIP: jump = run_block(t, s->arms[trip % NEST_MAX_TRIPS != s->a], loops, trip); break;
        default: jump = is_loop(s) ? run_loop(t, s, loops, trip) : s;
        }
        if (jump) return jump;
    }
    return NULL;
}

uint32_t nest_result(const nest *n, const uint32_t *x, uint32_t seed, uint32_t thread) {
    thread_run t = {x + thread, n->style & NEST_DIVERGENT ? seed * (thread + 1) : seed, 1, {-1, -1, -1}, {-1, -1, -1}, -1};
    run_block(&t, n->body, 0, 0);
    return t.hash;
}
