"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import gc
import logging
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mammojax.errors import DataError, InputError, ModelsFailed, TrainingError

_DATA_HELP = "a table, a manifest, a folder of images, tfds:NAME, wdbc, phantom or breastmnist"


def program() -> int:
    """`main`, in a process of its own."""
    # Imports make a million objects that live on. Searching them for garbage again and again, and
    # once more at exit, would take a quarter of a short command's time.
    gc.set_threshold(500_000)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    typed = list(words)
    is_command = bool(words) and words[0] in _COMMANDS
    command = _COMMANDS[words.pop(0)] if is_command else _run
    log, handler = logging.getLogger("mammojax"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        command(words)
    except (InputError, TrainingError, OSError) as error:
        print(f"Error: {error}", *_mended(typed, error), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the finished work.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0


def _mended(words: list[str], error: Exception) -> list[str]:
    """The command again, with the keys that mend its input."""
    if not (isinstance(error, DataError) and error.flags) or words[0] == "predict":
        return []
    keys = {flag.partition("=")[0]: flag for flag in error.flags}
    kept = []
    for word in words:
        key, _, given = word.partition("=")
        if key not in keys:
            kept.append(shlex.quote(word))
        elif key.endswith((".missing", ".ignore")):
            keys[key] += shlex.quote(f",{given}")
    program = "python main.py" if Path(sys.argv[0]).name == "main.py" else "mammojax"
    has_gaps = any(
        own in flag for flag in error.flags for own in ("CLASS", "COLUMN", "FILE", "PATTERN")
    )
    lead = "Fill in the capitals, and run:" if has_gaps else "If that is right, run:"
    return [lead, " ".join([f"  {program}", *kept, *keys.values()])]


def _parser(command: str, description: str, epilog: str | None = None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        f"mammojax {command}".strip(), description=description, epilog=epilog, allow_abbrev=False
    )


def _parse_with_overrides(
    parser: argparse.ArgumentParser, words: list[str]
) -> tuple[argparse.Namespace, dict[str, str]]:
    """The parser's own arguments, and the text given for each `--config.KEY`."""
    flags = {word.partition("=")[0] for word in words if word.startswith("--config.")}
    for flag in flags:
        parser.add_argument(flag, dest=flag, nargs="?", const="True", help=argparse.SUPPRESS)
    args = parser.parse_args(words)
    return args, {flag.removeprefix("--config."): getattr(args, flag) for flag in flags}


def _config(source: str | None, overrides: dict[str, str]) -> Any:
    """The config that `source` names, or else the bare keys, with the command line's changes."""
    from mammojax.config import base_config, load_config, override

    config = base_config() if source is None else load_config(source)
    for key, text in overrides.items():
        override(config, key, text)
    return config


def _add_hide_names(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hide-names",
        action="store_true",
        help="number the samples, and show none of their names or images, for outputs to share",
    )


def _add_host_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts, each running the same command")
    group.add_argument(
        "--coordinator", metavar="HOST:PORT", help="of process 0, or auto on a TPU pod or in Slurm"
    )
    group.add_argument("--processes", type=int, metavar="N", help="how many there are")
    group.add_argument("--process", type=int, metavar="I", help="this one's number, from 0")


def _join_hosts(parser: argparse.ArgumentParser, args: argparse.Namespace) -> bool:
    """Whether this process is the one that reports."""
    numbers = args.processes, args.process
    if args.coordinator is None and numbers == (None, None):
        return True
    if args.coordinator != "auto" and (":" not in (args.coordinator or "") or None in numbers):
        parser.error("give --coordinator=HOST:PORT, --processes and --process together")

    from mammojax.training import hosts

    hosts.join(args.coordinator, *numbers)
    return hosts.is_leader()


def _run(words: list[str]) -> None:
    parser = _parser(
        "",
        "Train a config's models and score them on held-out groups. For research only.",
        "Set any config key with --config.KEY=VALUE. Other commands, each with its own --help: "
        f"{', '.join(_COMMANDS)}.",
    )
    parser.add_argument("--config", required=True, help="a config file, or a name such as kan")
    parser.add_argument("--data", help=_DATA_HELP)
    parser.add_argument("--workdir", help="folder for the outputs (default: under runs/)")
    parser.add_argument("--only", metavar="NAME,NAME", help="train just these models")
    parser.add_argument(
        "--checkpoint-seconds",
        type=float,
        metavar="N",
        help="how often a network in training is saved (default: 120)",
    )
    _add_hide_names(parser)
    _add_host_arguments(parser)
    args, overrides = _parse_with_overrides(parser, words)

    is_leader = _join_hosts(parser, args)
    config = _config(args.config, overrides)

    from mammojax.commands.run import run
    from mammojax.report.terminal import print_run

    only = [name.strip() for name in args.only.split(",")] if args.only else None
    try:
        results = run(
            config, args.data, args.workdir, only, args.checkpoint_seconds, args.hide_names
        )
    except ModelsFailed as error:
        if is_leader and error.results:
            print_run(error.results.metrics, error.results.workdir)
        raise
    if is_leader:
        print_run(results.metrics, results.workdir)


def _predict(words: list[str]) -> None:
    parser = _parser("predict", "Apply a saved model to new samples.")
    parser.add_argument("--model", required=True, help="a run's models/NAME folder")
    parser.add_argument("--data", required=True, help=_DATA_HELP)
    parser.add_argument("--out", required=True, type=Path, help="the CSV file to write")
    parser.add_argument(
        "--explain",
        action="store_true",
        help=(
            "also write Grad-CAM or lesion maps, similar cases or input contributions, in a folder "
            "beside --out"
        ),
    )
    parser.add_argument(
        "--training-data", metavar="PATH", help="the model's training images, to show similar cases"
    )
    args = parser.parse_args(words)
    if args.training_data and not args.explain:
        parser.error("--training-data is for --explain")

    from mammojax.commands import predict as inference
    from mammojax.files import write_csv
    from mammojax.files.destination import Destination
    from mammojax.files.ours import is_plain_predictions
    from mammojax.models.saving import load_model

    out, inputs = args.out.expanduser(), [args.data, args.training_data]
    table = Destination(out, inputs, is_plain_predictions)
    model, folder = load_model(args.model), out.with_name(f"{out.stem}-explained")
    if args.explain:
        from mammojax.commands import explain as explanation

        explanation.require_explainable(model, folder)
        explanations = Destination(folder, inputs, lambda _: True, is_folder=True)
    ids, samples = inference.read_samples(model, args.data)
    applied = inference.apply(model, samples)
    with table.writing() as path:
        write_csv(path, applied.table(ids))
    print(f"Wrote {len(ids)} prediction(s) to {args.out}", *applied.notes(), sep="\n")
    if args.explain:
        with explanations.writing() as path:
            explanation.explain(applied, ids, args.model, path, args.training_data)
        print(f"Explanations: {folder / explanation.PAGE}")


def _evaluate(words: list[str]) -> None:
    parser = _parser(
        "evaluate",
        "Score a saved model, frozen, on another labelled data set.",
        "The data keys of a config apply, as in --config.data.label=NAME.",
    )
    parser.add_argument("--model", required=True, help="a run's models/NAME folder")
    parser.add_argument("--data", required=True, help=_DATA_HELP)
    parser.add_argument("--workdir", help="folder for the outputs (default: under runs/)")
    _add_hide_names(parser)
    args, overrides = _parse_with_overrides(parser, words)

    from mammojax.commands.evaluate import evaluate
    from mammojax.data import DataOptions
    from mammojax.models.preflight import require_devices
    from mammojax.report.terminal import print_run

    config = _config(None, overrides)
    options = DataOptions(**config.data.to_dict())
    require_devices()
    results = evaluate(args.model, args.data, args.workdir, options, config.seed, args.hide_names)
    print_run(results.metrics, results.workdir)


def _audit(words: list[str]) -> None:
    parser = _parser(
        "audit",
        "Count a data set's samples, and look for duplicates, overlap and unreadable images.",
        "The data keys of a config apply, as in --config.data.label=NAME.",
    )
    parser.add_argument("--data", required=True, help=_DATA_HELP)
    parser.add_argument("--workdir", required=True, type=Path, help="folder for the outputs")
    _add_hide_names(parser)
    args, overrides = _parse_with_overrides(parser, words)

    from mammojax.commands.audit import audit
    from mammojax.data import DataOptions
    from mammojax.report.summary import describe_audit

    config = _config(None, overrides)
    findings = audit(args.data, args.workdir, DataOptions(**config.data.to_dict()), args.hide_names)
    print(*describe_audit(findings), *findings["unreadable"], sep="\n")
    print(f"Report: {args.workdir / 'report.html'}")


def _features(words: list[str]) -> None:
    parser = _parser("features", "Export a frozen backbone's features with ids, labels and groups.")
    parser.add_argument("--config", default="transfer", help="a config with a frozen backbone")
    parser.add_argument("--data", required=True, help=_DATA_HELP)
    parser.add_argument("--out", required=True, type=Path, help="the .npz file to write")
    parser.add_argument("--only", metavar="NAME", help="the model to take (default: the first)")
    _add_host_arguments(parser)
    args, overrides = _parse_with_overrides(parser, words)
    is_leader = _join_hosts(parser, args)

    from mammojax.commands.features import export_features

    config = _config(args.config, overrides)
    written = export_features(config, args.data, args.out.expanduser(), args.only)
    if is_leader:
        print(f"Wrote {written} to {args.out}")


_COMMANDS = {"audit": _audit, "evaluate": _evaluate, "features": _features, "predict": _predict}
