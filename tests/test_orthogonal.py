import numpy as np
import pytest

import askwise


@pytest.mark.parametrize("runs", [2, *range(4, 257, 4), 512, 1024, 2048, 4096])
def test_columns_are_balanced_and_orthogonal(runs):
    array = askwise.orthogonal_array(runs)
    assert array.shape == (runs, runs - 1)
    assert (np.abs(array) == 1).all()
    full = np.column_stack([np.ones(runs), array]).astype(np.float32)
    assert np.array_equal(full.T @ full, runs * np.eye(runs))


def test_the_array_of_48_is_plackett_and_burmans_cyclic_one():
    body = askwise.orthogonal_array(48)[1:]
    assert all(np.array_equal(np.roll(body[0], shift), row) for shift, row in enumerate(body))


@pytest.mark.parametrize(("runs", "nearest"), [(50, "48 or 52"), (260, "256 or 512"), (8192, "Use 4096")])
def test_other_sizes_name_the_nearest(runs, nearest):
    with pytest.raises(askwise.InputError, match=nearest):
        askwise.orthogonal_array(runs)


def test_changing_a_result_does_not_change_the_next():
    askwise.orthogonal_array(12)[:] = 0
    assert askwise.orthogonal_array(12).all()
