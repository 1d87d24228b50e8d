#include "stress/order.h"

#include "stress/guard.h"

/* Never changed once it is made, so that a fence can share its stream's. */
typedef struct rig_clock {
    size_t count;
    uint64_t times[];
} rig_clock;

typedef struct {
    rig_stream stream;
    uint64_t time;
    rig_clock *before; /* What its stream had been made to wait for. May be NULL. */
} fence;

static void release_clock(rig_clock *clock) {
    if (clock)
        g_rc_box_release(clock);
}

static void free_fence(void *data) {
    release_clock(((fence *)data)->before);
    g_free(data);
}

void rig_order_init(rig_order *order) {
    *order = (rig_order){.fences = g_hash_table_new_full(NULL, NULL, NULL, free_fence)};
}

void rig_order_clear(rig_order *order) {
    for (size_t i = 0; i < order->streams.count; i++)
        release_clock(order->streams.items[i]);
    rig_array_clear(&order->streams);
    rig_array_clear(&order->host);
    g_hash_table_unref(order->fences);
}

static rig_clock *clock_of(const rig_order *order, rig_stream stream) {
    return stream < order->streams.count ? order->streams.items[stream] : NULL;
}

static size_t streams_known_to(const fence *mark) {
    return MAX((size_t)mark->stream + 1, mark->before ? mark->before->count : 0);
}

static void learn(uint64_t *times, const fence *mark) {
    for (size_t i = 0; mark->before && i < mark->before->count; i++)
        times[i] = MAX(times[i], mark->before->times[i]);
    times[mark->stream] = MAX(times[mark->stream], mark->time);
}

static void record(rig_order *order, const rig_call *call) {
    rig_clock *before = clock_of(order, call->stream);
    fence *mark = rig_guard_new(sizeof *mark);
    *mark = (fence){call->stream, ++order->now, before ? g_rc_box_acquire(before) : NULL};
    g_hash_table_insert(order->fences, GSIZE_TO_POINTER(call->serial), mark);
    order->uses_fences = true;
}

static void pass(rig_order *order, const fence *mark) {
    rig_guard_need(rig_array_pad(&order->host, streams_known_to(mark)));
    learn(order->host.items, mark);
}

static void join(rig_order *order, const fence *mark, rig_stream stream) {
    rig_clock *old = clock_of(order, stream);
    size_t count = MAX(streams_known_to(mark), old ? old->count : 0);
    rig_clock *clock = g_rc_box_alloc0(sizeof *clock + count * sizeof *clock->times);
    clock->count = count;
    if (old)
        memcpy(clock->times, old->times, old->count * sizeof *old->times);
    learn(clock->times, mark);
    release_clock(old);
    rig_guard_need(rig_array_pad(&order->streams, (size_t)stream + 1));
    order->streams.items[stream] = clock;
}

static const fence *fence_of(const rig_order *order, const rig_call *call) {
    const fence *mark = g_hash_table_lookup(order->fences, GSIZE_TO_POINTER(call->serial));
    if (!mark)
        rig_found(RIG_FOUND_MISUSE, "it used a fence that it had destroyed");
    return mark;
}

void rig_order_see(rig_order *order, const rig_call *call) {
    switch (call->kind) {
    case RIG_CALL_RELEASE:
    case RIG_CALL_SYNCHRONIZE:
        order->synchronized = ++order->now;
        break;
    case RIG_CALL_RECORD_FENCE:
        record(order, call);
        break;
    case RIG_CALL_QUERY_FENCE:
    case RIG_CALL_WAIT_FENCE:
        if (call->passed)
            pass(order, fence_of(order, call));
        break;
    case RIG_CALL_JOIN_FENCE:
        join(order, fence_of(order, call), call->stream);
        break;
    case RIG_CALL_DESTROY_FENCE:
        fence_of(order, call);
        g_hash_table_remove(order->fences, GSIZE_TO_POINTER(call->serial));
        break;
    default:
        break;
    }
}

bool rig_order_follows(const rig_order *order, rig_stream observer, rig_stream stream,
                       uint64_t time) {
    if (observer == stream || order->synchronized > time ||
        (stream < order->host.count && order->host.items[stream] > time))
        return true;
    const rig_clock *clock = clock_of(order, observer);
    return clock && stream < clock->count && clock->times[stream] > time;
}
