/* What a model's config.json says about which file holds its weights. */
#ifndef TR_TENSORS_MODEL_CONFIG_H
#define TR_TENSORS_MODEL_CONFIG_H

#include <limits.h>
#include <stdbool.h>

#include <tailrace/status.h>

typedef struct tr_model_config {
    bool for_transformers, for_diffusers;
    char weights[PATH_MAX]; /* its "transformers_weights", or empty */
} tr_model_config;

/* A file that is missing, may not be read or is not JSON says nothing. */
tailrace_status tr_model_config_read(const char *path, tr_model_config *config);

#endif
