/* Start-up, contexts, handles, and failing on request. */
#include "fake.h"

#include <stdio.h>
#include <unistd.h>

enum { NO_DEVICE = 100, MAX_DEPTH = 16 };

struct CUctx_st fake_gpus[FAKE_MAX_GPUS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *current_call;
static pid_t initialized_in;
static bool has_failed; /* After which a caller cannot be asked to keep every rule. */
static GHashTable *handles;

static _Thread_local rig_cu_context stack[MAX_DEPTH];
static _Thread_local size_t depth;

static uint64_t setting(const char *name, uint64_t fallback) {
    return getenv(name) ? g_ascii_strtoull(getenv(name), NULL, 10) : fallback;
}

static int gpu_count(void) {
    return (int)MIN(setting("FAKE_CUDA_GPUS", 2), FAKE_MAX_GPUS);
}

uint64_t fake_gpu_bytes(void) {
    return setting("FAKE_CUDA_BYTES", 16 * RIG_GIB);
}

void fake_violation(const char *rule) {
    fprintf(stderr, "fake libcuda: %s: %s\n", current_call, rule);
    abort();
}

static rig_cu_result planned_failure(const char *call) {
    static uint64_t matches;
    const char *plan = getenv("FAKE_CUDA_FAIL");
    if (!plan)
        return RIG_CU_SUCCESS;
    size_t length = strcspn(plan, ":");
    if (plan[0] != '*' && (length != strcspn(call, "_") || strncmp(plan, call, length) != 0))
        return RIG_CU_SUCCESS;
    g_auto(GStrv) fields = g_strsplit(plan, ":", -1);
    REQUIRE(g_strv_length(fields) == 4, "FAKE_CUDA_FAIL is CALL:FIRST:LAST:ERROR");
    matches++;
    if (matches < g_ascii_strtoull(fields[1], NULL, 10) ||
        matches > g_ascii_strtoull(fields[2], NULL, 10))
        return RIG_CU_SUCCESS;
    rig_cu_result error = (rig_cu_result)g_ascii_strtoull(fields[3], NULL, 10);
    has_failed |= error != RIG_CU_OUT_OF_MEMORY;
    return error;
}

rig_cu_result fake_enter(const char *call, fake_need need) {
    pthread_mutex_lock(&lock);
    current_call = call;
    REQUIRE(initialized_in || need == NEEDS_NOTHING, "cuInit comes first");
    REQUIRE(!initialized_in || initialized_in == getpid(), "CUDA does not survive a fork");
    REQUIRE(need != NEEDS_CONTEXT || (depth && stack[depth - 1]->users), "no context is current");
    return planned_failure(call);
}

void fake_leave(const rig_cu_result *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

rig_cu_context fake_current(void) {
    return stack[depth - 1];
}

rig_cu_context fake_gpu(int number) {
    REQUIRE(number >= 0 && number < gpu_count(), "there is no such device");
    return &fake_gpus[number];
}

void *fake_new_handle(rig_cu_context owner, const char *kind, size_t bytes) {
    void *handle = g_malloc0(bytes);
    g_hash_table_insert(handles, handle, (char *)kind);
    owner->objects++;
    return handle;
}

void fake_check_handle(const void *handle, const char *kind) {
    REQUIRE(g_strcmp0(g_hash_table_lookup(handles, handle), kind) == 0, "the handle is not valid");
}

void fake_free_handle(rig_cu_context owner, void *handle) {
    g_hash_table_remove(handles, handle);
    g_free(handle);
    owner->objects--;
}

rig_cu_result cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(flags == 0, "the flags must be 0");
    if (gpu_count() == 0)
        return NO_DEVICE;
    if (!initialized_in)
        handles = g_hash_table_new(NULL, NULL);
    initialized_in = getpid();
    for (int i = 0; i < FAKE_MAX_GPUS; i++)
        fake_gpus[i].gpu = fake_gpus[i].pool.gpu = i;
    return RIG_CU_SUCCESS;
}

rig_cu_result cuGetErrorString(rig_cu_result error, const char **text) {
    *text = error == RIG_CU_OUT_OF_MEMORY ? "out of memory"
            : error == NO_DEVICE          ? "no CUDA-capable device is detected"
                                          : "unknown error";
    return RIG_CU_SUCCESS;
}

rig_cu_result cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    *count = gpu_count();
    return RIG_CU_SUCCESS;
}

rig_cu_result cuDeviceGet(int *device, int number) {
    ENTER(NEEDS_INIT);
    *device = fake_gpu(number)->gpu;
    return RIG_CU_SUCCESS;
}

rig_cu_result cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    ENTER(NEEDS_INIT);
    fake_gpu(device);
    REQUIRE(attribute == RIG_CU_HAS_MAPPING, "this attribute is not faked");
    *value = 1;
    return RIG_CU_SUCCESS;
}

rig_cu_result cuDeviceCanAccessPeer(int *can, int device, int peer) {
    ENTER(NEEDS_INIT);
    *can = fake_gpu(device) != fake_gpu(peer);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuDevicePrimaryCtxRetain(rig_cu_context *context, int device) {
    ENTER(NEEDS_INIT);
    *context = fake_gpu(device);
    (*context)->users++;
    return RIG_CU_SUCCESS;
}

rig_cu_result cuDevicePrimaryCtxRelease_v2(int device) {
    ENTER(NEEDS_INIT);
    rig_cu_context context = fake_gpu(device);
    REQUIRE(context->users > 0, "the context is not retained");
    context->users--;
    REQUIRE(context->users || has_failed || (!context->objects && !context->used_bytes),
            "memory, streams or events were leaked");
    return RIG_CU_SUCCESS;
}

static void push(rig_cu_context context) {
    REQUIRE(context >= fake_gpus && context < fake_gpus + FAKE_MAX_GPUS && context->users,
            "the context is not valid");
    REQUIRE(depth < MAX_DEPTH, "contexts are pushed and never popped");
    stack[depth++] = context;
}

rig_cu_result cuCtxPushCurrent_v2(rig_cu_context context) {
    ENTER(NEEDS_INIT);
    push(context);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuCtxPopCurrent_v2(rig_cu_context *context) {
    ENTER(NEEDS_CONTEXT);
    *context = stack[--depth];
    return RIG_CU_SUCCESS;
}

rig_cu_result cuCtxSetCurrent(rig_cu_context context) {
    ENTER(NEEDS_INIT);
    depth -= depth > 0;
    if (context)
        push(context);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    fake_current()->synchronizations++;
    fake_trim_pool(&fake_current()->pool, fake_current()->pool.threshold_bytes);
    return RIG_CU_SUCCESS;
}
