"""Ctrl-C while Python is in a call of Julia, in a program and at the prompt."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest
from julia_examples import ROOT

pytestmark = pytest.mark.julia
KERNELS = ROOT / "test" / "julia" / "kernels.jl"

READY = 'ready() = ccall(:write, Cint, (Cint, Cstring, Csize_t), 1, "ready\\n", 6)\n'
SPIN = "spin(n=Ref(0)) = (ready(); while true; n[] += length(string(n[])); end)\n"
ENDLESS = {
    "loop": "spin()",
    "sleep": "ready(); sleep(1000)",
    "task": "fetch(Threads.@spawn spin())",
    "compiler": "ready(); while true; @eval sum(x -> x + $(rand()), [1.0]); end",
    "python": """
        using PythonCall
        pyexec("import time; print('ready', flush=True); time.sleep(1000)", @__MODULE__)
    """,
    "finalizer": """
        using PythonCall
        pyexec("import time; wait = lambda _: (print('ready', flush=True), time.sleep(1000))", Main)
        pyexec("type('Slow', (), {'__del__': wait})()", Main)
        while true; string(rand()); end
    """,
    "caught": "try spin() catch end\nsleep(1000)",
}
LAUNCH = (
    f"y = np.zeros(32, 'f4'); scale = tiletriton.julia.include({str(KERNELS)!r}).scale; "
    "tiletriton.launch(scale, 1, np.ones(32, 'f4'), y, np.float32(3)); print('sum', y.sum())"
)


class Python:
    """A Python on a terminal of its own."""

    def __init__(self, process, terminal):
        self.process, self._terminal, self._unread = process, terminal, ""

    def type(self, text):
        os.write(self._terminal, text.encode())

    def ctrl_c(self):
        self.type("\x03")

    def expect(self, text, seconds=60):
        """What was printed before `text`."""
        deadline = time.monotonic() + seconds
        while text not in self._unread:
            left = max(deadline - time.monotonic(), 0)
            assert select.select([self._terminal], [], [], left)[0], self._unread
            try:
                self._unread += os.read(self._terminal, 4096).decode(errors="replace")
            except OSError:
                pytest.fail(f"it has ended, after: {self._unread}")
        before, _, self._unread = self._unread.partition(text)
        return before

    def expect_ready(self):
        # Julia may have to precompile.
        self.expect("ready\r\n", 1200)


@contextlib.contextmanager
def python(program, *options):
    terminal, its_end = pty.openpty()
    prelude = (
        "import fcntl, signal, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import numpy as np, tiletriton\n"
    )
    with subprocess.Popen(
        [sys.executable, *options, "-c", prelude + program],
        **dict.fromkeys(("stdin", "stdout", "stderr"), its_end),
        env=os.environ | {"PYTHON_BASIC_REPL": "1", "JULIA_NUM_THREADS": "1"},
        start_new_session=True,
    ) as process:
        os.close(its_end)
        try:
            yield Python(process, terminal)
        finally:
            process.kill()
            os.close(terminal)


@pytest.fixture(scope="module")
def has_internals(tmp_path_factory):
    """Without them, a loop that only computes can't be interrupted."""
    (file := tmp_path_factory.mktemp("internals") / "ask.jl").write_text(
        "import TileTriton; print(TileTriton.INTERNALS)"
    )
    program = f"import tiletriton; tiletriton.julia.include({str(file)!r})"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    return {b"true": True, b"false": False}[done.stdout]


@pytest.fixture
def include(tmp_path):
    def statement(code):
        (file := tmp_path / f"{len(list(tmp_path.iterdir()))}.jl").write_text(READY + SPIN + code)
        return f"tiletriton.julia.include({str(file)!r})"

    return statement


def test_a_program_ends_through_its_finally_blocks(include, has_internals):
    endless = ENDLESS["loop" if has_internals else "sleep"]
    call = include(f'try {endless} finally println("Julia cleans up") end')
    with python(f"try: {call}\nfinally: print('Python cleans up')") as program:
        program.expect_ready()
        program.ctrl_c()
        for text in ("Julia cleans up", "Python cleans up", "KeyboardInterrupt"):
            program.expect(text)
        assert program.process.wait(60) == -signal.SIGINT


def test_the_prompt_comes_back_and_the_next_launch_works(include, has_internals):
    with python("", "-i") as session:
        for name in ENDLESS if has_internals else ("sleep", "python"):
            session.type(include(ENDLESS[name]) + "\n")
            session.expect_ready()
            session.ctrl_c()
            assert "Error" not in session.expect("KeyboardInterrupt\r\n>>> ")
        session.type(LAUNCH + "\n")
        session.expect("sum 96.0")
        session.type("import time; print('rea' + 'dy'); time.sleep(1000)\n")
        session.expect_ready()
        session.ctrl_c()
        session.expect("KeyboardInterrupt")


@pytest.mark.parametrize("name", ["loop", "sleep"])
def test_a_handler_of_the_programs_own_decides(include, name, has_internals):
    if name == "loop" and not has_internals:
        pytest.skip("needs the internals of Julia 1.12")
    text = f"""
def patient(*_):
    signal.signal(signal.SIGINT, impatient)
    print("going on")
def impatient(*_):
    raise TimeoutError("enough")
signal.signal(signal.SIGINT, patient)
try: {include(ENDLESS[name])}
except TimeoutError as error: print(error)
{LAUNCH}
"""
    with python(text) as program:
        program.expect_ready()
        program.ctrl_c()
        program.expect("going on")
        program.ctrl_c()
        program.expect("enough")
        program.expect("sum 96.0")


def test_a_long_translation_ends_and_can_be_repeated(include):
    call = include("""
        import cuTile as ct
        @generated announce(y) = (ready(); nothing)
        @eval function long(y)
            announce(y)
            tile = ct.load(y, 1, (32,))
            $((:(tile = tile + tile * 0f0) for _ in 1:1000)...)
            ct.store(y, 1, tile .+ 1f0)
            return
        end
    """)
    text = f"""
import time
long, y = {call}.long, np.zeros(32, 'f4')
def translate():
    began = time.process_time()
    try: tiletriton.code_triton(long, (y,), stage="structured")
    except KeyboardInterrupt: print("interrupted")
    return time.process_time() - began
part, rest = translate(), translate()
tiletriton.launch(long, 1, y)
print("sum", y.sum(), "most was left:", rest > part)
"""
    with python(text) as program:
        program.expect_ready()
        program.ctrl_c()
        program.expect("interrupted")
        program.expect("sum 32.0 most was left: ", 300)
        assert program.expect("\r\n") == "True"


def test_while_julia_starts_the_interrupt_waits(include):
    text = f"""
import sys
sys.addaudithook(
    lambda event, names: event == "ctypes.dlsym" and "jl_parse_opts" in names and print("ready")
)
try: {include("sleep(1000)")}
except KeyboardInterrupt: print("interrupted")
{LAUNCH}
"""
    with python(text) as program:
        program.expect_ready()
        program.process.send_signal(signal.SIGINT)
        program.expect("interrupted", 1200)
        program.expect("sum 96.0")


def test_a_second_ctrl_c_ends_a_program_that_cannot_be_interrupted(include):
    with python(include("stuck() = (ready(); while true end)\nstuck()")) as program:
        program.expect_ready()
        program.ctrl_c()
        time.sleep(1)
        program.ctrl_c()
        assert program.process.wait(60) == -signal.SIGINT
