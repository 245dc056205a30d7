"""What MLflow should show for a study, a sweep or a `train`: study > sweep > configuration > fold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import cache, lru_cache, partial
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np

from facetasks.report.names import configuration_name, count, fold_name, row_states, searched_values, sweep_name
from facetasks.results.fits import FitStore, plain_key
from facetasks.results.folder import PAGE, RESULTS, STUDY, SUMMARY, SweepFolder
from facetasks.results.records import SCORED, Epoch, Record
from facetasks.results.snapshot import Row, Snapshot
from facetasks.results.study import StudyState
from facetasks.results.usage import Usage
from facetasks.runtime.tracking import notes
from facetasks.runtime.tracking.run import SNAPSHOT_TAG, STUDY_KEY, SWEEP_KEY, WEIGHTS_TAG, Dataset, Run
from facetasks.runtime.tracking.views import curve_metric, mean_curve_metric, score_metric, sweep_view
from facetasks.search.race import race
from facetasks.search.race.verdict import Rival, Verdict, assess
from facetasks.search.setup import Setup
from facetasks.versioning import code_version, digest

# MLflow draws a red cross for FAILED and for KILLED. What the search ended on purpose is therefore FINISHED.
FIT_STATUS = {"running": "RUNNING", "collapsed": "FAILED", "diverged": "FAILED", "failed": "FAILED"}
ROW_STATUS = {"racing": "RUNNING", **FIT_STATUS}
SWEEP_STATUS = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED"}
VERDICTS = {"worse": "worse", "tie": "as good as the winner", "undecided": "may be as good"}
LIVE_AFTER_SECONDS = 10  # a fit that has run this long gets its run before it ends
CURVES_KEPT = 256  # enough for one configuration's fits

Curves = Callable[[str], list[Epoch]]  # by a fit's key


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
    yield (sweep := sweep_run(snapshot, folder, verdict))
    fits: dict[str, list[Record]] = {}
    for cell in snapshot.fits:
        if isinstance(cell, Record) and (cell.status != "running" or cell.seconds > LIVE_AFTER_SECONDS):
            fits.setdefault(cell.config, []).append(cell)
    curves = _curve_reader(chain.from_iterable(fits.values()), store)
    rivals = {rival.row: rival for rival in verdict.rivals} if verdict else {}
    adjusted = cache(lambda: np.where(table.out, np.nan, race.adjusted_scores(table)))
    groups, metric = {group.name for group in snapshot.groups}, _metric_tags(snapshot.metric, snapshot.unit)
    note, complete = notes.fit_note(snapshot.task, snapshot.metric, snapshot.unit), table.complete
    for index, (row, state) in enumerate(zip(snapshot.rows, row_states(snapshot, table), strict=True)):
        if not (own := fits.get(row.id)):
            continue
        progress = hash((state, *((fit.key, fit.status, fit.epochs_done, fit.started) for fit in own)))
        if given.get(row.id) == progress:
            continue
        own.sort(key=lambda fit: (fit.started, fit.key))  # so that a rerun sums them in the same order
        score = float(table.scores[index].mean()) if complete[index] else None
        guess = round(float(adjusted()[index]), 3) if score is None else score
        parent = _configuration_run(snapshot, row, state, own, curves, score, guess, rivals.get(index))
        yield replace(parent, dataset=sweep.dataset)
        for fit in own:
            tags = metric | {"level": "screening" if fit.fold in groups else "fold"}
            if fit.key in with_weights:  # they stay in the storage
                tags[WEIGHTS_TAG] = f"{store.root.name}/weights/{fit.key}"
            name = f"{fold_name(snapshot, fit.fold, fit.seed)}: {parent.name}"
            run = _fit_run(fit, store, name, tags)
            yield replace(run, parent=parent.key, note=note, dataset=sweep.dataset, curve=partial(curves, fit.key))
        given[row.id] = progress  # only once the caller has come back for more, and so has written them


def _curve_reader(fits: Iterable[Record], store: FitStore) -> Curves:
    """An abridged record has no curve. The storage's is read once, for the configuration's run and the fit's."""
    by_key = {fit.key: fit for fit in fits}
    return lru_cache(CURVES_KEPT)(lambda key: by_key[key].curve or (store.record(key) or by_key[key]).curve)


