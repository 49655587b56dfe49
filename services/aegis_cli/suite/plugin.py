"""The entry point. Every pytest run loads it, so without the flag it imports next to nothing and touches no test."""

from argparse import Namespace
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from aegis_cli import out_folder

DEFAULT_EFFORT = 8
MAX_EFFORT = 1024
RECORDER = "aegis-recorder"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aegis", "Triton kernel checks")
    group.addoption(
        "--aegis",
        action="store_true",
        help="Check every Triton launch for memory faults, overflow and races. The suite runs as usual, unisolated.",
    )
    group.addoption("--aegis-json", metavar="FILE", type=Path, help="Write the result as JSON too.")
    group.addoption(
        "--aegis-exit",
        choices=("strict", "findings", "never"),
        help="If the tests pass: exit 1 on a finding and 3 if something was not checked (strict, the default), "
        "only 1 (findings), or 0 regardless (never).",
    )
    group.addoption(
        "--aegis-effort",
        metavar="N",
        type=int,
        help=f"Run launches whole up to about N thousand programs, and sample larger ones. Default: {DEFAULT_EFFORT}.",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """A conftest may launch kernels as it loads, so watching starts before it does."""
    if getattr(early_config.known_args_namespace, "aegis", False):
        _start_recording(early_config, early_config.known_args_namespace)
    return (yield)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Reproducers fail on purpose, and those of two runs share a name, which would end the whole collection."""
    return out_folder.is_ours(collection_path) or None


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    if not options.aegis:
        for name in ("json", "exit", "effort"):
            if getattr(options, f"aegis_{name}") is not None:
                raise pytest.UsageError(f"--aegis-{name} does nothing without --aegis.")
        return
    recorder = config.pluginmanager.get_plugin(RECORDER) or _start_recording(config, options)
    # An xdist worker sends what it sees to its controller.
    if not (hasattr(config, "workerinput") or options.collectonly or options.help):
        from aegis_cli.suite.reporter import Reporter

        config.pluginmanager.register(Reporter(config, recorder), "aegis-reporter")


def _start_recording(config: pytest.Config, options: Namespace) -> Any:
    from aegis_cli.suite.recorder import Recorder

    effort = DEFAULT_EFFORT if options.aegis_effort is None else options.aegis_effort
    if not 1 <= effort <= MAX_EFFORT:
        raise pytest.UsageError(f"--aegis-effort is {effort}. It must be from 1 to {MAX_EFFORT}.")
    recorder = Recorder(config, effort, capturing=options.aegis_json is not None)
    config.pluginmanager.register(recorder, RECORDER)
    return recorder
