"""`runic run --intercept`: catches the calls of code that has the upstream's URL written in."""