def _configuration_run(
    snapshot: Snapshot,
    row: Row,
    state: str,
    fits: list[Record],
    curves: Curves,
    score: float | None,
    guess: float,
    rival: Rival | None,
) -> Run:
    """It has a `score` only with all its fits: a mean over some folds would be compared with whole ones."""
    first = fits[0]
    ended = [fit for fit in fits if fit.status in SCORED and fit is not snapshot.sealed]
    scored = [fit for fit in ended if not fit.by_fold]
    collapsed = sum(fit.status == "collapsed" for fit in scored or ended)  # a screening fit has less to learn from
    by_fold: dict[str, list[float]] = {}
    for fit in scored if len({fold for fold, _ in snapshot.columns}) > 1 else ():
        by_fold.setdefault(fit.fold, []).append(fit.score or 0)

    def mean(values: Iterator[float]) -> float | None:
        return None if score is None else float(np.mean(list(values)))

    def points(of: list[Record], field: str) -> list[float | None]:
        epochs = zip(*([getattr(epoch, field) for epoch in curves(fit.key)] for fit in of), strict=False)
        return [None if None in values else fmean(values) for values in epochs]

    series = {curve_metric(fit): partial(points, [fit], "loss" if fit.by_fold else "score") for fit in ended}
    if score is not None:
        series[mean_curve_metric("held_out_score", snapshot)] = partial(points, scored, "score")
        series[mean_curve_metric("train_loss", snapshot)] = partial(points, scored, "loss")
    status = ROW_STATUS.get(state, "FAILED" if collapsed else "FINISHED")
    return Run(
        key=digest(row.id, snapshot.split, first.data_fingerprint, first.starting_weights, first.workers),
        parent=SWEEP_KEY,
        name=configuration_name(row),
        status="KILLED" if state == "unfinished" and snapshot.phase == "interrupted" else status,
        note=notes.configuration_note(snapshot),
        params=row.settings,  # the id is a tag, or it would be an axis of every plot
        tags=_about(first)
        | _metric_tags(snapshot.metric, snapshot.unit)
        | {"level": "configuration", "state": state, "control": row.control, "config": row.id}
        | {"fits": len(scored), "versus_winner": rival.verdict if rival else ""}
        | {"outcome": _outcome(state, rival, len(scored), len(snapshot.columns), collapsed)},
        metrics={
            "adjusted_score": None if np.isnan(guess) else guess,
            "score": score,
            "baseline": mean(fit.baseline or 0 for fit in scored),
            **{name: mean(fit.metrics.get(name, np.nan) for fit in scored) for name in first.metrics},
            **{score_metric(fold): fmean(scores) for fold, scores in by_fold.items()},
            **{score_metric(fold, True): own for fit in ended for fold, own in fit.by_fold.items()},
            **(row.cost.model_dump(exclude={"cpu"}) if row.cost else {}),
            **_with_interval("difference", rival and rival.difference, rival and rival.interval),
            **_usage_metrics(sum((fit.usage for fit in fits), Usage())),
        },
        curves=dict(series),
        started=first.started,
        seconds=sum(fit.seconds for fit in fits),
    )


def _outcome(state: str, rival: Rival | None, fits: int, of: int, collapsed: int) -> str:
    """A configuration's state and its verdict, in words."""
    words = [f"ignores the image in {count(collapsed, 'fit')}"] if collapsed else []
    if rival and (rival.verdict == "worse" or not collapsed):
        words.append(VERDICTS[rival.verdict])
    if state in ("racing", "dropped", "unfinished"):
        progress = f"{fits} of {count(of, 'fit')}"
        if state == "dropped":
            words.append(f"dropped after {progress if fits else 'screening'}")
        else:
            words.append(f"{'running' if state == 'racing' else state}: {progress}")
    elif state != "complete" or not rival:
        words.insert(0, "stopped early, losing" if state == "stopped" else state)
    return "; ".join(words)


def _fit_run(fit: Record, fits: FitStore, name: str, tags: dict[str, str]) -> Run:
    scored = fit.status in SCORED and fit.score is not None
    artifacts = {"predictions.parquet": fits.predictions(fit.key)} if scored else {}
    if fit.status == "failed":
        artifacts["log.txt"] = fits.log(fit.key)
    return Run(
        key=plain_key(fit.key),
        name=name,
        status=FIT_STATUS.get(fit.status, "FINISHED"),
        params=fit.settings | {"config": fit.config, "fold": fit.fold, "seed": fit.seed},
        tags=_about(fit)
        | {"state": fit.status, "error": fit.error or ""}
        | {"device": fit.device, "precision": fit.precision, "workers": fit.workers}
        | ({"fast_path": ", ".join(fit.fast_path)} if fit.fast_path else {})
        | ({"host": fit.host} if fit.host else {})
        | tags,
        metrics={
            "score": fit.score if scored else None,
            "baseline": fit.baseline,
            "seconds": fit.seconds,
            **fit.metrics,
            **_usage_metrics(fit.usage),
        },
        epochs=len(fit.curve) or fit.epochs_done,
        curve=lambda: fit.curve,
        artifacts=artifacts,
        started=fit.started,
        seconds=fit.seconds,
    )


