// In a file of its own, so that a program with another entry point can link the rest.
#include "machine/host.h"

#include <signal.h>

int main(int count, char **arguments) {
    // A write past `ulimit -f` then fails like any other, and its partial file is removed.
    signal(SIGXFSZ, SIG_IGN);
    return program_main(count, arguments);
}
