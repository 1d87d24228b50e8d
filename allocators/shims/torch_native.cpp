/* torch-native: PyTorch's own CUDA caching allocator, as a plugin over libc10_cuda.
 * build.py compiles it against any release from 2.1 on, and sets RELEASE to 100 * major + minor.
 *
 * Algorithm and worst case. Those that allocators/torch/ models. This is what that model is held
 * against.
 *
 * Source. c10/cuda/CUDACachingAllocator.h. The allocator is one for the whole library, and keeps
 * its settings and the device's size for good. */
#include "shim.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#if __has_include(<c10/cuda/CUDAAllocatorConfig.h>)
#include <c10/cuda/CUDAAllocatorConfig.h>
#endif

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
    shim::streams streams;
    c10::DeviceIndex gpu;
    bool measured;
    uint64_t large_page_bytes;
    int64_t earlier_retries;
    std::map<uint32_t, c10::cuda::MempoolId_t> pools; /* Those that are not yet retired. */
};

namespace {

template <typename Work> rig_status guarded(Work work, rig_message *why = &shim::last_failure) {
    return shim::guarded<c10::OutOfMemoryError>(work, why);
}

void configure(const rig_value *values) {
    if (*values[RIG_TORCH_CONF].text)
        caching::setAllocatorSettings(values[RIG_TORCH_CONF].text);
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

double number_in(const rig_value *values, const std::string &key, double fallback) {
    std::string conf = values[RIG_TORCH_CONF].text;
    size_t place = conf.rfind(key);
    return place == std::string::npos ? fallback
                                      : std::stod(conf.substr(conf.find(':', place) + 1));
}

/* PyTorch takes a share, and rounds its product down. That replaces the share of its settings. */
void apply_limit(const rig_allocator *torch, const rig_allocator_setup *setup) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free_bytes, &total_bytes));
    auto total = static_cast<double>(total_bytes);
    auto limit = static_cast<double>(setup->limit_bytes);
    double share = limit / total;
    if (share * total < limit)
        share = std::nextafter(share, 1);
    double set_share = number_in(setup->values, "per_process_memory_fraction", 1);
    caching::setMemoryFraction(std::min(share, set_share), torch->gpu);
}

rig_status create(const rig_allocator_setup *setup, rig_allocator **torch, rig_message *why) {
    auto start = [&] {
        auto gpu = static_cast<c10::DeviceIndex>(setup->target->gpu);
        c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
        configure(setup->values);
        caching::init(c10::cuda::device_count_ensure_non_zero());
#ifdef HAS_PEER_CACHE
        c10::cuda::detail::init_p2p_access_cache(c10::cuda::device_count());
#endif
        std::unique_ptr<rig_allocator> made(new rig_allocator{
            shim::streams(setup->target), gpu, setup->measured,
            RIG_MIB * static_cast<uint64_t>(number_in(setup->values, "large_segment_size_mb", 20)),
            caching::getDeviceStats(gpu).num_alloc_retries});
        enter(made.get());
        if (setup->limit_bytes != RIG_UNLIMITED)
            apply_limit(made.get(), setup);
        *torch = made.release();
    };
    return guarded(start, why);
}

/* Routes this scope's requests to a private pool. Only the first use keeps its hold on the pool. */
class pool_scope {
  public:
    pool_scope(rig_allocator *torch, uint32_t pool, cudaStream_t on) : gpu(torch->gpu), stream(on) {
        /* A retired pool cannot be used again, so no number is given twice. */
        static unsigned long long pools_made;
        auto [entry, is_new] = torch->pools.try_emplace(pool, pools_made + 1, 0);
        pools_made += is_new;
        id = entry->second;
        first = is_new;
#if RELEASE >= 203
        caching::beginAllocateToPool(gpu, id, [](cudaStream_t) { return true; });
#else
        caching::beginAllocateStreamToPool(gpu, stream, id);
#endif
    }
    ~pool_scope() {
#if RELEASE >= 203
        caching::endAllocateToPool(gpu, id);
#else
        caching::endAllocateStreamToPool(gpu, stream);
#endif
        if (!first)
            caching::releasePool(gpu, id);
    }

  private:
    c10::DeviceIndex gpu;
    [[maybe_unused]] cudaStream_t stream;
    c10::cuda::MempoolId_t id;
    bool first;
};

uint64_t allocated_bytes(const rig_allocator *torch) {
    return static_cast<uint64_t>(caching::getDeviceStats(torch->gpu).allocated_bytes[0].current);
}

/* The stream of each request that the default pool refused, and whether it was a large one. */
std::vector<std::pair<cudaStream_t, bool>> refusals;

