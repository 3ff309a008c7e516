#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/numa.h"
#include "base/team.h"
#include "support/support.h"
#include "support/sysroot.h"

#define TASKS (3 * TR_TASKS_AHEAD + 7)
#define OWNERS 70 /* more than the team has slots for */

static void count_run(void *runs, size_t index)
{
    ((int *)runs)[index]++;
}

static void *run_jobs(void *unused)
{
    for (size_t count = 0; count < TASKS; count = count * 3 + 1) {
        int runs[TASKS] = {0};
        tr_team_run(count_run, runs, count, 4);
        for (size_t i = 0; i < TASKS; i++)
            assert_int_equal(runs[i], i < count);
    }
    return unused;
}

PROCESS_TEST(each_task_of_many_owners_runs_once)
{
    use_a_team();
    pthread_t owners[OWNERS];
    for (size_t i = 0; i < OWNERS; i++)
        assert_int_equal(pthread_create(&owners[i], NULL, run_jobs, NULL), 0);
    for (size_t i = 0; i < OWNERS; i++)
        pthread_join(owners[i], NULL);
}

PROCESS_TEST(workers_run_what_is_released_and_no_more)
{
    setenv("TAILRACE_THREADS", "4", 1);
    int runs[100] = {0};
    tr_task_list job;
    tr_tasks_open(&job, count_run, runs, 4, TR_NUMA_UNKNOWN);
    sleep_ms(20); /* they fall asleep, and the release must wake them */
    tr_tasks_release(&job, 60);
    while (tr_tasks_finished(&job) < 60)
        sleep_ms(1);
    assert_false(tr_tasks_help(&job));
    tr_tasks_close(&job);
    for (size_t i = 0; i < TR_COUNT_OF(runs); i++)
        assert_int_equal(runs[i], i < 60);
}

static void slow_task(void *running, size_t index)
{
    (void)index;
    atomic_fetch_add((atomic_int *)running, 1);
    sleep_ms(20);
    atomic_fetch_sub((atomic_int *)running, 1);
}

PROCESS_TEST(closing_early_waits_for_tasks_that_began)
{
    setenv("TAILRACE_THREADS", "4", 1);
    atomic_int running = 0;
    tr_task_list job;
    tr_tasks_open(&job, slow_task, &running, 4, TR_NUMA_UNKNOWN);
    tr_tasks_release(&job, 1000);
    while (atomic_load(&running) == 0)
        sleep_ms(1);
    tr_tasks_close(&job);
    for (int i = 0; i < 30; i++, sleep_ms(1))
        assert_int_equal(atomic_load(&running), 0);
    run_jobs(NULL);
}

PROCESS_TEST(a_quota_of_two_and_a_half_cores_gives_two_threads)
{
    sysroot_create();
    sysroot_write("/proc/self/status", "Cpus_allowed_list:\t0-95\n");
    sysroot_write("/proc/self/cgroup", "0::/\n");
    sysroot_write("/sys/fs/cgroup/cpu.max", "250000 100000\n");
    run_jobs(NULL);
    assert_int_equal(count_threads("tailrace"), 1); /* and the caller */
}

static double cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

PROCESS_TEST(an_idle_team_uses_no_cpu)
{
    setenv("TAILRACE_THREADS", "4", 1);
    run_jobs(NULL);
    assert_int_equal(count_threads("tailrace"), 3);
    sleep_ms(100);
    double before = cpu_seconds();
    sleep_ms(300);
    assert_true(cpu_seconds() - before < 0.01);
}

PROCESS_TEST(workers_take_none_of_the_programs_signals)
{
    setenv("TAILRACE_THREADS", "4", 1);
    run_jobs(NULL);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    kill(getpid(), SIGUSR1); /* a worker that took it would end the process */
    sleep_ms(20);
    int received = 0;
    sigwait(&wanted, &received);
    assert_int_equal(received, SIGUSR1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_of_many_owners_runs_once),
        cmocka_unit_test(workers_run_what_is_released_and_no_more),
        cmocka_unit_test(closing_early_waits_for_tasks_that_began),
        cmocka_unit_test(a_quota_of_two_and_a_half_cores_gives_two_threads),
        cmocka_unit_test(an_idle_team_uses_no_cpu),
        cmocka_unit_test(workers_take_none_of_the_programs_signals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
