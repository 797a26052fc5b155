"""No Kubernetes runs here: the manifest is checked against the operator's schema and Dask's commands."""

from importlib.metadata import distributions

import pytest
import yaml
from dask.utils import parse_bytes
from distributed.cli import dask_scheduler, dask_worker

from tests.cluster.launching import CLUSTER

MANIFEST = yaml.safe_load((CLUSTER / "kubernetes/cluster.yaml").read_text())
DEFINITION = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskcluster.yaml"


def strict(schema):
    """Kubernetes drops a field that it does not know; here that is an error."""
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return closed | {key: strict(value) for key, value in schema.items()}


def test_the_manifest_fits_the_operators_schema():
    jsonschema = pytest.importorskip("jsonschema")
    operator = next(distributions(name="dask-kubernetes"), None) or pytest.skip("needs dask-kubernetes")
    definition = yaml.load(operator.locate_file(DEFINITION).read_text(), yaml.CSafeLoader)["spec"]
    [version] = definition["versions"]
    assert MANIFEST["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert MANIFEST["kind"] == definition["names"]["kind"]
    validator = jsonschema.Draft4Validator(strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    validator.validate(MANIFEST["spec"])
    misspelt = {"spec": MANIFEST["spec"]["worker"]["spec"] | {"volume": []}}
    assert not validator.is_valid(MANIFEST["spec"] | {"worker": misspelt})


def container(role, tls):
    """With its options as Dask parses them, where the Secret holds the files of `tls`."""
    [found] = MANIFEST["spec"][role]["spec"]["containers"]
    [mount] = found["volumeMounts"]
    assert found["args"][:2] == ["dask", role]
    arguments = [text.replace(f"={mount['mountPath']}/", f"={tls}/") for text in found["args"][2:]]
    command = {"scheduler": dask_scheduler, "worker": dask_worker}[role].main
    return found, command.make_context(role, arguments).params


@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_pods_require_tls_and_keep_http_to_themselves(role, tls):
    found, options = container(role, tls)
    for option, name in (("tls_ca_file", "ca.pem"), ("tls_cert", f"{role}.pem"), ("tls_key", f"{role}.key")):
        assert options[option] == str(tls / name)
    assert options["dashboard_address"].startswith("127.0.0.1:")
    assert {"name": "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "value": "True"} in found["env"]
    assert found["envFrom"] == [{"secretRef": {"name": "bgs-s3"}}]


def test_workers_fit_their_pods_and_call_the_service(tls):
    found, options = container("worker", tls)
    assert options["nthreads"] == int(found["resources"]["requests"]["cpu"])
    assert parse_bytes(options["memory_limit"]) < parse_bytes(found["resources"]["limits"]["memory"])
    [port] = MANIFEST["spec"]["scheduler"]["service"]["ports"]
    address = f"tls://{MANIFEST['metadata']['name']}-scheduler:{port['port']}"
    assert {"name": "DASK_SCHEDULER_ADDRESS", "value": address} in found["env"]


def test_the_image_copies_files_that_exist():
    lines = (CLUSTER / "kubernetes/Dockerfile").read_text().splitlines()
    copied = [name for line in lines if line.startswith("COPY") for name in line.split()[1:-1]]
    assert {"cluster/dask.yaml", "constraints.txt"} <= set(copied)
    assert all("-c /src/constraints.txt" in line for line in lines if "pip install" in line)
    assert all((CLUSTER.parent / name).exists() for name in copied)
