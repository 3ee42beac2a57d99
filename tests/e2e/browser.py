"""Drives the HTML report in headless Chromium."""

import os
import shutil

import pytest
from harness import require_tools

TIMEOUT_SECONDS = 30
CHROMIUM_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
                  "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1400,1000"]

# A click on a link changes the URL at once, but the page handles that in a later task.
WAIT_UNTIL_IDLE = """
const resolve = arguments[0];
const poll = () => requestAnimationFrame(() => setTimeout(
    document.getElementById("view").ariaBusy === "false" ? resolve : poll));
poll();
"""


class Browser:
    def __init__(self):
        require_tools("chromium", "chromedriver")
        import_module = __import__ if os.environ.get("CI") else pytest.importorskip
        import_module("selenium")
        from selenium import webdriver
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=webdriver.chrome.service.Service(shutil.which("chromedriver")),
                                       options=options)
        self.driver.set_script_timeout(TIMEOUT_SECONDS)
        self.create_actions = lambda: webdriver.ActionChains(self.driver, duration=0)
        self.keys = webdriver.Keys

    def wait_until_idle(self):
        self.driver.execute_async_script(WAIT_UNTIL_IDLE)

    def open_page(self, path, fragment=""):
        self.driver.get(path.as_uri() + fragment)
        self.wait_until_idle()

    def run_script(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find_element(self, selector):
        return self.driver.find_element("css selector", selector)

    def get_texts(self, selector):
        """Return the text of each rendered element that matches `selector`, with white space collapsed."""
        texts = self.run_script("return [...document.querySelectorAll(arguments[0])]"
                                ".filter(element => element.checkVisibility()).map(element => element.innerText)",
                                selector)
        return [" ".join(text.split()) for text in texts]

    def get_text(self, selector):
        (text,) = self.get_texts(selector)
        return text

    def click_element(self, selector):
        self.find_element(selector).click()
        self.wait_until_idle()

    def focus_element(self, selector):
        self.run_script("document.querySelector(arguments[0]).focus()", selector)

    def press_keys(self, *keys):
        self.create_actions().send_keys(*keys).perform()
        self.wait_until_idle()

    def set_color_scheme(self, scheme):
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def take_console_errors(self):
        """Return the exceptions and policy violations since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]
