/* Nobody waits for the shelf: a thread that finds it busy does without. So a process may fork at any time. */
#include "codegen/shelf.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* NVPTX's machine remembers the name of every parameter that it has met, so none serves for ever. */
enum { ROOM = 32, MOST_COMPILES = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static hl_lent_machine shelf[ROOM]; /* the latest last */
static uint32_t count;

static hl_lent_machine take(uint32_t index) {
    hl_lent_machine taken = shelf[index];
    memmove(&shelf[index], &shelf[index + 1], (--count - index) * sizeof *shelf);
    return taken;
}

static bool find(hl_lent_machine *wanted) {
    if (pthread_mutex_trylock(&lock)) return false;
    for (uint32_t i = count; i-- > 0 && !wanted->llvm;)
        if (strcmp(shelf[i].name, wanted->name) == 0) *wanted = take(i);
    pthread_mutex_unlock(&lock);
    return wanted->llvm;
}

haul_status hl_borrow_machine(const char *triple, const char *chip, const char *features, LLVMCodeGenOptLevel effort,
                              hl_lent_machine *out_machine, haul_diag **out_diag) {
    *out_machine = (hl_lent_machine){0};
    (void)snprintf(out_machine->name, sizeof out_machine->name, "%d %s %s %s", (int)effort, chip, features, triple);
    if (find(out_machine)) return HAUL_OK;
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(triple, &target, NULL))
        return hl_fail(out_diag, HAUL_ERROR_UNSUPPORTED, "this LLVM was built without the back end for %s", triple);
    out_machine->llvm = LLVMCreateTargetMachine(target, triple, chip, features, effort, LLVMRelocPIC, LLVMCodeModelDefault);
    return HAUL_OK;
}

void hl_return_machine(hl_lent_machine *machine) {
    LLVMTargetMachineRef unwanted = machine->llvm;
    if (unwanted && ++machine->compiles < MOST_COMPILES && !pthread_mutex_trylock(&lock)) {
        unwanted = count == ROOM ? take(0).llvm : NULL;
        shelf[count++] = *machine;
        pthread_mutex_unlock(&lock);
    }
    if (unwanted) LLVMDisposeTargetMachine(unwanted);
    machine->llvm = NULL;
}
