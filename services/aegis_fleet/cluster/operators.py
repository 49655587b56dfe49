"""Whether the MPI Operator or Kubeflow Trainer is there to run a job, whoever installed it."""

from aegis_fleet.cluster.api import Api
from aegis_fleet.cluster.objects import Json, new, table
from aegis_fleet.cluster.readiness import Outcome, readiness

OPERATED = {"MPIJob": "kubeflow.org/v2beta1", "TrainJob": "trainer.kubeflow.org/v1alpha1"}
# What their release files and their charts put in the name of the controller's Deployment.
_CONTROLLERS = {"MPIJob": "mpi-operator", "TrainJob": "trainer-controller"}


def can_run(job: Json, api: Api) -> Outcome:
    kind = job["kind"]
    if not api.serves(job):
        return Outcome("waiting", f"the cluster has no {kind}. Install its operator, or add it to the manifests")
    if wanted := table(job, "spec", "runtimeRef"):
        runtime_kind, runtime = wanted.get("kind", "ClusterTrainingRuntime"), str(wanted.get("name"))
        if not api.get(new(job["apiVersion"], runtime_kind, runtime, job["metadata"]["namespace"])):
            return Outcome("waiting", f"the cluster has no {runtime_kind} {runtime}")
    for deployment in api.every("apps/v1", "deployments"):
        if _CONTROLLERS[kind] in (name := deployment["metadata"]["name"]):
            status, detail = readiness(deployment | {"kind": "Deployment"}, nodes_needed=1)
            return Outcome(status, f"Deployment {name} {detail or 'is ready'}")
    return Outcome("pass", f"the cluster has {kind}, though no Deployment in it is named as its controller")
