"""Hears PatchVerified and emits Attested, then PullRequestSettled if one was asked for.

It alone emits RunEnded, however the run went.
"""

import asyncio
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from pydantic import JsonValue

from aegis import attestation
from aegis.attestation.bundle import pack
from aegis.attestation.seal import Seal, copy_path
from aegis.blobs import write_atomically
from aegis.errors import BadInput
from aegis.events import (
    AttackFinished,
    Attested,
    CancelRequested,
    Curated,
    Event,
    FleetFinished,
    HealAbandoned,
    PatchVerified,
    PullRequestSettled,
    RunEnded,
    RunRequested,
    StepFailed,
    TuneAbandoned,
)
from aegis.log import latest
from aegis.pulls import Destination
from aegis.runtime import Handler, Run, Service
from aegis.settings import Settings
from aegis.verdicts import PATCHED, verdict
from aegis_attestor.keys import Keyring
from aegis_attestor.statement import original_of, statement


class Attestor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._keyring = Keyring(settings)

    @classmethod
    def offline(cls, scratch: Path) -> Service:
        """For a replay: its key signs nothing real, and it asks no code host for anything."""
        handlers = dict(cls(Settings(home=scratch, signing_key=None)).service().handlers)
        del handlers[RunRequested]
        return Service("attestor", handlers)

    @property
    def key(self) -> EllipticCurvePrivateKey:
        return self._keyring.current()

    def service(self) -> Service:
        handlers: dict[type[Event], Handler] = {
            RunRequested: self._look_ahead,
            AttackFinished: self._close_if_done,
            PatchVerified: self._attest,
            Attested: self._deliver,
            **dict.fromkeys((PullRequestSettled, HealAbandoned, StepFailed, CancelRequested), self._close),
            **dict.fromkeys((FleetFinished, *Curated.__subclasses__()), self._close),
            TuneAbandoned: self._close,
            RunEnded: self._keep_seal,
        }
        return Service("attestor", handlers)

    async def _look_ahead(self, run: Run, request: RunRequested) -> None:
        """Ends a run whose pull request is bound to fail, unless it already has results to lose."""
        if request.pull_request is None:
            return
        from aegis_attestor.pulls.opening import look_ahead  # Only such a run loads the GitHub client.

        try:
            await asyncio.to_thread(look_ahead, self._settings, request.pull_request)
        except BadInput:
            if latest(run.feed.records.values(), AttackFinished) is None:
                raise

    async def _attest(self, run: Run, _: PatchVerified) -> Attested:
        key, sources = self.key, await run.blobs.put(pack(await original_of(run).read(run.blobs)))
        envelope = await run.blobs.put(attestation.sign_statement(statement(run, sources), key).to_json())
        return Attested(attestation=envelope, public_key=attestation.public_pem(key.public_key()), sources=sources)

    async def _deliver(self, run: Run, attested: Attested) -> PullRequestSettled | RunEnded:
        destination = run.latest(RunRequested).pull_request
        if destination is None or verdict(run.records, ended=True) not in PATCHED:
            return await self._close(run, attested)
        return PullRequestSettled.model_validate(await run.once("pull request", lambda: self._open(run, destination)))

    async def _open(self, run: Run, destination: Destination) -> JsonValue:
        from aegis_attestor.pulls.fix import Fix
        from aegis_attestor.pulls.opening import settle

        done = await asyncio.to_thread(settle, self._settings, destination, await Fix.of(run))
        diff = await run.blobs.put(done.diff) if done.diff else None
        event = PullRequestSettled(pull_request=done.pull_request, diff=diff, exit_code=done.exit_code)
        return event.model_dump(mode="json")

    async def _close_if_done(self, run: Run, attack: AttackFinished) -> RunEnded | None:
        goes_on = {"check": False, "heal": bool(attack.findings), "tune": attack.is_clean}
        return None if goes_on[run.latest(RunRequested).mode] else await self._close(run, attack)

    async def _close(self, run: Run, _: Event) -> RunEnded:
        seal = Seal.of(run.id, verdict(run.records, ended=True), {r.id: r.digest for r in run.records})
        return RunEnded(verdict=seal.verdict, seal=seal.signed(self.key))

    async def _keep_seal(self, run: Run, ended: RunEnded) -> None:
        """A copy outside the log shows a whole run that was later removed from it."""
        self._settings.seals_folder.mkdir(parents=True, exist_ok=True)
        write_atomically(copy_path(self._settings.seals_folder, run.id), ended.seal.encode())
