/* The options of `dry-run` and `fit`, and the steps that the two share. */
#ifndef ALLOCRIG_CLI_VIRTUAL_GPU_H
#define ALLOCRIG_CLI_VIRTUAL_GPU_H

#include "dry_run/dry_run.h"

extern const GOptionEntry rig_virtual_gpu_options[];

/* Reads them, and checks the outputs. */
bool rig_virtual_gpu_arguments(const char *const *command, rig_dry_run_setup *setup,
                               GError **error);

/* Writes the traces, if -o was given. */
bool rig_save_traces(const rig_dry_run_result *result, GError **error);

#endif
