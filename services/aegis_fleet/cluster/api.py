"""The API server, through lightkube. Objects stay JSON, since its models would drop a misspelt field unseen."""

import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import httpx2
from lightkube import KubeConfig
from lightkube.config.client_adapter import ConnectionParams
from lightkube.config.kubeconfig import SingleConfig
from lightkube.core.generic_client import BasicRequest, GenericSyncClient
from lightkube.types import PatchType

from aegis.errors import BadInput, CannotCheck, Unavailable
from aegis_fleet.cluster.kubeconfig import FILES, Context
from aegis_fleet.cluster.login import credential, expiry
from aegis_fleet.cluster.objects import Json, array, dig, entries, table

MANAGER = "aegis"
CONNECT_SECONDS = 10
# Above the 30 s that the server may give a webhook.
ANSWER_SECONDS = 60
PAGE_OBJECTS = 500
_DRY_RUN = {"dryRun": "All"}
_PASSING = (429, 502, 503, 504)


class Refused(CannotCheck):
    """The server said no. `status` may quote the object that was sent: see `refusals.explain`."""

    def __init__(self, message: str, code: int, status: Json) -> None:
        super().__init__(message)
        self.code, self.status = code, status


class Kind(NamedTuple):
    plural: str
    namespaced: bool


class _Connection(ConnectionParams):
    def httpx_params(self, config: SingleConfig) -> Json:
        params: Json = super().httpx_params(config)
        # Python 3.13 began to refuse the certificates of older clusters, which kubectl accepts.
        params["verify"].verify_flags &= ~ssl.VERIFY_X509_STRICT
        return params


