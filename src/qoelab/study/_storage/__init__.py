"""What a study writes to disk: its database, its prepared media and the sample studies."""
