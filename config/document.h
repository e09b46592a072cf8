/* Settings from a YAML document. Only for settings that are being loaded. */
#pragma once

#include "config/origin.h"

/* `origin` names the text, and a zero byte follows its `length` bytes. */
rh_status document_read(struct settings *settings, const char *bytes, size_t length,
                        const struct origin *origin, rh_error *why);
