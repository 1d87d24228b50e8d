#include "target/host_memory.h"

#include <allocrig/status.h>
#include <glib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* From this many pages on, a system call costs less than going to each. */
enum { MANY_PAGES = 32, PAGES_AT_ONCE = 4096 };

/* Returns the number after `key` in a file, or RIG_UNKNOWN if there is none. */
static uint64_t read_number(const char *folder, const char *name, const char *key) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *text = NULL;
    const char *found = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, key) : NULL;
    if (!found)
        return RIG_UNKNOWN;
    char *end = NULL;
    uint64_t number = g_ascii_strtoull(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? RIG_UNKNOWN : number;
}

/* The names that one version of control groups uses. */
typedef struct {
    const char *membership, *root, *limit_file, *anonymous_key;
} group_layout;

/* A group's file cache can be dropped, so only its anonymous memory counts against its limit. */
static uint64_t room_in_groups(const group_layout *layout, const char *memberships) {
    const char *line = strstr(memberships, layout->membership);
    if (!line)
        return RIG_UNLIMITED;
    line += strlen(layout->membership);
    g_autofree char *folder =
        g_strdup_printf("%s/%.*s", layout->root, (int)strcspn(line, "\n"), line);
    uint64_t room_bytes = RIG_UNLIMITED;
    for (; strlen(folder) >= strlen(layout->root); *strrchr(folder, '/') = '\0') {
        uint64_t limit_bytes = read_number(folder, layout->limit_file, "");
        if (limit_bytes >= RIG_MAX_BYTES)
            continue;
        uint64_t used_bytes = read_number(folder, "memory.stat", layout->anonymous_key);
        used_bytes = used_bytes == RIG_UNKNOWN ? 0 : MIN(used_bytes, limit_bytes);
        room_bytes = MIN(room_bytes, limit_bytes - used_bytes);
    }
    return room_bytes;
}

uint64_t rig_available_host_bytes(void) {
    static const group_layout layouts[] = {
        {"0::/", "/sys/fs/cgroup", "memory.max", "anon "},
        {":memory:/", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "},
    };
    uint64_t kib = read_number("/proc", "meminfo", "MemAvailable:");
    uint64_t bytes = kib == RIG_UNKNOWN ? RIG_UNLIMITED : kib * RIG_KIB;

    g_autofree char *memberships = NULL;
    g_file_get_contents("/proc/self/cgroup", &memberships, NULL, NULL);
    for (size_t i = 0; memberships && i < G_N_ELEMENTS(layouts); i++) {
        uint64_t room_bytes = room_in_groups(&layouts[i], memberships);
        bytes = MIN(bytes, room_bytes);
    }
    struct rlimit addresses;
    return getrlimit(RLIMIT_AS, &addresses) == 0 ? MIN(bytes, addresses.rlim_cur) : bytes;
}

/* One instruction that reads and writes: a read and then a write would fault twice. */
static void write_to_each(uint64_t address, uint64_t end, uint64_t page_bytes) {
    for (; address < end; address = (address | (page_bytes - 1)) + 1)
        __atomic_fetch_or((volatile char *)address, 0, __ATOMIC_RELAXED);
}

/* A trace may allocate terabytes in all, nearly all of it in pages that are resident already. */
static void fault_in_missing(uint64_t address, size_t count, uint64_t page_bytes) {
    unsigned char resident[PAGES_AT_ONCE];
    if (mincore((void *)address, count * page_bytes, resident) != 0)
        memset(resident, 0, count);
    const unsigned char *end = resident + count;
    for (const unsigned char *run = resident; (run = memchr(run, 0, (size_t)(end - run)));) {
        uint64_t start = address + (uint64_t)(run - resident) * page_bytes;
        uint64_t bytes = 0;
        for (; run < end && !*run; run++)
            bytes += page_bytes;
        if (madvise((void *)start, bytes, MADV_POPULATE_WRITE) != 0)
            write_to_each(start, start + bytes, page_bytes);
    }
}

void rig_touch_pages(uint64_t address, uint64_t bytes, uint64_t page_bytes) {
    uint64_t end = address + bytes;
    if (bytes < MANY_PAGES * page_bytes) {
        write_to_each(address, end, page_bytes);
        return;
    }
    for (address -= address % page_bytes; address < end; address += PAGES_AT_ONCE * page_bytes) {
        uint64_t count = (end - address + page_bytes - 1) / page_bytes;
        fault_in_missing(address, MIN(count, PAGES_AT_ONCE), page_bytes);
    }
}

/* A stretch is a run of whole pages, of which the first is written as a witness. */
enum { STRETCH_PAGES = 64 };

static uint64_t stretch_bytes(void) {
    return STRETCH_PAGES * (uint64_t)getpagesize();
}

/* Returns how many pages of a stretch are not resident, or 0 if its witness is gone. */
static uint64_t pages_owed(uint64_t stretch) {
    unsigned char resident[STRETCH_PAGES];
    if (mincore((void *)stretch, stretch_bytes(), resident) != 0 || !(resident[0] & 1))
        return 0;
    uint64_t owed = 0;
    for (size_t i = 0; i < STRETCH_PAGES; i++)
        owed += !(resident[i] & 1);
    return owed;
}

bool rig_can_touch_on_credit(void) {
    return madvise(NULL, 0, MADV_POPULATE_WRITE) == 0;
}

uint64_t rig_touch_on_credit(uint64_t address, uint64_t bytes) {
    uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t end = address + bytes;
    uint64_t stretch = MIN(rig_round_up(address, page_bytes), end);
    write_to_each(address, stretch, page_bytes);
    uint64_t owed = 0;
    for (; stretch + stretch_bytes() <= end; stretch += stretch_bytes()) {
        write_to_each(stretch, stretch + 1, page_bytes);
        owed += pages_owed(stretch);
    }
    rig_touch_pages(stretch, end - stretch, page_bytes);
    return owed;
}

uint64_t rig_settle_credit(uint64_t address, uint64_t bytes) {
    uint64_t paid = 0;
    for (uint64_t stretch = rig_round_up(address, (uint64_t)getpagesize());
         stretch + stretch_bytes() <= address + bytes; stretch += stretch_bytes()) {
        uint64_t owed = pages_owed(stretch);
        if (owed && madvise((void *)stretch, stretch_bytes(), MADV_POPULATE_WRITE) == 0)
            paid += owed;
    }
    return paid;
}
