/* What is made of launchers' variables, as far as that goes without the launcher. Nothing listens. */
#include "oob/bootstrap/launchers/inheritance.h"
#include "oob/bootstrap/launchers/launcher.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define SRUN                                                                                                 \
    "SLURM_JOB_ID=812 SLURM_STEP_ID=3 SLURM_STEP_NODELIST=n[1-2] SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 "
#define SRUN_PMI2 SRUN "PMI_FD=9 PMI_RANK=1 PMI_SIZE=2 PMI_JOBID=812.3 "
#define SRUN_PMIX SRUN "PMIX_NAMESPACE=slurm.pmix.812.3 PMIX_RANK=1 "
#define MPIRUN "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 PMIX_NAMESPACE=77 PMIX_RANK=5 "
#define HYDRA "PMI_FD=9 PMI_RANK=5 PMI_SIZE=8 MPI_LOCALNRANKS=4 "
#define TORCH "RANK=6 WORLD_SIZE=16 MASTER_ADDR=head MASTER_PORT=29500 "
#define TORCHRUN TORCH "TORCHELASTIC_RUN_ID=none "
#define POD "JOB_COMPLETION_INDEX=2 "
#define JOBSET POD "JOBSET_REPLICAS=3 JOBSET_JOB_INDEX=1 "
#define KEY "RAILHEAD_KEY=0123456789abcdef "
#define LOOPBACK_ROOT "RAILHEAD_ROOT=localhost:7000 "

#define ONE_PMI2 "PMI_FD=9 PMI_RANK=0 PMI_SIZE=1 PMI_JOBID=812.2 "
#define ONE_PMIX "PMIX_NAMESPACE=slurm.pmix.812.2 PMIX_RANK=0 "
#define ONE_MPIRUN "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_NAMESPACE=77 PMIX_RANK=0 "
#define ONE_HYDRA "PMI_FD=9 PMI_RANK=0 PMI_SIZE=1 MPI_LOCALNRANKS=1 "
#define RUN "RAILHEAD_JOB=outer RAILHEAD_RANK=1 RAILHEAD_SIZE=3 RAILHEAD_ROOT=first:7000 " KEY "| "
#define ONE_RUN "RAILHEAD_JOB=outer RAILHEAD_RANK=0 RAILHEAD_SIZE=1 RAILHEAD_ROOT=first:7000 " KEY "| "

/* A bar stands where `railhead run` starts a rank. */
static void set_environment(const char *assignments)
{
    assert_int_equal(clearenv(), 0);
    setenv("XDG_CONFIG_HOME", "/nonexistent", 1);
    char name[64];
    char value[128];
    for (int used = 0; sscanf(assignments, " %63[^=]=%127s%n", name, value, &used) == 2;
         assignments += used) {
        bool is_in_rank = *name == '|';
        if (is_in_rank)
            assert_true(inheritance_note());
        setenv(is_in_rank ? name + strlen("| ") : name, value, 1);
    }
}

static const struct bootstrap_method *nearest(const char *assignments)
{
    set_environment(assignments);
    return launcher_find(LAUNCHER_AUTO);
}

static void the_nearest_of_nested_launchers_is_chosen(void **state)
{
    (void)state;
    assert_ptr_equal(nearest(POD), &bootstrap_kubernetes);
    assert_ptr_equal(nearest(POD SRUN), &bootstrap_slurm);
    assert_ptr_equal(nearest(POD TORCH), &bootstrap_torchrun);
    assert_ptr_equal(nearest(SRUN TORCH), &bootstrap_torchrun);
    assert_ptr_equal(nearest(SRUN_PMI2), &bootstrap_pmi);
    assert_ptr_equal(nearest(SRUN_PMI2 MPIRUN), &bootstrap_pmix);
    assert_ptr_equal(nearest(SRUN_PMIX HYDRA), &bootstrap_pmi);
    assert_ptr_equal(nearest(TORCH MPIRUN), &bootstrap_pmix);
    assert_ptr_equal(nearest(SRUN_PMIX TORCHRUN), &bootstrap_torchrun);
    assert_ptr_equal(nearest(MPIRUN TORCHRUN), &bootstrap_torchrun);
    assert_null(nearest("SLURM_JOB_ID=812 SLURM_PROCID=0 SLURM_NTASKS=1 RANK=0"));
}

