"""Agent benchmarks and their LLM-simulated twins. Importing registers the Gymnasium ids."""

import pkgutil

import gymnasium

__version__ = "0.1.0"

# Without this, the folder in a checkout would hide an installed copy's subpackages.
__path__ = pkgutil.extend_path(__path__, __name__)

_BENCHMARKS = {
    "ALFWorld": "twingym.envs.alfworld.benchmark:ALFWorld",
    "BabyAI": "twingym.envs.babyai.benchmark:BabyAI",
    "BFCLMultiTurn": "twingym.envs.bfcl.benchmark:BFCLMultiTurn",
    "IQA": "twingym.envs.iqa.benchmark:IQA",
    "Maze": "twingym.envs.maze.benchmark:Maze",
    "SearchQA": "twingym.envs.searchqa.benchmark:SearchQA",
    "TauAirline": "twingym.envs.tauairline.benchmark:TauAirline",
    "TauRetail": "twingym.envs.tauretail.benchmark:TauRetail",
    "TextCraft": "twingym.envs.textcraft.benchmark:TextCraft",
    "ToolCall": "twingym.envs.toolcall.benchmark:ToolCall",
    "ToolMath": "twingym.envs.toolmath.benchmark:ToolMath",
    "WebShop": "twingym.envs.webshop.benchmark:WebShop",
    "Wordle": "twingym.envs.wordle.benchmark:Wordle",
}

for _name, _benchmark in _BENCHMARKS.items():
    gymnasium.register(
        f"twingym/{_name}-v0",
        entry_point="twingym.simulators.factory:make_registered",
        kwargs={"benchmark": _benchmark},
    )
