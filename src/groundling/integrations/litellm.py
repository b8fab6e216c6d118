"""A guardrail for the LiteLLM proxy."""

import asyncio
from typing import Any

from litellm.exceptions import GuardrailRaisedException
from litellm.integrations.custom_guardrail import CustomGuardrail

from groundling.detector import Detector
from groundling.integrations.guard import Guard, OnError


class GroundlingGuardrail(CustomGuardrail):
    """Refuses a reply that the request's system, user and tool messages do not support."""

    def __init__(
        self,
        groundling_model: str = "fast",
        groundling_threshold: float | None = None,
        groundling_on_error: OnError = "block",
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        detector = Detector(groundling_model, threshold=groundling_threshold)
        detector.load()
        self._guard = Guard(detector, groundling_on_error)
        # By default LiteLLM checks half-written text, and only after the client has had it.
        self.streaming_end_of_stream_only = self.streaming_buffer_until_moderated = True

    async def apply_guardrail(self, inputs: Any, request_data: Any, input_type: str, logging_obj: Any = None) -> Any:
        for text in inputs.get("texts") or () if input_type == "response" else ():
            report = await asyncio.to_thread(self._guard.check, text, request_data.get("messages") or [])
            if self._guard.blocks(report):
                # The client sees this, so it must hold neither the reply nor the context.
                reason = report.error.message if report.error else f"The reply is not supported (risk {report.risk})."
                raise GuardrailRaisedException(self.guardrail_name, reason, blocked_content=not report.error)
        return inputs
