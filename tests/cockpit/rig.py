"""A real `aegis ui`, and a real Chromium to look at it with."""

import json
import re
from contextlib import contextmanager

import httpx2
from playwright.sync_api import expect, sync_playwright

from local import Process, free_port, tool
from local.host import LOOPBACK, ROOT, fetch
from servers import AEGIS

AXE = ROOT / "services/cockpit/node_modules/axe-core/axe.min.js"
# The `aegis log export` of `aegis heal kernels/examples/scale_shift.py --device cuda`.
H100_EXPORT, H100_RUN = ROOT / "tests/cockpit/h100-heal.jsonl.xz", "5fd9dc0aad6b"
# For a loaded machine. A wait ends as soon as what it waits for is there.
WAIT_MS = 45_000


def closed_doors():
    """The code host and the search service, at a closed port that is kept for this process. No model has a default."""
    door = f"http://{LOOPBACK}:{free_port()}"
    return {"AEGIS_GITHUB_URL": f"{door}/api/v3", "AEGIS_TAVILY_URL": door}


class Ui(Process):
    def __init__(self, home, env=None):
        self.home, self.port = home, free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        command = [*AEGIS, "ui", "--listen", f"{LOOPBACK}:{self.port}"]
        env = {"AEGIS_HOME": str(home)} | closed_doors() | (env or {})
        super().__init__(command, home.parent / f"ui-{self.port}.log", env, lambda: fetch(self.port, "/") is not None)

    @property
    def link(self):
        return re.search(r"http\S+#token=\S+", self.log.read_text())[0]

    @property
    def token(self):
        return self.link.partition("#token=")[2]

    def client(self):
        return client_of(self.url, self.token)


def client_of(url, token, **options):
    headers = {"authorization": f"Bearer {token}"}
    return httpx2.Client(base_url=url, headers=headers, timeout=WAIT_MS / 1000, trust_env=False, **options)


def beats(client, run, after=0):
    """A run's stream, to its end."""
    with client.stream("GET", f"/api/runs/{run}/events", headers={"last-event-id": str(after)}) as stream:
        stream.raise_for_status()
        for line in stream.iter_lines():
            yield from json.loads(line.removeprefix("data: ")) if line.startswith("data: ") else ()


@contextmanager
def chromium():
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        # It can look up no name, so nothing that it does leaves this machine.
        flags = ["--disable-gpu", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"]
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=flags)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """A page in a profile of its own, with all that its console says and every address that it asks for."""

    def __init__(self, browser, ui, **options):
        self.ui, self.console, self.asked = ui, [], []
        context = browser.new_context(base_url=ui.url, **{"viewport": {"width": 1440, "height": 900}} | options)
        context.set_default_timeout(WAIT_MS)
        self.page = context.new_page()
        self.page.on("console", lambda message: self.console.append(message.text))
        self.page.on("pageerror", lambda error: self.console.append(str(error)))
        self.page.on("request", lambda request: self.asked.append(request.url))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.context.close()

    def visit(self, path):
        self.page.goto(f"{path}#token={self.ui.token}")
        return self.page

    def overflow(self):
        """What reaches past the page, or past its card, and is not in a box that scrolls or cuts it."""
        return self.page.evaluate("""() => {
            const boxed = (e) => e.parentElement && (getComputedStyle(e.parentElement).overflowX !== "visible" || boxed(e.parentElement));
            const edge = (e) => (e.parentElement.closest(".card") ?? document.documentElement).getBoundingClientRect().right;
            const past = [...document.querySelectorAll("body *")].filter((e) => e.getBoundingClientRect().right > edge(e) + 1 && !boxed(e));
            const { scrollWidth, clientWidth } = document.documentElement;
            return [...(scrollWidth > clientWidth ? ["the page"] : []), ...past.map((e) => e.outerHTML.slice(0, 120))];
        }""")  # noqa: E501

    def violations(self):
        """Of any impact, under all of axe's default rules."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        found = self.page.evaluate("axe.run({resultTypes: ['violations']}).then((result) => result.violations)")
        return [(each["id"], each["impact"], each["nodes"][0]["html"], each["nodes"][0]["any"]) for each in found]
