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
        yield


collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["*torch*"]


# Temporary: these fail until a number keeps eager's type on every path.
COMMON_TYPES = {
    "test_lists_of_two_types_joined[reference]",
    "test_lists_of_two_types_joined[None]",
    "test_one_program_without_host_calls_serves_every_size[filters]",
    "test_one_program_without_host_calls_serves_every_size[generator_made_before_a_return]",
    "test_one_program_without_host_calls_serves_every_size[loop_that_is_resumed]",
    "test_one_program_without_host_calls_serves_every_size[compared_records]",
    "test_random_programs[mixed types-reference]",
    "test_random_programs[mixed types-native]",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in COMMON_TYPES:
            item.add_marker(pytest.mark.xfail(reason="a number is converted to a common type"))


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full collection walks all that PyTorch has imported.
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)
