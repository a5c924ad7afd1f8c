"""An id that a rename found in a request may come back as a number in a tool's arguments."""

import json

import pytest

from proxy.dialects import DIALECTS


def renamed_arguments(arguments, mapping):
    call = {"type": "function_call", "call_id": "c", "name": "wait", "arguments": arguments}
    body = DIALECTS["responses"].rename(json.dumps({"output": [call]}).encode(), "application/json", mapping)
    return body and json.loads(body)["output"][0]["arguments"]


def test_an_integer_is_renamed_to_an_integer():
    arguments = '{"id": 1605, "é\\n": "run 1605", "all": [2000,1605], "ms": 16050}'
    assert renamed_arguments(arguments, {"1605": "2000", "2000": "61770"}) == (
        '{"id": 2000, "é\\n": "run 2000", "all": [61770,2000], "ms": 16050}'
    )


@pytest.mark.parametrize(("number", "new"), [("1605", "abcd"), ("1605", "0123"), ("1605.5", "2000")])
def test_any_other_number_that_holds_a_name_is_a_miss(number, new):
    assert renamed_arguments(f'{{"id": {number}}}', {"1605": new}) is None
