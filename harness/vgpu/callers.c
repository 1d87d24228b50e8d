#include "vgpu/callers.h"

#include <ctype.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

enum { MAX_FRAMES = 64 };

static void keep_plain(char *text) {
    for (; *text; text++) {
        if (!isalnum((unsigned char)*text) && !strchr("_.+-", *text))
            *text = '_';
    }
}

size_t vgpu_callers(vgpu_caller *callers, size_t room) {
    void *frames[MAX_FRAMES];
    int depth = backtrace(frames, MAX_FRAMES);
    Dl_info own;
    dladdr((void *)vgpu_callers, &own);
    size_t count = 0;
    for (int i = 0; i < depth && count < room; i++) {
        char *call = (char *)frames[i] - 1; /* A frame holds the address after its call. */
        Dl_info found;
        struct link_map *object = NULL;
        if (!dladdr1(call, &found, (void **)&object, RTLD_DL_LINKMAP) ||
            found.dli_fbase == own.dli_fbase)
            continue;
        vgpu_caller *caller = &callers[count++];
        snprintf(caller->file, sizeof caller->file, "%s", basename(found.dli_fname));
        if (found.dli_sname)
            snprintf(caller->function, sizeof caller->function, "%s", found.dli_sname);
        else
            snprintf(caller->function, sizeof caller->function, "0x%zx",
                     (size_t)call - object->l_addr);
        keep_plain(caller->file);
        keep_plain(caller->function);
    }
    return count;
}
