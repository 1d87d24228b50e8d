/* Streams and events. No work ever runs on them. */
#include "fake.h"

struct CUstream_st {
    rig_cu_context context;
    bool capturing;
};

struct CUevent_st {
    rig_cu_context context;
    bool recorded, ready;
    uint64_t synchronizations; /* Of its context, when it was recorded. */
};

void fake_check_stream(rig_cu_stream stream) {
    if (!stream)
        return;
    fake_check_handle(stream, "stream");
    REQUIRE(stream->context == fake_current(), "the stream belongs to another context");
}

static void check_recorded(rig_cu_event event) {
    fake_check_handle(event, "event");
    REQUIRE(event->recorded, "the event was never recorded");
}

rig_cu_result cuStreamCreate(rig_cu_stream *stream, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <= RIG_CU_NON_BLOCKING, "the flags are not valid");
    *stream = fake_new_handle(fake_current(), "stream", sizeof **stream);
    (*stream)->context = fake_current();
    return RIG_CU_SUCCESS;
}

rig_cu_result cuStreamDestroy_v2(rig_cu_stream stream) {
    ENTER(NEEDS_INIT);
    fake_check_handle(stream, "stream");
    fake_free_handle(stream->context, stream);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuStreamGetCtx(rig_cu_stream stream, rig_cu_context *context) {
    ENTER(stream ? NEEDS_INIT : NEEDS_CONTEXT);
    if (stream)
        fake_check_handle(stream, "stream");
    *context = stream ? stream->context : fake_current();
    return RIG_CU_SUCCESS;
}

rig_cu_result cuStreamWaitEvent(rig_cu_stream stream, rig_cu_event event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == 0, "the flags must be 0");
    fake_check_stream(stream);
    check_recorded(event);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuStreamIsCapturing(rig_cu_stream stream, unsigned *status) {
    ENTER(stream ? NEEDS_INIT : NEEDS_CONTEXT);
    if (stream)
        fake_check_handle(stream, "stream");
    *status = stream && stream->capturing;
    return RIG_CU_SUCCESS;
}

static void set_capturing(rig_cu_stream stream, bool capturing) {
    fake_check_handle(stream, "stream");
    REQUIRE(stream->capturing != capturing, "captures do not nest");
    stream->capturing = capturing;
}

rig_cu_result cuStreamBeginCapture_v2(rig_cu_stream stream, unsigned mode) {
    ENTER(NEEDS_INIT);
    (void)mode;
    set_capturing(stream, true);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuStreamEndCapture(rig_cu_stream stream, void **graph) {
    ENTER(NEEDS_INIT);
    set_capturing(stream, false);
    *graph = NULL;
    return RIG_CU_SUCCESS;
}

rig_cu_result cuEventCreate(rig_cu_event *event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <= RIG_CU_DISABLE_TIMING, "these flags are not faked");
    *event = fake_new_handle(fake_current(), "event", sizeof **event);
    (*event)->context = fake_current();
    return RIG_CU_SUCCESS;
}

rig_cu_result cuEventDestroy_v2(rig_cu_event event) {
    ENTER(NEEDS_INIT);
    fake_check_handle(event, "event");
    fake_free_handle(event->context, event);
    return RIG_CU_SUCCESS;
}

rig_cu_result cuEventRecord(rig_cu_event event, rig_cu_stream stream) {
    ENTER(NEEDS_CONTEXT);
    fake_check_handle(event, "event");
    fake_check_stream(stream);
    REQUIRE(event->context == fake_current(), "the event belongs to another context");
    *event = (struct CUevent_st){event->context, true, false, event->context->synchronizations};
    return RIG_CU_SUCCESS;
}

rig_cu_result cuEventQuery(rig_cu_event event) {
    ENTER(NEEDS_INIT);
    check_recorded(event);
    bool ready = event->ready || event->synchronizations != event->context->synchronizations;
    event->ready = true;
    return ready ? RIG_CU_SUCCESS : RIG_CU_NOT_READY;
}

rig_cu_result cuEventSynchronize(rig_cu_event event) {
    ENTER(NEEDS_INIT);
    check_recorded(event);
    event->ready = true;
    return RIG_CU_SUCCESS;
}
