/* A location says where a value was given, so that an error found later can point at its line. Locations
 * belong to the settings, and change only while those are being loaded. */
#pragma once

#include "config/table.h"

/* Each layer overrides those before it. */
enum layer { LAYER_DEFAULT, LAYER_FILE, LAYER_ENVIRONMENT, LAYER_CODE_YAML, LAYER_CODE };

struct source_location {
    enum layer layer;
    const char *source; /* This names a file, a variable or a field of rh_options. */
    size_t line;        /* Lines and columns count from 1, and are 0 outside YAML. */
    size_t column;
    bool used_variables; /* The value is a path in which $NAME was expanded. */
};

/* As the index of an item, this means the whole setting. */
#define LOCATION_WHOLE SIZE_MAX

/* Copies the location. Returns false if memory ran out. */
bool location_set(struct settings *settings, const struct setting *setting, size_t item,
                  const struct source_location *location);

/* Never returns NULL. A value that was not given has LAYER_DEFAULT. */
const struct source_location *location_get(const struct settings *settings, const struct setting *setting,
                                           size_t item);

/* Puts the location and the name of `setting`, which may be NULL, in front of the message in `why`.
 * Returns `status`, and does nothing unless that is RH_BAD_CONFIG. */
rh_status location_prefix(const struct source_location *location, const struct setting *setting,
                          rh_status status, rh_error *why);

void locations_free(struct settings *settings);
