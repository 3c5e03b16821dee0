#include "machine/host.h"

#include "base/os_file.h"
#include "base/text.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int64_t read_kibibytes(const char *path, const char *key) {
    int64_t bytes = THIMBLE_UNKNOWN;
    FILE *file = fopen(path, "re");
    if (file) {
        char line[256];
        while (bytes == THIMBLE_UNKNOWN && fgets(line, sizeof line, file)) {
            if (starts_with(line, key)) {
                bytes = 1024 * strtoll(line + strlen(key), NULL, 10);
            }
        }
        fclose(file);
    }
    return bytes;
}

// getrusage would not do for the peak: it carries over from the program that started this one.
HostMemory host_memory(void) {
    return (HostMemory){read_kibibytes("/proc/self/status", "VmRSS:"),
                        read_kibibytes("/proc/self/status", "VmHWM:"),
                        read_kibibytes("/proc/meminfo", "MemTotal:"),
                        read_kibibytes("/proc/meminfo", "MemAvailable:")};
}

void set_variable(const char *name, const char *value) {
    if (value) {
        setenv(name, value, 1);
    } else {
        unsetenv(name);
    }
}

bool error_output_is_terminal(void) {
    return isatty(STDERR_FILENO);
}

static struct {
    int descriptor;
    FileFacts facts;
    char message[PATH_CAPACITY + 256];
    struct sigaction earlier;
} watched;

static void on_bus_error(int number, siginfo_t *fault, void *context) {
    static atomic_flag is_reported = ATOMIC_FLAG_INIT;
    (void)context;
    FileFacts now;
    if (fault->si_code != BUS_ADRERR || !os_describe(watched.descriptor, &now) ||
        (now.size == watched.facts.size && now.modified == watched.facts.modified)) {
        sigaction(number, &watched.earlier, NULL);
        raise(number);
        return;
    }
    while (atomic_flag_test_and_set(&is_reported)) {
        pause(); // another thread has faulted too, and ends the process
    }
    ssize_t written = write(STDERR_FILENO, watched.message, strlen(watched.message));
    (void)written;
    _exit(EXIT_FAILURE);
}

void explain_overwritten_engine(const char *path, const char *prefix) {
    watched.descriptor = os_open_to_read(path);
    os_describe(watched.descriptor, &watched.facts);
    snprintf(watched.message, sizeof watched.message,
             "%s%s was overwritten or cut short while its weights were in use. Run the command "
             "again. To replace an engine that is loaded, copy the new one beside it and rename "
             "that\n",
             prefix, path);
    const struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, &watched.earlier);
}

void call_keeping_signals(void (*function)(void)) {
    struct sigaction actions[SIGSYS + 1];
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &actions[number]);
    }
    function();
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, &actions[number], NULL);
    }
}
