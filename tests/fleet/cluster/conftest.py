import pytest

from fleet.cluster.crds import CRDS
from fleet.cluster.rig import AUTHORITY, Cluster, Site, certificate, eventually, log_server
from servers import control_plane


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Even a test that forgets its kubeconfig cannot reach the user's cluster."""
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="package")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("control-plane")
    (folder / "clients.pem").write_bytes(certificate(days=2, subject=AUTHORITY)[0])
    with control_plane(folder, f"--client-ca-file={folder / 'clients.pem'}") as started:
        eventually(lambda: started.ask("GET", "/api/v1/namespaces/default").status == 200)
        yield started


@pytest.fixture(scope="package")
def logs(api):
    with log_server(api.certificate) as started:
        yield started


@pytest.fixture
def cluster(api, logs, tmp_path):
    """Two nodes of 8 GPUs and 8 EFAs that have passed their checks, and whose devices are not registered yet."""
    made = Cluster(tmp_path, api, logs)
    yield made
    made.clear()


@pytest.fixture
def kubeflow(api):
    for crd in CRDS:
        api.create(crd)
    for path in ("kubeflow.org/v2beta1/mpijobs", "trainer.kubeflow.org/v1alpha1/clustertrainingruntimes"):
        eventually(lambda path=path: api.ask("GET", f"/apis/{path}").status == 200)
