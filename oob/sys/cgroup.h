/* The CPU limit that control groups put on a process. Any thread may call this. */
#pragma once

/* The tightest limit from the process's own group upwards, in whole CPUs, or 0 for none. `membership` is the
 * file that lists its groups, /proc/self/cgroup, and `mount` is where they are, /sys/fs/cgroup. */
int cgroup_cpu_quota(const char *membership, const char *mount);
