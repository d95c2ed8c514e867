"""A quote, as `asynceval plan` prints it."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from asynceval.core.text import counted, dollars, duration
from asynceval.quotes.quote import OUTPUT_TOKENS, Dollars, PartyQuote, Quote, RunQuote
from asynceval.report.terminal.parts import facts, heading, remarks, table, text, view
from asynceval.scoring.planning import POWER

_UNREADABLE_NAMED = 5


def quote_view(quote: Quote) -> RenderableType:
    size = counted(quote["population"], "question")
    size = f"{quote['questions']:,} of {size}" if quote["questions"] < quote["population"] else size
    subject = counted(len(quote["benchmarks"]), "benchmark") if "benchmarks" in quote else quote["title"]
    return view(
        heading(f"Quote for {subject}", size, simulated=False),
        *(_suite_view(quote["benchmarks"]) if "benchmarks" in quote else map(_run_view, quote["runs"])),
        facts(_summary(quote), style="bold"),
        remarks(_notes(quote)),
    )


def _suite_view(benchmarks: list[Quote]) -> Iterator[RenderableType | None]:
    parties, warnings, deviations = dict[str, list[PartyQuote]](), [], []
    for part in benchmarks:
        for run in part["runs"]:
            for party in run["parties"]:
                parties.setdefault(
                    f"{party['name']} (judge)" if party["role"] == "judge" else party["name"], []
                ).append(party)
            deviations += [f"{part['title']}: {deviation}" for deviation in run["deviations"]]
            warnings += [f"{part['title']}: {warning}" for warning in _warnings(run)]
    covered = [part["questions"] if part["affordable"] is None else part["affordable"] for part in benchmarks]
    cut = covered != [part["questions"] for part in benchmarks]
    rows = [
        [
            part["title"],
            f"{part['questions']:,}",
            *[f"{count:,}"] * cut,
            "" if part["margin_new_videos"] is None else f"±{part['margin_new_videos']:.1f}",
            _cost([part["usd"]]),
        ]
        for part, count in zip(benchmarks, covered, strict=True)
    ]
    yield Group(
        table(["Benchmark", "Questions", *["Within budget"] * cut, "95% CI", "Expected cost"], rows),
        text("95% CI: the margin to expect around each score, in points.", "dim"),
    )
    times = {name: _total_time(own) for name, own in parties.items()}
    timed = set(times.values()) != {"unknown"}
    rows = [
        [
            name,
            f"{sum(party['requests'] for party in own):,}",
            *[times[name]] * timed,
            _cost([party["usd"] for party in own]),
        ]
        for name, own in sorted(parties.items(), key=lambda named: named[1][0]["role"] == "judge")
    ]
    yield table(["Model", "Requests", *["Time"] * timed, "Expected cost"], rows)
    yield remarks([], list(dict.fromkeys(warnings)), list(dict.fromkeys(deviations)))


def _total_time(parties: list[PartyQuote]) -> str:
    seconds = [party["seconds"] for party in parties if party["requests"]]
    return "unknown" if None in seconds else duration(sum(filter(None, seconds)))


def _cost(parts: list[Dollars | None]) -> str:
    return "unknown" if None in parts else dollars(sum(part["expected"] for part in parts if part))


def _warnings(run: RunQuote) -> list[str]:
    reasons = list(dict.fromkeys(run["unreadable"].values()))[:_UNREADABLE_NAMED]
    failing = counted(len(run["unreadable"]), "question")
    unreadable = (
        [*reasons, f"{failing} will fail, at no cost, because the video cannot be read."] if reasons else []
    )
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
    if not any(party["cached_tokens"] for party in parties):
        rows = [row for row in rows if row[0] not in ("of which cached", "without caching")]
    if all(party["seconds"] is None for party in parties):
        rows.pop()
    lines = [text(run["label"], "bold"), text(run["path"], "dim")]
    if run["answered"] or run["spent_usd"]:
        lines.append(text(f"{run['answered']:,} already answered for {dollars(run['spent_usd'])}. The rest:"))
    figures = table(["", *(party["role"].capitalize() for party in parties)], rows)
    return view(Group(*lines), figures, remarks([], _warnings(run), run["deviations"]))


def _time(party: PartyQuote) -> str:
    if party["seconds"] is None or party["bound_by"] is None:
        return "unknown"
    return f"{duration(party['seconds'])}, limited by --{party['bound_by'].replace('_', '-')}"


def _summary(quote: Quote) -> Iterator[tuple[str, str]]:
    if usd := quote["usd"]:
        yield (
            "Total",
            f"{dollars(usd['expected'])} expected, {dollars(usd['worst'])} at worst",
        )
    if quote["budget"] is not None:
        affordable, asked = quote["affordable"] or 0, counted(quote["questions"], "question")
        share = "all" if affordable == quote["questions"] else f"about {affordable:,} of the"
        yield (
            "Budget",
            f"{dollars(quote['budget'])} should cover {share} {asked}, and is a hard cap",
        )
    if quote["batch_rounds"] is not None:
        yield "Batches", f"{counted(quote['batch_rounds'], 'round')} for the model, of up to 24 h each"
    if (gap := quote["detectable_difference"]) is not None:
        margins = f"about ±{quote['margin_new_videos']:.1f} points for the score on new videos like these"
        if quote["margin_full_benchmark"]:
            margins += f"; ±{quote['margin_full_benchmark']:.1f} for the score on the full benchmark"
        yield "95% CI", margins
        yield (
            "Detects",
            f"a gap of {gap:.1f} points between two models, with {POWER:.0%} power",
        )


def _notes(quote: Quote) -> Iterator[str]:
    parties = [party for run in quote["runs"] for party in run["parties"] if party["requests"]]
    yield from quote["notes"]
    if quote["usd"]:
        yield "The worst case assumes the largest input, and every reply as long as --max-output-tokens."
    if quote["budget"] is not None and quote["largest_unit_usd"] > quote["budget"] / 5:
        yield (
            f"A question is asked only if the budget covers its worst case, which is up to "
            f"{dollars(quote['largest_unit_usd'])}, so about that much stays unspent. "
            "To shrink it, lower --max-output-tokens "
            "or, if the model's image cost is not known, give --provider-option tokens_per_image=N."
        )
    if any(not party["from_usage"] for party in parties):
        yield (
            f"Replies are guessed at {OUTPUT_TOKENS['model']} tokens ({OUTPUT_TOKENS['judge']} for a "
            "judge's), and reasoning models use more. --probe measures it with one paid question."
        )
    for role, name in dict.fromkeys((party["role"], party["name"]) for party in parties if not party["usd"]):
        flag = "--judge-price" if role == "judge" else "--price"
        yield f"No price is known for {name}. Give {flag} IN,OUT, in dollars per million tokens."
    untimed = dict.fromkeys(party["role"] for party in parties if party["seconds"] is None)
    if quote["batch_rounds"] is None and untimed:
        flags = ("--judge-rpm or --judge-tpm" if role == "judge" else "--rpm or --tpm" for role in untimed)
        yield f"The time depends on your quota. To see it, give {', and '.join(flags)}."
