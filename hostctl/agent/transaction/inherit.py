"""Taking in the generations of a disabled service that arrives with no step, since its runtime is not built yet."""

from hostctl.agent.context import Context
from hostctl.agent.handlers import handles
from hostctl.agent.messages.call import Nothing
from hostctl.agent.messages.generations import INHERIT, Inheritance
from hostctl.agent.state.generations import replace_generations


@handles(INHERIT)
def inherit(context: Context, request: Inheritance) -> Nothing:
    replace_generations(context.paths, request.service, request.generations)
    return Nothing()
