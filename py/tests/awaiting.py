"""Lets one test run against both `Workspace` and `AsyncWorkspace`."""

import contextlib
import inspect
import sys

import sandfs


class Awaiting:
    """An `AsyncWorkspace` that is called like a `Workspace`. Each call must return a coroutine."""

    def __init__(self, inner, loop):
        self.inner, self.loop = inner, loop

    def __getattr__(self, name):
        member = getattr(self.inner, name)
        if not callable(member):
            return member

        def call(*arguments, **options):
            arguments = [getattr(it, "inner", it) for it in arguments]
            options = {key: getattr(it, "inner", it) for key, it in options.items()}
            result = member(*arguments, **options)
            if isinstance(result, sandfs.Scope):
                return self.entered(result)
            assert inspect.isawaitable(result)
            result = self.loop.run_until_complete(result)
            assert not isinstance(result, sandfs.Workspace)
            is_workspace = isinstance(result, sandfs.AsyncWorkspace)
            return Awaiting(result, self.loop) if is_workspace else result

        return call

    @contextlib.contextmanager
    def entered(self, scope):
        value = self.loop.run_until_complete(scope.__aenter__())
        try:
            yield value
        finally:
            self.loop.run_until_complete(scope.__aexit__(*sys.exc_info()))
