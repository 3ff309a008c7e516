"""`tailrace run`, and the preload by itself, on a driver-API program."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

BUILD = Path(os.environ["BUILD_UNDER_TEST"])
TAILRACE = BUILD / "bin" / "tailrace"
PRELOAD = (BUILD / "lib" / "libtailrace-preload.so").resolve()
COPIER = BUILD / "tests" / "preload" / "copier"
INTERPOSER = BUILD / "tests" / "preload" / "libinterposer.so"
LARGE = 64 << 20  # pays for the ring at once
MEDIUM = 1 << 20

both_modes = pytest.mark.parametrize("mode", [[], ["--stats"]], ids=["plain", "stats"])


def execute(*command, env=None, **options):
    environment = {**os.environ, "TAILRACE_THREADS": "2", **(env or {})}
    options = {"capture_output": True, "text": True, "timeout": 60, **options}
    return subprocess.run([str(word) for word in command], env=environment, **options)


def run(*arguments, **options):
    return execute(TAILRACE, "run", *arguments, **options)


@pytest.fixture
def stats(tmp_path):
    def gather(*command, tailrace=TAILRACE, **options):
        file = tmp_path / "stats.json"
        result = execute(tailrace, "run", f"--stats={file}", "--json", "--", *command, **options)
        return result, json.loads(file.read_text())

    return gather


def test_one_report_covers_the_tree_however_its_processes_end(stats):
    script = f"{COPIER} {LARGE} kill & {COPIER} {MEDIUM} & wait; exec {COPIER} 1024"
    result, report = stats("sh", "-c", script)
    assert (result.returncode, result.stdout) == (0, "copied\n" * 3)
    assert report == {
        "processes": 3,
        "sped_up": {"copies": 2, "bytes": 2 * LARGE},
        "passed_on": {"copies": 4, "bytes": 2 * MEDIUM + 2048},
        "routes": {
            "staged": {"copies": 2, "bytes": 2 * LARGE},
            "small": {"copies": 2, "bytes": 2048},
            "warming-up": {"copies": 2, "bytes": 2 * MEDIUM},
        },
    }


def test_the_report_says_why_and_stays_off_standard_output():
    result = run("--stats", COPIER, MEDIUM, env={"TAILRACE_THREADS": "1"})
    assert result.stdout == "copied\n"
    assert "0 B sped up and 2 MiB passed on, in 1 process\n" in result.stderr
    assert re.search(r"one-thread +2 +2 MiB +passed on: only one thread", result.stderr)


def test_seeing_no_copy_is_reported():
    assert "no copy was seen" in run("--stats", "--", "true").stderr
    assert json.loads(run("--json", "--", "true").stderr)["processes"] == 0


def test_batched_copies_are_counted(stats):
    result, report = stats(COPIER, MEDIUM, "batch")
    assert result.stdout == "copied\n"
    assert report["routes"] == {"batched": {"copies": 2, "bytes": 2 * MEDIUM}}


def test_outcomes_of_a_newer_preload_are_reported_and_the_tally_cannot_shrink(stats):
    newer_preload = """if True:
        import os, struct
        fd = os.open(os.environ["_TAILRACE_TALLY"], os.O_RDWR)
        os.pwrite(fd, struct.pack("3Q", 2, 100, 1), 16 + 24 * 63)
        os.pwrite(fd, struct.pack("3Q", 3, 50, 0), 16 + 24 * 127)
        os.ftruncate(fd, 0)
    """
    result, report = stats(sys.executable, "-c", newer_preload)
    assert "PermissionError" in result.stderr
    assert report["sped_up"] == report["routes"]["other-sped-up"] == {"copies": 2, "bytes": 100}
    assert report["passed_on"] == report["routes"]["other"] == {"copies": 3, "bytes": 50}


def test_without_stats_nothing_is_printed():
    result = run("--", COPIER, MEDIUM)
    assert (result.returncode, result.stdout, result.stderr) == (0, "copied\n", "")


def test_a_report_that_cannot_be_written(tmp_path):
    result = run(f"--stats={tmp_path}/missing/stats", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "")
    result = run("--stats=/dev/full", "--", "sh", "-c", "exit 7")
    assert result.returncode == 7
    assert "cannot write the report" in result.stderr


def test_an_old_report_stays_until_the_new_one_is_whole(tmp_path):
    file = tmp_path / "stats.json"
    file.write_text("old")
    assert run(f"--stats={file}", "--", tmp_path / "missing").returncode == 127
    result = run(f"--stats={file}", "--json", "--", "sh", "-c", f"cat {file}; kill $$")
    assert (result.returncode, result.stdout) == (-signal.SIGTERM, "old")
    assert json.loads(file.read_text())["processes"] == 0
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_report_that_cannot_be_replaced_is_written_over_with_a_warning(tmp_path):
    file = tmp_path / "stats.json"
    file.write_text("old")
    tmp_path.chmod(0o500)
    result = run(f"--stats={file}", "--json", "--", "true")
    tmp_path.chmod(0o700)
    assert result.returncode == 0
    assert "written in place" in result.stderr
    assert json.loads(file.read_text())["processes"] == 0


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_report_to_a_standard_stream_follows_what_its_file_has(tmp_path, stream):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        arguments = [f"--stats=/dev/{stream}", "--json", "--", "sh", "-c", "echo ran; echo ran >&2"]
        run(*arguments, capture_output=False, **{stream: file})
    earlier, own, report = log.read_text().split("\n", 2)
    assert (earlier, own, json.loads(report)["processes"]) == ("earlier", "ran", 0)


def test_ld_preload_alone():
    result = execute(COPIER, LARGE, env={"LD_PRELOAD": str(PRELOAD), "TAILRACE_LOG": "debug"})
    assert result.stdout == "copied\n"
    assert result.stderr.count("the route staged") == 2


def test_another_file_at_the_tallys_path_is_left_alone(tmp_path):
    size = run("--stats", "--", "sh", "-c", 'wc -c < "$_TAILRACE_TALLY"').stdout
    other = tmp_path / "other"
    other.write_bytes(bytes(int(size)))
    assert run("--", COPIER, 1024, env={"_TAILRACE_TALLY": str(other)}).stdout == "copied\n"
    assert other.read_bytes() == bytes(int(size))


def test_an_existing_preload_stays_first_and_ours_is_added_once():
    show = ["printenv", "LD_PRELOAD"]
    result = run("--", TAILRACE, "run", "--", *show, env={"LD_PRELOAD": "libm.so.6"})
    assert result.stdout == f"libm.so.6:{PRELOAD}\n"


@pytest.mark.parametrize("order", [[INTERPOSER], [PRELOAD, INTERPOSER]], ids=["before", "after"])
def test_another_interposer_sees_the_programs_call_once(stats, order):
    result, report = stats(COPIER, LARGE, env={"LD_PRELOAD": ":".join(map(str, order))})
    assert result.stdout == f"interposer: {LARGE} bytes\ncopied\n"
    assert report["routes"] == {"staged": {"copies": 2, "bytes": 2 * LARGE}}


@pytest.mark.parametrize(
    ("variable", "value", "words", "route"),
    [
        ("TAILRACE_THREADS", "many", 'TAILRACE_THREADS is "many"', "switched-off"),
        ("TAILRACE_DEVICE", "9", "no device 9", "switched-off"),
        ("TAILRACE_THREDS", "2", "the nearest is TAILRACE_THREADS", "warming-up"),
    ],
)
def test_a_bad_variable_is_named_once_and_stops_nothing(stats, variable, value, words, route):
    result, report = stats("env", f"{variable}={value}", COPIER, MEDIUM)
    assert (result.returncode, result.stdout) == (0, "copied\n")
    assert result.stderr.count(words) == 1
    assert list(report["routes"]) == [route]


@pytest.mark.parametrize("variable", ["TAILRACE_THREDS", "TAILRACE_THREADS", "TAILRACE_LOG"])
def test_a_message_that_nobody_reads_stops_nothing(variable):
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": writer}
    result = run(COPIER, MEDIUM, env={variable: "debug"}, **streams)
    os.close(writer)
    assert (result.returncode, result.stdout) == (0, "copied\n")


def test_the_command_names_a_bad_variable_even_if_nothing_copies():
    result = run("--", "true", env={"TAILRACE_LOG": "loud"})
    assert result.returncode == 0
    assert 'warning: TAILRACE_LOG is "loud"' in result.stderr


def test_an_engine_that_cannot_start_is_not_blamed_on_a_variable_alone():
    result = run("--stats", COPIER, MEDIUM, env={"SIMCUDA_FAIL": "cuDeviceGetName:1:999"})
    assert result.stdout == "copied\n"
    assert result.stderr.count("cuDeviceGetName failed") == 1
    assert re.search(r"switched-off +2 .*the engine could not start", result.stderr)


def test_the_host_back_end_switches_the_preload_off(stats):
    result, report = stats(COPIER, MEDIUM, env={"TAILRACE_BACKEND": "host"})
    assert (result.stdout, result.stderr) == ("copied\n", "")
    assert list(report["routes"]) == ["switched-off"]


def test_a_process_without_cuda_gets_no_driver_thread_or_descriptor():
    script = "ls /proc/$$/task | wc -l; ls /proc/$$/fd; grep -c 'libcuda\\|tally' /proc/$$/maps"
    assert run("--stats", "sh", "-c", script).stdout == execute("sh", "-c", script).stdout


@both_modes
def test_arguments_streams_and_status_pass_through(mode):
    script = 'cat; echo "$@"; exit 42'
    result = run(*mode, "sh", "-c", script, "sh", "--json", "--", "--help", input="in\n")
    assert (result.returncode, result.stdout) == (42, "in\n--json -- --help\n")


@both_modes
def test_a_command_that_cannot_start(mode, tmp_path):
    (tmp_path / "text").touch()
    for command, status in [
        ("no-such-command", 127),
        ("", 127),
        (tmp_path / "missing", 127),
        (tmp_path / "text", 126),
        (tmp_path, 126),
    ]:
        result = run(*mode, "--", command)
        assert result.returncode == status, command
        assert result.stderr.startswith(f"tailrace: {command}")
        assert result.stderr.count("\n") == 1


def test_wrong_usage():
    for arguments in [], ["--"], ["--stats"], ["--colour", "true"]:
        assert run(*arguments).returncode == 2


@both_modes
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_death_by_a_signal_passes_through(mode, number):
    assert run(*mode, "sh", "-c", f"kill -{number.value} $$").returncode == -number


WAITER = """
import signal
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (got := signal.sigwait(wanted)) != signal.SIGTERM:
    print(got.name, flush=True)
