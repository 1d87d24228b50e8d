/* What the shims over C++ allocators share. */
#ifndef ALLOCRIG_SHIMS_SHIM_H
#define ALLOCRIG_SHIMS_SHIM_H

#include "options.h"

#include <allocrig/allocator.h>
#include <cstdio>
#include <cstring>
#include <cuda_runtime_api.h>
#include <exception>
#include <vector>

namespace shim {

inline rig_message last_failure;

/* No exception may cross into C. `Refusal` is the one that means out of memory. */
template <typename Refusal, typename Work>
rig_status guarded(Work work, rig_message *why = &last_failure) {
    try {
        work();
        return RIG_OK;
    } catch (const Refusal &) {
        return RIG_OUT_OF_MEMORY;
    } catch (const std::exception &error) {
        int line_length = static_cast<int>(std::strcspn(error.what(), "\n"));
        std::snprintf(why->text, sizeof why->text, "%.*s", line_length, error.what());
        return RIG_UNAVAILABLE;
    }
}

inline void explain(rig_allocator *, rig_message *why) {
    *why = last_failure;
}

/* Asks the target for each stream's handle only once, as that would count in the timings. */
class streams {
  public:
    explicit streams(rig_target *of) : target(of) {
    }

    cudaStream_t operator[](rig_stream stream) {
        if (stream == 0)
            return nullptr;
        if (stream >= handles.size())
            handles.resize(stream + size_t{1});
        if (!handles[stream])
            handles[stream] = static_cast<cudaStream_t>(target->native_stream(target, stream));
        return handles[stream];
    }

  private:
    rig_target *target;
    std::vector<cudaStream_t> handles;
};

} // namespace shim

#endif
