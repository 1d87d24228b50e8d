/* rmm-native: RMM's own pool, arena and binning resources, over cudaMalloc, as a plugin.
 *
 * Algorithm and worst case. Those that allocators/rmm/ models. This is what those are held against.
 *
 * Source. The headers of librmm 26.04, the last release that has these resources in its headers.
 * Later ones compile them into a library with a private copy of CUDA's runtime, which runs only on
 * NVIDIA's driver. */
#include "shim.h"

#include <memory>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/binning_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

/* These take the place of librmm.so's, which would call that private copy. */
rmm::cuda_device_id rmm::get_current_cuda_device() {
    int gpu = 0;
    RMM_CUDA_TRY(cudaGetDevice(&gpu));
    return cuda_device_id{gpu};
}

std::pair<size_t, size_t> rmm::available_device_memory() {
    std::pair<size_t, size_t> free_and_total;
    RMM_CUDA_TRY(cudaMemGetInfo(&free_and_total.first, &free_and_total.second));
    return free_and_total;
}

void rmm::cuda_stream_view::synchronize() const {
    RMM_CUDA_TRY(cudaStreamSynchronize(stream_));
}

void rmm::cuda_stream_view::synchronize_no_throw() const noexcept {
    cudaStreamSynchronize(stream_);
}

using resource = rmm::mr::device_memory_resource;

struct rig_allocator {
    shim::streams streams;
    const rig_value *values;
    uint64_t limit_bytes;
    rmm::mr::cuda_memory_resource driver;
    std::unique_ptr<resource> pool;
    std::unique_ptr<rmm::mr::binning_memory_resource<resource>> bins;
    uint64_t next_bin_bytes;
    resource *top; /* NULL until all of it is made. */
};

namespace {

template <typename Work> rig_status guarded(Work work, rig_message *why = &shim::last_failure) {
    return shim::guarded<rmm::out_of_memory>(work, why);
}

/* RMM would say so only at the first request. */
const char *fault_in(const rig_value *values) {
    const rig_value &initial = values[RIG_RMM_INITIAL];
    const rig_value &maximum = values[RIG_RMM_MAXIMUM];
    if (initial.number % 256 || maximum.number % 256)
        return "initial and maximum must be multiples of 256 bytes";
    return maximum.given && initial.number > maximum.number ? "initial must not be above maximum"
                                                            : nullptr;
}

rig_status check(const rig_value *values, rig_message *why) {
    if (const char *fault = fault_in(values)) {
        std::snprintf(why->text, sizeof why->text, "%s", fault);
        return RIG_INVALID;
    }
    return guarded([] { rmm::get_current_cuda_device(); }, why);
}

rig_status create(const rig_allocator_setup *setup, rig_allocator **self, rig_message *why) {
    auto start = [&] {
        RMM_CUDA_TRY(cudaSetDevice(setup->target->gpu));
        *self = new rig_allocator{shim::streams(setup->target), setup->values, setup->limit_bytes};
        (*self)->next_bin_bytes = setup->values[RIG_RMM_SMALLEST_BIN].number;
    };
    return guarded(start, why);
}

std::unique_ptr<resource> make_arena(rig_allocator *self) {
    const rig_value &size = self->values[RIG_RMM_SIZE];
    uint64_t bytes = size.given
                         ? size.number
                         : std::min(rmm::available_device_memory().first / 2, self->limit_bytes);
    if (bytes < rmm::mr::detail::arena::superblock::minimum_size)
        throw rmm::out_of_memory("there is no room for an arena");
    return std::make_unique<rmm::mr::arena_memory_resource<resource>>(&self->driver, bytes);
}

std::unique_ptr<resource> make_pool(rig_allocator *self) {
    const rig_value &maximum = self->values[RIG_RMM_MAXIMUM];
    return std::make_unique<rmm::mr::pool_memory_resource<resource>>(
        &self->driver, self->values[RIG_RMM_INITIAL].number,
        maximum.given ? std::optional<size_t>(maximum.number) : std::nullopt);
}

/* A resource takes memory as it is made. The first request does that, so that a refusal is the
 * result of a replay like any other. */
resource *make_resource(rig_allocator *self) {
    unsigned kind = self->values[RIG_RMM_RESOURCE].choice;
    if (!self->pool)
        self->pool = kind == RIG_RMM_ARENA ? make_arena(self) : make_pool(self);
    if (kind != RIG_RMM_BINNING)
        return self->pool.get();
    if (!self->bins)
        self->bins = std::make_unique<rmm::mr::binning_memory_resource<resource>>(self->pool.get());
    for (; self->next_bin_bytes <= self->values[RIG_RMM_LARGEST_BIN].number;
         self->next_bin_bytes *= 2)
        self->bins->add_bin(self->next_bin_bytes);
    return self->bins.get();
}

/* RMM does not say what it has granted. Its handle is the size that `free` must give back. */
rig_status allocate(rig_allocator *self, uint64_t bytes, const rig_origin *origin,
                    rig_block *block) {
    *block = {};
    if (bytes == 0)
        return RIG_OK;
    return guarded([&] {
        if (!self->top)
            self->top = make_resource(self);
        void *start =
            self->top->allocate(rmm::cuda_stream_view(self->streams[origin->stream]), bytes);
        *block = {reinterpret_cast<uintptr_t>(start), rig_round_up(bytes, 256),
                  reinterpret_cast<void *>(bytes)};
    });
}

void free_block(rig_allocator *self, const rig_block *block, const rig_origin *origin) {
    if (block->handle)
        self->top->deallocate(rmm::cuda_stream_view(self->streams[origin->stream]),
                              reinterpret_cast<void *>(block->address),
                              reinterpret_cast<size_t>(block->handle));
}

void destroy(rig_allocator *self) {
    delete self;
}

/* The program has the rest of the table. */
const rig_allocator_table table = {
    RIG_ALLOCATOR_HEADER, .create = create, .destroy = destroy,       .allocate = allocate,
    .free = free_block,   .check = check,   .explain = shim::explain,
};

} // namespace

RIG_EXPORT_ALLOCATOR(table)
