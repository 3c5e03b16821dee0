// CRC-32C, the checksum of an engine file's header and sections.
#ifndef THIMBLE_FORMAT_CHECKSUM_H
#define THIMBLE_FORMAT_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

// Extends the checksum of what came before, which is 0 at the start.
uint32_t checksum_extend(uint32_t checksum, const void *bytes, size_t size);
// The same without the processor's CRC instruction.
uint32_t checksum_extend_portably(uint32_t checksum, const void *bytes, size_t size);

#endif
