import pytest

from aegis.events import AttackFinished, HealAbandoned, PatchProposed, PatchRejected
from aegis.runtime import Service
from aegis.sources import Source
from aegis_cli.embedded import Embedded


@pytest.fixture
def propose(run, tmp_path):
    """Heals a target, with a scripted service that proposes one patch in blue's place."""

    def go(original, patched):
        async def offer(run, event):
            source = await Source.store("t.py", {"t.py": patched.encode()}, run.blobs)
            return PatchProposed(round=1, source=source, repairs=("scripted",))

        async def give_up(run, event):
            return HealAbandoned(reason=event.reason)

        class Scripted(Embedded):
            def services(self, request):
                others = [service for service in super().services(request) if service.name != "blue"]
                return [*others, Service("blue", {AttackFinished: offer, PatchRejected: give_up})]

        (tmp_path / "t.py").write_text(original)
        return run("heal", tmp_path / "t.py", Scripted)

    return go
