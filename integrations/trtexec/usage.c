#include "usage.h"

#include "switches.h"

#include <stdio.h>

enum {
    HELP_COLUMN = 36
};

static void print_switches(void) {
    printf("\nOptions:\n");
    for (const Switch *flag = SWITCHES; flag->name; flag++) {
        int used = printf("  %s%s%s", flag->name, flag->value_name ? "=" : "",
                          flag->value_name ? flag->value_name : "");
        printf("  %*s%s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 0, "", flag->help);
    }
}

static void print_foreign_switches(const char *title, bool refused) {
    printf("\n%s:\n", title);
    for (const ForeignSwitches *group = FOREIGN_SWITCHES; group->names; group++) {
        if (group->is_refused == refused) {
            printf("  %s\n      %s\n", group->names, group->reason);
        }
    }
}

void print_usage(void) {
    printf("Usage: thimble-trtexec --onnx=FILE|--loadEngine=FILE [options]\n\n"
           "Builds and times a Thimble engine, with the flags and the output of trtexec.\n\n"
           "Examples:\n"
           "  thimble-trtexec --onnx=model.onnx --fp16 --saveEngine=model.engine\n"
           "  thimble-trtexec --loadEngine=model.engine --shapes=x:8x3x224x224\n");
    print_switches();
    print_foreign_switches("Accepted with a notice", false);
    print_foreign_switches("Refused", true);
}
