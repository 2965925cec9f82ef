"""Drives a headless Chromium over its debugging pipe, on local files only."""

import base64
import json
import os
import select
import subprocess

# The browser reads commands from descriptor 3, and answers on 4.
LAUNCH = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # Chromium will not start as root with its sandbox.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# Only there to end a hang.
TIMEOUT_S = 120


class Browser:
    def __init__(self, profile):
        command = ["sh", "-c", LAUNCH, "chromium", *FLAGS, f"--user-data-dir={profile}", "about:blank"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread, self.events, self.session = b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def close(self):
        self.process.stdin.close()
        self.process.wait(TIMEOUT_S)
        self.process.stdout.close()

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "Chromium hangs"
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has stopped, or is not installed"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
            assert message["method"] != "Page.javascriptDialogOpening", "the page ran an alert"
        return message

    def send(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        while "id" not in (message := self.receive()):
            pass
        assert "error" not in message, message
        return message["result"]

    def seen(self, *methods):
        """The events of these kinds since the page was opened."""
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path, width=1280, height=860, scheme="light"):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)")

    def click(self, selector, text="", across=0.5):
        """With the mouse, on the first such element whose text starts with `text`."""
        x, y = self.evaluate(f"""{{
            const all = [...document.querySelectorAll({json.dumps(selector)})];
            const element = all.find((e) => e.textContent.startsWith({json.dumps(text)}));
            element.scrollIntoView({{block: "nearest"}});
            const box = element.getBoundingClientRect();
            [box.left + box.width * {across}, box.top + box.height / 2] }}""")
        self.send("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def search(self, text):
        self.evaluate("{ const box = document.querySelector('input'); box.focus(); box.select() }")
        self.send("Input.insertText", text=text)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))
