import os

import pytest
from hypothesis import HealthCheck, settings
from support.mail import MailServer
from support.project import ProjectFolder

# Set before any client is imported: tests talk to loopback only.
os.environ.update(DO_NOT_TRACK="1", OTEL_SDK_DISABLED="true", SCARF_ANALYTICS="false")
os.environ.pop("MILKRUN_ENV", None)
# Nor may a developer's own cloud account or SSH agent be found.
for name in list(os.environ):
    if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "GCSFS_", "FSSPEC_", "SSH_AUTH_SOCK")):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
)

pytest_plugins = [
    "support.channels",
    "support.markers",
    "support.serve",
    "support.servers",
    "support.browser",
    "support.warehouses",
    "support.postgres_server",
    "support.mariadb_server",
    "support.imap_server",
    "support.databases",
]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def secrets_of_its_own(monkeypatch):
    """A process never forgets a secret, so one test's would be masked in another's data."""
    monkeypatch.setattr("milkrun.core.redaction._masks", {})


@pytest.fixture
def project(tmp_path):
    folder = ProjectFolder(tmp_path / "project")
    yield folder
    folder.end_processes()


@pytest.fixture
def smtp(tmp_path):
    with MailServer(tmp_path) as server:
        yield server
