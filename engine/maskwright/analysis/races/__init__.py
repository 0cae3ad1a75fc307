"""What the `race` check needs: overlaps, ordering by atomics, and the values stored."""
