"""What a comparison finds, and its Markdown table."""

from dataclasses import dataclass

PRICE_ALONE = "respool, price alone"


@dataclass
class Result:
    """A contender's fastest variant on one model."""

    name: str
    formulation: str
    batch: int
    # A scenario.
    nanoseconds: float
    ours: bool = False


# By model.
Results = dict[str, list[Result]]


def table(results: Results) -> str:
    """Each time, and its ratios to respool's fastest gradient and to the price-only replay."""
    lines = [
        "| Model | Contender | ns a scenario | × respool | × price alone | Batch | Formulation |",
        "|---|---|--:|--:|--:|--:|---|",
    ]
    for model, rows in results.items():
        respool = min(row.nanoseconds for row in rows if row.ours and row.name != PRICE_ALONE)
        price = next(row.nanoseconds for row in rows if row.name == PRICE_ALONE)
        lines += [
            f"| {model} | {row.name} | {row.nanoseconds:,.0f} | {row.nanoseconds / respool:.2f} "
            f"| {row.nanoseconds / price:.2f} | {row.batch:,} | {row.formulation} |"
            for row in rows
        ]
    return "\n".join(lines)
