/* Start-up, contexts and peer access. */
#include "vgpu/context.h"

#include "vgpu/unknown_calls.h"

enum { MAX_DEPTH = 16, LIMITS = 16 };

static vgpu_device devices[RIG_VGPU_MAX_GPUS];
static int device_count;
static bool is_initialized, is_forked;
static unsigned held_by_runtime; /* A bit for each GPU. */

static _Thread_local vgpu_device *stack[MAX_DEPTH];
static _Thread_local size_t depth;

int vgpu_device_count(void) {
    return device_count;
}

vgpu_device *vgpu_device_at(int number) {
    return number >= 0 && number < device_count ? &devices[number] : NULL;
}

int vgpu_no_such_device(void) {
    VGPU_EXPECT(false, "there is no such device");
    return vgpu_error(VGPU_INVALID_DEVICE);
}

vgpu_device *vgpu_current(void) {
    return depth ? stack[depth - 1] : NULL;
}

/* As in the real driver, the list ends before its first entry that names no GPU. */
static void find_visible_devices(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    int installed = vgpu_machine()->installed_gpus;
    for (device_count = 0; device_count < installed; device_count++) {
        long place = device_count;
        if (list) {
            char *end = NULL;
            place = strtol(list, &end, 10);
            if (end == list || place < 0 || place >= installed)
                return;
            list = end + (*end == ',');
        }
        devices[device_count] = (vgpu_device){.number = device_count, .place = (int)place};
    }
}

static int initialize(void) {
    if (!is_initialized)
        find_visible_devices();
    is_initialized = device_count > 0;
    return is_initialized ? VGPU_OK : vgpu_error(VGPU_NO_DEVICE);
}

static void push(vgpu_device *device) {
    VGPU_REQUIRE(device >= devices && device < devices + device_count && device->users,
                 "the context is not valid");
    VGPU_REQUIRE(depth < MAX_DEPTH, "contexts are pushed and never popped");
    stack[depth++] = device;
}

static void set_current(vgpu_device *device) {
    depth -= depth > 0;
    if (device)
        push(device);
}

static void select_for_runtime(vgpu_device *device) {
    device->users += !(held_by_runtime >> device->number & 1);
    held_by_runtime |= 1U << device->number;
    set_current(device);
}

int vgpu_prepare(vgpu_need need, bool on_demand) {
    if (need == VGPU_NEEDS_NOTHING)
        return VGPU_OK;
    if (is_forked || !(is_initialized || on_demand)) {
        VGPU_EXPECT(false, is_forked ? "CUDA does not survive a fork" : "cuInit comes first");
        return vgpu_error(VGPU_NOT_INITIALIZED);
    }
    int status = initialize();
    if (status || need == VGPU_NEEDS_INIT || (depth && vgpu_current()->users))
        return status;
    if (!on_demand) {
        VGPU_EXPECT(false, "no context is current");
        return vgpu_error(VGPU_INVALID_CONTEXT);
    }
    select_for_runtime(depth ? vgpu_current() : devices);
    return VGPU_OK;
}

void vgpu_context_forked(void) {
    is_forked = is_initialized;
}

VGPU_CALL(cuInit, unsigned flags) {
    VGPU_ENTER(is_forked ? VGPU_NEEDS_INIT : VGPU_NEEDS_NOTHING);
    VGPU_REQUIRE(flags == 0, "the flags must be 0");
    return initialize();
}

VGPU_CALL(cuDriverGetVersion, int *version) {
    *version = VGPU_DRIVER_VERSION;
    return VGPU_OK;
}

VGPU_CALL(cudaDriverGetVersion, int *version) {
    return cuDriverGetVersion(version);
}

/* The real runtime is loaded but idle, and knows its version without a driver. */
VGPU_CALL(cudaRuntimeGetVersion, int *version) {
    int (*real)(int *) = vgpu_real_function("libcudart.so.13", __func__);
    if (!real)
        real = vgpu_real_function("libcudart.so.12", __func__);
    return real ? real(version) : cuDriverGetVersion(version);
}

VGPU_CALL(cuDeviceGetCount, int *count) {
    *count = 0;
    VGPU_ENTER(VGPU_NEEDS_INIT);
    *count = device_count;
    return VGPU_OK;
}

VGPU_CALL(cuDeviceGet, int *device, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    *device = number;
    return vgpu_device_at(number) ? VGPU_OK : vgpu_no_such_device();
}

VGPU_CALL(cuDevicePrimaryCtxRetain, vgpu_device **context, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    if (!(*context = vgpu_device_at(number)))
        return vgpu_no_such_device();
    (*context)->users++;
    return VGPU_OK;
}

VGPU_CALL(cuDevicePrimaryCtxRelease_v2, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    vgpu_device *device = vgpu_device_at(number);
    VGPU_REQUIRE(device && device->users, "the context is not retained");
    device->users--;
    VGPU_EXPECT(device->users || (!device->objects && !device->used_bytes),
                "memory, streams or events were leaked");
    return VGPU_OK;
}

