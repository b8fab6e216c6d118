"""The routes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, Body, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from groundling import __version__
from groundling.detector import Detector
from groundling.errors import GroundlingError, InputError
from groundling.files.html import page
from groundling.records import Report
from groundling.server import schemas
from groundling.server.gate import Gate, Json, Limits, Metrics, refusal

MAX_BATCH = 1000
_LONG_CASE = 20_000  # characters


def create_app(detector: Detector, api_key: str | None = None, limits: Limits | None = None) -> FastAPI:
    # FastAPI's own documentation pages load scripts from another host.
    app = FastAPI(title="groundling", version=__version__, docs_url=None, redoc_url=None)
    # Long cases get a lane of their own, so as not to hold up the rest.
    metrics, (usual_lane, long_lane) = Metrics(), (ThreadPoolExecutor(detector.concurrency) for _ in range(2))
    app.add_middleware(Gate, api_key=api_key, limits=limits or Limits(), metrics=metrics)
    playground = "".join(page("playground", "Which words were made up?"))
    api = APIRouter(
        prefix="/v1",
        responses={status: {"model": schemas.ErrorBody} for status in (401, 413, 422, 503)},
        dependencies=[Security(HTTPBearer(auto_error=False))] if api_key else [],  # for OpenAPI; the gate checks it
    )

    async def run(method: Any, *arguments: Any) -> Report:
        lane = long_lane if len(str(arguments)) > _LONG_CASE else usual_lane
        report: Report = await asyncio.get_running_loop().run_in_executor(lane, method, *arguments)
        metrics.checks.labels(report.verdict).inc()
        return report

    @api.post("/check", response_model=schemas.ReportBody)
    async def check(case: schemas.CaseBody) -> Json:
        """Check one answer against its context."""
        report = await run(detector.check, case.answer, case.context, case.question)
        return Json({"id": case.id, **report.to_dict()})

    @api.post("/check/batch", response_model=list[schemas.ReportBody])
    async def check_batch(cases: Annotated[list[Any], Body(max_length=MAX_BATCH)]) -> Json:
        """Check a list of cases like those of `/v1/check`. One that cannot be checked gives an `error` result."""
        turns = asyncio.Semaphore(detector.concurrency)  # so that other requests get in between

        async def one(case: Any) -> dict[str, Any]:
            async with turns:
                report = await run(detector.check_case, case)
            return {"id": case.get("id") if isinstance(case, dict) else None, **report.to_dict()}

        return Json(await asyncio.gather(*map(one, cases)))

    @api.post("/judge", response_model=schemas.JudgementBody)
    async def judge(case: schemas.JudgeBody) -> Json:
        """Judge one answer from its question alone. The server needs a chat model for this."""
        report = await run(detector.judge, case.answer, case.model_dump()["question"])
        return Json({"id": case.id, **report.to_dict()})

    @api.post("/lettucedetect/spans", response_model=schemas.LettuceSpans)
    async def lettucedetect_spans(case: schemas.LettuceBody) -> Json:
        """For LettuceDetect's client."""
        report = await run(detector.check, case.answer, case.contexts, case.question)
        spans = [{"start": s.start, "end": s.end, "text": s.text, "hallucination_score": s.risk} for s in report.spans]
        return Json({"predictions": spans})

    @api.post("/lettucedetect/token", response_model=schemas.LettuceTokens)
    async def lettucedetect_token(case: schemas.LettuceBody) -> Json:
        """For LettuceDetect's client. A token here is a word or sign, with the space before it."""
        report = await run(detector.check, case.answer, case.contexts, case.question)
        starts = [0, *(end for _, end, _ in report.word_risks)]
        words = zip(starts, report.word_risks, strict=False)
        return Json({"predictions": [{"token": case.answer[a:b], "hallucination_score": p} for a, (_, b, p) in words]})

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": detector.model, "version": __version__}

    @app.get("/metrics", include_in_schema=False)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def index() -> HTMLResponse:
        return HTMLResponse(playground)

    app.include_router(api)
    for kind in (GroundlingError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(_: Request, error: Exception) -> Json:
    """Every failure has one shape, and none repeats the user's text."""
    if isinstance(error, GroundlingError):
        return refusal(422 if isinstance(error, InputError) else 503, str(error), error.code)
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, each['loc'][:2]))}: {each['msg']}" for each in error.errors()[:5])
        return refusal(422, f"{'; '.join(problems)}. The body must be JSON, sent as application/json.")
    assert isinstance(error, HTTPException)
    response = refusal(422 if error.status_code == 400 else error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response
