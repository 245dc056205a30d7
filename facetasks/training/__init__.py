"""The one training loop, in plain PyTorch."""
