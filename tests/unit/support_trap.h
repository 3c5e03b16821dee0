// Makes the libraries' nth allocation, write or driver call fail. The linker sends their calls
// through here, in the programs that CMakeLists.txt names.
#ifndef THIMBLE_TESTS_SUPPORT_TRAP_H
#define THIMBLE_TESTS_SUPPORT_TRAP_H

#include <thimble/runtime.h>

typedef enum Resource {
    MEMORY,
    HEAP, // of that, only what comes straight from malloc and its kin
    DISK,
    DRIVER
} Resource;

typedef enum Fault {
    FAILS_ONCE,
    KEEPS_FAILING,
    KILLS
} Fault;

// `at` counts from 1, and 0 means never.
void set_trap(Resource resource, Fault fault, long at);
// Returns how many calls of the resource were made since the trap was set.
long lift_trap(void);
void assert_blames(Resource resource, thimble_status status, const thimble_error *error);
// Of host_allocate.
long count_live_blocks(void);

#endif
