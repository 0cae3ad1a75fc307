"""Host code written for CUDA runs unedited, and gives tensors the layout that CUDA would."""

import pytest

from support.capture import attempt, run

TRUE_ON_A_GPU = [
    "torch.cuda.is_available() and torch.cuda.device_count() == 1",
    "x.is_cuda and x.device == torch.device('cuda', 0) and x.get_device() == 0",
    "(x + 1).is_cuda and x[1:].is_cuda and x.new_zeros(2).is_cuda and x.new_tensor([1]).is_cuda",
    "torch.empty_like(x).is_cuda and not torch.empty_like(x, device='cpu').is_cuda",
    "not torch.ones(2).is_cuda and not (torch.ones(2) * 2).is_cuda and x.cpu().is_cpu",
    "x.cuda() is x and x.to('cuda:0') is x and x.to(x) is x",
    "torch.ones(2).to(0).is_cuda and torch.ones(2).to(x).is_cuda",
    "torch.ones(2).type_as(x).is_cuda and x.type() == 'torch.cuda.FloatTensor'",
    "torch.ones(2).to('cuda', torch.half, non_blocking=True).dtype == torch.half",
    "torch.ones(2).pin_memory().cuda().is_cuda and torch.ones(2, pin_memory=True).is_pinned()",
    "torch.tensor([1, 2], device='cuda').is_cuda and torch.as_tensor([1], device='cuda').is_cuda",
    "torch.cuda.LongTensor([1, 2]).is_cuda and x.type(torch.cuda.HalfTensor).is_cuda",
    "torch.fft.fftfreq(4, device='cuda').is_cuda",
    "torch.nn.Linear(2, 2).cuda().weight.is_cuda",
    "torch.nn.Linear(2, 2, device='cuda').to(torch.half).bias.is_cuda",
    "torch.nn.Linear(2, 2).to(0).weight.is_cuda",
    "torch.sparse_coo_tensor([[0, 1]], x[:2], device='cuda').to_dense().is_cuda",
    "x[None].to_sparse_csr().col_indices().is_cuda",
    "__import__('copy').deepcopy(x).is_cuda",
    "torch.empty(2, device='meta').to('meta').device.type == 'meta'",
    "torch.rand(2, device='cuda', generator=torch.Generator('cuda').manual_seed(1)).is_cuda",
    "torch.cuda.default_generators[0].get_state().view(torch.int64).shape == (2,)",
    "torch.accelerator.current_accelerator().type == 'cuda'",
    "triton.runtime.driver.active.get_active_torch_device() == x.device",
    "torch.compile(lambda v: v + 1, dynamic=True)(x).is_cuda",
    # A move to the GPU packs a tensor that has gaps; on the GPU the gaps stay.
    "torch.ones(4, 8)[:, :2].cuda().stride() == (2, 1)",
    "torch.ones(4, 8).cuda()[:, :2].cuda().stride() == (8, 1)",
    "torch.ones(1).expand(4).cuda().stride() == (1,)",
    "torch.randn(512, 1024, device='cuda').t().exp().abs().stride() == (1, 1024)",
]


@pytest.mark.parametrize("claim", TRUE_ON_A_GPU)
def test_it_looks_like_cuda(tmp_path, claim):
    heard = run(tmp_path, f"x = torch.ones(4, device='cuda')\nanswer = {claim}")
    assert heard.names["answer"] is True


@pytest.mark.parametrize(
    ("target", "capability", "backend"), [("sm_80", (8, 0), "cuda"), ("gfx942", (9, 4), "hip")]
)
def test_the_device_follows_the_target(tmp_path, target, capability, backend):
    source = """
        capability = torch.cuda.get_device_capability()
        backend = triton.runtime.driver.active.get_current_target().backend
        copied(torch.ones(4, device="cuda"))
    """
    heard = run(tmp_path, source, target=target)
    assert (heard.names["capability"], heard.names["backend"]) == (capability, backend)
    assert len(heard.launches) == 1


def test_default_devices(tmp_path):
    source = """
        with torch.device("cuda"):
            inside = torch.ones(2).is_cuda
            with torch.device("meta"):
                nested = torch.ones(2).is_meta
        outside = torch.ones(2).is_cuda
        torch.set_default_device("cuda")
        answers = inside, nested, outside, torch.arange(3).is_cuda, torch.tensor(1).is_cuda
    """
    assert run(tmp_path, source).names["answers"] == (True, True, False, True, True)


