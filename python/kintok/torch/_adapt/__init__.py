"""The stages of `adapt` that run the model. The rest of the job is in Rust, which calls these with typed tasks."""

from .distill import distill
from .encoder import classify, embed
from .job import Adapted, adapt, fit_head
from .tasks import Change

__all__ = ["Adapted", "Change", "adapt", "classify", "distill", "embed", "fit_head"]
