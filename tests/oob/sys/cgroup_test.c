/* CPU limits, read from folders that are laid out as the kernel's are. */
#include "oob/sys/cgroup.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static int enter_new_folder(void **state)
{
    char *folder = strdup("/tmp/cgroup-XXXXXX");
    *state = folder;
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    int outcome = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return outcome;
}

static void put(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char folder[128];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int quota_for(const char *membership)
{
    put("membership", membership);
    return cgroup_cpu_quota("membership", "fs");
}

static void version_2_gives_the_tightest_limit_upwards(void **state)
{
    (void)state;
    put("fs/pods/cpu.max", "250000 100000\n");
    put("fs/pods/free/cpu.max", "max 100000\n");
    put("fs/pods/half/cpu.max", "50000 100000\n");
    assert_int_equal(quota_for("0::/pods/free\n"), 3);
    assert_int_equal(quota_for("0::/pods/half\n"), 1);
    assert_int_equal(quota_for("0::/\n"), 0);
}

static void version_1_is_read_from_the_cpu_controllers_group(void **state)
{
    (void)state;
    put("fs/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("fs/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("fs/cpu,cpuacct/pod:1/cpu.cfs_quota_us", "100000\n");
    put("fs/cpu,cpuacct/pod:1/cpu.cfs_period_us", "50000\n");
    assert_int_equal(symlink("cpu,cpuacct", "fs/cpu"), 0);
    assert_int_equal(quota_for("5:cpuset:/\n4:cpu,cpuacct:/pod:1/task\n1:name=systemd:/\n0::/\n"), 2);
    assert_int_equal(quota_for("4:cpuacct,cpu:/pod:1\n"), 2);
    assert_int_equal(quota_for("5:cpuset:/pod:1\n4:cpu,cpuacct:/\n"), 0);
}

static void a_containers_group_is_found_when_mounted_as_the_top(void **state)
{
    (void)state;
    put("fs/cpu/cpu.cfs_quota_us", "400000\n");
    put("fs/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(quota_for("3:cpu:/docker/4f1c\n"), 4);
}

static void what_cannot_be_read_sets_no_limit(void **state)
{
    (void)state;
    assert_int_equal(cgroup_cpu_quota("missing", "fs"), 0);
    assert_int_equal(quota_for("\ncpu\n3:cpu\n3:cpu:/\n"), 0);
}

#define folder_test(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        folder_test(version_2_gives_the_tightest_limit_upwards),
        folder_test(version_1_is_read_from_the_cpu_controllers_group),
        folder_test(a_containers_group_is_found_when_mounted_as_the_top),
        folder_test(what_cannot_be_read_sets_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
