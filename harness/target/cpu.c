/* cpu: this machine's own memory.
 *
 * A region is a private mapping. A page is a piece of one memory file, so that it can be mapped at
 * several addresses and keep its bytes. Best fit breaks ties by address, so each region and range
 * goes where `sim` would put it if the kernel has room there: a policy then reserves the same bytes
 * on both targets, and from one run to the next. */
#include "base/text.h"
#include "target/driver.h"
#include "target/host_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define WRITABLE (PROT_READ | PROT_WRITE)

enum { TOUCH, SKIP_CHURN };

static const rig_option options[] = {
    [TOUCH] = {"touch", RIG_OPTION_FLAG, "true",
               "write to every page of each block, as programs do"},
    [SKIP_CHURN] = {"skip_churn", RIG_OPTION_FLAG, "true",
                    "count, rather than write, pages that go back to the kernel at their free"},
    {0},
};

struct rig_driver_state {
    rig_driver_state *sim;
    GHashTable *displaced; /* From a real address to sim's, where the two differ. */
    bool touch, skip_churn;
    uint64_t page_bytes, kernel_page_bytes;
    uint64_t most_resident_bytes;
    int statm;
    int page_file;
    uint64_t page_file_bytes; /* Offsets are never used again: the file is sparse. */
};

/* The kernel's lack of memory, or of mappings, is a refusal. */
static rig_status system_status(bool succeeded, const char *what, rig_message *why) {
    if (succeeded)
        return RIG_OK;
    g_snprintf(why->text, sizeof why->text, "%s: %s", what, g_strerror(errno));
    return errno == ENOMEM ? RIG_OUT_OF_MEMORY : RIG_UNAVAILABLE;
}

static rig_status probe_cpu(rig_driver_state *cpu, rig_probe *probe, rig_message *why) {
    enum { RESIDENT = 1, SHARED = 2, DATA = 5, FIELDS };
    char text[160] = "";
    struct stat file = {0};
    if (pread(cpu->statm, text, sizeof text - 1, 0) < 0 ||
        (cpu->page_file_bytes && fstat(cpu->page_file, &file) != 0))
        return system_status(false, "/proc/self/statm", why);
    uint64_t bytes[FIELDS];
    char *next = text;
    for (size_t i = 0; i < FIELDS; i++)
        bytes[i] = g_ascii_strtoull(next, &next, 10) * cpu->kernel_page_bytes;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);

    /* The file's own count has a page that is mapped twice only once. */
    probe->used_bytes = bytes[RESIDENT] - bytes[SHARED] + (uint64_t)file.st_blocks * 512;
    probe->mapped_bytes = cpu->touch ? 0 : bytes[DATA];
    probe->page_faults = (uint64_t)(usage.ru_minflt + usage.ru_majflt);
    probe->spare_bytes =
        cpu->most_resident_bytes - MIN(probe->used_bytes, cpu->most_resident_bytes);
    probe->skips_churn = cpu->skip_churn;
    return RIG_OK;
}

static void close_cpu(rig_driver_state *cpu) {
    close(cpu->statm);
    close(cpu->page_file);
    g_hash_table_unref(cpu->displaced);
    rig_sim_driver.close(cpu->sim);
    g_free(cpu);
}

static bool check_fit(const rig_device_setup *setup, uint64_t room_bytes, GError **error) {
    uint64_t needed_bytes =
        MIN(setup->trace->summary.needed_bytes, MIN(setup->limit_bytes, setup->capacity_bytes));
    return needed_bytes <= room_bytes ||
           rig_bad_environment(error,
                               "%s needs %s, and this machine can spare %s. "
                               "-t sim replays it without using memory",
                               setup->trace->label, rig_size_text(needed_bytes).text,
                               rig_size_text(room_bytes).text);
}

static rig_driver_state *open_cpu(const rig_device_setup *setup, rig_target *target,
                                  GError **error) {
    bool touch = setup->spec->settings.values[TOUCH].flag;
    uint64_t room_bytes = rig_available_host_bytes() / 10 * 9;
    if (touch && setup->trace && !check_fit(setup, room_bytes, error))
        return NULL;
    rig_driver_state *cpu = g_new0(rig_driver_state, 1);
    cpu->sim = rig_sim_driver.open(setup, target, error);
    cpu->displaced = g_hash_table_new(NULL, NULL);
    cpu->touch = touch;
    cpu->skip_churn =
        touch && setup->spec->settings.values[SKIP_CHURN].flag && rig_can_touch_on_credit();
    cpu->page_bytes = target->page_bytes;
    cpu->kernel_page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    cpu->statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    cpu->page_file = memfd_create("allocrig pages", MFD_CLOEXEC);

    rig_message why;
    rig_probe start = {0};
    rig_status status = system_status(cpu->statm >= 0 && cpu->page_file >= 0, "open", &why);
    if (!rig_check_status(status == RIG_OK ? probe_cpu(cpu, &start, &why) : status, "cpu", &why,
                          error)) {
        close_cpu(cpu);
        return NULL;
    }
    cpu->most_resident_bytes = start.used_bytes + room_bytes;
    return cpu;
}

/* Maps at `wish` if that is free, and else at any multiple of `alignment_bytes`. Returns 0 if the
 * kernel refuses. */
