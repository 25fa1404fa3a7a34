"""Tests are repeatable, and touch no cache of the user's."""

import gc
import importlib.util
import sys

import hypothesis
import pytest

hypothesis.settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VITRIFY_CACHE_DIR", str(tmp_path_factory.mktemp("machine_code")))
        patch.delenv("VITRIFY_DISABLE", raising=False)
        patch.setenv("VITRIFY_RAISE_BUGS", "1")
        yield


collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["*torch*"]


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks all that PyTorch has imported.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
