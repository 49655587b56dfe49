"""The API, through the generated stubs, of a gateway with no service behind it but the attestor."""

import json
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from aegis.generated import aegis_pb2 as pb
from aegis.generated.aegis_pb2_grpc import AegisServiceStub
from aegis.model import sha256
from local import SERVICES, Nats, Stack
from servers import aegis, lines, unpack
from targets import ROOT

QUEUE_DEPTH = 5
MIB = 2**20
FILE = pb.File(name="t.py", text="DOMAIN = {}")


class Api:
    def __init__(self, stack, channel):
        self.stack, self.channel, self.stub = stack, channel, AegisServiceStub(channel)

    def call(self, method, **fields):
        login = [("authorization", f"Bearer {self.stack.token}")]
        answer = getattr(self.stub, method)(getattr(pb, f"{method}Request")(**fields), metadata=login, timeout=60)
        return list(answer) if isinstance(answer, grpc.Call) else answer

    def refusal(self, method, **fields):
        with pytest.raises(grpc.RpcError) as caught:
            self.call(method, **fields)
        return caught.value.code(), caught.value.details()

    def end_all(self):
        for run in self.call("ListRuns", unfinished_only=True).runs:
            self.call("CancelRun", run_id=run.id)
            self.call("WatchRun", run_id=run.id)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, postgres):
    folder, others = unpack(tmp_path_factory.mktemp("gateway")), set(SERVICES) - {"gateway", "attestor"}
    database, env = postgres.create_database("gateway"), {"AEGIS_QUEUE_DEPTH": str(QUEUE_DEPTH)}
    with Nats(folder / "servers") as nats:
        aegis("log", "import", folder / "export.jsonl", env=nats.env("admin"))
        with (
            Stack(folder, nats, database, without=others, env=env) as stack,
            grpc.insecure_channel(stack.server) as channel,
        ):
            yield Api(stack, channel)


@pytest.fixture
def api(gateway):
    yield gateway
    gateway.end_all()


@pytest.fixture
def healed(api):
    return api.call("ListRuns").runs[0]


def test_a_finished_run_gives_its_report_and_each_artifact(api, healed, tmp_path):
    got = api.call("GetRun", run_id=healed.id)
    report = json.loads(got.report_json)
    assert (got.run, healed.verdict, healed.mode) == (healed, pb.VERDICT_HEALED, pb.MODE_HEAL)
    assert {report["patch"], report["attestation"], report["findings"][0]["reproducer"]} < set(got.artifacts)
    for name in got.artifacts:
        chunks = api.call("FetchArtifact", run_id=healed.id, name=name)
        (tmp_path / name).write_bytes(b"".join(message.chunk for message in chunks))
    covered = tmp_path / "fix.patch", tmp_path / "evidence.json"
    aegis("verify", tmp_path / "attestation.json", "--key", tmp_path / "public-key.pem", *covered)
    patch = covered[0].read_bytes()
    assert api.call("FetchArtifact", digest=sha256(patch))[0].chunk == patch


def test_a_watch_resumes_from_any_sequence_and_always_ends_with_the_report(api, healed):
    whole = api.call("WatchRun", run_id=healed.id)
    assert [message.event for message in whole] == [
        message.event for message in api.call("ReadEvents", run_id=healed.id)
    ]
    assert [bool(message.report_json) for message in whole] == [False] * (len(whole) - 1) + [True]
    assert api.call("WatchRun", run_id=healed.id, after_sequence=whole[9].event.sequence) == whole[10:]
    for after in (whole[-1].event.sequence, 2**64 - 1):
        assert api.call("WatchRun", run_id=healed.id, after_sequence=after) == [
            pb.WatchRunResponse(report_json=whole[-1].report_json)
        ]
    assert api.call("ReadEvents", after_sequence=2**64 - 1) == []


def test_pages_list_each_run_once(api):
    api.call("SubmitRun", files=[FILE])
    paged, page = [], pb.ListRunsResponse(next_page_token="")
    while not paged or page.next_page_token:
        page = api.call("ListRuns", page_size=2, page_token=page.next_page_token)
        paged += page.runs
    assert paged == list(api.call("ListRuns").runs)
    assert len(paged) > 2
    assert [list(api.call("ListRuns", id_prefix=prefix).runs) for prefix in (paged[0].id, "%", "\0")] == [
        paged[:1],
        [],
        [],
    ]


