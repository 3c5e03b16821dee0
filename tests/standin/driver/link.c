// The linker, which turns the stand-in's PTX into its cubin.
#include "driver/state.h"

#include "image.h"

struct CudaLinkHandle {
    char *cubin;
    size_t size;
};

CudaResult cuLinkCreate_v2(unsigned option_count, int *options, void **values, CudaLink *link) {
    ENTER(NEEDS_CONTEXT);
    if (option_count > 0 && (!options || !values)) {
        return MISUSE(CUDA_INVALID_VALUE, "the options are NULL");
    }
    *link = allocate(1, sizeof **link);
    return CUDA_OK;
}

CudaResult cuLinkAddData_v2(CudaLink link, int kind, void *data, size_t size, const char *name,
                            unsigned option_count, int *options, void **values) {
    ENTER(NEEDS_CONTEXT);
    Image image;
    if (kind != CUDA_LINK_INPUT_PTX || link->cubin || option_count > 0 || options || values ||
        size != strlen(data) + 1 || !parse_image(data, &image) || !image.is_ptx) {
        return MISUSE(CUDA_INVALID_VALUE, "%s is not the one piece of PTX that can be linked",
                      name);
    }
    if (image.architecture > device_architecture()) {
        return CUDA_INVALID_PTX;
    }
    image.architecture = device_architecture();
    image.compiler_version = driver_version();
    write_image(&image, false, &link->cubin, &link->size);
    return CUDA_OK;
}

CudaResult cuLinkComplete(CudaLink link, void **cubin, size_t *size) {
    ENTER(NEEDS_CONTEXT);
    *cubin = link->cubin;
    *size = link->size;
    return link->cubin ? CUDA_OK : MISUSE(CUDA_INVALID_VALUE, "there is nothing to link");
}

CudaResult cuLinkDestroy(CudaLink link) {
    ENTER(NEEDS_CONTEXT | RELEASES);
    free(link->cubin);
    free(link);
    return CUDA_OK;
}
