"""Failures of a model or its provider. None of them is ever a solver's failure."""


class ProviderFault(Exception):
    """One conversation cannot go on, though the provider is up. Its job can be tried again."""


class ProviderUnavailable(Exception):
    """An outage, a bad key or an empty balance. Raised only where work does not wait for it to end."""


class UnreadableJudgement(Exception):
    """The judge gave no verdict in the required form. That is never an approval."""


class ContextFull(Exception):
    """The conversation no longer fits the model."""
