"""Takes `vllm serve` as far as the configuration that its engine would be started with."""

from types import SimpleNamespace

from common import GPU_COUNT, card, judge_all


def simulate_card():
    from vllm.third_party import pynvml

    pynvml.nvmlInit = lambda: None
    pynvml.nvmlShutdown = lambda: None
    pynvml.nvmlDeviceGetCount = lambda: GPU_COUNT
    pynvml.nvmlDeviceGetHandleByIndex = lambda index: index
    pynvml.nvmlDeviceGetName = lambda _: card.name
    pynvml.nvmlDeviceGetCudaComputeCapability = lambda _: (card.major, card.minor)
    pynvml.nvmlDeviceGetMemoryInfo = lambda _: SimpleNamespace(total=card.total_memory)


def judge(words):
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.model_executor.models import registry
    from vllm.platforms import current_platform
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    # It would read the model's class in a child, which has no simulated card.
    registry._run_in_subprocess = lambda function: function()
    current_platform.get_device_capability.cache_clear()
    type(current_platform).device_count = classmethod(lambda _: GPU_COUNT)

    parser = FlexibleArgumentParser()
    command = ServeSubcommand()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    args = parser.parse_args(["serve", *words])
    command.validate(args)
    args.model = args.model_tag
    AsyncEngineArgs.from_cli_args(args).create_engine_config(UsageContext.OPENAI_API_SERVER, headless=args.headless)


if __name__ == "__main__":
    simulate_card()
    judge_all(judge)
