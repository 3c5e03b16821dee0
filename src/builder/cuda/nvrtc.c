#include "builder/cuda/nvrtc.h"

#include "base/file.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Newest first. Every release from 11.2 to 11.8 has the last name.
static const char *const LIBRARY_NAMES[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"};

typedef struct Place {
    const char *variable;  // holds the start of the directory; NULL if that is absolute
    const char *directory; // a shell pattern; NULL for wherever the system's loader looks
} Place;

// Pip's packages for CUDA 11 and 12 use nvidia/cuda_nvrtc/lib, and later ones nvidia/cu13/lib.
#define PIP_DIRECTORY "/lib/python3*/*-packages/nvidia/cu*/lib"

// Toolkits come before packages, because they usually match the driver.
static const Place PLACES[] = {
    {"CUDA_HOME", "/lib*"},
    {"CUDA_PATH", "/lib*"},
    {NULL, NULL},
    {NULL, "/usr/local/cuda/lib64"},
    {NULL, "/usr/local/cuda-*/lib64"},
    {NULL, "/opt/cuda/lib64"},
    {"VIRTUAL_ENV", PIP_DIRECTORY},
    {"CONDA_PREFIX", "/lib"},
    {"CONDA_PREFIX", PIP_DIRECTORY},
    {"HOME", "/.local" PIP_DIRECTORY},
    {"HOME", "/.pyenv/versions/*" PIP_DIRECTORY},
    {NULL, "/usr/local" PIP_DIRECTORY},
};

typedef struct Search {
    int architecture;
    Nvrtc *nvrtc;
    thimble_error rejected; // a line for each library that will not do
} Search;

// ---- One candidate ----

// Returns the name of a call that the library lacks, or NULL.
static const char *load_calls(Nvrtc *nvrtc, void *library) {
    const char *missing = NULL;
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are the parts of a type.
#define LOAD_CALL(Result, name, parameters)                                                        \
    nvrtc->name = (Result(*) parameters)library_function(library, #name);                          \
    missing = nvrtc->name ? missing : #name;
    // NOLINTEND(bugprone-macro-parentheses)
    NVRTC_CALLS(LOAD_CALL)
#undef LOAD_CALL
    return missing;
}

static bool check_architecture(Search *search) {
    const Nvrtc *nvrtc = search->nvrtc;
    int known[256];
    int count = 0;
    if (nvrtc->nvrtcGetNumSupportedArchs(&count) != NVRTC_OK || count > (int)COUNT_OF(known) ||
        nvrtc->nvrtcGetSupportedArchs(known) != NVRTC_OK) {
        count = 0;
    }
    for (int i = 0; i < count; i++) {
        if (known[i] == search->architecture) {
            return true;
        }
    }
    if (!strstr(search->rejected.message, nvrtc->path)) {
        error_append(&search->rejected, "\n  %s is NVRTC %d.%d, which knows", nvrtc->path,
                     nvrtc->version / 1000, nvrtc->version % 1000 / 10);
        for (int i = 0; i < count; i++) {
            error_append(&search->rejected, " sm_%d", known[i]);
        }
    }
    return false;
}

// NVRTC opens its built-in functions by bare name, which fails in a directory that the loader does
// not search unless they are loaded already. If they are absent, the first compilation says so.
static void preload_builtins(const Nvrtc *nvrtc) {
    const char *slash = strrchr(nvrtc->path, '/');
    if (slash) {
        char path[PATH_CAPACITY];
        snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - nvrtc->path),
                 nvrtc->path, nvrtc->version / 1000, nvrtc->version % 1000 / 10);
        library_open(path);
    }
}

// A library that will not do stays loaded too, because NVRTC leaks each time that it is unloaded.
static bool adopt_library(Search *search, void *library) {
    Nvrtc *nvrtc = search->nvrtc;
    nvrtc->path = library_path(library);
    const char *missing = load_calls(nvrtc, library);
    if (missing) {
        error_append(&search->rejected, "\n  %s is not NVRTC 11.2 or later: it has no %s",
                     nvrtc->path, missing);
        return false;
    }
    int major = 0;
    int minor = 0;
    nvrtc->nvrtcVersion(&major, &minor);
    nvrtc->version = 1000 * major + 10 * minor;
    if (!check_architecture(search)) {
        return false;
    }
    preload_builtins(nvrtc);
    return true;
}

