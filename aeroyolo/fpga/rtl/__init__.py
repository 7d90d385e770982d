"""Writing the accelerator as RTL."""
