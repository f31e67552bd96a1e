"""How many agents a job takes."""
