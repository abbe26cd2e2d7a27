import pytest

CLAIMS = """
tasks:
  verify:
    check: {table: claims, rules: [not_null: partner, unique: id]}
  out:
    after: verify
    report:
      query: select id, partner from claims order by id
      send: {to: ann@example.com}
"""


@pytest.fixture
def claims(project):
    """The pipeline p, whose check fails until `fix` is called."""
    project.pipeline(CLAIMS)
    project.sql("create table claims as from (values (1, 'a', ''), (2, null, '<b>bold</b>')) t(id, partner, note)")
    return lambda: project.sql("update claims set partner = 'b' where id = 2")