def test_streams_events_graphs_profilers_and_threads(tmp_path):
    source = """
        import threading
        x = torch.ones(4, device="cuda")
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), torch.cuda.device(x.device), torch.cuda.graph(graph):
            start.record()
            copied(x)
            end.record()
        graph.replay()
        torch.cuda.synchronize()
        rate = 1 / start.elapsed_time(end)
        with torch.profiler.profile() as profile, torch.cuda.nvtx.range("step"):
            copied(x)
        print(profile.key_averages().table())
        thread = threading.Thread(target=lambda: look[(1,)](copied(x) + 1))
        thread.start()
        thread.join()
    """
    heard = run(tmp_path, source)
    assert len(heard.launches) == 4
    assert heard.seen == [[2.0] * 4]


def test_a_training_step(tmp_path):
    source = """
        from torch.nn.attention import SDPBackend, sdpa_kernel
        model = torch.nn.Linear(256, 256).cuda()
        optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler()
        data = torch.utils.data.DataLoader(torch.ones(2, 1, 300, 256), num_workers=2)
        for batch in data:
            with torch.autocast("cuda"), sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
                h = model(copied(batch.cuda()))
                loss = torch.nn.functional.scaled_dot_product_attention(h, h, h).mean()
            scaler.scale(loss).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            print(f"{loss.item():.3f}")
        torch.library.wrap_triton(look)[(1,)](torch.ones(1).cuda())
    """
    heard = run(tmp_path, source)
    assert (len(heard.launches), heard.blocks) == (3, [])


def test_autocast_changes_the_dtype_that_a_kernel_gets(tmp_path):
    source = """
        x = torch.ones(4, 4, device="cuda")
        with torch.autocast("cuda", dtype=torch.bfloat16):
            copied(x @ x)
        copied(x @ x)
    """
    assert [each.views[0].dtype for each in run(tmp_path, source).launches] == [
        "bfloat16",
        "float32",
    ]


def test_backward_sees_cuda_and_expanded_gradients(tmp_path):
    source = """
        class Copy(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return copied(x)

            @staticmethod
            def backward(ctx, grad):
                assert grad.is_cuda and torch.zeros(1, device=grad.device).is_cuda
                return copied(grad)

        x = torch.randn(300, 400, device="cuda", requires_grad=True)
        Copy.apply(x * 2).sum().backward()
        assert x.grad.is_cuda
    """
    forward, backward = run(tmp_path, source).launches
    assert (forward.views[0].strides, backward.views[0].strides) == ((400, 1), (0, 0))


def test_inference_mode_and_custom_operators(tmp_path):
    source = """
        library = torch.library.Library("capture_test", "FRAGMENT")
        library.define("duplicate(Tensor x) -> Tensor")
        library.impl("duplicate", copied, "CUDA")
        with torch.inference_mode():
            x = torch.arange(6, device="cuda").view(2, 3)
            look[(1,)](torch.ops.capture_test.duplicate(x).t().reshape(-1).to(torch.int32))
        del library
    """
    assert run(tmp_path, source).seen == [[0, 3, 1, 4, 2, 5]]


def test_tensors_larger_than_memory_are_never_touched(tmp_path):
    source = """
        for make in (torch.empty, torch.zeros, torch.ones, torch.randn):
            copied(make(1 << 35, device="cuda") * 2)
    """
    assert [each.views[0].buffer.nbytes for each in run(tmp_path, source).launches] == [1 << 37] * 4


def test_benchmarks_call_each_case_once(tmp_path):
    source = """
        @triton.testing.perf_report(triton.testing.Benchmark(
            x_names=["n"], x_vals=[8, 16], line_arg="kind", line_vals=["ours", "theirs"],
            line_names=["a", "b"], plot_name="copy", args={"scale": 2}))
        def benchmark(n, kind, scale):
            x = torch.ones(n * scale, device="cuda")
            work = (lambda: copied(x)) if kind == "ours" else x.clone
            middle, low, high = triton.testing.do_bench(work, quantiles=[0.5, 0.2, 0.8])
            return n / middle, n / low, n / high

        benchmark.run(print_data=True, show_plots=True, save_path=".")
    """
    heard = run(tmp_path, source)
    assert [each.views[0].shape for each in heard.launches] == [(16,), (32,)]
    assert not heard.blocks


def test_wrong_shapes_raise_as_they_would_on_a_gpu(tmp_path):
    source = """
        out = copied(torch.ones(3, 4, device="cuda"))
        out @ out
    """
    heard = attempt(tmp_path, source)
    assert heard.failure.code == "driver-error"
    assert heard.failure.span.line == heard.line_of("out @ out")


def test_nothing_stays_patched(tmp_path):
    import torch

    before = torch.empty, torch.cuda.is_available
    run(tmp_path, "torch.set_default_dtype(torch.half)")
    assert (torch.empty, torch.cuda.is_available) == before
    assert torch.get_default_dtype() == torch.float32
    assert "device" not in vars(torch.Tensor)
