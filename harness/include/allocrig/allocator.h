/* The table that every allocator fills in, built in or plugin. */
#ifndef ALLOCRIG_ALLOCATOR_H
#define ALLOCRIG_ALLOCATOR_H

#include "option.h"
#include "status.h"
#include "target.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Changes only when existing fields change. New fields are appended, and told apart by `size`. */
#define RIG_ALLOCATOR_VERSION 1

/* Each allocator defines this struct for itself. */
typedef struct rig_allocator rig_allocator;

/* Where a request comes from. Streams, pools and threads are numbered densely from 0. */
typedef struct {
    rig_stream stream;
    uint32_t pool; /* 0, or a private pool such as that of a CUDA graph */
    uint32_t thread;
    uint32_t alignment_bytes; /* 0, or a power of two that the program asked for */
} rig_origin;

/* What `allocate` hands out, and `free` gets back unchanged. */
typedef struct {
    uint64_t address;
    uint64_t bytes; /* The size granted: at least the size requested. */
    void *handle;   /* For the allocator's own use. */
} rig_block;

/* Figures that an allocator does not know stay RIG_UNKNOWN. */
typedef struct {
    uint64_t free_bytes; /* Reserved, and ready to hand out. */
    uint64_t largest_free_bytes;
    uint64_t stranded_bytes; /* Free bytes that a flush cannot return to the target. */
    uint64_t retries;        /* How often a refusal made it empty its cache and ask again. */
} rig_allocator_figures;

typedef enum {
    RIG_SPAN_SEGMENT, /* Contiguous memory from the target. The spans that fill it come next. */
    RIG_SPAN_USED,
    RIG_SPAN_PENDING, /* Freed, but another stream may still use it. */
    RIG_SPAN_FREE,
} rig_span_kind;

typedef struct {
    rig_span_kind kind;
    uint64_t address, bytes;
    uint64_t stranded_bytes; /* Of a free span: the part that a flush cannot return. */
} rig_span;

typedef void rig_span_visitor(void *context, const rig_span *span);

/* A segment and a live block, as a recording found them. */
typedef struct {
    uint64_t address, bytes;
    uint64_t range_address; /* The start of the range that it is mapped in; 0 for a region. */
    rig_origin origin;
    bool small; /* It serves the small requests. */
} rig_saved_segment;

typedef struct {
    uint64_t address, requested_bytes;
    uint64_t granted_bytes; /* May be RIG_UNKNOWN. */
} rig_saved_block;

typedef struct {
    rig_target *target;
    const rig_value *values; /* One for each of the table's options. */
    uint64_t limit_bytes;    /* For RIG_APPLIES_LIMIT. May be RIG_UNLIMITED. */
    bool measured;           /* `measure` will be called. Otherwise skip the work that it needs. */
    /* May be NULL. An allocator with `evict` calls it when its cache cannot serve a request, and
     * fails the request unless it returns RIG_OK. It may call `evict`. */
    rig_status (*on_miss)(void *context);
    void *context;
} rig_allocator_setup;

typedef enum {
    RIG_KIND_OWN,              /* A design in its own right. */
    RIG_KIND_NATIVE,           /* Someone's real allocator, with memory of its own. */
    RIG_KIND_VERIFIED_MODEL,   /* A model that reproduces real recordings. */
    RIG_KIND_UNVERIFIED_MODEL, /* A model made from source or documents alone. */
} rig_allocator_kind;

enum {
    RIG_THREAD_SAFE = 1 << 0,       /* Calls may come from several threads at once. */
    RIG_NEEDS_HOST_MEMORY = 1 << 1, /* It reads or writes the memory that it manages. */
    RIG_APPLIES_LIMIT = 1 << 2,     /* It keeps to `limit_bytes` itself; the target will not. */
    RIG_FLUSH_RETURNS_ALL = 1 << 3, /* With no block live and all pools retired, a flush leaves
                                     * nothing reserved. */
    RIG_HONOURS_ALIGNMENT = 1 << 4, /* It meets the `alignment_bytes` of a request's origin. */
    RIG_NO_MEMORY = 1 << 5,         /* Its blocks are make-believe: only its timings count. */
    RIG_KEEPS_SPLITS = 1 << 6,      /* Memory that it has cut up may stay so when all is free. */
};

