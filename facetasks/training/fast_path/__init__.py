"""Compiled code and CUDA graphs for the step, and the proof that they give what it does."""