def train_run(fit: Record, fits: FitStore, setup: Setup, sweep: Snapshot | None, scores: Mapping[str, Any]) -> Run:
    """`scores` are those of the model's card."""
    rows = [row for row in sweep.rows if row.id == fit.config] if sweep else []
    configuration = configuration_name(rows[0]) if rows else f"{fit.settings['model.name']} {fit.config}"
    tags = _metric_tags(setup.space.task.metric, setup.space.task.unit)
    tags |= {"level": "train", "configuration": configuration}
    run = _fit_run(fit, fits, f"{setup.run.name} model: {configuration}", tags)
    return replace(
        run,
        note=notes.train_note(configuration, sweep),
        dataset=Dataset(str(setup.run.data), asdict(setup.store.manifest)),
        metrics=run.metrics | {f"{name}_score": part["score"] for name, part in scores.items()},
    )


def sweep_run(snapshot: Snapshot, folder: SweepFolder, verdict: Verdict | None) -> Run:
    over, data = snapshot.phase != "running", snapshot.data
    winner, searched = snapshot.rows[verdict.winner] if verdict else None, searched_values(snapshot)
    fixed = {key: value for key, value in snapshot.settings.items() if key not in searched}
    answer = {
        "best_score": verdict.score if verdict else None,
        **_with_interval("estimate", verdict and verdict.estimate, verdict and verdict.interval),
        "best_spread": verdict.spread if verdict else None,
        "sealed_score": snapshot.sealed.score if snapshot.sealed else None,
    }
    return Run(
        key=SWEEP_KEY,
        name=sweep_name(snapshot),
        status=SWEEP_STATUS.get(snapshot.phase, "FINISHED"),
        note=notes.sweep_note(snapshot, verdict),
        dataset=Dataset(snapshot.settings["data"], data),
        # Tags, not params: a later run of the command may change any of them.
        tags={"winner": configuration_name(winner) if winner else "", "winner_config": winner.id if winner else ""}
        | {f"searched.{key}": values for key, values in searched.items()}
        | {"level": "sweep", "version": snapshot.version, "state": snapshot.phase}
        | _metric_tags(snapshot.metric, snapshot.unit)
        | {"data_fingerprint": data["fingerprint"], "label_convention": data["convention"]}
        | {"synthetic_data": data["synthetic"], "code_version": code_version()}
        | {SNAPSHOT_TAG: str(snapshot.updated) if over else ""},
        metrics=(answer if over else {}) | _usage_metrics(snapshot.spent.usage),
        artifacts={name: folder.root / name for name in (RESULTS, SUMMARY, PAGE, *folder.report_stamp()["files"])}
        if over
        else {},
        documents={"settings.json": fixed | {f"searched.{key}": own for key, own in searched.items()}} if over else {},
        seconds=snapshot.spent.seconds,
        revision=snapshot.updated if over else 0,
        view=sweep_view(snapshot),
        describes_experiment=not (folder.version or snapshot.settings.get("study")),
    )


def study_runs(study: StudyState, folder: SweepFolder) -> Iterator[Run]:
    """Its own and its evaluations'. Its sweeps and trainings write theirs."""
    over = study.phase != "running"
    files = (STUDY, *folder.report_stamp()["files"]) if study.phase in ("finished", "failed") else ()
    yield Run(
        key=STUDY_KEY,
        name=study.name,
        status=SWEEP_STATUS.get(study.phase, "FINISHED"),
        note=notes.study_note(study),
        tags={"level": "study", "state": study.phase, "code_version": code_version()},
        metrics={},
        artifacts={name: folder.root / name for name in files},
        revision=study.updated if over else 0,
        describes_experiment=True,
    )
    for step in study.steps:
        if result := step.evaluation:
            yield Run(
                key=digest(step.name, result),
                parent=STUDY_KEY,
                name=step.name,
                status="FINISHED",
                note=notes.evaluation_note(result),
                tags={"level": "evaluation", "label_convention": result["convention"]}
                | _metric_tags(result["metric"], result["unit"]),
                metrics={"score": result["score"], "baseline": result["baseline"], **result["metrics"]},
                documents={"evaluation.json": result},
            )


def _about(fit: Record) -> dict[str, Any]:
    return {
        "data_fingerprint": fit.data_fingerprint,
        "label_convention": fit.convention,
        "code_version": fit.code_version,
    }


def _metric_tags(metric: str, unit: str) -> dict[str, str]:
    return {"metric": f"{metric} ({unit})", "unit": unit}


def _usage_metrics(usage: Usage) -> dict[str, float | None]:
    """What was not measured is None, and so is left out."""
    return {
        "images_per_second": usage.images_per_second,
        "peak_memory_gb": usage.memory / 1e9 or None,
        "peak_gpu_memory_gb": usage.gpu_memory / 1e9 or None,
        "gpu_busy_percent": None if usage.gpu_busy is None else 100 * usage.gpu_busy,
    }


def _with_interval(name: str, value: Any, interval: Any) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}
