"""What the record plainly shows, whatever its language. Nothing here reads what people or models wrote as prose."""
