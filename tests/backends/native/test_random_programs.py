"""Native code against the reference, on random programs with views, overlap and layouts.

For a long run, set VITRIFY_TEST_PROGRAMS to a number of programs.
"""

import os

import pytest
from support.random_graphs import assert_same_run, random_graph

from vitrify.backends import native


@pytest.mark.parametrize("seed", range(int(os.environ.get("VITRIFY_TEST_PROGRAMS", 60))))
def test_native_matches_reference(seed):
    graph = random_graph(seed)
    assert_same_run(graph, native.compile_graph(graph), seed)
