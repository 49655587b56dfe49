"""The real generators and the real clock."""

import pytest

from aegis.events import VariantsTimed
from aegis.variants import SearchLimits
from aegis_cli.embedded import Embedded
from aegis_evolver import service as evolver
from evolver.rig import Move, generator_of
from targets import double

pytestmark = pytest.mark.gpu

LARGE = ("range(1, 1025)}", 'range(1, 2**27)}\nLAYOUTS = ("contiguous",)\nBENCH = [{"n": 2**26 - 3}]')


def test_a_kernel_with_tiny_blocks_is_tuned(run, tmp_path):
    report = run("tune", double(tmp_path, LARGE), limits=SearchLimits(trials=8), budget_seconds=3600).report
    assert (report.verdict, report.device) == ("tuned", "cuda"), report.message or report.trials
    assert all(row.unseen for row in report.confirmation)


def test_what_is_wrong_only_at_full_size_gets_no_time(run, tmp_path):
    """No case that can be compared on the interpreter has this many programs, so it is left to the audition."""
    idle = Move("offsets, x * 2", "offsets, tl.where(tl.num_programs(0) // 1024 > 512, x, x * 2)")

    class Scripted(Embedded):
        def services(self, request):
            own = evolver.service(None, {"idle": generator_of({"idle": idle})})
            return [own if service.name == "evolver" else service for service in super().services(request)]

    finished = run("tune", double(tmp_path, LARGE), Scripted)
    (trial,) = finished.report.trials
    assert (finished.report.verdict, trial.status, finished.event(VariantsTimed).heats) == ("clean", "rejected", ())
    assert "its results differ from the reference" in trial.reason
