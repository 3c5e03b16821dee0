// What the stand-in compiler hands to the stand-in driver, in place of a cubin or of PTX.
//
// Both start with one line: the kind, the architecture and the size of a shared library for the
// host. The library follows, as it is in a cubin, and in PTX, which must be text, as two letters
// from 'a' to 'p' for each byte, low half first.
#ifndef THIMBLE_STANDIN_IMAGE_H
#define THIMBLE_STANDIN_IMAGE_H

#define CUBIN_PREFIX "stand-in cubin sm_"
#define PTX_PREFIX "// stand-in PTX sm_"

#endif
