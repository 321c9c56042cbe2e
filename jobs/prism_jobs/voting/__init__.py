"""From a cohort to prompts, from prompts to fires, and from fires to results."""
