// The driver grows the stack by what a kernel is known to need. Recursion is not known, and has
// only the context's limit. These are the hooks of -finstrument-functions.
#ifndef THIMBLE_STANDIN_RECURSION_CUH
#define THIMBLE_STANDIN_RECURSION_CUH

#include "language.cuh"

namespace standin {

enum {
    FRAME_BYTES = 32,
    MOST_CALLS = 256
};

struct CallStack {
    void *functions[MOST_CALLS];
    int count;
};

static CallStack call_stacks[1024];

extern "C" void enter_function(void *function, void *site) __asm__("__cyg_profile_func_enter");
extern "C" void leave_function(void *function, void *site) __asm__("__cyg_profile_func_exit");

extern "C" void enter_function(void *function, void * /*site*/) {
    CallStack &stack = call_stacks[threadIdx.x];
    long long bytes = 0;
    for (int i = 0; i < stack.count; i++) {
        bytes += stack.functions[i] == function ? FRAME_BYTES : 0;
    }
    if (bytes > machine->stack_limit || stack.count == MOST_CALLS) {
        machine->fault("recursion overflows the stack limit of %lld bytes", machine->stack_limit);
    }
    stack.functions[stack.count++] = function;
}

extern "C" void leave_function(void * /*function*/, void * /*site*/) {
    call_stacks[threadIdx.x].count--;
}

} // namespace standin

#endif
