"""The driver and the GPUs."""

import re
from collections import Counter

from aegis.summaries import plural
from aegis_fleet.checks.base import Node, fail, not_applicable, refuse, unknown, version
from aegis_fleet.facts import Facts
from aegis_fleet.wording import listed

# A job's own faults, and errors that the GPU contained. The ECC and row checks judge what those leave behind.
HARMLESS_XIDS = {13, 31, 43, 45, 63, 68, 94, 109}
# A GPU on a baseboard has all of its links wired. One on a card has only those that a bridge joins.
BASEBOARD_LINKS = {r"A100-SXM": 12, r"H100.*(HBM3|SXM)": 18, r"H200(?! NVL)$|\bB200\b": 18}
_SEVERITY = re.compile(r"SXid [^,]*, (Non-)?[Ff]atal")
_RESET = "Drain the node and reset the GPU, or reboot. If it comes back, have the GPU replaced."


def gpu_count(node: Node) -> str:
    facts, profile, on_bus = node.facts, node.profile, len(node.facts.on_bus("gpu"))
    if profile.gpus == 0 and not facts.gpus:
        not_applicable("the profile expects no GPU")
    if facts.gpus is None and not facts.container:
        undriven = (device for device in facts.on_bus("gpu") if device.driver != "nvidia")
        refuse((f"the GPU at {d.address} has {d.driver or 'no'} driver" for d in undriven), "Install NVIDIA's driver.")
    if facts.gpus == () or (facts.gpus is None and facts.pci and not on_bus):
        fail(
            "there is no NVIDIA GPU", "Check the machine's type. If it should have none, set `gpus: 0` in the profile."
        )
    gpus = node.gpus()
    refuse((f"GPU {gpu.index} does not answer: {gpu.problem}" for gpu in gpus if gpu.problem), _RESET)
    missing = "Look for Xid 79 in dmesg, and power-cycle the node. In a container, ask for all of its GPUs."
    if profile.gpus not in (None, len(gpus)):
        fail(f"the driver has {plural(len(gpus), 'GPU')}, and the profile expects {profile.gpus}", missing)
    if on_bus > len(gpus) and profile.gpus is None:
        evidence = f"the PCI bus has {on_bus} GPUs, and the driver {len(gpus)}"
        if facts.container:
            unknown(f"{evidence}; this container may have been given only those", "Set `gpus` in the profile.")
        fail(evidence, missing)
    if wanted := profile.gpu_model:
        others = (gpu for gpu in gpus if wanted.lower() not in node.need(gpu.name, "a GPU's name").lower())
        refuse((f"GPU {gpu.index} is {gpu.name}, not {wanted}" for gpu in others), "Check the machine's type.")
    node.agree("the set of GPUs", models, "Run a job on like nodes only.")
    return f"{models(facts)}"


def models(facts: Facts) -> str | None:
    counts = Counter(gpu.name or "unnamed GPU" for gpu in facts.gpus or ())
    return ", ".join(f"{count} × {name}" for name, count in sorted(counts.items())) or None


def driver_match(node: Node) -> str:
    node.need_gpus()
    driver, wanted = node.facts.driver, node.profile.driver
    if driver.mismatched or (driver.kernel and driver.library and version(driver.kernel) != version(driver.library)):
        evidence = f"the kernel runs driver {driver.kernel}, and the library is {driver.library or 'another version'}"
        fail(evidence, "Reboot, so that the upgraded driver loads.")
    kernel = node.need(driver.kernel, "the kernel driver's version")
    if wanted and version(kernel) < version(wanted):
        fail(f"driver {kernel} is older than the profile's {wanted}", "Upgrade the driver.")
    node.agree("the driver", lambda facts: facts.driver.kernel, "Install one driver version on all nodes.")
    if driver.library is None:
        unknown(f"the kernel runs driver {kernel}, and NVML did not give its version: {driver.problem}")
    return f"kernel and library are both {kernel}"


def cuda_support(node: Node) -> str:
    node.gpus()
    newest = node.need(node.facts.driver.cuda, "the driver's CUDA version")
    built = node.profile.cuda or node.facts.torch_cuda
    if built is None:
        unknown(f"the driver runs CUDA {newest}, and no CUDA build of PyTorch is here", "Set `cuda` in the profile.")
    if version(built)[0] > version(newest)[0]:
        fail(f"the driver runs CUDA {newest}, and the job needs {built}", "Upgrade the driver, or use an older build.")
    caveat = ", which runs unless it has PTX to compile" * (version(built)[:2] > version(newest))
    return f"the driver runs CUDA {newest}, and the job is built for {built}{caveat}"


def xid(node: Node) -> str:
    if not node.facts.gpu_errors:
        node.need_gpus()
    messages = node.need(node.facts.gpu_errors, "the kernel's log", "gpu_errors")
    # An SXid's first line says whether it is fatal. The lines after it repeat its number, and do not.
    judged = {message.partition(",")[0] for message in messages if _SEVERITY.match(message)}
    messages = tuple(each for each in messages if _SEVERITY.match(each) or each.partition(",")[0] not in judged)
    refuse(filter(_is_grave, messages), _RESET)
    return f"only harmless ones: {listed(messages, '; ')}" if messages else "none in the kernel's log"


