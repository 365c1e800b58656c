"""What becomes known of a run from outside its trace: outcomes, labels and judgements."""
