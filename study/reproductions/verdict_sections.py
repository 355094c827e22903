"""Report sections shared by both reproductions: the verdicts and their evidence."""

from collections import Counter
from collections.abc import Sequence

from quickstudy.study.reporting.html.document import (
    Block,
    Heading,
    Paragraph,
    Section,
    Statistic,
    StatisticRow,
    Table,
)
from quickstudy.study.reproductions.verdicts import VERDICT_RULE, VERDICTS, ClaimVerdict

OUTCOME_LABELS = {True: "✓ passes", False: "✗ fails", None: "? undecided"}


def count_verdicts(claims: Sequence[ClaimVerdict]) -> dict[str, int]:
    counts = Counter(claim.verdict for claim in claims)
    return {verdict: counts[verdict] for verdict in VERDICTS}


def build_overview_section(credit: str, size: str, claims: Sequence[ClaimVerdict]) -> Section:
    statistics = [
        Statistic(verdict, str(count), ", ".join(c.id for c in claims if c.verdict == verdict))
        for verdict, count in count_verdicts(claims).items()
    ]
    rows = [
        [claim.id, claim.text, claim.verdict, _format_criteria_counts(claim)] for claim in claims
    ]
    caption = "Criteria that pass (✓), fail (✗) or are undecided (?); see Evidence below."
    table = Table(["", "Claim", "Verdict", "Criteria"], rows, caption)
    return Section(
        "Verdicts", [Paragraph(credit, lead=True), Paragraph(size), StatisticRow(statistics), table]
    )


def _format_criteria_counts(claim: ClaimVerdict) -> str:
    counts = Counter(criterion.passes for criterion in claim.criteria)
    marks = (f"{counts[key]}\xa0{text[0]}" for key, text in OUTCOME_LABELS.items() if counts[key])
    return "\xa0\xa0".join(marks)


def build_evidence_section(claims: Sequence[ClaimVerdict]) -> Section:
    blocks: list[Block] = [Paragraph(f"The rules were fixed before any run. {VERDICT_RULE}")]
    for claim in claims:
        rows = [
            [
                criterion.description,
                criterion.source,
                criterion.measured,
                criterion.required_range,
                OUTCOME_LABELS[criterion.passes],
            ]
            for criterion in claim.criteria
        ]
        blocks += [
            Heading(f"{claim.id}: {claim.verdict}"),
            Paragraph(f"{claim.text}. Rule: {claim.rule}"),
            Table(["Criterion", "Source", "Measured (95% interval)", "Required", "Outcome"], rows),
        ]
    return Section("Evidence", blocks)
