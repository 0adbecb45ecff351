"""Headless Chromium, driven through ChromeDriver. It can reach loopback and nothing else."""

import http.client
import json
import os
import re
import shutil
import subprocess
from contextlib import closing, contextmanager

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self, port):
        self.port, self.prefix = port, "/session"

    def call(self, path, body=None, method="POST"):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as link:
            link.request(method, self.prefix + path, None if body is None else json.dumps(body))
            reply = link.getresponse()
            value = json.load(reply)["value"]
        assert reply.status == 200, value
        return value

    def visit(self, url):
        self.call("/url", {"url": url})

    def evaluate(self, expression):
        return self.call("/execute/sync", {"script": f"return {expression}", "args": []})

    def each(self, selector, member="innerText"):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => e.{member})")

    def complaints(self):
        """Script errors, failed loads and whatever the page's policy blocked."""
        return [entry["message"] for entry in self.call("/se/log", {"type": "browser"})]


@contextmanager
def chromium(profile):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * as_root]
    options = {"goog:chromeOptions": {"binary": binary, "args": flags}}
    with subprocess.Popen([driver, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"successfully on port (\d+)", line) for line in process.stdout)
            browser = Browser(int(next(filter(None, found))[1]))
            session = browser.call("", {"capabilities": {"alwaysMatch": options}})
            browser.prefix += f"/{session['sessionId']}"
            try:
                yield browser
            finally:
                browser.call("", method="DELETE")
        finally:
            process.terminate()
