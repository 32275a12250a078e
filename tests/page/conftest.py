import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.device import Device, launch


@pytest.fixture(scope="module")
def browser():
    """Playwright's loop would be in the way of other tests, so it lasts for one module."""
    with sync_playwright() as playwright:
        browser = launch(playwright)
        expect.set_options(timeout=30_000)
        yield browser
        browser.close()


@pytest.fixture
def pair(browser, box):
    """Pairs one more device. Whatever any of them reports as an error, or asks of another host, fails the test."""
    devices = []

    def paired(*arguments, **options):
        devices.append(Device(browser, box, *arguments, **options))
        return devices[-1]

    yield paired
    for device in devices:
        device.page.context.close()
        device.link.close()
    assert [trouble for device in devices for trouble in device.trouble] == []
