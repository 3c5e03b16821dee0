#include "builder/support/process.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

bool is_public_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && (facts.st_mode & S_ISVTX) && (facts.st_mode & S_IWOTH);
}

static bool spawn(pid_t *child, const char *path, int input) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    // Before glibc 2.24 it would otherwise fork, and run the program's handlers for that.
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_USEVFORK);
    char *arguments[] = {(char *)path, NULL};
    bool has_started = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) == 0 &&
                       posix_spawn(child, path, &actions, &attributes, arguments, environ) == 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return has_started;
}

// A socket, since writing to a pipe whose reader has died raises SIGPIPE.
bool process_start(Process *process, const char *path) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return false;
    }
    pid_t child = 0;
    bool has_started = spawn(&child, path, ends[1]);
    close(ends[1]);
    if (!has_started) {
        close(ends[0]);
    }
    *process = (Process){child, ends[0], ends[0]};
    return has_started;
}

ProcessEnd process_finish(Process *process) {
    // Closing is not enough, if the program has forked meanwhile.
    shutdown((int)process->to, SHUT_RDWR);
    close((int)process->to);
    int status = 0;
    pid_t waited = 0;
    do {
        waited = waitpid((pid_t)process->id, &status, 0);
    } while (waited < 0 && errno == EINTR);

    // A program that ignores SIGCHLD, or waits for every child, leaves no status.
    ProcessEnd end = {.cause = "its process ended"};
    if (waited > 0 && WIFSIGNALED(status)) {
        end.was_killed = WTERMSIG(status) == SIGKILL;
        snprintf(end.cause, sizeof end.cause, "%s", strsignal(WTERMSIG(status)));
    } else if (waited > 0) {
        snprintf(end.cause, sizeof end.cause, "exit status %d", WEXITSTATUS(status));
    }
    return end;
}

Process process_parent(void) {
    return (Process){getppid(), STDIN_FILENO, STDIN_FILENO};
}

bool process_write(const Process *process, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            send((int)process->to, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) {
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool process_read(const Process *process, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = recv((int)process->from, (char *)bytes + done, size - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR)) {
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}