static int fill_with_ones(struct platform *platform, void *bytes, size_t length)
{
    (void)platform;
    memset(bytes, 1, length);
    return 0;
}

/* `expected` is part of the diagnosis, or of "JOB RANK/SIZE HOST+PORTS REACH", which says where rank 0 is and
 * whether the job is local or public. The number that a further context adds to the job's name is left out.
 */
static void expect_plan(const char *assignments, const char *expected)
{
    set_environment(assignments);
    struct settings settings;
    rh_error said;
    assert_int_equal(settings_load(&settings, NULL, &said), RH_OK);
    launcher_leave_outer_job(&settings);
    struct platform platform = {.calls = &(struct platform_calls){.random = fill_with_ones}};
    struct job_info plan;
    if (bootstrap_prepare(&(struct bootstrap_env){&settings, NULL, &platform, true, NULL}, &plan, &said) ==
        RH_OK) {
        const struct uri *root = plan.root ? plan.root : plan.own;
        plan.job[plan.serial && plan.method->needs_key ? strrchr(plan.job, '-') - plan.job : JOB_NAME_MAX] =
            '\0';
        snprintf(said.message, sizeof said.message, "%s %d/%d %s+%zu %s", plan.job, plan.rank, plan.size,
                 root ? root->locations[0].host : "nowhere", root ? root->count : 0,
                 plan.local ? "local" : "public");
    }
    job_info_free(&plan);
    settings_free(&settings);
    if (!strstr(said.message, expected))
        fail_msg("\"%s\" is not in: %s", expected, said.message);
}

static void rank_0_is_on_the_first_node_of_a_step(void **state)
{
    (void)state;
    expect_plan(KEY SRUN, "slurm-812-3 1/2 n1+4");
    expect_plan(KEY SRUN "SLURM_STEP_NODELIST=rack[3-4]n[07,09-12],big", " rack3n07+");
    expect_plan(KEY SRUN "SLURM_STEP_NODELIST=big,n[1-9]", " big+");
    expect_plan(KEY SRUN "SLURM_STEP_NODELIST=gpu-[008,011]-ib", " gpu-008-ib+");
    expect_plan(KEY SRUN "SLURM_STEP_NODELIST=n[5]", " 127.0.0.1+");
    expect_plan(KEY SRUN "SLURM_STEP_NODELIST=n[1-", " n1+");
    expect_plan(KEY SRUN "SLURM_STEP_NODELIST=,,", "which is no host's name");
    expect_plan(KEY SRUN "SLURM_PROCID=0 SLURMD_NODENAME=n2", "task 0 is on n2");
    expect_plan(KEY SRUN "RAILHEAD_JOB=train RAILHEAD_NETWORK_PORTS=7000-7099", "train-812-3 1/2 n1+8");
}

static void settings_win_over_launchers(void **state)
{
    (void)state;
    expect_plan(MPIRUN "RAILHEAD_ROOT=head:7000", "job 5/8 head+1");
    expect_plan(MPIRUN "RAILHEAD_ROOT=head:7000 RAILHEAD_RANK=1 RAILHEAD_SIZE=3", "job 1/3 head+1");
    expect_plan(MPIRUN "RAILHEAD_SIZE=1", " 0/1 nowhere");
    expect_plan(MPIRUN "RAILHEAD_LAUNCHER=none", " 0/1 nowhere");
    expect_plan(KEY SRUN_PMIX "RAILHEAD_LAUNCHER=slurm", "slurm-812-3 1/2");
    expect_plan(KEY TORCH "MASTER_ADDR=fd00::1", "torch-29500 6/16 fd00::1+4");
}

static void a_launch_of_one_needs_no_key(void **state)
{
    (void)state;
    expect_plan(SRUN "SLURM_NTASKS=64 SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0", " 0/1 nowhere");
    expect_plan(SRUN, "railhead keygen --install");
    expect_plan(TORCH, "railhead keygen --install");
    expect_plan(TORCH "RAILHEAD_SECURITY=none", " 6/16 ");
}

