#include "machine/host.h"

#include "base/windows/wide.h"

#include <fcntl.h>
#include <io.h>
#include <psapi.h>
#include <stdlib.h>

HostMemory host_memory(void) {
    HostMemory memory = {THIMBLE_UNKNOWN, THIMBLE_UNKNOWN, THIMBLE_UNKNOWN, THIMBLE_UNKNOWN};
    PROCESS_MEMORY_COUNTERS process;
    if (K32GetProcessMemoryInfo(GetCurrentProcess(), &process, sizeof process)) {
        memory.resident = (int64_t)process.WorkingSetSize;
        memory.resident_peak = (int64_t)process.PeakWorkingSetSize;
    }
    MEMORYSTATUSEX machine = {sizeof machine};
    if (GlobalMemoryStatusEx(&machine)) {
        memory.installed = (int64_t)machine.ullTotalPhys;
        memory.available = (int64_t)machine.ullAvailPhys;
    }
    return memory;
}

void set_variable(const char *name, const char *value) {
    _putenv_s(name, value ? value : "");
}

bool error_output_is_terminal(void) {
    return _isatty(_fileno(stderr));
}

// Windows lets no one shorten a file that is mapped.
void explain_overwritten_engine(const char *path, const char *prefix) {
    (void)path;
    (void)prefix;
}

void call_keeping_signals(void (*function)(void)) {
    function();
}