def test_a_cancelled_run_ends_once_and_is_never_clean(api):
    run = api.call("SubmitRun", files=[FILE]).run_id
    assert api.call("GetRun", run_id=run).run.verdict == pb.VERDICT_UNSPECIFIED
    assert not api.call("CancelRun", run_id=run).already_ended
    report = json.loads(api.call("WatchRun", run_id=run)[-1].report_json)
    assert (report["verdict"], report["message"]) == ("inconclusive", "The run was cancelled.")
    assert api.call("CancelRun", run_id=run).already_ended
    types = [message.event.type for message in api.call("ReadEvents", run_id=run)]
    assert types == ["RunRequested", "CancelRequested", "RunEnded"]


def test_a_pull_request_that_the_attestor_has_no_token_for_fails_at_once(api, tmp_path):
    (tmp_path / FILE.name).write_text(FILE.text)
    command = ("heal", tmp_path / FILE.name, "--pr", "a/b", "--json", "--server", api.stack.server)
    (report,) = lines(aegis(*command, env={"AEGIS_TOKEN": api.stack.token}, code=2))
    assert "Set AEGIS_GITHUB_TOKEN where the attestor runs" in report["message"]


def test_a_full_queue_refuses_all_but_a_repeat_however_many_come_at_once(api):
    def submit(request_id):
        try:
            return api.call("SubmitRun", files=[FILE], request_id=request_id).run_id
        except grpc.RpcError as error:
            return error.code()

    ids = [secrets.token_hex() for _ in range(4 * QUEUE_DEPTH)]
    with ThreadPoolExecutor(len(ids)) as pool:
        answers = list(pool.map(submit, ids))
        assert answers.count(StatusCode.RESOURCE_EXHAUSTED) == 3 * QUEUE_DEPTH
        assert list(pool.map(submit, ids)) == answers
    taken = next(name for name, answer in zip(ids, answers, strict=True) if isinstance(answer, str))
    assert api.refusal("SubmitRun", files=[FILE], seed=1, request_id=taken)[0] == StatusCode.ALREADY_EXISTS
    api.end_all()
    assert isinstance(submit(""), str)


def files(count, size):
    return [FILE, *(pb.File(name=f"m{number}.py", data=b"#" * size) for number in range(count))]


@pytest.mark.parametrize(
    ("count", "size", "words"),
    [
        (1, MIB + 1, "over 1 MiB"),
        (16, MIB, "limit of 16 MiB"),
        (20, MIB, "larger than max"),
        (2000, 0, "limit of 2000"),
    ],
)
def test_an_oversized_submission_is_refused(api, count, size, words):
    code, details = api.refusal("SubmitRun", files=files(count, size))
    assert (code, words in details) == (StatusCode.RESOURCE_EXHAUSTED, True)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"files": []}, "no files"),
        ({"files": [FILE, FILE]}, "same name"),
        *(
            ({"files": [FILE, pb.File(name=name)]}, "plain path")
            for name in ("../x.py", "/x.py", "", "a//b", "\0", "é" * 9000)
        ),
        ({"files": [FILE, pb.File(name="t.py/x.py")]}, "both a file and the folder"),
        ({"files": [pb.File(name="t.py", text="def (")]}, "t.py:1: syntax error"),
        ({"target": "other.py"}, "must be one of the files"),
        ({"arch": "sm_70"}, "sm_89"),
        ({"mode": 99}, "no mode numbered 99"),
        *(({"budget_seconds": seconds}, "budget") for seconds in (0, float("nan"), float("inf"))),
        *(({"path": path}, "4096 bytes, and no NUL") for path in ("x" * 5000, "a\0b")),
        ({"request_id": "x" * 201}, "200 characters"),
        ({"mode": pb.MODE_HEAL, "pull_request": "../x"}, "OWNER/REPO"),
        ({"pull_request": "a/b"}, "Only a heal"),
        ({"trials": 5}, "Only a tune"),
        ({"mode": pb.MODE_TUNE, "parallel": 0}, "parallel must be from 1 to 16"),
        ({"mode": pb.MODE_HEAL, "dry_run": True}, "needs pull_request"),
    ],
)
def test_a_bad_submission_names_its_fault_and_starts_nothing(api, fields, words):
    code, details = api.refusal("SubmitRun", **{"files": [FILE]} | fields)
    assert (code, words in details) == (StatusCode.INVALID_ARGUMENT, True), details
    assert not api.call("ListRuns", unfinished_only=True).runs


