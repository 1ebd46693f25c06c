"""Runs a function over many inputs on Ray, each in its own fork of a published workspace.

```python
def attempt(workspace, seed):
    workspace.run(["./search", str(seed)])
    return workspace.run(["make", "test"]).returncode

base = project.publish("remote:s3://team/evals#base").ref
outcomes = map_forks(attempt, range(100), base=base)
project.merge(next(it.ref for it in outcomes if it.value == 0))
```
"""

from __future__ import annotations

import asyncio
import inspect
import json
import secrets
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import ray

from sandfs import RemoteRef, Scope, Workspace

__all__ = ["Outcome", "map_forks"]


@dataclass(frozen=True)
class Outcome:
    """What became of one input.

    `ref` is the published fork, and `value` what the function returned, as read back from JSON. If
    the function raised, or the fork could not be published, both are `None` and `error` says why.
    """

    input: Any
    ref: RemoteRef | None
    value: Any
    error: Exception | None


def _find(target: RemoteRef) -> tuple[RemoteRef, Any] | None:
    """Returns the reference and the value that an earlier try of a task has published."""
    try:
        exact, message = Workspace._resolve(target)
    except FileNotFoundError:
        return None
    return exact, json.loads(message)


def _attempt(
    function: Callable[[Any, Any], Any],
    arguments: tuple[Any],
    base: RemoteRef,
    target: RemoteRef,
    publish_options: Mapping[str, Any],
) -> tuple[RemoteRef, Any]:
    """Runs on a worker. The value goes into the commit, so that one write publishes both."""
    if found := _find(target):
        return found
    temporary: Scope[str] = Scope(Workspace._temporary_name, (target.name,), False)
    with temporary as name:
        workspace = Workspace.create(name, base)
        if inspect.iscoroutinefunction(function):
            value = asyncio.run(function(workspace.aio, *arguments))
        else:
            value = function(workspace, *arguments)
        message = json.dumps(value)
        try:
            published = workspace.publish(target, message=message, **publish_options)
        except FileExistsError:
            # Ray took an earlier try for dead, but that one has finished first.
            if found := _find(target):
                return found
            raise
        return published.ref, json.loads(message)


def map_forks(
    function: Callable[[Any, Any], Any],
    inputs: Iterable[Any],
    *,
    base: RemoteRef | str,
    prefix: str | None = None,
    exclude: str | Iterable[str] = (),
    allow_secrets: str | Iterable[str] = (),
    **options: Any,
) -> list[Outcome]:
    """Calls `function(workspace, input)` for each input, and returns the outcomes in that order.

    Each call is a Ray task, and `options` such as `num_cpus` and `max_retries` go to Ray. The task
    forks `base` on its node, calls the function, publishes the fork beside `base`, and deletes the
    fork. An `async def` function gets an `AsyncWorkspace`. The function's value must fit in 64 KiB
    of JSON. `exclude` and `allow_secrets` are those of `Workspace.publish`.

    The published names are `PREFIX-RUN-INDEX`, where `RUN` is random, and `prefix` is by default
    the name of `base`. A task that Ray runs again publishes at most once.
    """
    exact, _ = Workspace._resolve(base)
    stem = f"{prefix or exact.name}-{secrets.token_hex(6)}"
    publish_options = {
        key: [globs] if isinstance(globs, str) else list(globs)
        for key, globs in (("exclude", exclude), ("allow_secrets", allow_secrets))
    }
    items = list(inputs)
    targets = [RemoteRef(exact.place, f"{stem}-{index}") for index in range(len(items))]
    task: Any = ray.remote(_attempt).options(**options)
    shared = ray.put(function)
    # Inside a tuple, an input that is one of Ray's own references reaches the function unchanged.
    pending = [
        task.remote(shared, (item,), exact, target, publish_options)
        for item, target in zip(items, targets)
    ]
    outcomes = []
    try:
        for item, target, result in zip(items, targets, pending):
            outcomes.append(_collect(item, target, result))
    finally:
        for result in pending[len(outcomes) :]:
            ray.cancel(result)
    return outcomes


def _collect(item: Any, target: RemoteRef, result: Any) -> Outcome:
    """Waits for one task."""
    try:
        ref, value = ray.get(result)
    except ray.exceptions.RayError as error:
        # The last try may have published just before it failed.
        try:
            found = _find(target)
        except OSError:
            found = None
        return Outcome(item, *found, None) if found else Outcome(item, None, None, error)
    return Outcome(item, ref, value, None)
