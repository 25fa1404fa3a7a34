"""PyTorch code under the default, where Python takes over."""

import pytest
import torch
from support import assert_same
from torch import nn

import vitrify
from vitrify.api.fallback import recovering

pytestmark = pytest.mark.filterwarnings("ignore:This runs as Python")


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_dropout_between_recurrent_layers_is_drawn_once(layer):
    network, x = layer(3, 3, num_layers=2, dropout=0.5), torch.ones(4, 3)

    def scaled(x, exponent):
        return network(x)[0] * 2 ** int(exponent.item())

    def seeded(function):
        torch.manual_seed(0)
        return function(x, torch.tensor(-1)), torch.rand(2)

    assert_same(seeded(vitrify.to_static(scaled)), seeded(scaled))


def test_a_training_loop_stays_python():
    def trained(decorate):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 1))
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        data = torch.utils.data.TensorDataset(torch.randn(8, 3), torch.randn(8, 1))
        loader = torch.utils.data.DataLoader(data, 4, shuffle=True)

        @decorate
        def epoch():
            for x, y in loader:
                optimiser.zero_grad()
                nn.functional.mse_loss(model(x), y).backward()
                optimiser.step()

        epoch()
        return epoch, dict(model.state_dict())

    (static, got), (_, want) = trained(vitrify.to_static), trained(lambda function: function)
    assert_same(got, want)
    assert "mostly calls of Python" in str(static._dispatcher.links[-1].route.reasons[0])


def test_a_model_stops_being_compiled_for_each_structure(monkeypatch):
    monkeypatch.setattr(recovering, "_FREE_SECONDS", 0)
    static, x = vitrify.to_static(lambda x, parts: sum(parts, x)), torch.ones(2)
    for count in range(14):
        assert_same(static(x, (x,) * count), x * (count + 1))
    assert static._dispatcher.count < 14
