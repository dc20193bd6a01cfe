"""The comparisons behind these tests notice what would break a client, and allow what would not."""

import pytest

from tests.promises.release import losses, missing_rows, recorded
from tests.promises.schemas import Comparison


def status_route(api):
    return api["paths"]["/api/v1/bugs/{bug_id}/status"]["get"]


def schema(api, name):
    return api["components"]["schemas"][name]


def fields(api, name):
    return schema(api, name)["properties"]


def breaks_after(edit):
    today = recorded("openapi.json.gz")
    edit(today)
    return Comparison(recorded("openapi.json.gz"), today).api_breaks()


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda api: api["paths"].pop("/api/v1/grid"), "GET /api/v1/grid is gone"),
        (lambda api: status_route(api).update(security=[{"HTTPBearer": []}]), "now needs a token"),
        (lambda api: status_route(api)["parameters"].pop(), "query.device is gone"),
        (lambda api: status_route(api)["parameters"][-1].update(required=True), "device is now required"),
        (lambda api: status_route(api)["parameters"][-1]["schema"]["enum"].pop(), "device has lost values"),
        (lambda api: schema(api, "BisectionRequest")["required"].append("x"), "body.x is now required"),
        (lambda api: fields(api, "Timings").pop("compile"), "timings.compile is gone"),
        (lambda api: fields(api, "Change")["type"]["enum"].pop(), "type has lost values"),
        (lambda api: fields(api, "Change")["kind"]["anyOf"][0]["enum"].pop(), "kind has lost values"),
        (lambda api: fields(api, "Change")["id"].update(type="string"), "id was integer and is string"),
    ],
)
def test_a_break_of_the_api_is_named(edit, problem):
    assert any(found.endswith(problem) for found in breaks_after(edit))


def test_additions_to_the_api_are_allowed():
    def add(api):
        fields(api, "Change")["new"] = fields(api, "BisectionRequest")["new"] = {"type": "string"}
        status_route(api)["parameters"][-1]["schema"]["enum"].append("xpu")
        fields(api, "Change")["kind"]["anyOf"][0]["enum"].append("new")
        status_route(api)["parameters"].append({"in": "query", "name": "new", "schema": {"type": "string"}})

    assert breaks_after(add) == []


def test_an_answer_may_gain_fields_and_lose_nothing():
    released = {"items": [{"id": 1, "sentence": "Fixed.", "age": "<varies>"}]}
    assert losses(released, {"items": [{"id": 1, "sentence": "It is fixed.", "age": 2, "new": 3}]}) == []
    assert len(losses(released, {"items": [{"id": 2, "sentence": None}]})) == 3
    assert len(losses(released, {"items": []})) == 1


def test_a_row_may_gain_columns_and_lose_nothing():
    released = {"runs": [{"id": 1, "verdict": "fail"}]}
    assert missing_rows(released, {"runs": [{"id": 1, "verdict": "fail", "new": None}]}) == []
    for today in ({}, {"runs": [{"id": 1}]}, {"runs": [{"id": 1, "verdict": "pass"}]}):
        assert len(missing_rows(released, today)) == 1
