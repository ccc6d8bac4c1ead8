/* Sums the columns of a matrix while its next rows are on their way to shared memory. haul counts the waits. */
#include <haul/haul.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 100, COLUMNS = 128, STAGES = 3 };
static haul_diag *diag;

static void check(haul_status status) {
    if (status == HAUL_OK) return;
    fprintf(stderr, "%s\n", haul_diag_text(diag));
    exit(1);
}

static haul_kernel *build(void) {
    haul_builder *b = haul_builder_create("column_sums");
    haul_value *x = haul_param_view(b, "x", HAUL_F32, 2, HAUL_READ), *y = haul_param_view(b, "y", HAUL_F32, 1, HAUL_WRITE);
    haul_value *ring = haul_shared_2d(b, "ring", HAUL_F32, STAGES, COLUMNS), *me = haul_thread_id(b, 0);
    haul_set_block(b, COLUMNS, 1, 1);
    haul_set_grid(b, NULL, NULL, NULL);
    haul_var *sum = haul_var_create(b, "sum", haul_f32(b, 0)), *copies[STAGES]; /* the tokens, oldest first */
    for (int s = 0; s < STAGES; s++) {
        haul_value *row = haul_i32(b, s);
        copies[s] = haul_var_create(b, "copy", haul_copy_async(b, haul_at2(b, ring, row, me), haul_at2(b, x, row, me), 1, 0));
    }
    HAUL_FOR (b, row, haul_i32(b, 0), haul_i32(b, ROWS), haul_i32(b, 1)) {
        haul_value *slot = haul_at2(b, ring, haul_rem(b, row, haul_i32(b, STAGES)), me), *oldest = haul_get(b, copies[0]);
        haul_wait(b, &oldest, 1); /* leaves the newer copies in flight */
        haul_set(b, sum, haul_add(b, haul_get(b, sum), haul_load(b, slot)));
        haul_value *next = haul_min(b, haul_add(b, row, haul_i32(b, STAGES)), haul_i32(b, ROWS - 1));
        for (int s = 1; s < STAGES; s++) haul_set(b, copies[s - 1], haul_get(b, copies[s]));
        haul_set(b, copies[STAGES - 1], haul_copy_async(b, slot, haul_at2(b, x, next, me), 1, 0));
    }
    haul_value *newest = haul_get(b, copies[STAGES - 1]);
    haul_wait(b, &newest, 1);
    haul_store(b, haul_at1(b, y, me), haul_get(b, sum));
    haul_kernel *kernel;
    check(haul_builder_finish(b, &kernel, &diag)); /* the only check that building needs */
    return kernel;
}

static void show(const haul_kernel *kernel, const char *target) {
    haul_program *program;
    const char *code;
    check(haul_compile(kernel, target, NULL, &program, &diag));
    check(haul_program_output(program, HAUL_OUTPUT_ASM, &code, NULL, &diag));
    printf("Copies and waits on %s:\n", target);
    char line[256];
    for (int used; sscanf(code, " %255[^\n]%n", line, &used) == 1; code += used)
        if (strstr(line, "cp.async") || strstr(line, "load_lds") || strstr(line, " lds") || strstr(line, "vmcnt"))
            printf("    %s\n", line);
    haul_program_destroy(program);
}

int main(void) {
    haul_kernel *kernel = build();
    show(kernel, "sm_80");
    show(kernel, "gfx942");

    static float x[ROWS][COLUMNS], y[COLUMNS], expected[COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) expected[i % COLUMNS] += x[i / COLUMNS][i % COLUMNS] = (float)(i % 97);
    haul_device *device;
    haul_program *program;
    haul_function *function;
    haul_launch *launch;
    void *device_x, *device_y;
    check(haul_device_open(NULL, &device, &diag)); /* a GPU if there is one; else the CPU, which also looks for races */
    check(haul_compile(kernel, haul_device_get_info(device)->target, NULL, &program, &diag));
    check(haul_function_load(device, program, &function, &diag));
    check(haul_launch_create(function, &launch, &diag));
    check(haul_memory_allocate(device, sizeof x, &device_x, &diag));
    check(haul_memory_allocate(device, sizeof y, &device_y, &diag));
    check(haul_memory_upload(device, device_x, x, sizeof x, NULL, &diag));
    haul_launch_set_view(launch, "x", HAUL_F32, device_x, 2, (int64_t[]){ROWS, COLUMNS}, NULL);
    haul_launch_set_view(launch, "y", HAUL_F32, device_y, 1, (int64_t[]){COLUMNS}, NULL);
    check(haul_launch_run(launch, NULL, &diag));
    check(haul_memory_download(device, y, device_y, sizeof y, NULL, &diag));
    int right = 0;
    for (int i = 0; i < COLUMNS; i++) right += y[i] == expected[i];
    printf("On %s, %d of %d sums are right.\n", haul_device_get_info(device)->id, right, COLUMNS);
    exit(right != COLUMNS); /* a longer-lived program would destroy what it made */
}
