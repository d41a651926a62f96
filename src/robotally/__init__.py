"""What a success rate hides about a robot policy: how much work it gets done, how it moves
when the scene changes, and whether a difference is real.

    episodes = robotally.read("runs.csv")
    print(robotally.throughput(episodes))

The names that `__init__.pyi` lists are loaded on first use, so importing the package is instant.
"""

import importlib

with open(f"{__file__.rpartition('.')[0]}.pyi", encoding="utf-8") as _stub:  # noqa: PTH123
    _MODULE_BY_NAME = {
        words[-1]: words[1] for words in map(str.split, _stub) if words[:1] == ["from"]
    }

__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'robotally' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_MODULE_BY_NAME[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
