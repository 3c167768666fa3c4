import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.agent.frontend.site import Site

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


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
