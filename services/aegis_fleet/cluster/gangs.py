"""Writes the benchmark and the workload, as an indexed Job, an MPIJob or a TrainJob."""

from copy import deepcopy
from dataclasses import dataclass

from aegis_fleet.cluster.objects import Json, Ref, new
from aegis_fleet.cluster.placement import GANG_LABEL, REQUIRED, Placement, gang_of
from aegis_fleet.cluster.pods import amounts, trainer_patch
from aegis_fleet.cluster.spec import ClusterFile, Gang

LAUNCHER_LABEL = "aegis/launcher"
# Large messages only, so that the average which nccl-tests prints is the fabric's and not the launch's.
ALL_REDUCE = ("all_reduce_perf", "-b", "1G", "-e", "4G", "-f", "2", "-g", "1")
RENDEZVOUS_PORT = 29500


@dataclass(frozen=True)
class Launch:
    """A gang, with the counts that its file left to the inventory."""

    name: str
    gang: Gang
    nodes: int
    gpus: int
    nics: int
    env: dict[str, str]


def render(launch: Launch, spec: ClusterFile, placement: Placement) -> list[Json]:
    """The job itself comes last."""
    writer = _Writer(launch, spec, placement)
    return {"none": writer.indexed_job, "mpi": writer.mpi_job, "trainer": writer.train_job}[spec.operator]()


class _Writer:
    def __init__(self, launch: Launch, spec: ClusterFile, placement: Placement) -> None:
        self.launch, self.gang, self.spec, self.placement = launch, launch.gang, spec, placement
        self.limits: Json = placement.devices(launch.gpus, launch.nics) | self.gang.resources
        self.env = placement.environment(amounts(self.limits), host_network=self.gang.host_network) | launch.env

    def indexed_job(self) -> list[Json]:
        """torchrun finds its place in the PET_ variables, as it does under Kubeflow Trainer."""
        name, nodes = self.launch.name, self.launch.nodes
        rendezvous = {
            "PET_NNODES": str(nodes),
            "PET_NPROC_PER_NODE": str(self.launch.gpus),
            "PET_MASTER_ADDR": f"{name}-0.{name}",
            "PET_MASTER_PORT": str(RENDEZVOUS_PORT),
        }
        index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
        env = [{"name": "PET_NODE_RANK", "valueFrom": index}, *_variables(rendezvous | self.env)]
        template = self._template("Job", image=self.gang.image, command=list(self.gang.command), env=env)
        template["spec"] |= {"restartPolicy": "Never", "subdomain": name}
        if self.gang.host_network:
            template["spec"] |= {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
        job = {"completionMode": "Indexed", "completions": nodes, "parallelism": nodes, "backoffLimit": 0}
        names = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": self._label(GANG_LABEL, "Job")}
        return [self._new("v1", "Service", names), self._new("batch/v1", "Job", job | {"template": template})]

    def mpi_job(self) -> list[Json]:
        # A worker runs sshd, which gives ranks none of its environment, so mpirun passes it on.
        passed = [word for name in dict.fromkeys(("PATH", "LD_LIBRARY_PATH", *self.env)) for word in ("-x", name)]
        ranks = str(self.launch.nodes * self.launch.gpus)
        mpirun = ["mpirun", "--allow-run-as-root", "--tag-output", "--bind-to", "none", "-np", ranks, *passed]
        command = [*mpirun, *(self.gang.command or ALL_REDUCE)]
        container = {"name": "launcher", "image": self.gang.image, "command": command, "env": _variables(self.env)}
        launcher: Json = {
            "metadata": {"labels": self._label(LAUNCHER_LABEL, "MPIJob")},
            "spec": {"containers": [container], **self._identity()},
        }
        self.placement.restrict(launcher["spec"])
        worker = self._template("MPIJob", image=self.gang.image)
        job = {
            "slotsPerWorker": self.launch.gpus,
            "launcherCreationPolicy": "WaitForWorkersReady",
            "runPolicy": {"cleanPodPolicy": "Running"},
            "mpiReplicaSpecs": {
                "Launcher": {"replicas": 1, "template": launcher},
                "Worker": {"replicas": self.launch.nodes, "template": worker},
            },
        }
        return [self._new("kubeflow.org/v2beta1", "MPIJob", job)]

    def train_job(self) -> list[Json]:
        template = self._template("TrainJob")
        trainer = {
            "image": self.gang.image,
            "command": list(self.gang.command),
            "env": _variables(self.env),
            "numNodes": self.launch.nodes,
            "numProcPerNode": self.launch.gpus,
            "resourcesPerNode": template["spec"]["containers"][0].pop("resources"),
        }
        job = {
            "runtimeRef": {"name": self.spec.runtime},
            "trainer": trainer,
            "runtimePatches": [trainer_patch(template)],
        }
        return [self._new("trainer.kubeflow.org/v1alpha1", "TrainJob", job)]

    def _template(self, kind: str, **container: object) -> Json:
        # NCCL's buffers do not fit a container's default 64 MiB of shared memory.
        volumes: list[Json] = [{"name": "shm", "emptyDir": {"medium": "Memory"}}]
        mounts = [{"name": "shm", "mountPath": "/dev/shm"}]
        claims = {claim: f"claim-{index}" for index, claim in enumerate(dict.fromkeys(self.gang.claims.values()))}
        volumes += [{"name": name, "persistentVolumeClaim": {"claimName": claim}} for claim, name in claims.items()]
        mounts += [{"name": claims[claim], "mountPath": path} for path, claim in self.gang.claims.items()]
        container = {"name": "node", **container, "resources": {"limits": self.limits}, "volumeMounts": mounts}
        if self.launch.nics and self.placement.hardware and self.placement.hardware.fabric in ("ib", "roce"):
            container["securityContext"] = {"capabilities": {"add": ["IPC_LOCK"]}}  # to register memory
        apart = {
            "labelSelector": {"matchLabels": self._label(GANG_LABEL, kind)},
            "topologyKey": "kubernetes.io/hostname",
        }
        spec = {"containers": [container], "volumes": volumes, "affinity": {"podAntiAffinity": {REQUIRED: [apart]}}}
        metadata = {"annotations": self.gang.annotations} if self.gang.annotations else {}
        return deepcopy({"metadata": metadata, "spec": spec | self._identity()})

    def _identity(self) -> Json:
        account, secret = self.gang.service_account, self.gang.pull_secret
        given = {"serviceAccountName": account, "imagePullSecrets": secret and [{"name": secret}]}
        return {key: value for key, value in given.items() if value}

    def _label(self, key: str, kind: str) -> Json:
        return {key: gang_of(Ref("", kind, self.spec.namespace, self.launch.name))}

    def _new(self, api_version: str, kind: str, spec: Json) -> Json:
        return new(api_version, kind, self.launch.name, self.spec.namespace, spec=spec)


def _variables(values: dict[str, str]) -> list[Json]:
    return [{"name": name, "value": value} for name, value in values.items()]
