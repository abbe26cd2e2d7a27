"""What `validate` finds out about a function without running it."""

import pytest

FEEDS = """
    open("imported", "w")
    from elsewhere import imported as renamed

    def tickets(context, page=1): ...
    def bare(): ...

    try:
        async def tried(context):
            def inner(context): ...
    finally:
        made = print
"""


def problems(project, name):
    project.write("lib/feeds.py", FEEDS)
    project.pipeline(f"tasks:\n  t:\n    python: '{name}'")
    found = project.cli("validate", "--json", code=None).json["problems"]
    assert not (project.root / "imported").exists()
    return "\n".join("{file}:{line}: {message}".format(**each) for each in found)


@pytest.mark.parametrize(
    "name", ["lib.feeds:tickets", "lib.feeds:tried", "lib.feeds:made", "lib.feeds:renamed", "lib:any"]
)
def test_a_name_that_the_module_may_bind_is_accepted(project, name):
    project.write("lib/__init__.py", "from .feeds import *")
    assert problems(project, name) == ""


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lib.feeds:tikets", 'pipelines/p.yml:3: lib/feeds.py has no function "tikets"; did you mean "tickets"?'),
        ("lib.feeds:inner", 'has no function "inner"'),
        ("lib.feds:tickets", 'no file "lib/feds.py" in the project folder; did you mean "lib.feeds"?'),
        ("feeds:tickets", 'did you mean "lib.feeds"?'),
        ("os:getcwd", 'no file "os.py"'),
        ("lib/feeds.py:tickets", 'does not name a function; did you mean "lib.feeds:tickets"?'),
        ("lib.feeds.tickets", 'did you mean "lib.feeds:tickets"?'),
        ("lib.feeds:tickets()", 'did you mean "lib.feeds:tickets"?'),
        ("feeds.py", "write module:function"),
        ("{{ params.x }}:tickets", "write module:function"),
        ("", "pipelines/p.yml:3"),
        ("x" * 300 + ":f", "pipelines/p.yml:3"),
        ("lib.feeds:bare", "lib/feeds.py:5: milkrun calls this function with one argument; write def bare(context)"),
    ],
    ids=lambda text: text[:25],
)
def test_a_wrong_name_is_refused_with_the_nearest_one(project, name, words):
    assert words in problems(project, name)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (b"x = 1\ndef f(context:\n", "a.py:2: syntax error"),
        (b"\0", "a.py:1"),
        (b"'\xff'", "a.py:1"),
        (b"-" * 99_999, "a.py:1"),
    ],
    ids=["syntax", "NUL", "encoding", "depth"],
)
def test_a_file_that_python_cannot_read_is_named(project, code, words):
    project.write("a.py", code)
    assert problems(project, "a:f").startswith(words)
