/* An allocator as the user named it: `NAME[,key:value...]`, or a plugin's path in place of NAME. */
#ifndef ALLOCRIG_REPLAY_SPEC_H
#define ALLOCRIG_REPLAY_SPEC_H

#include "base/options.h"
#include "target/driver.h"

#include <allocrig/allocator.h>

typedef struct {
    char *text;     /* How results name it. A plugin goes by the name in its table. */
    char *argument; /* What names it on a command line. */
    rig_allocator_table table;
    rig_settings settings;
    bool foreign; /* A plugin or a native allocator: code that may crash, and is run apart. */
} rig_allocator_spec;

rig_allocator_spec *rig_allocator_spec_parse(const char *text, GError **error);
void rig_allocator_spec_free(rig_allocator_spec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(rig_allocator_spec, rig_allocator_spec_free)

/* Parses each of `texts`, which ends with NULL, and checks that it can run on the target. "all"
 * stands for every allocator that can. Returns an array that owns the specs. */
GPtrArray *rig_allocator_specs_parse(const char *const *texts, const rig_target_spec *target,
                                     GError **error);

/* Fails, saying why, if the allocator is not made for this target. */
bool rig_allocator_suits(const rig_allocator_table *table, const rig_target_spec *target,
                         GError **error);

/* Returns the allocator and settings that made the recording, or NULL if it does not say or they
 * have no model here. Options that this version does not know are passed over. */
rig_allocator_spec *rig_recorded_allocator(const rig_trace *trace);

/* Says whether two specs name the same allocator with settings that have the same effect. */
bool rig_allocator_specs_agree(const rig_allocator_spec *a, const rig_allocator_spec *b);

const char *rig_allocator_kind_name(rig_allocator_kind kind);

#endif
