// Sleeping, which each of posix/ and windows/ does in its own way.
#ifndef THIMBLE_TRTEXEC_PAUSE_H
#define THIMBLE_TRTEXEC_PAUSE_H

void pause_for(double milliseconds);

#endif
