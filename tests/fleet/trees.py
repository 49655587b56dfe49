"""The capture of a sound node: four GPUs and four rails in pairs under PCIe switches, and a storage NIC."""

import json

from aegis_fleet.captures import Capture

IB, PCI = "sys/class/infiniband", "sys/bus/pci/devices"
UNSUPPORTED, FAILED = {"error": 3, "text": "Not Supported"}, {"error": 999, "text": "Unknown Error"}
RAILS = ("mlx5_0", "mlx5_1", "mlx5_2", "mlx5_10")
LAYERS = {"ib": "InfiniBand", "roce": "Ethernet", "efa": "Unspecified"}


class Tree:
    def __init__(self, fabric="ib"):
        modules = ("nvidia", "nvidia_uvm", "nvidia_peermem", "ib_uverbs", "mlx5_ib", "efa")
        self.files = {
            "proc/meminfo": "MemTotal: 2000000000 kB\nHugePages_Total: 5128\nHugepagesize: 2048 kB",
            "proc/self/limits": "Max locked memory  unlimited  unlimited  bytes",
            "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  570.86.15  Thu Jan 23",
            "proc/sys/kernel/osrelease": "6.8.0-51-generic",
        }
        self.links, self.folders = {}, {PCI: [], IB: [], "sys/class/net": [], "sys/module": list(modules)}
        self.gpus, self.interfaces, self.paths = [], [], []
        self.nvml = {"driver": "570.86.15", "library": "12.570.86.15", "cuda": 12080, "gpus": self.gpus}
        self.live = {
            "nvml": self.nvml, "gpu_errors": [], "shared_bytes": 2**36, "virtual": False, "container": False,
            "libraries": ["libibverbs.so.1", "libmlx5.so.1", "libnccl-net.so"], "providers": "provider: efa",
            "torch_cuda": "12.4", "device_files": {}, "counters_before": {}, "acs": {},
            "environment": {}, "routes": "[]",
        }  # fmt: skip
        for n, name in enumerate(RAILS):
            self._gpu(n)
            self.nic(n, f"rdmap{n}s0" if fabric == "efa" else name, fabric, 400, "CX7")
        self.nic(4, "mlx5_bond_0", "roce", 200, "BF3")

    def _gpu(self, n):
        address = self.pci(n, 3, "0x10de", "0x030200", "nvidia")
        self.gpus.append({
            "name": "NVIDIA H100 80GB HBM3", "pci": f"0000{address.upper()}", "memory": 80 << 30, "ecc": 0,
            "rows": [0, 0, 0, 0], "reasons": 1, "links": [1] * 18 + [UNSUPPORTED], "fabric": [3, 0], "persistence": 1,
            "mig": [0, 0], "processes": [], "width": 16, "max_width": 16,
        })  # fmt: skip

    def pci(self, n, slot, vendor, code, driver, device="0x0000"):
        chain = [f"0000:{n}0:01.0", f"0000:{n}1:00.0", f"0000:{n}2:0{slot}.0", f"0000:{n}{slot}:00.0"]
        for depth, address in enumerate(chain, 1):
            self.folders[PCI] += [address] * (address not in self.folders[PCI])
            self.links[f"{PCI}/{address}"] = f"../../../devices/pci0000:{n}0/{'/'.join(chain[:depth])}"
            self.files[f"{PCI}/{address}/class"], self.live["acs"][address] = "0x060400", depth == 1
        values = {"vendor": vendor, "class": code, "device": device, "numa_node": str(n // 2 % 2)}
        values |= {"current_link_width": "16", "max_link_width": "16"}
        self.files |= {f"{PCI}/{address}/{name}": value for name, value in values.items()}
        self.links[f"{PCI}/{address}/driver"] = f"../drivers/{driver}"
        return address

    def nic(self, n, name, fabric, gbps, board):
        driver, port = "efa" if fabric == "efa" else "mlx5_core", f"{IB}/{name}/ports/1"
        address = self.pci(n, 4, "0x15b3", "0x020700" if fabric == "ib" else "0x020000", driver)
        self.folders[IB].append(name)
        self.folders[f"{IB}/{name}/ports"] = ["1"]
        self.links |= {f"{IB}/{name}/device": f"../{address}", f"{IB}/{name}/device/driver": f"../{driver}"}
        values = {
            "state": "4: ACTIVE",
            "phys_state": "5: LinkUp",
            "rate": f"{gbps} Gb/sec (4X)",
            "link_layer": LAYERS[fabric],
        }
        for index, gid in ((1, "fe80::1"), (3, f"::ffff:10.0.{n}.2")):
            values |= {
                f"gids/{index}": gid,
                f"gid_attrs/types/{index}": "RoCE v2",
                f"gid_attrs/ndevs/{index}": f"eth{n}",
            }
        self.files |= {f"{port}/{key}": value for key, value in values.items()}
        self.files |= {f"{IB}/{name}/board_id": board, f"sys/class/infiniband_verbs/uverbs{n}/ibdev": name}
        self.files[f"{port}/counters/symbol_error"] = self.live["counters_before"][f"{port}/counters/symbol_error"] = (
            "7"
        )
        self.live["device_files"][f"uverbs{n}"] = "open"
        inet = {"family": "inet", "local": f"10.0.{n}.2", "prefixlen": 24}
        self.interfaces.append({"ifname": f"eth{n}", "flags": ["UP", "LOWER_UP"], "mtu": 9000, "addr_info": [inet]})
        if fabric == "roce" and gbps == 400:
            ends = {"source": f"10.0.{n}.2", "destination": f"10.1.{n}.2"}
            self.paths.append({"rail": f"eth{n}", "leaves_by": f"eth{n}", "answered": True, "mtu": 9000, **ends})

    def port(self, device, **values):
        self.files |= {f"{IB}/{device}/ports/1/{name.replace('__', '/')}": value for name, value in values.items()}

    def all_gpus(self, **values):
        for gpu in self.gpus:
            gpu.update(values)

    def capture(self):
        live = self.live | {"addresses": json.dumps(self.interfaces)}
        return Capture(files=self.files, links=self.links, folders=self.folders, live=live, paths=self.paths)
