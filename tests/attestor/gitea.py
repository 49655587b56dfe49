"""A real Gitea on loopback, behind a relay that records each request and can interfere with one."""

import http.client
import json
import os
import re
import subprocess
import threading
from base64 import b64encode
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from local import Process, free_port
from local.host import LOOPBACK, fetch
from local.postgres import _not_as_root

CONFIG = """
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[api]
DEFAULT_PAGING_NUM = 2
[log]
LEVEL = Warn
"""
GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": "0", "no_proxy": "*"}


def git(folder, *args):
    command = ["git", "-c", "user.name=Maintainer", "-c", "user.email=maintainer@example.invalid", *args]
    return subprocess.run(command, cwd=folder, env=os.environ | GIT, check=True, capture_output=True, text=True).stdout


class Gitea:
    def __init__(self, folder, port, relay):
        self.folder, self.port, self.url = folder, port, f"http://{LOOPBACK}:{relay.server_port}"
        self.tokens, self.requests, self._numbers = {}, [], count()
        # Called with a request and a function that passes it on. What it returns is the answer, and None is none.
        self.meddle = None

    def env(self, user="maintainer"):
        token = self.tokens.get(user, user)
        return {"AEGIS_GITHUB_URL": f"{self.url}/api/v1", "AEGIS_GITHUB_TOKEN": token, "GITHUB_TOKEN": "", **GIT}

    def send(self, method, path, body, headers):
        with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=120)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()

    def api(self, method, path, user="maintainer", **fields):
        headers = {"Authorization": f"token {self.tokens[user]}", "Content-Type": "application/json"}
        status, _, data = self.send(method, f"/api/v1{path}", json.dumps(fields), headers)
        assert status < 300, (status, data)
        return json.loads(data) if data[:1] in (b"{", b"[") else data.decode()

    def new_repository(self, files):
        name = self.api("POST", "/user/repos", name=f"kernels-{next(self._numbers)}")["full_name"]
        self.commit(name, files)
        return name

    def commit(self, repository, files, branch="main"):
        """Adds files."""
        added = [{"operation": "create", "path": p, "content": b64encode(d).decode()} for p, d in files.items()]
        self.api("POST", f"/repos/{repository}/contents", files=added, branch=branch)

    def pulls(self, repository):
        return self.api("GET", f"/repos/{repository}/pulls?state=all&limit=50")

    def branches(self, repository):
        listed = git(self.folder, "ls-remote", "--heads", f"http://{LOOPBACK}:{self.port}/{repository}.git")
        return {ref.removeprefix("refs/heads/"): commit for commit, ref in map(str.split, listed.splitlines())}

    def clone(self, repository, branch, folder):
        git(self.folder, "clone", "--branch", branch, f"http://{LOOPBACK}:{self.port}/{repository}.git", str(folder))
        return folder


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        gitea, request = self.server.gitea, f"{self.command} {self.path}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gitea.requests.append(request)

        def pass_on():
            return gitea.send(self.command, self.path, body, dict(self.headers))

        if answer := gitea.meddle(request, pass_on) if gitea.meddle else pass_on():
            status, headers, data = answer
            with suppress(OSError):
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("transfer-encoding", "content-length", "connection"):
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay


@contextmanager
def running(folder):
    with ThreadingHTTPServer((LOOPBACK, 0), _Relay) as relay:
        gitea = relay.gitea = Gitea(folder, free_port(), relay)
        (folder / "app.ini").write_text(CONFIG.format(port=gitea.port, url=gitea.url))
        command = [*_not_as_root("gitea"), "--work-path", folder, "--config", folder / "app.ini"]
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        env = {"HOME": str(folder), "USER": "git"}
        with Process([*command, "web"], folder / "gitea.log", env, lambda: bool(fetch(gitea.port, "/api/healthz"))):
            for user in ("maintainer", "outsider"):
                create = ["admin", "user", "create", "--username", user, "--email", f"{user}@example.invalid"]
                flags = ["--random-password", "--must-change-password=false", "--access-token"]
                said = subprocess.check_output([*command, *create, *flags], env=os.environ | env, text=True)
                gitea.tokens[user] = re.search("[0-9a-f]{40}", said)[0]
            yield gitea
        relay.shutdown()
