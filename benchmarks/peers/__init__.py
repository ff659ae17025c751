"""nbreplay timed beside the other tools."""
