"""Run folders, and other tools' score files beside them: writing, reading, comparing and fusing."""
