"""What MLflow should show for a study, a sweep or a `train`: study > sweep > configuration > fold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from facetasks.report.names import configuration_name, fold_name, row_states, show, sweep_name
from facetasks.results.fits import FitStore, plain_key
from facetasks.results.folder import PAGE, RESULTS, STUDY, SUMMARY, SweepFolder
from facetasks.results.records import SCORED, Epoch, Record
from facetasks.results.snapshot import Snapshot
from facetasks.results.study import StudyState
from facetasks.search.race import race
from facetasks.search.race.verdict import Verdict, assess
from facetasks.storage.location import Location
from facetasks.versioning import code_version, digest

FIT_STATUS = {"running": "RUNNING", "stopped": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
ROW_STATUS = {"racing": "RUNNING", "dropped": "KILLED", "unfinished": "KILLED", **FIT_STATUS}
SWEEP_STATUS = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED"}
STUDY_KEY, SWEEP_KEY, WEIGHTS_TAG = "study", "sweep", "weights"
LIVE_AFTER_SECONDS = 10  # a fit that has run this long gets its run before it ends


@dataclass(frozen=True, kw_only=True)
class Run:
    """What one of MLflow's runs should hold."""

    key: str  # finds the run again
    parent: str | None = None
    name: str
    status: str
    params: dict[str, Any] = field(default_factory=dict)  # these can never change under one key
    tags: dict[str, Any]
    metrics: dict[str, float | None]
    epochs: int = 0
    curve: Callable[[], list[Epoch]] = list  # it may have to be read from storage
    artifacts: dict[str, Location] = field(default_factory=dict)  # by their paths in the run
    documents: dict[str, Any] = field(default_factory=dict)  # name, and JSON content
    started: float = 0
    seconds: float | None = None
    revision: float = 0  # changes when the artifacts do

    @cached_property
    def stamp(self) -> str:
        """A hash of all that can change, then the number of epochs."""
        shown = digest(self.name, self.status, self.tags, self.metrics, list(self.artifacts), self.revision)
        return f"{shown}:{self.epochs}"


def changing_runs(snapshot: Callable[[], Snapshot], folder: SweepFolder) -> Callable[[], Iterator[Run]]:
    """For following a sweep: each call leaves out the configurations that an earlier one gave as they are now."""
    given: dict[str, int] = {}
    return lambda: sweep_runs(snapshot(), folder, given=given)


def sweep_runs(snapshot: Snapshot, folder: SweepFolder, given: dict[str, int] | None = None) -> Iterator[Run]:
    """Parents come before their children."""
    given = {} if given is None else given
    over, table = snapshot.phase != "running", snapshot.table()
    verdict, store = assess(table) if over else None, folder.fits
    with_weights = store.keys("weights") if over else set()
    yield sweep_run(snapshot, folder, verdict)
    fits: dict[str, list[Record]] = {}
    groups = {group.name for group in snapshot.groups}
    for cell in snapshot.fits:
        if isinstance(cell, Record) and (cell.status != "running" or cell.seconds > LIVE_AFTER_SECONDS):
            fits.setdefault(cell.config, []).append(cell)
    rivals = {rival.row: rival for rival in verdict.rivals} if verdict else {}
    guesses = enumerate(race.adjusted_scores(table).tolist() if over else [])
    adjusted = {index: score for index, score in guesses if not (np.isnan(score) or table.out[index])}
    for index, (row, state) in enumerate(zip(snapshot.rows, row_states(snapshot, table), strict=True)):
        if row.id not in fits:
            continue
        progress = hash((state, *((fit.key, fit.status, fit.epochs_done, fit.started) for fit in fits[row.id])))
        if given.get(row.id) == progress:
            continue
        fits[row.id].sort(key=lambda fit: (fit.started, fit.key))  # so that a rerun sums them in the same order
        first = fits[row.id][0]
        scored = [
            fit for fit in fits[row.id] if fit.status in SCORED and fit is not snapshot.sealed and not fit.by_fold
        ]
        whole, rival = table.complete[index], rivals.get(index)
        mean = float(table.scores[index].mean()) if whole else None
        key = digest(row.id, snapshot.split, first.data_fingerprint, first.starting_weights, first.workers)
        yield Run(
            key=key,
            parent=SWEEP_KEY,
            name=configuration_name(row),
            status=ROW_STATUS.get(state, "FINISHED"),
            params=row.settings,  # the id is a tag, or it would be an axis of every plot
            tags=_about(first)
            | {"level": "configuration", "state": state, "control": row.control, "config": row.id}
            | {"fits": len(scored), "versus_winner": rival.verdict if rival else ""},
            metrics={
                # `score`, or an estimate of it. MLflow plots a run's first metric, by name or by when it was logged.
                "adjusted_score": mean if whole else adjusted.get(index),
                "score": mean,  # a mean over only some folds would be compared with whole ones, so there is none
                "baseline": float(np.mean([fit.baseline or 0 for fit in scored])) if whole else None,
                **{
                    name: float(np.mean([fit.metrics.get(name, np.nan) for fit in scored])) if whole else None
                    for name in first.metrics
                },
                **(row.cost.model_dump(exclude={"cpu"}) if row.cost else {}),
                **_with_interval("difference", rival and rival.difference, rival and rival.interval),
            },
            started=first.started,
        )
        for fit in fits[row.id]:
            name = f"{fold_name(snapshot, fit.fold, fit.seed)} {row.id}"
            yield fit_run(fit, store, name, key, fit.key in with_weights, "screening" if fit.fold in groups else "fold")
        given[row.id] = progress  # only once the caller has come back for more, and so has written them


