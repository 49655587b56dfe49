import gzip
import json
import re
import tracemalloc
from itertools import chain, repeat
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aegis_fleet.nccl import diagnose, read_logs
from commands import aegis

LOGS = Path(__file__).with_name("logs")
EXPECTED = json.loads((LOGS / "expected.json").read_text())
CAUSES = {
    "job-01.log": "EFA, with GPUDirect RDMA",
    "job-02.log": "InfiniBand, with GPUDirect RDMA",
    "job-03.log": "mlx5_bond_0 is listed but cannot be opened",
    "job-04.log": "On birch-2, NCCL_IB_DISABLE=1",
    "job-05.log": "selected its tcp provider",
    "job-06.log": "GPUDirect RDMA is disabled",
    "job-07.log": "failed to initialise, because GPUDirect RDMA is unavailable",
}
IB = ("NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:10.0.0.1<0>", "Using network IB")
NONE, SOCKET = "NET/IB : No device found.", "Using network Socket"


def job(*hosts, nodes=None):
    """Each host has one rank, which says these things."""
    lines = []
    for rank, said in enumerate(hosts):
        place = f"comm 0x1 rank {rank} nRanks {len(hosts)} nNodes {nodes or len(hosts)} localRanks 1"
        for text in (*said, place):
            level = "" if "NCCL WARN" in text else "NCCL INFO "
            lines.append(text if text.startswith("libibverbs") else f"h{rank}:7:9 [0] {level}{text}")
    return diagnose(["\n".join(lines).encode()])


def plain(*lines):
    return diagnose(f"{line}\n".encode() for line in lines)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_log_gets_its_transport_and_cause(name):
    done = aegis("nccl", LOGS / name)
    (found,) = done.lines
    assert (found["transport"], found["fallback"]) == (EXPECTED[name]["transport"], EXPECTED[name]["fallback"])
    assert CAUSES[name] in found["cause"]
    assert bool(found["fix"]) == (name not in ("job-01.log", "job-02.log"))
    assert done.code == found["fallback"]
    assert [rank["rank"] for rank in found["ranks"]] == [0, 1, 2, 3]


DRESSINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "from a browser": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "colour": lambda text: re.sub(r"(?m)^|(?=NCCL)|(?<=INFO)|$", "\x1b[1;36m", text).encode(),
    "ray": lambda text: re.sub(r"(?m)^", "(Worker pid=12, ip=10.0.0.1) ", text).encode(),
    "progress bars": lambda text: text.replace("\n", "\n 3%|█ | 1/30 [00:01<00:29]\r").encode() + b"\xff\0",
    "glued": lambda text: re.sub(r"\n[^\n]*?(?=(?<![\w.-])[\w.-]+:\d+:\d+ \[\d\])", " ", text).encode(),
    "docker": lambda text: "\n".join(
        json.dumps({"log": line, "stream": "x"}) for line in text.splitlines(True)
    ).encode(),
    "reversed": lambda text: "\n".join(text.splitlines()[::-1]).encode(),
}


@pytest.mark.parametrize("dressing", DRESSINGS)
def test_what_surrounds_the_messages_changes_nothing(dressing, tmp_path):
    for name in EXPECTED:
        (path := tmp_path / "a log").write_bytes(DRESSINGS[dressing]((LOGS / name).read_text()))
        assert diagnose(read_logs([path])) == diagnose(read_logs([LOGS / name])), name


DATA = [(LOGS / name).read_bytes() for name in EXPECTED]
LINES = sorted({line for data in DATA for line in data.splitlines()})


@given(st.sampled_from(DATA), st.lists(st.binary()), st.integers(1, 5000), st.randoms(use_true_random=True))
def test_no_other_output_order_of_lines_or_size_of_read_changes_the_transport(data, others, size, rng):
    lines = [*data.splitlines(), *others]
    rng.shuffle(lines)
    mixed = b"\n".join(lines)
    found, clean = diagnose(mixed[start : start + size] for start in range(0, len(mixed), size)), diagnose([data])
    assert (found.transport, found.fallback, found.ranks) == (clean.transport, clean.fallback, clean.ranks)


@given(st.lists(st.tuples(st.sampled_from(LINES), st.integers(0, 300), st.binary(max_size=8) | st.just(b"9" * 5000))))
def test_torn_lines_of_many_jobs_get_a_diagnosis_and_a_fallback_always_has_a_fix(torn):
    found = diagnose(line[:cut] + filling + line[cut:] + b"\n" for line, cut, filling in torn)
    assert found.cause and (found.fix or not found.fallback)


def test_a_log_can_be_cut_anywhere_and_is_never_held_whole():
    data = (LOGS / "job-04.log").read_bytes()
    pieces = (data[start : start + 7] for start in range(0, len(data), 7))
    noise = b"h:1:1 [0] NCCL INFO AllReduce: opCount 1 sendbuff 0x1 comm 0x2 [nranks=4]\n" * 2**13
    expected = diagnose([data])
    tracemalloc.start()
    found = diagnose(chain(repeat(noise, 20), repeat(b"x" * 2**19, 40), [b"\n"], pieces))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == expected
    assert peak < 8 * 2**20


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        (["NCCL_NET set by environment to Socket", IB[0]], "NCCL_NET=Socket"),
        (["misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]"], "libibverbs is missing"),
        (["libibverbs: Warning: no userspace device-specific driver found for uverbs0", NONE], "user-space driver"),
        (["NCCL_IB_HCA set to mlx5_9", NONE], "matches NCCL_IB_HCA=mlx5_9"),
        (["NET/Plugin: Could not find: libnccl-net.so", NONE], "no network plugin"),
        (["NET/Plugin : Plugin load returned 2 : libfabric.so.1: cannot open shared object file"], "libfabric.so.1"),
        (["NET/OFI No eligible providers were found", "NCCL_IB_DISABLE set by environment to 1."], "no usable EFA"),
        (["NCCL_IB_DISABLE set by environment to 0.", NONE], "no usable RDMA device"),
        (["NET/OFI No eligible providers were found", "NET/IB : Unable to open device mlx5_0"], "mlx5_0 is listed"),
        ([], "does not say why"),
        (["NET/Plugin: Could not find: libnccl-net.so"], "EFA needs one"),
        ([NONE, "NET/Socket : Using [0]ib0:10.1.0.1<0>"], "over ib0 are still TCP"),
    ],
)
def test_a_fallback_names_its_cause(said, cause):
    found = job([*said, SOCKET], [*said, SOCKET])
    assert (found.transport, found.gate) == ("socket", "fail")
    assert cause in found.cause


