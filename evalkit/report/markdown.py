"""Results as Markdown."""

from evalkit.analysis.results import Results
from evalkit.report.summary import summarize
from evalkit.report.table import Cell, ResultTable
from evalkit.report.wording import grouped
from evalkit.text import markdown


def to_markdown(results: Results) -> str:
    summary = summarize(results)
    blocks = [markdown(sentence) for sentence in summary.verdict]
    for table in summary.tables:
        blocks += [
            table.title and f"**{markdown(table.title)}**",
            _markdown_table(table),
            markdown(full_caption(table)),
        ]
    for title, entries in summary.listings:
        blocks += [f"**{title}**", "\n".join(f"- {markdown(f'{label}: {text}')}" for label, text in entries)]
    blocks += [f"Note: {markdown(note)}" for note in summary.notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(table: ResultTable) -> str:
    def cell(cell: Cell) -> str:
        value = f"**{cell.value}**" if cell.tone else cell.value
        return " ".join(filter(None, [value, cell.spread, cell.bracketed, markdown(cell.p_value)]))

    labels = [table.section_heading, *table.label_headings]
    rows = [[*map(markdown, labels), *(markdown(f"{c.group} {c.heading}".strip()) for c in table.columns)]]
    for section, lines in table.sections.items():
        for number, line in enumerate(lines):
            names = ["" if number else section, *line.labels]
            rows.append([*map(markdown, names), *(cell(line.cell(column)) for column in table.columns)])
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width if n < len(labels) else "-" * (width - 1) + ":" for n, width in enumerate(widths)])
    pads = [str.ljust] * len(labels) + [str.rjust] * len(table.columns)
    padded = ([pad(text, width) for pad, text, width in zip(pads, row, widths, strict=True)] for row in rows)
    return "\n".join(f"| {' | '.join(row[0 if table.section_heading else 1 :])} |" for row in padded)


def full_caption(table: ResultTable) -> str:
    """With the sections' remarks, for which these tables have no room."""
    alike = grouped(table.remarks, table.remarks.__getitem__)
    remarks = [f"{'; '.join(sections)}: {remark}." for remark, sections in alike.items()]
    return " ".join(filter(None, [table.caption, table.bold_note, *remarks]))
