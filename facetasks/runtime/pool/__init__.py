"""The pool of workers, and the drivers that give it work."""