class Api:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.warnings: list[str] = []  # those of the last answer
        self._kinds: dict[str, dict[str, Kind]] = {}
        self._connect()

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def version(self) -> str:
        return str(self._ask("GET", "version").get("gitVersion"))

    def kinds(self, api_version: str, *, fresh: bool = False) -> dict[str, Kind]:
        if fresh or api_version not in self._kinds:
            found = [each for each in entries(self._find(_root(api_version)), "resources") if "/" not in each["name"]]
            self._kinds[api_version] = {each["kind"]: Kind(each["name"], each["namespaced"]) for each in found}
        return self._kinds[api_version]

    def serves(self, body: Json) -> bool:
        version, kind = body["apiVersion"], body["kind"]
        return kind in self.kinds(version) or kind in self.kinds(version, fresh=True)

    def get(self, body: Json) -> Json | None:
        """The object as the cluster has it."""
        return self._find(self._path(body)) if self.serves(body) else None

    def every(self, api_version: str, plural: str, namespace: str = "", **selectors: str) -> Iterator[Json]:
        path = "/".join([_root(api_version), *(["namespaces", namespace] * bool(namespace)), plural])
        params = {f"{key}Selector": value for key, value in selectors.items()} | {"limit": str(PAGE_OBJECTS)}
        while True:
            page = self._ask("GET", path, params)
            yield from entries(page, "items")
            if not (more := dig(page, "metadata", "continue")):
                return
            params["continue"] = more

    def apply(self, body: Json, *, force: bool = False, dry_run: bool = False) -> Json:
        params = {"fieldManager": MANAGER, "fieldValidation": "Strict", "force": str(force).lower()}
        return self._ask("PATCH", self._path(body), params | (_DRY_RUN if dry_run else {}), body, PatchType.APPLY)

    def merge(self, body: Json, metadata: Json, *, dry_run: bool = False) -> Json:
        """Sets labels or annotations, whoever owns them, and removes those that are None. It never creates."""
        params = {"fieldManager": f"{MANAGER}-marks"} | (_DRY_RUN if dry_run else {})
        return self._ask("PATCH", self._path(body), params, {"metadata": metadata}, PatchType.MERGE)

    def log(self, pod: Json, limit_bytes: int) -> bytes:
        path = f"api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}/log"
        params = {"container": pod["spec"]["containers"][0]["name"], "limitBytes": str(limit_bytes)}
        with self._answer(BasicRequest("GET", path, params=params)) as response:
            return response.read()

    def _path(self, body: Json) -> str:
        kind, metadata = self.kinds(body["apiVersion"])[body["kind"]], body["metadata"]
        scope = ["namespaces", metadata.get("namespace") or "default"] if kind.namespaced else []
        return "/".join([_root(body["apiVersion"]), *scope, kind.plural, quote(metadata["name"], safe="")])

    def _find(self, path: str) -> Json | None:
        try:
            return self._ask("GET", path)
        except Refused as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            return None

    def _ask(
        self, method: str, path: str, params: Any = None, data: Any = None, patch: PatchType | None = None
    ) -> Json:
        headers = {"Content-Type": patch.value} if patch else None
        with self._answer(BasicRequest(method, path, params=params or {}, data=data, headers=headers)) as response:
            if not (answer := _json(response)):
                raise CannotCheck(f"{self._where} did not answer as a Kubernetes API server does.")
            return answer

    @contextmanager
    def _answer(self, request: BasicRequest) -> Iterator[httpx2.Response]:
        try:
            response = self._send(request)
            if response.status_code == HTTPStatus.UNAUTHORIZED:  # A token can run out during a long wait.
                response.close()
                self.close()
                self._connect()
                response = self._send(request)
            with closing(response):
                self._check(response)
                yield response
        except httpx2.HTTPError as error:
            why = "it does not answer" if isinstance(error, httpx2.TimeoutException) else str(error).rstrip(".")
            raise Unavailable(f"Cannot reach {self._where}: {why or type(error).__name__}.") from None

    def _send(self, basic: BasicRequest) -> httpx2.Response:
        request, user = self._client.build_adapter_request(basic), self.context.user.fields
        if name := self.context.cluster.fields.get("tls-server-name"):
            request.extensions["sni_hostname"] = str(name)
        acting = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
        acting += [("Impersonate-Group", group) for group in array(user, "as-groups")]
        request.headers.update(httpx2.Headers([(header, str(value)) for header, value in acting if value]))
        response: httpx2.Response = self._client.send(request, stream=True)
        return response

    def _check(self, response: httpx2.Response) -> None:
        self.warnings = [
            each.partition(" - ")[2].strip('"').replace('\\"', '"') for each in response.headers.get_list("Warning")
        ]
        if response.is_success:
            return
        code, status = response.status_code, _json(response)
        if code == HTTPStatus.UNAUTHORIZED or '"system:anonymous"' in str(status.get("message")):
            end = expiry(self._user)
            why = f"It expired at {end:%Y-%m-%d %H:%M} UTC" if end else "It has expired, or is not for this cluster"
            raise CannotCheck(f"{self._where} refused the credential of {self.context.who}. {why}. Sign in again.")
        if code in _PASSING:
            raise Unavailable(f"{self._where} answered {code}, {response.reason_phrase}.")
        said = status.get("message") if response.request.method == "GET" else None
        raise Refused(f"{self._where} refused {self.context.who}: {said or response.reason_phrase}.", code, status)

    @property
    def _where(self) -> str:
        return f"{self.context.server} (context {self.context.name!r})"

    def _connect(self) -> None:
        context, cluster = self.context, self.context.cluster.fields
        local = urlsplit(context.server).hostname in ("localhost", "127.0.0.1", "::1")  # which kubectl never proxies
        try:
            self._user = credential(context)
            config = {
                "clusters": [{"name": "it", "cluster": cluster}],
                "users": [{"name": "it", "user": self._user}],
                "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            }
            timeout = httpx2.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS)
            connection = _Connection(timeout=timeout, trust_env=not local, proxy=cluster.get("proxy-url"))
            self._client = GenericSyncClient(connection, KubeConfig.from_dict(config).get("it"))
        except (OSError, ValueError, TypeError, httpx2.InvalidURL) as error:
            files = [value for each in (cluster, context.user.fields) for key, value in each.items() if key in FILES]
            missing = [f"there is no {file}" for file in files if not Path(file).is_file()]
            why = missing[0] if missing else f"a certificate, a key or an address is malformed ({type(error).__name__})"
            raise BadInput(f"{context.cluster.place}: cannot use context {context.name!r}: {why}.") from None


def _root(api_version: str) -> str:
    return f"apis/{api_version}" if "/" in api_version else f"api/{api_version}"


def _json(response: httpx2.Response) -> Json:
    response.read()
    try:
        return table(response.json())
    except ValueError:
        return {}
