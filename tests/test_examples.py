"""The examples do what their README says."""

import re

import pytest
from harness import BUILD, ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture(
    params=[
        pytest.param("cpu", marks=[pytest.mark.cpu, pytest.mark.standin]),
        pytest.param("cuda", marks=pytest.mark.cuda),
    ]
)
def found_device(request, thimble):
    """The examples choose their own device, so the GPU is hidden to make them choose the CPU."""
    if request.param == "cpu":
        thimble.environment["THIMBLE_STANDIN_DEVICES"] = "0"
    return request.param


def test_the_c_example_reads_its_seven_in_the_predicted_memory(thimble, found_device):
    program = BUILD / "examples/classify"
    text = thimble.command(EXAMPLES / "digits.onnx", "digits.engine", program=program).stdout
    assert re.fullmatch(r"predicted (\d+) bytes\ndigit 7, with .*\nused \1 bytes\n", text), text
    assert thimble.inspect("digits.engine")["device"] == found_device


def test_the_demo_reads_its_three(thimble, found_device):
    thimble.environment["THIMBLE_BUILD"] = str(BUILD)
    text = thimble.command(program=EXAMPLES / "demo.sh").stdout
    assert f"digits.engine: {found_device}" in text
    assert re.search(r"ms median.*predicted.*The picture shows the digit 3 ", text, re.DOTALL)
