/* A hint for gcc, which otherwise loads a vector again for each instruction that uses it. That
 * doubles the cost of a load that straddles two cache lines. */
#ifndef TW_SIMD_PIN_H
#define TW_SIMD_PIN_H

#include "simd/simd.h"

/* `a`, held in a register. */
TW_INLINE vec v_pin(vec a) {
#if defined(__x86_64__)
    __asm__("" : "+v"(a));
#endif
    return a;
}

#endif
