"""The command line's entry point."""

import typer

from compilewatch.check import check

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(check)


@app.callback()
def main() -> None:
    """Re-run known torch.compile bugs on every PyTorch nightly and release."""
