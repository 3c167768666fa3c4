import pytest

from tests.agent.frontend.site import Site


@pytest.fixture(scope="package")
def running_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    yield site
    site.close()


@pytest.fixture
def site(running_site):
    """One agent serves most of these tests, so each finds the fallback off."""
    running_site.release()
    return running_site
