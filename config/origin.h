/* Where each value was given, so that a mistake found later can still point at its line. The origins
 * belong to the settings, and change only while those are being loaded. */
#pragma once

#include "config/table.h"

/* Each wins over those before it. */
enum layer { LAYER_DEFAULT, LAYER_FILE, LAYER_ENVIRONMENT, LAYER_CODE_YAML, LAYER_CODE };

struct origin {
    enum layer layer;
    const char *source; /* a file, a variable or a field of rh_options */
    size_t line;        /* from 1, as is the column; 0 outside YAML */
    size_t column;
};

/* In place of an item's index: the setting as a whole. */
#define ORIGIN_WHOLE SIZE_MAX

/* Copies the origin. False if memory ran out. */
bool origin_keep(struct settings *settings, const struct setting *setting, size_t item,
                 const struct origin *origin);

/* Never NULL: what was not given is of LAYER_DEFAULT. */
const struct origin *origin_of(const struct settings *settings, const struct setting *setting, size_t item);

/* Puts the place and the name of `setting`, which may be NULL, in front of the message in `why`. Returns
 * `status`, and does nothing unless that is RH_BAD_CONFIG. */
rh_status origin_blame(const struct origin *origin, const struct setting *setting, rh_status status,
                       rh_error *why);

void origins_free(struct settings *settings);
