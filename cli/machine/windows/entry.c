// In a file of its own, so that a program with another entry point can link the rest.
#include "machine/host.h"

#include "base/windows/wide.h"

#include <stdio.h>
#include <stdlib.h>

int wmain(int count, wchar_t **wide_arguments) {
    static char **arguments; // they last as long as the process
    arguments = calloc((size_t)count + 1, sizeof *arguments);
    for (int i = 0; i < count; i++) {
        size_t capacity = 3 * wcslen(wide_arguments[i]) + 1;
        if (!arguments || !(arguments[i] = malloc(capacity)) ||
            !narrow(wide_arguments[i], arguments[i], capacity)) {
            fputs("error: the command line cannot be read\n", stderr);
            return EXIT_FAILURE;
        }
    }
    UINT code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    int status = program_main(count, arguments);
    fflush(NULL);
    SetConsoleOutputCP(code_page);
    return status;
}
