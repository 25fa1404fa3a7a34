import pytest

import vitrify

torch = pytest.importorskip("torch")


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = torch.nn.Linear(4, 4)

    def forward(self, x):
        while x.abs().max() > 1:
            x = self.inner(x).tanh() / 2
        return (x + 1).relu() * x.sigmoid().exp() - x.cos()


@pytest.fixture(scope="module")
def program():
    model = torch.nn.Sequential(Block(), Block(), Block())
    return vitrify.to_static(model).program(torch.ones(2, 4))


def test_a_repeated_layer_is_drawn_once(program):
    drawing = program.tree()
    assert drawing.count("aten.sigmoid") == drawing.count("aten.linear") == 1
    assert "1, like 0" in drawing and "2, like 0" in drawing


def test_depth_and_shapes(program):
    assert "aten" not in program.tree(depth=1)
    assert "[2,4]" in program.tree(depth=1, shapes=True)
    with pytest.raises(ValueError, match="at least 1"):
        program.tree(depth=0)
