/* This finds which third-party launcher started the process, and has helpers to read its variables. */
#pragma once

#include "oob/bootstrap/bootstrap.h"

extern const struct bootstrap_method bootstrap_kubernetes;
extern const struct bootstrap_method bootstrap_pmi;
extern const struct bootstrap_method bootstrap_pmix;
extern const struct bootstrap_method bootstrap_slurm;
extern const struct bootstrap_method bootstrap_torchrun;

/* Whether such a channel, which the launcher offers, is better left alone in favour of Slurm's variables. */
bool pmi_is_taken(void);
bool pmix_is_out_of_reach(void);

/* The one that the setting names, or else the nearest whose variables are set. NULL if there is none. */
const struct bootstrap_method *launcher_find(enum launcher_choice choice);

/* Whether the nearest launcher was itself started with this variable as it is. */
bool launcher_is_newer_than(const char *variable);

/* If a launcher inside a rank of `railhead run` started this process, unsets what that rank passed on of its
 * own place, so that the launcher decides. */
void launcher_leave_outer_job(struct settings *settings);

/* A variable's value, or NULL if it is empty or not set. */
const char *launcher_variable(const char *name);

/* The same for one that must be set. */
rh_status launcher_require(const char *name, const char **value, rh_error *why);

/* The same for a whole number within bounds. */
rh_status launcher_read_number(const char *name, int least, int most, int *number, rh_error *why);

/* Reads the rank and the size from these variables. `size` is NULL if the launcher does not tell. */
rh_status launcher_read_place(const char *rank, const char *size, struct job_info *info, rh_error *why);

/* Whether this variable, which counts the ranks on this host, says that those are all. */
bool launcher_has_all_here(const char *local_size, const struct job_info *info);

/* Unless the settings name the job, names it after the launcher's own identifier. */
void launcher_name_job(const struct settings *settings, const char *identifier, struct job_info *info);
