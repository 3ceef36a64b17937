"""The options of `fidstore train`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from .. import file_options, options
from .workers import MAX_WORKERS, Workers, follow_under_torchrun

_URL = re.compile(r"[a-z][a-z0-9+.-]+:/|[^/]*:[^/]*@", re.IGNORECASE)  # also one with a slash or its scheme missing


def train(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="FILE...",
            help="Files or folders, in order; - for JSON Lines on stdin; kafka://; or redis:// with --stream.",
        ),
    ] = None,
    spec: options.OptionalSpec = None,
    label: options.Label = None,
    positive: options.Positive = None,
    loss: options.Loss = None,
    time: options.Time = None,
    group: options.Group = None,
    weight: options.Weight = None,
    ignore: options.Ignore = None,
    keep: options.Keep = None,
    time_format: options.TimeFormat = None,
    decimal: options.Decimal = None,
    separator: file_options.Separator = None,
    encoding: file_options.Encoding = None,
    store: options.StoreUrl = options.DEFAULT_STORE,
    name: options.Name = None,
    model: Annotated[
        str | None, Option(help="dcn (the default), din, deepfm, fm, lr, or your own class as package.module:Class.")
    ] = None,
    hide: options.Hide = None,
    new_model: Annotated[bool, Option("--new-model", help="Replace the published model; keep the vectors.")] = False,
    batch_size: Annotated[
        int | None,
        Option(min=1, max=100_000, help="Rows that are predicted, then learned: 256, or more for lr and workers."),
    ] = None,
    predictions: Annotated[
        Path | None, Option(help="Write each row's predictions here: a line per row, a column per task.")
    ] = None,
    negative_rate: Annotated[float | None, Option(help="The share of negatives that down-sampling kept.")] = None,
    stream: Annotated[str | None, Option(help="The key of the Redis Stream to consume.")] = None,
    feedback: Annotated[bool, Option("--feedback", help="Learn the service's impressions and feedback.")] = False,
    standby: Annotated[bool, Option("--standby", help="Wait for the lease, and go on after a rollback.")] = False,
    label_guard: Annotated[bool, Option(help="Pause live input whose labels turn implausible.")] = True,
    snapshots: Annotated[Path | None, Option(file_okay=False, help="Keep the last few exports in this folder.")] = None,
    snapshot_every: Annotated[str, Option(metavar="DURATION", help="The time between two snapshots.")] = "30m",
    skip_bad_rows: Annotated[bool, Option("--skip-bad-rows", help="Report unreadable rows and go on.")] = False,
    again: Annotated[bool, Option("--again", help="Learn rows that this store has learned before.")] = False,
    workers: Annotated[int, Option(min=1, max=MAX_WORKERS, help="Processes that learn together, a batch each.")] = 1,
    device: options.Device = "cpu",
    seed: Annotated[int, Option(min=0, max=2**53, help="For the dense model's first weights.")] = 0,
    report: options.Report = None,
    as_json: options.Json = False,
) -> None:
    """Learn online: predict each batch, then learn from it, and publish the model to the store."""
    sources = sources or []
    if feedback:
        _check_feedback(sources, stream, again, [label, positive, loss, time, group, weight, ignore, keep])
    else:
        _check_sources(sources, stream)
    if spec is not None and _is_url(str(spec)):
        raise BadParameter("--spec takes a TOML file, not a URL.")
    _check_predictions(predictions, [*map(Path, sources), spec])

    if follow_under_torchrun(store, device, model):
        return

    with Workers(workers, store, device, model) as ranks:  # they start up while this process imports the rest
        from ...featurizer.inference.roles import Roles
        from .job import Job
        from .reporting import print_result
        from .run import run

        job = Job(
            sources=sources,
            stream=stream,
            spec=spec,
            roles=Roles(
                label,
                time,
                group,
                weight,
                options.names(ignore),
                time_format,
                decimal,
                positive=positive or (),
                loss=loss or (),
                keep=options.names(keep),
                separator=separator,
                encoding=encoding,
            ),
            store=store,
            name=name,
            trainer_options={"model": model, "negative_rate": negative_rate, "device": device, "seed": seed},
            hide=options.names(hide),
            new_model=new_model,
            batch_size=batch_size,
            predictions=predictions,
            skip_bad_rows=skip_bad_rows,
            again=again,
            feedback=feedback,
            standby=standby,
            label_guard=label_guard,
            snapshots=snapshots,
            snapshot_seconds=_seconds(snapshot_every),
        )
        if snapshots is not None and not job.is_live:
            raise BadParameter("--snapshots is for live input. After training on files, run fidstore export.")
        if job.is_live and (separator or encoding):
            raise BadParameter("--separator and --encoding are for files. Live input is JSON, in UTF-8.")
        result = run(job, ranks)
    print_result(result, job.store, as_json)
    if report is not None:
        from .report import write_training_report

        write_training_report(report, result)
    if result.interrupted and not job.is_live:
        raise Exit(130)


def _seconds(duration: str) -> float:
    from ...common.units import parse_duration

    try:
        return parse_duration(duration)
    except ValueError as error:
        raise BadParameter(f"--snapshot-every: {error}") from None


def _check_feedback(sources: list[str], stream: str | None, again: bool, column_options: list[object]) -> None:
    if sources or stream is not None or again:
        raise BadParameter("--feedback reads the store's own impressions, and takes no FILE, --stream or --again.")
    if any(column_options):
        raise BadParameter("--feedback takes its columns from the spec. Leave out --label and the like.")


def _check_sources(sources: list[str], stream: str | None) -> None:
    """Refuse a URL in the place of a file or a key without repeating it, since it may hold a password."""
    if not sources:
        raise BadParameter("say what to learn: give a FILE, or --feedback.")
    if len(sources) == 1 and stream is None and sources[0].lower().startswith("kafka://"):
        return
    if (stream is not None) != sources[0].lower().startswith(("redis://", "rediss://")):
        raise BadParameter("to consume a Redis Stream, give its server's redis:// URL and its key with --stream.")
    if len(sources) > 1 and (stream is not None or "-" in sources):
        raise BadParameter("a live source comes alone.")
    if stream is not None and stream.lower().startswith(("redis://", "rediss://")):
        raise BadParameter("--stream takes the stream's key, not a URL.")
    if stream is None and any(map(_is_url, sources)):
        raise BadParameter("the input should be files, - for stdin, one kafka:// URL, or a redis:// URL with --stream.")


def _is_url(text: str) -> bool:
    return _URL.match(text) is not None and not Path(text).exists()


def _check_predictions(predictions: Path | None, inputs: list[Path | None]) -> None:
    if predictions is None:
        return
    for folder in inputs:
        if folder is not None and folder.is_dir() and predictions.resolve().is_relative_to(folder.resolve()):
            raise BadParameter(f"--predictions would be written among the parts of {folder}. Give another place.")
    if not predictions.exists():
        return
    if any(path is not None and path.exists() and predictions.samefile(path) for path in inputs):
        raise BadParameter(f"--predictions would overwrite the input {predictions}.")