typedef struct {
    uint32_t version; /* RIG_ALLOCATOR_VERSION */
    uint32_t size;    /* sizeof(rig_allocator_table) */
    const char *name;
    const char *summary;
    rig_allocator_kind kind;
    uint32_t flags;
    uint32_t alignment_bytes;  /* Every address is a multiple of this. */
    const char *only_target;   /* NULL if it runs on any. */
    const rig_option *options; /* May be NULL. */

    rig_status (*create)(const rig_allocator_setup *setup, rig_allocator **allocator,
                         rig_message *why);
    /* Returns everything to the target, live blocks too. No work is queued by then. A native
     * allocator has had its blocks freed first. */
    void (*destroy)(rig_allocator *allocator);
    /* A request for 0 bytes succeeds, and its block is freed like any other. */
    rig_status (*allocate)(rig_allocator *allocator, uint64_t bytes, const rig_origin *origin,
                           rig_block *block);
    /* Work queued on the block's own stream may still use it, so only that stream may have it
     * again at once. */
    void (*free)(rig_allocator *allocator, const rig_block *block, const rig_origin *origin);

    /* The rest may be NULL. */

    /* Says whether these values go together, and whether the allocator can run on this machine. */
    rig_status (*check)(const rig_value *values, rig_message *why);
    /* Work on another stream uses the block too. Without this hook, the harness holds the free
     * back until that work is done. */
    rig_status (*use_on_stream)(rig_allocator *allocator, const rig_block *block,
                                rig_stream stream);
    /* Returns all that it can to the target, as torch.cuda.empty_cache() does. */
    void (*flush)(rig_allocator *allocator);
    /* The private pool's owner is gone, so a flush may release it. */
    void (*retire_pool)(rig_allocator *allocator, uint32_t pool);
    /* Called after every event, so it should take constant time. */
    void (*measure)(rig_allocator *allocator, rig_allocator_figures *figures);
    void (*walk)(rig_allocator *allocator, rig_span_visitor *visit, void *context);

    /* For models that follow a recording. `restore` takes over one segment with its live blocks;
     * both come in address order. `evict` returns the free memory in a range to the target. */
    rig_status (*restore)(rig_allocator *allocator, const rig_saved_segment *segment,
                          const rig_saved_block *saved, size_t count, rig_block *blocks);
    void (*evict)(rig_allocator *allocator, uint64_t address, uint64_t bytes);

    /* For a native allocator: how much memory it holds. Without this hook, the harness asks the
     * system. */
    uint64_t (*reserved_bytes)(rig_allocator *allocator);
    /* Says why the last call failed, where that was not for lack of memory. */
    void (*explain)(rig_allocator *allocator, rig_message *why);
} rig_allocator_table;

/* Opens the initialiser of a table. */
#define RIG_ALLOCATOR_HEADER .version = RIG_ALLOCATOR_VERSION, .size = sizeof(rig_allocator_table)

#ifdef __cplusplus
#define RIG_PLUGIN_LINKAGE extern "C" __attribute__((visibility("default")))
#else
#define RIG_PLUGIN_LINKAGE __attribute__((visibility("default")))
#endif

/* Makes a shared library a plugin: write RIG_EXPORT_ALLOCATOR(my_table) once, at file scope. */
#define RIG_EXPORT_ALLOCATOR(table)                                                                \
    RIG_PLUGIN_LINKAGE const rig_allocator_table *rig_plugin_allocator(void);                      \
    const rig_allocator_table *rig_plugin_allocator(void) {                                        \
        return &(table);                                                                           \
    }

#endif
