"""From recurring root causes to a proven fix: flaws, briefs and comparisons."""
