"""Importing, Ctrl-C, fork and exit: each in an interpreter of its own."""

import pytest
from support import ON_DRIVER, SIMULATED, run_python


def test_importing_starts_nothing():
    program = """
        print("libcuda" in open("/proc/self/maps").read(), threading.active_count())
        print({"torch", "cupy", "jax", "ml_dtypes"} & set(sys.modules))
    """
    assert run_python(program) == "False 1\nset()"


def test_a_bad_variable_is_named():
    program = """
        try:
            tailrace.to_device(b"a")
        except ValueError as error:
            print(error)
    """
    assert "TAILRACE_THREADS" in run_python(program, TAILRACE_THREADS="many")


# Each would go on for hours. The pipe has a .npy header, and no data.
ENDLESS = """
    def calls():
        ones, place = np.ones(1 << 24, "u1"), tailrace.empty(1 << 24, "u1", "device")
        return {
            "copy": lambda: tailrace.copy([place] * 5000, [ones[::-1]] * 5000),
            "map": lambda: tailrace.map(lambda x: None, np.broadcast_to(ones[:9], (1 << 50, 9))),
            "prefetch": lambda: [0 for _ in tailrace.prefetch(iter(lambda: [ones], None))],
            "load": lambda: tailrace.load(f"/proc/self/fd/{pipe()}"),
        }

    def pipe():
        reading, writing = os.pipe()
        with open(writing, "wb", closefd=False) as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": (1 << 20,)}
            np.lib.format.write_array_header_1_0(file, header)
        return reading
"""


def test_ctrl_c_ends_each_call_and_leaks_nothing():
    program = """
    for name, call in calls().items():
        before = tailrace.memory_stats().used
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            call()
        except KeyboardInterrupt:
            pass
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
        print(name, tailrace.memory_stats().used - before)
    """
    handler = "    signal.signal(signal.SIGINT, signal.default_int_handler)"
    assert run_python(ENDLESS + handler + program) == "copy 0\nmap 0\nprefetch 0\nload 0"


def test_exit_while_other_threads_are_at_work():
    program = """
    for call in calls().values():
        threading.Thread(target=call, daemon=True).start()
    kept = tailrace.to_device(b"abc").__dlpack__(), tailrace.empty(9, "u1", "pinned")
    time.sleep(0.3)
    """
    run_python(ENDLESS + program)


def test_exit_lets_a_transfer_finish():
    program = """
        mapped = np.lib.format.open_memmap("a.npy", "w+", "u1", (1 << 24,))
        tailrace.copy_async(mapped, tailrace.to_device(np.ones(1 << 24, "u1")))
        fed = tailrace.prefetch(iter(lambda: [np.ones(9)], None))
        next(fed)
    """
    run_python(program)
    assert run_python('print(np.load("a.npy").all())') == "True"


def test_a_forked_child_copies_or_is_told_why_not():
    program = """
        source = np.arange(1 << 21)
        kept = [tailrace.to_device(source), tailrace.empty(9, "u1", "pinned")]
        transfer, fed = tailrace.to_device_async(source), tailrace.prefetch([source] * 9)
        next(fed)
        if os.fork() == 0:
            del kept
            try:
                print(np.array_equal(tailrace.to_host(tailrace.to_device(source)), source))
            except RuntimeError as error:
                print(error)
            try:
                next(fed)
            except RuntimeError as error:
                print(error)
            sys.exit()
        print(os.wait()[1], np.array_equal(tailrace.to_host(transfer.wait()), source), len([*fed]))
    """
    copied, fed, parent = run_python(program).splitlines()
    assert "fork" in copied if ON_DRIVER else copied == "True"
    assert "forked" in fed
    assert parent.startswith("0 True")


@pytest.mark.skipif(not ON_DRIVER, reason="needs a driver, real or simulated")
def test_a_child_that_is_forked_after_the_import_has_the_gpu():
    program = """
        if os.fork() == 0:
            print(tailrace.has_gpu(), tailrace.to_host(tailrace.to_device(b"a")))
        else:
            os.wait()
    """
    assert run_python(program) == "True [97]"


IN_CHILD = """
    import resource, warnings
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def in_child(call):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", RuntimeWarning)
            if os.fork() == 0:
                os._exit(int(call()))
        return os.waitstatus_to_exitcode(os.wait()[1]), len(warned)

    def filled(size, byte, kind):
        array = tailrace.empty(size, "u1", kind)
        array[:1 << 22] = byte
        return array
"""


@pytest.mark.backend
def test_a_forked_child_has_automatic_arrays_of_any_size_as_its_own():
    program = """
    arrays = [filled(size, 7, "auto") for size in (0, 1, 5000, 3 << 20, 257 << 20)]

    def read_and_overwrite():
        found = sum(int((array[:1 << 22] == 7).all()) for array in arrays)
        for array in arrays:
            array[:9] = 0
        return found

    print(in_child(read_and_overwrite), in_child(lambda: in_child(read_and_overwrite)[0]))
    arrays[2][-1] = 9
    print(in_child(lambda: arrays[2][-1]), tailrace.to_host(tailrace.to_device(arrays[2]))[[0, -1]])
    """
    assert run_python(IN_CHILD + program) == "(5, 0) (5, 0)\n(9, 0) [7 9]"


@pytest.mark.skipif(not SIMULATED, reason="needs a driver that is known to pin the library's pages")
def test_a_forked_child_has_pinned_arrays_up_to_a_limit_and_no_strangers_in_their_place():
    program = """
    small, large = filled(5000, 7, "pinned"), filled(256 << 20, 8, "pinned")

    def read_after_allocating():
        strangers = [np.zeros(16 << 20, "u1") for _ in range(64)]
        return large[128 << 20]

    print(in_child(lambda: small[-1]), in_child(read_after_allocating) == (-signal.SIGSEGV, 1))
    del large
    print(in_child(lambda: small[-1]))
    """
    assert run_python(IN_CHILD + program) == "(7, 1) True\n(7, 0)"