static void a_loopback_master_does_not_hide_a_job_from_its_other_hosts(void **state)
{
    (void)state;
    expect_plan(KEY TORCH "MASTER_ADDR=localhost LOCAL_WORLD_SIZE=8", " 127.0.0.1+4 public");
    expect_plan(KEY TORCH "MASTER_ADDR=127.0.1.1", " 127.0.0.1+4 public");
    expect_plan(TORCH "MASTER_ADDR=::1 LOCAL_WORLD_SIZE=8 RAILHEAD_SECURITY=none", " 127.0.0.1+4 public");
    expect_plan(TORCH "MASTER_ADDR=localhost LOCAL_WORLD_SIZE=8", "railhead keygen --install");
}

static void a_loopback_root_holds_unless_the_launcher_shows_other_hosts(void **state)
{
    (void)state;
    expect_plan(KEY LOOPBACK_ROOT TORCH "LOCAL_WORLD_SIZE=8", " public");
    expect_plan(KEY LOOPBACK_ROOT SRUN, " public");
    expect_plan(KEY LOOPBACK_ROOT POD "RAILHEAD_SIZE=4", " public");
    expect_plan(KEY LOOPBACK_ROOT TORCH, " local");
    expect_plan(KEY LOOPBACK_ROOT SRUN "SLURM_STEP_NODELIST=n1", " local");
    expect_plan(KEY LOOPBACK_ROOT SRUN "RAILHEAD_RANK=1 RAILHEAD_SIZE=2", " local");
}

static void a_job_on_one_host_stays_on_loopback_and_needs_no_key(void **state)
{
    (void)state;
    expect_plan(KEY TORCH "LOCAL_WORLD_SIZE=16", " 127.0.0.1+4 local");
    expect_plan(TORCH "LOCAL_WORLD_SIZE=16", " 127.0.0.1+4 local");
    expect_plan(TORCH "MASTER_ADDR=localhost", " 127.0.0.1+4 local");
    expect_plan(KEY TORCH "MASTER_ADDR=localhost RAILHEAD_SECURITY=none", " 127.0.0.1+4 local");
    expect_plan(SRUN "SLURM_STEP_NODELIST=n1", " 127.0.0.1+4 local");
}

static void an_outer_steps_channel_is_passed_over(void **state)
{
    (void)state;
    assert_ptr_equal(nearest(ONE_PMI2 SRUN), &bootstrap_slurm);
    assert_ptr_equal(nearest(ONE_PMIX SRUN), &bootstrap_slurm);
    assert_ptr_equal(nearest(ONE_PMIX SRUN_PMI2), &bootstrap_pmi);
    assert_ptr_equal(nearest(SRUN_PMI2 "SLURM_STEP_ID=4"), &bootstrap_slurm);
    assert_ptr_equal(nearest(SRUN_PMI2 "SLURM_JOB_ID=813"), &bootstrap_slurm);
    assert_ptr_equal(nearest(SRUN_PMI2 "SLURM_JOB_ID=813 SLURM_HET_SIZE=2"), &bootstrap_pmi);
    expect_plan(ONE_PMI2 "SLURM_JOB_ID=813 SLURM_NTASKS=8", "SLURM_NTASKS=8 says");
}

static void a_launch_of_one_gives_way_to_one_of_several(void **state)
{
    (void)state;
    expect_plan(KEY ONE_MPIRUN TORCH, "torch-29500 6/16");
    expect_plan(KEY ONE_HYDRA TORCH, "torch-29500 6/16");
    expect_plan(KEY ONE_MPIRUN SRUN, "slurm-812-3 1/2");
    expect_plan(KEY ONE_HYDRA SRUN, "slurm-812-3 1/2");
    expect_plan(KEY TORCHRUN "RANK=0 WORLD_SIZE=1 " SRUN, "slurm-812-3 1/2");
    assert_ptr_equal(nearest(ONE_MPIRUN HYDRA), &bootstrap_pmi);
    expect_plan(ONE_MPIRUN "RANK=1 WORLD_SIZE=2", "WORLD_SIZE=2 says that this process is one of several");
    expect_plan(ONE_MPIRUN "WORLD_SIZE=2 RAILHEAD_SIZE=1", " 0/1 nowhere");
    expect_plan(ONE_MPIRUN "SLURM_NTASKS=8", " 0/1 nowhere");
}

