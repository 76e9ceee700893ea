"""Headless Chromium, and the HTML page in it."""

import os
import re
import shutil
from pathlib import Path

from harness import require
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select


def open_browser(*flags):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium-browser") or require("chromium")
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-sync",
        "disable-background-networking",
        "disable-component-update",
        "host-resolver-rules=MAP * ~NOTFOUND",
        "window-size=1400,900",
        *["no-sandbox"] * (os.geteuid() == 0),
        *flags,
    ):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(service=Service(require("chromedriver")), options=options)


class Page:
    def __init__(self, browser, address=None):
        self.browser = browser
        browser.get("about:blank")
        browser.get(address or Path("out.html").resolve().as_uri())

    def __getitem__(self, name):
        return self.browser.find_element(By.ID, name)

    def frames(self, name):
        return self.browser.execute_script(
            "return [...document.querySelectorAll('.frame')]"
            ".filter(frame => frame.textContent === arguments[0])",
            name,
        )

    def share(self, name):
        return sum(frame.rect["width"] for frame in self.frames(name)) / self["graph"].rect["width"]

    def row(self, name):
        return round((self.frames(name)[0].rect["y"] - self["graph"].rect["y"]) / 20)

    def hover(self, frame):
        webdriver.ActionChains(self.browser).move_to_element(frame).perform()
        return self["tooltip"].text

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(found => found.innerText)",
            selector,
        )

    def lines(self, selector):
        return [" ".join(text.split()) for text in self.texts(selector)]

    def click(self, selector, text):
        found = self.browser.find_elements(By.CSS_SELECTOR, selector)
        found[self.lines(selector).index(text)].click()

    def filter(self, label, value):
        menu = self.browser.find_element(By.CSS_SELECTOR, f"select[data-label={label}]")
        Select(menu).select_by_value(f"={value}")


def colour_of(element):
    """Red, green and blue."""
    colour = element.value_of_css_property("background-color")
    return [int(number) for number in re.findall(r"\d+", colour)[:3]]
