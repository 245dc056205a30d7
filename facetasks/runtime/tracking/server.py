"""An MLflow server's answers: who is logged in, and what a failure means."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from facetasks.results.owners import Owner
from facetasks.runtime.tracking.environment import quiet_mlflow
from facetasks.storage.location import without_credentials

CURRENT_USER = "/api/2.0/mlflow/users/current"
PAUSES_WHEN_BUSY = (1, 2, 4, 8, 15)  # seconds
LOG_IN = "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."


@dataclass(frozen=True)
class User:
    """Whose runs these are: the server's user, or else this machine's."""

    name: str
    is_logged_in: bool = False


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def current_user(uri: str) -> User:
    """The server is asked, as a login has many sources, and what stands before the @ of a URI may be a token."""
    if is_server(uri):
        # MlflowClient has no such call, and the client of the auth app needs the server's packages.
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        answer = http_request(get_default_host_creds(uri), CURRENT_USER, "GET")
        with suppress(ValueError, KeyError, TypeError):  # it has no users
            return User(str(answer.json()["user"]["username"]), is_logged_in=True)
    return User(Owner.me().login)


@quiet_mlflow()
def http_status(error: Exception) -> int | None:
    from mlflow.exceptions import RestException

    if isinstance(error, RestException):
        return int(error.get_http_status_code())
    if (response := getattr(error, "response", None)) is not None and hasattr(response, "status_code"):
        return int(response.status_code)  # of an artifact's upload
    # Of most failures MLflow keeps only the text.
    found = re.search(r"(?:too many|failed with error code) (\d{3})\b", str(error))
    return int(found[1]) if found else None


def may_pass(error: Exception) -> bool:
    """Whether a server is away or busy, and has not refused."""
    if status := http_status(error):
        return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return bool(re.search(r"NewConnectionError|Connection aborted|[Tt]imeout", str(error)))


def is_forbidden(error: Exception) -> bool:
    return http_status(error) == HTTPStatus.FORBIDDEN


def cause_of(error: Exception) -> str:
    """In sentences, with the remedy where one is known."""
    text = without_credentials(str(error) or repr(error))[:400]
    match http_status(error):
        case HTTPStatus.UNAUTHORIZED:
            return f"The server wants a login, or did not accept this one (401). {LOG_IN}"
        case HTTPStatus.FORBIDDEN if "Host header" in text:
            return "The server does not answer to this name (403). Add it to the server's MLFLOW_SERVER_ALLOWED_HOSTS."
        case HTTPStatus.FORBIDDEN:
            return "The server refuses this user (403). Ask its admin for the permission."
        case HTTPStatus.TOO_MANY_REQUESTS:
            return "The server has too many requests (429)."
    return text if text.endswith(".") else f"{text}."


def patiently[T](work: Callable[[], T], progress: Callable[[], int] = int) -> T:
    """Repeat `work` while the server says that it is busy: for half a minute, or for as long as `progress` rises."""
    pauses = iter(PAUSES_WHEN_BUSY)
    while True:
        before = progress()
        try:
            return work()
        except Exception as error:
            if progress() > before:
                pauses = iter(PAUSES_WHEN_BUSY)
            if http_status(error) != HTTPStatus.TOO_MANY_REQUESTS or not (pause := next(pauses, None)):
                raise
            time.sleep(pause)
