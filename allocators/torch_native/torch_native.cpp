/* torch-native: PyTorch's own CUDA caching allocator, as a plugin over libc10_cuda.
 *
 * Algorithm and worst case. Those that allocators/torch/ models. This is what that model is held
 * against on a GPU.
 *
 * Source. c10/cuda/CUDACachingAllocator.h. The allocator is one for the whole process.
 *
 * No kernel runs in a replay, so the events of recordStream would pass at once. The table therefore
 * has no `use_on_stream`, and the harness holds a late free back until its recorded completion. */
#include <allocrig/allocator.h>
#include <c10/cuda/CUDAAllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cstdio>
#include <cstring>
#include <memory>
#include <set>
#include <string>

/* Releases that have this header need its cache filled before a segment can expand. */
#if __has_include(<c10/cuda/PeerToPeerAccess.h>)
#include <c10/cuda/PeerToPeerAccess.h>
#define HAS_PEER_CACHE
#endif

/* libc10_cuda exports this for libtorch_cuda, which is not loaded here, and has no header for it.
 */
namespace c10::cuda::_internal {
C10_CUDA_API void setHasPrimaryContext(bool (*answer)(DeviceIndex));
}

namespace caching = c10::cuda::CUDACachingAllocator;

struct rig_allocator {
    rig_target *target;
    c10::DeviceIndex gpu;
    std::set<uint32_t> pools; /* The private pools that are not yet retired. */
};

namespace {

/* Each goes to PyTorch as it was typed. */
const rig_option options[] = {
    {"expandable_segments", RIG_OPTION_TEXT, nullptr, "as in PYTORCH_CUDA_ALLOC_CONF"},
    {"max_split_size_mb", RIG_OPTION_TEXT, nullptr, "likewise"},
    {"max_non_split_rounding_mb", RIG_OPTION_TEXT, nullptr, "likewise"},
    {"large_segment_size_mb", RIG_OPTION_TEXT, nullptr, "likewise"},
    {"roundup_power2_divisions", RIG_OPTION_TEXT, nullptr, "likewise"},
    {"garbage_collection_threshold", RIG_OPTION_TEXT, nullptr, "likewise"},
    {},
};

rig_message last_failure;

/* No exception may cross into C. */
template <typename Work> rig_status guarded(Work work, rig_message *why = &last_failure) {
    try {
        work();
        return RIG_OK;
    } catch (const c10::OutOfMemoryError &) {
        return RIG_OUT_OF_MEMORY;
    } catch (const std::exception &error) {
        int line_length = static_cast<int>(std::strcspn(error.what(), "\n"));
        std::snprintf(why->text, sizeof why->text, "%.*s", line_length, error.what());
        return RIG_UNAVAILABLE;
    }
}

void explain(rig_allocator *, rig_message *why) {
    *why = last_failure;
}

void configure(const rig_value *values) {
    std::string conf;
    for (size_t i = 0; options[i].name; i++) {
        if (values[i].given)
            conf.append(conf.empty() ? "" : ",")
                .append(options[i].name)
                .append(":")
                .append(values[i].text);
    }
    if (!conf.empty())
        caching::setAllocatorSettings(conf);
}

rig_status check(const rig_value *values, rig_message *why) {
    if (guarded([&] { configure(values); }, why) != RIG_OK)
        return RIG_INVALID;
    return guarded([] { c10::cuda::device_count_ensure_non_zero(); }, why);
}

/* PyTorch allocates on the calling thread's current device. */
void enter(const rig_allocator *torch) {
    thread_local c10::DeviceIndex entered = -1;
    if (entered != torch->gpu)
        c10::cuda::set_device(entered = torch->gpu);
}

rig_status create(const rig_allocator_setup *setup, rig_allocator **torch, rig_message *why) {
    auto start = [&] {
        auto made = std::make_unique<rig_allocator>();
        made->target = setup->target;
        made->gpu = static_cast<c10::DeviceIndex>(setup->target->gpu);
        c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
        configure(setup->values);
        caching::init(c10::cuda::device_count_ensure_non_zero());
#ifdef HAS_PEER_CACHE
        c10::cuda::detail::init_p2p_access_cache(c10::cuda::device_count());
#endif
        enter(made.get());
        if (setup->limit_bytes < setup->target->device_bytes)
            caching::setMemoryFraction(static_cast<double>(setup->limit_bytes) /
                                           static_cast<double>(setup->target->device_bytes),
                                       made->gpu);
        *torch = made.release();
    };
    return guarded(start, why);
}

cudaStream_t stream_of(const rig_allocator *torch, rig_stream stream) {
    return stream ? static_cast<cudaStream_t>(torch->target->native_stream(torch->target, stream))
                  : nullptr;
}

/* Routes this scope's requests to a private pool. Only the first use keeps its hold on the pool. */
class pool_scope {
  public:
    pool_scope(rig_allocator *torch, uint32_t pool)
        : gpu(torch->gpu), id(0, pool), first(torch->pools.insert(pool).second) {
        caching::beginAllocateToPool(gpu, id, [](cudaStream_t) { return true; });
    }
    ~pool_scope() {
        caching::endAllocateToPool(gpu, id);
        if (!first)
            caching::releasePool(gpu, id);
    }

  private:
    c10::DeviceIndex gpu;
    c10::cuda::MempoolId_t id;
    bool first;
};

/* PyTorch does not say what it has granted, short of a lookup that would slow every request. */
rig_status allocate(rig_allocator *torch, uint64_t bytes, const rig_origin *origin,
                    rig_block *block) {
    return guarded([&] {
        enter(torch);
        auto scope = origin->pool ? std::make_unique<pool_scope>(torch, origin->pool) : nullptr;
        void *start = caching::raw_alloc_with_stream(bytes, stream_of(torch, origin->stream));
        *block = {reinterpret_cast<uintptr_t>(start), rig_round_up(bytes, 512), start};
    });
}

void free_block(rig_allocator *, const rig_block *block, const rig_origin *) {
    guarded([&] { caching::raw_delete(block->handle); });
}

void flush(rig_allocator *) {
    guarded([] { caching::emptyCache(); });
}

void retire_pool(rig_allocator *torch, uint32_t pool) {
    if (torch->pools.erase(pool))
        guarded([&] { caching::releasePool(torch->gpu, {0, pool}); });
}

void destroy(rig_allocator *torch) {
    while (!torch->pools.empty())
        retire_pool(torch, *torch->pools.begin());
    flush(torch);
    delete torch;
}

uint64_t reserved_bytes(rig_allocator *torch) {
    int64_t bytes = 0;
    guarded([&] { bytes = caching::getDeviceStats(torch->gpu).reserved_bytes[0].current; });
    return static_cast<uint64_t>(bytes);
}

const rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER,
    .name = "torch-native",
    .summary = "PyTorch's own CUDA caching allocator, from libc10_cuda",
    .kind = RIG_KIND_NATIVE,
    .flags = RIG_APPLIES_LIMIT,
    .alignment_bytes = 512,
    .only_target = "cuda",
    .options = options,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .flush = flush,
    .retire_pool = retire_pool,
    .reserved_bytes = reserved_bytes,
    .explain = explain,
};

} // namespace

RIG_EXPORT_ALLOCATOR(table)
