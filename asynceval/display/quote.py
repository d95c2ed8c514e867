"""A quote, as `asynceval plan` prints it."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from asynceval.core.text import counted, dollars, duration
from asynceval.quotes.quote import OUTPUT_TOKENS, Dollars, PartyQuote, Quote, RunQuote
from asynceval.report.terminal.parts import facts, heading, remarks, table, text, view

_UNREADABLE_NAMED = 5


def quote_view(quote: Quote) -> RenderableType:
    size = f"{quote['questions']:,} of {counted(quote['population'], 'question')}"
    return view(
        heading("A quote" if "benchmarks" in quote else f"{quote['title']}: a quote", size, simulated=False),
        *(_suite_view(quote["benchmarks"]) if "benchmarks" in quote else map(_run_view, quote["runs"])),
        facts(_summary(quote), style="bold"),
        remarks(_notes(quote)),
    )


def _suite_view(benchmarks: list[Quote]) -> Iterator[RenderableType | None]:
    rows, parties, warnings, deviations = [], dict[str, list[PartyQuote]](), [], []
    for part in benchmarks:
        covered = part["questions"] if part["affordable"] is None else part["affordable"]
        margin = "" if part["margin_new_videos"] is None else f"±{part['margin_new_videos']:.1f}"
        rows.append([part["title"], f"{part['questions']:,}", f"{covered:,}", margin, _cost([part["usd"]])])
        for run in part["runs"]:
            for party in run["parties"]:
                parties.setdefault(
                    f"{party['name']} (judge)" if party["role"] == "judge" else party["name"], []
                ).append(party)
            deviations += [f"{part['title']}: {deviation}" for deviation in run["deviations"]]
            warnings += [f"{part['title']}: {warning}" for warning in _warnings(run)]
    yield table(["Benchmark", "Questions", "In budget", "95% CI", "Expected cost"], rows)
    rows = []
    for name, own in parties.items():
        seconds = [party["seconds"] for party in own if party["requests"]]
        time = "unknown" if None in seconds else duration(sum(filter(None, seconds)))
        rows.append(
            [
                name,
                f"{sum(party['requests'] for party in own):,}",
                time,
                _cost([party["usd"] for party in own]),
            ]
        )
    yield table(["Model", "Requests", "Time", "Expected cost"], rows)
    yield remarks([], list(dict.fromkeys(warnings)), list(dict.fromkeys(deviations)))


def _cost(parts: list[Dollars | None]) -> str:
    return "unknown" if None in parts else dollars(sum(part["expected"] for part in parts if part))


def _warnings(run: RunQuote) -> list[str]:
    reasons = list(dict.fromkeys(run["unreadable"].values()))[:_UNREADABLE_NAMED]
    failing = counted(len(run["unreadable"]), "question")
    unreadable = [*reasons, f"{failing} will fail for want of video, at no cost."] if reasons else []
    return run["warnings"] + unreadable


def _run_view(run: RunQuote) -> RenderableType:
    parties = run["parties"]
    rows = [
        ["Requests", *(f"{party['requests']:,}" for party in parties)],
        ["Input tokens", *(f"{party['input_tokens']:,}" for party in parties)],
        ["of which cached", *(f"{party['cached_tokens']:,}" for party in parties)],
        ["Output tokens", *(f"{party['output_tokens']:,}" for party in parties)],
        ["Expected cost", *(dollars(p["usd"]["expected"]) if p["usd"] else "unknown" for p in parties)],
        ["without caching", *(dollars(p["usd"]["expected_uncached"]) if p["usd"] else "" for p in parties)],
        ["Worst case", *(dollars(p["usd"]["worst_cached"]) if p["usd"] else "unknown" for p in parties)],
        ["without caching", *(dollars(p["usd"]["worst"]) if p["usd"] else "" for p in parties)],
        ["Time", *map(_time, parties)],
    ]
    lines = [text(run["label"], "bold"), text(run["path"], "dim")]
    if run["answered"] or run["spent_usd"]:
        lines.append(text(f"{run['answered']:,} answered for {dollars(run['spent_usd'])}; this is the rest."))
    figures = table(["", *(party["role"].capitalize() for party in parties)], rows)
    return view(Group(*lines), figures, remarks([], _warnings(run), run["deviations"]))


def _time(party: PartyQuote) -> str:
    if party["seconds"] is None or party["bound_by"] is None:
        return "unknown"
    return f"{duration(party['seconds'])}, bound by {party['bound_by'].replace('_', '-')}"


def _summary(quote: Quote) -> Iterator[tuple[str, str]]:
    if usd := quote["usd"]:
        yield "Total", f"{dollars(usd['expected'])} expected, {dollars(usd['worst'])} at worst"
    if quote["budget"] is not None:
        yield (
            "Budget",
            f"{dollars(quote['budget'])} buys about {counted(quote['affordable'] or 0, 'question')}",
        )
    if quote["batch_rounds"] is not None:
        yield "Batches", f"{counted(quote['batch_rounds'], 'round')} for the model, of up to 24 h each"
    if quote["detectable_difference"] is not None:
        margins = f"±{quote['margin_new_videos']:.1f} points for new videos"
        if quote["margin_full_benchmark"]:
            margins += f", ±{quote['margin_full_benchmark']:.1f} for the full benchmark"
        yield "Interval", margins
        yield "Detects", f"a difference of {quote['detectable_difference']:.1f} points between two models"


def _notes(quote: Quote) -> Iterator[str]:
    parties = [party for run in quote["runs"] for party in run["parties"] if party["requests"]]
    yield from quote["notes"]
    if quote["budget"] is not None and quote["largest_unit_usd"] > quote["budget"] / 5:
        yield (
            f"A budget reserves the worst case first, up to {dollars(quote['largest_unit_usd'])} for one "
            "question, so about that much stays unspent. To shrink it, lower --max-output-tokens "
            "or, if the model's image cost is not known, give --provider-option tokens_per_image=N."
        )
    if any(not party["from_usage"] for party in parties):
        yield (
            f"Output is guessed at {OUTPUT_TOKENS['model']} tokens a reply and {OUTPUT_TOKENS['judge']} a "
            "verdict, and reasoning models use more. --probe measures it with one question."
        )
    for role, name in dict.fromkeys((party["role"], party["name"]) for party in parties if not party["usd"]):
        yield f"No price is known for {name}. Give --{'judge-' if role == 'judge' else ''}price IN,OUT."
    if quote["batch_rounds"] is None and any(party["seconds"] is None for party in parties):
        yield "Give a quota (--rpm, --tpm, and their --judge- twins) to see the time."
