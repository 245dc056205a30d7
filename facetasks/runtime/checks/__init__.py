"""Try what a sweep will need, before it needs it."""
