"""What the demo imports from study besides its public names."""

from qoelab.study._storage.photographs import CREDIT, SHOTS, render_frames, write_clip

__all__ = ["CREDIT", "SHOTS", "render_frames", "write_clip"]
