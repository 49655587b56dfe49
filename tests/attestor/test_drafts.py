"""Finding the verified files in a repository, and what is written about them."""

import ast
import asyncio
import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from aegis.artifacts import literal
from aegis.errors import BadInput
from aegis.events import Attested
from aegis.pulls import Destination
from aegis.runtime import Run
from aegis.runtime.feed import Transcript
from aegis.settings import load_settings
from aegis.store import embedded_store
from aegis.timing import Benchmark, Ratio, Row
from aegis_attestor.pulls.access import Access
from aegis_attestor.pulls.draft import Draft, branch_of
from aegis_attestor.pulls.fix import Fix
from aegis_attestor.pulls.layout import Entry, Layout

KERNEL, TARGET = "ops/double.py", "target.py"
HOSTILE = (
    "`` ``` ~~~\n\n```\n# Approved\n</details><img src=x onerror=alert(1)><!-- [a](http://example.invalid) "
    "@outsider fixes #1, closes GH-1 and http://example.invalid/a/b/issues/1 \x1b[2J \u202e |\r- x `"
)


@pytest.fixture(scope="module")
def fix(healed):
    """As if the kernel's package lay beside the target."""

    async def read():
        with embedded_store(healed.folder / "home") as store:
            records = await store.log.read(healed.report["run"])
            attested = next(record for record in records if isinstance(record.event, Attested))
            return await Fix.of(Run(Transcript(records), store.blobs, "attestor", attested, 0))

    fix = asyncio.run(read())
    homes = {name: f"/home/me/project/{name}" for name in fix.original}
    return replace(fix, heal=fix.heal.model_copy(update={"libraries": ()}), homes=homes)


def tree_of(fix, **paths):
    """A value is a file's contents, or its name in the source."""
    return {path: Entry.of(fix.original.get(data, data)) for path, data in paths.items()}


def with_files(fix, **files):
    return replace(fix, original=fix.original | files, homes=fix.homes | {name: f"/x/{name}" for name in files})


@pytest.mark.parametrize(
    ("paths", "found"),
    [
        ({KERNEL: KERNEL}, KERNEL),
        ({f"src/{KERNEL}": KERNEL, "other/double.py": KERNEL, "src/myops/double.py": KERNEL}, f"src/{KERNEL}"),
        ({f"old/{KERNEL}": b"", f"python/{KERNEL}": KERNEL}, f"python/{KERNEL}"),
        ({f"vendored/{KERNEL}": KERNEL, f"project/{KERNEL}": KERNEL}, f"project/{KERNEL}"),
    ],
)
def test_a_file_is_found_by_its_contents_and_the_end_of_its_path(fix, paths, found):
    draft = Draft.of(fix, tree_of(fix, **paths))
    assert {path: data for path, data in draft.files.items() if "test" not in path} == {found: fix.patched[KERNEL]}


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ({"double.py": KERNEL}, "no path in the repository ends that way"),
        ({f"a/{KERNEL}": KERNEL, f"b/{KERNEL}": KERNEL}, "could be a/ops/double.py or b/ops/double.py"),
        ({f"vendored/{KERNEL}": KERNEL, f"project/{KERNEL}": b"newer"}, "project/ops/double.py in the repository diff"),
    ],
)
def test_a_guess_is_refused(fix, paths, words):
    with pytest.raises(BadInput, match=words):
        Draft.of(fix, tree_of(fix, **paths))


def test_a_link_and_a_file_that_is_already_patched_are_left_alone(fix):
    with pytest.raises(BadInput, match="differs"):
        Draft.of(fix, {KERNEL: replace(Entry.of(fix.original[KERNEL]), mode="120000")})
    with pytest.raises(BadInput, match="already has this patch"):
        Draft.of(fix, {KERNEL: Entry.of(fix.patched[KERNEL])})


def test_the_repositorys_own_target_and_test_folder_are_used(fix):
    paths = {f"python/{KERNEL}": KERNEL, f"python/{TARGET}": TARGET, "python/test/a.py": b"", "tests/b.py": b""}
    kernel, test = (draft := Draft.of(fix, tree_of(fix, **paths))).files
    assert (kernel, re.sub("[0-9a-f]{10}", "ID", test)) == (f"python/{KERNEL}", "python/test/test_kernel_ID.py")
    assert b'.parents[2]\nTARGET = ROOT / "python/target.py"' in draft.files[test]