raise SystemExit(5)
"""


def start_waiter(mode, launcher=(), **options):
    command = [*launcher, TAILRACE, "run", *mode, sys.executable, "-c", WAITER]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
    assert process.stdout.readline() == "ready\n"
    return process


@both_modes
def test_signals_reach_the_command(mode):
    with start_waiter(mode) as process:
        for number in signal.SIGHUP, signal.SIGINT, signal.SIGUSR1:
            process.send_signal(number)
            assert process.stdout.readline() == f"{number.name}\n"
        process.terminate()
        assert process.wait(60) == 5


@both_modes
def test_killing_tailrace_kills_the_command(mode):
    with start_waiter(mode) as process:
        process.kill()
        assert process.communicate(timeout=60)[0] == ""


def test_a_terminals_interrupt_and_hang_up_each_arrive_once():
    keyboard, terminal = pty.openpty()
    with start_waiter(["--stats"], ["setsid", "--ctty"], stdin=terminal) as process:
        os.write(keyboard, b"\x03")
        assert process.stdout.readline() == "SIGINT\n"
        os.close(keyboard)
        assert process.stdout.readline() == "SIGHUP\n"
        process.terminate()
        assert process.communicate(timeout=60)[0] == ""
    os.close(terminal)


def test_a_terminal_reaches_a_command_that_has_started_its_own_group():
    keyboard, terminal = pty.openpty()
    leader = [sys.executable, "-c", "import os; os.setpgid(0, 0)" + WAITER]
    command = ["setsid", "--ctty", TAILRACE, "run", "--stats", *leader]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        heard = select.select([process.stdout], [], [], 20)[0] and process.stdout.readline()
        process.terminate()
    os.close(keyboard)
    os.close(terminal)
    assert heard == "SIGINT\n"


def as_a_job():
    os.setpgid(0, 0)
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)


def wait_for_stop_or_end(process):
    return os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


@both_modes
def test_the_job_stops_and_continues_with_the_command(mode):
    command = [TAILRACE, "run", *mode, "sh", "-c", "kill -TSTP $$; exit 3"]
    with subprocess.Popen(command, preexec_fn=as_a_job) as process:
        watchdog = threading.Timer(20, process.kill)
        watchdog.start()
        change = wait_for_stop_or_end(process)
        watchdog.cancel()
        process.send_signal(signal.SIGCONT)
        assert (change.si_code, change.si_status) == (os.CLD_STOPPED, signal.SIGTSTP)
        assert process.wait(60) == 3


@both_modes
def test_a_command_that_handles_the_stop_signal_is_not_stopped(mode):
    script = "trap 'exit 4' TSTP; echo ready; while :; do sleep 0.05; done"
    command = [TAILRACE, "run", *mode, "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=as_a_job) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTSTP)
        change = wait_for_stop_or_end(process)
        process.kill()
    assert (change.si_code, change.si_status) == (os.CLD_EXITED, 4)


@both_modes
def test_the_signal_state_is_inherited(mode):
    def ignore_and_block():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    show = ["grep", "^Sig[BI]", "/proc/self/status"]
    result = run(*mode, *show, preexec_fn=ignore_and_block)
    assert result.returncode == 0
    assert result.stdout == execute(*show, preexec_fn=ignore_and_block).stdout


def test_an_installed_tree_can_be_moved_and_linked_to(stats, tmp_path):
    assert execute("cmake", "--install", BUILD, "--prefix", tmp_path / "first").returncode == 0
    moved = (tmp_path / "first").rename(tmp_path / "with space")
    link = tmp_path / "link"
    link.symlink_to(moved / "bin" / "tailrace")
    result, report = stats(COPIER, 1024, tailrace=link)
    assert (result.stderr, report["processes"]) == ("", 1)

    shutil.rmtree(next(moved.rglob(PRELOAD.name)).parent)
    result = execute(link, "run", "--", "true")
    assert result.returncode == 1
    assert f"{PRELOAD.name}: is not installed" in result.stderr


@pytest.mark.parametrize("name", ["a:b", "a b;c", "$LIB", "${ORIGIN}"])
def test_a_path_that_the_loader_would_misread_is_refused(tmp_path, name):
    for file in TAILRACE, PRELOAD:
        (tmp_path / name / file.parent.name).mkdir(parents=True)
        shutil.copy(file, tmp_path / name / file.parent.name)
    result = execute(tmp_path / name / "bin" / "tailrace", "run", "true")
    assert result.returncode == 1
    assert "cannot be preloaded from a path with" in result.stderr


def test_the_preload_needs_libc_alone_and_exports_only_hooks():
    needed = re.findall(r"NEEDED.*\[(.*)\]", execute("readelf", "-d", PRELOAD).stdout)
    assert [name for name in needed if not re.match(r"libc\.|libpthread|libdl|ld-", name)] == []
    exported = re.findall(r" [^A] (\w+)", execute("nm", "-D", "--defined-only", PRELOAD).stdout)
    assert [name for name in exported if not re.match("cuMemcpy|cuGetProc", name)] == ["dlsym"]
