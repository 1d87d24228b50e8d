/* A malloc that never uses memory twice, so its footprint is known: the sum of all requests. It
 * aborts when asked for 666 bytes. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

static _Alignas(4096) char heap[256 << 20];
static atomic_size_t used_bytes;

void *malloc(size_t bytes) { /* NOLINT(readability-inconsistent-declaration-parameter-name) */
    if (bytes == 666)
        abort();
    size_t start = atomic_fetch_add(&used_bytes, (bytes + 15) / 16 * 16);
    return start + bytes <= sizeof heap ? heap + start : NULL;
}

void free(void *address) { /* NOLINT(readability-inconsistent-declaration-parameter-name) */
    if (address && (uintptr_t)address - (uintptr_t)heap >= sizeof heap)
        abort();
}