VGPU_CALL(cuDevicePrimaryCtxGetState, int number, unsigned *flags, int *active) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    if (!vgpu_device_at(number))
        return vgpu_no_such_device();
    *flags = 0;
    *active = devices[number].users > 0;
    return VGPU_OK;
}

VGPU_CALL(cuCtxPushCurrent_v2, vgpu_device *context) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    push(context);
    return VGPU_OK;
}

VGPU_CALL(cuCtxPopCurrent_v2, vgpu_device **context) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    depth--;
    if (context)
        *context = stack[depth];
    return VGPU_OK;
}

VGPU_CALL(cuCtxSetCurrent, vgpu_device *context) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    set_current(context);
    return VGPU_OK;
}

VGPU_CALL(cuCtxGetCurrent, vgpu_device **context) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    *context = vgpu_current();
    return VGPU_OK;
}

VGPU_CALL(cuCtxGetDevice, int *number) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    *number = vgpu_current()->number;
    return VGPU_OK;
}

VGPU_CALL(cudaGetDevice, int *number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    *number = depth ? vgpu_current()->number : 0;
    return VGPU_OK;
}

VGPU_CALL(cudaSetDevice, int number) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    if (!vgpu_device_at(number))
        return vgpu_no_such_device();
    select_for_runtime(&devices[number]);
    return VGPU_OK;
}

static size_t limits[RIG_VGPU_MAX_GPUS][LIMITS];

VGPU_CALL(cuCtxGetLimit, size_t *value, unsigned limit) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    VGPU_REQUIRE(limit < LIMITS, "there is no such limit");
    *value = limits[vgpu_current()->number][limit];
    return VGPU_OK;
}

VGPU_CALL(cuCtxSetLimit, unsigned limit, size_t value) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    VGPU_REQUIRE(limit < LIMITS, "there is no such limit");
    limits[vgpu_current()->number][limit] = value;
    vgpu_note_estimate("the program sets a limit of the context, whose memory is not counted");
    return VGPU_OK;
}

bool vgpu_can_be_peers(const vgpu_device *a, const vgpu_device *b) {
    return a != b && vgpu_machine()->peer_access;
}

VGPU_CALL(cuDeviceCanAccessPeer, int *can, int number, int peer) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    if (!vgpu_device_at(number) || !vgpu_device_at(peer))
        return vgpu_no_such_device();
    *can = vgpu_can_be_peers(&devices[number], &devices[peer]);
    return VGPU_OK;
}

static int set_peer_access(int number, bool enabled) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    vgpu_device *device = vgpu_current();
    if (!vgpu_device_at(number))
        return vgpu_no_such_device();
    if (!vgpu_can_be_peers(device, &devices[number]))
        return vgpu_error(VGPU_NO_PEER_ACCESS);
    if ((device->peers >> number & 1) == enabled)
        return vgpu_error(enabled ? VGPU_PEER_ENABLED : VGPU_PEER_NOT_ENABLED);
    device->peers ^= 1U << number;
    return VGPU_OK;
}

static int use_context(void) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    return VGPU_OK;
}

VGPU_FORWARD(cuCtxEnablePeerAccess, set_peer_access(peer->number, true), vgpu_device *peer)
VGPU_FORWARD(cuCtxDisablePeerAccess, set_peer_access(peer->number, false), vgpu_device *peer)
VGPU_FORWARD(cudaDeviceEnablePeerAccess, set_peer_access(peer, true), int peer)
VGPU_FORWARD(cudaDeviceDisablePeerAccess, set_peer_access(peer, false), int peer)
VGPU_FORWARD(cudaDeviceCanAccessPeer, cuDeviceCanAccessPeer(can, number, peer), int *can,
             int number, int peer)
VGPU_FORWARD(cudaGetDeviceCount, cuDeviceGetCount(count), int *count)
VGPU_FORWARD(cudaDeviceGetLimit, cuCtxGetLimit(value, limit), size_t *value, unsigned limit)
VGPU_FORWARD(cudaDeviceSetLimit, cuCtxSetLimit(limit, value), unsigned limit, size_t value)

/* These steer scheduling, caches and profilers, and take no memory. */
VGPU_FORWARD(cudaSetDeviceFlags, use_context(), void)
VGPU_FORWARD(cudaDeviceSetCacheConfig, use_context(), void)
VGPU_FORWARD(cudaProfilerStart, use_context(), void)
VGPU_FORWARD(cudaProfilerStop, use_context(), void)
/* PyTorch asks for the driver's log, to add to its errors. There is none. */
VGPU_FORWARD(cuLogsRegisterCallback, VGPU_OK, void)
VGPU_FORWARD(cuLogsUnregisterCallback, VGPU_OK, void)
