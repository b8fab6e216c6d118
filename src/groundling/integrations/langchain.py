"""Middleware for LangChain agents."""

import asyncio
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage

from groundling.detector import Detector
from groundling.integrations.guard import Guard, OnError


class GroundlingMiddleware(AgentMiddleware):
    """Replaces a final answer that the system prompt, the user's messages and the tool results do not support."""

    def __init__(
        self,
        detector: Detector | None = None,
        *,
        replacement: str = "I could not find an answer to that in my sources.",
        on_error: OnError = "block",
    ) -> None:
        super().__init__()
        self._guard = Guard(detector or Detector(), on_error)
        self._replacement = replacement

    # `after_model` would be simpler, but the state that it sees lacks the system prompt.
    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return self._guarded(request, handler(request))

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return await asyncio.to_thread(self._guarded, request, await handler(request))

    def _guarded(self, request: Any, response: Any) -> Any:
        reply = response.result[-1]
        if not isinstance(reply, AIMessage) or reply.tool_calls:
            return response
        earlier = filter(None, [request.system_message, *request.messages])
        report = self._guard.check(reply.text, [{"role": each.type, "content": each.content} for each in earlier])
        if self._guard.blocks(report):
            reply = AIMessage(self._replacement, id=reply.id, usage_metadata=reply.usage_metadata)
            response.structured_response = None
        reply.response_metadata["groundling"] = report.to_dict()
        response.result[-1] = reply
        return response