static uint64_t map_span(uint64_t wish, uint64_t bytes, uint64_t alignment_bytes, int protection) {
    char *start = mmap((void *)wish, bytes, protection, PRIVATE, -1, 0);
    if (start == MAP_FAILED)
        return 0;
    if ((uintptr_t)start % alignment_bytes == 0)
        return (uintptr_t)start;
    munmap(start, bytes);
    start = mmap(NULL, bytes + alignment_bytes, protection, PRIVATE, -1, 0);
    if (start == MAP_FAILED)
        return 0;
    uint64_t slack_bytes = -(uintptr_t)start % alignment_bytes;
    munmap(start, slack_bytes);
    munmap(start + slack_bytes + bytes, alignment_bytes - slack_bytes);
    return (uintptr_t)start + slack_bytes;
}

static rig_status take_span(rig_driver_state *cpu, rig_call *call, rig_message *why) {
    bool region = call->kind == RIG_CALL_ACQUIRE;
    rig_call wish = *call;
    wish.bytes = rig_round_up(call->bytes, cpu->kernel_page_bytes);
    rig_status status = rig_sim_driver.call(cpu->sim, &wish, why);
    if (status != RIG_OK)
        return status;
    call->address = region ? map_span(wish.address, wish.bytes, cpu->kernel_page_bytes, WRITABLE)
                           : map_span(wish.address, wish.bytes, cpu->page_bytes, PROT_NONE);
    status = system_status(call->address, "mmap", why);
    if (status != RIG_OK) {
        wish.kind = region ? RIG_CALL_RELEASE : RIG_CALL_DROP_RANGE;
        rig_sim_driver.call(cpu->sim, &wish, why);
    } else if (call->address != wish.address) {
        g_hash_table_insert(cpu->displaced, (void *)call->address, (void *)wish.address);
    }
    return status;
}

/* sim goes first: it refuses an address that it never gave out, which must not be unmapped. */
static rig_status return_span(rig_driver_state *cpu, const rig_call *call, rig_message *why) {
    rig_call wish = *call;
    wish.bytes = rig_round_up(call->bytes, cpu->kernel_page_bytes);
    void *wished = NULL;
    if (g_hash_table_steal_extended(cpu->displaced, (void *)call->address, NULL, &wished))
        wish.address = (uintptr_t)wished;
    rig_status status = rig_sim_driver.call(cpu->sim, &wish, why);
    if (status != RIG_OK)
        return status;
    return system_status(munmap((void *)call->address, call->bytes) == 0, "munmap", why);
}

static rig_status call_on_page(rig_driver_state *cpu, rig_call *call, rig_message *why) {
    void *address = (void *)call->address;
    switch (call->kind) {
    case RIG_CALL_CREATE_PAGE:
        call->handle = cpu->page_file_bytes;
        cpu->page_file_bytes += call->bytes;
        return system_status(ftruncate(cpu->page_file, (off_t)cpu->page_file_bytes) == 0,
                             "ftruncate", why);
    case RIG_CALL_DESTROY_PAGE:
        return system_status(fallocate(cpu->page_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                       (off_t)call->handle, (off_t)call->bytes) == 0,
                             "fallocate", why);
    case RIG_CALL_MAP:
        address = mmap(address, call->bytes, WRITABLE, MAP_SHARED | MAP_FIXED, cpu->page_file,
                       (off_t)call->handle);
        return system_status(address != MAP_FAILED, "mmap", why);
    default:
        address = mmap(address, call->bytes, PROT_NONE, PRIVATE | MAP_FIXED, -1, 0);
        return system_status(address != MAP_FAILED, "mmap", why);
    }
}

static rig_status call_cpu(rig_driver_state *cpu, rig_call *call, rig_message *why) {
    switch (call->kind) {
    case RIG_CALL_ACQUIRE:
    case RIG_CALL_RESERVE_RANGE:
        return take_span(cpu, call, why);
    case RIG_CALL_RELEASE:
    case RIG_CALL_DROP_RANGE:
        return return_span(cpu, call, why);
    case RIG_CALL_CREATE_PAGE:
    case RIG_CALL_DESTROY_PAGE:
    case RIG_CALL_MAP:
    case RIG_CALL_UNMAP:
        /* sim follows the recording's mappings too, to know when its addresses stop applying. */
        rig_sim_driver.call(cpu->sim, call, why);
        return call_on_page(cpu, call, why);
    case RIG_CALL_WRITE:
        memcpy((void *)call->address, (const void *)call->handle, call->bytes);
        return RIG_OK;
    case RIG_CALL_READ:
        memcpy((void *)call->handle, (const void *)call->address, call->bytes);
        return RIG_OK;
    default:
        return RIG_OK;
    }
}

static void touch_cpu(const rig_driver_state *cpu, uint64_t address, uint64_t bytes) {
    if (cpu->touch)
        rig_touch_pages(address, bytes, cpu->kernel_page_bytes);
}

const rig_driver rig_cpu_driver = {
    .name = "cpu",
    .summary = "this machine's memory, from mmap, with resident memory and page faults",
    .host_memory = true,
    .options = options,
    .open = open_cpu,
    .close = close_cpu,
    .call = call_cpu,
    .probe = probe_cpu,
    .touch = touch_cpu,
};
