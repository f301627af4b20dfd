"""The generations that a host keeps, for the controller."""

from hostctl.agent.context import Context
from hostctl.agent.handlers import handles
from hostctl.agent.messages.generations import READ_GENERATIONS, GenerationsReply, GenerationsRequest
from hostctl.agent.state.generations import read_generations


@handles(READ_GENERATIONS)
def report_generations(context: Context, request: GenerationsRequest) -> GenerationsReply:
    return GenerationsReply({name: tuple(read_generations(context.paths, name)) for name in request.services})
