"""An explanation as plain lines of text."""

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
