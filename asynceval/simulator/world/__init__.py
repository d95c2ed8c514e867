"""The demo world of coloured shapes: its scenes, its questions, and the eye that sees it."""
