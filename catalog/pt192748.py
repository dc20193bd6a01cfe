# /// script
# [tool.compilewatch]
# title = "A state that a reduce-overhead call creates, and the next call updates in place, crashes the process"
# upstream = "pytorch/pytorch#192748"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: crash", "module: cuda graphs", "oncall: pt2"]
# devices = ["cuda"]
# reported_kind = "crash"
# reported_error = "SIGSEGV"
# workaround = "Use the default mode."
# ///
import torch

torch.manual_seed(0)
project = torch.nn.Linear(64, 64, device="cuda")


@torch.compile(mode="reduce-overhead")
def step(token, memory):
    if memory is None:
        memory = torch.zeros_like(token)
    memory.copy_(memory + project(token))
    return token + memory, memory


memory = None
with torch.no_grad():
    for _ in range(4):
        mixed, memory = step(torch.randn(1, 64, device="cuda"), memory)
