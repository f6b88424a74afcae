"""A model endpoint that speaks all four providers' APIs, and says what a script tells it to."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from processes import Json

IDS = count(1)
# Its bytes differ between the two alphabets of base64.
SIGNATURE = "+/+/c2ln"


@dataclass(frozen=True)
class Say:
    """One turn of the model's. Each costs 100 tokens of input, 40 of them cached, and 10 of output."""

    text: str = ""
    calls: Sequence[tuple[str, Json | str]] = ()
    """Arguments given as a string are sent as they are, in Chat Completions."""
    thinking: str = ""
    stop: str = ""
    """Why it stopped, if not for the usual reason. For Chat Completions and Messages."""


@dataclass(frozen=True)
class Fail:
    status: int
    retry_after: int | str | None = None
    body: Json = field(default_factory=lambda: {"error": {"message": "scripted"}})


Script = Callable[[Json], Say | Fail]


def calling(tool: str, /, **arguments: object) -> Say:
    return Say(calls=[(tool, arguments)])


def in_order(*turns: Say) -> Script:
    remaining = iter(turns)
    return lambda _: next(remaining)


def _text(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def chat(say: Say) -> Json:
    calls = [
        {"id": f"c{next(IDS)}", "type": "function", "function": {"name": name, "arguments": _text(args)}}
        for name, args in say.calls
    ]
    message: Json = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
    message |= {"reasoning_content": say.thinking} if say.thinking else {}
    choice = {
        "index": 0,
        "finish_reason": say.stop or ("tool_calls" if calls else "stop"),
        "message": message,
    }
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 10,
        "total_tokens": 110,
        "prompt_tokens_details": {"cached_tokens": 40},
        "completion_tokens_details": {"reasoning_tokens": 4 if say.thinking else 0},
    }
    return {
        "id": "r",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def responses(say: Say) -> Json:
    output: list[Json] = [
        {"type": "function_call", "id": f"f{next(IDS)}", "call_id": f"c{next(IDS)}", "name": name}
        | {"arguments": json.dumps(args), "status": "completed"}
        for name, args in say.calls
    ]
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        output.append(
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        )
    return {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "output": output,
    }


def messages(say: Say) -> Json:
    content: list[Json] = [{"type": "thinking", "thinking": say.thinking, "signature": SIGNATURE}] * bool(
        say.thinking
    )
    content += [{"type": "text", "text": say.text}] * bool(say.text)
    content += [
        {"type": "tool_use", "id": f"c{next(IDS)}", "name": name, "input": args} for name, args in say.calls
    ]
    usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 10}
    stop = say.stop or ("tool_use" if say.calls else "end_turn")
    return {
        "id": "r",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stop,
        "usage": usage,
    }


def gemini(say: Say) -> Json:
    parts: list[Json] = [{"text": say.text}] * bool(say.text)
    parts += [
        {"functionCall": {"name": name, "args": args}, "thoughtSignature": SIGNATURE}
        for name, args in say.calls
    ]
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


SHAPES = {"completions": chat, "responses": responses, "messages": messages, "generateContent": gemini}


@dataclass
class Endpoint:
    url: str = ""
    requests: list[Json] = field(default_factory=list)
    """Each with its credential under `key`."""


@contextmanager
def endpoint(script: Script) -> Iterator[Endpoint]:
    seen = Endpoint()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.requests.append(
                request | {"key": self.headers["Authorization"] or self.headers["x-api-key"]}
            )
            reply = script(request)
            shape = next(
                shape for ending, shape in SHAPES.items() if self.path.split("?")[0].endswith(ending)
            )
            body = json.dumps(shape(reply) if isinstance(reply, Say) else reply.body)
            self.send_response(200 if isinstance(reply, Say) else reply.status)
            if isinstance(reply, Fail) and reply.retry_after is not None:
                self.send_header("Retry-After", str(reply.retry_after))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        seen.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield seen
        finally:
            server.shutdown()
