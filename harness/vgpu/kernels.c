/* Modules, their variables, and kernels, which are queued and never run. */
#include "vgpu/copy.h"
#include "vgpu/memory.h"
#include "vgpu/operators.h"
#include "vgpu/streams.h"
#include "vgpu/unknown_calls.h"

#include <stdatomic.h>

enum { MAX_THREADS = 1024, USUAL_REGISTERS = 32, MAX_NESTED_LAUNCHES = 8 };

int vgpu_launch(vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    vgpu_queue(vgpu_stream_of(stream));
    vgpu_kernel_runs();
    return VGPU_OK;
}

/* Code is never looked at, so one handle serves for every module and every kernel. */
static int give_code(void **handle) {
    static char code;
    *handle = &code;
    return VGPU_OK;
}

/* What follows, up to the launches, is called from constructors, under the loader's lock. Another
 * thread may wait for that while it holds ours, so these must not take it. */

VGPU_EXPORT(void *, __cudaRegisterFatBinary, void) {
    vgpu_trap_unknown_calls();
    void *module = NULL;
    give_code(&module);
    return module;
}

VGPU_EXPORT(void, __cudaRegisterFatBinaryEnd, void) {
}

VGPU_EXPORT(void, __cudaUnregisterFatBinary, void) {
}

VGPU_EXPORT(void, __cudaRegisterFunction, void) {
}

VGPU_EXPORT(char, __cudaInitModule, void) {
    return true;
}

typedef struct variable {
    struct variable *next;
    const void *symbol;
    size_t bytes;
    uint64_t addresses[RIG_VGPU_MAX_GPUS]; /* Each is 0 until it is needed. */
} variable;

static variable *_Atomic variables;

VGPU_EXPORT(void, __cudaRegisterVar, void *module, const void *symbol, void *on_device,
            const char *name, int is_external, size_t bytes) {
    variable *added = vgpu_allocate(sizeof *added);
    *added = (variable){variables, symbol, bytes};
    while (!atomic_compare_exchange_weak(&variables, &added->next, added))
        continue;
}

VGPU_CALL(cudaGetSymbolAddress, uint64_t *address, const void *symbol) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    variable *found = variables;
    while (found && found->symbol != symbol)
        found = found->next;
    VGPU_REQUIRE(found, "this is not a variable on the device");
    uint64_t *own = &found->addresses[vgpu_current()->number];
    *address = *own = *own ? *own : vgpu_add_variable(found->bytes);
    return VGPU_OK;
}

static int copy_variable(const void *symbol, size_t offset, uint64_t other, size_t bytes,
                         bool to_it, vgpu_stream *stream) {
    uint64_t address = 0;
    int status = cudaGetSymbolAddress(&address, symbol);
    address += offset;
    return status ? status
                  : vgpu_copy(to_it ? address : other, to_it ? other : address, bytes,
                              VGPU_ANY_DIRECTION, stream);
}

VGPU_FORWARD(cudaMemcpyToSymbol, copy_variable(symbol, offset, from, bytes, true, NULL),
             const void *symbol, uint64_t from, size_t bytes, size_t offset)
VGPU_FORWARD(cudaMemcpyFromSymbol, copy_variable(symbol, offset, to, bytes, false, NULL),
             uint64_t to, const void *symbol, size_t bytes, size_t offset)
VGPU_FORWARD(cudaMemcpyToSymbolAsync, copy_variable(symbol, offset, from, bytes, true, stream),
             const void *symbol, uint64_t from, size_t bytes, size_t offset, int direction,
             vgpu_stream *stream)
VGPU_FORWARD(cudaMemcpyFromSymbolAsync, copy_variable(symbol, offset, to, bytes, false, stream),
             uint64_t to, const void *symbol, size_t bytes, size_t offset, int direction,
             vgpu_stream *stream)

/* kernel<<<...>>>(arguments) pushes its settings, works out its arguments and pops them. */
static _Thread_local vgpu_launch_settings pushed[MAX_NESTED_LAUNCHES];
static _Thread_local size_t pushed_count;

VGPU_CALL(__cudaPushCallConfiguration, vgpu_dimensions grid, vgpu_dimensions block,
          size_t shared_bytes, vgpu_stream *stream) {
    VGPU_REQUIRE(pushed_count < MAX_NESTED_LAUNCHES, "launches nest too deeply");
    pushed[pushed_count++] = (vgpu_launch_settings){grid, block, shared_bytes, stream};
    return VGPU_OK;
}

VGPU_CALL(__cudaPopCallConfiguration, vgpu_dimensions *grid, vgpu_dimensions *block,
          size_t *shared_bytes, vgpu_stream **stream) {
    VGPU_REQUIRE(pushed_count, "a kernel is called like a plain function");
    const vgpu_launch_settings *settings = &pushed[--pushed_count];
    *grid = settings->grid;
    *block = settings->block;
    *shared_bytes = settings->shared_bytes;
    *stream = settings->stream;
    return VGPU_OK;
}

#define RUNTIME_LAUNCH                                                                             \
    void *kernel, vgpu_dimensions grid, vgpu_dimensions block, void **arguments,                   \
        size_t shared_bytes, vgpu_stream *stream
#define DRIVER_LAUNCH                                                                              \
    void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,             \
        unsigned block_y, unsigned block_z, unsigned shared_bytes, vgpu_stream *stream

VGPU_FORWARD(__cudaLaunchKernel, vgpu_launch(stream), RUNTIME_LAUNCH)
VGPU_FORWARD(cudaLaunchKernel, vgpu_launch(stream), RUNTIME_LAUNCH)
VGPU_FORWARD(cudaLaunchCooperativeKernel, vgpu_launch(stream), RUNTIME_LAUNCH)
VGPU_FORWARD(cudaLaunchKernelExC, vgpu_launch(settings->stream),
             const vgpu_launch_settings *settings)
