"""What NCCL's messages mean. In each list, an earlier sign explains a later one."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Sign:
    pattern: str  # its first group fills the gap in `cause`
    cause: str
    fix: str
    only_with: "Sign | None" = None

    def find(self, message: str) -> str | None:
        found = re.search(self.pattern, message, re.IGNORECASE)
        return None if found is None else next(filter(None, found.groups()), "")[:200]


_MEMLOCK = "Raise the limit on locked memory (`ulimit -l unlimited`; in Docker, `--ulimit memlock=-1`)."
_EFA = "Check that EFAs are attached and given to the container, and that `fi_info -p efa` lists them."
_PEERMEM = "Load nvidia_peermem (efa_nv_peermem for EFA), or use the open driver with DMA-BUF."

NO_DEVICE = Sign(
    r"NET/IB ?: No device found",
    "NCCL found no usable RDMA device",
    "Check that the ports are active and the driver is loaded, and give the container /dev/infiniband.",
)
# Sound jobs print these two as well, so they only add to what is known of a fallback.
NO_PLUGIN = Sign(
    r"NET/Plugin.*(?:No plugin found|Could not find|Using internal net)",
    "no network plugin (libnccl-net.so) is installed, and EFA needs one",
    "For EFA, install aws-ofi-nccl and put it on LD_LIBRARY_PATH.",
)
OVER_IPOIB = Sign(
    r"^NET/Socket ?: Using.*?\](ib[\w.]+):",
    "sockets over {} are still TCP: IP over InfiniBand does not use RDMA",
    "NCCL_SOCKET_IFNAME cannot turn RDMA on, which takes libibverbs and /dev/infiniband.",
)
OFI_FAILED = Sign(
    r"NET/OFI.*(?:initiali[sz]ation failed|Initializing plugin failed|Failing initialization)",
    "the OFI plugin failed to initialise",
    f"Read the NET/OFI warnings before that one. {_EFA}",
)
_OF_NETWORKS = (
    Sign(
        r"NCCL_NET set by environment to (Socket)",
        "NCCL_NET={} is set, which forces TCP",
        "Unset NCCL_NET, in the environment and in /etc/nccl.conf.",
    ),
    Sign(
        r"GDR disabled on GDR-supported instance type ([\w.-]+)",
        "the OFI plugin for EFA failed to initialise, because GPUDirect RDMA is unavailable on this {}",
        f"{_PEERMEM} Check that libfabric was built with CUDA support.",
    ),
    Sign(
        r"NET/OFI.*(?:Cannot allocate memory|RC: -12\b)",
        "the OFI plugin failed to initialise, because it could not allocate or register memory",
        f"{_MEMLOCK} Reserve hugepages, and request hugepages-2Mi for the pod.",
        OFI_FAILED,
    ),
    Sign(
        r"Selected provider is ((?:tcp|sockets|udp|net)\b[\w;]*)",
        "the network is named Libfabric, but libfabric selected its {} provider and not EFA",
        f"{_EFA} Set FI_PROVIDER=efa, so that it cannot choose another.",
    ),
    Sign(
        r"NET/OFI.*(?:No eligible providers|find any optimal provider|fi_getinfo\S* (?:call )?failed|"
        r"Unable to find a protocol|Only EFA provider is supported)",
        "the OFI plugin failed to initialise, because libfabric found no usable EFA provider or device",
        _EFA,
    ),
    OFI_FAILED,
    Sign(
        r"NCCL_NET_PLUGIN set by environment to (none)",
        "NCCL_NET_PLUGIN={} keeps the network plugin from loading",
        "Unset NCCL_NET_PLUGIN.",
    ),
    Sign(
        r"Plugin.*?((?!libnccl-)\blib[\w+-]+\.so[.\d]*: cannot open shared object|undefined symbol: \w+|"
        r"version \S+ not found)",
        "NCCL's network plugin could not be loaded ({})",
        "Install the library that the plugin needs, or put its folder on LD_LIBRARY_PATH.",
    ),
)
OF_VERBS = (
    Sign(
        r"NCCL_IB_DISABLE set by environment to ([1-9]\d*)",
        "NCCL_IB_DISABLE={} is set, which turns InfiniBand and RoCE off",
        "Unset NCCL_IB_DISABLE, in the environment and in /etc/nccl.conf.",
    ),
    Sign(
        r"Failed to open libibverbs|dl(?:v)?sym failed on ibv_",
        "the library libibverbs is missing or could not be loaded, so NCCL cannot use InfiniBand or RoCE",
        "Install rdma-core (libibverbs1 and ibverbs-providers) in the image.",
    ),
    Sign(
        r"libibverbs: Warning: (?:no userspace device-specific driver|couldn't load driver|couldn't open config|"
        r"Driver \w+ does not support)",
        "the library libibverbs has no user-space driver that fits the NIC, so NCCL found no RDMA device",
        "Install ibverbs-providers in the image, at a version that suits the host's driver.",
    ),
    Sign(
        r"Unable to open device ([\w.-]+)",
        "the RDMA device {} is listed but cannot be opened, so NCCL found none to use",
        "Give the container /dev/infiniband and permission to open it, or request the RDMA resource for its pod.",
    ),
    Sign(
        r"ibv_(?:open_device|get_device_list|query_device) failed",
        "the RDMA devices cannot be opened",
        "Load ib_uverbs, and give the container /dev/infiniband and permission to open it.",
    ),
    Sign(
        r"NCCL_IB_HCA set (?:by environment )?to (\S+)",
        "NCCL found no active RDMA device that matches NCCL_IB_HCA={}",
        "Set NCCL_IB_HCA to the devices that the node has, which `aegis node check` prints.",
        NO_DEVICE,
    ),
)
FALLBACKS = (
    *_OF_NETWORKS,
    *OF_VERBS,
    Sign(
        NO_PLUGIN.pattern,
        "NCCL found no RDMA device, and no network plugin (libnccl-net.so) is installed",
        f"{NO_PLUGIN.fix} Otherwise: {NO_DEVICE.fix}",
        NO_DEVICE,
    ),
    NO_DEVICE,
)

NO_SUCH_NETWORK = Sign(
    r"network (\S+(?: Libfabric)?) not found",
    "NCCL_NET asks for the network {}, which is not available",
    "Run `aegis node check` on the node.",
)
# These break a job, or slow it, on a fabric that it did choose.
ERRORS = (
    NO_SUCH_NETWORK,
    Sign(
        r"ibv_(reg_mr|create_cq|create_qp)\w* failed", "the call ibv_{} failed, so memory could not be pinned", _MEMLOCK
    ),
    Sign(
        r"ibv_modify_qp failed",
        "a queue pair could not be connected",
        "Check the GID index, and that each rail has a route to its peers.",
    ),
    Sign(
        r"Got completion.*(?:error|status)[ =]\D*(\d+)",
        "an RDMA transfer failed with status {}",
        "Check the links, and that traffic leaves by its own rail, with `aegis node check --inventory`.",
    ),
    Sign(
        r"NET/OFI.*completed with error",
        "a libfabric transfer failed",
        "Check that the security group allows all traffic to and from itself.",
    ),
    Sign(
        r"^socket\w+ ?: Connect to (\S+) failed",
        "a rank could not connect to {}",
        "Check that the rank there is alive, and that NCCL_SOCKET_IFNAME names an interface that all nodes share.",
    ),
    Sign(
        r"socketFinalizeAccept: wrong type",
        "the connection between the ranks failed",
        "Give every rank the same network settings and the same NCCL.",
    ),
)
NO_GPUDIRECT = Sign(
    r"^NET/(?!Socket).*GPU Direct RDMA Disabled for HCA|use ring PXN \d GDR 0",
    "GPUDirect RDMA is disabled, so data is staged through host memory",
    f"{_PEERMEM} Check NCCL_NET_GDR_LEVEL, and that each GPU is near a NIC.",
)
SIGNS = (*FALLBACKS, *ERRORS, NO_GPUDIRECT, NO_PLUGIN, OVER_IPOIB)
