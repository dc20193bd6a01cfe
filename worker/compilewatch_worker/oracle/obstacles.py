"""Finds what kept a script from being judged: our own side, the sandbox, a limit or a missing GPU."""

import re

from compilewatch_common.signatures import Failure, is_reported
from compilewatch_common.vocabulary import ACCELERATORS
from compilewatch_worker.oracle import neighbours
from compilewatch_worker.oracle.case import Case, Judgement, infra, skip
from compilewatch_worker.oracle.trace import Raised, Trace

_OUR_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|InvalidCxxCompiler|Killed signal terminated program|"
    r"Failed to find C compiler|Python\.h: No such file|\[Errno 13\] Permission denied|"
    r"Invalid cross-device link"
)
_TAKES_NOTES = re.compile(
    r"/harness/(snapshot|randomness|recording|walk|effects|thread_state|budget|yields)\.py$"
)
_CUDA_DID_NOT_START = re.compile(
    r"CUDA driver initialization failed|CUDA unknown error|cudaGetDeviceCount|No CUDA GPUs are available|"
    r"Found no NVIDIA driver|busy or unavailable|CUDA error: (initialization error|OS call failed|"
    r"no CUDA-capable device|system not yet initialized|uncorrectable ECC)"
)
_NO_ACCELERATOR = re.compile(
    r"(?i:\b(not compiled with|not linked with support for|from the|No|without ATen_|re-initialize|"
    r"No module named 'torch\.|torch' has no attribute|start of device string:)"
    rf" ?'?({'|'.join(ACCELERATORS)})\b)|"
    r"no NVIDIA driver|Cannot access accelerator device|instantiate dummy base class|0 active drivers|"
    r"requires CUDA|"
    r"'torch\.cuda\.\w+Tensor' is not available|torch\.cuda\.\w+Tensor not available"
)
_NOT_FOR_THIS_DEVICE = re.compile(
    r"^NoValidChoicesError|^NotImplementedError: .*(?i:\b(on|for) (the )?'?(cpu|cuda)\b|only supported)"
)
_DEVICE_LOST = re.compile(r"CUDA (driver )?error|\[CUDA\]")
_NO_TOOLKIT = re.compile(
    r"CUDA_HOME environment variable is not set|fatal error: (cuda\w*\.h|crt/\w+\.h|nv/target): No such file|"
    r"cannot find -lcuda|No such file or directory: '[^']*nvcc'|nvcc: (command )?not found"
)
_SOCKET = re.compile(r"socket|gloo|TCPStore|connection\.py|resource_sharer|urllib|http/client", re.IGNORECASE)
_REFUSED = re.compile(r"Operation not permitted|Permission denied")
_OFFLINE = re.compile(r"Network is unreachable|Name or service not known|failure in name resolution|gaierror")
_NO_MODEL = re.compile(
    r"OfflineModeIsEnabled|LocalEntryNotFoundError|couldn't connect to 'https://huggingface"
)
_OUTSIDE = re.compile(r"(Permission denied|Read-only file system|No such file or directory)\W+'?(/[^'\s]+)")


def our_fault(case: Case, trace: Trace) -> Judgement | None:
    """Find a failure of this machine or of the harness, which says nothing about the bug."""
    if not trace.started:
        cause = "; ".join(trace.sandbox_gaps) or trace.output.strip().rpartition("\n")[2]
        return infra(f"the run could not start: {cause}")
    # A GPU reports a kernel's fault to whoever next asks it for anything, the harness included.
    frames = trace.raised.frames if trace.raised and not _DEVICE_LOST.search(trace.raised.message) else []
    if any(_TAKES_NOTES.search(file) for file, _ in frames):
        return infra("the harness does not work on this build", trace.raised)
    for raised in trace.exceptions:
        if case.device == "cuda" and _CUDA_DID_NOT_START.search(raised.message):
            return infra("CUDA did not start", raised)
        if _NO_TOOLKIT.search(raised.text) and not _NO_TOOLKIT.search(case.bug.meta.reported_error or ""):
            return skip("it needs a CUDA toolkit, which this machine lacks", raised)
        if case.moved_from and _is_not_for_this_device(case, raised):
            return skip(f"it asks for something that {case.device.upper()} does not have", raised)
        if (raised.from_compiler or raised.in_making) and (found := _OUR_FAULT.search(raised.text)):
            if _REFUSED.search(found[0]) and (denied := _denied(case, trace, raised)):
                return skip(denied, raised)  # Some debugging options have the compiler write to /tmp.
            return Judgement("infra", f"this machine cannot compile: {found[0]}", detail=raised.traceback)
    detected = trace.ending.vector_bits if trace.ending else None
    is_narrower = detected is not None and detected < (case.vector_bits or 0)
    if is_narrower and "vec_isa_ok" not in case.bug.text.lower():
        return infra(f"Inductor's detection lost this CPU's {case.vector_bits}-bit vector instructions")
    return neighbours.interference(trace)


def confinement(case: Case, trace: Trace) -> Judgement | None:
    """Name what the sandbox, a limit or the device denied to a pass, if it failed for that."""
    for raised in trace.exceptions:
        if denied := _denied(case, trace, raised):
            return skip(denied, raised)
    return None


def other_device(case: Case) -> Judgement | None:
    """Skip a bug that is not to be run on this device."""
    runs_on = case.bug.meta.runs_on
    if case.device in runs_on:
        return None
    return skip(f"this bug is tied to {runs_on[0].upper()}, and this run is on {case.device.upper()}")


def lacks_accelerator(trace: Trace) -> bool:
    """Say whether a pass asked for an accelerator that is not there."""
    return any(_NO_ACCELERATOR.search(raised.text) for raised in trace.exceptions)


def _is_not_for_this_device(case: Case, raised: Raised) -> bool:
    meta = case.bug.meta
    is_the_bug = meta.reported_error and is_reported(Failure("error", raised.signature), meta)
    return bool(_NOT_FOR_THIS_DEVICE.search(raised.text)) and not is_the_bug


def _denied(case: Case, trace: Trace, raised: Raised) -> str | None:
    text, where = raised.text, " ".join(file for file, _ in raised.frames)
    if case.device == "cpu" and _NO_ACCELERATOR.search(text):
        return "it needs a GPU, and this run is on the CPU"
    if _NO_MODEL.search(f"{text} {raised.traceback}"):
        return "it loads a model that its `models` do not list, and the sandbox has no network"
    if _REFUSED.search(text) and trace.not_private:
        is_shared_memory = re.search(r"shared memory|shm|synchronize\.py", f"{text} {where}")
        if is_shared_memory or _SOCKET.search(f"{text} {where}"):
            what = "shared memory" if is_shared_memory else "a socket"
            return (
                f"the sandbox refused {what}, as this machine cannot give a run its own ({trace.not_private})"
            )
    if _OFFLINE.search(text) or (re.search("ConnectionRefused|Permission", text) and _SOCKET.search(where)):
        return "the sandbox refused a socket to somewhere outside the run"
    if "Failed to create temporary directory" in text and _REFUSED.search(text):
        return "this torch unpacks a package in /tmp, and the run has no /tmp of its own"
    if "File too large" in text:
        return "it wrote a file larger than the limit for one file"
    if neighbours.NO_MEMORY.search(text) and trace is case.eager:
        return "it needs more than the memory limit"
    outside = _OUTSIDE.search(text)
    if outside and not outside[2].startswith((str(trace.folder.parent), str(trace.scratch), "/dev/shm/")):
        denial = "hides" if outside[1].startswith("No such") else "refused"
        return f"it uses a file outside its own folder, which the sandbox {denial}"
    return None
