/* The contract of target.h, held against every driver. cuda runs on the fake one. */
#include "support/traces.h"
#include "support/virtual_gpu.h"

static rig_device *open_device(const rig_target_spec *spec, uint64_t limit_bytes) {
    g_autoptr(GError) error = NULL;
    rig_device_setup setup = {spec, .capacity_bytes = RIG_UNLIMITED, .limit_bytes = limit_bytes};
    rig_device *device = rig_device_open(&setup, &error);
    g_assert_no_error(error);
    return device;
}

static void assert_holds(rig_device *device, uint64_t address, uint64_t expected) {
    uint64_t found = 0;
    g_assert_true(rig_device_peek(device, address, &found, sizeof found));
    g_assert_cmpuint(found, ==, expected);
}

static void test_regions(const void *name) {
    g_autoptr(rig_target_spec) spec = rig_target_spec_parse(name, NULL);
    g_autoptr(rig_device) device = open_device(spec, 10 * RIG_MIB);
    rig_target *target = rig_device_target(device);
    static const uint64_t sizes[] = {1, 4097, 6 * RIG_MIB};
    uint64_t addresses[G_N_ELEMENTS(sizes)];
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        g_assert_cmpint(target->acquire(target, sizes[i], &addresses[i]), ==, RIG_OK);
        g_assert_cmpuint(addresses[i] % 512, ==, 0);
    }
    uint64_t refused = 0;
    g_assert_cmpint(target->acquire(target, 4 * RIG_MIB, &refused), ==, RIG_OUT_OF_MEMORY);
    g_assert_cmpuint(target->usage(target).reserved_bytes, ==, 6 * RIG_MIB + 4098);
    if (rig_device_has_bytes(device)) {
        uint64_t last = addresses[2] + sizes[2] - sizeof last;
        g_assert_true(rig_device_write(device, last, &last, sizeof last));
        rig_device_touch(device, addresses[2], sizes[2]);
        rig_device_touch(device, last, sizeof last);
        assert_holds(device, last, last);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++)
        target->release(target, addresses[i], sizes[i]);
    g_assert_cmpuint(target->usage(target).reserved_bytes, ==, 0);
    g_assert_cmpuint(rig_device_read(device)->calls, ==, 6);
    g_assert_true(rig_device_check(device, NULL));
}

static void test_page_mapped_twice(const void *name) {
    g_autoptr(rig_target_spec) spec = rig_target_spec_parse(name, NULL);
    g_autoptr(rig_device) device = open_device(spec, RIG_UNLIMITED);
    rig_target *target = rig_device_target(device);
    uint64_t bytes = target->page_bytes;
    uint64_t range = 0;
    rig_page *page = NULL;
    g_assert_cmpint(target->reserve_range(target, 4 * bytes, &range), ==, RIG_OK);
    g_assert_cmpuint(range % bytes, ==, 0);
    g_assert_cmpint(target->create_page(target, bytes, &page), ==, RIG_OK);
    g_assert_cmpint(target->map(target, range, page), ==, RIG_OK);
    g_assert_cmpint(target->map(target, range + 3 * bytes, page), ==, RIG_OK);
    g_assert_cmpuint(target->usage(target).reserved_bytes, ==, bytes);
    g_assert_cmpuint(rig_device_read(device)->page_moves, ==, 1);
    if (rig_device_has_bytes(device))
        g_assert_true(rig_device_write(device, range + 8, &range, sizeof range));
    target->unmap(target, range, page);
    if (rig_device_has_bytes(device))
        assert_holds(device, range + 3 * bytes + 8, range);
    target->unmap(target, range + 3 * bytes, page);
    target->destroy_page(target, page);
    target->drop_range(target, range, 4 * bytes);
    g_assert_true(rig_device_check(device, NULL));
}

static void test_fences(const void *name) {
    g_autoptr(rig_target_spec) spec = rig_target_spec_parse(name, NULL);
    g_autoptr(rig_device) device = open_device(spec, RIG_UNLIMITED);
    rig_target *target = rig_device_target(device);
    uint64_t ticket = rig_device_queue(device, 3);
    rig_fence *first = target->record_fence(target, 3);
    rig_device_queue(device, 3);
    rig_fence *second = target->record_fence(target, 3);
    target->join_fence(target, first, 1);
    g_assert_false(target->fence_passed(target, first));
    rig_device_finish(device, 3, ticket);
    g_assert_true(target->fence_passed(target, first));
    g_assert_false(target->fence_passed(target, second));
    target->wait_fence(target, second);
    g_assert_true(target->fence_passed(target, second));
    target->destroy_fence(target, first);
    target->destroy_fence(target, second);
    g_assert_true(rig_device_check(device, NULL));
}

