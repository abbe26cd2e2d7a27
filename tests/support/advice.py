"""Follows the advice of a load's refusals."""

import milkrun


def with_keys(keys, more):
    both = {key for key in more if isinstance(more[key], dict) and isinstance(keys.get(key), dict)}
    return keys | more | {key: keys[key] | more[key] for key in both}


def load_as_advised(project, files, choice=0, table="t", **keys):
    """Loads, and after a refusal again with the keys that it offers: at first its nth advice, then the first of each.

    Returns the keys with which the files loaded.
    """
    for _ in range(6):
        try:
            milkrun.Project(project.root).load(files, table, **keys)
        except milkrun.MilkrunError as refusal:
            assert refusal.details.get("keys"), f"it offers no key: {refusal}"
            offered, choice = refusal.details["keys"][choice], 0
            assert all(key in str(refusal) for key in offered) and with_keys(keys, offered) != keys, str(refusal)
            keys = with_keys(keys, offered)
        else:
            return keys
    raise AssertionError(f"the advice never ends: {keys}")
