/* NCCL, for one rank on its own. Every other rank is taken to hold what this one holds. */
#include "vgpu/data.h"
#include "vgpu/memory.h"
#include "vgpu/report.h"
#include "vgpu/streams.h"
#include "vgpu/unknown_calls.h"

#define COMMUNICATOR "communicator"
/* What a communicator keeps on the device. Not measured: it grows with the links between GPUs. */
#define BUFFER_BYTES (512 * RIG_MIB)
/* Larger results are weights and gradients, which no program reads. */
#define MAX_FOLLOWED_BYTES (16 * RIG_MIB)

enum { CUDA_FAILED = 1, INVALID_ARGUMENT = 4, NO_COLOR = -1 };
enum { SUM, PRODUCT, MAXIMUM, MINIMUM, AVERAGE, FIRST_OWN_OPERATION };
enum {
    INT8,
    UINT8,
    INT32,
    UINT32,
    INT64,
    UINT64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    BFLOAT16,
    FLOAT8,
    TYPES = 12
};

typedef struct {
    char bytes[128];
} unique_id;

typedef struct {
    vgpu_device *device;
    int ranks, rank;
} communicator;

static _Thread_local const char *last_failure = "";

static communicator *checked(communicator *group) {
    return vgpu_handle_check(group, COMMUNICATOR);
}

static int create(communicator **group, vgpu_device *device, int ranks, int rank) {
    if (!device || rank < 0 || rank >= ranks)
        return INVALID_ARGUMENT;
    vgpu_note_estimate("NCCL's own buffers are taken to be 512 MiB for each communicator, and "
                       "other ranks to be like this one");
    if (!vgpu_charge(device, BUFFER_BYTES)) {
        last_failure = "Cuda failure 2 'out of memory'";
        return CUDA_FAILED;
    }
    *group = vgpu_handle_new(COMMUNICATOR, sizeof **group);
    **group = (communicator){device, ranks, rank};
    vgpu_log("outside", device, (uint64_t)*group, BUFFER_BYTES);
    return VGPU_OK;
}

VGPU_CALL(ncclCommInitRank, communicator **group, int ranks, unique_id id, int rank) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    return create(group, vgpu_current(), ranks, rank);
}

VGPU_CALL(ncclCommInitRankScalable, communicator **group, int ranks, int rank) {
    return ncclCommInitRank(group, ranks, (unique_id){0}, rank);
}

VGPU_CALL(ncclCommInitAll, communicator **groups, int count, const int *numbers) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    int status = VGPU_OK;
    for (int i = 0; i < count && !status; i++)
        status = create(&groups[i], vgpu_device_at(numbers ? numbers[i] : i), count, i);
    return status;
}

/* Which other ranks choose the same colour cannot be known from here. */
VGPU_CALL(ncclCommSplit, communicator *whole, int color, int key, communicator **part) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    VGPU_REQUIRE(color == NO_COLOR, "one rank alone cannot split a communicator");
    *part = NULL;
    return VGPU_OK;
}

VGPU_CALL(ncclCommDestroy, communicator *group) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    if (!group)
        return VGPU_OK;
    vgpu_refund(checked(group)->device, BUFFER_BYTES);
    vgpu_log("outside_free", group->device, (uint64_t)group, 0);
    vgpu_handle_free(group, COMMUNICATOR);
    return VGPU_OK;
}

VGPU_CALL(ncclGetVersion, int *version) {
    int (*real)(int *) = vgpu_real_function("libnccl.so.2", __func__);
    return real ? real(version) : INVALID_ARGUMENT;
}

VGPU_EXPORT(const char *, ncclGetErrorString, int status) {
    return !status                 ? "no error"
           : status == CUDA_FAILED ? "unhandled cuda error"
                                   : "invalid argument";
}

VGPU_EXPORT(const char *, ncclGetLastError, void) {
    return last_failure;
}

static uint64_t bytes_of(size_t count, unsigned type) {
    static const unsigned widths[TYPES] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    VGPU_REQUIRE(type < TYPES, "there is no such type");
    return count * widths[type];
}

