"""Lets TorchRec use `xpu`."""
