"""Starts Julia in this process, and calls the package TileTriton in it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tiletriton.base.errors import ArgumentError, FrontEndError, Location
from tiletriton.frontends import julia_installation as installation

# A package's own directory serves as an environment. Its dependencies are all cuTile's or
# juliacall's, so any project that has those two will do, and none is changed.
_LOAD = """
try
    Base.locate_package({package}) === nothing && push!(LOAD_PATH, String(hex2bytes("{directory}")))
    "loaded " * dirname(realpath(dirname(pathof(Base.require({package})))))
catch error
    "failed " * sprint(showerror, error)
end
"""
_UUID = "43693349-b51d-46e4-bbf4-23a71bb96368"
_PACKAGE = f'Base.PkgId(Base.UUID("{_UUID}"), "TileTriton")'
_HANDLE_SIGNALS = "PYTHON_JULIACALL_HANDLE_SIGNALS"
#: The calls that interrupts.jl watches.
_LONG_CALLS = ("include", "bytecode")


class Julia(NamedTuple):
    functions: dict[str, Callable[..., Any]]
    #: Changes whenever a method is defined. Any thread may read it: that runs no Julia code.
    world: Callable[[], int]
    thread: int


def _handler_of_ctrl_c() -> Callable[..., object] | None:
    """The Python function, if it would run in this thread."""
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()
    return handler if is_main and callable(handler) else None


@contextlib.contextmanager
def _ctrl_c_twice_exits(*, hold_back: bool = False) -> Iterator[None]:
    """Not all that Julia does can be interrupted, so a second Ctrl-C ends a plain program at once.

    With `hold_back`, the first one takes effect afterwards.
    """
    handler = _handler_of_ctrl_c()
    is_interactive = hasattr(sys, "ps1") or sys.flags.inspect
    is_plain = handler is signal.default_int_handler and not is_interactive
    if handler is None or not (is_plain or hold_back):
        yield
        return
    held: list[int] = []
    ours = (lambda number, _: held.append(number)) if hold_back else handler
    try:
        signal.signal(signal.SIGINT, ours)
        if is_plain:
            # The same handler again, for one signal only.
            library = ctypes.PyDLL(None)
            library.PyOS_getsig.restype = ctypes.c_void_p
            library.sysv_signal(signal.SIGINT, ctypes.c_void_p(library.PyOS_getsig(signal.SIGINT)))
        yield
    finally:
        # Code that Julia has run may have set a handler of its own.
        if signal.getsignal(signal.SIGINT) is ours:
            signal.signal(signal.SIGINT, handler)
        if held:
            handler(signal.SIGINT, None)


def _call_interruptibly(function: Callable[..., Any], args: tuple[object, ...]) -> Any:
    """Julia runs the handlers of signals, and ends the call once `raised` has an exception."""
    raised: list[BaseException] = []
    report = sys.unraisablehook

    def rescue(unraisable: sys.UnraisableHookArgs) -> None:
        # A handler ran in the finalizer of an object that Julia's collector let go of.
        if isinstance(unraisable.exc_value, KeyboardInterrupt | SystemExit):
            raised.append(unraisable.exc_value)
        else:
            report(unraisable)

    try:
        if _handler_of_ctrl_c() is not None:
            sys.unraisablehook = rescue
        with _ctrl_c_twice_exits():
            return function(raised, *args)
    finally:
        if sys.unraisablehook is rescue:
            sys.unraisablehook = report
        if raised:
            raise raised[-1] from None


@contextlib.contextmanager
def _no_check_of_threads() -> Iterator[None]:
    """Spell out juliacall's default, where its check of that, which takes seconds, would pass."""
    threads = installation.setting("threads") or os.environ.get("JULIA_NUM_THREADS", "1")
    is_needed = threads == "1" and installation.setting("handle-signals") is None
    if is_needed:
        os.environ[_HANDLE_SIGNALS] = "no"
    try:
        yield
    finally:
        if is_needed:
            del os.environ[_HANDLE_SIGNALS]


def _import_juliacall() -> Any:
    # Julia would load its own OpenSSL first, which may be too old for Python's module.
    import ssl

    try:
        with warnings.catch_warnings():
            # juliacall gives this warning whenever torch is loaded, and the two work together.
            warnings.filterwarnings("ignore", "torch was imported before juliacall")
            with _no_check_of_threads():
                import juliacall
    except Exception as error:  # juliacall raises plain Exceptions.
        cause = str(error)
        if "did not start" in cause and ssl.OPENSSL_VERSION_INFO < (3, 5):
            cause += (
                f". Julia 1.12 and later need OpenSSL 3.5, and this Python has loaded "
                f"{ssl.OPENSSL_VERSION}: use Julia 1.11, or name Julia's libcrypto.so.3 and "
                "libssl.so.3 in LD_PRELOAD"
            )
        raise installation.unavailable(cause) from error
    return juliacall


def _evaluate(code: str) -> str:
    """Through the C API: without TileTriton, juliacall takes seconds to compile its `seval`."""
    library = ctypes.PyDLL(None)
    library.jl_eval_string.restype = ctypes.c_void_p
    library.jl_string_ptr.restype = ctypes.c_char_p
    if not (string := library.jl_eval_string(code.encode())):
        return "failed with an error that can't be shown"
    return os.fsdecode(library.jl_string_ptr(ctypes.c_void_p(string)))


def _load_package(base: Any) -> None:
    directory = bytes(installation.package_directory()).hex()
    outcome, detail = _evaluate(_LOAD.format(package=_PACKAGE, directory=directory)).split(" ", 1)
    if outcome == "loaded":
        return installation.require_same_source(detail)
    if base.find_package("cuTile") is None:
        raise FrontEndError(installation.NO_CUTILE.format(base.active_project()))
    installation.require_libpython()
    raise FrontEndError(f"the Julia package TileTriton did not load: {detail}")


@functools.cache
def start() -> Julia:
    if sys.modules.get("juliacall") is None:
        installation.install()
    # An exception in the Python code that a package runs as it loads would leave it half loaded.
    with _ctrl_c_twice_exits(hold_back=True), installation.notices_while_loading():
        base = _import_juliacall().Base
        _load_package(base)
        functions = base.seval(f"Base.require({_PACKAGE}).python_interface()")
    world = ctypes.c_size_t.from_address(functions["world"]())
    return Julia(functions, lambda: world.value, threading.get_ident())


def call(name: str, *args: object, location: Location | None = None) -> Any:
    """Call a function of frontend.jl. `location` is for errors that have none of their own."""
    julia = start()
    if threading.get_ident() != julia.thread:
        raise FrontEndError(
            "Julia can only be entered from the thread that started it; "
            "launch the kernel there once with such arguments",
            location,
        )
    try:
        function = julia.functions[name]
        return _call_interruptibly(function, args) if name in _LONG_CALLS else function(*args)
    except sys.modules["juliacall"].JuliaError as error:
        message, wrong_arguments, place = julia.functions["explain"](error.exception)
    kind = ArgumentError if wrong_arguments and name != "include" else FrontEndError
    raise kind(message, Location(*place) if place else location)
