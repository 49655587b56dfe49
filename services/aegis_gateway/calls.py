"""The calls of `AegisService`. They raise Aegis's own errors, which `guard` turns into statuses."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from pathlib import PurePath

from aegis.artifacts import artifacts_of, with_paths
from aegis.blobs import DIGEST
from aegis.errors import BadInput, Corrupted, MissingBlob, NotFound
from aegis.events import RunRequested
from aegis.generated import aegis_pb2 as pb
from aegis.generated.aegis_pb2_grpc import AegisServiceServicer
from aegis.history.audit import settled
from aegis.lessons import Query, Reviewer
from aegis.log import Entry, latest
from aegis.log.ids import END_ID, RUN
from aegis.report import Report
from aegis_gateway import messages
from aegis_gateway.desk import Desk

DEFAULT_PAGE = 100
MAX_PAGE = 1000
# Clients refuse a message of over 4 MiB, unless they are told otherwise.
CHUNK_BYTES = 2**20
MAX_PAGE_BYTES = 2 * 2**20
MAX_SEQUENCE = 2**63 - 1


class Calls(AegisServiceServicer):
    def __init__(self, desk: Desk, reviewer: Reviewer) -> None:
        self._desk, self._reviewer = desk, reviewer

    async def SubmitRun(self, request: pb.SubmitRunRequest, context: object) -> pb.SubmitRunResponse:
        run = await self._desk.submit(messages.submission_from(request), request.request_id)
        return pb.SubmitRunResponse(run_id=run)

    async def WatchRun(self, request: pb.WatchRunRequest, context: object) -> AsyncIterator[pb.WatchRunResponse]:
        seen: list[Entry] = []
        async with aclosing(self._desk.watch(request.run_id)) as entries:
            async for entry in entries:
                seen.append(entry)
                response = pb.WatchRunResponse()
                if entry.sequence > request.after_sequence:
                    messages.put_entry(entry, response)
                if entry.id == END_ID:
                    response.report_json = (await self._outcome(seen))[0].model_dump_json()
                if response.ByteSize():
                    yield response

    async def GetRun(self, request: pb.GetRunRequest, context: object) -> pb.GetRunResponse:
        await self._desk.require(request.run_id)
        # Read first, so that a run with a verdict never comes with the report of an unfinished one.
        rows = await self._desk.runs(prefix=request.run_id, limit=MAX_PAGE)
        run = next((messages.row_to(row) for row in rows if row.run == request.run_id), pb.Run(id=request.run_id))
        report, names = await self._outcome([entry async for entry in self._desk.log.replay(request.run_id)])
        return pb.GetRunResponse(run=run, report_json=report.model_dump_json(), artifacts=names)

    async def ListRuns(self, request: pb.ListRunsRequest, context: object) -> pb.ListRunsResponse:
        token, size = request.page_token or "0", min(request.page_size or DEFAULT_PAGE, MAX_PAGE)
        if not (token.isascii() and token.isdigit() and len(token) < len(str(MAX_SEQUENCE))):
            raise BadInput("The page_token is not one that ListRuns gave.")
        response, room = pb.ListRunsResponse(), MAX_PAGE_BYTES
        if request.id_prefix and not RUN.fullmatch(request.id_prefix):
            return response
        for row in await self._desk.runs(
            prefix=request.id_prefix, after=int(token), limit=size + 1, unfinished=request.unfinished_only
        ):
            if len(response.runs) == size or room < 0:
                response.next_page_token = str(response.runs[-1].sequence)
                break
            response.runs.append(messages.row_to(row))
            room -= response.runs[-1].ByteSize()
        return response

    async def CancelRun(self, request: pb.CancelRunRequest, context: object) -> pb.CancelRunResponse:
        return pb.CancelRunResponse(already_ended=not await self._desk.cancel(request.run_id))

    async def FetchArtifact(
        self, request: pb.FetchArtifactRequest, context: object
    ) -> AsyncIterator[pb.FetchArtifactResponse]:
        data = await (self._named(request.run_id, request.name) if request.name else self._blob(request.digest))
        for start in range(0, len(data), CHUNK_BYTES):
            yield pb.FetchArtifactResponse(chunk=data[start : start + CHUNK_BYTES])

    async def ReadEvents(self, request: pb.ReadEventsRequest, context: object) -> AsyncIterator[pb.ReadEventsResponse]:
        if request.run_id:
            await self._desk.require(request.run_id)
        after = min(request.after_sequence, MAX_SEQUENCE)
        async with aclosing(self._desk.log.replay(request.run_id or None, after)) as entries:
            async for entry in entries:
                messages.put_entry(entry, response := pb.ReadEventsResponse())
                yield response

    async def SearchLessons(self, request: pb.SearchLessonsRequest, context: object) -> pb.SearchLessonsResponse:
        query = Query.of(**{field.name: value for field, value in request.ListFields()})
        response, room = pb.SearchLessonsResponse(), MAX_PAGE_BYTES
        for lesson in await self._reviewer.search(query):
            if room < 0:
                break
            response.lessons.append(messages.lesson_to(lesson))
            room -= response.lessons[-1].ByteSize()
        return response

    async def PromoteLesson(self, request: pb.PromoteLessonRequest, context: object) -> pb.PromoteLessonResponse:
        return pb.PromoteLessonResponse(lesson=messages.lesson_to(await self._reviewer.promote(request.id)))

    async def RejectLesson(self, request: pb.RejectLessonRequest, context: object) -> pb.RejectLessonResponse:
        lesson = await self._reviewer.reject(request.id, request.reason)
        return pb.RejectLessonResponse(lesson=messages.lesson_to(lesson))

    async def _outcome(self, entries: Sequence[Entry]) -> tuple[Report, list[str]]:
        """A run with a damaged event has no verdict to give."""
        try:
            records = await settled(entries)
        except Corrupted as error:
            return Report(run=entries[0].run, target="", message=str(error), unchecked=(str(error),)), []
        target = request.path if (request := latest(records, RunRequested)) else ""
        names = list(await artifacts_of(records, self._desk.blobs))
        return with_paths(Report.of(target, records), names, PurePath()), names

    async def _named(self, run: str, name: str) -> bytes:
        await self._desk.require(run)
        files = await artifacts_of(
            await settled([entry async for entry in self._desk.log.replay(run)]), self._desk.blobs
        )
        if name not in files:
            raise NotFound(f"Run {run} has no artifact {name!r:.100}. It has: {', '.join(files) or 'none'}.")
        return files[name]

    async def _blob(self, digest: str) -> bytes:
        if not DIGEST.fullmatch(digest):
            raise BadInput("Give an artifact's name, or a SHA-256 digest in lower-case hex.")
        try:
            return await self._desk.blobs.get(digest)
        except MissingBlob:
            raise NotFound(f"The blob {digest} is missing.") from None
