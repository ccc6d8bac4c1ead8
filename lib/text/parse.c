/* haul_kernel_parse: reads the text and the defines into trees, and runs them against a builder. */
#include "text/eval.h"

#include <string.h>

typedef struct parse {
    hl_evaluator ev;
    const char *text;
    size_t length;
    const char *const *defines;
    uint32_t define_count;
} parse;

static void check_define_matches(hl_evaluator *ev, const hl_file *file, const hl_symbol *name) {
    enum { MOST_LISTED = 12 };
    const char *names = "";
    for (uint32_t i = 0; i < file->constant_names.count; i++)
        if (file->constant_names.items[i] == name) return;
    for (uint32_t i = 0; i < file->constant_names.count && i <= MOST_LISTED; i++)
        names = hl_arena_format(&ev->source.arena, "%s%s%s", names, i ? ", " : "",
                                i < MOST_LISTED ? file->constant_names.items[i]->text : "...");
    HL_REFUSE(ev, (hl_position){0}, "%s has no const '%.200s'; it has %s", ev->source.file, name->text, *names ? names : "none");
}

static void read_define(hl_evaluator *ev, const hl_file *file, const char *text) {
    hl_source *source = &ev->source;
    const char *equals = strchr(text, '=');
    source->define = text;
    if (!equals) HL_REFUSE(ev, (hl_position){0}, "expected name=value");
    hl_symbol *name = hl_intern(&source->arena, &source->symbols, text, (size_t)(equals - text));
    check_define_matches(ev, file, name);
    const hl_node *value = hl_read_value(source, equals + 1);
    HL_PUSH(&source->arena, ev->defines, (hl_define){text, name, value});
    source->define = NULL;
}

static void run(void *context) {
    parse *p = context;
    hl_evaluator *ev = &p->ev;
    hl_file file = hl_read_file(&ev->source, p->text, p->length);
    for (uint32_t i = 0; i < p->define_count; i++) read_define(ev, &file, p->defines[i]);
    ev->b = haul_builder_create(hl_plain_name(ev, file.kernel->name, "_"));
    if (!ev->b) hl_throw_memory(ev->source.arena.escape);
    hl_run_statements(ev, file.constants);
    hl_run_statements(ev, file.kernel);
}

/* The argument that is NULL and must not be, if there is one. */
static const char *missing_argument(const parse *p, haul_kernel **out_kernel) {
    if (!out_kernel) return "out_kernel";
    if (!p->text) return "the text";
    for (uint32_t i = 0; i < p->define_count; i++)
        if (!p->defines || !p->defines[i]) return "a define";
    return NULL;
}

haul_status haul_kernel_parse(const char *text, size_t length, const char *file, const char *const *defines,
                              uint32_t define_count, haul_kernel **out_kernel, haul_diag **out_diag) {
    hl_escape escape = {0};
    parse p = {{.source = {.arena = {.escape = &escape}, .file = file ? file : "<text>"}},
               length ? text : "",
               length,
               defines,
               define_count};
    if (out_kernel) *out_kernel = NULL;
    const char *missing = missing_argument(&p, out_kernel);
    if (missing) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_kernel_parse: %s is NULL", missing);
    haul_status status = hl_try(&escape, run, &p, out_diag);
    hl_arena_release(&p.ev.source.arena);
    if (status == HAUL_OK) return haul_builder_finish(p.ev.b, out_kernel, out_diag);
    haul_builder_destroy(p.ev.b);
    return status;
}
