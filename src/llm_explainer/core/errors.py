"""Errors, sorted by who must act. Each message names its cause and can be shown as it is."""


class ExplainerError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_code = 1
    fatal = False  # whether it would strike every other document of a run too


class InputError(ExplainerError, ValueError):
    """The user must change a text, an option or a file."""

    exit_code = 2


class SpendingRefused(InputError):
    """Something must be paid for where the user has allowed no spending."""

    fatal = True


class ClassifierError(ExplainerError):
    """The classifier cannot be loaded, or gave an answer that cannot be used."""


class LLMError(ExplainerError):
    """The LLM failed, refused or was cut off."""


class Rejected(LLMError):
    """The server turned the request down unread, and would do so again."""


class Transient(LLMError):
    """Worth another attempt, after `wait` seconds if the server named a time."""

    def __init__(self, message: str, *, maybe_billed: bool, wait: float | None = None) -> None:
        super().__init__(message)
        self.maybe_billed = maybe_billed
        self.wait = wait


class AccountError(LLMError):
    """The key or the quota is at fault, so no other request can succeed either."""

    fatal = True


class Unavailable(ClassifierError):
    """A server or cluster is gone, keeps failing, or holds another model."""

    fatal = True


class StorageError(ExplainerError):
    """The disk is full, or a folder cannot be used."""

    fatal = True


class Stopped(ExplainerError):
    """Unwinds a thread whose run is ending for another reason."""

    fatal = True


class BudgetError(ExplainerError):
    """Going on could cost more than the user allowed."""

    exit_code = 3
    fatal = True


class CallLimitReached(BudgetError):
    """Going on could take more classifier calls than the user allowed."""


class ReplayMismatch(ExplainerError):
    """A replay asked for something that its cassette does not hold."""

    exit_code = 4


class MissingAnswer(ReplayMismatch):
    """What the cassette lacks is an answer of the classifier."""


def reraise_if_fatal(error: BaseException) -> None:
    """For code that notes a failure and goes on, which it must not do at the cap or without a server."""
    if isinstance(error, ExplainerError) and error.fatal:
        raise error


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
