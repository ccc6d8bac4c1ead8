/* The switch between fibers. It keeps only what the C ABI makes a callee keep: the floating-point mode is one for all fibers.
 *
 * hl_fiber_swap(void **out_stack, void *stack) pushes those registers, and pops another fiber's. A fresh stack returns into
 * hl_fiber_boot, which calls the function in the first saved register with the argument in the second. */
    .text
    .globl hl_fiber_swap, hl_fiber_leap, hl_fiber_boot
    .hidden hl_fiber_swap, hl_fiber_leap, hl_fiber_boot
    .type hl_fiber_swap, %function
    .type hl_fiber_leap, %function
    .type hl_fiber_boot, %function
    .p2align 4

#if defined(__x86_64__)
.macro exchange_stacks
    push %rbp
    push %rbx
    push %r15
    push %r14
    push %r13
    push %r12
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r12
    pop %r13
    pop %r14
    pop %r15
    pop %rbx
    pop %rbp
.endm

hl_fiber_swap:
    exchange_stacks
    ret

/* The processor expects a return to go to the last call, and a jump to go where it went before. */
hl_fiber_leap:
    exchange_stacks
    pop %rcx
    jmp *%rcx

hl_fiber_boot:
    .cfi_startproc
    .cfi_undefined rip
    mov %r13, %rdi
    call *%r12
    ud2
    .cfi_endproc

#elif defined(__aarch64__)
hl_fiber_swap:
hl_fiber_leap:
    stp x19, x20, [sp, #-160]!
    stp x21, x22, [sp, #16]
    stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]
    stp x27, x28, [sp, #64]
    stp d8, d9, [sp, #80]
    stp d10, d11, [sp, #96]
    stp d12, d13, [sp, #112]
    stp d14, d15, [sp, #128]
    stp x29, x30, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x21, x22, [sp, #16]
    ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]
    ldp x27, x28, [sp, #64]
    ldp d8, d9, [sp, #80]
    ldp d10, d11, [sp, #96]
    ldp d12, d13, [sp, #112]
    ldp d14, d15, [sp, #128]
    ldp x29, x30, [sp, #144]
    ldp x19, x20, [sp], #160
    ret

hl_fiber_boot:
    .cfi_startproc
    .cfi_undefined x30
    mov x0, x20
    blr x19
    brk #0
    .cfi_endproc

#else
#error "the CPU device has a fiber switch for x86-64 and aarch64 only"
#endif

    .size hl_fiber_swap, hl_fiber_boot - hl_fiber_swap
    .size hl_fiber_leap, hl_fiber_boot - hl_fiber_leap
    .size hl_fiber_boot, . - hl_fiber_boot
    .section .note.GNU-stack, "", %progbits
