// Choosing a provider by its device, as programs may from ONNX Runtime 1.22 on.
#include "api.h"
#include "gpu_heap.h"
#include "providers.h"

#include <thimble/onnxruntime.h>

struct OrtHardwareDevice {
    OrtHardwareDeviceType type;
    int gpu;
};

struct OrtEpDevice {
    OrtHardwareDevice hardware;
    OrtMemoryInfo device_memory;
    OrtMemoryInfo pinned_memory;
};

static const OrtKeyValuePairs NO_PAIRS;

static bool is_gpu(const OrtHardwareDevice *hardware) {
    return hardware->type == OrtHardwareDeviceType_GPU;
}

static OrtStatus *GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **result,
                               size_t *count) {
    (void)env;
    static Monitor once = MONITOR_INITIALIZER;
    static OrtEpDevice devices[1 + MOST_GPUS];
    static const OrtEpDevice *list[1 + MOST_GPUS];
    static int gpus;
    monitor_lock(&once);
    while (!list[0] && gpus < MOST_GPUS &&
           thimble_gpu_query(gpus, &(thimble_gpu_info){0}, NULL) == THIMBLE_OK) {
        devices[1 + gpus] = (OrtEpDevice){{OrtHardwareDeviceType_GPU, gpus},
                                          memory_at(PLACE_DEVICE, gpus),
                                          memory_at(PLACE_PINNED, gpus)};
        list[1 + gpus] = &devices[1 + gpus];
        gpus++;
    }
    list[0] = list[0] ? list[0] : &devices[0];
    monitor_unlock(&once);
    *result = list;
    *count = 1 + (size_t)gpus;
    return NULL;
}

static const char *EpDevice_EpName(const OrtEpDevice *device) {
    return is_gpu(&device->hardware) ? CUDA_PROVIDER : CPU_PROVIDER;
}

static const char *EpDevice_EpVendor(const OrtEpDevice *device) {
    (void)device;
    return "Thimble";
}

static const OrtKeyValuePairs *EpDevice_EpMetadata(const OrtEpDevice *device) {
    (void)device;
    return &NO_PAIRS;
}

static const OrtKeyValuePairs *EpDevice_EpOptions(const OrtEpDevice *device) {
    return EpDevice_EpMetadata(device);
}

static const OrtHardwareDevice *EpDevice_Device(const OrtEpDevice *device) {
    return &device->hardware;
}

static const OrtMemoryInfo *EpDevice_MemoryInfo(const OrtEpDevice *device,
                                                OrtDeviceMemoryType type) {
    if (!is_gpu(&device->hardware)) {
        return type == OrtDeviceMemoryType_DEFAULT ? &HOST_MEMORY : NULL;
    }
    return type == OrtDeviceMemoryType_DEFAULT ? &device->device_memory : &device->pinned_memory;
}

static OrtHardwareDeviceType HardwareDevice_Type(const OrtHardwareDevice *hardware) {
    return hardware->type;
}

static uint32_t HardwareDevice_VendorId(const OrtHardwareDevice *hardware) {
    return is_gpu(hardware) ? NVIDIA_VENDOR_ID : 0;
}

static const char *HardwareDevice_Vendor(const OrtHardwareDevice *hardware) {
    return is_gpu(hardware) ? "NVIDIA" : "";
}

static uint32_t HardwareDevice_DeviceId(const OrtHardwareDevice *hardware) {
    return (uint32_t)hardware->gpu;
}

static const OrtKeyValuePairs *HardwareDevice_Metadata(const OrtHardwareDevice *hardware) {
    (void)hardware;
    return &NO_PAIRS;
}

static OrtStatus *SessionOptionsAppendExecutionProvider_V2(
    OrtSessionOptions *options, OrtEnv *env, const OrtEpDevice *const *devices, size_t device_count,
    const char *const *keys, const char *const *values, size_t count) {
    (void)env;
    if (!devices || device_count == 0 || !devices[0]) {
        return REFUSE("give a device from GetEpDevices");
    }
    OrtKeyValuePairs given = {0};
    OrtStatus *status = pairs_set_number(&given, "device_id", devices[0]->hardware.gpu);
    status = status ? status : pairs_set_each(&given, keys, values, count);
    status = status ? status : append_provider(options, EpDevice_EpName(devices[0]), &given);
    pairs_clear(&given);
    return status;
}

static OrtStatus *SessionOptionsSetEpSelectionPolicy(OrtSessionOptions *options,
                                                     OrtExecutionProviderDevicePolicy policy) {
    bool prefers_gpu = policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                       policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE;
    return prefers_gpu ? append_provider(options, THIMBLE_PROVIDER_NAME, &NO_PAIRS) : NULL;
}

void give_device_calls(OrtApi *api) {
    GIVE(GetEpDevices);
    GIVE(EpDevice_EpName);
    GIVE(EpDevice_EpVendor);
    GIVE(EpDevice_EpMetadata);
    GIVE(EpDevice_EpOptions);
    GIVE(EpDevice_Device);
    GIVE(EpDevice_MemoryInfo);
    GIVE(HardwareDevice_Type);
    GIVE(HardwareDevice_VendorId);
    GIVE(HardwareDevice_Vendor);
    GIVE(HardwareDevice_DeviceId);
    GIVE(HardwareDevice_Metadata);
    GIVE(SessionOptionsAppendExecutionProvider_V2);
    GIVE(SessionOptionsSetEpSelectionPolicy);
}
