"""A scratch repository with no working tree, so that nothing in the upstream's files is ever run or filtered."""

import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from aegis.errors import CannotCheck, Conflict
from aegis_attestor.pulls.access import Access
from aegis_attestor.pulls.layout import FILE_MODE, Entry, Tree

GIT_SECONDS = 600.0
# GitHub makes a fork in the background, and it cannot be reached at once.
FORK_PAUSES_SECONDS = (1, 2, 4, 8, 15, 30)
TRAILER = "Generated-by: Aegis"
_BASE, _THEIRS = "refs/aegis/base", "refs/aegis/theirs"
# What git needs in order to run, and to reach the host as the API's client does.
_INHERITED = (
    "PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO",
    "HTTPS_PROXY", "https_proxy", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
)  # fmt: skip


class Clone:
    def __init__(self, folder: Path, access: Access, upstream: str, base: str) -> None:
        self._access, self._upstream, self._refspec = access, upstream, f"+refs/heads/{base}:{_BASE}"
        self._folder, self._env = folder, _environment(folder, access)
        self._git("init", "--bare", "--template=")
        self._git("fetch", "--depth=1", "--no-tags", access.git_url(upstream), self._refspec)

    def tree(self) -> Tree:
        rows = (row.split("\t", 1) for row in self._git("ls-tree", "-r", "-z", _BASE).split("\0") if row)
        return {path: Entry(mode=facts.split()[0], blob=facts.split()[2]) for facts, path in rows}

    def commit(self, files: Mapping[str, bytes], tree: Tree, message: str, author: str, email: str) -> str:
        self._git("read-tree", _BASE)
        for path, data in files.items():
            blob = self._git("hash-object", "-w", "--no-filters", "--stdin", given=data)
            mode = tree[path].mode if path in tree else FILE_MODE
            self._git("update-index", "--add", "--cacheinfo", f"{mode},{blob},{path}")
        for role in ("AUTHOR", "COMMITTER"):
            self._env |= {f"GIT_{role}_NAME": author, f"GIT_{role}_EMAIL": email}
        return self._git(
            "commit-tree", self._git("write-tree"), "-p", _BASE, given=f"{message}\n\n{TRAILER}\n".encode()
        )

    def push(self, commit: str, repository: str, branch: str) -> None:
        """A branch that an interrupted run left is taken over. One that a person has added to is not."""
        url, ref = self._access.git_url(repository), f"refs/heads/{branch}"
        if theirs := self._tip(url, ref, patient=repository != self._upstream):
            self._git("fetch", "--depth=1", "--no-tags", url, f"+{ref}:{_THEIRS}")
            if len(set(self._git("rev-parse", f"{_THEIRS}^{{tree}}", f"{commit}^{{tree}}").split())) == 1:
                return
            if not self._git("log", "-1", "--format=%B", _THEIRS).endswith(TRAILER):
                raise Conflict(f"{repository} has a branch {branch} with someone's work. Rename or delete it.")
        push = ("push", f"--force-with-lease={ref}:{theirs}", url, f"{commit}:{ref}")
        try:
            self._git(*push)
        except CannotCheck as error:
            if "shallow update not allowed" not in str(error):
                raise
            # The fork is behind. It gets the history that it lacks, and its own branches stay as they are.
            self._git("fetch", "--unshallow", "--no-tags", self._access.git_url(self._upstream), self._refspec)
            self._git(*push)

    def _tip(self, url: str, ref: str, *, patient: bool) -> str:
        for pause in FORK_PAUSES_SECONDS if patient else ():
            try:
                self._git("ls-remote", "--exit-code", url, "HEAD")
                break
            except CannotCheck:
                time.sleep(pause)
        return self._git("ls-remote", url, ref).partition("\t")[0]

    def _git(self, *arguments: str, given: bytes = b"") -> str:
        try:
            done = subprocess.run(
                ["git", *arguments],
                input=given,
                capture_output=True,
                cwd=self._folder,
                env=self._env,
                timeout=GIT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise CannotCheck(f"git {arguments[0]} did not finish in {GIT_SECONDS:g} s.") from None
        if done.returncode:
            said = " ".join(self._access.scrub(done.stderr.decode(errors="replace")).split())
            raise CannotCheck(f"git {arguments[0]} failed: {said[-600:]}")
        return done.stdout.decode(errors="replace").rstrip("\n")


def _environment(folder: Path, access: Access) -> dict[str, str]:
    """The token travels here, where other users cannot read it, and no configuration of the user's applies."""
    config = {"http.followRedirects": "false", "gc.auto": "0", "maintenance.auto": "false"}
    if access.token:
        config[f"http.{access.web_url}/.extraHeader"] = f"Authorization: Basic {access.basic}"
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if authorities := os.environ.get("REQUESTS_CA_BUNDLE"):
        env["GIT_SSL_CAINFO"] = authorities
    env |= {"HOME": str(folder), "GIT_DIR": str(folder), "LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"}
    env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env
