// Poses as libnvidia-ml.so.1, for test_cli_memory.py. Other programs hold 1000 MiB of its one GPU,
// and from one reading to the next the parent process holds each size of SCRIPT_MIB in turn.
// FAKE_NVML_HIDES_PROCESSES makes it act as it does in a container.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OTHERS_MIB = 1000,
    BALLAST_MIB = 200,
    NOT_FOUND = 6
};

static const unsigned long long MIB = 1 << 20;
static const unsigned long long SCRIPT_MIB[] = {0, 0, 527, 263, 270};
static size_t readings;
static unsigned long long own_bytes;
static char *volatile ballast;

typedef struct Process {
    unsigned id;
    unsigned long long used;
} Process;

// Takes a lot of host memory, which must not be charged to the process being measured.
int nvmlInit_v2(void) {
    ballast = malloc(BALLAST_MIB * MIB);
    if (ballast) {
        memset(ballast, 1, BALLAST_MIB * MIB);
    }
    return ballast == NULL;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 1;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    *device = &readings;
    return index == 0 ? 0 : NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **device) {
    (void)address;
    *device = NULL;
    return NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo(void *device, unsigned long long total_free_used[3]) {
    (void)device;
    total_free_used[2] = OTHERS_MIB * MIB + own_bytes;
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count, Process *processes) {
    (void)device;
    if (readings < sizeof SCRIPT_MIB / sizeof SCRIPT_MIB[0]) {
        own_bytes = SCRIPT_MIB[readings++] * MIB;
    }
    *count = 0;
    processes[(*count)++] = (Process){0, OTHERS_MIB * MIB};
    if (own_bytes > 0 && !getenv("FAKE_NVML_HIDES_PROCESSES")) {
        processes[(*count)++] = (Process){(unsigned)getppid(), own_bytes};
    }
    return 0;
}
