#!/usr/bin/env python
"""Take the pictures in docs/images from a run folder. Start `calibforge run --demo` first, to show live work.

Needs tmux, chromium, pngquant and `pip install playwright`.
"""

import io
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from playwright.sync_api import Page, sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

CALIBFORGE = [sys.executable, "-m", "calibforge"]
PAGE = """<body style="margin:0"><pre style="display:inline-block;margin:0;padding:12px;background:{background};
color:{foreground};font:15px/17.5px 'DejaVu Sans Mono'">{code}</pre>"""


def capture_dashboard(run: Path, columns: int, rows: int, scratch: Path) -> str:
    """What a real terminal of that size shows, with its colour codes."""
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(scratch / "tmux")]
    size = ["-x", str(columns), "-y", str(rows), "-e", "COLORTERM=truecolor"]
    subprocess.run([*tmux, "new-session", "-d", *size, *CALIBFORGE, "attach", "--dir", str(run)], check=True)
    try:
        capture = [*tmux, "capture-pane", "-p", "-e", "-N"]
        while "rounds" not in subprocess.check_output(capture, text=True):
            time.sleep(0.5)
        time.sleep(1)
        return subprocess.check_output(capture, text=True)
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


def photograph_terminal(page: Page, screen: str, out: Path) -> None:
    console = Console(record=True, file=io.StringIO(), width=500, color_system="truecolor")
    console.print(Text.from_ansi(screen.rstrip("\n")), end="")
    theme = TerminalTheme((18, 18, 18), (224, 224, 224), [(128, 128, 128)] * 8)
    page.set_content(console.export_html(theme=theme, code_format=PAGE, inline_styles=True))
    page.locator("pre").screenshot(path=out)


def photograph_report(page: Page, run: Path, out: Path, scratch: Path) -> None:
    report = scratch / "report.html"
    subprocess.run([*CALIBFORGE, "report", "--dir", str(run), "--out", str(report)], check=True)
    page.goto(report.as_uri())
    page.wait_for_selector("body.ready")
    page.screenshot(path=out, full_page=True)


@click.command(help=__doc__)
@click.argument("picture", type=click.Choice(["dashboard", "report"]))
@click.argument("run", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), default="docs/images", show_default=True)
def main(picture: str, run: Path, out: Path) -> None:
    image = out / f"{picture}.png"
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        screen = capture_dashboard(run, 120, 28, Path(scratch)) if picture == "dashboard" else None
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(
            viewport={"width": 1200, "height": 800}, device_scale_factor=1.5, offline=True
        )
        if screen:
            photograph_terminal(page, screen, image)
        else:
            photograph_report(page, run, image, Path(scratch))
    subprocess.run(["pngquant", "--force", "--strip", "--nofs", "--output", image, "128", image], check=True)


if __name__ == "__main__":
    main()
