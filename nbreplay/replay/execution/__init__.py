"""Getting a pass done: in this process or on workers, with checkpoints to go on from."""
