"""Whose a name in a storage is. People who share a storage and a space would else share one sweep."""

import getpass
import logging
import os
from contextlib import suppress
from typing import Self

from facetasks.config import RunSettings, as_name
from facetasks.errors import UserError
from facetasks.results.folder import MARKER, SweepFolder
from facetasks.results.records import Stored
from facetasks.storage.location import wrap_io_errors

log = logging.getLogger(__name__)


class Owner(Stored):
    """Who first used a folder. It is what the folder's marker holds, which was empty before 0.9.0."""

    login: str
    mlflow_user: str | None

    @classmethod
    def me(cls) -> Self:
        login = str(os.getuid())
        with suppress(OSError, KeyError):  # a container's user may have no name
            login = getpass.getuser()
        return cls(login=login, mlflow_user=os.environ.get("MLFLOW_TRACKING_USERNAME") or None)

    @classmethod
    def of(cls, folder: SweepFolder) -> Self | None:
        with suppress(UserError), wrap_io_errors(folder.root):  # what comes next reports a storage that fails
            return cls.read(folder.root / MARKER)
        return None

    @property
    def name(self) -> str:
        return self.mlflow_user or self.login

    def is_same_as(self, other: "Owner") -> bool:
        """A cluster's jobs all have one login."""
        if self.mlflow_user and other.mlflow_user:
            return self.mlflow_user == other.mlflow_user
        return self.login == other.login


def under_own_name(run: RunSettings) -> RunSettings:
    """If its name is another person's, it gets this one's user name as a suffix."""
    me, folder = Owner.me(), SweepFolder.of(run)
    if (owner := Owner.of(folder)) is None or owner.is_same_as(me):
        return run
    name = f"{run.name[:67]}-{as_name(me.name)[:32]}"
    log.warning(
        "%s belongs to %s, so yours is named %s. To go on with theirs, give its path.", folder.root, owner.name, name
    )
    return run.model_copy(update={"name": name})
