import numpy as np
import pytest

import tenon

DENSE = np.float32([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 0, 0], [0, 0, 0, 0], [4, 5, 6, 7]])
ROWS = [np.s_[:2], np.s_[1:2], np.s_[3:3], np.s_[::-2], np.s_[-3:], [4, 0, 1, -1, 4], [1, 3], np.int64([])]


@pytest.mark.parametrize("storage", ["csr", "row_sparse"])
@pytest.mark.parametrize("key", ROWS)
def test_rows_stay_sparse(storage, key):
    rows = tenon.tensor(DENSE).to_storage(storage)[key]
    assert rows.storage == storage
    np.testing.assert_array_equal(rows.numpy(), DENSE[key], strict=True)


@pytest.mark.parametrize("key", [np.s_[:, 1:3], np.s_[2:, ::-1], np.s_[:, [3, 3, -4]]])
def test_columns_of_a_csr_matrix_stay_sparse(key):
    part = tenon.tensor(DENSE).to_storage("csr")[key]
    assert part.storage == "csr"
    np.testing.assert_array_equal(part.numpy(), DENSE[key], strict=True)


@pytest.mark.parametrize("storage", ["csr", "row_sparse"])
def test_a_huge_array_is_never_made_dense(storage):
    size = 200_000
    runtime = tenon.Runtime(config={"limits": {"memory_bytes": 64 << 20}})
    ones = tenon.ones((1, size), runtime=runtime)
    if storage == "csr":
        offsets = np.arange(size + 1).clip(0, 8) // 8 * size
        huge = tenon.sparse.csr((size, size), ones[0], np.arange(size), offsets)
    else:
        huge = tenon.sparse.row_sparse((size, size), ones, [7])
    assert [float(huge[key].sum()) for key in (np.s_[:32], [7, 7, 9], 7, 6, [[7], [0]])] == [
        size,
        2 * size,
        size,
        0,
        size,
    ]
    with pytest.raises(tenon.Error):
        tenon.ops.Gather(huge, [size]).wait()


@pytest.mark.parametrize("indices", [[3, 0], 1])
def test_a_negative_axis_counts_from_the_end(indices):
    part = tenon.ops.Gather(tenon.tensor(DENSE).to_storage("csr"), indices, axis=-1)
    np.testing.assert_array_equal(part.numpy(), DENSE[:, indices], strict=True)
