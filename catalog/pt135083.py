# /// script
# [tool.compilewatch]
# title = "rrelu in training mode on a bfloat16 input that needs a gradient leaves a mutation in the graph"
# upstream = "pytorch/pytorch#135083"
# upstream_state = "closed"
# labels = ["area: inductor", "area: gradients", "area: random", "module: aotdispatch", "module: functionalization", "module: pt2-dispatcher", "oncall: pt2", "triaged"]
# reported_version = "2.4.0a0"
# reported_kind = "error"
# reported_error = "AssertionError at assert_functional_graph: n=copy, n.args[0]=convert_element_type_1, placeholders={primals_1, tangents_1}"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
leaky = torch.compile(lambda t: torch.rrelu(t, lower=0.2, upper=0.8, training=True))
source = torch.randn(4, 4, dtype=torch.bfloat16).requires_grad_()
leaky(source)
