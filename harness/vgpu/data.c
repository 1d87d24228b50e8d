#include "vgpu/data.h"

#include "vgpu/memory.h"
#include "vgpu/operators.h"

static void add_state(uint64_t offset, uint64_t bytes, uint64_t done, void *state) {
    *(unsigned *)state |= vgpu_contents_state(offset, bytes);
}

unsigned vgpu_data_state(uint64_t address, uint64_t bytes) {
    unsigned state = 0;
    vgpu_visit(address, bytes, add_state, &state);
    return state ? state : bytes ? VGPU_HOLDS_NOTHING : VGPU_HOLDS_KNOWN;
}

static void match_fill(uint64_t offset, uint64_t bytes, uint64_t done, void *context) {
    int *fill = context;
    int here = vgpu_contents_fill_byte(offset, bytes);
    *fill = done == 0 || here == *fill ? here : -1;
}

int vgpu_data_fill_byte(uint64_t address, uint64_t bytes) {
    int fill = -1;
    vgpu_visit(address, bytes, match_fill, &fill);
    return fill;
}

static void load_part(uint64_t offset, uint64_t bytes, uint64_t done, void *data) {
    vgpu_contents_load(offset, bytes, (char *)data + done);
}

void vgpu_data_load(uint64_t address, uint64_t bytes, void *data) {
    vgpu_visit(address, bytes, load_part, data);
}

static void store_part(uint64_t offset, uint64_t bytes, uint64_t done, void *data) {
    vgpu_contents_store(offset, bytes, (const char *)data + done);
}

void vgpu_data_store(uint64_t address, uint64_t bytes, const void *data) {
    vgpu_visit(address, bytes, store_part, (void *)data);
    vgpu_operator_wrote(address, bytes);
}

static void fill_part(uint64_t offset, uint64_t bytes, uint64_t done, void *byte) {
    vgpu_contents_fill(offset, bytes, *(unsigned char *)byte);
}

void vgpu_data_fill(uint64_t address, uint64_t bytes, unsigned char byte) {
    vgpu_visit(address, bytes, fill_part, &byte);
    vgpu_operator_wrote(address, bytes);
}

static void copy_from_part(uint64_t from, uint64_t bytes, uint64_t done, void *offset) {
    vgpu_contents_copy(*(uint64_t *)offset + done, bytes, from);
}

static void copy_to_part(uint64_t offset, uint64_t bytes, uint64_t done, void *from) {
    vgpu_visit(*(uint64_t *)from + done, bytes, copy_from_part, &offset);
}

void vgpu_data_copy(uint64_t address, uint64_t bytes, uint64_t from) {
    vgpu_visit(address, bytes, copy_to_part, &from);
    vgpu_operator_wrote(address, bytes);
}

static void forget_part(uint64_t offset, uint64_t bytes, uint64_t done, void *unused) {
    vgpu_contents_forget(offset, bytes);
}

void vgpu_data_forget(uint64_t address, uint64_t bytes) {
    vgpu_visit(address, bytes, forget_part, NULL);
}

static void doubt_part(uint64_t offset, uint64_t bytes, uint64_t done, void *unused) {
    vgpu_contents_doubt(offset, bytes);
}

void vgpu_data_doubt(uint64_t address, uint64_t bytes) {
    vgpu_visit(address, bytes, doubt_part, NULL);
}
