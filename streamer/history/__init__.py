"""What each stream read and predicted: recent entries in full, and older ones as summaries.

`capture` appends rows and outcomes to one log, which `recorder` passes to `store` when it is full
and at each checkpoint. `series` holds the chunks of one stream's inputs or of one model, and
`query` reads a range of them.
"""