static void a_launcher_inside_a_rank_starts_its_own_job(void **state)
{
    (void)state;
    expect_plan(RUN SRUN, "slurm-812-3 1/2");
    expect_plan(RUN TORCHRUN, "torch-29500 6/16");
    expect_plan(MPIRUN RUN SRUN, "slurm-812-3 1/2");
    expect_plan(RUN ONE_HYDRA, "solo-010101010101 0/1");
    expect_plan(ONE_RUN TORCH, "torch-29500 6/16");
    expect_plan(RUN MPIRUN "RAILHEAD_ROOT=head:7000 RAILHEAD_JOB=inner", "inner 5/8 head+1");
}

static void a_rank_that_launches_no_job_keeps_its_place(void **state)
{
    (void)state;
    expect_plan(SRUN_PMI2 MPIRUN TORCHRUN POD RUN "OTHER=1", "outer 1/3 first+1");
    expect_plan(RUN TORCH "RANK=1 WORLD_SIZE=3", "outer 1/3 first+1");
    expect_plan(RUN SRUN "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", "outer 1/3 first+1");
    expect_plan(RUN HYDRA "RAILHEAD_LAUNCHER=none", "outer 1/3 first+1");
}

static void the_jobs_of_a_jobset_are_numbered_in_turn(void **state)
{
    (void)state;
    expect_plan(KEY JOBSET "RAILHEAD_SIZE=12 RAILHEAD_ROOT=head:7000", "job 6/12 head+1");
    expect_plan(KEY JOBSET, "set RAILHEAD_SIZE to 3 times their completions");
    expect_plan(KEY JOBSET "RAILHEAD_SIZE=4", "set RAILHEAD_SIZE to 3 times their completions");
    expect_plan(KEY JOBSET "RAILHEAD_SIZE=6",
                "JOB_COMPLETION_INDEX: \"2\" is not a whole number from 0 to 1");
    expect_plan(KEY POD "RAILHEAD_SIZE=12 JOBSET_REPLICAS=3", "has not set JOBSET_JOB_INDEX");
}

static void wrong_variables_are_named(void **state)
{
    (void)state;
    expect_plan(KEY TORCH "RANK=16", "RANK: \"16\" is not a whole number from 0 to 15");
    expect_plan(KEY TORCH "WORLD_SIZE=many", "WORLD_SIZE: \"many\"");
    expect_plan(KEY TORCH "MASTER_PORT=a/b", "of the job's name");
    expect_plan(KEY TORCH "RAILHEAD_SIZE=4", "4 is not how many were started, which is 16");
    expect_plan("RAILHEAD_LAUNCHER=torchrun", "has not set WORLD_SIZE");
    expect_plan(HYDRA "PMI_FD=900", "PMI_FD=900, has been closed");
    expect_plan(HYDRA "PMI_FD=x", "has not set PMI_FD to a descriptor");
    expect_plan("PMI_PORT=head:1 PMI_ID=0", "PMI_ID=0 says that this process is one of several");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_nearest_of_nested_launchers_is_chosen),
        cmocka_unit_test(rank_0_is_on_the_first_node_of_a_step),
        cmocka_unit_test(settings_win_over_launchers),
        cmocka_unit_test(a_launch_of_one_needs_no_key),
        cmocka_unit_test(a_loopback_master_does_not_hide_a_job_from_its_other_hosts),
        cmocka_unit_test(a_loopback_root_holds_unless_the_launcher_shows_other_hosts),
        cmocka_unit_test(a_job_on_one_host_stays_on_loopback_and_needs_no_key),
        cmocka_unit_test(an_outer_steps_channel_is_passed_over),
        cmocka_unit_test(a_launch_of_one_gives_way_to_one_of_several),
        cmocka_unit_test(a_launcher_inside_a_rank_starts_its_own_job),
        cmocka_unit_test(a_rank_that_launches_no_job_keeps_its_place),
        cmocka_unit_test(the_jobs_of_a_jobset_are_numbered_in_turn),
        cmocka_unit_test(wrong_variables_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
