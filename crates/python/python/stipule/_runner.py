"""Runs the functions that a job asks for, from a plain thread or from an event loop."""

import asyncio
import contextvars
import inspect
import logging
import threading
import weakref
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from stipule._errors import FailedPrecondition, ToolError
from stipule._native import Errand, GateError, Job
from stipule._tool import Tool

LOG = logging.getLogger("stipule")


def report_value(errand: Errand, value: object) -> None:
    try:
        errand.succeed(value)
    except GateError:
        raise
    except Exception as error:
        if not errand.is_write:
            report_error(errand, error)
            return
        LOG.error("the result of %s is not JSON", errand.tool, exc_info=error)
        errand.succeed("It succeeded, but its result cannot be shown.")


def report_error(errand: Errand, error: BaseException) -> None:
    if isinstance(error, ToolError):
        with suppress(TypeError, AttributeError):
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
        self.tools = tools
        # An event loop holds its tasks only weakly.
        self.running: set[asyncio.Future[None]] = set()
        # The writes that `begin` has handed out, each with the thread that has it.
        self.lent: weakref.WeakKeyDictionary[Errand, int] = weakref.WeakKeyDictionary()

    @cached_property
    def own_loop(self) -> asyncio.AbstractEventLoop:
        """For async functions that are called from sync code. Clients that they share need it to last."""
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="stipule-tools", daemon=True).start()
        weakref.finalize(self, loop.call_soon_threadsafe, loop.stop).atexit = False
        return loop

    def drive(self, job: Job) -> Any:  # noqa: ANN401
        """Takes a job to its end on this thread."""
        try:
            while type(step := job.next()) is Errand:
                if self._is_async(step):
                    self.own_loop.call_soon_threadsafe(self._start, step)
                elif step.timeout is None:
                    self._run(step)
                else:
                    # Only on another thread can it be given up on.
                    context = contextvars.copy_context()
                    threading.Thread(target=context.run, args=(self._run, step), daemon=True).start()
        except BaseException:
            job.cancel()
            raise
        return step

    async def adrive(self, job: Job) -> Any:  # noqa: ANN401
        """Takes a job to its end on the running loop. If that is cancelled, a write goes on."""
        reads = []
        try:
            while type(step := await next_step(job)) is Errand:
                if not self._is_async(step):
                    context = contextvars.copy_context()
                    asyncio.get_running_loop().run_in_executor(None, context.run, self._run, step)
                elif step.is_write:
                    self._start(step)
                else:
                    reads.append(self._start(step))
        finally:
            for read in reads:
                read.cancel()
        return step

    def running_here(self) -> list["asyncio.Future[None]"]:
        """The async functions that cannot end while this thread waits."""
        with suppress(RuntimeError):
            loop = asyncio.get_running_loop()
            return [running for running in self.running.copy() if running.get_loop() is loop]
        return []

    def abandon_lent(self) -> None:
        """A permit that this thread holds cannot be finished while it waits."""
        for errand, thread in list(self.lent.items()):
            if thread == threading.get_ident():
                with suppress(GateError):
                    errand.crash("its permit was never finished")

    def _is_async(self, errand: Errand) -> bool:
        return errand.tool in self.tools and self.tools[errand.tool].is_async

    def _call(self, errand: Errand) -> object:
        if not (tool := self.tools.get(errand.tool)):
            raise FailedPrecondition("The tool has a definition, but no server or function.")
        return tool.run(errand.arguments)

    def _run(self, errand: Errand) -> None:
        try:
            value = self._call(errand)
            # A plain function may be a wrapper around an async one.
            if inspect.isawaitable(value):
                value = asyncio.run_coroutine_threadsafe(_awaited(value), self.own_loop).result()
        except BaseException as error:
            report_error(errand, error)
            if not isinstance(error, Exception):
                raise
        else:
            report_value(errand, value)

    def _start(self, errand: Errand) -> "asyncio.Future[None]":
        running = asyncio.ensure_future(self._arun(errand))
        self.running.add(running)
        running.add_done_callback(self.running.discard)
        return running

    async def _arun(self, errand: Errand) -> None:
        try:
            value = await _awaited(self._call(errand))
        except BaseException as error:
            report_error(errand, error)
            if not isinstance(error, Exception):
                raise
        else:
            report_value(errand, value)


async def _awaited(value: object) -> object:
    return await value if isinstance(value, Awaitable) else value
