#ifndef THIMBLE_TRTEXEC_USAGE_H
#define THIMBLE_TRTEXEC_USAGE_H

// The text of --help.
void print_usage(void);

#endif
