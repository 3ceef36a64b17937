"""The commands that train a service's own namespace, ready to paste into a shell."""

import shlex

from ..store import Store


def training_commands(store: Store, service_url: str) -> list[str]:
    """Return the command that learns from a file, and then the one that learns from feedback, if that would work.

    They name the store itself. One that is in memory, or that has a password, is trained through the service.
    """
    spec = store.spec
    where = ["--store", store.location or service_url.rstrip("/"), "--name", spec.name]
    label = ["--label", "click"] if spec.label is None else []
    commands = [["fidstore", "train", "clicks.csv", *label, *where]]
    if spec.join_window is not None and store.location is not None:
        commands.append(["fidstore", "train", "--feedback", *where])
    return [shlex.join(command) for command in commands]
