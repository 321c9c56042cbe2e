"""The cost of a vote and of training, beside the recipes and engines that PRISM could have used instead."""
