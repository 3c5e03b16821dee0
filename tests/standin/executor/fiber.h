// Stacks that take turns on one system thread. swapcontext makes a system call at each switch, and
// a kernel on tensor cores switches every few instructions.
#ifndef THIMBLE_STANDIN_FIBER_H
#define THIMBLE_STANDIN_FIBER_H

// Where a suspended fiber's registers lie, on its own stack.
typedef struct SavedRegisters *Fiber;

// `stack_end` is aligned to 16 bytes. `function` must never return.
Fiber fiber_create(void *stack_end, void (*function)(void));
// Returns when something switches back to `*from`.
void fiber_switch(Fiber *from, Fiber to);

#endif
