"""Teaching a pretrained model a new language's tokens. `job.py` has the steps in order."""

from .job import Adapted, Change, adapt

__all__ = ["Adapted", "Change", "adapt"]