/* Writes `copies` of the same bytes, one after the other. */
static void repeat(uint64_t to, uint64_t from, uint64_t bytes, int copies) {
    if (bytes * (uint64_t)copies > MAX_FOLLOWED_BYTES && (to != from || copies > 1)) {
        vgpu_data_forget(to, bytes * (uint64_t)copies);
        return;
    }
    for (int i = 0; i < copies; i++)
        vgpu_data_copy(to + (uint64_t)i * bytes, bytes, from);
}

/* False for a type that C does not have. */
static bool multiply(void *values, size_t count, unsigned type, int factor) {
    for (size_t i = 0; i < count; i++) {
        if (type == INT8 || type == UINT8)
            ((uint8_t *)values)[i] *= (uint8_t)factor;
        else if (type == INT32 || type == UINT32)
            ((uint32_t *)values)[i] *= (uint32_t)factor;
        else if (type == INT64 || type == UINT64)
            ((uint64_t *)values)[i] *= (uint64_t)factor;
        else if (type == FLOAT32)
            ((float *)values)[i] *= (float)factor;
        else if (type == FLOAT64)
            ((double *)values)[i] *= factor;
        else
            return false;
    }
    return true;
}

static void reduce(uint64_t to, uint64_t from, size_t count, unsigned type, int operation,
                   int ranks) {
    uint64_t bytes = bytes_of(count, type);
    repeat(to, from, bytes, 1);
    if (ranks == 1 || (operation >= MAXIMUM && operation <= AVERAGE))
        return;
    unsigned state = vgpu_data_state(to, bytes);
    bool is_computed = false;
    if (operation == SUM && bytes && bytes <= MAX_FOLLOWED_BYTES && !(state & VGPU_HOLDS_NOTHING)) {
        void *values = vgpu_allocate(bytes);
        vgpu_data_load(to, bytes, values);
        is_computed = multiply(values, count, type, ranks);
        vgpu_data_store(to, bytes, values);
        free(values);
    }
    if (!is_computed || state != VGPU_HOLDS_KNOWN)
        vgpu_data_doubt(to, bytes);
}

/* Opens a collective. In a capture it does nothing now, and a graph's launch casts doubt on all. */
#define COLLECTIVE(group, stream)                                                                  \
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);                                                                \
    checked(group);                                                                                \
    if (!vgpu_queue(vgpu_stream_of(stream)))                                                       \
    return VGPU_OK

VGPU_CALL(ncclAllReduce, uint64_t from, uint64_t to, size_t count, unsigned type, int operation,
          communicator *group, vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    reduce(to, from, count, type, operation, group->ranks);
    return VGPU_OK;
}

VGPU_CALL(ncclReduce, uint64_t from, uint64_t to, size_t count, unsigned type, int operation,
          int root, communicator *group, vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    reduce(to, from, root == group->rank ? count : 0, type, operation, group->ranks);
    return VGPU_OK;
}

VGPU_CALL(ncclReduceScatter, uint64_t from, uint64_t to, size_t count, unsigned type, int operation,
          communicator *group, vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    reduce(to, from + (uint64_t)group->rank * bytes_of(count, type), count, type, operation,
           group->ranks);
    return VGPU_OK;
}

VGPU_CALL(ncclAllGather, uint64_t from, uint64_t to, size_t count, unsigned type,
          communicator *group, vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    repeat(to, from, bytes_of(count, type), group->ranks);
    return VGPU_OK;
}

VGPU_CALL(ncclGather, uint64_t from, uint64_t to, size_t count, unsigned type, int root,
          communicator *group, vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    repeat(to, from, bytes_of(count, type), root == group->rank ? group->ranks : 0);
    return VGPU_OK;
}

VGPU_CALL(ncclAlltoAll, uint64_t from, uint64_t to, size_t count, unsigned type,
          communicator *group, vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    uint64_t bytes = bytes_of(count, type);
    repeat(to, from + (uint64_t)group->rank * bytes, bytes, group->ranks);
    return VGPU_OK;
}

typedef struct broadcast {
    struct broadcast *next;
    uint64_t address, bytes;
} broadcast;

/* A group with a broadcast from each rank is a gather, so the others send what this one does. */
static _Thread_local struct {
    unsigned depth;
    broadcast sent, *received;
} open_group;