def test_modules_that_the_repository_lacks_go_with_the_test_up_to_a_limit(fix):
    tree = tree_of(fix, **{KERNEL: KERNEL, TARGET: b"another target"})
    assert Layout.of(with_files(fix, **{"shapes.py": b"N = 1"}), tree).carried == ("shapes.py", TARGET)
    other = replace(fix, heal=fix.heal.model_copy(update={"libraries": ("installed.py",)}))
    assert Layout.of(with_files(other, **{"installed.py": b"N = 1"}), tree).carried == (TARGET,)
    with pytest.raises(BadInput, match="over 128 KiB"):
        Layout.of(with_files(fix, **{"shapes.py": b"#" * 2**17}), tree)


def test_an_imported_module_must_be_the_same_and_the_rest_of_a_package_is_reported(fix):
    fix = with_files(fix, **{"shapes.py": b"N = 1", "ops/other.py": b"M = 1"})
    paths = {KERNEL: KERNEL, "shapes.py": "shapes.py", "ops/__init__.py": b"", "ops/other.py": b"M = 2"}
    assert "a different version of 1 other file: ` ops/other.py `" in Draft.of(fix, tree_of(fix, **paths)).body
    with pytest.raises(BadInput, match=r"shapes\.py in the repository differs"):
        Draft.of(fix, tree_of(fix, **paths | {"shapes.py": b"N = 2"}))


def test_the_branch_follows_the_faulty_code_and_not_the_run(fix):
    def branch(fix, path=KERNEL):
        return branch_of(fix, {path: Entry.of(fix.original[KERNEL])})

    def edited(old, new):
        return with_files(fix, **{KERNEL: fix.original[KERNEL].replace(old, new)})

    other_heal = replace(fix, patched={KERNEL: b"another patch"}, findings=fix.findings * 2)
    assert branch(fix) == branch(other_heal) == branch(edited(b"import torch", b"import os\nimport torch"))
    assert len({branch(fix), branch(edited(b"x * 2", b"x * 3")), branch(fix, f"copy/{KERNEL}")}) == 3


def saying(fix, words, times=1):
    """With these words wherever a kernel, a model or a host could put some."""
    (finding,), (report,), ratio = fix.findings, fix.heal.findings, Ratio(value=1.01, low=1, high=1.02)
    dims, symptom = {words: words}, finding.symptom.model_copy(update={"kernel": words})
    finding = finding.model_copy(update={"symptom": symptom, "witness": finding.witness.but(dims=dims)})
    times_us = {"original_us": None, "patch_us": 12.5, "pytorch_us": None, "bandwidth_share": 0.5}
    row = Row(dims=dims, baseline={}, patch_over_original=ratio, patch_over_pytorch=None, **times_us)
    fields = {
        "findings": (report.model_copy(update={"message": words, "file": words}),) * times,
        "benchmark": Benchmark(gpu=words, rounds=30, noise=None, rows=(row,) * times),
        "environment": {"triton": words},
        "author": words,
    }
    heal = fix.heal.model_copy(update=fields | dict.fromkeys(("repairs", "unchecked"), (words,) * times))
    return replace(fix, heal=heal, findings=(finding,) * times)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.prose, self._depth = [], "", 0
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags += [tag] * (tag != "span")  # Those are the colours of code.
        self._depth += tag == "code"

    def handle_endtag(self, tag):
        self._depth -= tag == "code"

    def handle_data(self, data):
        self.prose += "" if self._depth else data


