# /// script
# [tool.compilewatch]
# title = "A method of an object built while tracing loses its writes to a list captured from the enclosing scope"
# upstream = "pytorch/pytorch#197896"
# upstream_state = "open"
# labels = ["area: dynamo", "actionable", "bot-triaged", "dynamo-triaged", "module: correctness (silent)", "module: dynamo"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# workaround = "Create the object outside the compiled function, or use a nested function instead of a method."
# devices = ["cpu"]
# ///
import torch


def build():
    journal = []

    class Logger:
        def note(self):
            journal.append("called")

    def step(batch):
        Logger().note()
        return batch + 1

    return step, journal


@torch.compile(backend="eager")
def weigh(batch, journal):
    return batch * len(journal)


step, journal = build()
batch = torch.compile(step, backend="eager")(torch.ones(2))
got = weigh(batch, journal)
torch.testing.assert_close(got, torch.full((2,), 2.0))  # check
