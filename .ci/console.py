"""Uses the console in headless Chromium: console.py TRIPLETIDE [FOLDER FOR SCREENSHOTS]"""

import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, expect, sync_playwright
from services import Process, Server, free_port

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
TOKEN = "a-token-for-the-console"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PICTURES = Path(sys.argv[2]) if len(sys.argv) > 2 else None


@contextmanager
def visiting(browser: Browser, server: Process, *, width: int = 1200, dark: bool = False) -> Iterator[Page]:
    """Fails if the page throws, or asks any other server for anything."""
    url, faults = f"http://127.0.0.1:{server.port}/", []
    page = browser.new_page(
        viewport={"width": width, "height": 800}, color_scheme="dark" if dark else "light"
    )
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: faults.append(said.text) if "Security Policy" in said.text else None)
    page.on("request", lambda request: None if request.url.startswith(url) else faults.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert not faults, faults


@contextmanager
def running(server: Process) -> Iterator[None]:
    server.start()
    try:
        yield
    finally:
        server.stop()


def look(page: Page, name: str) -> None:
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{name} is too wide"
    if PICTURES and page.viewport_size:
        page.screenshot(path=PICTURES / f"{name}-{page.viewport_size['width']}.png")


def tour(page: Page) -> None:
    """Every view of the demo."""
    expect(page.locator(".u-legend")).to_contain_text(":serverRoom")
    expect(page.get_by_text("Latest report")).not_to_have_text(page.get_by_text("Latest report").inner_text())
    look(page, "time-chart")
    page.get_by_role("link", name="hazards-by-floor").click()
    page.get_by_role("button", name="Bar chart").click()
    expect(page.locator(".bars")).to_contain_text(":firstFloor")
    page.get_by_text("Plan", exact=True).click()
    expect(page.locator("details pre").last).to_contain_text("Query hazards-by-floor")
    look(page, "bar-chart")

    page.get_by_role("link", name="urgent-alarms").click()
    expect(page.locator("td a").first).to_contain_text(":alarm")
    page.get_by_role("button", name="Pause").click()
    look(page, "table")
    page.locator("td a").first.click()
    proof = page.locator(".proof", has_text=":Urgent").first
    expect(proof).to_contain_text("rdfs:subClassOf")
    expect(proof.locator(".badge.event").first).to_be_visible()
    look(page, "proofs")

    page.get_by_role("link", name="Streams").click()
    page.get_by_role("link", name="readings").click()
    expect(page.locator("tbody tr")).to_have_count(10)
    expect(page.locator("tbody")).to_contain_text("degrees")
    expect(page.locator("dd").first).not_to_have_text("…")
    look(page, "streams")

    page.get_by_role("link", name="Containers").click()
    expect(page.get_by_role("region", name="Entries")).to_contain_text("hinge")
    expect(page.get_by_role("region", name="Waiters")).to_contain_text("Leak")
    look(page, "containers")


def write_by_keyboard(page: Page, server: Server) -> None:
    expect(page.get_by_text("No query is registered yet")).to_be_visible()
    while page.evaluate("document.activeElement.textContent") != "New query":
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Valid")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(
        "SELECT ?said FROM NAMED WINDOW <w> ON <talk> [NOW]\nWHERE { BIND ('🌊' AS ?x) WINDOW <v> {} }"
    )
    expect(page.get_by_role("status")).to_contain_text("Line 2")
    expect(page.locator("mark")).to_have_text("<v>")
    expect(page.locator(".editor .keyword").first).to_have_text("SELECT")
    look(page, "editor")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(f"SELECT ?said ?n {{ ?who <urn:says> ?said ; <urn:n> ?n }} # {MARKUP}")
    for field in ["said/&?#", "talk"]:
        page.keyboard.press("Tab")
        page.keyboard.type(field)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("heading", name="said/&?#")).to_be_visible()

    server.request("POST", "/streams/talk/events", f'<urn:ann> <urn:says> "{MARKUP}" ; <urn:n> 7 .')
    for view, part in [("Table", "tbody"), ("Time chart", ".u-legend"), ("Bar chart", ".bars")]:
        page.get_by_role("button", name=view).click()
        expect(page.locator(part).first).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0

    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    server.start()
    server.request("POST", "/streams/talk/events", '<urn:ann> <urn:says> "back" ; <urn:n> 8 .')
    expect(page.locator(".bars")).to_contain_text("back")
    expect(page.get_by_role("alert")).to_be_hidden()


def flood(page: Page, server: Server) -> None:
    """10,000 rows a second, each a report. It prints the page's longest pause, and asserts no time."""
    page.get_by_role("button", name="Table").click()

    def publish() -> None:
        start = time.monotonic()
        for batch in range(50):
            numbers = range(1000 * batch, 1000 * batch + 1000)
            events = "".join(f'_:e{n} {{ <urn:ann> <urn:says> "row {n}" ; <urn:n> {n} }}\n' for n in numbers)
            server.request("POST", "/streams/talk/events", events)
            time.sleep(max(0, start + (batch + 1) / 10 - time.monotonic()))

    page.evaluate("""() => {
        let last = performance.now();
        window.longest = 0;
        setInterval(() => { longest = Math.max(longest, performance.now() - last); last = performance.now(); }, 10);
    }""")
    publisher, start = threading.Thread(target=publish), time.monotonic()
    publisher.start()
    publisher.join()
    expect(page.locator("tbody tr").first).to_contain_text("row 49999")
    expect(page.locator(".scroller tbody tr")).to_have_count(100)
    rate = 50_000 / (time.monotonic() - start)
    print(f"At {rate:,.0f} rows a second, the console's longest pause is {page.evaluate('longest'):.0f} ms")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No query is registered yet")).to_be_visible()


def sign_in(page: Page) -> None:
    for token, answer in [("wrong", "That token is not valid"), (TOKEN, "No query is registered yet")]:
        page.get_by_label("Token").fill(token)
        look(page, "sign-in")
        page.keyboard.press("Enter")
        expect(page.get_by_text(answer)).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()


def main(tripletide: str) -> None:
    expect.set_options(timeout=30_000)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder, port = Path(name), free_port()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        demo = Process(
            [tripletide, "serve", "--demo", "--listen", f"127.0.0.1:{port}"], port, folder / "demo.log"
        )
        with running(demo):
            for width, dark in [(1200, False), (375, True)]:
                with visiting(browser, demo, width=width, dark=dark) as page:
                    tour(page)
        server = Server(tripletide, folder, "open", "")
        with running(server), visiting(browser, server) as page:
            write_by_keyboard(page, server)
            flood(page, server)
        users = f'[roles.all]\nadmin = true\n[users.ann]\nroles = ["all"]\ntokens = ["{TOKEN}"]'
        server = Server(tripletide, folder, "closed", users)
        with running(server), visiting(browser, server) as page:
            sign_in(page)
    print("The console works in Chromium")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
