"""An experiment on what embedding sharing does for a language model. See `docs/experiment.md`."""
