#include "vgpu/unknown_calls.h"

#include "vgpu/callers.h"
#include "vgpu/context.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TRAPS = 2048, MAX_OBJECTS = 4096, MAX_NAME = 128, MAX_VERSION = 4 };

static const char *trap_names[TRAPS];

static _Noreturn void refuse(const char *name) {
    vgpu_abort("the program calls %s, which the virtual GPU does not have", name);
}

/* A function for each name, as a call carries nothing else that would tell them apart. */
/* clang-format off */
#define EACH_DIGIT(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7)
#define EACH_PAIR(DO, n)                                                                           \
    EACH_DIGIT(DO, n##0) EACH_DIGIT(DO, n##1) EACH_DIGIT(DO, n##2) EACH_DIGIT(DO, n##3)            \
    EACH_DIGIT(DO, n##4) EACH_DIGIT(DO, n##5) EACH_DIGIT(DO, n##6) EACH_DIGIT(DO, n##7)
#define EACH_TRIPLE(DO, n)                                                                         \
    EACH_PAIR(DO, n##0) EACH_PAIR(DO, n##1) EACH_PAIR(DO, n##2) EACH_PAIR(DO, n##3)                \
    EACH_PAIR(DO, n##4) EACH_PAIR(DO, n##5) EACH_PAIR(DO, n##6) EACH_PAIR(DO, n##7)
#define EACH_TRAP(DO)                                                                              \
    EACH_TRIPLE(DO, 00) EACH_TRIPLE(DO, 01) EACH_TRIPLE(DO, 02) EACH_TRIPLE(DO, 03)
/* clang-format on */
#define DEFINE_TRAP(octal)                                                                         \
    static void trap_##octal(void) {                                                               \
        refuse(trap_names[octal]);                                                                 \
    }
#define LIST_TRAP(octal) trap_##octal,
EACH_TRAP(DEFINE_TRAP)
static void (*const traps[TRAPS])(void) = {EACH_TRAP(LIST_TRAP)};

static void last_trap(void) {
    refuse("a function");
}

static void *trap_for(const char *name) {
    static atomic_size_t count;
    for (size_t i = 0; i < MIN(count, TRAPS); i++) {
        if (trap_names[i] && strcmp(trap_names[i], name) == 0)
            return traps[i];
    }
    size_t next = count++;
    if (next >= TRAPS)
        return last_trap;
    trap_names[next] = strdup(name);
    return traps[next];
}

void *vgpu_real_function(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    return function;
}

/* All default streams are one here, so a call's twin for per-thread streams is the call itself. */
static void *own_function(const char *name) {
    char plain[MAX_NAME];
    snprintf(plain, sizeof plain, "%s", name);
    char *suffix = strrchr(plain, '_');
    if (suffix && (strcmp(suffix, "_ptsz") == 0 || strcmp(suffix, "_ptds") == 0))
        *suffix = '\0';
    return vgpu_real_function("libcuda.so.1", plain);
}

static bool is_replaced_library(const char *path) {
    static const char *const prefixes[] = {"libcudart.", "libcublas", "libcudnn",    "libcufft",
                                           "libcufile",  "libcurand", "libcusolver", "libcusparse",
                                           "libcupti",   "libnccl",   "libnvshmem"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (strncmp(basename(path), prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

typedef struct {
    void *handle;
    struct dl_phdr_info info;
    const ElfW(Sym) * symbols;
    const char *names;
} object;

/* The loader has made a part of the table read-only. */
static void write_slot(const object *importer, void **slot, void *function) {
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    uintptr_t page = (uintptr_t)slot / page_bytes * page_bytes;
    bool is_sealed = false;
    for (size_t i = 0; i < importer->info.dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &importer->info.dlpi_phdr[i];
        uintptr_t start = importer->info.dlpi_addr + header->p_vaddr;
        is_sealed |= header->p_type == PT_GNU_RELRO && (uintptr_t)slot >= start &&
                     page + page_bytes <= start + header->p_memsz;
    }
    if (is_sealed && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return;
    *slot = function;
    if (is_sealed)
        mprotect((void *)page, page_bytes, PROT_READ);
}

static void rebind(const object *importer, const ElfW(Rela) * relocations, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = &importer->symbols[ELF64_R_SYM(relocations[i].r_info)];
        const char *name = importer->names + symbol->st_name;
        const char *stem = name + strspn(name, "_");
        if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
            (strncmp(stem, "cu", 2) != 0 && strncmp(stem, "nccl", 4) != 0 &&
             strncmp(stem, "nvshmem", 7) != 0) ||
            vgpu_real_function("libcuda.so.1", name))
            continue;
        Dl_info provider;
        void *real = dlsym(importer->handle, name);
        if (!real || !dladdr(real, &provider) || !is_replaced_library(provider.dli_fname))
            continue;
        void *own = own_function(name);
        write_slot(importer, (void **)(importer->info.dlpi_addr + relocations[i].r_offset),
                   own ? own : trap_for(name));
    }
}

static void rebind_object(const struct dl_phdr_info *info) {
    /* This waits for an object that another thread is still loading, and keeps it loaded. */
    object importer = {dlopen(info->dlpi_name[0] ? info->dlpi_name : NULL, RTLD_LAZY | RTLD_NOLOAD),
                       *info};
    struct link_map *map = NULL;
    if (!importer.handle || dlinfo(importer.handle, RTLD_DI_LINKMAP, (void *)&map) != 0)
        return;
    uint64_t values[DT_NUM] = {0};
    uint64_t relative = 0; /* These come first, and name no symbol. */
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag < DT_NUM)
            values[entry->d_tag] = entry->d_un.d_val;
        relative = entry->d_tag == DT_RELACOUNT ? entry->d_un.d_val : relative;
    }
    importer.symbols = (const ElfW(Sym) *)values[DT_SYMTAB];
    importer.names = (const char *)values[DT_STRTAB];
    rebind(&importer, (const ElfW(Rela) *)values[DT_JMPREL],
           values[DT_PLTRELSZ] / sizeof(ElfW(Rela)));
    if (values[DT_RELA])
        rebind(&importer, (const ElfW(Rela) *)values[DT_RELA] + relative,
               values[DT_RELASZ] / sizeof(ElfW(Rela)) - relative);
    dlclose(importer.handle);
}

typedef struct {
    struct dl_phdr_info *items;
    size_t count;
} object_list;

/* The loader's lock guards the statics, and is why nothing more can be done from here. */
static int list_new_object(struct dl_phdr_info *info, size_t size, void *context) {
    static const void *seen[MAX_OBJECTS];
    static size_t seen_count;
    static unsigned long long loads, unloads;
    object_list *list = context;
    if (!list->items) {
        if (loads == info->dlpi_adds)
            return 1;
        seen_count = unloads == info->dlpi_subs ? seen_count : 0;
        loads = info->dlpi_adds;
        unloads = info->dlpi_subs;
        list->items = vgpu_allocate(MAX_OBJECTS * sizeof *list->items);
    }
    for (size_t i = 0; i < seen_count; i++) {
        if (seen[i] == info->dlpi_phdr)
            return 0;
    }
    if (seen_count < MAX_OBJECTS && !is_replaced_library(info->dlpi_name)) {
        seen[seen_count++] = info->dlpi_phdr;
        list->items[list->count++] = *info;
    }
    return 0;
}

void vgpu_trap_unknown_calls(void) {
    object_list list = {0};
    dl_iterate_phdr(list_new_object, &list);
    for (size_t i = 0; i < list.count; i++)
        rebind_object(&list.items[i]);
    free(list.items);
}

/* Asked for by its plain name, a call comes in its newest version. */
VGPU_CALL(cuGetProcAddress_v2, const char *name, void **function, int version, uint64_t flags,
          int *result) {
    *function = NULL;
    for (int suffix = MAX_VERSION; suffix > 1 && !*function; suffix--) {
        char versioned[MAX_NAME];
        snprintf(versioned, sizeof versioned, "%s_v%d", name, suffix);
        *function = own_function(versioned);
    }
    if (!*function)
        *function = own_function(name);
    if (!*function)
        *function = trap_for(name);
    if (result)
        *result = 0;
    return VGPU_OK;
}

VGPU_CALL(cuGetProcAddress, const char *name, void **function, int version, uint64_t flags) {
    if (strcmp(name, __func__) == 0 && version < 12000) {
        *function = cuGetProcAddress;
        return VGPU_OK;
    }
    return cuGetProcAddress_v2(name, function, version, flags, NULL);
}

VGPU_CALL(cudaGetDriverEntryPointByVersion, const char *name, void **function, int version,
          uint64_t flags, int *result) {
    int status = cudaGetDeviceCount(&(int){0}); /* The real runtime starts the driver here. */
    return status ? status : cuGetProcAddress_v2(name, function, version, flags, result);
}

VGPU_CALL(cudaGetDriverEntryPoint, const char *name, void **function, uint64_t flags, int *result) {
    return cudaGetDriverEntryPointByVersion(name, function, 0, flags, result);
}

/* Only a copy of the real runtime asks for the driver's private tables. */
VGPU_CALL(cuGetExportTable, void) {
    enum { FRAMES = 32 };
    vgpu_caller callers[FRAMES];
    size_t count = vgpu_callers(callers, FRAMES);
    /* The compiler of PyTorch's run-time kernels asks for the driver's cache, and does without. */
    if (count && strncmp(callers[0].file, "libnvrtc", strlen("libnvrtc")) == 0)
        return VGPU_NOT_SUPPORTED;
    size_t outermost = 0;
    while (outermost + 1 < count && is_replaced_library(callers[outermost + 1].file))
        outermost++;
    if (count && is_replaced_library(callers[outermost].file))
        refuse(callers[outermost].function);
    vgpu_abort("%s links the CUDA runtime statically, which cannot be stood in for; build it with "
               "nvcc -cudart shared",
               count ? callers[0].file : "the program");
}
