"""Runs the command line in this process, which saves each test a second of imports."""

import json
from dataclasses import dataclass

from typer.testing import CliRunner

from aegis.errors import AegisError
from aegis_cli.main import app


@dataclass
class Done:
    code: int
    output: str
    errors: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.output.splitlines()]

    def checks(self, line=0):
        return {result["check"]: result for result in self.lines[line]["checks"]}


def aegis(*arguments, as_json=True):
    try:
        result = CliRunner().invoke(app, [*map(str, arguments), *["--json"] * as_json], catch_exceptions=False)
    except AegisError as error:
        return Done(error.exit_code, "", str(error))
    return Done(result.exit_code, result.stdout, result.stderr)
