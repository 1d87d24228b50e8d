/* Feeds any bytes to the whole of reading: unpacking, telling what a file is, and every reader. */
#include "trace/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length) {
    g_auto(rig_input) input = {0};
    rig_input_wrap(&input, data, length);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) traces = rig_read_input(&input, &error);
    g_assert(traces ? !error && traces->len > 0 : error != NULL);
    return 0;
}
