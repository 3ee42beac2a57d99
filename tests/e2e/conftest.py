import os

import pytest

pytest.register_assert_rewrite("harness", "corruption")

# These measure rates over many builds, or test other builds of dwlint. Other modules run the same code on fewer inputs.
SKIPPED_UNDER_SANITIZERS = {
    "test_cfi_execution", "test_cfi_mutations", "test_derived_plans", "test_ibm_decoders", "test_matrix",
    "test_packaging", "test_shipping",
}


def pytest_collection_modifyitems(items):
    """.ci/run sets ASAN_OPTIONS for its second run of the tests."""
    if "ASAN_OPTIONS" not in os.environ:
        return
    for item in items:
        if item.path.stem in SKIPPED_UNDER_SANITIZERS:
            item.add_marker(pytest.mark.skip(reason="too slow to repeat under the sanitizers"))
