"""What those on call need of a server: mutes that hold, news of flaws, and erasure."""
