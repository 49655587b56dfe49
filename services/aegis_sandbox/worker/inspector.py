"""The worker that runs a case on a counting interpreter, and then describes the kernels that it launched."""

from collections.abc import Callable, Iterator, Sequence

from aegis.hardware import GPUS, Gpu
from aegis.inspection import Kernel, Roofline, Scatter, Version
from aegis_sandbox import coalescing
from aegis_sandbox.adapter.compiler import Specialisation
from aegis_sandbox.adapter.interpreter.metering import Meter, MeteredBuilder
from aegis_sandbox.adapter.listings import listing
from aegis_sandbox.messages import Call, Message, Studied, Study
from aegis_sandbox.wire import Buffer
from aegis_sandbox.worker.on_cpu import InterpretedCandidate
from aegis_sandbox.worker.target import Target

# Each is compiled three times.
MAX_KERNELS = 4


class Inspector(InterpretedCandidate):
    def __init__(self, load: Callable[[], Target], gpu: Gpu) -> None:
        super().__init__(load, gpu, MeteredBuilder)
        builder = self._engine.builder
        assert isinstance(builder, MeteredBuilder)
        self._meters = builder.meters

    def answer(self, request: Message, buffers: list[bytearray]) -> tuple[Message, Sequence[Buffer]]:
        if not isinstance(request, Study):
            return super().answer(request, buffers)
        launched = {kernel.site.function: kernel for kernel in self._engine.kernels}
        names = sorted(launched, key=lambda name: name not in request.kernels)
        notes = [f"{name} is left out: only {MAX_KERNELS} kernels are compiled" for name in names[MAX_KERNELS:]]
        kernels = tuple(self._describe(launched[name]) for name in names[:MAX_KERNELS])
        return Studied(version=Version(kernels=kernels, notes=tuple(notes))), ()

    def run(self, request: Call, buffers: list[bytearray]) -> None:
        self._meters.clear()
        super().run(request, buffers)

    def _describe(self, kernel: Specialisation) -> Kernel:
        listings = {gpu.arch: listing(kernel, gpu) for gpu in GPUS.values()}
        described = Kernel(site=kernel.site, builds=tuple(build for build, _ in listings.values()))
        if not (self.results and (meter := self._meters.get(kernel.site.function))):
            return described
        traffic = meter.traffic()
        measured = {
            "uncoalesced": tuple(dict.fromkeys(_scatters(meter, listings[self._engine.gpu.arch][1]))),
            "traffic": traffic,
            "roofline": tuple(Roofline.of(traffic, gpu) for gpu in GPUS.values()),
        }
        return described.model_copy(update=measured)


def _scatters(meter: Meter, ttgir: str) -> Iterator[Scatter]:
    for (site, verb), lanes in meter.fullest.items():
        for spread in coalescing.spreads_at(ttgir, site, verb, lanes.addresses.shape):
            if found := coalescing.scatter(spread, *lanes):
                yield Scatter(site=site, sectors=found[0], needed=found[1])
