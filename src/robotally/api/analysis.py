"""What the public function of every analysis shares."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any

from robotally.analyses.estimate import Estimate
from robotally.api.result import Result
from robotally.core.parallel.processes import share_process_pool
from robotally.presenters.assembly import PresentedAnalysis, build_document, present_estimate
from robotally.presenters.spec import AnalysisSpec
from robotally.readers.pipeline import read

_READING_HELP = """

`inputs` are episodes, or the paths and data frames that `robotally.read` takes. The reading
options ({names}) are passed to it."""


def accept_reading_options[**Options](
    function: Callable[Options, Result],
) -> Callable[Options, Result]:
    """Decorate a function that takes `**options: Unpack[ReadOptions]`.

    Its signature and its help list each reading option, and it shares one process pool between
    reading and analysis.
    """
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = {n: p for n, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
    reading = [
        parameter
        for parameter in inspect.signature(
            read, annotation_format=Format.STRING
        ).parameters.values()
        if parameter.kind == parameter.KEYWORD_ONLY
    ]
    signature = signature.replace(parameters=[*parameters.values(), *reading])

    @functools.wraps(function)
    def call_function(*args: Options.args, **kwargs: Options.kwargs) -> Result:
        signature.bind(*args, **kwargs)
        with share_process_pool():
            return function(*args, **kwargs)

    wrapper: Any = call_function
    wrapper.__signature__ = signature
    names = ", ".join(parameter.name for parameter in reading)
    wrapper.__doc__ = (function.__doc__ or "").rstrip() + _READING_HELP.format(names=names)
    return call_function


def run_analysis[**Options, EstimateT: Estimate](
    spec: AnalysisSpec[Options, EstimateT], /, *args: Options.args, **kwargs: Options.kwargs
) -> Result:
    """Compute and present the analysis `spec`; the other arguments go to `spec.compute`."""
    return build_result(present_estimate(spec, spec.compute(*args, **kwargs)))


def build_result(analysis: PresentedAnalysis) -> Result:
    """Return the result of a single presented analysis."""
    return Result(build_document(analysis), passed=analysis.presentation.passed)
