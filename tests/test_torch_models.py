"""torch modules, and their rows, as users bring them."""

import logging

import numpy as np
import pytest
import torch
from samples import hide
from torch import nn
from torch.utils import data

import askwise
from askwise import Deep, InputError
from askwise.surrogates.deep import torch_inputs
from askwise.surrogates.own import torch_rows

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

X = torch.randn(96, 4, generator=torch.Generator().manual_seed(0))
Y = (X @ torch.tensor([1, -2, 0.5, 0])).numpy()
MASK = torch.arange(4) < torch.arange(96)[:, None] % 4 + 1
QUICK = {"epochs": 15, "learning_rate": 0.1}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def as_it_is(network, rows):
    return Deep(network, trained=True).fit(rows, Y).predict(rows)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.attend, self.head = (
            nn.Linear(1, 4),
            nn.MultiheadAttention(4, 1, batch_first=True),
            nn.Linear(4, 1),
        )

    def forward(self, values, mask=None):
        steps = self.lift(values[..., None])
        return self.head(self.attend(steps, steps, steps, key_padding_mask=mask)[0][:, 0])


class Bits(nn.Module):
    """It takes whole numbers that no embedding looks up, and a dict whose key is its argument's name."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 1)

    def forward(self, x):
        return self.head(x["x"]).gather(1, 0 * x["place"])


@pytest.mark.parametrize("wrap", [lambda network: network, nn.DataParallel])
def test_a_boolean_mask_hides_the_padding_and_surplus_keys_are_left_out(wrap, caplog):
    network = Attention().eval()
    rows = {"values": X, "mask": ~MASK.numpy(), "token_type_ids": MASK.long(), "labels": Y, "file": ["a"] * 96}
    np.testing.assert_allclose(as_it_is(wrap(network), rows), network(X, ~MASK).detach()[:, 0], atol=1e-5)
    assert not caplog.text
    with caplog.at_level(logging.INFO, "askwise"):
        as_it_is(wrap(network), {"values": X, "msak": ~MASK})
    assert "no argument 'msak'" in caplog.text


def test_booleans_that_are_features_become_numbers_and_indices_stay_whole():
    network = Bits()
    expected = network.head(MASK.float()).detach()[:, 0]
    np.testing.assert_allclose(as_it_is(network, {"x": MASK, "place": MASK[:, :1].long()}), expected, atol=1e-6)
    np.testing.assert_allclose(as_it_is(network.head, MASK.numpy()), expected, atol=1e-6)


NETWORKS = {
    "lazy": lambda: nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.LazyLinear(1)),
    "weight_norm": lambda: nn.Sequential(nn.utils.weight_norm(nn.Linear(4, 6)), nn.Linear(6, 1)),
    "parametrised": lambda: nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 6)), nn.Linear(6, 1)),
    "parallel": lambda: nn.DataParallel(nn.Linear(4, 1)),
    "half": lambda: nn.Linear(4, 1).half(),
    "script": lambda: torch.jit.script(nn.Linear(4, 1)),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_any_kind_of_module_learns_from_bfloat16_rows(kind):
    network, rows, y = NETWORKS[kind](), X.bfloat16(), hide(Y, 48)
    random_state = torch.get_rng_state()
    learner = askwise.fit(rows, y, Deep(network, **QUICK))
    assert np.std(learner.predict(rows) - Y) < 0.3 * Y.std()
    assert learner.errors()[0].value < 0.7 * Y.std()
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("kind", ["lazy", "weight_norm"])
def test_they_can_be_linearised_and_filtered(kind):
    assert askwise.half_sample(Deep(NETWORKS[kind](), halves="linearised", **QUICK), X, Y, 4).contrasts(X).std() > 0
    stream = askwise.Stream(askwise.KalmanRegressor(network=NETWORKS[kind]()), 0.5)
    stream.run(X[:40], lambda position, row: Y[position])
    assert np.corrcoef(stream.model.network_(X).detach()[:, 0], Y)[0, 1] > 0.9


def test_cold_halves_forget_weights_that_no_layer_draws():
    backend = Deep(NETWORKS["parametrised"](), **QUICK).fit(X, Y).backend
    before = backend.state()
    backend.reset()
    assert not any(np.array_equal(*pair) for pair in zip(before, backend.state(), strict=True))


def test_a_positive_output_learns_the_labels_as_they_are():
    counts = np.log1p(np.exp(Y))
    assert (
        np.std(
            Deep(nn.Sequential(nn.Linear(4, 1), nn.Softplus()), epochs=40, learning_rate=0.1).fit(X, counts).predict(X)
            - counts
        )
        < 0.1
    )


class Records(data.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, place):
        return {"picture": X[place].numpy(), "label": -1}


def test_datasets_and_shuffled_loaders_give_the_batch_of_their_tensors():
    model, y, pairs = Deep(nn.Linear(4, 1), epochs=5), hide(Y, 48), data.TensorDataset(X, torch.tensor(Y))
    learner, expected = askwise.fit(pairs, y, model), askwise.pick(X, y, 4, model).rows.tolist()
    shuffled = data.DataLoader(data.Subset(pairs, range(96)), 10, shuffle=True, drop_last=True)
    assert askwise.pick(shuffled, y, 4, model).rows.tolist() == expected
    np.testing.assert_array_equal(learner.predict(shuffled), learner.predict(X))
    np.testing.assert_allclose(askwise.fit(Records(), y, model).predict(Records()), learner.predict(X))


def test_a_tuple_holds_an_array_for_each_argument_and_a_list_holds_items():
    assert list(torch_rows.plain((X, MASK), Attention())) == ["values", "mask"]
    assert torch.equal(torch_rows.plain(list(zip(X, Y, strict=True)), None), X)
    assert torch.equal(torch_rows.plain(list(X.bfloat16()), None), X.bfloat16().float())


def test_the_parts_of_an_item_fill_the_arguments_and_its_label_does_not():
    network, labels = Attention().eval(), torch.tensor(Y)
    for parts, mask in ((X, ~MASK, labels), ~MASK), ((X, ~MASK), ~MASK), ((X, labels), None):
        rows = torch_rows.plain(data.TensorDataset(*parts), network)
        np.testing.assert_allclose(as_it_is(network, rows), network(X, mask).detach()[:, 0], atol=1e-5)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (data.TensorDataset(X, X[:, 0], X[:, 1]), "could be a label"),
        (data.DataLoader(Records(), sampler=data.SubsetRandomSampler([1, 2])), "Subset"),
        (data.Subset([X[0], X[1, :2]], [0, 1]), "collate_fn"),
        ({"values": [[1, 2], [3]] * 48}, "Pad the rows"),
        (["a text"] * 96, "tokenizer="),
    ],
)
def test_rows_that_cannot_be_used_get_a_remedy(rows, words):
    with pytest.raises(InputError, match=words):
        askwise.fit(rows, Y, Attention())


def test_a_dataset_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(torch_rows, "MOST_DATASET_BYTES", 1_000)
    with pytest.raises(askwise.TooLargeError, match=r"\.npy"):
        askwise.fit(Records(), Y, nn.Linear(4, 1))


def test_results_leave_a_device_that_has_no_float64(monkeypatch):
    """The meta device stands for Apple's, which is not to be had everywhere."""
    monkeypatch.setattr(torch_inputs, "has_doubles", lambda device: False)
    feeder = torch_inputs.Feeder(nn.Linear(4, 1, device="meta"))
    assert (feeder.tensors(X.double()).dtype, feeder.tensors(X).device.type) == (torch.float32, "meta")
    assert feeder.on_device(np.ones(2)).device.type == "cpu"
