"""Marks the tests that `make test-fast` leaves out, by what they use and where they are.

A single test may also carry `@pytest.mark.slow` or `@pytest.mark.emulator` itself.
"""

import pytest

# Fixtures; parameters, by which a test asks for a server only once it runs; and beginnings of test ids.
MARKED_BY = {
    "emulator": (
        {"s3_server", "gcs_server", "azure_server", "migrated", "tab"},
        {"snowflake", "bigquery", "s3", "gcs", "azure"},
        ("snowflake/test_compile", "warehouses/test_bigquery", "warehouses/test_native", "warehouses/test_snowflake"),
    ),
    "slow": (
        {"postgres_server", "postgres_url", "mariadb", "dovecot", "sftp_server", "forks", "serve"},
        {"postgres", "mysql", "sftp"},
        (
            "cases/",
            "delivery/test_faults",
            "delivery/test_slack",
            "docs/test_extending",
            "docs/test_recipes",
            "faults/",
            "loading/test_formats",
            "loading/test_keys",
            "loading/test_kills",
            "loading/test_ledger",
            "loading/test_silent_losses",
            "loading/test_spellings",
            "openpgp/",
            "project/test_plugins",
            "quality/test_looking_back",
            "quality/test_page",
            "quality/test_profile_reference",
            "quality/test_reconcile",
            "quality/test_suggest",
            "running/test_processes",
            "running/test_staging",
            "running/test_turns",
            "scheduling/test_serve",
            "sources/",
            "upgrade/",
            "warehouses/test_deep_doctor",
        ),
    ),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        words, place = {value for value in values if isinstance(value, str)}, item.nodeid.removeprefix("tests/")
        for marker, (fixtures, parameters, places) in MARKED_BY.items():
            if fixtures & {*item.fixturenames} or parameters & words or place.startswith(places):
                item.add_marker(marker)
        if hasattr(item.function, "hypothesis"):  # A property test runs its body many times.
            item.add_marker("slow")
