#include "base/isolate.h"

#include <signal.h>
#include <unistd.h>

#define HANG_US 250000L

/* Doubles the result, and then ends in the way that the context names. */
static bool work(void *context, void *result, GError **error) {
    *(int *)result *= 2;
    if (strcmp(context, "abort") == 0)
        abort();
    if (strcmp(context, "exit") == 0)
        _exit(0);
    if (strcmp(context, "hang") == 0) {
        RIG_WATCH_IF(true);
        pause();
    }
    if (strcmp(context, "long") == 0) {
        RIG_WATCH_IF(true);
        for (int64_t end_us = g_get_monotonic_time() + 3 * HANG_US;
             g_get_monotonic_time() < end_us;)
            rig_watchdog_tick();
    }
    if (strcmp(context, "unwatched") == 0)
        g_usleep(2 * HANG_US);
    return strcmp(context, "fail") != 0 || rig_bad_environment(error, "no luck");
}

static rig_ending run(char *way, GError **error) {
    int number = 21;
    rig_ending ending;
    bool succeeded = rig_isolate(&(rig_isolation){work, way, &number, sizeof number, HANG_US / 1e6},
                                 &ending, error);
    g_assert_true(succeeded == (error == NULL));
    g_assert_cmpint(number, ==, 42);
    return ending;
}

static void test_endings(void) {
    g_assert_cmpint(run("return", NULL).kind, ==, RIG_FINISHED);
    g_assert_cmpint(run("hang", NULL).kind, ==, RIG_TIMED_OUT);
    g_assert_cmpint(run("long", NULL).kind, ==, RIG_FINISHED);
    g_assert_cmpint(run("unwatched", NULL).kind, ==, RIG_FINISHED);
    rig_ending ending = run("abort", NULL);
    g_assert_cmpint(ending.kind, ==, RIG_CRASHED);
    g_assert_cmpint(ending.signal, ==, SIGABRT);
    ending = run("exit", NULL);
    g_assert_cmpint(ending.kind, ==, RIG_CRASHED);
    g_assert_cmpstr(ending.text, ==, "exited with status 0");
}

static void test_error_comes_back(void) {
    g_autoptr(GError) error = NULL;
    run("fail", &error);
    g_assert_error(error, RIG_ERROR, RIG_ERROR_ENVIRONMENT);
    g_assert_cmpstr(error->message, ==, "no luck");
}

int main(int argc, char **argv) {
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/isolate/endings", test_endings);
    g_test_add_func("/isolate/error-comes-back", test_error_comes_back);
    return g_test_run();
}