/* A rank that has put data of its own there, and not just cleared it, holds what the root does. */
static void receive(const broadcast *into) {
    if (into->bytes == open_group.sent.bytes)
        repeat(into->address, open_group.sent.address, into->bytes, 1);
    else if (into->bytes <= sizeof(uint64_t) ||
             vgpu_data_fill_byte(into->address, into->bytes) >= 0)
        vgpu_data_doubt(into->address, into->bytes);
}

VGPU_CALL(ncclGroupStart, void) {
    open_group.depth++;
    return VGPU_OK;
}

VGPU_CALL(ncclGroupEnd, void) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    VGPU_REQUIRE(open_group.depth, "no group is open");
    if (--open_group.depth)
        return VGPU_OK;
    for (broadcast *each; (each = open_group.received); free(each)) {
        receive(each);
        open_group.received = each->next;
    }
    open_group.sent.bytes = 0;
    return VGPU_OK;
}

VGPU_CALL(ncclBroadcast, uint64_t from, uint64_t to, size_t count, unsigned type, int root,
          communicator *group, vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    uint64_t bytes = bytes_of(count, type);
    ncclGroupStart();
    if (root == group->rank) {
        repeat(to, from, bytes, 1);
        open_group.sent = (broadcast){NULL, from, bytes};
    } else {
        broadcast *added = vgpu_allocate(sizeof *added);
        *added = (broadcast){open_group.received, to, bytes};
        open_group.received = added;
    }
    return ncclGroupEnd();
}

VGPU_CALL(ncclSend, uint64_t from, size_t count, unsigned type, int peer, communicator *group,
          vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    return VGPU_OK;
}

VGPU_CALL(ncclRecv, uint64_t to, size_t count, unsigned type, int peer, communicator *group,
          vgpu_stream *stream) {
    COLLECTIVE(group, stream);
    vgpu_data_doubt(to, bytes_of(count, type));
    return VGPU_OK;
}

VGPU_FORWARD(ncclBcast, ncclBroadcast(buffer, buffer, count, type, root, group, stream),
             uint64_t buffer, size_t count, unsigned type, int root, communicator *group,
             vgpu_stream *stream)
VGPU_FORWARD(ncclGetUniqueId, (*id = (unique_id){0}, 0), unique_id *id)
VGPU_FORWARD(ncclCommCount, (*ranks = checked(group)->ranks, 0), communicator *group, int *ranks)
VGPU_FORWARD(ncclCommUserRank, (*rank = checked(group)->rank, 0), communicator *group, int *rank)
VGPU_FORWARD(ncclCommCuDevice, (*gpu = checked(group)->device->number, 0), communicator *group,
             int *gpu)
VGPU_FORWARD(ncclCommGetAsyncError, (*status = 0, 0), communicator *group, int *status)
VGPU_FORWARD(ncclCommFinalize, (checked(group), 0), communicator *group)
VGPU_FORWARD(ncclCommRegister, (checked(group), *handle = buffer, 0), communicator *group,
             void *buffer, size_t bytes, void **handle)
VGPU_FORWARD(ncclCommDeregister, (checked(group), 0), communicator *group)
VGPU_FORWARD(ncclRedOpCreatePreMulSum, (*operation = FIRST_OWN_OPERATION, 0), int *operation)
VGPU_FORWARD(ncclRedOpDestroy, VGPU_OK, void)

/* These have one more parameter at the end, which only tunes the call. */
#define SAME_AS(original, name)                                                                    \
    __attribute__((visibility("default"), alias(#original))) __typeof__(original) name;
SAME_AS(ncclCommInitRank, ncclCommInitRankConfig)
SAME_AS(ncclAllReduce, ncclAllReduceConfig)
SAME_AS(ncclReduce, ncclReduceConfig)
SAME_AS(ncclReduceScatter, ncclReduceScatterConfig)
SAME_AS(ncclAllGather, ncclAllGatherConfig)
SAME_AS(ncclGather, ncclGatherConfig)
SAME_AS(ncclAlltoAll, ncclAlltoAllConfig)
SAME_AS(ncclBroadcast, ncclBroadcastConfig)
VGPU_FORWARD(ncclCommAbort, ncclCommDestroy(group), communicator *group)
