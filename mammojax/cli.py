"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import difflib
import gc
import logging
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from absl.flags import argparse_flags
from absl.logging import converter

from mammojax.errors import DataError, InputError, ModelsFailed, TrainingError

_DATA_HELP = "a table, a manifest, a folder of images, tfds:NAME, wdbc, phantom or breastmnist"
_FLAGS_HELP = (
    "--flagfile=FILE reads flags from a file, one to a line. --verbosity=-1 logs only warnings, "
    "and 1 adds an error's traceback."
)
_DATA_KEYS_HELP = "The data keys of a config apply, as in --config.data.label=NAME."

_log = logging.getLogger("mammojax")


def program() -> int:
    """`main`, in a process of its own."""
    # Imports make a million objects that live on. Searching them for garbage again and again, and
    # once more at exit, would take a quarter of a short command's time.
    gc.set_threshold(500_000)
    # `C` is the one name for a logistic regression's penalty that Colab's scikit-learn knows too.
    warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
    status = main()
    gc.freeze()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    handler = logging.StreamHandler()
    _log.addHandler(handler)
    _log.propagate = False
    try:
        words = _with_flag_files(words)
        is_named = bool(words) and not words[0].startswith("-")
        (_command(words[0]) if is_named else _run)(words[is_named:])
    except (InputError, TrainingError, OSError, flags.Error) as error:
        _log.debug("Traceback:", exc_info=True)
        print(f"Error: {error}", *_mended(words, error), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command resumes from the finished work.", file=sys.stderr)
        return 130
    finally:
        _log.removeHandler(handler)
        _log.setLevel(logging.INFO)
        flags.FLAGS["verbosity"].unparse()
    return 0


def _with_flag_files(words: list[str]) -> list[str]:
    """Read before parsing, since a file may hold `--config.KEY` flags that no parser knows yet."""
    try:
        return flags.FLAGS.read_flags_from_files(words, force_gnu=True)
    except UnicodeDecodeError as error:
        raise InputError(f"--flagfile names no UTF-8 text file: {error}.") from error


def _command(name: str) -> Callable[[list[str]], None]:
    if name not in _COMMANDS:
        hint = "".join(
            f" Did you mean {own}?" for own in difflib.get_close_matches(name, _COMMANDS, 1)
        )
        raise InputError(
            f"unknown command {name!r}.{hint} The commands are {', '.join(_COMMANDS)}."
        )
    return _COMMANDS[name]


def _mended(words: list[str], error: Exception) -> list[str]:
    """The command again, with the keys that fix its input."""
    if not (isinstance(error, DataError) and error.flags):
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


def _parser(command: str, description: str, epilog: str = "") -> argparse.ArgumentParser:
    return argparse_flags.ArgumentParser(
        prog=f"mammojax {command}".strip(),
        description=description,
        epilog=f"{epilog} {_FLAGS_HELP}",
        allow_abbrev=False,
    )


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    args, verbosity = parser.parse_args(words), flags.FLAGS["verbosity"]
    _log.setLevel(converter.absl_to_standard(verbosity.value) if verbosity.present else "INFO")
    return args


def _parse_with_overrides(
    parser: argparse.ArgumentParser, words: list[str]
) -> tuple[argparse.Namespace, dict[str, str]]:
    """The parser's own arguments, and the text given for each `--config.KEY`."""
    keys = dict.fromkeys(word.partition("=")[0] for word in words if word.startswith("--config."))
    for key in keys:
        parser.add_argument(key, dest=key, nargs="?", const="True", help=argparse.SUPPRESS)
    args = _parse(parser, words)
    return args, {key.removeprefix("--config."): getattr(args, key) for key in keys}


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _config(source: str | None, overrides: dict[str, str]) -> Any:
    """The config that `source` names, or else the bare keys, with the command line's changes."""
    from mammojax.config import base_config, load_config

    return _changed(base_config() if source is None else load_config(source), overrides)


def _changed(config: Any, overrides: dict[str, str]) -> Any:
    from mammojax.config import override

    for key, text in overrides.items():
        override(config, key, text)
    return config


def _data_options(config: Any) -> Any:
    from mammojax.data import DataOptions

    return DataOptions(**config.data.to_dict())


def _add_data(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--data", action="append", required=required, help=f"{_DATA_HELP}; repeat it to pool sets"
    )


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", required=True, help="a run's models/NAME folder")
    parser.add_argument(
        "--trust",
        action="extend",
        type=_names,
        default=[],
        metavar="MODULE.CLASS,...",
        help="the classes of your own that the model may import",
    )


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
        "Set any config key with --config.KEY=VALUE. The commands, each with its own --help: "
        f"{', '.join(_COMMANDS)}.",
    )
    parser.add_argument("--config", required=True, help="a config file, or a name such as kan")
    _add_data(parser, required=False)
    parser.add_argument("--workdir", help="folder for the outputs (default: under runs/)")
    parser.add_argument("--only", type=_names, metavar="NAME,NAME", help="train just these models")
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
    if args.data:
        config = _config(args.config, overrides)
    else:
        from mammojax.config import load_demonstration

        config, only = load_demonstration(args.config)
        config, args.only = _changed(config, overrides), args.only or only

    from mammojax.commands.run import run
    from mammojax.report.terminal import print_run

    try:
        results = run(
            config, args.data, args.workdir, args.only, args.checkpoint_seconds, args.hide_names
        )
    except ModelsFailed as error:
        if is_leader and error.results:
            print_run(error.results.metrics, error.results.workdir)
        raise
    if is_leader:
        print_run(results.metrics, results.workdir)