VGPU_FORWARD(cuLaunchKernel, vgpu_launch(stream), DRIVER_LAUNCH)
VGPU_FORWARD(cuLaunchCooperativeKernel, vgpu_launch(stream), DRIVER_LAUNCH)
VGPU_FORWARD(cuLaunchKernelEx, vgpu_launch(settings->stream), const vgpu_launch_settings *settings)

static int queue_host_function(vgpu_stream *stream) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    VGPU_REQUIRE(vgpu_queue(vgpu_stream_of(stream)),
                 "the virtual GPU's graphs cannot call the host");
    return VGPU_OK;
}

/* It is called at once: the work before it has nothing left to do. */
VGPU_CALL(cudaLaunchHostFunc, vgpu_stream *stream, void (*function)(void *), void *context) {
    int status = queue_host_function(stream);
    if (!status)
        function(context);
    return status;
}

VGPU_CALL(cudaStreamAddCallback, vgpu_stream *stream, void (*function)(vgpu_stream *, int, void *),
          void *context) {
    int status = queue_host_function(stream);
    if (!status)
        function(stream, VGPU_OK, context);
    return status;
}

/* Every kernel is described as a small one, built for this card. */
static vgpu_kernel_attributes kernel_attributes(void) {
    const rig_card *card = vgpu_machine()->card;
    int version = 10 * card->major + card->minor;
    return (vgpu_kernel_attributes){.max_threads = MAX_THREADS,
                                    .registers = USUAL_REGISTERS,
                                    .ptx_version = version,
                                    .binary_version = version,
                                    .max_dynamic_shared_bytes =
                                        card->shared_bytes_per_block_opt_in};
}

VGPU_CALL(cudaFuncGetAttributes, vgpu_kernel_attributes *attributes) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    *attributes = kernel_attributes();
    return VGPU_OK;
}

VGPU_CALL(cuFuncGetAttribute, int *value, unsigned attribute) {
    enum { REGISTERS_ATTRIBUTE = 4 };
    VGPU_ENTER(VGPU_NEEDS_INIT);
    vgpu_kernel_attributes all = kernel_attributes();
    /* In the order of CUfunction_attribute. */
    const int values[] = {all.max_threads,
                          0,
                          0,
                          0,
                          all.registers,
                          all.ptx_version,
                          all.binary_version,
                          0,
                          all.max_dynamic_shared_bytes};
    if (attribute == REGISTERS_ATTRIBUTE)
        vgpu_note_estimate("Triton's kernels are tuned by their registers and their speed, which "
                           "are made up, and tuning takes memory");
    *value = attribute < sizeof values / sizeof *values ? values[attribute] : 0;
    return VGPU_OK;
}

VGPU_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *blocks, void *kernel, int threads,
          size_t shared_bytes) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    const rig_card *card = vgpu_machine()->card;
    *blocks =
        MIN(card->blocks_per_multiprocessor, card->threads_per_multiprocessor / MAX(threads, 1));
    if (shared_bytes)
        *blocks = MIN(*blocks, (int)((size_t)card->shared_bytes_per_multiprocessor / shared_bytes));
    return VGPU_OK;
}

VGPU_CALL(cuOccupancyMaxActiveClusters, int *clusters) {
    VGPU_ENTER(VGPU_NEEDS_INIT);
    *clusters = vgpu_machine()->card->multiprocessors;
    return VGPU_OK;
}

VGPU_FORWARD(cudaOccupancyMaxActiveBlocksPerMultiprocessor,
             cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes),
             int *blocks, void *kernel, int threads, size_t shared_bytes)
VGPU_FORWARD(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
             cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes),
             int *blocks, void *kernel, int threads, size_t shared_bytes)

VGPU_FORWARD(__cudaGetKernel, give_code(kernel), void **kernel)
VGPU_FORWARD(cuModuleLoad, give_code(module), void **module)
VGPU_FORWARD(cuModuleLoadData, give_code(module), void **module)
VGPU_FORWARD(cuModuleLoadDataEx, give_code(module), void **module)
VGPU_FORWARD(cuModuleGetFunction, give_code(kernel), void **kernel)
VGPU_FORWARD(cudaLibraryLoadData, give_code(library), void **library)
VGPU_FORWARD(cudaLibraryGetKernel, give_code(kernel), void **kernel)

/* These change only how a kernel would run. */
VGPU_FORWARD(cuModuleUnload, VGPU_OK, void)
VGPU_FORWARD(cudaLibraryUnload, VGPU_OK, void)
VGPU_FORWARD(cuFuncSetAttribute, VGPU_OK, void)
VGPU_FORWARD(cuFuncSetCacheConfig, VGPU_OK, void)
VGPU_FORWARD(cudaFuncSetAttribute, VGPU_OK, void)
VGPU_FORWARD(cudaFuncSetCacheConfig, VGPU_OK, void)
VGPU_FORWARD(cudaKernelSetAttributeForDevice, VGPU_OK, void)
VGPU_FORWARD(cuTensorMapEncodeTiled, VGPU_OK, void)
VGPU_FORWARD(cuTensorMapEncodeIm2col, VGPU_OK, void)

/* PyTorch does not load without these. */
static int unknown(void) {
    vgpu_abort("the virtual GPU does not have this call");
}

VGPU_FORWARD(cuLinkCreate_v2, unknown(), void)
VGPU_FORWARD(cuLinkAddData_v2, unknown(), void)
VGPU_FORWARD(cuLinkComplete, unknown(), void)
