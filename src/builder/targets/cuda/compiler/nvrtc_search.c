#include "builder/targets/cuda/compiler/nvrtc_search.h"

#include "base/cuda_facts.h"
#include "base/system.h"

#include <string.h>

typedef struct LibraryName {
    const char *name;
    int oldest; // of the releases that have this name
    int newest;
} LibraryName;

typedef struct NvrtcPlace {
    const char *variable;  // holds the start of the directory; NULL if that is absolute
    const char *directory; // a pattern; NULL for wherever the system's loader looks
} NvrtcPlace;

// Names go from the newest to the oldest. Toolkits come before packages, because they usually match
// the driver. Pip's packages for CUDA 11 and 12 use nvidia/cuda_nvrtc, and later ones nvidia/cu13.
#ifdef _WIN32

static const LibraryName NAMES[] = {
    {"nvrtc64_130_0.dll", 13000, 13990}, {"nvrtc64_120_0.dll", 12000, 12990},
    {"nvrtc64_112_0.dll", 11020, 11990}, {"nvrtc64_111_0.dll", 11010, 11010},
    {"nvrtc64_110_0.dll", 11000, 11000}, {"nvrtc64_102_0.dll", 10020, 10020},
};

#define PIP_DIRECTORY "/Lib/site-packages/nvidia/cu*/bin"
#define TOOLKITS "/NVIDIA GPU Computing Toolkit/CUDA/v*"

static const NvrtcPlace PLACES[] = {
    {"CUDA_PATH", "/bin"},
    {"CUDA_PATH", "/bin/x64"},
    {NULL, NULL},
    {"ProgramFiles", TOOLKITS "/bin"},
    {"ProgramFiles", TOOLKITS "/bin/x64"},
    {"VIRTUAL_ENV", PIP_DIRECTORY},
    {"VIRTUAL_ENV", PIP_DIRECTORY "/x86_64"},
    {"CONDA_PREFIX", "/Library/bin"},
    {"CONDA_PREFIX", PIP_DIRECTORY},
};

#else

static const LibraryName NAMES[] = {
    {"libnvrtc.so.13", 13000, 13990},   {"libnvrtc.so.12", 12000, 12990},
    {"libnvrtc.so.11.2", 11020, 11990}, {"libnvrtc.so.11.1", 11010, 11010},
    {"libnvrtc.so.11.0", 11000, 11000}, {"libnvrtc.so.10.2", 10020, 10020},
};

#define PIP_DIRECTORY "/lib/python3*/*-packages/nvidia/cu*/lib"

static const NvrtcPlace PLACES[] = {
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

#endif

enum {
    ANY_NEWER = 999990
};

typedef struct NvrtcSearch {
    GpuChoice gpu;
    Nvrtc *nvrtc;
    Path chosen; // THIMBLE_NVRTC
    int oldest;  // of the versions that this round takes
    int newest;
    thimble_error rejected; // a line for each library that will not do
} NvrtcSearch;

// ---- One candidate ----

static void reject(NvrtcSearch *search, const char *reason) {
    if (!strstr(search->rejected.message, reason)) {
        error_append(&search->rejected, "\n  %s", reason);
    }
}

static int oldest_driver_for(const Nvrtc *nvrtc) {
    return nvrtc_makes_cubins(nvrtc) ? oldest_driver_for_cubins(nvrtc->version) : nvrtc->version;
}

// A library that will not do stays loaded too, because NVRTC leaks each time that it is unloaded.
static bool adopt_library(NvrtcSearch *search, void *library, const char *name) {
    Nvrtc *nvrtc = search->nvrtc;
    int driver = search->gpu.driver_version;
    thimble_error why;
    thimble_status status = nvrtc_load(nvrtc, library, name, &why);
    if (status == THIMBLE_OK && driver && oldest_driver_for(nvrtc) > driver) {
        status = FAIL(&why, THIMBLE_ERROR_COMPILER, "%s is NVRTC %s, too new for that driver",
                      nvrtc->path.text, version_text(nvrtc->version).text);
    }
    if (status == THIMBLE_OK &&
        (nvrtc->version < search->oldest || nvrtc->version > search->newest)) {
        return false;
    }
    if (status == THIMBLE_OK) {
        status = nvrtc_aim(nvrtc, search->gpu.architecture, &why);
    }
    if (status != THIMBLE_OK) {
        reject(search, why.message);
    }
    return status == THIMBLE_OK;
}

static bool try_file(void *argument, const char *path) {
    NvrtcSearch *search = argument;
    void *library = library_open(path);
    if (!library) {
        reject(search, library_error());
        return false;
    }
    return adopt_library(search, library, path);
}

// ---- One round, over all the places ----

static bool is_wanted(const NvrtcSearch *search, const LibraryName *name) {
    return name->oldest <= search->newest && name->newest >= search->oldest;
}

static bool try_loader(NvrtcSearch *search) {
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        void *library = is_wanted(search, &NAMES[i]) ? library_open(NAMES[i].name) : NULL;
        if (library && adopt_library(search, library, NAMES[i].name)) {
            return true;
        }
    }
    return false;
}

static bool try_directory(NvrtcSearch *search, const char *root, const char *directory) {
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        Path pattern = path_format("%s/%s", directory, NAMES[i].name);
        if (is_wanted(search, &NAMES[i]) && find_path(root, pattern.text, try_file, search)) {
            return true;
        }
    }
    return false;
}

static bool try_place(NvrtcSearch *search, const NvrtcPlace *place) {
    Path root = {""};
    if (!place->directory) {
        return try_loader(search);
    }
    return (!place->variable || read_variable(place->variable, root.text)) &&
           try_directory(search, root.text, place->directory);
}

