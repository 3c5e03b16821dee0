#include "executor/fiber.h"

#include <stdint.h>

#if defined(__x86_64__)

struct SavedRegisters {
    uint64_t callee_saved[6];
    void (*resume)(void);
    uint64_t no_caller; // in a new fiber: ends backtraces, and aligns the stack as a call does
};

__asm__(".pushsection .text\n"
        ".globl fiber_switch\n"
        ".hidden fiber_switch\n"
        ".type fiber_switch, @function\n"
        "fiber_switch:\n"
        "    push %rbp\n"
        "    push %rbx\n"
        "    push %r12\n"
        "    push %r13\n"
        "    push %r14\n"
        "    push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15\n"
        "    pop %r14\n"
        "    pop %r13\n"
        "    pop %r12\n"
        "    pop %rbx\n"
        "    pop %rbp\n"
        "    ret\n"
        ".popsection\n");

#elif defined(__aarch64__)

struct SavedRegisters {
    uint64_t callee_saved[18]; // x19 to x28, and d8 to d15
    uint64_t frame;
    void (*resume)(void);
};

// It leaves with x30 cleared, so that a backtrace ends at a new fiber's function.
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl fiber_switch\n"
        ".hidden fiber_switch\n"
        ".type fiber_switch, %function\n"
        "fiber_switch:\n"
        "    sub sp, sp, 160\n"
        "    stp x19, x20, [sp, 0]\n"
        "    stp x21, x22, [sp, 16]\n"
        "    stp x23, x24, [sp, 32]\n"
        "    stp x25, x26, [sp, 48]\n"
        "    stp x27, x28, [sp, 64]\n"
        "    stp d8, d9, [sp, 80]\n"
        "    stp d10, d11, [sp, 96]\n"
        "    stp d12, d13, [sp, 112]\n"
        "    stp d14, d15, [sp, 128]\n"
        "    stp x29, x30, [sp, 144]\n"
        "    mov x2, sp\n"
        "    str x2, [x0]\n"
        "    mov sp, x1\n"
        "    ldp x19, x20, [sp, 0]\n"
        "    ldp x21, x22, [sp, 16]\n"
        "    ldp x23, x24, [sp, 32]\n"
        "    ldp x25, x26, [sp, 48]\n"
        "    ldp x27, x28, [sp, 64]\n"
        "    ldp d8, d9, [sp, 80]\n"
        "    ldp d10, d11, [sp, 96]\n"
        "    ldp d12, d13, [sp, 112]\n"
        "    ldp d14, d15, [sp, 128]\n"
        "    ldp x29, x2, [sp, 144]\n"
        "    add sp, sp, 160\n"
        "    mov x30, 0\n"
        "    ret x2\n"
        ".popsection\n");

#else
#error "the stand-in driver has no fiber switch for this processor"
#endif

Fiber fiber_create(void *stack_end, void (*function)(void)) {
    Fiber fiber = (Fiber)stack_end - 1;
    *fiber = (struct SavedRegisters){.resume = function};
    return fiber;
}
