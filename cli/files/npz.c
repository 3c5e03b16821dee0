// NumPy's .npz format: a zip archive of .npy files, which may be compressed.
#include "files/tensor_file.h"

#ifdef HAVE_MINIZIP

#include "base/text.h"

#include <minizip/unzip.h>
#include <string.h>

static thimble_status fail_damaged(const char *name, thimble_error *error) {
    return FAIL(error, THIMBLE_ERROR_FILE, "%s is damaged or cut short; copy or save it again",
                name);
}

static thimble_status read_member(const ByteStream *stream, void *buffer, size_t size,
                                  thimble_error *error) {
    const size_t most = 1 << 30;
    for (size_t done = 0; done < size;) {
        int count = unzReadCurrentFile((unzFile)stream->user, (char *)buffer + done,
                                       (unsigned)(size - done < most ? size - done : most));
        if (count <= 0) {
            return fail_damaged(stream->name, error);
        }
        done += (size_t)count;
    }
    return THIMBLE_OK;
}

// Goes to the array of the input's name, or to the only one if the file is for this input alone.
static thimble_status find_array(unzFile archive, const TensorRequest *request, Path *member,
                                 thimble_error *error) {
    const Path wanted = path_format("%s.npy", request->port->name);
    thimble_error names = {0};
    unz64_file_pos place;
    int count = 0;
    for (int step = unzGoToFirstFile(archive); step == UNZ_OK; step = unzGoToNextFile(archive)) {
        Path name = {""};
        unzGetCurrentFileInfo64(archive, NULL, name.text, sizeof name.text - 1, NULL, 0, NULL, 0);
        if (!has_extension(name.text, ".npy")) {
            continue;
        }
        *member = name;
        if (strcmp(name.text, wanted.text) == 0) {
            return THIMBLE_OK;
        }
        unzGetFilePos64(archive, &place);
        error_append(&names, "%s\"%.*s\"", count++ ? ", " : "",
                     (int)(strlen(name.text) - strlen(".npy")), name.text);
    }
    if (count == 0) {
        return FAIL(error, THIMBLE_ERROR_FILE,
                    "%s is a zip archive without NumPy arrays, as PyTorch's .pt files are; save "
                    "the inputs with numpy.savez",
                    request->path);
    }
    if (count > 1 || request->is_shared) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "%s has no array \"%s\"; save each under its input's name, as "
                    "numpy.savez(file, **inputs) does. It has %s",
                    request->path, request->port->name, names.message);
    }
    return unzGoToFilePos64(archive, &place) == UNZ_OK ? THIMBLE_OK
                                                       : fail_damaged(request->path, error);
}

static thimble_status read_array(unzFile archive, const TensorRequest *request, HostTensor *tensor,
                                 thimble_error *error) {
    Path member;
    TRY(find_array(archive, request, &member, error));
    const Path name = path_format("%.1000s in %.3000s", member.text, request->path);
    unz_file_info64 info;
    if (unzGetCurrentFileInfo64(archive, &info, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK ||
        unzOpenCurrentFile(archive) != UNZ_OK) {
        return fail_damaged(name.text, error);
    }
    ByteStream stream = {name.text, info.uncompressed_size, .read = read_member, .user = archive};
    TensorRequest named = *request;
    named.path = name.text;
    TRY(npy_read_stream(&stream, &named, tensor, error));
    // Closing compares the checksum.
    return unzCloseCurrentFile(archive) == UNZ_OK ? THIMBLE_OK : fail_damaged(name.text, error);
}

thimble_status npz_read(const TensorRequest *request, HostTensor *tensor, thimble_error *error) {
    unzFile archive = unzOpen64(request->path);
    if (!archive) {
        return fail_damaged(request->path, error);
    }
    thimble_status status = read_array(archive, request, tensor, error);
    unzClose(archive);
    return status;
}

bool npz_has_array(const char *path, const char *name) {
    const int case_sensitive = 1;
    unzFile archive = unzOpen64(path);
    if (!archive) {
        return true; // so that reading it says what is wrong
    }
    bool has = unzLocateFile(archive, path_format("%s.npy", name).text, case_sensitive) == UNZ_OK;
    unzClose(archive);
    return has;
}

#else

bool npz_has_array(const char *path, const char *name) {
    (void)path;
    (void)name;
    return true;
}

thimble_status npz_read(const TensorRequest *request, HostTensor *tensor, thimble_error *error) {
    (void)tensor;
    return FAIL(error, THIMBLE_ERROR_UNSUPPORTED,
                "%s is a zip archive, as .npz files are, and this thimble was built without the "
                "library for those; install libminizip-dev and build it again, or save each array "
                "with numpy.save",
                request->path);
}

#endif
