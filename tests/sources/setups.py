import json


def load(project, tasks=None, task=None, **keys):
    """A daily pipeline with the load `l` into `t`."""
    if "source" in keys:
        keys["from"] = keys.pop("source")
    own = {"l": {"load": {"table": "t"} | keys, **(task or {})}}
    project.pipeline(json.dumps({"schedule": "0 0 * * *", "tasks": own | (tasks or {})}))


def loaded(project, date="2024-01-01", *options, code=0):
    """The record of that load."""
    return project.run("--date", date, *options, code=code).json["tasks"]["l"]
