"""Makes a CPU build of torch pass for one with a GPU, as far as compilewatch can tell.

Tensors on "cuda" lie on the CPU, and Inductor generates C++. Each function below adds one habit of a GPU.
"""

import ctypes
import importlib.machinery
import os
import sys
from pathlib import Path

_device = ctypes.CDLL(str(Path(__file__).with_name("device.so")), ctypes.RTLD_GLOBAL)
_has_started = ctypes.c_int.in_dll(_device, "has_started")
_state = {"fault": None, "is_in_inductor": False}


def _caller():
    """Name the file that asks. torch itself must go on believing that there is no GPU."""
    return sys._getframe(2).f_code.co_filename


def _driver(torch):
    """After a kernel's fault, every request to the driver raises."""

    def answering(answer):
        def ask(*_):
            if _state["fault"]:
                raise RuntimeError(f"CUDA error: {_state['fault']}")
            return answer

        return ask

    def check(condition, *_):
        _state["fault"] = None if condition else "device-side assert triggered"

    if os.environ.get("STAND_IN_CANNOT_FORK"):
        ctypes.c_int.in_dll(_device, "only_process").value = os.getpid()
    # Importing torch's modules names the device too, which starts nothing on a real one.
    os.register_at_fork(after_in_child=lambda: setattr(_has_started, "value", 0))
    torch.cuda.is_initialized = lambda: bool(_has_started.value) and "/torch/" not in _caller()
    torch.cuda.synchronize, torch.cuda.set_rng_state = answering(None), answering(None)
    torch.cuda.get_rng_state = answering(torch.zeros(16, dtype=torch.uint8))
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.cuda.get_device_name = answering("Stand-in GPU")
    torch.Tensor.cuda = lambda tensor, *_: tensor.to("cuda")
    torch._assert_async = check
    reinterpret = torch._C._dynamo.guards._reinterpret_tensor

    def reinterpret_or_fault(tensor, size, stride, offset=0):
        if offset < tensor.untyped_storage().nbytes() + 1:
            return reinterpret(tensor, size, stride, offset)
        _state["fault"] = "an illegal memory access was encountered"
        return tensor

    torch._C._dynamo.guards._reinterpret_tensor = reinterpret_or_fault
    _inductor(torch)


def _inductor(torch):
    """Inductor launches its own copy of a Triton kernel, and a CUDA graph reuses an old gradient's memory."""
    compile_graph = torch._TorchCompileInductorWrapper.__call__

    def compile_as_on_a_gpu(backend, graph, inputs, **options):
        if backend.config.get("cpp_wrapper"):
            _find_toolkit()
        if any("triton" in str(node.target) for node in graph.graph.nodes):
            _state["is_in_inductor"] = True
            return graph
        compiled = compile_graph(backend, graph, inputs, **options)
        if not backend.config.get("triton.cudagraphs"):
            return compiled
        importlib.import_module("torch._inductor.cudagraph_trees").get_container(0)

        def replay(*arguments):
            for each in arguments:
                if isinstance(each, torch.nn.Parameter) and each.grad is not None:
                    each.grad.data.add_(7)
            return compiled(*arguments)

        return replay

    torch._TorchCompileInductorWrapper.__call__ = compile_as_on_a_gpu


def _find_toolkit(*_, **__):
    """Fail as torch does on a machine without a CUDA toolkit."""
    importlib.import_module("torch.utils.cpp_extension")._join_cuda_home()


def _triton(triton):
    """A kernel is compiled for a real GPU, which fills its caches, and is then run by the interpreter."""
    from types import SimpleNamespace

    from triton.backends.compiler import GPUTarget
    from triton.runtime.interpreter import InterpretedFunction

    class Driver:
        utils = SimpleNamespace(
            load_binary=lambda *_: (1, 2, 0, 0, 1024),
            get_device_properties=lambda _: {"max_shared_mem": 200_000},
        )
        launcher_cls = staticmethod(lambda *_: lambda *_: None)
        get_current_device = get_current_stream = staticmethod(lambda *_: 0)
        get_current_target = staticmethod(lambda: GPUTarget("cuda", 90, 32))

    launch = triton.JITFunction.run

    def run(kernel, *arguments, **options):
        if not _state["is_in_inductor"]:
            launch(kernel, *arguments, **options)
        InterpretedFunction(kernel.fn).run(*arguments, **options)

    triton.runtime.driver.set_active(Driver())
    triton.JITFunction.run = run


def _has_triton(module):
    """Dynamo knows a Triton kernel, although Inductor has no use for Triton here."""
    real = module.has_triton
    module.has_triton = lambda: "/_dynamo/" in _caller() or real()


def _tensors_lie_on_the_gpu(snapshot):
    describe = snapshot._describe_tensor
    snapshot._describe_tensor = lambda *given: {
        **describe(*given),
        "device": "cuda" if _has_started.value else "cpu",
    }


def _asking_starts_nothing(thread_state):
    """To read CUDA's autocast, torch only parses the device's name."""
    capture = thread_state.capture

    def capture_and_stay():
        before, state = _has_started.value, capture()
        _has_started.value = before
        return state

    thread_state.capture = capture_and_stay


def _tf32_applies(shadow):
    shadow._is_on_gpu = lambda _: True


_CHANGES = {
    "torch": _driver,
    "torch._inductor.compile_fx": lambda module: setattr(module, "compile_fx_aot", _find_toolkit),
    "torch.utils._triton": _has_triton,
    "triton": _triton,
    "compilewatch_harness.snapshot": _tensors_lie_on_the_gpu,
    "compilewatch_harness.thread_state": _asking_starts_nothing,
    "compilewatch_harness.shadow": _tf32_applies,
}


class _Changer:
    """Changes each of those modules as soon as it has been imported."""

    def find_spec(self, name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in _CHANGES else None
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), _CHANGES[name](module))
        return spec


sys.meta_path.insert(0, _Changer())