def test_each_host_gets_its_own_cause():
    found = job(IB, ["NCCL_IB_DISABLE set by environment to 1.", SOCKET], [NONE, SOCKET])
    assert [rank.transport for rank in found.ranks] == ["ib", "socket", "socket"]
    assert "On h1, NCCL_IB_DISABLE=1" in found.cause
    assert "On h2, NCCL found no usable" in found.cause


def test_a_warning_from_a_cpp_function_stays_with_its_host():
    warning = "int create(plugin_t**, const char*):354 NCCL WARN NET/OFI aws-ofi-nccl initialization failed"
    found = job([warning, SOCKET], [NONE, SOCKET])
    assert "On h0, the OFI plugin failed" in found.cause
    assert "On h1, NCCL found no usable" in found.cause


def test_one_node_is_no_fallback():
    assert job([NONE, SOCKET], [NONE, SOCKET], nodes=1).gate == "pass"
    old = [f"a:{n}:1 [{n}] NCCL INFO {text}" for n in (0, 1) for text in (SOCKET, f"comm 0x1 rank {n} nranks 2")]
    assert plain(*old).gate == "pass"
    assert plain(*old[:2]).gate == "unknown"
    assert plain(*old[:2], "a:0:1 [0] NCCL INFO Ring 00 : 1 -> 0 [receive] via NET/Socket/0").gate == "fail"


def test_a_communicator_inside_one_node_does_not_hide_the_others():
    inner = "comm 0x2 rank 0 nRanks 1 nNodes 1 localRanks 1"
    assert job([inner, SOCKET], [SOCKET, inner]).gate == "fail"
    for size in (2, 16):
        said = (
            SOCKET,
            "comm 0x2 rank 0 nRanks 8 nNodes 1",
            f"ncclCommInitRank comm 0x3 rank 0 nranks {size} - Init START",
        )
        assert plain(*(f"{host}:1:1 [0] NCCL INFO {text}" for host in "ab" for text in said)).gate == "fail"


def test_an_old_releases_bootstrap_socket_is_no_fallback():
    said = ["NET/Socket : Using [0]eth0:10.0.0.1<0>", IB[0]]
    assert (job(said, said).transport, job(said, said).gate) == ("ib", "pass")
    assert job(*[[said[0], NONE]] * 2).gate == "fail"


def test_what_the_log_does_not_show_is_inconclusive():
    assert plain().gate == plain("loss 0.3", "NCCL version 2.21.5+cuda12.4").gate == "unknown"
    assert job(["Using network Libfabric"], ["Using network Libfabric"]).gate == "unknown"
    refused = job(*[["NCCL_NET set by environment to IB", NONE, "net.cc:1 NCCL WARN Error: network IB not found."]] * 2)
    assert (refused.transport, refused.gate) == (None, "unknown")
    assert "asks for the network IB" in refused.cause


def test_one_host_that_lacks_the_pinned_network_is_named_with_its_cause():
    found = job(IB, ["Failed to open libibverbs.so[.1]", "net.cc:1 NCCL WARN Error: network IB not found."])
    assert found.gate == "unknown"
    assert found.cause.startswith("The job did not start. On h1, the library libibverbs is missing")


def test_trouble_on_the_right_fabric_is_told():
    efas = ([f"NET/OFI Selected provider is efa (found {n} nics)", "Using network OFI"] for n in (16, 8))
    assert "different numbers of NICs (8, 16)" in job(*efas).cause
    broken = job(
        IB, [*IB, "net_ib.cc:1 NCCL WARN NET/IB : Got completion from peer 10.0.0.1<5> with error 12, opcode 0"]
    )
    assert (broken.fallback, broken.errors) == (False, True)
    assert "status 12" in broken.cause
    assert "only 1 of 2 ranks" in job(IB, []).cause


def test_logs_are_judged_apart_or_as_one_job(tmp_path):
    lines = (LOGS / "job-04.log").read_text().splitlines(True)
    for host in ("birch-1", "birch-2"):
        (tmp_path / host).write_text("".join(line for line in lines if host in line))
    logs = sorted(tmp_path.glob("birch-*"))
    assert [found["transport"] for found in aegis("nccl", *logs).lines] == ["ib", "socket"]
    assert [found["transport"] for found in aegis("nccl", "--merge", *logs).lines] == ["mixed"]
    done = aegis("nccl", tmp_path / "absent", logs[0], as_json=False)
    assert (done.code, "ranks 0, 1 on birch-1" in done.output, "absent: No such file" in done.errors) == (2, True, True)
    (tmp_path / "empty").touch()
    assert aegis("nccl", tmp_path / "empty").code == 3
