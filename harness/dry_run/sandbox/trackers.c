#include "dry_run/sandbox.h"

typedef struct {
    const char *variable;
    const char *value; /* NULL unsets it. */
} setting;

static const setting settings[] = {
    {"WANDB_MODE", "disabled"},    {"COMET_AUTO_LOG_DISABLE", "1"}, {"COMET_START_ONLINE", "0"},
    {"NEPTUNE_MODE", "offline"}, /* The one mode without a server that both its clients have. */
    {"CLEARML_OFFLINE_MODE", "1"}, {"SWANLAB_MODE", "disabled"},    {"DVC_STUDIO_OFFLINE", "true"},
    {"TRACKIO_SPACE_ID", NULL},    {"TRACKIO_SERVER_URL", NULL},    {"TRACKIO_DATASET_ID", NULL},
    {"TRACKIO_BUCKET_ID", NULL},   {"TRACKIO_WEBHOOK_URL", NULL},
};

/* MLflow cannot be switched off, so it gets local files in place of its server. A script may look
 * the variable up, which is why it stays set. */
static const setting local_mlflow[] = {
    {"MLFLOW_TRACKING_URI", "mlruns"}, {"MLFLOW_ALLOW_FILE_STORE", "true"},
    {"MLFLOW_REGISTRY_URI", NULL},     {"MLFLOW_RUN_ID", NULL},
    {"MLFLOW_EXPERIMENT_ID", NULL},
};

static char **apply(char **environment, const setting *list, size_t count) {
    for (const setting *item = list; item < list + count; item++)
        environment = item->value ? g_environ_setenv(environment, item->variable, item->value, true)
                                  : g_environ_unsetenv(environment, item->variable);
    return environment;
}

char **rig_disable_trackers(char **environment) {
    if (g_environ_getenv(environment, "MLFLOW_TRACKING_URI") ||
        g_environ_getenv(environment, "MLFLOW_REGISTRY_URI"))
        environment = apply(environment, local_mlflow, G_N_ELEMENTS(local_mlflow));
    return apply(environment, settings, G_N_ELEMENTS(settings));
}