def _is_grave(message: str) -> bool:
    if message.startswith("SXid"):
        return "Non-fatal" not in message
    number = re.search(r"\): (\d+)", message)
    return number is None or int(number[1]) not in HARMLESS_XIDS


def ecc(node: Node) -> str:
    def problem(count: int) -> str | None:
        return f"has had {plural(count, 'uncorrected error')}" if count else None

    return f"no uncorrected error on {plural(node.judge_gpus('ecc_uncorrected', 'ECC count', problem, _RESET), 'GPU')}"


def row_remap(node: Node) -> str:
    problems = {"pending": "has a remap that waits for a reset", "failed": "failed to remap a row"}
    remedy = "Reset a GPU whose remap is pending. Have one that failed replaced."
    return f"none pending or failed on {plural(node.judge_gpus('remap', 'row remapping', problems.get, remedy), 'GPU')}"


def slowdown(node: Node) -> str:
    def problem(reasons: tuple[str, ...]) -> str | None:
        return f"is held back by {listed(reasons)}" if reasons else None

    count = node.judge_gpus("slowdowns", "clock events", problem, "Check the node's cooling and power supplies.")
    return f"none on {plural(count, 'GPU')}"


def nvlink(node: Node) -> str:
    gpus, wanted = node.gpus(), node.profile.nvlinks
    if wanted is None and len(gpus) == 1:
        not_applicable("one GPU has no peer")
    if wanted is None:
        wired = (links for name, links in BASEBOARD_LINKS.items() if re.search(name, gpus[0].name or ""))
        wanted = next(wired, 0) if len(gpus) >= 4 and not any(gpu.mig is True for gpu in gpus) else 0
    up = {gpu.index: sum(gpu.nvlinks) if isinstance(gpu.nvlinks, tuple) else 0 for gpu in gpus if gpu.nvlinks}
    wanted = max([wanted, *up.values()]) if node.profile.nvlinks is None else wanted
    remedy = "Restart Fabric Manager and reset the GPUs. A link that stays down needs repair."
    refuse((f"GPU {index} has {count} of {wanted} links up" for index, count in up.items() if count < wanted), remedy)
    if len(up) < len(gpus):
        unknown(f"NVML did not give the links of GPU {listed(gpu.index for gpu in gpus if gpu.index not in up)}")
    if not any(up.values()):
        is_switched = node.facts.on_bus("nvswitch") or any(gpu.fabric == "registered" for gpu in gpus)
        if is_switched and node.profile.nvlinks is None and not any(gpu.mig is True for gpu in gpus):
            fail("the node has NVSwitches, and no GPU has a link up", remedy)
        not_applicable("these GPUs are not joined by NVLink")
    return f"{min(up.values())} links up on each of {plural(len(gpus), 'GPU')}"


def fabric_manager(node: Node) -> str:
    remedy = "Install nvidia-fabricmanager at exactly the driver's version, and start it."
    if all(gpu.fabric == "unsupported" for gpu in node.gpus()):  # Before Hopper, only its process tells.
        if len(node.gpus()) > 1:
            node.need(node.facts.pci, "the PCI bus")
        if not (switches := node.facts.on_bus("nvswitch")):
            not_applicable("there is no NVSwitch")
        if not node.need(node.facts.fabric_manager, "the list of processes", "fabric_manager"):
            fail(f"there are {len(switches)} NVSwitches, and nv-fabricmanager is not running", remedy)
        return f"it runs, for {len(switches)} NVSwitches"

    def problem(state: str) -> str | None:
        return None if state == "registered" else f"is not registered with the fabric: {state}"

    return f"{plural(node.judge_gpus('fabric', 'fabric state', problem, remedy), 'GPU')} registered"


def gpu_modes(node: Node) -> str:
    profile, problems, remedies = node.profile, [], {}
    for gpu in (gpus := node.gpus()):
        if gpu.persistence is False and profile.persistence:
            problems.append(f"GPU {gpu.index} has persistence off")
            remedies["persistence"] = "Start nvidia-persistenced, or set `persistence: false` in the profile."
        if gpu.mig is not None and (gpu.mig is True) != profile.mig:
            problems.append(f"GPU {gpu.index} has MIG {'off' if profile.mig else 'on'}")
            remedies["mig"] = f"Run `nvidia-smi -mig {int(profile.mig)}`, or change `mig` in the profile."
        if isinstance(gpu.processes, tuple) and gpu.processes:
            problems.append(f"GPU {gpu.index} is in use by process {listed(gpu.processes)}")
            remedies["processes"] = "End the processes that hold it."
    refuse(problems, " ".join(remedies.values()))
    if silent := [gpu.index for gpu in gpus if None in (gpu.persistence, gpu.mig) or gpu.processes != ()]:
        unknown(f"NVML did not give the modes or the processes of GPU {listed(silent)}")
    return f"no process on {plural(len(gpus), 'GPU')}, and their modes are as the profile says"
