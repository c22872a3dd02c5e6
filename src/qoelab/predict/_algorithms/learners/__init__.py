"""The learners, and the plain-array forms in which their fits are evaluated and stored."""