def fit_run(
    fit: Record, fits: FitStore, name: str, parent: str | None = None, has_weights: bool = False, level: str = "train"
) -> Run:
    """The weights stay in the storage, and a tag says where."""
    scored = fit.status in SCORED and fit.score is not None
    artifacts = {"predictions.parquet": fits.predictions(fit.key)} if scored else {}
    if fit.status == "failed":
        artifacts["log.txt"] = fits.log(fit.key)
    return Run(
        key=plain_key(fit.key),
        parent=parent,
        name=name,
        status=FIT_STATUS.get(fit.status, "FINISHED"),
        params=fit.settings | {"config": fit.config, "fold": fit.fold, "seed": fit.seed},
        tags=_about(fit)
        | {"level": level, "state": fit.status, "error": fit.error or ""}
        | {"device": fit.device, "precision": fit.precision, "workers": fit.workers}
        | ({"fast_path": ", ".join(fit.fast_path)} if fit.fast_path else {})
        | ({WEIGHTS_TAG: f"{fits.root.name}/weights/{fit.key}"} if has_weights else {}),
        metrics={
            "score": fit.score if scored else None,
            "baseline": fit.baseline,
            "seconds": fit.seconds,
            **fit.metrics,
        },
        epochs=len(fit.curve) or fit.epochs_done,
        curve=lambda: fit.curve or (fits.record(fit.key) or fit).curve,  # an abridged record has none
        artifacts=artifacts,
        started=fit.started,
        seconds=fit.seconds,
    )


def sweep_run(snapshot: Snapshot, folder: SweepFolder, verdict: Verdict | None) -> Run:
    over, data = snapshot.phase != "running", snapshot.data
    return Run(
        key=SWEEP_KEY,
        name=sweep_name(snapshot),
        status=SWEEP_STATUS.get(snapshot.phase, "FINISHED"),
        # Tags, not params: a later run of the command may change any of them.
        tags={f"settings.{key}": show(value) for key, value in snapshot.settings.items()}
        | {
            "level": "sweep",
            "version": snapshot.version,
            "state": snapshot.phase,
            "metric": f"{snapshot.metric} ({snapshot.unit})",
        }
        | {"data_fingerprint": data["fingerprint"], "label_convention": data["convention"]}
        | {"synthetic_data": data["synthetic"], "code_version": code_version()}
        | {"winner": snapshot.rows[verdict.winner].id if verdict else ""},
        metrics={
            "best_score": verdict.score if verdict else None,
            **_with_interval("estimate", verdict and verdict.estimate, verdict and verdict.interval),
            "best_spread": verdict.spread if verdict else None,
            "sealed_score": snapshot.sealed.score if snapshot.sealed else None,
        }
        if over
        else {},
        artifacts={name: folder.root / name for name in (RESULTS, SUMMARY, PAGE, *folder.report_stamp()["files"])}
        if over
        else {},
        documents={"settings.json": snapshot.settings} if over else {},
        revision=snapshot.updated if over else 0,
    )


def study_runs(study: StudyState, folder: SweepFolder) -> Iterator[Run]:
    """Its own and its evaluations'. Its sweeps and trainings write theirs."""
    over = study.phase != "running"
    files = (STUDY, *folder.report_stamp()["files"]) if study.phase in ("finished", "failed") else ()
    yield Run(
        key=STUDY_KEY,
        name=study.name,
        status=SWEEP_STATUS.get(study.phase, "FINISHED"),
        tags={"level": "study", "state": study.phase, "code_version": code_version()},
        metrics={},
        artifacts={name: folder.root / name for name in files},
        revision=study.updated if over else 0,
    )
    for step in study.steps:
        if result := step.evaluation:
            yield Run(
                key=digest(step.name, result),
                parent=STUDY_KEY,
                name=step.name,
                status="FINISHED",
                tags={"level": "evaluation", "label_convention": result["convention"]},
                metrics={"score": result["score"], "baseline": result["baseline"], **result["metrics"]},
                documents={"evaluation.json": result},
            )


def _about(fit: Record) -> dict[str, Any]:
    return {
        "data_fingerprint": fit.data_fingerprint,
        "label_convention": fit.convention,
        "code_version": fit.code_version,
    }


def _with_interval(name: str, value: Any, interval: Any) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}
