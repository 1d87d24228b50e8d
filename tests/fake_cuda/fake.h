/* A stand-in for libcuda.so.1, for tests alone. Put its folder in LD_LIBRARY_PATH.
 *
 * It is stricter than the real driver. A call that breaks a rule of the API ends the process with a
 * message, so that no test can overlook it, and so does anything still held when a context ends.
 * Device addresses cannot be dereferenced, and an event is not ready the first time it is asked.
 *
 *   FAKE_CUDA_GPUS=N     how many GPUs there are (2)
 *   FAKE_CUDA_BYTES=N    the size of each (16 GiB)
 *   FAKE_CUDA_FAIL=CALL:FIRST:LAST:ERROR
 *                        the calls of that name, or of any for *, fail with that CUresult from the
 *                        FIRST to the LAST, counting from 1 in each process */
#ifndef ALLOCRIG_TESTS_FAKE_CUDA_H
#define ALLOCRIG_TESTS_FAKE_CUDA_H

#include "native/cuda_api.h"

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))
#define DECLARE(name, suffix, ...) EXPORTED rig_cu_result cu##name##suffix(__VA_ARGS__);
RIG_CUDA_FUNCTIONS(DECLARE)

/* For tests that play the part of a program. */
EXPORTED rig_cu_result cuStreamBeginCapture_v2(rig_cu_stream stream, unsigned mode);
EXPORTED rig_cu_result cuStreamEndCapture(rig_cu_stream stream, void **graph);

#define FAKE_PAGE_BYTES (2 * RIG_MIB)
enum { FAKE_MAX_GPUS = 8 };

struct CUmemPoolHandle_st {
    int gpu;
    uint64_t used_bytes, reserved_bytes, threshold_bytes;
};

/* A GPU and its primary context. */
struct CUctx_st {
    int gpu;
    unsigned users;
    uint64_t used_bytes;
    uint64_t objects; /* Allocations, pages, streams and events. */
    uint64_t synchronizations;
    struct CUmemPoolHandle_st pool;
};

extern struct CUctx_st fake_gpus[FAKE_MAX_GPUS];

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } fake_need;

/* Takes the one lock. Returns the error that this call is to fail with, or 0. */
rig_cu_result fake_enter(const char *call, fake_need need);
void fake_leave(const rig_cu_result *unused);

/* Opens an entry point. */
#define ENTER(need)                                                                                \
    __attribute__((cleanup(fake_leave))) const rig_cu_result injected =                            \
        fake_enter(__func__, need);                                                                \
    if (injected)                                                                                  \
    return injected

_Noreturn void fake_violation(const char *rule);
#define REQUIRE(condition, rule) ((condition) ? (void)0 : fake_violation(rule))

rig_cu_context fake_current(void);
rig_cu_context fake_gpu(int number);
uint64_t fake_gpu_bytes(void);

/* Handles are checked against those that exist, by kind. */
void *fake_new_handle(rig_cu_context owner, const char *kind, size_t bytes);
void fake_check_handle(const void *handle, const char *kind);
void fake_free_handle(rig_cu_context owner, void *handle);

void fake_check_stream(rig_cu_stream stream);
/* Releases what the pool holds beyond its blocks and `keep_bytes`. */
void fake_trim_pool(rig_cu_pool pool, uint64_t keep_bytes);

#endif
