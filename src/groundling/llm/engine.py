"""A chat model as an engine: the reasoner when there is a context, and the judge when there is none."""

from groundling.engine import NO_CLAIM, Engine, Finding
from groundling.llm.chat import Chat, Method
from groundling.llm.judge import Judge
from groundling.llm.reasoner import Reasoner
from groundling.text.context import Context


class ChatEngine(Engine):
    def __init__(self, chat: Chat, method: Method) -> None:
        self._reasoner, self._judge = Reasoner(chat, method), Judge(chat, method)

    def check(
        self, answer: str, context: Context, question: str, threshold: float, *, since: int | None = None
    ) -> Finding:
        return self._reasoner.read(answer, context, question, threshold, since or 0) if answer.strip() else NO_CLAIM

    def judge(self, answer: str, question: str, threshold: float) -> Finding:
        return self._judge.read(answer, question, threshold) if answer.strip() else NO_CLAIM