/* Both want the same addresses, and only one can have them. */
static void test_two_cpu_devices(void) {
    g_autoptr(rig_target_spec) spec = rig_target_spec_parse("cpu", NULL);
    rig_device *devices[] = {open_device(spec, RIG_UNLIMITED), open_device(spec, RIG_UNLIMITED)};
    uint64_t ranges[2];
    for (size_t i = 0; i < 2; i++) {
        rig_target *target = rig_device_target(devices[i]);
        g_assert_cmpint(target->reserve_range(target, 6 * RIG_MIB, &ranges[i]), ==, RIG_OK);
        g_assert_cmpuint(ranges[i] % target->page_bytes, ==, 0);
    }
    g_assert_cmpuint(ranges[0], !=, ranges[1]);
    for (size_t i = 0; i < 2; i++) {
        rig_target *target = rig_device_target(devices[i]);
        target->drop_range(target, ranges[i], 6 * RIG_MIB);
        g_assert_true(rig_device_check(devices[i], NULL));
        rig_device_close(devices[i]);
    }
}

static void test_metal_limits(void) {
    static const struct {
        const char *spec;
        double working_set_gib, max_buffer_gib;
    } macs[] = {
        {"metal,ram:8GiB", 5.33, 4},
        {"metal,ram:16GiB", 10.67, 8},
        {"metal", 21.33, 16},
        {"metal,ram:64GiB", 48, 36},
        {"metal,ram:128GiB", 107.52, 80.64},
        {"metal,working_set:2GiB,max_buffer:1GiB", 2, 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(macs); i++) {
        g_autoptr(rig_target_spec) spec = rig_target_spec_parse(macs[i].spec, NULL);
        g_autoptr(rig_device) device = open_device(spec, RIG_UNLIMITED);
        rig_target *target = rig_device_target(device);
        g_assert_cmpfloat_with_epsilon((double)target->working_set_bytes / RIG_GIB,
                                       macs[i].working_set_gib, 0.005);
        g_assert_cmpfloat_with_epsilon((double)target->max_region_bytes / RIG_GIB,
                                       macs[i].max_buffer_gib, 0.005);
        uint64_t heap = 0;
        g_assert_cmpint(target->acquire(target, target->max_region_bytes + 1, &heap), ==,
                        RIG_OUT_OF_MEMORY);
        /* The working set is no cap. */
        for (int heaps = 0; heaps < 3; heaps++) {
            g_assert_cmpint(target->acquire(target, target->max_region_bytes - 1, &heap), ==,
                            RIG_OK);
            g_assert_cmpuint(heap % (16 * RIG_KIB), ==, 0);
        }
    }
}

/* The fake is only of use if it does object. */
static void test_fake_is_strict(void) {
    if (g_test_subprocess()) {
        g_autoptr(rig_target_spec) spec = rig_target_spec_parse("cuda", NULL);
        rig_device *device = open_device(spec, RIG_UNLIMITED);
        rig_target *target = rig_device_target(device);
        uint64_t address = 0;
        target->acquire(target, RIG_MIB, &address);
        target->release(target, address, RIG_MIB);
        rig_device_write(device, address, "x", 1);
        return;
    }
    g_test_trap_subprocess(NULL, 0, 0);
    g_test_trap_assert_failed();
    g_test_trap_assert_stderr("*cuMemcpyHtoD_v2: nothing is allocated or mapped*");
}

static void add_for(const rig_driver *driver, const char *name, GTestDataFunc test) {
    g_autofree char *path = g_strdup_printf("/targets/%s/%s", driver->name, name);
    g_test_add_data_func(path, driver->name, test);
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    load_virtual_gpu();
    for (const rig_driver *const *driver = rig_drivers; *driver; driver++) {
        add_for(*driver, "regions", test_regions);
        add_for(*driver, "page-mapped-twice", test_page_mapped_twice);
        add_for(*driver, "fences", test_fences);
    }
    g_test_add_func("/targets/cpu/two-devices", test_two_cpu_devices);
    g_test_add_func("/targets/metal/limits", test_metal_limits);
    g_test_add_func("/targets/cuda/fake-is-strict", test_fake_is_strict);
    return g_test_run();
}
