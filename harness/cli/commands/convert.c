#include "base/output.h"
#include "cli/shared.h"
#include "trace/format.h"

static struct { char *output, *to; } arguments;

static const GOptionEntry options[] = {
    RIG_VALUE_OPTION("output", 'o', &arguments.output, "FILE",
                     "Where to write; - is standard output, and .gz compresses"),
    RIG_VALUE_OPTION("to", 0, &arguments.to, "FORMAT",
                     "rig, csv, rmm or minimalloc (default: by the file's name)"),
    {0},
};

static int run(const char *const *operands, GError **error) {
    if (!arguments.output) {
        rig_bad_input(error, "convert needs -o FILE");
        return RIG_EXIT_ERROR;
    }
    const rig_format *format = rig_output_format(arguments.to, arguments.output, error);
    if (!format || !rig_output_check(arguments.output, operands, error))
        return RIG_EXIT_ERROR;
    g_autoptr(GPtrArray) traces = rig_load_operand(operands[0], error);
    return traces && rig_write_file(arguments.output, format,
                                    (const rig_trace *const *)traces->pdata, traces->len, error)
               ? RIG_EXIT_DONE
               : RIG_EXIT_ERROR;
}

const rig_command rig_convert_command = {
    .name = "convert",
    .operands = "TRACE -o FILE",
    .summary = "Write a trace, or a part of it, in another format",
    .min_operands = 1,
    .max_operands = 1,
    .options = {options, rig_trace_options},
    .run = run,
};
