"""A fake GPU and fake TensorRT runtimes. They check aeroyolo's logic and calls, not its speed."""
