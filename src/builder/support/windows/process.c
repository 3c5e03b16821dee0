#include "builder/support/process.h"

#include "base/windows/wide.h"

#include <stdio.h>

// Each user has a temporary folder of their own.
bool is_public_folder(const char *path) {
    (void)path;
    return false;
}

// It inherits these two handles alone, or one child would hold another's pipes open.
static HANDLE spawn(const char *path, HANDLE pipes[2]) {
    union {
        max_align_t alignment;
        char bytes[256];
    } room;
    SIZE_T size = sizeof room;
    STARTUPINFOEXW startup = {.StartupInfo = {.cb = sizeof startup,
                                              .dwFlags = STARTF_USESTDHANDLES,
                                              .hStdInput = pipes[0],
                                              .hStdOutput = pipes[1]},
                              .lpAttributeList = (void *)room.bytes};
    if (!InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size)) {
        return NULL;
    }
    PROCESS_INFORMATION child = {0};
    if (SetHandleInformation(pipes[0], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
        SetHandleInformation(pipes[1], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) &&
        UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                  pipes, 2 * sizeof(HANDLE), NULL, NULL) &&
        CreateProcessW(widen(path).chars, NULL, NULL, NULL, TRUE,
                       EXTENDED_STARTUPINFO_PRESENT | DETACHED_PROCESS, NULL, NULL,
                       &startup.StartupInfo, &child)) {
        CloseHandle(child.hThread);
    }
    DeleteProcThreadAttributeList(startup.lpAttributeList);
    return child.hProcess;
}

static void close_both(HANDLE handles[2]) {
    for (int i = 0; i < 2; i++) {
        if (handles[i]) {
            CloseHandle(handles[i]);
        }
    }
}

bool process_start(Process *process, const char *path) {
    HANDLE ours[2] = {0}; // each pair has the end that is read first
    HANDLE theirs[2] = {0};
    bool has_pipes =
        CreatePipe(&ours[0], &theirs[1], NULL, 0) && CreatePipe(&theirs[0], &ours[1], NULL, 0);
    HANDLE child = has_pipes ? spawn(path, theirs) : NULL;
    close_both(theirs);
    if (!child) {
        close_both(ours);
    }
    *process = (Process){(intptr_t)child, (intptr_t)ours[0], (intptr_t)ours[1]};
    return child != NULL;
}

ProcessEnd process_finish(Process *process) {
    HANDLE child = (HANDLE)process->id;
    DWORD status = 0;
    close_both((HANDLE[]){(HANDLE)process->from, (HANDLE)process->to});
    WaitForSingleObject(child, INFINITE);
    GetExitCodeProcess(child, &status);
    CloseHandle(child);
    ProcessEnd end = {0};
    snprintf(end.cause, sizeof end.cause, "exit status %#lx", status);
    return end;
}

Process process_parent(void) {
    // The parent reports a crash, so no dialogue should wait for a click.
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    return (Process){.from = (intptr_t)GetStdHandle(STD_INPUT_HANDLE),
                     .to = (intptr_t)GetStdHandle(STD_OUTPUT_HANDLE)};
}

bool process_write(const Process *process, const void *bytes, size_t size) {
    DWORD count = 0;
    return size == 0 ||
           (size <= MAXDWORD && WriteFile((HANDLE)process->to, bytes, (DWORD)size, &count, NULL) &&
            count == size);
}

bool process_read(const Process *process, void *bytes, size_t size) {
    DWORD count = 0;
    for (size_t done = 0; done < size; done += count) {
        if (!ReadFile((HANDLE)process->from, (char *)bytes + done, (DWORD)(size - done), &count,
                      NULL)) {
            return false;
        }
    }
    return true;
}