def _predict(words: list[str]) -> None:
    parser = _parser("predict", "Apply a saved model to new samples.", _DATA_KEYS_HELP)
    _add_model(parser)
    parser.add_argument("--data", action="append", required=True, help=_DATA_HELP)
    parser.add_argument(
        "--per",
        choices=("image", "breast", "exam", "patient"),
        help="a row for each of these, by running number; image lists each sample's numbers",
    )
    parser.add_argument("--out", required=True, type=Path, help="the CSV file to write")
    parser.add_argument(
        "--masks",
        type=Path,
        metavar="DIR",
        help="also write each image's lesion mask there, and a table of boxes and scores",
    )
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
    args, overrides = _parse_with_overrides(parser, words)
    if args.training_data and not args.explain:
        parser.error("--training-data is for --explain")

    from mammojax.commands.applying import Predictor, apply
    from mammojax.commands.masks import TABLE, MaskFolder
    from mammojax.commands.predict import predict_samples
    from mammojax.files import write_csv
    from mammojax.files.destination import Destination
    from mammojax.files.ours import is_plain_predictions

    options = _data_options(_config(None, overrides)) if overrides else None
    out, inputs = args.out.expanduser(), [*args.data, args.training_data, options and options.table]
    destination = Destination(out, inputs, is_plain_predictions)
    predictor, folder = (
        Predictor.load(args.model, args.trust),
        out.with_name(f"{out.stem}-explained"),
    )
    if args.explain:
        from mammojax.commands import explain as explanation

        base = predictor.base  # Of a stack, the image model is explained.
        explanation.require_explainable(base.model, folder)
        explanations = Destination(folder, inputs, lambda _: True, is_folder=True)
    masks = args.masks and MaskFolder(args.masks.expanduser(), predictor)
    if masks and out.resolve() in (masks.path.resolve(), (masks.path / TABLE).resolve()):
        raise InputError(f"{args.out}: --masks writes there. Choose another --out.")
    ids, applied, table = predict_samples(predictor, args.data, args.per, options=options)
    if masks:
        found = len(masks.write(ids, applied))
        print(f"Wrote {len(ids)} mask(s) to {args.masks}, and {found} lesion(s) to its {TABLE}")
    with destination.writing() as path:
        write_csv(path, table)
    print(f"Wrote {len(table)} prediction(s) to {args.out}", *applied.notes(), sep="\n")
    if args.explain:
        applied = apply(base.model, applied.samples) if predictor.members else applied
        whose = " of the image model" * bool(predictor.members)
        with explanations.writing() as path:
            explanation.explain(applied, ids, base.folder, path, args.training_data)
        print(f"Explanations{whose}: {folder / explanation.PAGE}")


