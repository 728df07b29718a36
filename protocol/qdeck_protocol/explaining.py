"""An explanation as plain lines of text."""

import re

from qdeck_protocol.reasons import Explanation
from qdeck_protocol.text import printable


def explanation_lines(explanation: Explanation) -> list[str]:
    """Everything but the verdicts on nodes; safe to print."""
    lines = [explanation.summary, *(reason.text for reason in explanation.reasons)]
    lines += [explanation.outlook, *explanation.remarks]
    if explanation.error_lines:
        lines += ["Its last error lines:", *(f"    {line}" for line in explanation.error_lines)]
    for remedy in explanation.remedies:
        text = remedy.text.removesuffix(".")
        lines.append(f"{text}:  {remedy.command}" if remedy.command else remedy.text)
    return [printable(line) for line in lines if line]


def as_comment(explanation: Explanation) -> str:
    """The summary and first reason. Where one ends as the other begins, that is said once."""
    text = " ".join([explanation.summary, *(reason.text for reason in explanation.reasons[:1])])
    return re.sub(r" (was cancelled(?: by \S+)?)\. It \1", r" \1", text, count=1)
