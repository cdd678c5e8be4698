"""Optuna's storage, which only the command touches.

A trial is written in one transaction once it has ended. So a kill leaves no trial half done, and the next command
finds its place by what is there.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import quote

from pydantic import Field

from benchmark.datasets.errors import UserError
from benchmark.formats import STUDY_FORMAT, require_readable
from benchmark.store import Store
from benchmark.studies.study import Study

if TYPE_CHECKING:
    import optuna


class StorageSettings(Study.Settings):
    storage: str | None = Field(None, description="Optuna's database, as a URL. Default: SQLite in the workspace.")


class OptunaStorage:
    def __init__(self, store: Store, url: str | None) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.folder, self._lock = store.workspace / "studies", store.lock("optuna")
        self.folder.mkdir(exist_ok=True)
        url = url or f"sqlite:///{quote(str(self.folder))}/optuna.db"
        self.address = re.sub(r"//[^/]*@", "//", url)
        try:
            with self._lock:
                self._storage = optuna.storages.RDBStorage(url, {"pool_pre_ping": True})
        except Exception as error:
            reason = str(error).replace(url, self.address).partition("\n")[0]
            raise UserError(f"Cannot open Optuna's storage at {self.address}: {reason}") from None

    def trials(self, name: str) -> list["optuna.trial.FrozenTrial"]:
        """Empty for a study that does not exist yet."""
        import optuna

        with self._reaching():
            try:
                study = optuna.load_study(study_name=name, storage=self._storage)
            except KeyError:
                return []
            require_readable("studies", study.user_attrs.get("format", STUDY_FORMAT), STUDY_FORMAT)
            return [trial for trial in study.get_trials(deepcopy=False) if "cell" in trial.user_attrs]

    def add(self, name: str, trials: Sequence["optuna.trial.FrozenTrial"]) -> None:
        """Add the trials whose attribute `cell` is new. Another command may have been there first."""
        import optuna

        with self._lock, self._reaching():
            known = {trial.user_attrs["cell"] for trial in self.trials(name)}
            study = optuna.create_study(
                storage=self._storage, study_name=name, direction="maximize", load_if_exists=True
            )
            study.set_user_attr("format", STUDY_FORMAT)
            study.add_trials(trial for trial in trials if trial.user_attrs["cell"] not in known)

    def forget(self, name: str) -> None:
        import optuna

        with self._lock, self._reaching(), suppress(KeyError):
            optuna.delete_study(study_name=name, storage=self._storage)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from optuna.exceptions import StorageInternalError

        try:
            yield
        except StorageInternalError as error:
            reason = str(error.__cause__).partition("\n")[0]
            raise UserError(f"Optuna's storage at {self.address} fails: {reason}\nThe same command resumes.") from None