def _evaluate(words: list[str]) -> None:
    parser = _parser(
        "evaluate",
        "Score a saved model, frozen, on another labelled data set.",
        _DATA_KEYS_HELP,
    )
    _add_model(parser)
    _add_data(parser)
    parser.add_argument(
        "--recalibrate",
        metavar="SHARE|COLUMN=VALUE",
        help="recalibrate and reset the threshold on these groups, and score only the rest",
    )
    parser.add_argument("--workdir", help="folder for the outputs (default: under runs/)")
    _add_hide_names(parser)
    args, overrides = _parse_with_overrides(parser, words)

    from mammojax.commands.evaluate import evaluate
    from mammojax.models.preflight import require_devices
    from mammojax.report.terminal import print_run

    config = _config(None, overrides)
    require_devices()
    results = evaluate(
        args.model,
        args.data,
        args.workdir,
        _data_options(config),
        config.seed,
        args.hide_names,
        recalibrate=args.recalibrate,
        sensitivity=config.sensitivity if "sensitivity" in overrides else None,
        trust=args.trust,
    )
    print_run(results.metrics, results.workdir)


def _compare(words: list[str]) -> None:
    parser = _parser(
        "compare", "Compare finished runs, outside predictions and readers, paired by sample."
    )
    parser.add_argument(
        "runs", nargs="+", metavar="RUN|FILE", help="a run's workdir, or a table of predictions"
    )
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="NAME",
        help="a column of the first run's data with human readings, such as BI-RADS; repeatable",
    )
    parser.add_argument("--data", action="append", help="where that data is, if it has moved")
    parser.add_argument("--workdir", help="folder for the outputs (default: under runs/)")
    args = _parse(parser, words)

    from mammojax.commands.compare import compare
    from mammojax.report.terminal import print_run

    results = compare(args.runs, args.column, args.workdir, args.data)
    print_run(results.metrics, results.workdir)


def _audit(words: list[str]) -> None:
    parser = _parser(
        "audit",
        "Count a data set's samples, and look for duplicates, overlap and unreadable images.",
        _DATA_KEYS_HELP,
    )
    _add_data(parser)
    parser.add_argument("--workdir", required=True, type=Path, help="folder for the outputs")
    _add_hide_names(parser)
    args, overrides = _parse_with_overrides(parser, words)

    from mammojax.commands.audit import audit
    from mammojax.report.summary import describe_audit

    config = _config(None, overrides)
    options, folds = _data_options(config), config.folds
    findings = audit(args.data, args.workdir, options, args.hide_names, config.seed, folds)
    print(*describe_audit(findings), *findings["unreadable"], sep="\n")
    print(f"Report: {args.workdir / 'report.html'}")


def _features(words: list[str]) -> None:
    parser = _parser("features", "Export a frozen backbone's features with ids, labels and groups.")
    parser.add_argument("--config", default="transfer", help="a config with a frozen backbone")
    _add_data(parser)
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


def _check_device(words: list[str]) -> None:
    parser = _parser(
        "check-device",
        "Compare the layers, training steps and a backbone on this device with the CPU, and time "
        "them. It reads no data, and sends nothing.",
    )
    parser.add_argument(
        "--out", type=Path, default="device-check.json", help="the JSON file to write"
    )
    parser.add_argument(
        "--only", type=_names, metavar="NAME,NAME", help="just these checks, such as kan_layer"
    )
    args = _parse(parser, words)

    from mammojax.commands.check_device import check_device

    check_device(args.out.expanduser(), args.only)


def _cache(words: list[str]) -> None:
    parser = _parser("cache", "Show the disk cache of decoded images, features and programs.")
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument("--clear", action="store_true", help="delete all of them")
    actions.add_argument(
        "--trim", action="store_true", help="delete the longest unused, down to the limit"
    )
    args = _parse(parser, words)

    from mammojax.commands.cache import describe_cache, shrink_cache

    if args.clear or args.trim:
        print(shrink_cache(args.clear))
    print(*describe_cache(), sep="\n")


_COMMANDS = {
    "audit": _audit,
    "cache": _cache,
    "check-device": _check_device,
    "compare": _compare,
    "evaluate": _evaluate,
    "features": _features,
    "predict": _predict,
    "run": _run,
}
