/* What the machine can do at best, for limits.py. */
#include <stddef.h>

typedef float vector __attribute__((vector_size(32), aligned(4)));
enum { CHAINS = 12, LANES = sizeof(vector) / sizeof(float) };

/* `count` multiply-adds on floats in registers, with enough independent chains to fill every unit. */
void multiply_add(float *data, size_t count) {
    vector sums[CHAINS], factor = *(vector *)data;
    for (int j = 0; j < CHAINS; j++) sums[j] = ((vector *)data)[j];
    for (size_t k = 0; k < count; k += CHAINS * LANES)
#pragma GCC unroll CHAINS
        for (int j = 0; j < CHAINS; j++) sums[j] = sums[j] * factor + factor;
    for (int j = 0; j < CHAINS; j++) ((vector *)data)[j] = sums[j];
}

/* Reads and writes back every float, `passes` times: the least that learning does to its state. */
void rewrite(float *data, size_t count, size_t passes) {
    for (size_t pass = 0; pass < passes; pass++) {
#pragma GCC unroll 4
        for (size_t k = 0; k < count / LANES; k++) ((vector *)data)[k] += 1;
        __asm__ volatile("" ::: "memory");
    }
}
