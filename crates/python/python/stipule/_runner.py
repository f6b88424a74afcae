"""Runs the functions that a job asks for, from a plain thread or from an event loop."""

import asyncio
import contextvars
import inspect
import logging
import threading
from collections.abc import Awaitable, Mapping
from typing import Any

from stipule._errors import FailedPrecondition, ToolError
from stipule._native import Errand, Job
from stipule._tool import Tool

LOG = logging.getLogger("stipule")


def report_error(errand: Errand, error: BaseException) -> None:
    if isinstance(error, ToolError):
        errand.fail(error.status, str(error), error.field, error.retry_after)
        return
    # The message may quote an argument or a secret, so only the program's own log has it.
    errand.crash(f"it raised {type(error).__name__}")
    if isinstance(error, Exception):
        LOG.error("the tool %s failed", errand.tool, exc_info=error)


async def next_step(job: Job) -> Any:  # noqa: ANN401
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    try:
        while (step := job.poll(lambda: loop.call_soon_threadsafe(woken.set))) is None:
            await woken.wait()
            woken.clear()
    except asyncio.CancelledError:
        job.cancel()
        raise
    return step


class Runner:
    def __init__(self, tools: Mapping[str, Tool[..., Any]]) -> None:
        self._tools = tools
        # An event loop holds its tasks only weakly.
        self._running: set[asyncio.Future[None]] = set()

    def drive(self, job: Job) -> Any:  # noqa: ANN401
        """Takes a job to its end on this thread."""
        try:
            while type(step := job.next()) is Errand:
                tool = self._tools.get(step.tool)
                if step.timeout is None and not (tool and tool.is_async):
                    self._run(step)
                else:
                    # Only from another thread can it be given up on, or have an event loop to itself.
                    context = contextvars.copy_context()
                    threading.Thread(target=context.run, args=(self._run, step), daemon=True).start()
        except BaseException:
            job.cancel()
            raise
        return step

    async def adrive(self, job: Job) -> Any:  # noqa: ANN401
        """Takes a job to its end on the running loop. If that is cancelled, a write goes on."""
        cancellable = []
        try:
            while type(step := await next_step(job)) is Errand:
                running = asyncio.ensure_future(self._arun(step))
                self._running.add(running)
                running.add_done_callback(self._running.discard)
                if not step.must_finish:
                    cancellable.append(running)
        finally:
            for running in cancellable:
                running.cancel()
        return step

    def _call(self, errand: Errand) -> object:
        if not (tool := self._tools.get(errand.tool)):
            raise FailedPrecondition("The tool has a definition, but no server or function.")
        return tool.run(errand.arguments)

    def _run(self, errand: Errand) -> None:
        try:
            value = self._call(errand)
            errand.succeed(asyncio.run(_awaited(value)) if inspect.isawaitable(value) else value)
        except BaseException as error:
            report_error(errand, error)
            if not isinstance(error, Exception):
                raise

    async def _arun(self, errand: Errand) -> None:
        tool = self._tools.get(errand.tool)
        try:
            value = (
                self._call(errand) if tool and tool.is_async else await asyncio.to_thread(self._call, errand)
            )
            errand.succeed(await value if inspect.isawaitable(value) else value)
        except BaseException as error:
            report_error(errand, error)
            if not isinstance(error, Exception):
                raise


async def _awaited(value: Awaitable[object]) -> object:
    return await value
