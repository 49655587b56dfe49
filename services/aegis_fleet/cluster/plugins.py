"""Writes the device plugins. Each kind of hardware has its own, so that no node gets two of one."""

import json

from aegis_fleet.cluster.inventory import Hardware, Inventory
from aegis_fleet.cluster.objects import Json, digest, new
from aegis_fleet.cluster.placement import HARDWARE_LABEL
from aegis_fleet.cluster.pods import SHARED_RDMA

SOCKETS = "/var/lib/kubelet/device-plugins"
NAMESPACE = "kube-system"
# How many pods of a node may share its RDMA devices.
SHARES = 63


def gpu_plugin(image: str, hardware: Hardware) -> list[Json]:
    security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return [_daemon_set("gpu", image, hardware, security, [SOCKETS])]


def efa_plugin(image: str, hardware: Hardware) -> list[Json]:
    return [_daemon_set("efa", image, hardware, {"privileged": True}, [SOCKETS, "/dev/infiniband"], hostNetwork=True)]


def rdma_plugin(image: str, hardware: Hardware, inventory: Inventory, resource: str) -> list[Json]:
    """Offers the verified rails alone, and not, say, the storage network's adapter."""
    rails = [rail for report in inventory.verified for rail in report.facts.rails]
    selectors = {"linkTypes": ["infiniband" if hardware.fabric == "ib" else "ether"]}
    if rails and all(rail.interfaces for rail in rails):
        selectors["ifNames"] = sorted({name for rail in rails for name in rail.interfaces})
    offer = {"resourceName": resource.removeprefix(SHARED_RDMA), "rdmaHcaMax": SHARES, "selectors": selectors}
    data = {"config.json": json.dumps({"configList": [offer]})}

    paths = [SOCKETS, "/var/lib/kubelet/plugins_registry", "/dev"]
    daemons = _daemon_set("rdma", image, hardware, {"privileged": True}, paths, hostNetwork=True)
    name, template = daemons["metadata"]["name"], daemons["spec"]["template"]
    template["metadata"]["annotations"] = {"aegis/config": digest(data)[:16]}  # It reads the file only as it starts.
    template["spec"]["volumes"].append({"name": "config", "configMap": {"name": name}})
    mount = {"name": "config", "mountPath": "/k8s-rdma-shared-dev-plugin"}
    template["spec"]["containers"][0]["volumeMounts"].append(mount)
    return [new("v1", "ConfigMap", name, NAMESPACE, data=data), daemons]


def _daemon_set(role: str, image: str, hardware: Hardware, security: Json, paths: list[str], **extra: object) -> Json:
    name = f"aegis-{role}-plugin-{digest(hardware.label)[:8]}"
    mounts = [{"name": f"host-{index}", "mountPath": path} for index, path in enumerate(paths)]
    pod = {
        "nodeSelector": {HARDWARE_LABEL: hardware.label},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "automountServiceAccountToken": False,
        "containers": [{"name": "plugin", "image": image, "securityContext": security, "volumeMounts": mounts}],
        "volumes": [{"name": mount["name"], "hostPath": {"path": mount["mountPath"]}} for mount in mounts],
        **extra,
    }
    labels = {"app.kubernetes.io/name": name}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": dict(labels)}, "spec": pod}}
    return new("apps/v1", "DaemonSet", name, NAMESPACE, spec=spec)
