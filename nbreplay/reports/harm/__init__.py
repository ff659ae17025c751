"""Who would be hurt by a switch, and the advice that follows from a run."""
