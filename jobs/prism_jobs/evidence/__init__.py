"""What people need to judge the models: error rates at each bar, a baseline, and a note on each suggestion."""
