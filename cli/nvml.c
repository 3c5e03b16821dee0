#include "nvml.h"

#include "base/system.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NVML_OK = 0,
    MAX_GPUS = 64,
    MAX_PROCESSES = 1024
};

typedef struct NvmlDeviceHandle *NvmlDevice;

typedef struct NvmlMemory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
} NvmlMemory;

// The first version of nvmlProcessInfo_t, which the unversioned symbol takes in every driver.
typedef struct NvmlProcess {
    unsigned id;
    unsigned long long used; // all ones if the system does not say
} NvmlProcess;

// clang-format off
#define NVML_CALLS(X)                                                                              \
    X(nvmlInit_v2, (void))                                                                         \
    X(nvmlDeviceGetCount_v2, (unsigned *count))                                                    \
    X(nvmlDeviceGetHandleByIndex_v2, (unsigned index, NvmlDevice *device))                         \
    X(nvmlDeviceGetHandleByPciBusId_v2, (const char *address, NvmlDevice *device))                 \
    X(nvmlDeviceGetMemoryInfo, (NvmlDevice device, NvmlMemory *memory))                            \
    X(nvmlDeviceGetComputeRunningProcesses, (NvmlDevice device, unsigned *count,                   \
                                             NvmlProcess *processes))
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a parameter list.
#define AS_FIELD(name, parameters) int(*name) parameters;
#define LOAD_FIELD(name, parameters)                                                               \
    nvml->name = (int(*) parameters)library_function(library, #name);                              \
    complete &= nvml->name != NULL;
// NOLINTEND(bugprone-macro-parentheses)

typedef struct Nvml {
    NVML_CALLS(AS_FIELD)
    unsigned gpu_count;
    NvmlDevice gpus[MAX_GPUS];
    int64_t used_at_start[MAX_GPUS];
} Nvml;

// NVML and CUDA number GPUs differently, but agree on where they sit.
typedef struct PciAddress {
    char text[32];
} PciAddress;

static int64_t used_on_device(const Nvml *nvml, NvmlDevice gpu) {
    NvmlMemory memory;
    bool known = gpu && nvml->nvmlDeviceGetMemoryInfo(gpu, &memory) == NVML_OK;
    return known ? (int64_t)memory.used : THIMBLE_UNKNOWN;
}

static int64_t used_by_process(const Nvml *nvml, NvmlDevice gpu, pid_t process) {
    NvmlProcess processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (nvml->nvmlDeviceGetComputeRunningProcesses(gpu, &count, processes) != NVML_OK) {
        return THIMBLE_UNKNOWN;
    }
    for (unsigned i = 0; i < count; i++) {
        if (processes[i].id == (unsigned)process && (int64_t)processes[i].used > 0) {
            return (int64_t)processes[i].used;
        }
    }
    return THIMBLE_UNKNOWN;
}

static bool open_nvml(Nvml *nvml) {
    void *library = library_open("libnvidia-ml.so.1");
    if (!library) {
        return false;
    }
    bool complete = true;
    NVML_CALLS(LOAD_FIELD)
    if (!complete || nvml->nvmlInit_v2() != NVML_OK ||
        nvml->nvmlDeviceGetCount_v2(&nvml->gpu_count) != NVML_OK || nvml->gpu_count > MAX_GPUS) {
        return false;
    }
    for (unsigned i = 0; i < nvml->gpu_count; i++) {
        nvml->nvmlDeviceGetHandleByIndex_v2(i, &nvml->gpus[i]);
        nvml->used_at_start[i] = used_on_device(nvml, nvml->gpus[i]);
    }
    return true;
}

static DeviceReading measure(const Nvml *nvml, const PciAddress *address, pid_t process) {
    NvmlDevice gpu = nvml->gpus[0];
    if (nvml->gpu_count != 1 &&
        nvml->nvmlDeviceGetHandleByPciBusId_v2(address->text, &gpu) != NVML_OK) {
        return (DeviceReading){THIMBLE_UNKNOWN};
    }
    int64_t own = used_by_process(nvml, gpu, process);
    int64_t used = used_on_device(nvml, gpu);
    for (unsigned i = 0; own == THIMBLE_UNKNOWN && i < nvml->gpu_count; i++) {
        int64_t before = nvml->used_at_start[i];
        if (nvml->gpus[i] == gpu && before != THIMBLE_UNKNOWN && used >= before) {
            return (DeviceReading){used - before, true};
        }
    }
    return (DeviceReading){own};
}

static void serve(int socket, pid_t client) {
    Nvml nvml = {0};
    if (!open_nvml(&nvml)) {
        return;
    }
    PciAddress address;
    while (recv(socket, &address, sizeof address, MSG_WAITALL) == sizeof address) {
        DeviceReading reading = measure(&nvml, &address, client);
        send(socket, &reading, sizeof reading, MSG_NOSIGNAL);
    }
}

// Empty until the driver has been started.
static PciAddress find_address(int gpu) {
    typedef int (*GetDevice)(int *device, int ordinal);
    typedef int (*GetAddress)(char *text, int capacity, int device);
    PciAddress address = {""};
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver) {
        GetDevice get_device = (GetDevice)library_function(driver, "cuDeviceGet");
        GetAddress get_address = (GetAddress)library_function(driver, "cuDeviceGetPCIBusId");
        int device = 0;
        if (get_device && get_address && get_device(&device, gpu) == 0) {
            get_address(address.text, sizeof address.text, device);
        }
        dlclose(driver);
    }
    return address;
}

static DeviceReading ask(const NvmlHelper *helper, const PciAddress *address) {
    DeviceReading reading;
    if (send(helper->socket, address, sizeof *address, MSG_NOSIGNAL) != sizeof *address ||
        recv(helper->socket, &reading, sizeof reading, MSG_WAITALL) != sizeof reading) {
        return (DeviceReading){THIMBLE_UNKNOWN};
    }
    return reading;
}

void nvml_start(NvmlHelper *helper, int gpu) {
    *helper = (NvmlHelper){0};
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        return;
    }
    pid_t client = getpid();
    pid_t process = fork();
    if (process == 0) {
        close(sockets[0]);
        serve(sockets[1], client);
        _exit(EXIT_SUCCESS);
    }
    close(sockets[1]);
    if (process < 0) {
        close(sockets[0]);
        return;
    }
    *helper = (NvmlHelper){process, sockets[0], gpu};
    // An answer shows that the helper has noted what the GPUs held before.
    ask(helper, &(PciAddress){""});
}

DeviceReading nvml_read(const NvmlHelper *helper) {
    if (!helper->process) {
        return (DeviceReading){THIMBLE_UNKNOWN};
    }
    PciAddress address = find_address(helper->gpu);
    return ask(helper, &address);
}

void nvml_stop(NvmlHelper *helper) {
    if (helper->process) {
        close(helper->socket);
        waitpid(helper->process, NULL, 0);
        *helper = (NvmlHelper){0};
    }
}
