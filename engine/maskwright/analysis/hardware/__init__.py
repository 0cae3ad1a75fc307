"""How the compiler maps a launch onto a GPU, and what that costs."""
