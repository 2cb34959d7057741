"""The text rules that format 1 models and runs were trained with. Never change their results."""