void cut_to_library_folder(Path *file) {
    static const char DROP_IN[] = "/thimble-onnxruntime/";
    size_t length = (size_t)(path_base_name(file->text) - file->text);
    file->text[length] = '\0';
    if (length >= strlen(DROP_IN) && strcmp(file->text + length - strlen(DROP_IN), DROP_IN) == 0) {
        file->text[length - strlen(DROP_IN) + 1] = '\0';
    }
}

// The Python package keeps this library in site-packages/thimble/lib, and its program beside that.
static bool try_own_packages(NvrtcSearch *search) {
    Path own;
    if (!library_path_of((AnyFunction)nvrtc_find, own.text)) {
        return false;
    }
    cut_to_library_folder(&own);
    return try_directory(search, own.text, "/../../nvidia/cu*/lib");
}

static bool try_versions(NvrtcSearch *search, int oldest, int newest) {
    const char *chosen = search->chosen.text;
    search->oldest = oldest;
    search->newest = newest;
    if (*chosen) {
        return path_is_directory(chosen) ? try_directory(search, chosen, "")
                                         : try_file(search, chosen);
    }
    for (size_t i = 0; i < COUNT_OF(PLACES); i++) {
        if (try_place(search, &PLACES[i])) {
            return true;
        }
    }
    return try_own_packages(search);
}

// ---- The search ----

// Best is one whose PTX loads too, then one whose cubins do, and last one that makes no cubins.
static bool try_for_driver(NvrtcSearch *search, int driver) {
    bool has_cubins = driver >= NVRTC_WITH_CUBINS;
    // One that is newer than the driver is of use only for its cubins.
    int first_newer = has_cubins ? driver + 1 : NVRTC_WITH_CUBINS;
    int last_of_major = driver / 1000 * 1000 + 990;
    return (has_cubins && try_versions(search, NVRTC_WITH_CUBINS, driver)) ||
           (first_newer <= last_of_major && try_versions(search, first_newer, last_of_major)) ||
           try_versions(search, OLDEST_CUDA, has_cubins ? NVRTC_WITH_CUBINS - 1 : driver);
}

// NVRTC 12.9 knows the most architectures, and its code loads on more drivers than that of 13.
static const char *remedy_for(GpuChoice gpu) {
    static const int KNOWN_TO_12[] = {50, 52, 53, 60, 61,  62,  70,  72,  75, 80,
                                      86, 87, 89, 90, 100, 101, 103, 120, 121};
    if (gpu.driver_version && gpu.driver_version < 11000) {
        return "install CUDA 10.2's: `apt install cuda-nvrtc-10-2` on a Jetson, or elsewhere "
               "`conda install -c conda-forge cudatoolkit=10.2`";
    }
    if (gpu.driver_version && gpu.driver_version < 12000) {
        return "run `pip install nvidia-cuda-nvrtc-cu11`, or on a Jetson "
               "`apt install cuda-nvrtc-11-4`";
    }
    for (size_t i = 0; i < COUNT_OF(KNOWN_TO_12); i++) {
        if (KNOWN_TO_12[i] == gpu.architecture) {
            return "run `pip install nvidia-cuda-nvrtc-cu12`";
        }
    }
    return gpu.architecture == 88 || gpu.architecture == 110 ? "run `pip install nvidia-cuda-nvrtc`"
                                                             : NULL;
}

static thimble_status fail_search(const NvrtcSearch *search, thimble_error *error) {
    GpuChoice gpu = search->gpu;
    error_set(error, THIMBLE_ERROR_COMPILER, "building for sm_%d", gpu.architecture);
    if (gpu.driver_version) {
        error_append(error, " and a driver for CUDA %s", version_text(gpu.driver_version).text);
    }
    error_append(error, " needs NVRTC, NVIDIA's run-time compiler, but ");
    if (search->chosen.text[0]) {
        error_append(error, "THIMBLE_NVRTC (%s) names none that can do it. Correct or unset it",
                     search->chosen.text);
    } else {
        error_append(error, "none was found that can do it. Set THIMBLE_NVRTC to the library");
    }
    if (remedy_for(gpu)) {
        error_append(error, ", or %s", remedy_for(gpu));
    } else {
        error_append(error,
                     ", check that sm_%d exists, or for a new GPU run "
                     "`pip install -U nvidia-cuda-nvrtc`",
                     gpu.architecture);
    }
    error_append(error, "%s", search->rejected.message);
    return THIMBLE_ERROR_COMPILER;
}

thimble_status nvrtc_find(Nvrtc *nvrtc, GpuChoice gpu, thimble_error *error) {
    NvrtcSearch search = {gpu, nvrtc};
    read_variable("THIMBLE_NVRTC", search.chosen.text);
    int driver = gpu.driver_version ? gpu.driver_version : newest_driver_for_gpu(gpu.architecture);
    bool is_found = driver && try_for_driver(&search, driver);
    if (!driver && has_many_drivers(gpu.architecture)) {
        // Code from the oldest loads on them all.
        is_found =
            try_versions(&search, NVRTC_WITH_CUBINS, 11990) || try_versions(&search, 12000, 12990);
    }
    if (!is_found && !gpu.driver_version) {
        is_found = try_versions(&search, NVRTC_WITH_CUBINS, ANY_NEWER) ||
                   try_versions(&search, OLDEST_CUDA, NVRTC_WITH_CUBINS - 1);
    }
    return is_found ? THIMBLE_OK : fail_search(&search, error);
}
