"""Strict schemas of the MPIJob and TrainJob fields that Aegis writes. The server refuses any other field.

An MPIJob's pod templates are left open here, and tried as pods instead.
"""

TEXT, NUMBER, OPEN = (
    {"type": "string"},
    {"type": "integer"},
    {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
)


def keys(*required, **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def many(items):
    return {"type": "array", "items": items}


def named(values):
    return {"type": "object", "additionalProperties": values}


def crd(group, version, kind, spec, scope="Namespaced"):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": keys(spec=spec, status=OPEN)}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [served]},
    }


MPI_JOB = keys(
    "mpiReplicaSpecs",
    slotsPerWorker=NUMBER,
    launcherCreationPolicy=TEXT | {"enum": ["AtStartup", "WaitForWorkersReady"]},
    runPolicy=keys(cleanPodPolicy=TEXT | {"enum": ["None", "Running", "All"]}),
    mpiReplicaSpecs=named(keys(replicas=NUMBER, template=OPEN)),
)
POD_PATCH = keys(
    metadata=keys(labels=named(TEXT), annotations=named(TEXT)),
    spec=keys(
        affinity=OPEN,
        containers=many(
            keys("name", name=TEXT, securityContext=OPEN, volumeMounts=many(keys(name=TEXT, mountPath=TEXT)))
        ),
        imagePullSecrets=many(keys(name=TEXT)),
        nodeSelector=named(TEXT),
        serviceAccountName=TEXT,
        tolerations=many(keys(key=TEXT, operator=TEXT, value=TEXT, effect=TEXT)),
        volumes=many(OPEN),
    ),
)
JOB_PATCH = keys("name", name=TEXT, template=keys(spec=keys(template=POD_PATCH)))
TRAIN_JOB = keys(
    "runtimeRef",
    runtimeRef=keys("name", name=TEXT),
    trainer=keys(
        image=TEXT,
        command=many(TEXT),
        env=many(keys("name", name=TEXT, value=TEXT)),
        numNodes=NUMBER,
        numProcPerNode=NUMBER | {"minimum": 1},
        resourcesPerNode=keys(limits=named({"x-kubernetes-int-or-string": True})),
    ),
    runtimePatches=many(
        keys(
            "manager", manager=TEXT, trainingRuntimeSpec=keys(template=keys(spec=keys(replicatedJobs=many(JOB_PATCH))))
        )
    ),
)
CRDS = [
    crd("kubeflow.org", "v2beta1", "MPIJob", MPI_JOB),
    crd("trainer.kubeflow.org", "v1alpha1", "TrainJob", TRAIN_JOB),
    crd("trainer.kubeflow.org", "v1alpha1", "ClusterTrainingRuntime", OPEN, scope="Cluster"),
]