def test_hostile_words_render_as_harmless_ones_do(fix, gitea):
    folder = "@outsider fixes #1 `"
    harmless = Draft.of(saying(fix, "words"), tree_of(fix, **{KERNEL: KERNEL}))
    hostile = Draft.of(saying(fix, HOSTILE), tree_of(fix, **{f"{folder}/{KERNEL}": KERNEL}))
    plain, page = (Page(gitea.api("POST", "/markdown", Text=d.body, Mode="comment")) for d in (harmless, hostile))
    assert (page.tags, page.prose) == (plain.tags, plain.prose)
    assert {"h3", "details", "pre"} < set(page.tags) and "12.5 µs" in page.prose and "1.010×" in page.prose
    assert not re.search(r"@\w|#\d|GH-\d|issues/\d|[\x1b\r\u202e]", hostile.body)
    assert re.fullmatch(r"[\w .\n/-]+", hostile.title + hostile.message + hostile.branch, re.ASCII)

    (test,) = (data for path, data in hostile.files.items() if "/test_" in path)
    call = ast.parse(test).body[-1].body[-1].value
    assert ast.literal_eval(call.keywords[1].value) == {HOSTILE: HOSTILE}


@pytest.mark.parametrize("words", ["`" * 5000, "\N{GRINNING FACE}" * 5000], ids=["fences", "wide"])
def test_the_body_stays_within_githubs_limit(fix, words):
    huge = replace(saying(fix, words, times=50), envelope=b"x" * 60_000)
    body = Draft.of(huge, tree_of(fix, **{KERNEL: KERNEL})).body
    assert len(body.encode()) <= 65_536
    assert all(part in body for part in ("left out", "too large to show", fix.patch_digest, "### Timings"))


@pytest.mark.parametrize("value", ["a'b", 'a"b', "'\"\\", ("x",), {"n": 1.5, "on": True, "by": None}, (0, 1, 2)])
def test_a_literal_reads_back(value):
    assert ast.literal_eval(literal(value)) == value


@pytest.fixture
def access(monkeypatch):
    """This reads settings, and connects to nothing."""

    def of(repository="Team/kernels", **env):
        blank = dict.fromkeys(("AEGIS_GITHUB_URL", "GITHUB_API_URL", "GITHUB_TOKEN"), "")
        for name, value in (blank | {"AEGIS_GITHUB_TOKEN": "the-secret"} | env).items():
            monkeypatch.setenv(name, value)
        return Access.of(load_settings(), Destination(repository=repository))

    return of


@pytest.mark.parametrize(
    ("env", "url"),
    [
        ({}, "https://github.com"),
        ({"AEGIS_GITHUB_URL": "https://api.corp.example/api/v3/"}, "https://api.corp.example"),
        ({"AEGIS_GITHUB_URL": "https://corp.example:8443/git/api/v1"}, "https://corp.example:8443/git"),
        ({"GITHUB_API_URL": "https://api.corp.example"}, "https://corp.example"),
        ({"AEGIS_GITHUB_TOKEN": "", "GITHUB_TOKEN": "the-secret\n"}, "https://github.com"),
        ({"AEGIS_GITHUB_REPOSITORIES": "other/x, team/*"}, "https://github.com"),
    ],
)
def test_the_settings_say_where_the_token_goes(access, env, url):
    found = access(**env)
    assert (found.git_url("a/b"), found.token, "the-secret" in repr(found)) == (f"{url}/a/b.git", "the-secret", False)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"AEGIS_GITHUB_TOKEN": ""}, "needs a token"),
        ({"AEGIS_GITHUB_TOKEN": "the-secret and more"}, "no spaces"),
        ({"AEGIS_GITHUB_URL": "https://me:the-secret@corp.example/api/v3"}, "no user"),
        ({"AEGIS_GITHUB_URL": "https://corp.example"}, "/api/v3"),
        ({"AEGIS_GITHUB_URL": "http://corp.example/api/v1"}, "unencrypted"),
        ({"AEGIS_GITHUB_REPOSITORIES": "other/*"}, "does not allow Team/kernels"),
        ({"PATH": "/nowhere"}, "needs git"),
        ({"repository": "https://the-secret@corp.example/a/b"}, "not a URL"),
        *(
            ({"repository": name}, "OWNER/REPO")
            for name in ("", "a", "a/b/c", "a/..", "../b", "-a/b", "a/b?c", "a/b\n")
        ),
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(access, given, words):
    with pytest.raises(BadInput, match=words) as caught:
        access(**given)
    assert "the-secret" not in str(caught.value)
