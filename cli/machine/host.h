// What the program needs from the operating system beyond src/base. Each of posix/ and windows/
// has its own, with the entry point.
#ifndef THIMBLE_CLI_MACHINE_HOST_H
#define THIMBLE_CLI_MACHINE_HOST_H

#include "base/status.h"

// Each program defines this. Its arguments are UTF-8 on every system.
int program_main(int count, char **arguments);

// Bytes, or THIMBLE_UNKNOWN.
typedef struct HostMemory {
    int64_t resident; // of this process
    int64_t resident_peak;
    int64_t installed; // in the machine
    int64_t available;
} HostMemory;

HostMemory host_memory(void);
// NULL removes it.
void set_variable(const char *name, const char *value);
bool error_output_is_terminal(void);
// For starting a library that would take the program's signals for itself.
void call_keeping_signals(void (*function)(void));
// A run that reads weights from a file that has shrunk gets SIGBUS. From now on, if this engine's
// file has changed, that ends the program with a message, which starts with `prefix`. Call it once.
void explain_overwritten_engine(const char *path, const char *prefix);

#endif
