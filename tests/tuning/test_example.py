import runpy
from pathlib import Path

import pytest

from aegis_evolver.workload.output import Unusable, drift
from aegis_evolver.workload.spec import read_workload

EXAMPLE = Path(__file__).parents[2] / "examples" / "transformer"


@pytest.mark.parametrize("name", ["cpu.yaml", pytest.param("gpu.yaml", marks=pytest.mark.gpu)])
def test_every_knob_of_the_example_keeps_its_loss_curve_and_a_wrong_kernel_does_not(name):
    program, workload = runpy.run_path(str(EXAMPLE / "train.py")), read_workload(EXAMPLE / name)

    def curve(setting):
        return [str(loss) for loss, _ in program["train"](program["parse"](workload.arguments(setting)[2:]))]

    baseline = curve(workload.baseline)
    assert float(baseline[-1]) < 0.95 * float(baseline[0])
    for position in range(1, max(len(knob.values) for knob in workload.knobs.values())):
        setting = tuple(min(position, len(knob.values) - 1) for knob in workload.knobs.values())
        drift(workload.check, curve(setting), baseline)
    program["WAYS"]["swiglu"]["plain"] = lambda gate, up: gate.sigmoid() * up
    with pytest.raises(Unusable, match="of its check"):
        drift(workload.check, curve(workload.baseline), baseline)


def test_the_gpu_file_names_only_options_that_the_program_has():
    program, workload = runpy.run_path(str(EXAMPLE / "train.py")), read_workload(EXAMPLE / "gpu.yaml")
    for place, (name, knob) in enumerate(workload.knobs.items()):
        for position, (value,) in enumerate(knob.values):
            setting = tuple(position * (place == at) for at in range(len(workload.knobs)))
            assert getattr(program["parse"](workload.arguments(setting)[2:]), name) == value