@pytest.mark.parametrize("run", ["absent", "*", "a.>", "é" * 9000], ids=range(4))
def test_an_unknown_run_is_not_found(api, run):
    codes = {api.refusal(method, run_id=run)[0] for method in ("GetRun", "WatchRun", "CancelRun", "ReadEvents")}
    assert codes | {api.refusal("FetchArtifact", run_id=run, name="fix.patch")[0]} == {StatusCode.NOT_FOUND}


def test_other_things_that_are_not_there(api, healed):
    assert api.refusal("FetchArtifact", run_id=healed.id, name="../signing-key.pem")[0] == StatusCode.NOT_FOUND
    assert api.refusal("FetchArtifact", digest="0" * 64)[0] == StatusCode.NOT_FOUND
    assert api.refusal("FetchArtifact")[0] == api.refusal("ListRuns", page_token="-1")[0] == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("login", [[], [("authorization", "Bearer " + "x" * 49)], [("authorization", "Bearer ")]])
def test_every_call_but_the_health_check_needs_the_token(api, login):
    paths = [
        f"/{method.containing_service.full_name}/{method.name}"
        for method in pb.DESCRIPTOR.services_by_name["AegisService"].methods
    ]
    for path in [*paths, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]:
        with pytest.raises(grpc.RpcError) as caught:
            list(api.channel.unary_stream(path)(b"", metadata=login, timeout=30))
        assert caught.value.code() == StatusCode.UNAUTHENTICATED
    health = health_pb2_grpc.HealthStub(api.channel).Check(
        health_pb2.HealthCheckRequest(service="aegis.v1.AegisService")
    )
    assert health.status == health.SERVING


def test_each_reading_command_gives_through_the_gateway_what_it_gives_at_home(api, healed, tmp_path):
    home = {"AEGIS_HOME": str(unpack(tmp_path) / "home")}
    for command in (("log", "show"), ("log", "export"), ("log", "replay"), ("report", "--out", tmp_path)):
        remote = [*command, healed.id[:8], "--json", "--server", api.stack.server]
        assert outcome(remote, {"AEGIS_TOKEN": api.stack.token}) == outcome(remote[:-2], home)
    flags = ("--json", "--server", api.stack.server)
    assert lines(aegis("log", "audit", *flags, env={"AEGIS_TOKEN": api.stack.token}))[0]["intact"]
    assert "AEGIS_TOKEN is not set" in aegis("log", "list", *flags, code=2).stderr


def outcome(args, env):
    done = aegis(*args, env=env, code=None)
    assert done.stdout
    return done.returncode, done.stdout


def test_the_committed_stubs_are_those_of_the_proto(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([ROOT / "scripts" / "generate-stubs.sh", tmp_path], check=True, env=os.environ | {"PATH": path})
    made = {path.name: path.read_text() for path in (tmp_path / "aegis" / "generated").iterdir()}
    assert made == {path.name: path.read_text() for path in Path(pb.__file__).parent.glob("*_pb2*")}


def test_lessons_are_searched_promoted_and_rejected(api):
    (lesson,) = api.call("SearchLessons", words="smallest sizes", substrate="sm_90").lessons
    assert (lesson.status, json.loads(lesson.json)["subject"]) == ("verified", "oob-write")
    assert api.call("PromoteLesson", id=lesson.id[:4]).lesson.status == "canonical"
    decision = api.call("ListRuns").runs[-1]
    events = [each.event.type for each in api.call("WatchRun", run_id=decision.id)]
    assert (decision.mode, events) == (pb.MODE_LESSONS, ["LessonPromoted", "RunEnded"])

    remote = ("--server", api.stack.server, "--json")
    done = aegis(
        "lessons", "reject", lesson.id, "--reason", "at 10.4.0.17", *remote, env={"AEGIS_TOKEN": api.stack.token}
    )
    assert (lines(done)[0]["status"], "10.4" in done.stdout) == ("rejected", False)
    assert api.refusal("PromoteLesson", id="")[0] == StatusCode.NOT_FOUND
    assert api.refusal("SearchLessons", layer="L99")[0] == StatusCode.INVALID_ARGUMENT
