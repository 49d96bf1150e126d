"""Headless Firefox, over WebDriver BiDi. Playwright needs commands that Debian's build lacks."""

import base64
import json
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from websockets.sync.client import connect

PATIENCE_S = 60
QUIET = """
user_pref("network.dns.disabled", true);
user_pref("app.shield.optoutstudies.enabled", false);
user_pref("datareporting.healthreport.uploadEnabled", false);
user_pref("nimbus.rollouts.enabled", false);
"""


class Tab:
    """The few methods of a Playwright page that the tests need."""

    def __init__(self, socket):
        self.socket, self.keyboard = socket, self
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(self.socket.recv(PATIENCE_S))
        assert reply["type"] == "success", reply
        return reply["result"]

    def act(self, verb, **params):
        return self.send(f"browsingContext.{verb}", context=self.context, **params)

    def goto(self, url):
        self.act("navigate", url=url, wait="complete")

    def set_viewport_size(self, size):
        self.act("setViewport", viewport=size)

    def evaluate(self, expression):
        script = f"Promise.resolve({expression}).then(JSON.stringify)"
        target = {"context": self.context}
        reply = self.send("script.evaluate", expression=script, target=target, awaitPromise=True)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"].get("value", "null"))

    def type(self, text):
        keys = [{"type": way, "value": key} for key in text for way in ("keyDown", "keyUp")]
        actions = [{"type": "key", "id": "keyboard", "actions": keys}]
        self.send("input.performActions", context=self.context, actions=actions)

    def pdf(self, format):
        assert format == "A4"
        return base64.b64decode(self.act("print", page={"width": 21.0, "height": 29.7})["data"])


@contextmanager
def open_tab():
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on PATH")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        Path(profile, "user.js").write_text(QUIET)
        command = [firefox, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                url = next(line.split()[-1] for line in process.stderr if "ws://" in line)
                with connect(f"{url}/session", max_size=None, proxy=None) as socket:
                    yield Tab(socket)
            finally:
                process.kill()