static bool try_file(void *argument, const char *path) {
    Search *search = argument;
    void *library = library_open(path);
    if (!library) {
        error_append(&search->rejected, "\n  %s", library_error());
        return false;
    }
    return adopt_library(search, library);
}

// ---- The search ----

static bool try_loader(Search *search) {
    for (size_t i = 0; i < COUNT_OF(LIBRARY_NAMES); i++) {
        void *library = library_open(LIBRARY_NAMES[i]);
        if (library && adopt_library(search, library)) {
            return true;
        }
    }
    return false;
}

// `root` is taken literally, and `directory` as a pattern.
static bool try_directory(Search *search, const char *root, const char *directory) {
    char pattern[2 * PATH_CAPACITY];
    size_t length = 0;
    for (const char *next = root; *next && length < PATH_CAPACITY; next++) {
        if (strchr("*?[\\", *next)) {
            pattern[length++] = '\\';
        }
        pattern[length++] = *next;
    }
    for (size_t i = 0; i < COUNT_OF(LIBRARY_NAMES); i++) {
        snprintf(pattern + length, sizeof pattern - length, "%s/%s", directory, LIBRARY_NAMES[i]);
        if (find_path(pattern, try_file, search)) {
            return true;
        }
    }
    return false;
}

static bool try_place(Search *search, const Place *place) {
    if (!place->directory) {
        return try_loader(search);
    }
    if (!place->variable) {
        return try_directory(search, "", place->directory);
    }
    const char *root = getenv(place->variable);
    return root && *root && try_directory(search, root, place->directory);
}

static bool try_chosen(Search *search, const char *path) {
    if (try_directory(search, path, "")) {
        return true;
    }
    bool was_directory = search->rejected.message[0] != '\0';
    return !was_directory && try_file(search, path);
}

// NVRTC 12.9 knows the most architectures, and its code loads on more drivers than that of 13.
static const char *package_for(int architecture) {
    static const int KNOWN_TO_12[] = {50, 52, 53, 60, 61,  62,  70,  72,  75, 80,
                                      86, 87, 89, 90, 100, 101, 103, 120, 121};
    static const int KNOWN_ONLY_TO_13[] = {88, 110};
    for (size_t i = 0; i < COUNT_OF(KNOWN_TO_12); i++) {
        if (KNOWN_TO_12[i] == architecture) {
            return "nvidia-cuda-nvrtc-cu12";
        }
    }
    for (size_t i = 0; i < COUNT_OF(KNOWN_ONLY_TO_13); i++) {
        if (KNOWN_ONLY_TO_13[i] == architecture) {
            return "nvidia-cuda-nvrtc";
        }
    }
    return NULL;
}

static thimble_status fail_search(const Search *search, const char *chosen, thimble_error *error) {
    error_set(error, THIMBLE_ERROR_COMPILER,
              "building for sm_%d needs NVRTC, NVIDIA's run-time compiler, but ",
              search->architecture);
    if (chosen) {
        error_append(error, "THIMBLE_NVRTC (%s) names none that can do it. Correct or unset it",
                     chosen);
    } else {
        error_append(error, "none was found that can do it. Set THIMBLE_NVRTC to a libnvrtc.so");
    }
    const char *package = package_for(search->architecture);
    if (package) {
        error_append(error, ", or run `pip install %s`", package);
    } else {
        error_append(error,
                     ", check that sm_%d exists, or for a new GPU run "
                     "`pip install --upgrade nvidia-cuda-nvrtc`",
                     search->architecture);
    }
    error_append(error, "%s", search->rejected.message);
    return THIMBLE_ERROR_COMPILER;
}

thimble_status nvrtc_open(Nvrtc *nvrtc, int architecture, thimble_error *error) {
    Search search = {architecture, nvrtc};
    const char *chosen = getenv("THIMBLE_NVRTC");
    if (chosen && *chosen) {
        return try_chosen(&search, chosen) ? THIMBLE_OK : fail_search(&search, chosen, error);
    }
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        if (try_place(&search, &PLACES[i])) {
            return THIMBLE_OK;
        }
    }
    return fail_search(&search, NULL, error);
}
