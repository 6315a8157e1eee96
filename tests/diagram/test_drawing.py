import pytest

from pgmuda.objective.spec import parse_spec
from pgmuda.syntax.diagnostics import SpecError


def test_the_block_is_read():
    drawing = parse_spec(
        "const k = 2; θ → x; diagram { direction = left; theta = (k, -1) }"
    ).drawing
    assert (drawing.direction, drawing.pins) == ("left", {"θ": 2 - 1j})


def test_a_variable_may_be_called_direction():
    assert (
        parse_spec("direction → x; diagram { direction = (1, 0) }").drawing.pins["direction"] == 1
    )


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("direction = rigth", "did you mean `right`"),
        ("directon = up", "did you mean `direction`"),
        ("zz = (0, 0)", "did you mean `z`"),
        ("z = 1", "expected 2 values"),
        ("z = (0, 1000)", "from -20 to 20"),
        ("z = (0, 1); x = (0, 1)", "`z` is already pinned here"),
    ],
)
def test_faults_are_located(block, message):
    with pytest.raises(SpecError, match=message) as caught:
        parse_spec(f"z → x\ndiagram {{ {block} }}")
    assert str(caught.value).startswith("<model>:2:")
