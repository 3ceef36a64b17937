"""Faults between a model and its store."""

from fidstore.store import StoreUnavailable


def lose_first_reply(monkeypatch, store, method):
    """Let the next call of a method reach the store, and then fail as if its reply had been lost."""
    real = getattr(store, method)
    failures = [StoreUnavailable("The reply was lost.")]

    def call(*arguments, **options):
        reply = real(*arguments, **options)
        if failures:
            raise failures.pop()
        return reply

    monkeypatch.setattr(store, method, call)
