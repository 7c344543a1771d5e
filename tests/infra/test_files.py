"""The deployment files, against their published schemas."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import kubernetes_validate
import pytest
import typer.main
import yaml
from dockerfile_parse import DockerfileParser
from packaging.requirements import Requirement

from screening import screen_archive
from screening.cli.app import app
from screening.results.forget import forget
from tests.archives import PATIENCE_SECONDS, photograph, rows_of, tiny_model

INFRA = Path(__file__).parents[2] / "infra"
KUBERNETES = "1.33"
POLICY = json.loads((INFRA / "aws/bucket-policy.json").read_text())


def test_the_schedule_is_valid_kubernetes():
    documents = list(yaml.safe_load_all((INFRA / "kuberay/nightly.yaml").read_text()))
    for document in documents:
        kubernetes_validate.validate(document, KUBERNETES, strict=True)
    assert documents[-1]["kind"] == "CronJob"


def test_the_rayjob_has_valid_pods_and_a_valid_command():
    job = yaml.safe_load((INFRA / "kuberay/rayjob.yaml").read_text())["spec"]
    cluster = job["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        kubernetes_validate.validate(pod, KUBERNETES, strict=True)
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]

    run = typer.main.get_command(app).commands["run"]
    asked = run.make_context("run", shlex.split(job["entrypoint"])[2:]).params
    for option, resource in (("cpus", "cpu"), ("gpus", "nvidia.com/gpu")):
        assert asked[option] <= sum(
            group["maxReplicas"] * int(container["resources"]["limits"].get(resource, 0))
            for group in cluster["workerGroupSpecs"]
            for container in group["template"]["spec"]["containers"]
        )


def test_the_launcher_file_fits_rays_schema():
    from ray.autoscaler._private.util import fillout_defaults, validate_config

    config = yaml.safe_load((INFRA / "aws/cluster.yaml").read_text())
    validate_config(fillout_defaults(config))


def test_the_policy_fits_the_schema_of_aws():
    from cfnlint.api import lint

    properties = {"Bucket": "example-clinic", "PolicyDocument": POLICY}
    resource = {"Type": "AWS::S3::BucketPolicy", "Properties": properties}
    assert lint(json.dumps({"Resources": {"Policy": resource}})) == []


def test_the_dockerfile_copies_what_the_job_needs():
    steps = DockerfileParser(str(INFRA)).structure
    copied = [name for s in steps if s["instruction"] == "COPY" for name in s["value"].split()[:-1]]
    assert {"pyproject.toml", "README.md", "screening", "jobs"} <= set(copied)
    assert [name for name in copied if not (INFRA.parent / name).exists()] == []


def test_the_lock_file_pins_what_the_package_asks_for():
    lines = (INFRA / "requirements.lock").read_text().splitlines()
    pinned = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((INFRA.parent / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, [*project["dependencies"], "boto3"]):
        assert pinned[wanted.name] in wanted.specifier


def allowed(method, url):
    """Whether the policy grants a request."""
    parts = urlsplit(url)
    resource = re.sub(r"^/[^/]+", "arn:aws:s3:::example-clinic", unquote(parts.path))
    prefix = parse_qs(parts.query).get("prefix", [""])[0]
    action = "s3:ListBucket" if "list-type" in parts.query else f"s3:{method.title()}Object"

    def fits(value, patterns):
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return any(fnmatchcase(value, pattern) for pattern in patterns)

    return any(
        fits(action, grant["Action"])
        and fits(resource, grant["Resource"])
        and (
            "Condition" not in grant or fits(prefix, grant["Condition"]["StringLike"]["s3:prefix"])
        )
        for grant in POLICY["Statement"]
    )


def test_the_policy_grants_all_that_the_job_needs(s3, bucket, relay):
    def refuse(method, url):
        is_read = method == "GET" and "list-type" not in url
        # Without the right to list the whole bucket, AWS hides that a key is absent.
        hidden = is_read and not s3.exists(unquote(url))
        return (403, "AccessDenied") if hidden or not allowed(method, url) else None

    relay.refuse = refuse
    s3.pipe({f"{bucket}/photographs/{name}.jpg": photograph(name) for name in "ab"})
    s3.pipe(f"{bucket}/photographs/c.jpg", b"")
    screen_archive(f"{bucket}/photographs", f"{bucket}/results", model=tiny_model())
    s3.pipe(f"{bucket}/results/report/index.html", b"")
    forget(f"{bucket}/results", path=f"{bucket}/photographs/a.jpg")
    assert len(rows_of(f"{bucket}/results")) == 2
    assert not allowed("DELETE", "/b/results/images/x") and not allowed("PUT", "/b/photographs/x")


@pytest.mark.skipif(shutil.which("minio") is None, reason="minio is not on the PATH")
def test_one_command_screens_on_a_local_cluster_with_s3():
    command = [sys.executable, INFRA / "local_cluster.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Ray has started, with 2 CPUs" in done.stdout
    assert "Images: 24," in done.stdout
    assert "Errors" not in done.stdout
