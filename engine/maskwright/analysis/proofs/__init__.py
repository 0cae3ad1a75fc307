"""What holds for a launch at every size: its lanes as polynomials in the sizes of a call."""
