"""The design, schedule, scoring and screening of a study, without file or network access."""
