from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.device import Device, launch, new_page


@pytest.fixture(scope="package")
def page_on():
    """One tab for each screen, since a new one is dear. Each device has a port, and so a storage, of its own.

    Playwright's loop would be in the way of other tests, so it ends with this package.
    """
    with sync_playwright() as playwright:
        browser = launch(playwright)
        expect.set_options(timeout=30_000)
        yield cache(lambda screen: new_page(browser, screen))
        browser.close()


@pytest.fixture
def pair(page_on, box):
    """Pairs the phone or the laptop. Whatever it reports as an error, or asks of another host, fails the test."""
    devices = []

    def paired(screen="phone"):
        devices.append(Device(page_on(screen), box, screen))
        return devices[-1]

    yield paired
    for device in devices:
        device.close()
    assert [trouble for device in devices for trouble in device.trouble] == []