/* Only PyTorch's totals say what it has granted, and reading them would slow a timed request. */
rig_status allocate(rig_allocator *torch, uint64_t bytes, const rig_origin *origin,
                    rig_block *block) {
    rig_status status = guarded([&] {
        enter(torch);
        cudaStream_t stream = torch->streams[origin->stream];
        std::optional<pool_scope> scope;
        if (origin->pool)
            scope.emplace(torch, origin->pool, stream);
        uint64_t before = torch->measured ? allocated_bytes(torch) : 0;
        void *start = caching::raw_alloc_with_stream(bytes, stream);
        uint64_t granted =
            torch->measured ? allocated_bytes(torch) - before : rig_round_up(bytes, 512);
        *block = {reinterpret_cast<uintptr_t>(start), granted, start};
    });
    if (status == RIG_OUT_OF_MEMORY && !origin->pool)
        guarded([&] { refusals.emplace_back(torch->streams[origin->stream], bytes > RIG_MIB); });
    return status;
}

rig_status use_on_stream(rig_allocator *torch, const rig_block *block, rig_stream stream) {
    return guarded([&] {
        auto user = stream ? c10::cuda::getStreamFromExternal(torch->streams[stream], torch->gpu)
                           : c10::cuda::getDefaultCUDAStream(torch->gpu);
        /* PyTorch heeds only a pointer with its own deleter. With no context, that never runs. */
        c10::DataPtr pointer(block->handle, nullptr, caching::get()->raw_deleter(),
                             c10::Device(c10::DeviceType::CUDA, torch->gpu));
        caching::recordStream(pointer, user);
    });
}

void free_block(rig_allocator *, const rig_block *block, const rig_origin *) {
    guarded([&] { caching::raw_delete(block->handle); });
}

void flush(rig_allocator *) {
    guarded([] { caching::emptyCache(); });
}

void retire_pool(rig_allocator *torch, uint32_t pool) {
    if (auto entry = torch->pools.extract(pool))
        guarded([&] { caching::releasePool(torch->gpu, entry.mapped()); });
}

void destroy(rig_allocator *torch) {
    while (!torch->pools.empty())
        retire_pool(torch, torch->pools.begin()->first);
    flush(torch);
    delete torch;
}

uint64_t reserved_bytes(rig_allocator *torch) {
    int64_t bytes = 0;
    guarded([&] { bytes = caching::getDeviceStats(torch->gpu).reserved_bytes[0].current; });
    return static_cast<uint64_t>(bytes);
}

void measure(rig_allocator *torch, rig_allocator_figures *figures) {
    guarded([&] {
        int64_t retries = caching::getDeviceStats(torch->gpu).num_alloc_retries;
        figures->retries = static_cast<uint64_t>(retries - torch->earlier_retries);
    });
}

/* A flush returns whole segments, or whole pages of one that expands, but none of a live pool. */
template <typename Segment>
uint64_t stranded_bytes(const rig_allocator *torch, const Segment &segment, uint64_t offset,
                        uint64_t bytes) {
    for (const auto &pool : torch->pools) {
        if (pool.second == segment.owner_private_pool_id)
            return bytes;
    }
    if (!segment.is_expandable)
        return segment.blocks.size() > 1 ? bytes : 0;
    uint64_t page_bytes = segment.is_large ? torch->large_page_bytes : 2 * RIG_MIB;
    uint64_t first = rig_round_up(offset, page_bytes);
    uint64_t last = (offset + bytes) / page_bytes * page_bytes;
    return bytes - (last > first ? last - first : 0);
}

void walk(rig_allocator *torch, rig_span_visitor *visit, void *context) {
    guarded([&] {
        for (const auto &segment : caching::snapshot().segments) {
            auto start = static_cast<uint64_t>(segment.address);
            rig_span span = {RIG_SPAN_SEGMENT, start, static_cast<uint64_t>(segment.total_size)};
            visit(context, &span);
            uint64_t offset = 0;
            for (const auto &block : segment.blocks) {
                span = {block.allocated ? RIG_SPAN_USED : RIG_SPAN_PENDING, start + offset,
                        static_cast<uint64_t>(block.size)};
                if (!block.active) {
                    span.kind = RIG_SPAN_FREE;
                    span.stranded_bytes = stranded_bytes(torch, segment, offset, span.bytes);
                }
                visit(context, &span);
                offset += span.bytes;
            }
        }
    });
}

/* The program has the rest of the table. */
const rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER,
    .create = create,
    .destroy = destroy,
    .allocate = allocate,
    .free = free_block,
    .check = check,
    .use_on_stream = use_on_stream,
    .flush = flush,
    .retire_pool = retire_pool,
    .measure = measure,
    .walk = walk,
    .reserved_bytes = reserved_bytes,
    .explain = shim::explain,
};

} // namespace

RIG_EXPORT_ALLOCATOR(table)

/* A refusal can leave an expandable segment with no page, which no flush releases until it has had
 * one. The next replay must not inherit it, so the program calls this, on a scratch device. */
RIG_PLUGIN_LINKAGE void rig_shim_reset() {
    for (const auto &refusal : std::exchange(refusals, {})) {
        guarded([&] {
            size_t bytes = refusal.second ? 2 * RIG_MIB : 1;
            caching::raw_delete(caching::raw_alloc_with_stream(bytes, refusal.first));
            caching::emptyCache();
        });
    }
}
