"""An estimator inside a scikit-learn Pipeline is handed rows that the earlier steps were fitted on."""

import inspect

from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from pacbound.format.support.errors import InputError


def refuse_fitted_steps() -> None:
    """A step is told nothing of the others, so the pipelines that are being fitted are found among the callers."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        pipeline = frame.f_locals.get("self") if frame.f_code.co_name.lstrip("_").startswith("fit") else None
        # Libraries such as imbalanced-learn derive their pipelines from this one.
        for name, step in pipeline.steps[:-1] if isinstance(pipeline, Pipeline) else ():
            if step not in (None, "passthrough") and (not hasattr(step, "__sklearn_tags__") or _learns(step)):
                raise InputError(
                    f"The pipeline's step '{name}' is fitted on the rows that would be certified, so a bound behind "
                    "it could be false. Give the steps to the estimator instead, as in "
                    "CertifiedClassifier(preprocess=make_pipeline(...)), which fits them on a split of their own."
                )


def _learns(step: object) -> bool:
    return get_tags(step).requires_fit or hasattr(step, "fit_resample")
