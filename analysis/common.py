"""Output of figures and tables for the docs."""

from pathlib import Path

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def save_figure(figure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
    print(f"wrote {path}")


def print_table(table):
    """Print a DataFrame as Markdown."""
    rows = [
        list(table.columns),
        ["---"] * len(table.columns),
        *(map(_format_cell, row) for row in table.itertuples(index=False)),
    ]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows), end="\n\n", flush=True)


def _format_cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
