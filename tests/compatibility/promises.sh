#!/usr/bin/env bash
# What scripts and programs rely on is still there.
source "$(dirname "$0")/../field/harness/case.sh"
source "$(dirname "$0")/baseline/promises.sh"

case_constants_keep_their_values() { lines_are_kept constants; }
case_commands_keep_their_options() { lines_are_kept options; }
case_stored_settings_mean_what_they_did() { lines_are_kept settings; }

run_case "$@"
