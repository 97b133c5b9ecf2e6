"""The frameworks that take too long to start for every run of the tests."""

import pytest
from cluster.test_checkpoint_frameworks import crash_and_resume


@pytest.mark.parametrize("framework", ["rename", "dcp-async", "deepspeed", "lightning", "trainer"])
def test_weights_equal_an_undisturbed_runs(make_lab, framework):
    crash_and_resume(make_lab, framework)
