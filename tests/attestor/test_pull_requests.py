"""Pull requests, on a real Gitea."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from aegis.pulls import Destination
from aegis.store import open_store
from attestor.gitea import git
from local import Process
from servers import AEGIS, aegis, lines, settings_on

KERNEL = "src/ops/double.py"


def opens(request):
    return request.startswith("POST") and request.endswith("/pulls")


def writes(gitea):
    return [r for r in gitea.requests if "receive-pack" in r or not (r.startswith("GET") or "upload-pack" in r)]


def pytest_in(checkout, test, env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    return subprocess.run(command, cwd=checkout, env=os.environ | env, capture_output=True, text=True).stdout


def test_one_opens_across_crashes_and_its_test_fails_before_the_patch_and_passes_after(healed, gitea, home, tmp_path):
    repository = gitea.new_repository(healed.files)
    healed.interrupted_in(home, Destination(repository=repository))
    command = [*healed.command, "--pr", repository, "--json"]

    for reaches_the_host in (False, True):

        def crash(request, pass_on, reaches_the_host=reaches_the_host):
            answer = pass_on() if reaches_the_host or not opens(request) else None
            return process.kill() if opens(request) else answer

        gitea.meddle = crash
        with subprocess.Popen([*AEGIS, *command], env=os.environ | healed.env | {"TMPDIR": str(tmp_path)}) as process:
            assert process.wait() == -signal.SIGKILL
        assert (len(gitea.branches(repository)), len(gitea.pulls(repository))) == (2, reaches_the_host)

    gitea.meddle = None
    done = aegis(*command, env=healed.env)
    (report,), (pull,) = lines(done), gitea.pulls(repository)
    assert (report["run"], report["verdict"], report["pull_request"]["url"]) == ("resumed", "healed", pull["html_url"])
    assert (report["pull_request"]["status"], report["pull_request"]["message"]) == ("already-open", None)
    assert sum("POST" in request and "receive-pack" in request for request in gitea.requests) == 1
    assert pull["title"] == "Fix an out-of-bounds write in kernel"
    assert all(words in pull["body"] for words in (f"{KERNEL}:", "n=1", "not measured", "aegis.reproduce("))
    assert Path(report["attestation"]).read_text() in pull["body"]
    assert str(healed.folder) not in pull["body"]

    # The project is also installed with its defect, so only a test of the checkout can pass.
    checkout = gitea.clone(repository, pull["head"]["ref"], tmp_path / "checkout")
    kernel, target, test = git(checkout, "diff", "--numstat", "origin/main").splitlines()
    assert (kernel, Path(target).name, Path(test := test.split()[2]).parent.name) == (
        f"1\t1\t{KERNEL}",
        "target.py",
        "tests",
    )
    assert "1 passed" in pytest_in(checkout, test, healed.env)
    git(checkout, "checkout", "origin/main", KERNEL)
    assert "AssertionError: oob-write" in pytest_in(checkout, test, healed.env)

    seen = [done.stdout, done.stderr, *gitea.requests]
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    token = gitea.tokens["maintainer"]
    assert not any(token in text for text in seen) and not any(token.encode() in data for data in stored)
    gitea.requests.clear()
    assert (lines(aegis("log", "replay", "resumed", "--json"))[0]["same"], gitea.requests) == (True, [])


def test_healing_again_finds_the_first_whether_it_is_open_closed_or_merged(healed, gitea, finish):
    repository = gitea.new_repository(healed.files)
    first = finish(repository).pull_request
    assert (first.status, first.base, first.url) == ("opened", "main", gitea.pulls(repository)[0]["html_url"])

    def again():
        gitea.requests.clear()
        report = finish(repository)
        assert (report.verdict, report.pull_request.url, writes(gitea)) == ("healed", first.url, [])
        return report.pull_request.status, report.exit_code

    assert again() == ("already-open", 0)
    gitea.api("PATCH", f"/repos/{repository}/pulls/1", state="closed")
    assert again() == ("closed", 2)
    gitea.api("PATCH", f"/repos/{repository}/pulls/1", state="open")
    deadline = time.monotonic() + 60  # Gitea looks for conflicts in the background.
    while not gitea.api("GET", f"/repos/{repository}/pulls/1")["mergeable"] and time.monotonic() < deadline:
        time.sleep(0.1)
    gitea.api("POST", f"/repos/{repository}/pulls/1/merge", Do="squash", delete_branch_after_merge=True)
    assert again() == ("merged", 0)


def test_an_outsider_goes_through_a_fork_even_one_that_is_behind(healed, gitea, finish, monkeypatch):
    monkeypatch.setenv("AEGIS_GITHUB_TOKEN", gitea.tokens["outsider"])
    repository = gitea.new_repository(healed.files)
    fork = repository.replace("maintainer/", "outsider/")

    def refuse_the_push(request, pass_on):
        return (500, [], b"") if "receive-pack" in request else pass_on()

    gitea.meddle = refuse_the_push
    failed, forked_at = finish(repository), gitea.branches(fork)["main"]
    assert (failed.verdict, failed.exit_code, failed.pull_request.status) == ("healed", 3, "failed")

    gitea.meddle = None
    gitea.commit(repository, {"README.md": b"Newer than the fork."})
    opened, (pull,) = finish(repository).pull_request, gitea.pulls(repository)
    assert (opened.status, pull["head"]["repo"]["full_name"], pull["head"]["ref"]) == ("opened", fork, opened.branch)
    assert (list(gitea.branches(repository)), gitea.branches(fork)["main"]) == (["main"], forked_at)
    assert pull["merge_base"] == gitea.branches(repository)["main"]
    assert finish(repository).pull_request.status == "already-open"


def test_a_branch_left_behind_is_replaced_unless_someone_has_added_to_it(healed, gitea, finish):
    repository = gitea.new_repository(healed.files)
    gitea.meddle = lambda request, pass_on: (422, [], b'{"message": "no"}') if opens(request) else pass_on()
    branch = finish(repository).pull_request.branch
    left = gitea.branches(repository)[branch]
    gitea.commit(repository, {"README.md": b"Moved on."})
    assert "would not open the pull request: 422 no" in finish(repository).message
    assert gitea.branches(repository)[branch] != left

    gitea.meddle = None
    gitea.commit(repository, {"notes.txt": b"Mine."}, branch)
    theirs = gitea.branches(repository)
    assert "someone's work" in finish(repository).message
    assert (gitea.branches(repository), gitea.pulls(repository)) == (theirs, [])


def test_an_apps_token_opens_one_even_if_the_answer_is_lost(healed, gitea, finish):
    def meddle(request, pass_on):
        answer = (403, [], b'{"message": "Not for an integration"}') if request.endswith("/v1/user") else pass_on()
        return None if opens(request) and answer[0] == 201 else answer

    repository, gitea.meddle = gitea.new_repository(healed.files), meddle
    report = finish(repository)
    assert (report.exit_code, [report.pull_request.url]) == (0, [pull["html_url"] for pull in gitea.pulls(repository)])


def test_a_dry_run_shows_all_of_it_and_writes_nothing(healed, gitea, home, tmp_path):
    repository = gitea.new_repository(healed.files)
    healed.interrupted_in(home, Destination(repository=repository, dry_run=True))
    shown = aegis(*healed.command, "--pr", repository, "--dry-run", env=healed.env | gitea.env("")).stdout
    (report,) = lines(aegis("report", "resumed", "--json"))
    pull = report["pull_request"]
    assert (pull["status"], pull["message"], pull["files"][0], writes(gitea)) == ("drafted", None, KERNEL, [])
    assert all(part in shown for part in (pull["title"], pull["body"], pull["branch"], *pull["files"]))

    checkout = gitea.clone(repository, "main", tmp_path / "checkout")
    git(checkout, "apply", "--index", str(Path(report["patch"]).with_name("pull-request.patch")))
    assert git(checkout, "diff", "--cached", "--name-only").split() == sorted(pull["files"])


def test_a_dry_run_that_cannot_read_the_repository_says_that_it_guessed(gitea, finish):
    report = finish("maintainer/absent", dry_run=True)
    assert (report.exit_code, report.pull_request.status) == (0, "drafted")
    assert report.pull_request.files[0] == "ops/double.py"
    assert "404" in report.pull_request.message and "guesses" in report.pull_request.message


def test_an_upstream_that_differs_is_refused_and_the_heal_is_kept(healed, gitea, home):
    repository = gitea.new_repository(healed.files | {KERNEL: healed.files[KERNEL] + b"# newer\n"})
    healed.interrupted_in(home, Destination(repository=repository))
    (report,) = lines(aegis(*healed.command, "--pr", repository, "--json", env=healed.env, code=2))
    assert (report["verdict"], report["pull_request"]["status"], writes(gitea)) == ("healed", "failed", [])
    assert f"{KERNEL} in the repository differs from the ops/double.py that was verified" in report["message"]
    assert Path(report["patch"]).is_file() and Path(report["attestation"]).is_file()


def test_a_host_that_echoes_the_token_cannot_put_it_in_the_log(gitea, finish):
    token = gitea.tokens["maintainer"]
    gitea.meddle = lambda *_: (401, [], f'{{"message": "{token} has expired"}}'.encode())
    report = finish("maintainer/any")
    assert (report.verdict, report.exit_code) == ("healed", 2)
    assert "401 *** has expired" in report.message and token not in report.model_dump_json()


def test_a_cancellation_while_it_is_being_opened_leaves_the_run_healed(gitea, finish):
    def cancel(request, pass_on):
        if not cancelled:
            cancelled.append(aegis("cancel", "run-0"))
        return pass_on()

    def observe(record):
        if record.type == "Attested":
            gitea.meddle = cancel

    cancelled = []
    report = finish("maintainer/absent", observe=observe)
    assert (report.verdict, report.exit_code, report.pull_request.status) == ("healed", 3, "failed")
    assert "may or may not be open" in report.message


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        (["--pr", "a/b"], {"AEGIS_GITHUB_TOKEN": ""}, "needs a token"),
        (["--dry-run"], {}, "needs --pr"),
    ],
)
def test_what_is_plainly_wrong_starts_no_run(healed, gitea, home, flags, env, words):
    assert words in aegis(*healed.command, *flags, env=env, code=2).stderr
    assert (gitea.requests, (home / "events.sqlite").exists()) == ([], False)


def test_a_repository_that_is_not_there_ends_the_run_before_the_attack(healed, gitea, home):
    (report,) = lines(aegis(*healed.command, "--pr", "maintainer/absent", "--json", env=healed.env, code=2))
    assert (report["verdict"], report["findings"]) == ("inconclusive", [])
    assert "would not read maintainer/absent: 404" in report["message"]


def test_a_served_attestor_opens_it_with_a_token_that_the_client_lacks(healed, gitea, nats, home, tmp_path):
    repository = gitea.new_repository(healed.files)

    async def submit():
        async with open_store(settings_on(nats)) as store:
            await healed.copy_to(store, "served", Destination(repository=repository))

    asyncio.run(submit())
    env = nats.env("attestor") | gitea.env() | {"AEGIS_HOME": str(tmp_path / "attestor")}
    with Process([*AEGIS, "serve", "attestor"], tmp_path / "attestor.log", env) as attestor:
        (report,) = lines(aegis("report", "served", "--json", env=nats.env("gateway") | gitea.env("")))
    assert [report["pull_request"]["url"]] == [pull["html_url"] for pull in gitea.pulls(repository)]
    assert gitea.tokens["maintainer"] not in attestor.log.read_text()


def test_a_heal_that_wants_none_loads_no_github_client(healed, home):
    healed.interrupted_in(home, None)
    imported = aegis(*healed.command, env=healed.env | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.split()
    assert ("aegis_attestor.service" in imported, "github" in imported) == (True, False)
