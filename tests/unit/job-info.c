#include "lib/procfs/job-info.h"
#include "report/text/job-text.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define STEP "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 "

static void check(const char *variables, const char *cgroups, const char *expected)
{
    g_auto(GStrv) environment = g_strsplit(variables, " ", -1);
    g_autoptr(json_t) job_info = job_info_new(environment, cgroups);
    g_autofree char *text = job_info_text(job_info);
    g_assert_cmpstr(text, ==, expected);
}

static void test_innermost_launcher_wins(void)
{
    check(STEP, nullptr, "rank 1 of 2 (slurm), Slurm job 7.0");
    check(STEP "PMIX_RANK=1", nullptr, "rank 1 of 2 (pmix), Slurm job 7.0");
    check(STEP "PMI_RANK=3 PMI_SIZE=4", nullptr, "rank 3 of 4 (pmi), Slurm job 7.0");
    check(STEP "RANK=5 WORLD_SIZE=8 TORCHELASTIC_RUN_ID=a", nullptr,
          "rank 5 of 8 (torchrun), Slurm job 7.0");
    check("RANK=0 WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", nullptr,
          "rank 3 of 4 (open-mpi)");
    check("RANK=0 WORLD_SIZE=2", nullptr, "rank 0 of 2 (environment)");
}

static void test_what_is_no_rank(void)
{
    check("SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4", nullptr, "Slurm job 7");
    check("RANK=3", nullptr, "");
    check("PMI_RANK=-1 RANK=captain WORLD_SIZE=2 SLURM_JOB_ID=x", nullptr, "");
    check("PMI_RANK=4 PMI_SIZE=4", nullptr, "rank 4 (pmi)");
}

static void test_cgroups(void)
{
    check("SLURM_JOB_ID=1", "0::/system.slice/slurmstepd.scope/job_42/step_3/user/task_0\n",
          "Slurm job 42.3");
    check("SLURM_JOB_ID=42",
          "0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_3/user/task_0\n",
          "Slurm job 42.3");
    check("", "4:memory:/slurm/uid_1000/job_42/step_batch\n0::/\n", "Slurm job 42.batch");
    check("HOSTNAME=desk", "0::/system.slice/docker-" ID ".scope\n", "container 0123456789ab");
    check("HOSTNAME=trainer-0",
          "0::/kubepods.slice/kubepods-pod0a1b2c3d_0000_1111_2222_333344445555.slice/"
          "cri-containerd-" ID ".scope\n",
          "pod trainer-0, container 0123456789ab");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/job-info/launchers", test_innermost_launcher_wins);
    g_test_add_func("/job-info/no-rank", test_what_is_no_rank);
    g_test_add_func("/job-info/cgroups", test_cgroups);
    return g_test_run();
}
