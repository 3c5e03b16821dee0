// The library's entry points: what ONNX Runtime calls when it is registered.
#include "provider.h"

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

static const char *ORT_API_CALL get_name(const OrtEpFactory *factory) {
    (void)factory;
    return THIMBLE_PROVIDER_NAME;
}

static const char *ORT_API_CALL get_vendor(const OrtEpFactory *factory) {
    (void)factory;
    return "Thimble";
}

static uint32_t ORT_API_CALL get_vendor_id(const OrtEpFactory *factory) {
    (void)factory;
    return 0;
}

static const char *ORT_API_CALL get_version(const OrtEpFactory *factory) {
    (void)factory;
    return thimble_version();
}

// ONNX Runtime does not find a Jetson's GPU, so the provider goes with the CPU and finds it itself.
static OrtStatus *ORT_API_CALL get_devices(OrtEpFactory *factory,
                                           const OrtHardwareDevice *const *hardware, size_t count,
                                           OrtEpDevice **devices, size_t capacity, size_t *found) {
    *found = 0;
    for (size_t i = 0; i < count && capacity > 0; i++) {
        if (ort->HardwareDevice_Type(hardware[i]) == OrtHardwareDeviceType_CPU) {
            OrtStatus *status =
                ort->GetEpApi()->CreateEpDevice(factory, hardware[i], NULL, NULL, devices);
            *found = status == NULL;
            return status;
        }
    }
    return NULL;
}

static OrtStatus *ORT_API_CALL create_provider(OrtEpFactory *factory,
                                               const OrtHardwareDevice *const *hardware,
                                               const OrtKeyValuePairs *const *metadata,
                                               size_t count, const OrtSessionOptions *session,
                                               const OrtLogger *logger, OrtEp **provider) {
    (void)factory;
    (void)hardware;
    (void)metadata;
    (void)count;
    thimble_error error;
    return to_ort(provider_create(session, logger, provider, &error), &error);
}

static void ORT_API_CALL release_provider(OrtEpFactory *factory, OrtEp *provider) {
    (void)factory;
    provider_destroy(provider);
}

// With no allocator, transfer or streams, tensors arrive in the host's memory.
static OrtStatus *ORT_API_CALL create_allocator(OrtEpFactory *factory, const OrtMemoryInfo *memory,
                                                const OrtKeyValuePairs *options,
                                                OrtAllocator **allocator) {
    (void)factory;
    (void)memory;
    (void)options;
    *allocator = NULL;
    return NULL;
}

static void ORT_API_CALL release_allocator(OrtEpFactory *factory, OrtAllocator *allocator) {
    (void)factory;
    (void)allocator;
}

static OrtStatus *ORT_API_CALL create_transfer(OrtEpFactory *factory,
                                               OrtDataTransferImpl **transfer) {
    (void)factory;
    *transfer = NULL;
    return NULL;
}

static bool ORT_API_CALL is_stream_aware(const OrtEpFactory *factory) {
    (void)factory;
    return false;
}

static OrtEpFactory the_factory = {
    .ort_version_supported = OLDEST_ORT_API,
    .GetName = get_name,
    .GetVendor = get_vendor,
    .GetVendorId = get_vendor_id,
    .GetVersion = get_version,
    .GetSupportedDevices = get_devices,
    .CreateEp = create_provider,
    .ReleaseEp = release_provider,
    .CreateAllocator = create_allocator,
    .ReleaseAllocator = release_allocator,
    .CreateDataTransfer = create_transfer,
    .IsStreamAware = is_stream_aware,
};

EXPORTED OrtStatus *CreateEpFactories(const char *registered_name, const OrtApiBase *base,
                                      const OrtLogger *logger, OrtEpFactory **factories,
                                      size_t capacity, size_t *count) {
    (void)registered_name;
    (void)logger;
    if (!bridge_open(base)) {
        return base->GetApi(1)->CreateStatus(ORT_FAIL, "Thimble needs ONNX Runtime 1.23 or later");
    }
    *count = capacity > 0;
    if (capacity > 0) {
        factories[0] = &the_factory;
    }
    return NULL;
}

EXPORTED OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    (void)factory;
    return NULL;
}
