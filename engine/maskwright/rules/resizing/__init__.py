"""What happens to a launch, or to the call behind it, at other sizes."""
