"""A launch is ordered with the streams that its arrays are in use on."""

import types

import cuda.tile as ct
import numpy as np
import pytest
from launch_kernels import DELAY, OnlyCudaInterface, OnlyDlpack, copy, increment

import tiletriton


@ct.kernel
def add(a, b, c):
    ct.store(c, (0,), ct.load(a, (0,), (64,)) + ct.load(b, (0,), (64,)))


def announced(interface, stream):
    return OnlyCudaInterface(
        types.SimpleNamespace(__cuda_array_interface__=interface | {"stream": stream})
    )


@pytest.fixture
def card(rocm):
    """Work that is queued here runs only when something waits for it."""

    def pending(stream):
        """An array that will hold ones once `stream` has run."""
        array = rocm.array(np.zeros(64, np.float32))
        rocm.enqueue(stream, lambda: rocm.peek(array).fill(1))
        return array

    def foreign(array, stream):
        interface = {"data": (array.data.ptr, False), "shape": (np.int64(64),), "typestr": "<f4"}
        return announced(interface | {"strides": np.array([4])}, stream)

    rocm.pending, rocm.foreign = pending, foreign
    return rocm


@pytest.mark.parametrize("is_named", [False, True])
def test_every_stream_of_the_interface_is_waited_for_and_waits_in_turn(card, is_named):
    kernel, streams = ct.kernel(add._pyfunc), [card.new_stream() for _ in range(4)]
    for _ in range(3):
        arrays = [card.pending(stream) for stream in streams[:3]]
        args = map(card.foreign, arrays, streams)
        tiletriton.launch(kernel, 1, *args, stream=streams[3] if is_named else None)
        assert card.dispatches[-1].stream == streams[3 if is_named else 0]
        card.wait(streams[2])
        assert (card.peek(arrays[2]) == 2).all()


def test_a_named_stream_waits_for_cupys_current_one_and_not_the_reverse(card):
    current, named = card.new_stream(), card.new_stream()
    card.use(current)
    x = card.pending(current)
    tiletriton.launch(ct.kernel(increment._pyfunc), 1, x, stream=named)
    card.wait(named)
    assert (card.peek(x) == 2).all()
    tiletriton.launch(ct.kernel(increment._pyfunc), 1, x, stream=named)
    card.wait(current)
    assert (card.peek(x) == 2).all()


def test_a_blocking_stream_needs_no_event_for_the_default_one(card, monkeypatch):
    monkeypatch.setattr(card.cupy.cuda.runtime, "eventCreateWithFlags", None)
    x = card.cupy.asarray(np.zeros(64, np.float32))
    tiletriton.launch(ct.kernel(increment._pyfunc), 1, x, stream=(stream := card.new_stream(0)))
    assert card.dispatches[-1].stream == stream


@pytest.mark.parametrize("how", ["named", "of a later array"])
def test_a_dlpack_exporter_is_told_the_launchs_stream(card, how):
    stream, asked = card.new_stream(), []
    x, y = card.pending(stream), card.pending(stream)

    class Exporter:
        def __dlpack_device__(self):
            return 10, 0

        def __dlpack__(self, stream):
            asked.append(stream)
            interface = np.zeros(64, np.float32).__array_interface__ | {"data": (x.data.ptr, False)}
            return np.asarray(types.SimpleNamespace(__array_interface__=interface)).__dlpack__()

    kernel = ct.kernel(copy._pyfunc)
    for _ in range(2):
        asked.clear()
        if how == "named":
            tiletriton.launch(kernel, 1, Exporter(), y, stream=stream)
        else:
            tiletriton.launch(kernel, 1, Exporter(), card.foreign(y, stream))
        assert set(asked) == {card.dispatches[-1].stream} == {stream}


@pytest.mark.gpu
@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("how", ["interface", "dlpack"])
def test_on_a_gpu(how, is_named):
    torch = pytest.importorskip("torch")
    a, b, c = (torch.zeros(64, device="cuda") for _ in range(3))
    first, second, named = (torch.cuda.Stream() for _ in range(3))

    def launch():
        args = [announced(x.__cuda_array_interface__, first.cuda_stream) for x in (a, b, c)]
        other = announced(b.__cuda_array_interface__, second.cuda_stream)
        args[1] = OnlyDlpack(b) if how == "dlpack" else other
        tiletriton.launch(add, 1, *args, stream=named if is_named else None)

    launch()
    torch.cuda.synchronize()
    with torch.cuda.stream(second):
        torch.cuda._sleep(DELAY)
        b.fill_(3)
        launch()
    assert not second.query(), "the host waited for the stream"
    with torch.cuda.stream(first):
        assert c.tolist() == [3] * 64
