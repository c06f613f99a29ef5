"""The `fbgemm-xpu-jit` command."""
