"""Stop a generation at its first bad sentence, and show the user only what has been checked."""

from collections.abc import Iterator
from contextlib import closing

from groundling import Detector

CONTEXT = "The Velmor footbridge opened in 1974. It is 210 metres long and closes at dusk."


def generate() -> Iterator[str]:
    """Stands in for a model. With the OpenAI SDK: (chunk.choices[0].delta.content for chunk in stream)."""
    for word in "The bridge is 210 metres long. It opened in 1932. It closes at dusk.".split():  # noqa: SIM905
        yield word + " "


shown = 0
with closing(generate()) as chunks:  # closing the source is what stops the model
    for report in Detector().stream(chunks, context=CONTEXT):
        if not report.passed:
            print(f"\n[stopped: {report.spans[0].text!r} is {report.spans[0].kind}]")
            break
        print(report.answer[shown:], end="")
        shown = len(report.answer)
