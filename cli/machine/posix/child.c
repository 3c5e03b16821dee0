#include "machine/child.h"

#include "output/log.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// In memory that both processes share.
typedef struct Reply {
    bool finished;
    thimble_status status;
    thimble_error error;
    Notes notes;
    uint8_t result[];
} Reply;

static thimble_status wait_for(const char *name, pid_t child, thimble_error *error) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
        return FAIL(error, THIMBLE_ERROR_MEMORY,
                    "%s was killed, most likely for lack of memory; free some and try again", name);
    }
    if (WIFSIGNALED(status)) {
        return FAIL(error, THIMBLE_ERROR_INTERNAL, "%s crashed (%s); please report this", name,
                    strsignal(WTERMSIG(status)));
    }
    if (WEXITSTATUS(status) != EXIT_SUCCESS) {
        return FAIL(error, THIMBLE_ERROR_INTERNAL, "%s ended with status %d; please report this",
                    name, WEXITSTATUS(status));
    }
    return THIMBLE_OK;
}

static thimble_status take_reply(const char *name, const Reply *reply, void *result,
                                 size_t result_size, thimble_error *error) {
    if (!reply->finished) {
        return FAIL(error, THIMBLE_ERROR_INTERNAL, "%s ended early; please report this", name);
    }
    memcpy(result, reply->result, result_size);
    *log_notes() = reply->notes;
    *error = reply->error;
    return reply->status;
}

thimble_status call_in_child(const char *name, ChildWork work, const void *argument, void *result,
                             size_t result_size, thimble_error *error) {
    size_t reply_size = sizeof(Reply) + result_size;
    Reply *reply =
        mmap(NULL, reply_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (reply == MAP_FAILED) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "cannot start %s: %s", name, strerror(errno));
    }
    fflush(NULL); // or the child would print what is buffered a second time
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        reply->status = work(argument, result, &reply->error);
        memcpy(reply->result, result, result_size);
        reply->notes = *log_notes();
        reply->finished = true;
        exit(EXIT_SUCCESS);
    }
    thimble_status status =
        child < 0 ? FAIL(error, THIMBLE_ERROR_MEMORY, "cannot start %s: %s", name, strerror(errno))
                  : wait_for(name, child, error);
    if (status == THIMBLE_OK) {
        status = take_reply(name, reply, result, result_size, error);
    }
    munmap(reply, reply_size);
    return status;
}

// ---- Handing over a file ----

typedef struct ChildStart {
    ChildWork work;
    const void *argument;
    int *descriptor;
    int sockets[2];
} ChildStart;

// The descriptor waits in the socket, even after its sender has ended.
static thimble_status pass_descriptor(const ChildStart *opening, bool sends, thimble_error *error) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec byte = {&(char){0}, 1};
    struct msghdr message = {.msg_iov = &byte,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), opening->descriptor, sizeof(int));
    ssize_t count = sends ? sendmsg(opening->sockets[0], &message, 0)
                          : recvmsg(opening->sockets[1], &message, MSG_CMSG_CLOEXEC);
    if (count != 1 || message.msg_flags & MSG_CTRUNC) {
        return FAIL(error, THIMBLE_ERROR_FILE, "cannot take a file from another process: %s",
                    strerror(count < 0 ? errno : EMFILE));
    }
    memcpy(opening->descriptor, CMSG_DATA(header), sizeof(int));
    return THIMBLE_OK;
}

static thimble_status work_and_send(const void *argument, void *result, thimble_error *error) {
    const ChildStart *opening = argument;
    TRY(opening->work(opening->argument, result, error));
    return pass_descriptor(opening, true, error);
}

thimble_status open_in_child(const char *name, ChildWork work, const void *argument, void *result,
                             size_t result_size, int *descriptor, thimble_error *error) {
    ChildStart opening = {work, argument, descriptor};
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, opening.sockets) != 0) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "cannot start %s: %s", name, strerror(errno));
    }
    thimble_status status =
        call_in_child(name, work_and_send, &opening, result, result_size, error);
    if (status == THIMBLE_OK) {
        status = pass_descriptor(&opening, false, error);
    }
    if (status != THIMBLE_OK) {
        *descriptor = -1; // the child's number is not ours to close
    }
    close(opening.sockets[0]);
    close(opening.sockets[1]);
    return status;
}
