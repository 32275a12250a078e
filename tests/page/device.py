"""A phone or a laptop with the page open, over plain HTTP on a VPN's name."""

import os
import re
import shutil
from contextlib import closing

from playwright.sync_api import expect

from appliance.store.database import open_database
from appliance.store.keys import Keys
from tests.page.link import Link

SCREENS = {
    "phone": {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True},
    "laptop": {"viewport": {"width": 1280, "height": 800}},
}
# The browser's own toolbars would cost each test more than the page does.
_UNUSED_FEATURES = (
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "InitialWebUI", "WebUIReloadButton"),
    *("PreloadTopChromeWebUI", "SpareRendererForSitePerProcess", "HttpsUpgrades", "MediaRouter", "OptimizationHints"),
    *("Translate", "PaintHolding"),
)
_FAILED_REQUEST = "Failed to load resource"


def launch(playwright):
    """Chromium, or the Firefox that APPLIANCE_TEST_FIREFOX names. Neither can look up any name but the box's."""
    if firefox := os.environ.get("APPLIANCE_TEST_FIREFOX"):
        settings = {"network.dns.forceResolve": "127.0.0.1", "network.proxy.type": 0}
        return playwright.firefox.launch(
            channel="moz-firefox", executable_path=shutil.which(firefox), firefox_user_prefs=settings
        )
    flags = ["--host-resolver-rules=MAP box.lan 127.0.0.1, MAP * ~NOTFOUND", "--no-proxy-server", "--disable-gpu"]
    flags.append(f"--disable-features={','.join(_UNUSED_FEATURES)}")
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


def new_page(browser, name):
    screen = name.split()[0]
    if browser.browser_type.name == "firefox":  # It cannot be made to pose as a phone.
        return browser.new_page(viewport=SCREENS[screen]["viewport"])
    return browser.new_page(**SCREENS[screen], reduced_motion="reduce")


class Device:
    def __init__(self, page, box, name="phone"):
        self.page, self.box, self.link, self.trouble = page, box, Link(box), []
        self.url = f"http://box.lan:{self.link.port}"
        self._listeners = {
            "pageerror": lambda error: self.trouble.append(error),
            "dialog": lambda dialog: (self.trouble.append(dialog.message), dialog.dismiss()),
            "console": self._note_message,
            "request": self._note_request,
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)
        self.pair(name)

    def pair(self, name):
        with closing(open_database(self.box.home.database)) as db:
            code = Keys(db).offer(name, ("chat", "run", "approve"))
        self.response = self.page.goto(f"{self.url}/#pair={code}")
        expect(self.page.get_by_label("Mode", exact=True)).to_be_attached()

    def close(self):
        self.page.evaluate("localStorage.clear()")  # A later device may be given the same port.
        self.page.goto("about:blank")
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)
        self.link.close()

    def _note_message(self, message):
        if message.type == "error" and not message.text.startswith(_FAILED_REQUEST):
            self.trouble.append(message.text)

    def _note_request(self, request):
        if not request.url.startswith((f"{self.url}/", "data:", "blob:")) or "ak_" in request.url:
            self.trouble.append(request.url)

    def open(self, place):
        self.page.evaluate("place => { location.hash = place }", place)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tap(self, name):
        self.button(name).first.click()

    def confirm(self, name):
        self.page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()

    def go(self, section):
        self.page.get_by_role("navigation", name="Sections").get_by_role("link", name=re.compile(section)).click()

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).select_option(label=option)

    def type(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def send(self, text, *replies):
        if replies:
            self.box.model.says(*replies)
        self.type("Message", text)
        self.tap("Send")
        expect(self.page.locator(".bubble").last).to_contain_text(text)

    def text(self, text):
        return self.page.locator("main, dialog, .toast").get_by_text(text).filter(visible=True)

    def shows(self, text):
        expect(self.text(text).first).to_be_visible()
        assert self.page.evaluate(
            "[...document.querySelectorAll('.scroller')].every(s => s.scrollWidth <= s.clientWidth)"
        )

    def lacks(self, text):
        expect(self.text(text)).to_have_count(0)

    @property
    def badge(self):
        return self.page.locator(".bar .badge")
