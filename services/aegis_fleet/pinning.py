"""The settings that hold NCCL and libfabric to the rails that exist, so that a job fails where it would fall back."""

from aegis_fleet.facts import Facts


def pinned_settings(facts: Facts) -> dict[str, str]:
    rails = facts.rails
    if facts.rival_ports:
        return {}
    if not rails:
        return {"NCCL_SOCKET_IFNAME": "=" + ",".join(facts.rail_interfaces)} if facts.rail_interfaces else {}
    settings = {"NCCL_IGNORE_NET_MISMATCH": "0"}
    if facts.fabric == "efa":  # NCCL_NET is left alone: the plugin's name differs between its releases.
        return settings | {"FI_PROVIDER": "efa", "FI_EFA_IFACE": ",".join(port.device for port in rails)}
    settings |= {"NCCL_NET": "IB", "NCCL_IB_DISABLE": "0", "NCCL_IB_HCA": "=" + ",".join(port.name for port in rails)}
    tables = [{(":" in gid.address, gid.index) for gid in port.gids or () if gid.routable} for port in rails]
    if facts.fabric == "roce" and (common := set.intersection(*tables)):
        settings["NCCL_IB_GID_INDEX"] = str(min(common)[1])  # IPv4 first
    return settings
