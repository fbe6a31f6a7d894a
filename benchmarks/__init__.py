"""What a call costs, beside REST and two peers. Run with `scripts/bench`."""
