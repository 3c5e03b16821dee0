#include "machine/host.h"

#include "base/windows/wide.h"

#include <fcntl.h>
#include <io.h>
#include <psapi.h>
#include <stdlib.h>

int wmain(int count, wchar_t **wide_arguments) {
    static char **arguments; // they last as long as the process
    arguments = calloc((size_t)count + 1, sizeof *arguments);
    for (int i = 0; i < count; i++) {
        size_t capacity = 3 * wcslen(wide_arguments[i]) + 1;
        if (!arguments || !(arguments[i] = malloc(capacity)) ||
            !narrow(wide_arguments[i], arguments[i], capacity)) {
            fputs("error: the command line cannot be read\n", stderr);
            return EXIT_FAILURE;
        }
    }
    UINT code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    int status = program_main(count, arguments);
    fflush(NULL);
    SetConsoleOutputCP(code_page);
    return status;
}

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
