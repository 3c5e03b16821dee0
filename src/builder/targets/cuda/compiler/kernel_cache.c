#include "builder/targets/cuda/compiler/kernel_cache.h"

#include "base/file.h"
#include "base/system.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

enum {
    LARGEST_ENTRY = 1 << 30
};

// The extension changes whenever CompiledKernel does.
static bool entry_path(char path[PATH_CAPACITY], const char *directory, const Digest *key) {
    DigestText name = digest_text(key);
    return snprintf(path, PATH_CAPACITY, "%s/%s.kernel1", directory, name.digits) < PATH_CAPACITY;
}

static Digest checksum_of(const Digest *key, const CompiledKernel *kernel, size_t size) {
    Sha256 hash = sha256_start();
    sha256_add(&hash, key, sizeof *key);
    sha256_add(&hash, (const char *)kernel + sizeof kernel->checksum,
               size - sizeof kernel->checksum);
    return sha256_finish(&hash);
}

CompiledKernel *compiled_kernel_create(size_t cubin_size, size_t ptx_size) {
    CompiledKernel *kernel =
        host_allocate(sizeof *kernel + cubin_size + ptx_size, alignof(max_align_t));
    if (kernel) {
        *kernel = (CompiledKernel){.cubin_size = cubin_size, .ptx_size = ptx_size};
    }
    return kernel;
}

static bool is_sound(const Digest *key, const CompiledKernel *kernel, size_t size) {
    size_t code_size = size - sizeof *kernel;
    if (kernel->cubin_size > code_size || kernel->ptx_size != code_size - kernel->cubin_size) {
        return false;
    }
    Digest checksum = checksum_of(key, kernel, size);
    return memcmp(&checksum, &kernel->checksum, sizeof checksum) == 0;
}

static CompiledKernel *read_entry(const Source *source, const Digest *key) {
    if (source->size < sizeof(CompiledKernel) || source->size > LARGEST_ENTRY) {
        return NULL;
    }
    size_t size = (size_t)source->size;
    CompiledKernel *kernel = host_allocate(size, alignof(max_align_t));
    if (kernel && source_read(source, 0, kernel, size, NULL) == THIMBLE_OK &&
        is_sound(key, kernel, size)) {
        return kernel;
    }
    host_release(kernel);
    return NULL;
}

CompiledKernel *kernel_cache_load(const char *directory, const Digest *key) {
    char path[PATH_CAPACITY];
    Source source;
    if (!entry_path(path, directory, key) || source_open(&source, path, NULL) != THIMBLE_OK) {
        return NULL;
    }
    CompiledKernel *kernel = read_entry(&source, key);
    source_close(&source);
    return kernel;
}

thimble_status kernel_cache_store(const char *directory, const Digest *key, CompiledKernel *kernel,
                                  thimble_error *error) {
    char path[PATH_CAPACITY];
    if (!entry_path(path, directory, key)) {
        return FAIL(error, THIMBLE_ERROR_FILE, "the path %.60s... is too long", directory);
    }
    size_t size = sizeof *kernel + kernel->cubin_size + kernel->ptx_size;
    kernel->checksum = checksum_of(key, kernel, size);
    TRY(make_directories(directory, error));
    // No sync: the checksum finds what a power cut leaves.
    return replace_file(path, kernel, size, error);
}
