"""From a plan and a batch to items. Nothing here guesses."""
