"""Keeps the tests, doctests included, out of the user's cache."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAMMOJAX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
