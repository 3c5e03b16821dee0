// Another program, with a stream of bytes to it and back. It is started anew and not forked, so it
// has none of this one's threads, locks or signal handlers.
#ifndef THIMBLE_BUILDER_SUPPORT_PROCESS_H
#define THIMBLE_BUILDER_SUPPORT_PROCESS_H

#include "base/status.h"

#ifdef _WIN32
#define PROGRAM_SUFFIX ".exe"
#else
#define PROGRAM_SUFFIX ""
#endif

// Handles, or a process number and descriptors.
typedef struct Process {
    intptr_t id;
    intptr_t from;
    intptr_t to;
} Process;

typedef struct ProcessEnd {
    bool was_killed; // from outside, as when the system runs out of memory
    char cause[64];
} ProcessEnd;

// Such as /tmp, where another user may have put a program.
bool is_public_folder(const char *path);

// An interrupt does not reach it: it should end when its stream does.
bool process_start(Process *process, const char *path);
// Ends the stream, and waits.
ProcessEnd process_finish(Process *process);
// In a program that was started so.
Process process_parent(void);

// All of the bytes, or false if the other side has ended.
bool process_write(const Process *process, const void *bytes, size_t size);
bool process_read(const Process *process, void *bytes, size_t size);

#endif
