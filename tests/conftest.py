import pytest
from hypothesis import settings

from eigenlens.core.blocks.dense import DenseBlock
from eigenlens.core.blocks.sparse import SparseBlock
from eigenlens.core.sources import array

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def as_if_large(monkeypatch):
    """Send small inputs down the paths of large ones: kernels, threads and float32 products."""
    monkeypatch.setattr(DenseBlock, "compiled_from", 0)
    monkeypatch.setattr(SparseBlock, "compiled_from", 0)
    monkeypatch.setattr(array, "CELLS_PER_THREAD", 50)
    monkeypatch.setattr(array, "APPLIED_AT_ONCE", 2000)
    monkeypatch.setattr("eigenlens.core.fit.SMALL_JOB", 0)
    monkeypatch.setattr("eigenlens.core.gaps.COMPILED_FROM", 0)


@pytest.fixture(params=["plain", "large"])
def any_size(request):
    if request.param == "large":
        request.getfixturevalue("as_if_large")
