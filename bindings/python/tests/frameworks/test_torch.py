"""PyTorch's tensors on the host, and calls under torch.compile."""

import pytest
import torch
from samples import scale

import haul


@pytest.fixture
def function(cpu):
    return cpu.load(haul.build(scale))


def test_tensors_keep_their_type_and_strides(device):
    x = torch.ones(40, 6, dtype=torch.bfloat16, requires_grad=True).T
    y = torch.zeros(6, 80, dtype=torch.bfloat16)
    device.load(haul.build(scale, haul.bf16))(x, y[:, ::2], 3)
    assert (y[:, ::2] == 3).all() and (y[:, 1::2] == 0).all()


def test_autograd_learns_of_each_write(function):
    weight, x, y = torch.ones(2, 3, requires_grad=True), torch.ones(2, 3), torch.ones(2, 3)
    launch = function.bind(x[:1], y[:1], 5)
    for _ in range(2):
        from_input, from_output = (weight * x).sum(), (weight * y).sum()
        launch.run()
        from_input.backward()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            from_output.backward()


def test_a_tensor_without_a_version_is_an_output_too(function):
    with torch.inference_mode():
        y = torch.zeros(2, 3)
    function(torch.ones(2, 3), y, 5)
    assert (y == 5).all()


def test_a_warning_names_the_callers_file_once_torch_compile_is_loaded(cpu):
    def mark(b):
        b.grid(8)
        b.view("y", haul.i32, 1, "write")[b.block_id() + b.thread_id()] = 1
        b.block(1)

    torch.compiler.reset()
    with pytest.warns(haul.SampleWarning) as caught:
        cpu.load(haul.build(mark))(torch.zeros(8, dtype=torch.int32), checks=haul.Checks(sample_blocks=4))
    assert caught[0].filename == __file__


def test_a_lazily_negated_tensor_is_refused(function):
    with pytest.raises(haul.ArgumentError, match="resolve_neg"):
        function(torch.ones(2, 3, dtype=torch.complex64).conj().imag, torch.zeros(2, 3), 1)


def call(function, x, y):
    function(x, y, 2)


def bind_and_run(function, x, y):
    function.with_options(checks=haul.Checks(seed=1)).bind(x, y=y, alpha=2).run().stream.synchronize()


def build_and_call(_function, x, y):
    device = haul.Device("cpu:sm_80")
    threads = haul.find_target(device.info.target).warp_size * (haul.f16 * 2).lanes
    device.load(haul.build(scale, threads=threads), haul.CompileOptions(opt="none"))(x, y, 2)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("double", [call, bind_and_run, build_and_call])
def test_a_call_under_torch_compile(function, double):
    def model(x):
        y = torch.zeros_like(x)
        double(function, x + 1, y)
        return 3 * y

    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager")
    for columns in (3, 3, 50):
        x = torch.randint(100, (2, columns)).float()
        assert torch.equal(compiled(x), 6 * (x + 1))


@pytest.mark.parametrize("size", [8, 5000])
@pytest.mark.parametrize("route", [lambda t: t, lambda t: t.data, lambda t: t.numpy(), lambda t: t[:4]])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_block_of_the_builder_may_not_change_a_tensor_that_is_read_later(size, route, mode):
    def kernel(b):
        y, seen = b.view("y", haul.i32, 1, "write"), torch.zeros(size)
        alias, others = route(seen), [torch.eye(80).to_sparse(), torch.empty(size, device="meta"), torch.ones(size).bfloat16()]
        b.grid(1)
        with b.if_(b.thread_id() == 1):
            y[1] = len(others)
            alias[3] += 1
        y[0] = int(seen[3])

    with mode(), pytest.raises(haul.KernelError, match="read after it"):
        haul.build(kernel)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (torch.float8_e4m3fnuz, haul.f8e4m3fnuz),
        (torch.float8_e5m2fnuz, haul.f8e5m2fnuz),
        (torch.float8_e8m0fnu, haul.f8e8m0),
        (torch.float4_e2m1fn_x2, haul.f4e2m1x2),
    ],
)
def test_narrow_formats_directly_and_through_dlpack(cpu: haul.Device, theirs: torch.dtype, ours: haul.DType) -> None:
    class Exported:
        def __init__(self, tensor: torch.Tensor) -> None:
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    def reverse(b: haul.Builder) -> None:
        x, y = b.view("x", ours, 1), b.view("y", ours, 1, "write")
        b.block(256), b.grid(1)
        y[255 - b.thread_id(0)] = x[b.thread_id(0)]

    x, y = torch.arange(256).to(torch.uint8), torch.zeros(256, dtype=torch.uint8)
    cpu.load(haul.build(reverse))(Exported(x.view(theirs)), y.view(theirs))
    assert torch.equal(y, x.flip(0))
