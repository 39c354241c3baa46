"""Cases that know nothing of tiletriton. They must hold on a GPU and on its stand-in."""

import copy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cuda.tile as ct
import cupy as cp
import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint


@ct.kernel
def add(a, b, c):
    ct.store(c, 0, ct.load(a, 0, 8) + ct.load(b, 0, 8))


def added(a, b):
    c = torch.empty_like(a)
    ct.launch(torch.cuda.current_stream(), (1,), add, (a, b, c))
    return c


def ones():
    return torch.ones(8, device="cuda")


@pytest.mark.parametrize(
    "make",
    [
        ones,
        lambda: torch.ones(8, device=0),
        lambda: torch.ones(8).cuda(),
        lambda: torch.ones(8).pin_memory().to("cuda:0", non_blocking=True),
        lambda: torch.ones(8, dtype=torch.int8).to(ones()),
        lambda: torch.ones(8).type_as(ones()),
        lambda: torch.ones(8).to(dtype=torch.float32, device=torch.device("cuda")),
        lambda: torch.as_tensor(np.ones(8, "f"), device="cuda"),
        lambda: torch.ones_like(torch.zeros(8), device="cuda"),
        lambda: ones().new_ones(8),
        lambda: torch.cat([ones(), ones()])[torch.arange(8)] * torch.tensor(1),
        lambda: torch.stack([ones(), ones()]).max(0).values.double().float(),
        lambda: copy.deepcopy(ones()),
        lambda: torch.nn.LayerNorm(8).cuda().weight.data,
        lambda: torch.nn.LayerNorm(8).to("cuda").weight.detach(),
    ],
)
def test_tensors_on_the_gpu(make):
    x = make()
    assert x.is_cuda and not x.is_cpu and x.device == torch.device("cuda", 0)
    assert added(x, x).cpu().numpy().tolist() == [2] * 8


def test_a_move_copies():
    source = np.ones(8, "f")
    host = torch.from_numpy(source)
    for x in (host.cuda(), torch.as_tensor(source, device="cuda"), host.to(0)):
        x.zero_().cpu().fill_(5)
        assert x.cuda() is x and not x.any()
    assert not host.is_cuda and source.all() and "device='cuda:0'" in repr(x)


def test_the_default_device():
    with torch.device("cuda"):
        assert torch.ones(8).is_cuda and not torch.ones(8, device="cpu").is_cuda
    assert not torch.ones(8).is_cuda


def test_a_forgotten_move_fails():
    added(ones(), ones())
    with pytest.raises(ValueError, match="`b` of add on the host"):
        added(ones(), torch.ones(8))
    with pytest.raises(RuntimeError, match="same device"):
        ones() + torch.ones(8)
    with pytest.raises(RuntimeError, match="same device"):
        torch.nn.Linear(8, 8)(ones())
    with pytest.raises(TypeError, match=r"Tensor\.cpu\(\)"):
        ones().numpy()
    with pytest.raises(AssertionError, match="device"):
        torch.testing.assert_close(ones(), torch.ones(8))


def test_streams_events_and_ranges():
    stream, (start, end) = torch.cuda.Stream(), (torch.cuda.Event(enable_timing=True) for _ in "se")
    with torch.cuda.stream(stream), torch.cuda.nvtx.range("sum"), torch.cuda.device(0):
        start.record()
        total = added(ones(), ones())
        end.record()
    torch.cuda.current_stream().wait_stream(stream)
    end.synchronize()
    assert total.sum().item() == 16 and start.elapsed_time(end) > 0


def test_generators():
    generator = torch.Generator(device="cuda")
    draws = [torch.randn(8, device="cuda", generator=generator.manual_seed(n)) for n in (1, 1, 2)]
    assert draws[0].equal(draws[1]) and not draws[0].equal(draws[2])
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.randn(8, device="cuda", generator=torch.Generator())
    assert generator.device.type == "cuda" and isinstance(torch.default_generator, torch.Generator)


def test_training_with_autocast():
    class Double(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(context, x):
            return added(x, x)

        @staticmethod
        @torch.amp.custom_bwd(device_type="cuda")
        def backward(context, gradient):
            return added(gradient.contiguous(), gradient * ones())

    model = torch.nn.Linear(8, 8).cuda()
    optimizer, before = torch.optim.Adam(model.parameters()), model.bias.detach().clone()
    scaler = torch.amp.GradScaler("cuda", init_scale=4)
    with torch.autocast("cuda"):
        output = Double.apply(hidden := model(ones()))
    assert (hidden.dtype, output.dtype) == (torch.float16, torch.float32)
    scaler.scale(output.sum()).backward()
    scaler.step(optimizer)
    assert model.bias.grad.is_cuda and model.bias.grad.tolist() == [2] * 8
    assert (model.bias < before).all()


def test_torch_computes_as_on_a_gpu(request):
    x = torch.full((4096, 64), 1 + 2**-12, device="cuda")
    assert (x @ x[:64]).min() > 64
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    assert (x @ x[:64]).max() == 64
    norm = torch.nn.LayerNorm(64, device="cuda", dtype=torch.bfloat16)
    norm(x.bfloat16()).sum().backward()
    assert norm.bias.grad.tolist() == [4096] * 64


def test_hooks_and_checkpoints():
    x = ones().requires_grad_()
    x.register_hook(lambda gradient: gradient * ones() * 3)
    checkpoint(lambda t: t * t * ones(), x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [6] * 8


def test_a_file_keeps_the_device(tmp_path):
    torch.save([ones(), torch.ones(8)], path := tmp_path / "tensors")
    for place, expected in (None, [True, False]), ("cpu", [False] * 2), ("cuda", [True] * 2):
        assert [each.is_cuda for each in torch.load(path, map_location=place)] == expected


def test_torch_and_cupy_share_memory():
    x, a = ones(), cp.ones(8, "f")
    cp.asarray(x)[0] = torch.from_dlpack(a)[1] = torch.as_tensor(a, device="cuda")[2] = 5
    assert added(x, torch.from_dlpack(a)).tolist() == [6] * 3 + [2] * 5


def test_threads():
    class Worker(threading.Thread):
        def run(self):
            self.total = added(ones(), ones()).sum().item()

    (worker := Worker()).start()
    worker.join()
    with ThreadPoolExecutor(2) as pool:
        totals = list(pool.map(lambda n: added(ones(), ones() * n).sum().item(), range(3)))
    assert [worker.total, *totals] == [16, 8, 16, 24]


def test_cupy():
    a, b = cp.random.default_rng(0).random(8, dtype=cp.float32), cp.asarray(np.arange(8, dtype="f"))
    c, start, end = cp.zeros_like(a), cp.cuda.Event(), cp.cuda.Event()
    with cp.cuda.Device(0), cp.cuda.Stream() as stream:
        start.record()
        ct.launch(cp.cuda.get_current_stream(), (1,), add, (a, b, c))
        end.record()
    stream.synchronize()
    cp.testing.assert_array_equal(c, a + b)
    c[2:] *= 0
    assert isinstance(c.sum(), cp.ndarray) and float(cp.abs(c[2:]).max()) == 0
    assert type(cp.asnumpy(c)) is type(c.get()) is np.ndarray
    assert cp.cuda.get_elapsed_time(start, end) > 0
    for mistake in (lambda: a + np.ones(8), lambda: np.asarray(a)):
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(ValueError, match="on the host"):
        ct.launch(stream, (1,), add, (a, b.get(), c))


def test_a_child_process():
    code = "import cupy, torch; print(cupy.ones(2).sum(), torch.ones(2).cuda().device)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "2.0 cuda:0\n"
