"""The flags that commands share. Each is a setting's name with dashes, and has no default of its own."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from asynceval.core.settings import Config

PATH = click.Path(path_type=Path)
Options = list[click.Parameter]


class Flag(click.Option):
    def __init__(self, declaration: str, section: str, **attributes: Any) -> None:
        flags, _, name = declaration.partition(" ")
        super().__init__([flags, name] if name else [flags], default=None, **attributes)
        self.section = section


_HABITS = {
    **dict.fromkeys(("--task", "--tasks"), ("task", "Name tasks with no flag: `asynceval {} video-mme`.")),
    "--limit": ("sample", "For a random subset, use --sample N."),
    "--api-key": ("api_key_env", "Put the key in an environment variable, and name that with --api-key-env."),
}
"""Flags of other tools: the parameter that does their job here, and what to say."""


class Sectioned(click.Command):
    """Lists its options under headings."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            ours, advice = _HABITS.get(error.option_name, ("", ""))
            if all(parameter.name != ours for parameter in self.params):
                raise
            ctx.fail(f"No such option '{error.option_name}'. {advice.format(self.name)}")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def _pairs(read: Callable[[str], Any]) -> dict[str, Any]:
    def parse(_: click.Context, flag: click.Parameter, given: Iterable[str] | None) -> dict[str, Any] | None:
        pairs = [pair.partition("=") for pair in given or ()]
        if not all(name and equals for name, equals, _ in pairs):
            raise click.BadParameter(f"write it as {flag.metavar}.")
        return {name.strip(): read(value) for name, _, value in pairs} or None

    return {"multiple": True, "callback": parse}


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _json_object(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text is not None and not isinstance(_json_or_text(text), dict):
        raise click.BadParameter("""give a JSON object, such as '{"seed": 1}'.""")
    return text and json.loads(text)


def commas(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _list(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else commas(text)


def _section(title: str, *rows: tuple[Any, ...], hidden: bool = False) -> Options:
    """A row is the flag (and its setting, if named otherwise), its type or attributes, metavar and help."""
    return [
        Flag(
            flag,
            title,
            metavar=metavar,
            help=about,
            hidden=hidden,
            **(kind if isinstance(kind, dict) else {"type": kind}),
        )
        for flag, kind, metavar, about in rows
    ]


_SWITCH = {"is_flag": True}
_LIST = {"callback": _list}


def arguments(*names: str) -> Options:
    return [click.Argument([name]) for name in names]


TASK: Options = [click.Argument(["task"], nargs=-1)]
CONFIG = _section("Options", ("--config", PATH, "FILE", "A TOML file of settings. Flags override it."))
JSON: Options = [click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")]
OUT = _section("Options", ("--out", PATH, "DIR", "The folder for the results. Default: under runs/."))
DATA = _section(
    "Data",
    ("--data", {"multiple": True}, "[TASK=]PATH", "A task's folder or question file. Default: download it."),
    ("--revision", str, "REV", "The Hugging Face revision to download."),
)
PROMPTS = _section(
    "Data",
    (
        "--task-option task_options",
        _pairs(_json_or_text),
        "NAME=VALUE",
        "A setting of the task, such as subtitles=false.",
    ),
    ("--template templates", _pairs(Path), "NAME=FILE", "Replace a prompt with a file's text."),
)
LIMIT = _section(
    "Sample and budget",
    ("--sample", int, "N", "Ask a stratified random sample of N questions."),
    ("--budget", float, "USD", "A hard cap on what model and judge cost together."),
    ("--reuse", {"multiple": True}, "FOLDER", "Copy matching replies from earlier runs, for free."),
    ("--batch", _SWITCH, None, "Use the provider's batch API, at half price."),
    ("--abandon-batches", _SWITCH, None, "Give up on earlier batches that cannot be reached."),
    ("--batch-poll", float, "SECONDS", "The longest wait between polls of a batch. Default: 30."),
)
SUBSET = _section(
    "Sample and budget",
    ("--seed", int, "S", "The seed of the sample and the ablations. Default: 0."),
    ("--precision", float, "POINTS", "Stop once the full benchmark's score is known to ±POINTS (95% CI)."),
    ("--reference", {"multiple": True}, "FOLDER", "Other models' runs, which narrow a sample's 95% CI."),
    ("--by-video", _SWITCH, None, "Sample about five questions per video, to save through prompt caching."),
    ("--stratify", _LIST, "COLUMNS", "Stratify by these columns, not the benchmark's own."),
    ("--where", _pairs(commas), "COLUMN=A,B", "Only questions with one of these values."),
    ("--ids", _LIST, "A,B", "Only these questions."),
)
VIEWING = _section(
    "What the model sees (default: the benchmark's protocol)",
    ("--input", click.Choice(["frames", "video"]), "frames|video", "Send frames, or the clip itself."),
    ("--frames", int, "N", "This many evenly spaced frames of each video."),
    ("--fps", float, "RATE", "Frames per second, up to the frame count."),
    ("--max-side", int, "PIXELS", "Shrink frames to this longer side."),
    ("--quality", int, "1-100", "JPEG quality."),
    ("--audio/--no-audio", _SWITCH, None, "Keep or drop the sound of video input."),
    ("--every-frame", _SWITCH, None, "Send a clip at its full frame rate, even if the host samples less."),
    ("--share-frames", _SWITCH, None, "Split the frame count among a question's videos."),
    ("--thin-frames", _SWITCH, None, "Send fewer frames where the provider's limits demand it."),
    (
        "--ablation",
        click.Choice(["no-video", "random-frame", "shuffled-frames"]),
        "KIND",
        "One of no-video, random-frame and shuffled-frames.",
    ),
    (
        "--timestamps/--no-timestamps",
        _SWITCH,
        None,
        "Give each frame's time. Default: for temporal grounding.",
    ),
    (
        "--rotate-options",
        _SWITCH,
        None,
        "Circular evaluation: right only if right in every rotation of the options.",
    ),
    ("--trials", int, "K", "Ask each question K times."),
)
CACHE_DIR = _section(
    "Decoding", ("--cache-dir", PATH, "DIR", "The frame cache. Default: the user's cache folder.")
)
DECODING = CACHE_DIR + _section(
    "Decoding",
    ("--cache-gb", float, "GB", "The cache's size. Default: 20."),
    ("--workers", int, "N", "Videos decoded at once. Default: one for each core."),
    ("--ray", str, "ADDRESS", "Decode on this Ray cluster."),
)
_PARTY: list[tuple[str, Any, str | None, str]] = [
    ("--base-url", str, "URL", "The API's address, if not the provider's usual one."),
    ("--api-key-env", str, "VARIABLE", "The environment variable with the API key, if not the usual one."),
    ("--token-command", str, "COMMAND", "A command that prints an access token, used instead of a key."),
    ("--rpm", float, "N", "Your quota of requests per minute. Default: learnt as it runs."),
    ("--tpm", float, "N", "Your quota of input tokens per minute."),
    ("--output-tpm", float, "N", "Your quota of output tokens per minute."),
    ("--rpd", int, "N", "Your quota of requests per day."),
    ("--concurrency", int, "N", "The most requests at once."),
    ("--wait-for-reset", _SWITCH, None, "If the daily quota runs out, wait instead of stopping."),
    (
        "--price",
        str,
        "IN,OUT",
        "Dollars per million tokens, such as 1.25,10. Add ,CACHED,CACHE_WRITE if those differ.",
    ),
    ("--max-output-tokens", int, "N", "The cap on a reply's length, reasoning included. Default: 8192."),
    ("--temperature", float, "T", "Default: the provider's."),
    ("--top-p", float, "P", "Default: the provider's."),
    ("--reasoning-effort", str, "LEVEL", "Such as low or high. Default: the provider's."),
    ("--system", str, "TEXT", "A system prompt."),
    ("--extra-body", {"callback": _json_object}, "JSON", "Merged into each request's body."),
    ("--header headers", _pairs(str), "NAME=VALUE", "An extra HTTP header."),
    ("--provider-option provider_options", _pairs(_json_or_text), "NAME=VALUE", "A setting of the provider."),
    ("--max-images", int, "N", "The provider's limit on images in a request."),
    ("--max-request-mb", float, "MB", "The provider's limit on a request's size."),
    (
        "--prompt-cache/--no-prompt-cache",
        _SWITCH,
        None,
        "Ask the provider to cache repeated frames. Default: on.",
    ),
    ("--stream/--no-stream", _SWITCH, None, "Stream replies. Default: only where the host needs it."),
    ("--timeout", float, "SECONDS", "The longest wait for a reply, or within a stream. Default: 600."),
    ("--max-attempts", int, "N", "The most tries of one request. Default: 6."),
    ("--patience", float, "SECONDS", "How long an endpoint may be down before the run stops. Default: 600."),
    ("--checkpoint", str, "NAME", "Tells apart checkpoints served under the same model name."),
    ("--label", str, "TEXT", "Its name in tables."),
]
MODEL = _section(
    "Model",
    ("--model", {"multiple": True}, "PROVIDER/NAME", "The model. Repeat it to run several together."),
    *_PARTY,
)
_GRADING = _section(
    "Grading",
    (
        "--judge",
        str,
        "PROVIDER/NAME",
        "The model that grades replies. Set it up with the model's flags, prefixed: "
        "--judge-base-url, --judge-rpm and so on.",
    ),
    (
        "--extraction",
        click.Choice(["auto", "rules", "judge"]),
        None,
        "What extracts the answer from a reply: text-matching rules or the judge. "
        "Default: auto, which tries the rules first.",
    ),
    (
        "--pass-mark",
        str,
        "MARK",
        "The judge's score that counts as right, such as '>3' (default) or '>=3'. "
        "'mean' averages the scores instead.",
    ),
)


def _judge_flags(*, hidden: bool) -> Options:
    flags = ((flag.replace("--", "--judge-").replace(" ", " judge_"), *rest) for flag, *rest in _PARTY)
    return _section("Judge", *flags, hidden=hidden)


JUDGE = _GRADING + _judge_flags(hidden=False)
RESUME = JSON + DATA + MODEL[1:] + _GRADING + _judge_flags(hidden=True) + LIMIT + SUBSET + DECODING
RUN = TASK + CONFIG + OUT + JSON + DATA + PROMPTS + MODEL + _GRADING + _judge_flags(hidden=True)
RUN += LIMIT + SUBSET + VIEWING + DECODING


def command(params: Options, name: str | None = None) -> Callable[[Callable[..., None]], click.Command]:
    return click.command(name, cls=Sectioned, params=list(params))


def settings(flags: dict[str, Any], *, defaults: dict[str, Any] | None = None) -> "Config":
    from asynceval.config.building import build_config

    options = given(flags)
    return build_config(options.pop("config", None), options, defaults)


def suite(flags: dict[str, Any]) -> list["Config"]:
    from asynceval.cli.output import notify
    from asynceval.config.building import build_suite

    options, notes = given(flags), list[str]()
    configs = build_suite(options.pop("config", None), options, notes=notes)
    for note in notes:
        notify(note)
    return configs


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Also reads keys from a `.env` file in the working folder; variables that are set win over it."""
    if (dotenv := Path(".env")).is_file():
        from io import StringIO

        from dotenv import load_dotenv

        from asynceval.tasks.text_files import read_text

        load_dotenv(stream=StringIO(read_text(dotenv)))
    return {name: value for name, value in flags.items() if value is not None and value != ()}
