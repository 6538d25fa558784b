"""Headless Chromium, driven through its DevTools pipe."""

import base64
import itertools
import json
import os


class Browser:
    def __init__(self, sandbox):
        commands, answers = os.pipe(), os.pipe()
        options = ["--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu"]
        options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
        script = f'exec chromium "$@" 3<&{commands[0]} 4>&{answers[1]}'
        profile = f"--user-data-dir={sandbox.folder}/browser"
        sandbox.start(
            "bash", "-c", script, "-", *options, profile, pass_fds=[commands[0], answers[1]]
        )
        os.close(commands[0])
        os.close(answers[1])
        self.commands = sandbox.cleanups.enter_context(open(commands[1], "wb", buffering=0))
        self.answers = sandbox.cleanups.enter_context(open(answers[0], "rb"))
        self.numbers, self.events, self.tab = itertools.count(1), [], {}
        target = self.ask("Target.createTarget", url="about:blank")
        self.tab = self.ask("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Network", "Log":
            self.ask(f"{domain}.enable")

    def _next_message(self):
        text = bytearray()
        while (byte := self.answers.read(1)) != b"\0":
            assert byte, "Chromium has exited"
            text += byte
        message = json.loads(text)
        self.events.append(message)
        return message

    def ask(self, method, **parameters):
        question = {"id": next(self.numbers), "method": method, "params": parameters, **self.tab}
        self.commands.write(json.dumps(question).encode() + b"\0")
        while (message := self._next_message()).get("id") != question["id"]:
            continue
        assert "error" not in message, message
        return message["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, scheme="light", width=1200, height=900):
        self.ask(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.ask(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )
        self.events.clear()
        self.ask("Page.navigate", url=path.as_uri())
        while self.evaluate("[location.href, document.readyState]") != [path.as_uri(), "complete"]:
            continue

    def evaluate(self, expression):
        answer = self.ask("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.ask("Page.captureScreenshot")["data"]))
