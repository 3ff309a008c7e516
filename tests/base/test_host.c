#include <stdlib.h>

#include "base/host.h"
#include "support/support.h"
#include "support/sysroot.h"

/* 96 cores and 256 GiB, with no limit and no launcher. */
static void big_server(void)
{
    clearenv();
    sysroot_clear();
    sysroot_write("/proc/self/status",
                  "Name:\tranks\nPPid:\t20\nCpus_allowed_list:\t0-47,96-143\n");
    sysroot_write("/proc/meminfo", "MemTotal:       268435456 kB\nMemFree: 1 kB\n");
}

static size_t threads_now(void)
{
    const tr_host host = tr_host_read();
    return host.threads;
}

static size_t pinned_max_now(void)
{
    const tr_host host = tr_host_read();
    return host.pinned_max;
}

TEST(the_affinity_mask_bounds_the_threads)
{
    big_server();
    assert_int_equal(threads_now(), 64);
    assert_int_equal(pinned_max_now(), 128 * TR_GIB);
    sysroot_write("/proc/self/status", "Cpus_allowed:\tff\nCpus_allowed_list:\t3,5-6\n");
    assert_int_equal(threads_now(), 3);
}

TEST(the_tightest_group_of_version_2_counts)
{
    big_server();
    sysroot_write("/proc/self/cgroup", "0::/pods/pod:1/job\n");
    sysroot_write("/sys/fs/cgroup/pods/pod:1/job/cpu.max", "max 100000\n");
    sysroot_write("/sys/fs/cgroup/pods/pod:1/job/memory.max", "max\n");
    sysroot_write("/sys/fs/cgroup/pods/pod:1/cpu.max", "250000 100000\n");
    sysroot_write("/sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
    sysroot_write("/sys/fs/cgroup/pods/memory.max", "8589934592\n");
    tr_host host = tr_host_read();
    assert_int_equal(host.cpu_quota, 2500);
    assert_int_equal(atomic_load(&host.threads), 2);
    assert_int_equal(atomic_load(&host.pinned_max), 4 * TR_GIB);
}

TEST(a_container_of_version_1_sees_only_its_own_group)
{
    big_server();
    sysroot_write("/proc/self/cgroup", "9:cpuset:/other\n5:cpuacct,cpu:/docker/ab\n"
                                       "3:memory:/docker/ab\n0::/\n");
    sysroot_write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    sysroot_write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    sysroot_write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
    assert_int_equal(threads_now(), 1);
    assert_int_equal(pinned_max_now(), 512 * TR_MIB);

    sysroot_write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    sysroot_write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_int_equal(tr_host_read().cpu_quota, SIZE_MAX);
    assert_int_equal(tr_host_read().memory_limit, SIZE_MAX);
}

TEST(unbound_ranks_share_cores_quota_and_pinned_memory)
{
    static const char *const variables[] = {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                            "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"};
    for (size_t i = 0; i < TR_COUNT_OF(variables); i++) {
        big_server();
        setenv(variables[i], "8", 1);
        assert_int_equal(threads_now(), 12);
        assert_int_equal(pinned_max_now(), 16 * TR_GIB);
    }
    sysroot_write("/proc/self/cgroup", "0::/\n");
    sysroot_write("/sys/fs/cgroup/cpu.max", "2400000 100000\n");
    assert_int_equal(threads_now(), 3);
}

TEST(bound_ranks_share_only_where_their_masks_overlap)
{
    big_server();
    setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "8", 1);
    sysroot_write("/proc/20/status", "PPid:\t10\nCpus_allowed_list:\t0-5\n");
    sysroot_write("/proc/20/environ", "OMPI_COMM_WORLD_LOCAL_SIZE=8"); /* a wrapper script */
    sysroot_write("/proc/10/status", "PPid:\t1\nCpus_allowed_list:\t0-95\n");

    sysroot_write("/proc/self/status", "PPid:\t20\nCpus_allowed_list:\t0-5\n");
    assert_int_equal(threads_now(), 6);
    sysroot_write("/proc/self/status", "PPid:\t20\nCpus_allowed_list:\t0-47\n"); /* a socket */
    assert_int_equal(threads_now(), 12);
    sysroot_write("/proc/10/status", "PPid:\t1\nCpus_allowed_list:\t0-47\n"); /* under taskset */
    assert_int_equal(threads_now(), 6);
}

TEST(slurm_lists_the_ranks_of_each_node)
{
    static const char *const nodes[] = {"0", "1", "2", "3"};
    static const size_t ranks[] = {4, 4, 3, 12};
    big_server();
    setenv("SLURM_STEP_TASKS_PER_NODE", "4(x2),3,12", 1);
    for (size_t i = 0; i < TR_COUNT_OF(nodes); i++) {
        setenv("SLURM_NODEID", nodes[i], 1);
        assert_int_equal(tr_host_read().ranks.count, ranks[i]);
    }
    setenv("LOCAL_WORLD_SIZE", "2", 1); /* torchrun inside srun */
    assert_int_equal(tr_host_read().ranks.count, 2);
}

TEST(an_empty_tree_and_odd_variables_are_harmless)
{
    big_server();
    sysroot_clear();
    setenv("LOCAL_WORLD_SIZE", "-3", 1);
    setenv("MPI_LOCALNRANKS", "0", 1);
    tr_host host = tr_host_read();
    assert_int_equal(host.ranks.count, 1);
    assert_in_range(host.threads, 1, 64);
    assert_true(host.pinned_max > 0);
}

int main(void)
{
    sysroot_create();
    tr_host_get(); /* fixes the options before the tests clear the environment */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_affinity_mask_bounds_the_threads),
        cmocka_unit_test(the_tightest_group_of_version_2_counts),
        cmocka_unit_test(a_container_of_version_1_sees_only_its_own_group),
        cmocka_unit_test(unbound_ranks_share_cores_quota_and_pinned_memory),
        cmocka_unit_test(bound_ranks_share_only_where_their_masks_overlap),
        cmocka_unit_test(slurm_lists_the_ranks_of_each_node),
        cmocka_unit_test(an_empty_tree_and_odd_variables_are_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
