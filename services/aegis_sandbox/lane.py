"""One reference worker and one candidate worker, and the steps that take a case through them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aegis.cases import MAX_EFFORT, Case, Contract, volume
from aegis.closeups import Subject
from aegis.observations import UNMASKED, Compiled, Device, Outcome
from aegis.sampling import fit
from aegis_sandbox.diagnosis import Examination
from aegis_sandbox.judge import POISONS, arrays, written_input
from aegis_sandbox.link import Link, Trouble, signature
from aegis_sandbox.messages import (
    Call,
    Called,
    Guard,
    Listing,
    Prepare,
    Prepared,
    RollCall,
)
from aegis_sandbox.referee import Referee

MAX_FUTILE = 2
# In steps: a large dot takes seconds to compile.
LISTING_PATIENCE = 4


@dataclass(frozen=True)
class _Inputs:
    case: Case
    prepared: Prepared
    buffers: list[bytearray]


@dataclass(frozen=True)
class Lane:
    reference: Link
    candidate: Link
    contract: Contract
    device: Device
    futile: Counter[str]  # the reasons for skipping that more effort did not remove
    thorough: bool = True  # whether a gap in a sampled case is worth a second run, with more effort
    lists: bool = False  # whether each call comes back with its compiled code
    subject: Subject | None = None  # or with a close-up of this
    roll_call: RollCall | None = None  # or with the SMs that ran these programs

    def run(self, case: Case) -> Outcome:
        """Raises Trouble if a worker cannot answer."""
        inputs, called, buffers = self._call(case)
        outcome = self._outcome(inputs, called)
        if called.results is None:
            return outcome
        try:
            return self._judged(outcome, inputs, called, buffers)
        except (ValueError, TypeError) as error:
            raise Trouble(
                f"`candidate` sent results that cannot be read: {error}", exit=self.candidate.stop()
            ) from None
        except Trouble as trouble:
            # A reference need not accept the values that Aegis makes up, nor fit every size in memory.
            if outcome.symptoms or trouble.out_of_memory or (case.values != "as-given" and trouble.exit is None):
                return outcome.model_copy(update={"note": str(trouble)})
            raise

    def run_guarded(self, case: Case) -> Outcome:
        """Tries each tensor flush against the guard page after it, and then against the one before it."""
        guard: Guard
        for guard in ("end", "start"):
            try:
                inputs, called, _ = self._call(case, guard=guard)
            except Trouble as trouble:
                if trouble.exit and trouble.exit.signal and trouble.exit.cause == "exited":
                    return Outcome(case=case, device=self.device, signature=signature(trouble.exit))
                raise
            finally:
                self.candidate.stop()
            # A pointer that has lost its alignment to the guard page is Aegis's doing.
            if called.signature and "misaligned" not in called.signature:
                return self._outcome(inputs, called)
        return Outcome(case=case, device=self.device)

    def build(self, case: Case) -> Sequence[Compiled]:
        _, called, _ = self._call(case, build=True)
        failed = [
            Compiled(kernel=symptom.site, case=case, error=symptom.message)
            for symptom in called.symptoms
            if symptom.mechanism == "compile-error"
        ]
        return [*called.kernels, *failed]

    def listed(self, case: Case) -> tuple[Outcome, Listing]:
        inputs, called, _ = self._call(case)
        return self._outcome(inputs, called), called.listing

    def call(self, case: Case, guard: Guard | None = None) -> Called:
        """Nothing is judged."""
        return self._call(case, guard=guard)[1]

    def _call(
        self, case: Case, *, guard: Guard | None = None, build: bool = False
    ) -> tuple[_Inputs, Called, list[bytearray]]:
        while True:  # The volume falls on every turn.
            prepared, buffers = self.reference.ask("`inputs`", Prepare(case=case), Prepared)
            if prepared.spent:
                self.reference.stop()
            if prepared.case is None:
                raise Trouble("`valid` allows no point near this one")
            inputs = _Inputs(prepared.case, prepared, buffers)
            called, results = self._send(inputs, _poison(case), guard, build)
            if called.status == "too-costly":
                inputs = _Inputs(inputs.case, Prepared(case=inputs.case), [])
                called, results = self._send(inputs, 0, guard, build)
            if self.thorough and inputs.prepared.arguments is None and called.note and not called.symptoms:
                inputs, called = self._try_harder(inputs, called, guard, build)
            smaller = fit(self.contract, case, volume(case.dims) // 16) if called.status == "unaddressable" else case
            if smaller == case:
                return inputs, called, results
            case = smaller

    def _try_harder(self, inputs: _Inputs, called: Called, guard: Guard | None, build: bool) -> tuple[_Inputs, Called]:
        """Sampling fell short. With more of its tensors real, and longer loops followed, it may not."""
        hopeless = called.raw_cuda or self.device == "cuda" or self.futile[called.note] >= MAX_FUTILE
        if hopeless or inputs.case.effort >= MAX_EFFORT:
            return inputs, called
        harder = replace(inputs, case=inputs.case.but(effort=MAX_EFFORT))
        again, _ = self._send(harder, 0, guard, build)
        self.futile[called.note] += again.status == "skipped"
        return harder if again.symptoms else inputs, again

    def _send(
        self, inputs: _Inputs, poison: int, guard: Guard | None = None, build: bool = False
    ) -> tuple[Called, list[bytearray]]:
        arguments = inputs.prepared.arguments
        call = Call(
            case=inputs.case,
            contract=self.contract,
            arguments=arguments,
            poison=poison,
            guard=guard,
            build=build,
            listing=self.lists,
            subject=self.subject,
            roll_call=self.roll_call,
        )
        patience = max(inputs.case.effort // MAX_EFFORT, LISTING_PATIENCE if self.lists or self.subject else 1)
        called, buffers = self.candidate.ask("`candidate`", call, Called, inputs.buffers, patience)
        if called.spent:
            self.candidate.stop()
            self.candidate.start()
        return called, buffers

    def _outcome(self, inputs: _Inputs, called: Called) -> Outcome:
        return Outcome(
            case=inputs.case,
            device=self.device,
            status=called.status if called.status in ("ran", "refused") else "skipped",
            note=called.note or ("no machine can hold its tensors" if called.status == "unaddressable" else ""),
            symptoms=called.symptoms,
            launches=called.launches,
            sampled=inputs.prepared.arguments is None,
            could_wrap=called.could_wrap,
            raw_cuda=called.raw_cuda,
            deeds=called.deeds,
            signature=called.signature,
        )

    def _judged(self, outcome: Outcome, inputs: _Inputs, called: Called, buffers: list[bytearray]) -> Outcome:
        def again(case: Case, poison: int) -> tuple[Called, list[bytearray]]:
            return self._send(replace(inputs, case=case), poison)

        case, symptoms = inputs.case, list(outcome.symptoms)
        results = called.results or ()
        got, after = arrays(results, buffers[: len(results)]), buffers[len(results) :]
        referee = Referee(self.reference, case, self.contract.tolerance, used_tf32=called.used_tf32)
        judgement = referee.judge(results, got, 1 if called.symptoms else None)
        examination = Examination(referee, self.candidate, self.device, case, _poison(case), called, again)
        if written := written_input(inputs.prepared.arguments or (), inputs.buffers, called.kept, after):
            symptoms.append(examination.blame_input(written))
        if judgement.mismatch:
            symptoms.append(examination.diagnose(judgement.mismatch))
        facts = {"symptoms": tuple(symptoms), "compared": judgement.compared, "blunt": judgement.blunt}
        if judgement.unmasked:
            facts["deeds"] = (*outcome.deeds, UNMASKED)
        return outcome.model_copy(update=facts)


def _poison(case: Case) -> int:
    return POISONS[case.seed // 2 % len(POISONS)]
