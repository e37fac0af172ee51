"""Sparse tensors, from their components and from SciPy. Every call takes them, as it takes dense ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._calls import as_operand, choose_device, sizes_of
from ._creation import tensor
from ._runtime import Runtime
from ._tensor import Tensor

__all__ = ["Components", "components", "csr", "from_scipy", "row_sparse", "sum_into_rows", "to_scipy"]


class Components(NamedTuple):
    values: Tensor
    #: The columns of a CSR tensor, or the rows of a row-sparse one.
    indices: Tensor
    #: None if it is row-sparse.
    offsets: Tensor | None


def _parts(values: Any, *indices: Any) -> list[Tensor]:
    device = choose_device((values, *indices), None, None)
    return [as_operand(values, device), *(as_operand(part, device, np.dtype(np.int64)) for part in indices)]


def csr(shape: Sequence[int], values: Any, columns: Any, offsets: Any) -> Tensor:
    """Row r has the `values` from `offsets[r]` up to `offsets[r + 1]`, in `columns` that rise within a row."""
    return _native.csr(sizes_of(shape), *_parts(values, columns, offsets))


def row_sparse(shape: Sequence[int], values: Any, rows: Any) -> Tensor:
    """Zero but for some rows: `values[i]` is row `rows[i]`, and `rows` must rise."""
    return _native.row_sparse(sizes_of(shape), *_parts(values, rows))


def sum_into_rows(shape: Sequence[int], values: Any, rows: Any) -> Tensor:
    """The row-sparse tensor to whose row `rows[i]` each `values[i]` is added. Rows may repeat, in any order."""
    return _native.sum_into_rows(sizes_of(shape), *_parts(values, rows))


def components(sparse: Tensor, /) -> Components:
    """Copies of what a sparse tensor holds."""
    return Components(*_native.components(sparse))


def from_scipy(matrix: Any, /, *, device: str | None = None, runtime: Runtime | None = None) -> Tensor:
    """A CSR copy of a SciPy sparse matrix of any format. Entries that repeat are added up."""
    if not hasattr(matrix, "tocsr"):
        raise TypeError(f"expected a SciPy sparse matrix, got {type(matrix).__name__}")
    return tensor(matrix, device=device, runtime=runtime)


def to_scipy(matrix: Tensor, /) -> Any:
    """A `scipy.sparse.csr_array` with the elements of a tensor of rank 2, of any storage."""
    import scipy.sparse

    parts = tuple(part.numpy() for part in _native.components(matrix.to_storage("csr")))
    return scipy.sparse.csr_array(parts, shape=matrix.shape)
