"""The steps of `adapt` that run the model. `job.py` has them in order, and the rest of the job is in Rust."""

from .job import Adapted, Change, adapt, refine

__all__ = ["Adapted", "Change", "adapt", "refine"]
