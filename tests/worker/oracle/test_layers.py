import pytest

from compilewatch_worker.oracle.case import fail
from compilewatch_worker.oracle.layers import failing_layer


@pytest.mark.parametrize(
    "signature", ["KeyError at _dynamo/utils.py:get", "KeyError at export/_trace.py:run"]
)
def test_a_failure_in_export_is_in_that_layer_wherever_it_was_raised(signature):
    assert failing_layer(fail("error", signature, "", way="export"), pytest.fail) == "export"
