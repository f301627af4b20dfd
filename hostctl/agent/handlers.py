"""Which function answers which call."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from hostctl.agent.context import Context
from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.agent.messages.codec import decode, encode

Handler = Callable[[Context, RequestType], ReplyType]
_handlers: dict[str, tuple[Call[Any, Any], Handler[Any, Any]]] = {}


def handles(
    call: Call[RequestType, ReplyType],
) -> Callable[[Handler[RequestType, ReplyType]], Handler[RequestType, ReplyType]]:
    """Mark the function that answers a call. mypy checks that it takes the call's request and returns its reply."""

    def register(handler: Handler[RequestType, ReplyType]) -> Handler[RequestType, ReplyType]:
        _handlers[call.name] = (call, handler)
        return handler

    return register


def dispatch(context: Context, name: str, module: str, request: Any) -> Any:
    """Answer one call, with the request and the reply as JSON values. Only the handler's own module is imported."""
    import_module(f"hostctl.agent.{module}")
    call, handler = _handlers[name]
    return encode(handler(context, decode(call.request, request)))
