#include "fixture.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VIEW_ALIGN = 256 };

void read_case_file(const char *path, char *out_text) {
    char whole[PATH_MAX];
    snprintf(whole, sizeof whole, "%s%s", FIXTURE_FOLDER, path);
    FILE *file = fopen(whole, "r");
    ck_assert_msg(file != NULL, "cannot open %s", whole);
    size_t length = fread(out_text, 1, FIXTURE_TEXT_SIZE - 1, file);
    fclose(file);
    ck_assert_uint_lt(length, FIXTURE_TEXT_SIZE - 1);
    out_text[length] = 0;
}

haul_kernel *parse_case(const char *text, const char *define) {
    haul_kernel *kernel = NULL;
    ASSERT_OK(haul_kernel_parse(text, strlen(text), "case.haul", &define, define != NULL, &kernel, &diag));
    return kernel;
}

static void bind_view(fixture *f, uint32_t index, const haul_param_info *param) {
    int64_t shape[HAUL_MAX_RANK], count = 1;
    for (uint32_t dim = 0; dim < param->rank; dim++) {
        shape[dim] = param->shape[dim] != HAUL_DYNAMIC ? param->shape[dim] : param->rank == 1 ? FIXTURE_LENGTH : FIXTURE_SIDE;
        count *= shape[dim];
    }
    ck_assert_uint_lt(index, FIXTURE_VIEWS);
    f->bytes[index] = (size_t)count * haul_type_size(param->type);
    void *data = f->views[index] = aligned_alloc(VIEW_ALIGN, (f->bytes[index] / VIEW_ALIGN + 1) * VIEW_ALIGN);
    ck_assert_ptr_nonnull(data);
    memset(data, 0, f->bytes[index]);
    for (int64_t i = 0; param->type == HAUL_F32 && i < count; i++) ((float *)data)[i] = (float)i;
    haul_launch_set_view(f->run.launch, param->name, param->type, data, param->rank, shape, NULL);
}

fixture fixture_create_with(const char *text, const char *target, const char *define, const haul_compile_options *options) {
    char id[32];
    snprintf(id, sizeof id, "cpu:%s", target);
    haul_kernel *kernel = parse_case(text, define);
    fixture f = {.run = run_load(open_device(id), compile_for(kernel, target, options))};
    haul_kernel_destroy(kernel);
    const haul_param_info *param;
    for (uint32_t i = 0; (param = haul_program_param(f.run.program, i)); i++) {
        if (param->kind == HAUL_PARAM_SCALAR) haul_launch_set_int(f.run.launch, param->name, 0);
        else bind_view(&f, i, param);
    }
    return f;
}

fixture fixture_create(const char *text, const char *target, const char *define) {
    return fixture_create_with(text, target, define, NULL);
}

haul_status fixture_launch(fixture *f, haul_check_options checks) {
    for (uint32_t i = 0; i < FIXTURE_VIEWS; i++)
        if (f->views[i] && haul_program_param(f->run.program, i)->access & HAUL_WRITE) memset(f->views[i], 0, f->bytes[i]);
    haul_diag_destroy(f->diag);
    f->diag = NULL;
    checks.size = sizeof checks;
    haul_launch_set_checks(f->run.launch, &checks);
    return haul_launch_run(f->run.launch, NULL, &f->diag);
}

void fixture_launch_clean(fixture *f, haul_check_options checks) {
    haul_status status = fixture_launch(f, checks);
    ck_assert_msg(status == HAUL_OK, "on %s with seed %d: %.3000s", haul_device_get_info(f->run.device)->id, (int)checks.seed,
                  haul_diag_text(f->diag));
}

const haul_finding *fixture_finding(fixture *f, haul_check_options checks, haul_finding_kind kind) {
    haul_status status = fixture_launch(f, checks);
    const haul_finding *finding = haul_launch_finding(f->run.launch, 0);
    ck_assert_msg(status == HAUL_ERROR_FINDINGS && haul_launch_finding_count(f->run.launch) == 1 && finding->kind == kind,
                  "expected one %s, got '%s': %.3000s", haul_finding_kind_name(kind), haul_status_name(status),
                  haul_diag_text(f->diag));
    return finding;
}

void fixture_destroy(fixture *f) {
    haul_device *device = f->run.device;
    run_destroy(&f->run);
    haul_device_destroy(device);
    haul_diag_destroy(f->diag);
    for (int i = 0; i < FIXTURE_VIEWS; i++) free(f->views[i]);
}

uint32_t line_of(const char *text, const char *words) {
    const char *found = strstr(text, words);
    uint32_t line = found != NULL;
    for (; found && text < found; text++) line += *text == '\n';
    return line;
}
