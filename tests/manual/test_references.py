"""All that the manual names exists: pages, headings, files, commands, flags and settings."""

import re
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
import typer.main

from aegis.settings import Settings
from aegis_cli.main import app
from manual.pages import PAGES, scripts, tokens
from targets import ROOT

CLI = typer.main.get_command(app)
MANUAL = "".join(path.read_text(encoding="utf-8") for path in PAGES.values())


def anchors(path):
    headings = (text for opening, text in pairwise(tokens(path)) if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.content.lower()).replace(" ", "-") for heading in headings}


def flags_of(command):
    spellings = ((*parameter.opts, *parameter.secondary_opts) for parameter in command.params)
    return {flag for flags in spellings for flag in flags if flag.startswith("--")}


def commands(group=CLI, path=("aegis",)):
    for name, command in group.commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [((*path, name), command)]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    addresses = (token.attrs.get("href") or token.attrs.get("src") for token in tokens(PAGES[page]))
    for link in (urlsplit(address) for address in addresses if address and "://" not in address):
        path = PAGES[page].parent / link.path if link.path else PAGES[page]
        assert path.exists(), link.geturl()
        assert not link.fragment or link.fragment in anchors(path), link.geturl()


@pytest.mark.parametrize("page", PAGES)
def test_commands_have_the_flags_and_the_files_that_they_are_given(page):
    quoted = (token.content for token in tokens(PAGES[page]) if token.type == "code_inline")
    for text in (*scripts(page), *quoted):
        for line in re.findall(r"(?:^|(?<!-n)[ /])aegis ([a-z][^#|>\n]*)", text, re.M):
            command, words = CLI, line.split()
            while words and hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            assert set(re.findall(r"--[a-z-]+", line)) <= flags_of(command), line
        for path in re.findall(r"(?:^| )((?:benchmarks|deploy|examples|kernels|tests)/[\w./-]*)", text, re.M):
            assert "NAME" in path or (ROOT / path).exists(), path
        for goal in re.findall(r"^make (\w+)", text, re.M):
            assert f"\n{goal}:" in (ROOT / "Makefile").read_text(), goal


def test_every_page_command_flag_and_setting_is_in_the_manual():
    assert [page for page in PAGES if page != "README.md" and f"({page})" not in MANUAL] == []
    assert [path for path, _ in commands() if not re.search(rf"[ `|]{path[-1]}\b", MANUAL)] == []
    mentioned = {*re.findall(r"--[a-z-]+", MANUAL), *re.findall(r"--[a-z-]+", MANUAL.replace("--no-", "--"))}
    assert {path: missing for path, command in commands() if (missing := flags_of(command) - mentioned)} == {}
    assert [name for name in Settings.model_fields if name.upper() not in MANUAL] == []
