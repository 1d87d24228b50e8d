// Turns failures into exceptions, which PyTorch raises as RuntimeError. No C frame is unwound.
#include "pluggable.h"

#include <stdexcept>

static void throw_if(const char *failure) {
    if (failure)
        throw std::runtime_error(failure);
}

void *allocrig_malloc(size_t bytes, int device, void *stream) {
    void *pointer = nullptr;
    throw_if(rig_pluggable_allocate(bytes, device, stream, &pointer));
    return pointer;
}

void allocrig_record_stream(void *pointer, void *stream) {
    throw_if(rig_pluggable_use_on_stream(pointer, stream));
}

void allocrig_begin_pool() {
    throw std::runtime_error("allocrig.use supports neither CUDA graphs nor memory pools: turn "
                             "them off, or keep PyTorch's own allocator");
}
