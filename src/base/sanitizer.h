// Whether AddressSanitizer is compiled in. GCC and Clang each say so in their own way.
#ifndef THIMBLE_BASE_SANITIZER_H
#define THIMBLE_BASE_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define HAS_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define HAS_ADDRESS_SANITIZER 0
#endif

#endif
