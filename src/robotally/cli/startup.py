"""Start-up, which is most of the time that a small input takes."""

import importlib.util
import sys


def defer_numpy_submodules() -> None:
    """SciPy imports all of NumPy, whose Fortran and test tools take an eighth of a short run.

    They still load if anything uses them.
    """
    import numpy

    for name in ("f2py", "testing"):
        spec = None if name in vars(numpy) else importlib.util.find_spec(f"numpy.{name}")
        if spec is not None and spec.loader is not None:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)
