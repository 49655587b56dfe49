"""A real llama.cpp server, with a model far too small to mend anything."""

import asyncio
import math

import pytest
from pydantic import Field, create_model

from aegis.advice import Exchange, exchanges
from aegis.events import PatchProposed, PatchRejected
from aegis_blue import model_turns
from aegis_cli.embedded import Embedded
from aegis_models import Question, client, edits
from aegis_models.budget import Allowance
from aegis_models.provider import Terms
from aegis_red import service as red
from aegis_red.proposals import Proposal
from local import Process, free_port, tool
from local.host import LOOPBACK, fetch
from targets import ROOT, SMALL, double

MODEL = ROOT / ".venv" / "models" / "smollm2-135m-instruct.gguf"


@pytest.fixture
def llama(tmp_path, monkeypatch):
    assert MODEL.is_file(), "`make test` fetches the model"
    # A plainer request would hide the server's objection to a schema.
    monkeypatch.setattr(client._Dialect, "after", lambda *_: None)
    port = free_port()
    command = [tool("llama-server"), "--model", MODEL, "--alias", "SmolLM2", "--host", LOOPBACK, "--port", port]
    command += ["--temp", 0, "--threads", 1, "--poll", 0, "--parallel", 1, "--ctx-size", 4096, "--no-warmup"]
    # conda-forge's build has no instructions for half precision, and these make it several times faster.
    command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32", "--ubatch-size", 128]
    one_thread = {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with Process(command, tmp_path / "llama.log", one_thread, ready=lambda: fetch(port, "/health") is not None):
        yield f"http://{LOOPBACK}:{port}/v1"


class BlueAsks(Embedded):
    """Red's question is long, and would double the time of the test."""

    def services(self, request):
        return [red.service() if service.name == "red" else service for service in super().services(request)]


def test_the_gate_rejects_a_small_model_s_nonsense(llama, configure, run, tmp_path, monkeypatch):
    # It would repeat itself until it was cut off, so the schema that the server enforces is given an end.
    short = (str, Field(max_length=24))
    monkeypatch.setattr(edits, "Edit", create_model("Edit", __base__=edits.Edit, text=short))
    monkeypatch.setattr(edits, "Patch", create_model("Patch", __base__=edits.Patch, summary=short))
    monkeypatch.setattr(edits, "MAX_EDITS", 1)
    monkeypatch.setattr(model_turns, "JOINT_TURNS", 1)
    configure("smollm2", url=llama, key="", reply_tokens=256)
    finished = run("heal", double(tmp_path, SMALL, ("x * 2, mask", "x * x, mask")), BlueAsks)
    events, report = [record.event for record in finished.records], finished.report
    proposed = [event for event in events if isinstance(event, PatchProposed)]
    assert {proposal.author for proposal in proposed} == {"smollm2"}, exchanges(finished.records)
    assert [event.proposal for event in events if isinstance(event, PatchRejected)] == proposed
    assert (report.verdict, report.patch, len(report.findings)) == ("defective", None, 1)
    assert f"The gate rejected {len(proposed)} patch" in report.message
    assert [(each.step, each.trouble) for each in exchanges(finished.records)] == [("patch 1", None), ("patch 2", None)]


def test_it_takes_red_s_schema_and_a_reply_that_it_cuts_off_is_not_used(llama, configure):
    provider, question = configure("smollm2", url=llama, key=""), Question("Propose cases.", "n < 9", Proposal)
    blank, terms = Exchange(model="smollm2", step="", question=""), Terms(Allowance(math.inf, 0, 4), math.inf)
    exchange = asyncio.run(provider.exchange(blank, question, terms))
    assert (exchange.trouble, exchange.answer) == ("truncated", "")
    assert 4 < exchange.tokens < question.most_tokens
