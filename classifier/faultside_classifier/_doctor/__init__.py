"""What a service's traces can and cannot show."""
