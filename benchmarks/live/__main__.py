from benchmarks.live.cli import live

live(prog_name="python -m benchmarks.live")
